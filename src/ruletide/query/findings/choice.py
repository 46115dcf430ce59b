"""Chooses the findings of one kind, so that no item floods them and none mirrors another."""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Sequence
from itertools import chain

import numpy as np

from ruletide.engine.rules.rule_amounts import require_amounts
from ruletide.model.event import Item
from ruletide.model.finding import Finding
from ruletide.model.taxonomy import Taxonomy
from ruletide.query.findings.ties import Seed, SignificantTies
from ruletide.query.scope import Scope

#: An item may be in this many findings, for every so many of each kind.
_USES_PER_PAGE, _PAGE = 3, 25
#: Within a finding about groups, a tie is news if it is this many times as far from chance.
_MIN_GAIN_OVER_GROUPS = 2
#: The values of `sort_by` that order findings too.
_SORTABLE = ("count", "customers", "amount", "extra_amount")

Chosen = tuple[Seed, tuple[Item, ...]]


def choose(
    levels: Sequence[SignificantTies], scope: Scope, uses: Counter[Item]
) -> Iterator[Chosen]:
    """Yield each finding's seed and items, best first, and count each item's findings in `uses`."""
    query = scope.query
    room = _Room(
        uses, {*scope.names.labels((*query.antecedent, *query.consequent, *query.containing))}
    )
    if query.sort_by in _SORTABLE:
        candidates = _sorted(list(_by_score(levels, query.taxonomy, _Room(Counter()))), scope)
    else:
        candidates = _by_score(levels, query.taxonomy, room)
    for seed, members in candidates:
        if room.fits(seed.antecedent) and room.fits(seed.consequent):
            room.add(items := tuple(filter(room.fits, members)))
            yield seed, items


class _Room:
    """Limits how many findings an item is in, unless it is one of those that were `asked_for`."""

    def __init__(self, uses: Counter[Item], asked_for: Container[Item] = ()) -> None:
        self._uses, self._asked_for, self._n_findings = uses, asked_for, 0
        self.limit = _USES_PER_PAGE

    def fits(self, item: Item) -> bool:
        return self._uses[item] < self.limit or item in self._asked_for

    def add(self, items: Sequence[Item]) -> None:
        self._uses.update(items)
        self._n_findings += 1
        self.limit = _USES_PER_PAGE * (self._n_findings // _PAGE + 1)


def measured(chosen: list[Chosen]) -> list[Finding]:
    """Return the findings, with their figures."""
    by_level = defaultdict[SignificantTies, dict[int, tuple[Item, ...]]](dict)
    for seed, items in chosen:
        by_level[seed.ties][seed.row] = items
    findings = {ties: ties.findings(rows) for ties, rows in by_level.items()}
    return [findings[seed.ties][seed.row] for seed, _ in chosen]


def _by_score(
    levels: Sequence[SignificantTies], taxonomy: Taxonomy, room: _Room
) -> Iterator[Chosen]:
    """Grow a set from each tie that no earlier set accounts for. One with no room waits for it."""
    mirrors, waiting, limit = _Mirrors(taxonomy) if len(levels) > 1 else None, [], room.limit
    seeds: Iterator[Seed] = heapq.merge(*(ties.seeds() for ties in levels), key=lambda s: -s.score)
    while seed := next(seeds, None):
        if not (room.fits(seed.antecedent) and room.fits(seed.consequent)):
            waiting.append(seed)
        elif not ((mirrors and mirrors.repeats(seed)) or seed.ties.extends_a_finding(seed)):
            items = seed.ties.take_items(seed, room.fits)
            if mirrors:
                mirrors.add(seed, items)
            yield seed, items
            if room.limit > limit:
                seeds, waiting, limit = chain(waiting, seeds), [], room.limit


def _sorted(chosen: list[Chosen], scope: Scope) -> Iterator[Chosen]:
    """Order findings by the field `sort_by`. Below chance, the most money not spent is first."""
    name = scope.query.sort_by
    if chosen and name.endswith("amount"):
        require_amounts(scope.view)

    def value(finding: Finding) -> float:
        sign = -1 if name == "extra_amount" and finding.ratio < 1 else 1
        number: float | None = getattr(finding, name)
        return finding.count if number is None else sign * number

    values = np.array(list(map(value, measured(chosen))))
    return (chosen[at] for at in np.argsort(-values, kind="stable"))


class _Mirrors:
    """Tells whether a tie only repeats a finding from another level of the taxonomy."""

    def __init__(self, taxonomy: Taxonomy) -> None:
        self._taxonomy = taxonomy
        #: For each label, the findings that have it, and those that have an item below it.
        self._with = defaultdict[Item, set[Seed]](set)
        self._with_part = defaultdict[Item, set[Seed]](set)

    def add(self, seed: Seed, items: Sequence[Item]) -> None:
        for item in items:
            self._with[item].add(seed)
            for group in self._taxonomy.ancestors(item):
                self._with_part[group].add(seed)

    def repeats(self, seed: Seed) -> bool:
        if self._with_part[seed.antecedent] & self._with_part[seed.consequent]:
            return True
        left, right = map(self._taxonomy.ancestors, (seed.antecedent, seed.consequent))
        wider_left, wider_right = (
            {wider for group in groups for wider in self._with[group]}
            for groups in (left - right, right - left)
        )
        gain = _MIN_GAIN_OVER_GROUPS
        return any(
            wider.ratio / gain <= seed.ratio if seed.ratio < 1 else seed.ratio <= wider.ratio * gain
            for wider in wider_left & wider_right
        )

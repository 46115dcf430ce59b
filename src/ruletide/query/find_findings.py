"""Chooses a query's findings: the best of each kind, with none that floods or mirrors another."""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice, zip_longest

import numpy as np

from ruletide.engine.findings.pair_counts import ViewPairCounts
from ruletide.engine.views.view import BaseView
from ruletide.model.event import Item
from ruletide.model.finding import Finding
from ruletide.model.option_text import OptionText
from ruletide.model.taxonomy import Taxonomy
from ruletide.query.finding_ties import Seed, SignificantTies
from ruletide.query.names import tag_name
from ruletide.query.plan import QueryPlan
from ruletide.query.scope import Scope

#: An item may be in this many findings, for every so many of each kind.
_USES_PER_PAGE, _PAGE = 3, 25
#: Within a finding about groups, a tie is news if it is this many times as far from chance.
_MIN_GAIN_OVER_GROUPS = 2
#: A shop is too small if chance gives fewer baskets than this to a pair of its bestsellers, since
#: twice as many would not be significant. The pair is the fifth and the sixth.
_MIN_EXPECTED, _BESTSELLERS = 20, 6

_Chosen = tuple[Seed, tuple[Item, ...]]


def find_findings(plan: QueryPlan, scope: Scope) -> tuple[tuple[Finding, ...], str | None]:
    """Return the findings, or else the reason why there are none. Raises `PluginError`."""
    levels = [ViewPairCounts(view) for view in _views_by_level(scope)]
    kinds = [
        [SignificantTies(kind, counts, scope, len(levels)) for counts in levels]
        for kind in plan.finding_kinds.values()
    ]
    # The first two kinds make the first screen, so they share the limit on an item's findings.
    # They take turns, so that neither uses an item up before the other's best finding has it.
    shared, limit = Counter[Item](), scope.query.findings
    choices = [
        islice(_choose(ties, scope, shared if at < 2 else Counter()), limit)
        for at, ties in enumerate(kinds)
    ]
    by_kind = zip(*zip_longest(*choices), strict=True)
    findings = [each for chosen in by_kind for each in _measured(list(filter(None, chosen)))]
    if findings:
        return tuple(findings), None
    return (), _why_none(scope, levels, any(each.n_significant for ties in kinds for each in ties))


def _views_by_level(scope: Scope) -> list[BaseView]:
    """Return the baskets without tags, once for each taxonomy level, with only that level's items.

    A product and its groups would otherwise each count towards a basket's size.
    """
    view, taxonomy, levels = scope.view, scope.query.taxonomy, scope.query.levels
    ids = view.header().items
    labels = view.labels(ids)
    level_of = np.zeros(len(ids), np.int64)
    for at in [at for at, label in enumerate(labels) if isinstance(label, str) and "=" in label]:
        if taxonomy and (level := taxonomy.level_of(labels[at])) in levels:
            level_of[at] = sorted(levels, key=taxonomy.levels.index).index(level)
        elif tag_name(labels[at]):
            level_of[at] = -1
    return [view.without(ids[level_of != level]) for level in sorted({*level_of.tolist()} - {-1})]


def _choose(
    levels: Sequence[SignificantTies], scope: Scope, uses: Counter[Item]
) -> Iterator[_Chosen]:
    """Yield one kind's findings, best first, and count each item's findings in `uses`."""
    named = {*scope.names.labels((*scope.query.antecedent, *scope.query.consequent))}
    mirrors, n_chosen = _Mirrors(scope.query.taxonomy) if len(levels) > 1 else None, 0

    def has_room(item: Item) -> bool:
        return uses[item] < _USES_PER_PAGE * (n_chosen // _PAGE + 1) or item in named

    seeds = heapq.merge(*(ties.seeds() for ties in levels), key=lambda seed: -seed.rank_value)
    for seed in seeds:
        if not (has_room(seed.antecedent) and has_room(seed.consequent)):
            continue
        if mirrors and mirrors.repeats(seed):
            continue
        items = seed.ties.take_items(seed, has_room)
        if mirrors:
            mirrors.add(seed, items)
        uses.update(items)
        n_chosen += 1
        yield seed, items


def _measured(chosen: list[_Chosen]) -> list[Finding]:
    by_level = defaultdict[SignificantTies, dict[int, tuple[Item, ...]]](dict)
    for seed, items in chosen:
        by_level[seed.ties][seed.row] = items
    findings = {ties: ties.findings(rows) for ties, rows in by_level.items()}
    return [findings[seed.ties][seed.row] for seed, _ in chosen]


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


def _why_none(scope: Scope, levels: Sequence[ViewPairCounts], any_significant: bool) -> str:
    """Return the text of `Snapshot.findings_hint`."""
    query, n = scope.query, scope.view.n
    if any_significant:
        names = [name for name in ("across", "antecedent", "consequent") if getattr(query, name)]
        return OptionText(f"No finding fits {' and '.join(f'{{{name}}}' for name in names)}.")
    if not n:
        return "There are no baskets."
    if not levels and scope.view.item_counts.any():
        return "The baskets hold only tags, which are items such as 'name=value', and no products."
    if not any(len(counts.chance.baskets) for counts in levels):
        return "No basket has two items, so none are bought together."
    if max(map(_expected_of_bestsellers, levels)) < _MIN_EXPECTED:
        return (
            f"There are too few baskets ({n:,}) to tell what is bought together from chance. "
            "Findings usually need a few thousand."
        )
    text = "Nothing is bought together, or instead of something else, more than chance explains"
    return text + " across customers" * levels[0].has_customers + "."


def _expected_of_bestsellers(counts: ViewPairCounts) -> float:
    last = min(len(counts.items), _BESTSELLERS) - 1
    return float(counts.of(last, last - 1).expected[0]) if last > 0 else 0

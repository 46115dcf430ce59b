"""The significant ties of one kind of finding, among the items of one level of a taxonomy."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from ruletide.engine.findings.false_discovery import adjusted_p_values
from ruletide.engine.findings.pair_counts import ViewPairCounts
from ruletide.engine.findings.pairs import PairArrays
from ruletide.engine.findings.tie_graph import TieGraph
from ruletide.hooks.dispatch import Registration
from ruletide.hooks.finding_kind import FindingKind, PairCounts, Ties
from ruletide.model.arrays import Bools, Floats
from ruletide.model.event import Item
from ruletide.model.finding import Finding
from ruletide.query.findings.levels import Level
from ruletide.query.scope import Scope

DEFAULT_ALPHA = 0.05
_SEEDS_PER_BATCH = 512
_SURE = 2  # standard deviations


class Seed(NamedTuple):
    """A tie that may start a finding. `ratio` is its count over chance."""

    score: float
    row: int
    antecedent: Item
    consequent: Item
    ratio: float
    ties: SignificantTies


class SignificantTies:
    """The pairs that a kind puts forward and that pass the test, `across` and the sides.

    `n_levels` taxonomy levels share the error rate. Raises `PluginError` if the kind fails.
    """

    def __init__(
        self, kind: Registration[FindingKind], level: Level, scope: Scope, n_levels: int
    ) -> None:
        self._name, self._counts, self._scope = kind.obj.name, level.counts, scope
        with kind.wrap_errors("kind of finding"):
            ties = kind.obj.find(cast(PairCounts, level.tested))
            pairs, scores, p_values = _validated(ties, level.tested)
        p_values = adjusted_p_values(pairs, p_values * n_levels, len(level.tested.items))
        rows = np.flatnonzero(p_values <= (scope.query.alpha or DEFAULT_ALPHA))
        pairs, p_values = pairs.take(rows), p_values[rows]
        scores = pairs.evidence if scores is None else scores[rows]
        self.n_significant, is_kept = len(rows), np.ones(len(rows), np.bool_)
        if level.tested is not level.counts:
            is_above, pairs = pairs.ratio > 1, level.counts.recount(pairs)
            is_kept &= (pairs.ratio > 1) == is_above
        if scope.query.across:
            sides = pairs.antecedent.tolist(), pairs.consequent.tolist()
            is_kept &= np.fromiter(map(self._lie_apart, *sides), np.bool_, len(rows))
        rows = np.lexsort((pairs.antecedent, pairs.consequent, -scores))
        rows = rows[is_kept[rows]]
        self._pairs, self._scores, self._p_values = pairs.take(rows), scores[rows], p_values[rows]
        self._graph = TieGraph(self._pairs, self._scores, len(level.counts.items))

    def seeds(self) -> Iterator[Seed]:
        """Yield the ties that fit the sides, best first, less those that a finding now covers."""
        pairs, items, order = self._pairs, self._counts.items, np.flatnonzero(self._fit_sides())
        columns = self._scores, pairs.antecedent, pairs.consequent, pairs.ratio
        for start in range(0, len(order), _SEEDS_PER_BATCH):
            rows = order[start : start + _SEEDS_PER_BATCH]
            batch = zip(rows.tolist(), *(column[rows].tolist() for column in columns), strict=True)
            for row, score, first, second, ratio in batch:
                if not self._graph.is_covered(first, second):
                    yield Seed(score, row, items[first], items[second], ratio, self)

    def extends_a_finding(self, seed: Seed) -> bool:
        """Return whether a seed ties an item to a finding that it goes with as a whole anyway."""
        pair = int(self._pairs.antecedent[seed.row]), int(self._pairs.consequent[seed.row])
        if self._graph.is_covered(*pair):
            return True
        for member, outsider in pair, pair[::-1]:
            for family in self._graph.sets_to_extend(member, outsider):
                if len(family) > 2:
                    others = [item for item in family if item != member]
                    count, expected = map(np.sum, self._counts.against_chance(outsider, others))
                    side, halfway = 1 if seed.ratio > 1 else -1, expected * math.sqrt(seed.ratio)
                    is_far = side * (count - expected) > _SURE * math.sqrt(expected)
                    if is_far and side * (count - halfway) >= 0:
                        return True
        return False

    def take_items(self, seed: Seed, has_room: Callable[[Item], bool]) -> tuple[Item, ...]:
        """Return the items of the finding that a seed starts, of those that `has_room` allows."""
        counts = self._counts

        def may_join(item: int, untied: list[int]) -> bool:
            if not has_room(counts.items[item]):
                return False
            if not untied:
                return True
            seen, expected = counts.against_chance(item, untied)
            agrees = bool((seen > expected if seed.ratio > 1 else seen < expected).all())
            return agrees and all(self._lie_apart(item, other) for other in untied)

        return tuple(counts.items[item] for item in self._graph.take_set(seed.row, may_join))

    def findings(self, items_by_row: dict[int, tuple[Item, ...]]) -> dict[int, Finding]:
        """Return a finding for each seed's row, given its items. All are measured at once."""
        rows = np.fromiter(items_by_row, np.intp)
        pairs, counts, absent = self._pairs.take(rows), self._counts, np.full(len(rows), None)
        columns = pairs.count, pairs.confidence, pairs.expected, pairs.ratio, self._p_values[rows]
        customers = pairs.customers if counts.has_customers else absent
        money = (pairs.amount, pairs.extra_amount) if counts.has_amounts else (absent, absent)
        values = zip(*(column.tolist() for column in (*columns, customers, *money)), strict=True)
        return {
            row: Finding(self._name, items, items[:1], items[1:2], *numbers)
            for (row, items), numbers in zip(items_by_row.items(), values, strict=True)
        }

    def _lie_apart(self, first: int, second: int) -> bool:
        """Return whether two items share no group of the level `across`."""
        query, items = self._scope.query, self._counts.items
        if not query.across:
            return True
        groups = (query.taxonomy.groups_at(items[item], query.across) for item in (first, second))
        return frozenset.isdisjoint(*groups)

    def _fit_sides(self) -> Bools:
        """Return which pairs have, either way round, an item for each side that the query names."""
        everything = np.ones(len(self._counts.items), np.bool_)
        left, right, either = (
            everything if mask is None else mask[self._counts.ids]
            for mask in (*self._scope.side_masks, self._scope.containing_mask)
        )
        first, second = self._pairs.antecedent, self._pairs.consequent
        fits: Bools = left[first] & right[second] | left[second] & right[first]
        return fits & (either[first] | either[second])


def _validated(ties: object, counts: ViewPairCounts) -> tuple[PairArrays, Floats | None, Floats]:
    """Return a kind's pairs, any scores, and their p-values, without an item's tie to itself."""
    if not isinstance(ties, Ties):
        raise TypeError(f"it must return ruletide.Ties, not {type(ties).__name__}")
    pairs: object = ties.pairs
    if not isinstance(pairs, PairArrays) or pairs.catalogue is not counts.catalogue:
        raise TypeError("its pairs must come from the counts that it was given")

    def column(name: str, given: ArrayLike) -> Floats:
        values = np.asarray(given, float)
        if values.shape not in ((), (len(pairs),)) or np.isnan(values).any():
            raise ValueError(f"its {name} must be a number for each of {len(pairs)} pairs")
        return np.broadcast_to(values, len(pairs))

    scores = None if ties.score is None else column("score", ties.score)
    p_values = pairs.p_value if ties.p_value is None else column("p_value", ties.p_value)
    if len(pairs) and not 0 <= p_values.min() <= p_values.max() <= 1:
        raise ValueError("its p_value must be from 0 to 1")
    if (is_pair := pairs.antecedent != pairs.consequent).all():
        return pairs, scores, p_values
    return pairs.take(is_pair), None if scores is None else scores[is_pair], p_values[is_pair]

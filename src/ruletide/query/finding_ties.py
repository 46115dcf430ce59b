"""The significant ties of one kind of finding, among the items of one level of a taxonomy."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from ruletide.engine.findings.pair_counts import ViewPairCounts
from ruletide.engine.findings.pairs import PairArrays
from ruletide.engine.findings.tie_graph import TieGraph
from ruletide.engine.rules.significance import benjamini_hochberg
from ruletide.hooks.dispatch import Registration
from ruletide.hooks.finding_kind import FindingKind, PairCounts, Ties
from ruletide.model.arrays import Bools, Floats
from ruletide.model.event import Item
from ruletide.model.finding import Finding
from ruletide.query.scope import Scope

DEFAULT_ALPHA = 0.05
#: The values of `sort_by` that order findings too.
_SORTABLE = ("count", "customers", "amount", "extra_amount")
_SEEDS_PER_BATCH = 512


class Seed(NamedTuple):
    """A tie that may start a finding. `ratio` is its count over chance."""

    rank_value: float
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
        self, kind: Registration[FindingKind], counts: ViewPairCounts, scope: Scope, n_levels: int
    ) -> None:
        self._name, self._counts, self._scope = kind.obj.name, counts, scope
        with kind.wrap_errors("kind of finding"):
            pairs, scores, p_values = _validated(kind.obj.find(cast(PairCounts, counts)), counts)
        p_values = _adjusted(pairs, p_values * n_levels, len(counts.items))
        rows = np.flatnonzero(p_values <= (scope.query.alpha or DEFAULT_ALPHA))
        self.n_significant = len(rows)
        if scope.query.across:
            sides = pairs.antecedent[rows].tolist(), pairs.consequent[rows].tolist()
            rows = rows[np.fromiter(map(self._lie_apart, *sides), np.bool_, len(rows))]
        self._pairs, self._p_values = pairs.take(rows), p_values[rows]
        self._scores = self._pairs.evidence if scores is None else scores[rows]
        self._graph = TieGraph(self._pairs, self._scores, len(counts.items))

    def seeds(self) -> Iterator[Seed]:
        """Yield the ties that fit the sides, best first, less those that a finding now covers."""
        pairs, items, sort_by = self._pairs, self._counts.items, self._scope.query.sort_by
        values = self._scores
        if sort_by in _SORTABLE:
            values = getattr(pairs, sort_by) * 1.0
            if sort_by == "extra_amount":  # for substitutes, the money that is not spent
                values = np.where(pairs.count < pairs.expected, -values, values)
        order = np.lexsort((pairs.antecedent, pairs.consequent, -self._scores, -values))
        order = order[self._fit_sides()[order]]
        columns = values, pairs.antecedent, pairs.consequent, _ratio(pairs)
        for start in range(0, len(order), _SEEDS_PER_BATCH):
            rows = order[start : start + _SEEDS_PER_BATCH]
            batch = zip(rows.tolist(), *(column[rows].tolist() for column in columns), strict=True)
            for row, value, first, second, ratio in batch:
                if not self._graph.is_covered(first, second):
                    yield Seed(value, row, items[first], items[second], ratio, self)

    def take_items(self, seed: Seed, has_room: Callable[[Item], bool]) -> tuple[Item, ...]:
        """Return the items of the finding that a seed starts, of those that `has_room` allows."""
        counts = self._counts

        def may_join(item: int, untied: list[int]) -> bool:
            if not has_room(counts.items[item]):
                return False
            if not untied:
                return True
            others = counts.of(item, untied)
            is_same_side = (others.count > others.expected) == (seed.ratio > 1)
            return is_same_side.all() and all(self._lie_apart(item, other) for other in untied)

        return tuple(counts.items[item] for item in self._graph.take_set(seed.row, may_join))

    def findings(self, items_by_row: dict[int, tuple[Item, ...]]) -> dict[int, Finding]:
        """Return a finding for each seed's row, given its items. All are measured at once."""
        rows = np.fromiter(items_by_row, np.intp)
        pairs, counts, absent = self._pairs.take(rows), self._counts, np.full(len(rows), None)
        columns = pairs.count, pairs.confidence, pairs.expected, _ratio(pairs), self._p_values[rows]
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
        left, right = (
            everything if mask is None else mask[self._counts.ids]
            for mask in self._scope.side_masks
        )
        first, second = self._pairs.antecedent, self._pairs.consequent
        return left[first] & right[second] | left[second] & right[first]


def _ratio(pairs: PairArrays) -> Floats:
    """Return each count over chance, which is 1 where chance gives no basket, and none is seen."""
    return np.divide(pairs.count, pairs.expected, np.ones(len(pairs)), where=pairs.expected > 0)


def _adjusted(pairs: PairArrays, p_values: Floats, n_items: int) -> Floats:
    """Return the least false discovery rate at which each pair is reported, out of all pairs.

    This is Benjamini and Hochberg's method with weights (Genovese, Roeder and Wasserman). The pairs
    whose rarer item is the `r`th commonest share a weight that falls as 1 / r, so that a long tail
    of products does not hide what goes on among the bestsellers. Half is for each side of chance.
    """
    total_weight = 2 * (1 / np.arange(2, n_items + 1)).sum()
    n_commoner = pairs.antecedent.astype(float)
    weighted = p_values * n_commoner * (n_commoner + 1) * total_weight
    return benjamini_hochberg(weighted / max(len(pairs), 1))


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
    if (is_pair := pairs.antecedent != pairs.consequent).all():
        return pairs, scores, p_values
    return pairs.take(is_pair), None if scores is None else scores[is_pair], p_values[is_pair]

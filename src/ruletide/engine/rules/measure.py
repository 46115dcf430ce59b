"""Run metrics over rules."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain
from types import MappingProxyType
from typing import Any, cast

import numpy as np

from ruletide.engine.kernels.rows import take
from ruletide.engine.rules.generate import RuleNodes
from ruletide.engine.rules.lattice import Lattice
from ruletide.engine.rules.subrules import best_subrule
from ruletide.engine.views.view import BaseView
from ruletide.hooks.metric import Metric, PerItem, RuleCounts
from ruletide.hooks.view import View
from ruletide.model.arrays import Floats, Ints, Rows, offsets_of, read_only
from ruletide.model.event import Item
from ruletide.model.packing import pack, unpack


class _Tables:
    """An implementation of `protocols.RuleTables`. It works out only what is asked for.

    `view` holds some or all of the lattice's baskets.
    """

    def __init__(self, lattice: Lattice, rules: RuleNodes, view: View) -> None:
        self._lattice, self._rules, self._view = lattice, rules, view

    def __len__(self) -> int:
        return len(self._rules.whole)

    @cached_property
    def n(self) -> Floats:
        return np.broadcast_to(np.float64(self._view.n), len(self))

    @cached_property
    def count(self) -> Floats:
        return read_only(self._counts(self._rules.whole))

    @cached_property
    def antecedent_count(self) -> Floats:
        return read_only(self._counts(self._rules.antecedent))

    @cached_property
    def consequent_count(self) -> Floats:
        return read_only(self._counts(self._rules.consequent))

    @property
    def n11(self) -> Floats:
        return self.count

    @cached_property
    def n10(self) -> Floats:
        return read_only(self.antecedent_count - self.count)

    @cached_property
    def n01(self) -> Floats:
        return read_only(self.consequent_count - self.count)

    @cached_property
    def n00(self) -> Floats:
        return read_only(self.n - self.antecedent_count - self.n01)

    @cached_property
    def antecedent(self) -> tuple[tuple[Item, ...], ...]:
        return tuple(self._lattice.trie.rows(self._rules.antecedent).decode(self._lattice.labels))

    @cached_property
    def consequent(self) -> tuple[tuple[Item, ...], ...]:
        return tuple(self._lattice.trie.rows(self._rules.consequent).decode(self._lattice.labels))

    @cached_property
    def item_counts(self) -> PerItem:
        items, counts = self._view.header()
        labels = self._lattice.view.labels(items)
        return MappingProxyType(dict(zip(labels, counts.astype(float).tolist(), strict=True)))

    def antecedent_sum(self, values: PerItem, missing: float = math.nan) -> Floats:
        return self._fold(np.add, 0, values, missing).take(self._rules.antecedent)

    def consequent_sum(self, values: PerItem, missing: float = math.nan) -> Floats:
        return self._fold(np.add, 0, values, missing).take(self._rules.consequent)

    def count_many(self, itemsets: Iterable[Iterable[Item]]) -> Floats:
        sets = [unpack(pack(itemset)) for itemset in itemsets]
        offsets = offsets_of(np.fromiter(map(len, sets), np.int64))
        ids = self._lattice.view.ids(list(chain(*sets)))
        return self._view.count_many(Rows(offsets, ids)).astype(np.float64)

    def _counts(self, nodes: Ints) -> Floats:
        trie = self._lattice.trie
        counts = np.zeros(len(trie))
        counts[nodes] = 1
        distinct = np.flatnonzero(counts)
        counts[distinct] = self._view.count_many(trie.rows(distinct).renumber(self._lattice.ids))
        return counts.take(nodes)

    def _fold(self, combine: np.ufunc, start: float, values: PerItem, missing: float) -> Floats:
        """For every set of the lattice, its items' values combined."""
        trie = self._lattice.trie
        of_item = np.array([values.get(label, missing) for label in self._lattice.labels], float)
        of_set = np.full(len(trie), start, float)
        for length in range(1, trie.length.max() + 1):
            level = np.flatnonzero(trie.length == length)
            of_set[level] = combine(of_set[trie.parent[level]], of_item[trie.item[level]])
        return of_set


class RuleArrays(_Tables):
    """An implementation of `protocols.RuleCounts`."""

    def __init__(self, lattice: Lattice, rules: RuleNodes) -> None:
        super().__init__(lattice, rules, lattice.view)
        self.settings: Mapping[str, Any] = {}

    @cached_property
    def rarest_item_count(self) -> Floats:
        least = self._fold(np.minimum, math.inf, self.item_counts, 0)
        return read_only(least.take(self._rules.whole))

    @cached_property
    def commonest_item_count(self) -> Floats:
        most = self._fold(np.maximum, 0, self.item_counts, 0)
        return read_only(most.take(self._rules.whole))

    @cached_property
    def subrule_confidence(self) -> Floats:
        return read_only(best_subrule(self._lattice, self._rules))

    def by_size(self, cuts: Sequence[int]) -> Iterator[tuple[range, _Tables]]:
        for sizes, band in cast(BaseView, self._view).by_size(cuts):
            yield sizes, _Tables(self._lattice, self._rules, band)

    def _counts(self, nodes: Ints) -> Floats:
        return take(self._lattice.trie.count, nodes, np.float64)


class _OneRule:
    """One entry of `RuleArrays`, for a metric that takes rules one at a time."""

    def __init__(self, rules: Any, index: int, bands: dict[object, list[Any]]) -> None:
        self._rules, self._index = rules, index
        self._bands = bands  # shared between the rules, so that each band is counted once

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._rules, name)
        return value[self._index] if isinstance(value, np.ndarray | tuple) else value

    def antecedent_sum(self, values: PerItem, missing: float = math.nan) -> np.float64:
        return np.float64(sum(values.get(item, missing) for item in self.antecedent))

    def consequent_sum(self, values: PerItem, missing: float = math.nan) -> np.float64:
        return np.float64(sum(values.get(item, missing) for item in self.consequent))

    def by_size(self, cuts: Sequence[int]) -> list[tuple[range, _OneRule]]:
        if (cuts := tuple(cuts)) not in self._bands:
            self._bands[cuts] = list(self._rules.by_size(cuts))
        return [(sizes, _OneRule(band, self._index, {})) for sizes, band in self._bands[cuts]]


@np.errstate(all="ignore")
def measure(metric: Metric, rules: RuleArrays, settings: Mapping[str, Any]) -> Floats:
    """A metric's value for each rule. Division by zero gives NaN or infinity, in silence."""
    if not len(rules):
        return np.empty(0)
    rules.settings = MappingProxyType(settings)
    if metric.per_rule:
        bands: dict[object, list[Any]] = {}
        each = (cast(RuleCounts, _OneRule(rules, row, bands)) for row in range(len(rules)))
        values = np.array(list(map(metric, each)))
    else:
        values = np.asarray(metric(cast(RuleCounts, rules)))
    if values.dtype.kind not in "fiub" or values.shape not in ((), (len(rules),)):
        raise TypeError(
            f"it must give a number for each of {len(rules)} rules, "
            f"not {values.dtype} values in the shape {values.shape}"
        )
    return (
        values.astype(np.float64, copy=False) if values.ndim else np.full(len(rules), values, float)
    )

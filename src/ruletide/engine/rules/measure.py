"""Evaluates metrics on rules, and computes the counts that metrics ask for."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain
from types import MappingProxyType
from typing import Any, cast

import numpy as np

from ruletide.engine.kernels.ragged_rows import take
from ruletide.engine.rules.expected import expected_count
from ruletide.engine.rules.generate import RuleNodes
from ruletide.engine.rules.lattice import Lattice
from ruletide.engine.rules.rule_amounts import (
    ANTECEDENT,
    CONSEQUENT,
    RuleAmounts,
    as_money,
    require_amounts,
)
from ruletide.engine.rules.subrules import best_subrule_confidence
from ruletide.engine.views.view import BaseView
from ruletide.hooks.metric import Metric, PerItem, RuleCounts
from ruletide.model.arrays import Floats, Ints, Longs, Rows, offsets_of, read_only
from ruletide.model.basket_packing import pack, unpack
from ruletide.model.event import Item


class _LazyTables:
    """Implements `RuleTables`, and computes each array on first use.

    `view` holds some or all of the lattice's baskets.
    """

    def __init__(self, lattice: Lattice, rules: RuleNodes, view: BaseView) -> None:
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

    @cached_property
    def has_amounts(self) -> bool:
        return self._view.has_amounts

    @cached_property
    def amounts(self) -> RuleAmounts:
        return RuleAmounts(self._lattice, self._rules, self._view)

    @cached_property
    def amount(self) -> Floats:
        return read_only(as_money(self.amounts.totals().sum(axis=1)))

    @cached_property
    def antecedent_amount(self) -> Floats:
        return read_only(as_money(self.amounts.totals()[:, ANTECEDENT]))

    @cached_property
    def consequent_amount(self) -> Floats:
        return read_only(as_money(self.amounts.totals()[:, CONSEQUENT]))

    @cached_property
    def item_amounts(self) -> PerItem:
        require_amounts(self._view)
        items = self._view.header().items
        money = as_money(self._view.sum_amounts(Rows(np.arange(len(items) + 1), items)))
        return MappingProxyType(dict(zip(self.item_counts, money.tolist(), strict=True)))

    @cached_property
    def has_customers(self) -> bool:
        return self._view.has_customers

    @cached_property
    def customers(self) -> Floats:
        return read_only(self._per_itemset(self._view.count_customers, self._rules.whole))

    def weighted_antecedent_amount(self, weights: PerItem, missing: float = math.nan) -> Floats:
        return self.amounts.weighted(ANTECEDENT, self._by_item(weights, missing))

    def weighted_consequent_amount(self, weights: PerItem, missing: float = math.nan) -> Floats:
        return self.amounts.weighted(CONSEQUENT, self._by_item(weights, missing))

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
        return self._per_itemset(self._view.count_many, nodes)

    def _per_itemset(self, count: Callable[[Rows], Longs], nodes: Ints) -> Floats:
        """Return what `count` gives for each node. Each distinct itemset is counted once."""
        trie = self._lattice.trie
        counts = np.zeros(len(trie))
        counts[nodes] = 1
        distinct = np.flatnonzero(counts)
        counts[distinct] = count(trie.rows(distinct).renumber(self._lattice.ids))
        return counts.take(nodes)

    def _by_item(self, values: PerItem, missing: float) -> Floats:
        return np.array([values.get(label, missing) for label in self._lattice.labels], float)

    def _fold(self, combine: np.ufunc, start: float, values: PerItem, missing: float) -> Floats:
        """Return, for every node of the lattice, the values of its items combined."""
        trie, of_item = self._lattice.trie, self._by_item(values, missing)
        of_set = np.full(len(trie), start, float)
        for length in range(1, trie.length.max() + 1):
            level = np.flatnonzero(trie.length == length)
            of_set[level] = combine(of_set[trie.parent[level]], of_item[trie.item[level]])
        return of_set


class RuleArrays(_LazyTables):
    """Implements `RuleCounts`, for rules that are counted in all the lattice's baskets."""

    def __init__(self, lattice: Lattice, rules: RuleNodes) -> None:
        super().__init__(lattice, rules, lattice.view)
        self.settings: Mapping[str, Any] = {}

    @cached_property
    def expected_count(self) -> Floats:
        return read_only(expected_count(cast(RuleCounts, self)))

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
        return read_only(best_subrule_confidence(self._lattice, self._rules))

    def by_size(self, cuts: Sequence[int]) -> Iterator[tuple[range, _LazyTables]]:
        for sizes, band in self._view.by_size(cuts):
            yield sizes, _LazyTables(self._lattice, self._rules, band)

    def _counts(self, nodes: Ints) -> Floats:
        return take(self._lattice.trie.count, nodes, np.float64)


class _OneRule:
    """Presents one rule of a `RuleArrays` to a per-rule metric, with numbers in place of arrays."""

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

    def weighted_antecedent_amount(self, weights: PerItem, missing: float = math.nan) -> np.float64:
        return self._weighted(ANTECEDENT, [weights.get(item, missing) for item in self.antecedent])

    def weighted_consequent_amount(self, weights: PerItem, missing: float = math.nan) -> np.float64:
        return self._weighted(CONSEQUENT, [weights.get(item, missing) for item in self.consequent])

    def _weighted(self, side: int, weights: list[float]) -> np.float64:
        return np.float64(self._rules.amounts.of_side(self._index, side) @ weights)

    def by_size(self, cuts: Sequence[int]) -> list[tuple[range, _OneRule]]:
        if (cuts := tuple(cuts)) not in self._bands:
            self._bands[cuts] = list(self._rules.by_size(cuts))
        return [(sizes, _OneRule(band, self._index, {})) for sizes, band in self._bands[cuts]]


@np.errstate(all="ignore")
def measure(metric: Metric, rules: RuleArrays, settings: Mapping[str, Any]) -> Floats:
    """Return a metric's value for each rule. Division by zero silently gives NaN or infinity."""
    if not len(rules):
        return np.empty(0)
    rules.settings = MappingProxyType(settings)
    if metric.per_rule:
        bands: dict[object, list[Any]] = {}
        one_by_one = (cast(RuleCounts, _OneRule(rules, row, bands)) for row in range(len(rules)))
        values = np.array(list(map(metric, one_by_one)))
    else:
        values = np.asarray(metric(cast(RuleCounts, rules)))
    if values.dtype.kind not in "fiub" or values.shape not in ((), (len(rules),)):
        given = f"{values.dtype} values in the shape {values.shape}"
        raise TypeError(f"it must give a number for each of {len(rules)} rules, not {given}")
    return np.asarray(values if values.ndim else np.full(len(rules), values), np.float64)

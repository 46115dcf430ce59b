"""Counts rules in any set of baskets, as metrics ask for the counts."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import chain
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ruletide.engine.rules.generate import RuleNodes
from ruletide.engine.rules.lattice import Lattice
from ruletide.engine.rules.rule_amounts import (
    ANTECEDENT,
    CONSEQUENT,
    RuleAmounts,
    as_money,
    require_amounts,
)
from ruletide.engine.views.view import BaseView
from ruletide.hooks.metric import PerItem
from ruletide.model.arrays import Floats, Ints, Longs, Rows, offsets_of, read_only
from ruletide.model.basket_packing import pack, unpack
from ruletide.model.event import Item


class LazyTables:
    """Implements `RuleTables`, and computes each array on first use.

    `view` need not have the lattice's baskets, its items or its ids.
    """

    def __init__(self, lattice: Lattice, rules: RuleNodes, view: BaseView) -> None:
        self._lattice, self._rules, self._view = lattice, rules, view

    def __len__(self) -> int:
        return len(self._rules.whole)

    @cached_property
    def _ids(self) -> Ints:
        """The view's id for each of the lattice's items, or -1."""
        lattice, view = self._lattice, self._view
        return lattice.ids if view is lattice.view else view.ids(lattice.labels)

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
        labels = self._view.labels(items)
        return MappingProxyType(dict(zip(labels, counts.astype(float).tolist(), strict=True)))

    @cached_property
    def has_amounts(self) -> bool:
        return self._lattice.view.has_amounts

    @cached_property
    def amounts(self) -> RuleAmounts:
        return RuleAmounts(self._lattice, self._rules, self._view, self._ids)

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
        require_amounts(self._lattice.view)
        items = self._view.header().items
        money = as_money(self._view.sum_amounts(Rows(np.arange(len(items) + 1), items)))
        return MappingProxyType(dict(zip(self.item_counts, money.tolist(), strict=True)))

    @cached_property
    def has_customers(self) -> bool:
        return self._lattice.view.has_customers

    @cached_property
    def customers(self) -> Floats:
        return read_only(self._per_itemset(self._view.count_customers, self._rules.whole))

    def weighted_antecedent_amount(self, weights: PerItem, missing: float = math.nan) -> Floats:
        return self.amounts.weighted(ANTECEDENT, self._by_item(weights, missing))

    def weighted_consequent_amount(self, weights: PerItem, missing: float = math.nan) -> Floats:
        return self.amounts.weighted(CONSEQUENT, self._by_item(weights, missing))

    def antecedent_sum(self, values: PerItem, missing: float = math.nan) -> Floats:
        return self._fold(np.add, 0, self._by_item(values, missing)).take(self._rules.antecedent)

    def consequent_sum(self, values: PerItem, missing: float = math.nan) -> Floats:
        return self._fold(np.add, 0, self._by_item(values, missing)).take(self._rules.consequent)

    def count_many(self, itemsets: Iterable[Iterable[Item]]) -> Floats:
        sets = [unpack(pack(itemset)) for itemset in itemsets]
        offsets = offsets_of(np.fromiter(map(len, sets), np.int64))
        ids = self._view.ids(list(chain(*sets)))
        return self._view.count_many(Rows(offsets, ids)).astype(np.float64)

    def _counts(self, nodes: Ints) -> Floats:
        return self._per_itemset(self._view.count_many, nodes)

    def _per_itemset(self, count: Callable[[Rows], Longs], nodes: Ints) -> Floats:
        """Return what `count` gives for each node. Each distinct itemset is counted once."""
        trie = self._lattice.trie
        counts = np.zeros(len(trie))
        counts[nodes] = 1
        distinct = np.flatnonzero(counts)
        counts[distinct] = count(trie.rows(distinct).renumber(self._ids))
        return counts.take(nodes)

    def _by_item(self, values: PerItem, missing: float) -> Floats:
        return np.array([values.get(label, missing) for label in self._lattice.labels], float)

    def _fold(self, combine: np.ufunc, start: float, of_item: NDArray[Any]) -> Floats:
        """Return, for every node of the lattice, the values of its items combined."""
        trie = self._lattice.trie
        of_set = np.full(len(trie), start, float)
        for length in range(1, trie.length.max() + 1):
            level = np.flatnonzero(trie.length == length)
            of_set[level] = combine(of_set[trie.parent[level]], of_item[trie.item[level]])
        return of_set

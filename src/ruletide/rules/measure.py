"""Run metrics over rules."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import chain
from types import MappingProxyType
from typing import Any, cast

import numpy as np

from ruletide.model.arrays import Floats, Ints, Rows, offsets_of, read_only
from ruletide.model.event import Item
from ruletide.model.packing import pack, unpack
from ruletide.protocols.metric import Metric, PerItem, RuleCounts
from ruletide.rules.generate import Splits
from ruletide.rules.lattice import Lattice


class RuleArrays:
    """An implementation of `protocols.RuleCounts`. It works out only what is asked for."""

    def __init__(self, lattice: Lattice, rules: Splits) -> None:
        self._lattice, self._rules = lattice, rules
        counts = lattice.trie.count.astype(np.float64)
        self.count, self.antecedent_count, self.consequent_count = (
            read_only(counts.take(nodes)) for nodes in rules
        )
        self.n = np.broadcast_to(np.float64(lattice.view.n), len(rules.whole))
        self.n11 = self.count
        self.settings: Mapping[str, Any] = {}

    def __len__(self) -> int:
        return len(self.count)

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
        return tuple(self._lattice.trie.rows(self._rules.antecedent).spell(self._lattice.labels))

    @cached_property
    def consequent(self) -> tuple[tuple[Item, ...], ...]:
        return tuple(self._lattice.trie.rows(self._rules.consequent).spell(self._lattice.labels))

    def antecedent_sum(self, values: PerItem, missing: float = math.nan) -> Floats:
        return self._sum(self._rules.antecedent, values, missing)

    def consequent_sum(self, values: PerItem, missing: float = math.nan) -> Floats:
        return self._sum(self._rules.consequent, values, missing)

    def count_many(self, itemsets: Iterable[Iterable[Item]]) -> Floats:
        view, sets = self._lattice.view, [unpack(pack(itemset)) for itemset in itemsets]
        offsets = offsets_of(np.fromiter(map(len, sets), np.int64))
        return view.count_many(Rows(offsets, view.ids(list(chain(*sets))))).astype(np.float64)

    def _sum(self, nodes: Ints, values: PerItem, missing: float) -> Floats:
        trie = self._lattice.trie
        of_item = np.array([values.get(label, missing) for label in self._lattice.labels], float)
        of_set = np.zeros(len(trie))
        for length in range(1, trie.length.max() + 1):
            level = np.flatnonzero(trie.length == length)
            of_set[level] = of_set[trie.parent[level]] + of_item[trie.item[level]]
        return of_set.take(nodes)


class _OneRule:
    """One entry of `RuleArrays`, for a metric that takes rules one at a time."""

    def __init__(self, rules: RuleArrays, index: int) -> None:
        self._rules, self._index = rules, index
        self.settings, self.count_many = rules.settings, rules.count_many

    def __getattr__(self, name: str) -> Any:
        return getattr(self._rules, name)[self._index]

    def antecedent_sum(self, values: PerItem, missing: float = math.nan) -> np.float64:
        return np.float64(sum(values.get(item, missing) for item in self.antecedent))

    def consequent_sum(self, values: PerItem, missing: float = math.nan) -> np.float64:
        return np.float64(sum(values.get(item, missing) for item in self.consequent))


def measure(metric: Metric, rules: RuleArrays, settings: Mapping[str, Any]) -> Floats:
    """A metric's value for each rule. Division by zero gives NaN or infinity, in silence."""
    if not len(rules):
        return np.empty(0)
    rules.settings = MappingProxyType(settings)
    with np.errstate(all="ignore"):
        if metric.per_rule:
            each = (cast(RuleCounts, _OneRule(rules, index)) for index in range(len(rules)))
            values = np.array(list(map(metric, each)), np.float64)
        else:
            values = np.asarray(metric(cast(RuleCounts, rules)))
    if values.dtype.kind not in "fiub" or values.shape not in ((), (len(rules),)):
        raise TypeError(
            f"it must give a number for each of {len(rules)} rules, "
            f"not {values.dtype} values in the shape {values.shape}"
        )
    return np.broadcast_to(values.astype(np.float64, copy=False), len(rules))

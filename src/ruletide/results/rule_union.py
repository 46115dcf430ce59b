"""The rules of two snapshots, and their counts in any baskets."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ruletide.engine.kernels.ragged_rows import transpose
from ruletide.engine.views.trie import EMPTY, UNCOUNTED, ItemsetTrie
from ruletide.hooks.algorithm import View
from ruletide.model.arrays import Bools, Indices, Longs, Rows
from ruletide.model.event import Item, item_order
from ruletide.results.columns import LabelledTrie
from ruletide.results.snapshot_data import SnapshotData

#: Two rows, of hits and of trials, with a column for each rule.
Shares = NDArray[Any]


class RuleTotals(NamedTuple):
    """For each rule: the baskets with all its items, those with its antecedent, and all baskets.

    An unknown count is `UNCOUNTED`.
    """

    whole: Longs
    antecedent: Longs
    n: Longs

    def take(self, rows: Indices | slice) -> RuleTotals:
        return RuleTotals(*(column[rows] for column in self))

    def less(self, part: RuleTotals) -> RuleTotals:
        """Return the counts without those of some of the baskets."""
        return RuleTotals(*np.subtract(self, part))

    def shares(self, by_support: Bools | bool) -> Shares:
        """Return the counts that give each rule's support or else its confidence."""
        return np.array([self.whole, np.where(by_support, self.n, self.antecedent)])


class RuleUnion:
    """The rules of two snapshots, over one trie.

    `before` and `after` hold each trie node's count in the older and the newer snapshot.
    """

    def __init__(self, older: SnapshotData, newer: SnapshotData) -> None:
        self.older, self.newer = older, newer
        labels = sorted({*older.rules.sets.labels, *newer.rules.sets.labels}, key=item_order)
        label_ids = {label: at for at, label in enumerate(labels)}
        trie = ItemsetTrie(len(labels), len(newer.rules.sets.trie))
        self.sets = LabelledTrie(tuple(labels), trie)

        nodes, rule_nodes = [], []
        for rules in older.rules, newer.rules:
            rule_labels, rule_trie = rules.sets
            ids = np.array([label_ids[label] for label in rule_labels], np.int32)
            union_nodes = trie.add(rule_trie.itemsets(np.arange(1, len(rule_trie))).renumber(ids))
            nodes.append(np.insert(union_nodes, 0, EMPTY))
            rule_nodes.append(nodes[-1][np.array(rules.nodes)])
        self.before, self.after = np.full((2, len(trie)), UNCOUNTED, np.int64)
        self.before[nodes[0]] = older.rules.sets.trie.count
        self.after[nodes[1]] = newer.rules.sets.trie.count

        both = np.concatenate(rule_nodes, axis=1)
        keys = both[1].astype(np.int64) << 32 | both[2]
        _, first, which = np.unique(keys, return_index=True, return_inverse=True)
        self.whole, self.antecedent, self.consequent = both[:, first]
        self.in_older, self.in_newer = np.zeros((2, len(first)), np.bool_)
        self.in_older[which[: len(older.rules)]] = self.in_newer[which[len(older.rules) :]] = True

    def rule_counts(self, counts: Longs) -> RuleTotals:
        """Return each rule's counts, given a count for each trie node."""
        n = np.full(len(self.whole), counts[EMPTY])
        return RuleTotals(counts[self.whole], counts[self.antecedent], n)

    def holding_any(self, rows: Indices, itemsets: Sequence[Sequence[Item]]) -> Bools:
        """Return which of some rules hold all the items of at least one of `itemsets`."""
        labels, trie = self.sets
        holds = np.zeros(len(rows), np.bool_)
        if len(rows) and itemsets:
            ids = {label: at for at, label in enumerate(labels)}
            tidlists = transpose(trie.rows(self.whole[rows]), len(labels))
            for items in itemsets:
                if all(item in ids for item in items):
                    holds[reduce(np.intersect1d, [tidlists.row(ids[item]) for item in items])] = (
                        True
                    )
        return holds

    def uncounted_nodes(self) -> Indices:
        """Return the nodes that a rule needs, and that one of the snapshots has no count for."""
        nodes = self._nodes_of(slice(None))
        return nodes.compress(np.minimum(self.before[nodes], self.after[nodes]) == UNCOUNTED)

    def count_nodes(self, view: View, nodes: Indices) -> Longs:
        return view.count_many(self._itemsets(view, nodes))

    def count_rules(
        self,
        view: View,
        rows: Indices | slice = slice(None),
        count: Callable[[Rows], Longs] | None = None,
    ) -> RuleTotals:
        """Return some rules' counts in `view`, or else what `count` gives for their itemsets."""
        nodes, counts = self._nodes_of(rows), np.zeros(len(self.before), np.int64)
        counts[nodes] = (count or view.count_many)(self._itemsets(view, nodes))
        return self.rule_counts(counts).take(rows)

    def _nodes_of(self, rows: Indices | slice) -> Indices:
        needed = np.zeros(len(self.before), np.bool_)
        needed[EMPTY] = needed[self.whole[rows]] = needed[self.antecedent[rows]] = True
        return np.flatnonzero(needed)

    def _itemsets(self, view: View, nodes: Indices) -> Rows:
        labels, trie = self.sets
        rows = trie.rows(nodes)
        return rows._replace(values=view.ids(labels)[rows.values])

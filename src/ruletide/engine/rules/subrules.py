"""Finds the best confidence among each rule's sub-rules."""

from __future__ import annotations

from functools import reduce

import numpy as np

from ruletide.engine.kernels.jit import kernel
from ruletide.engine.rules.generate import RuleNodes
from ruletide.engine.rules.lattice import Lattice
from ruletide.engine.views.trie import Nodes
from ruletide.model.arrays import Floats, Ints, Longs, Rows
from ruletide.model.errors import SearchTooLarge

_MAX_SUBRULES = 40_000_000


def best_subrule_confidence(lattice: Lattice, rules: RuleNodes) -> Floats:
    """Return, for each X → Y, the best confidence of Y from a non-empty proper subset of X.

    That is -inf if X is one item. Sub-rules are listed from the longest down, each only once, and
    their best confidences are then passed back up. Raises `SearchTooLarge` if there are too many.
    """
    trie = lattice.trie
    keys, lengths = _pair(rules.antecedent, rules.consequent), trie.length.take(rules.antecedent)
    levels, keys_below, wholes_below, n_listed = [], keys[:0], rules.whole[:0], 0
    for length in range(int(lengths.max(initial=0)), 1, -1):
        rows = np.flatnonzero(lengths == length)
        level, places = np.unique(np.concatenate((keys[rows], keys_below)), return_inverse=True)
        n_listed += len(level) * length
        if n_listed > _MAX_SUBRULES:
            raise SearchTooLarge
        whole, right = np.empty(len(level), np.int32), level.astype(np.int32)
        whole[places] = np.concatenate((rules.whole[rows], wholes_below))

        lefts = lattice.subsets((level >> 32).astype(np.int32)).values
        wholes, subsets = np.empty_like(lefts), lattice.subsets(whole)
        _keep_supersets(trie.nodes, whole, right, subsets, wholes)
        best = _max_of_runs(trie.count.take(wholes) / trie.count.take(lefts), length)
        unsettled = (best < 1) & (length > 2)  # nothing further down can do better than 1
        descend = np.repeat(unsettled, length)
        keys_below = _pair(lefts[descend], np.repeat(right[unsettled], length))
        wholes_below = wholes[descend]
        levels.append((length, rows, places, best, unsettled))

    answers, from_below = np.full(len(keys), -np.inf), np.empty(0)
    for length, rows, places, best, unsettled in reversed(levels):
        best[unsettled] = np.maximum(best[unsettled], _max_of_runs(from_below, length))
        answers[rows], from_below = best[places[: len(rows)]], best[places[len(rows) :]]
    return answers


def _pair(left: Ints, right: Ints) -> Longs:
    """Pack the nodes of each rule's two sides into one sortable key."""
    return left.astype(np.int64) << 32 | right


def _max_of_runs(values: Floats, length: int) -> Floats:
    """Return the maximum of each run of `length` values. NumPy's is slow along a short axis."""
    return reduce(np.maximum, values.reshape(-1, length).T)


@kernel
def _keep_supersets(trie: Nodes, whole: Ints, right: Ints, subsets: Rows, kept: Ints) -> None:
    """Fill `kept` with those `subsets` of each rule's itemset that still hold its consequent.

    It works backwards, because a trie gives the items of a set from the last to the first.
    """
    size = len(kept)
    for rule in range(len(whole) - 1, -1, -1):
        node, rest = whole[rule], right[rule]
        for at in range(subsets.offsets[rule + 1] - 1, subsets.offsets[rule] - 1, -1):
            if trie.item[node] == trie.item[rest]:
                rest = trie.parent[rest]
            else:
                size -= 1
                kept[size] = subsets.values[at]
            node = trie.parent[node]

"""Comparing a rule with those that have the same consequent and a smaller antecedent."""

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


def best_subrule(lattice: Lattice, rules: RuleNodes) -> Floats:
    """For each X → Y, the highest confidence with which a non-empty proper subset of X gives Y.

    It is -inf if X is one item. Sub-rules are listed from the longest down, each only once, and
    their best confidences are then passed back up.
    """
    trie = lattice.trie
    keys, lengths = _keys(rules.antecedent, rules.consequent), trie.length.take(rules.antecedent)
    levels, keys_below, wholes_below, n_listed = [], keys[:0], rules.whole[:0], 0
    for length in range(int(lengths.max(initial=0)), 1, -1):
        asked = np.flatnonzero(lengths == length)
        level, places = np.unique(np.concatenate((keys[asked], keys_below)), return_inverse=True)
        n_listed += len(level) * length
        if n_listed > _MAX_SUBRULES:
            raise SearchTooLarge
        whole, right = np.empty(len(level), np.int32), level.astype(np.int32)
        whole[places] = np.concatenate((rules.whole[asked], wholes_below))

        lefts = lattice.subsets((level >> 32).astype(np.int32)).values
        wholes, subsets = np.empty_like(lefts), lattice.subsets(whole)
        _keeping(trie.nodes, whole, right, subsets, wholes)
        best = _most_of_each(trie.count.take(wholes) / trie.count.take(lefts), length)
        unsettled = (best < 1) & (length > 2)  # nothing further down can do better than 1
        go_on = np.repeat(unsettled, length)
        keys_below = _keys(lefts[go_on], np.repeat(right[unsettled], length))
        wholes_below = wholes[go_on]
        levels.append((length, asked, places, best, unsettled))

    answers, from_below = np.full(len(keys), -np.inf), np.empty(0)
    for length, asked, places, best, unsettled in reversed(levels):
        best[unsettled] = np.maximum(best[unsettled], _most_of_each(from_below, length))
        answers[asked], from_below = best[places[: len(asked)]], best[places[len(asked) :]]
    return answers


def _keys(left: Ints, right: Ints) -> Longs:
    return left.astype(np.int64) << 32 | right


def _most_of_each(values: Floats, length: int) -> Floats:
    """For each run of that length. NumPy's `max` is slow along a short axis."""
    return reduce(np.maximum, values.reshape(-1, length).T)


@kernel
def _keeping(trie: Nodes, whole: Ints, right: Ints, subsets: Rows, kept: Ints) -> None:
    """Of each whole's `subsets`, those that still hold the consequent. It works from the end."""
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

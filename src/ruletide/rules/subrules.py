"""Comparing a rule with those that have the same consequent and a smaller antecedent."""

from __future__ import annotations

import numpy as np

from ruletide.kernels.jit import kernel
from ruletide.model.arrays import Floats, Ints, Longs
from ruletide.model.errors import SearchTooLarge
from ruletide.rules.generate import Splits
from ruletide.rules.lattice import Lattice
from ruletide.views.trie import EMPTY, Nodes, has_room, stack_item, with_stacked

_MAX_SUBRULES = 40_000_000


def best_subrule(lattice: Lattice, rules: Splits) -> Floats:
    """For each X → Y, the highest confidence with which a non-empty proper subset of X gives Y.

    It is -inf if X is one item. Sub-rules are listed from the longest down, each only once, and
    their best confidences are then passed back up.
    """
    keys = _keys(rules.antecedent, rules.consequent)
    lengths = lattice.trie.length.take(rules.antecedent)
    levels, below, n_listed = [], keys[:0], 0
    for length in range(int(lengths.max(initial=0)), 1, -1):
        asked = np.flatnonzero(lengths == length)
        level, places = np.unique(np.concatenate((keys[asked], below)), return_inverse=True)
        n_listed += len(level) * length
        if n_listed > _MAX_SUBRULES:
            raise SearchTooLarge
        left = lattice.subsets((level >> 32).astype(np.int32)).values
        right = np.repeat(level.astype(np.int32), length)
        best = _confidence(lattice, left, right).reshape(-1, length).max(axis=1)
        unsettled = (best < 1) & (length > 2)  # nothing further down can do better than 1
        below = _keys(left, right).reshape(-1, length)[unsettled].ravel()
        levels.append((length, asked, places, best, unsettled))

    answers, from_below = np.full(len(keys), -np.inf), np.empty(0)
    for length, asked, places, best, unsettled in reversed(levels):
        best[unsettled] = np.maximum(best[unsettled], from_below.reshape(-1, length).max(axis=1))
        answers[asked], from_below = best[places[: len(asked)]], best[places[len(asked) :]]
    return answers


def _keys(left: Ints, right: Ints) -> Longs:
    return left.astype(np.int64) << 32 | right


def _confidence(lattice: Lattice, left: Ints, right: Ints) -> Floats:
    whole = np.empty_like(left)
    lattice.trie.run(_unite, len(left), left, right, whole)
    lattice.count(whole)
    return lattice.trie.count.take(whole) / lattice.trie.count.take(left)


@kernel
def _unite(trie: Nodes, done: int, left: Ints, right: Ints, whole: Ints) -> int:
    for rule in range(done, len(left)):
        rest, size = right[rule], 0
        if not has_room(trie, trie.length[left[rule]] + trie.length[rest]):
            return rule
        while rest != EMPTY:
            rest, size = trie.parent[rest], stack_item(trie, size, trie.item[rest])
        whole[rule] = with_stacked(trie, left[rule], size)
    return len(left)

"""Candidate generation: an itemset is a candidate if all its subsets are frequent.

The incremental algorithm *expands* an itemset when it first finds it frequent: it adds every
superset whose subsets are now all expanded.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ruletide import algorithm_api as api
from ruletide.algorithm_api import Bools, Ints, Longs, Nodes, hash_word, inline_kernel, kernel


class ExpandedSets(NamedTuple):
    """Which itemsets of a trie are expanded, in three forms for three kinds of look-up."""

    is_expanded: Bools  # for each node
    pairs: Longs  # a matrix of bits
    #: A bit for each expanded itemset, at the XOR of its items' hashes. It saves most look-ups.
    bloom_filter: Longs


def empty_bloom_filter(n_sets: int) -> Longs:
    """Return a filter that is large enough for `n_sets` expanded itemsets."""
    return np.zeros(1 << (n_sets // 2 + 256).bit_length(), np.int64)


@inline_kernel
def find_without(trie: Nodes, items: Ints, length: int, skip: int) -> int:
    """Return the node of `items[:length]` without the item at `skip`, or `EMPTY`, which is 0."""
    node = api.EMPTY
    for at in range(length):
        if at != skip:
            node = api.child(trie, node, items[at])
            if node == api.EMPTY:
                break
    return node


@inline_kernel
def _mark(trie: Nodes, node: int, expanded: ExpandedSets, items: Ints) -> int:
    """Mark an itemset as expanded, write its items to `items`, and return its hash."""
    is_expanded, pairs, bloom_filter = expanded
    is_expanded[node], hashed = True, 0
    for at in range(api.decode_itemset(trie, node, items, 0)):
        hashed ^= hash_word(items[at] + 1)
    bloom_filter[(hashed >> 6) & (len(bloom_filter) - 1)] |= 1 << (hashed & 63)
    if trie.length[node] == 2:
        pairs[items[0], items[1] >> 6] |= 1 << (items[1] & 63)
        pairs[items[1], items[0] >> 6] |= 1 << (items[0] & 63)
    return hashed


@inline_kernel
def _subsets_pass_filter(bloom_filter: Longs, hashed: int, items: Ints, length: int) -> bool:
    """Return whether the filter allows each subset that lacks one of `items` to be expanded."""
    passes = 1
    for at in range(length):
        subset = hashed ^ hash_word(items[at] + 1)
        passes &= bloom_filter[(subset >> 6) & (len(bloom_filter) - 1)] >> (subset & 63)
    return passes == 1


@inline_kernel
def _subsets_are_expanded(trie: Nodes, is_expanded: Bools, items: Ints, length: int) -> bool:
    skip = 0
    while skip < length and is_expanded[find_without(trie, items, length, skip)]:
        skip += 1
    return skip == length


@inline_kernel
def _is_candidate(
    trie: Nodes, expanded: ExpandedSets, hashed: int, scratch: Ints, length: int, item: int
) -> bool:
    """Return whether all subsets of the itemset in `scratch[0]`, plus `item`, are expanded."""
    items, union, n_less = scratch[0], scratch[1], 0
    if not _subsets_pass_filter(expanded.bloom_filter, hashed ^ hash_word(item + 1), items, length):
        return False
    for at in range(length):
        union[at + (items[at] > item)] = items[at]
        n_less += items[at] < item
    union[n_less] = item
    return _subsets_are_expanded(trie, expanded.is_expanded, union, length + 1)


@kernel
def expand(
    trie: Nodes, nodes: Longs, max_length: int, expanded: ExpandedSets, scratch: Ints, joins: Ints
) -> int:
    """Expand the itemsets at `nodes`, until `joins` is full. Return how many are done.

    Each new node is also listed in `joins` as a base and an item, from which it is quick to count.
    """
    pairs, n_new = expanded.pairs, 0
    for done, node in enumerate(nodes):
        length = trie.length[node]
        if not 1 < length < max_length:
            continue
        if n_new + len(pairs) > joins.shape[1]:
            return done
        hashed = _mark(trie, node, expanded, scratch[0])
        for word in range(pairs.shape[1]):
            common = -1
            for at in range(length):
                common &= pairs[scratch[0, at], word]
            while common:
                item = 64 * word + api.lowest_bit(common)
                common &= common - 1
                if length == 2 or _is_candidate(trie, expanded, hashed, scratch, length, item):
                    api.intern_with(trie, node, item)
                    joins[0, n_new], joins[1, n_new] = node, item
                    n_new += 1
    return len(nodes)


@kernel
def mark_expanded(trie: Nodes, nodes: Longs, expanded: ExpandedSets) -> None:
    """Mark itemsets as expanded whose candidates are already in the trie."""
    for node in nodes:
        _mark(trie, node, expanded, trie.stack)


@kernel
def mark_candidates(trie: Nodes, is_expanded: Bools, needed: Bools) -> None:
    """Set `needed` for each itemset of three or more items whose subsets are all expanded."""
    for node in range(len(needed)):
        if trie.length[node] > 2 and is_expanded[trie.parent[node]]:
            length = api.decode_itemset(trie, node, trie.stack, 0)
            needed[node] = _subsets_are_expanded(trie, is_expanded, trie.stack, length)

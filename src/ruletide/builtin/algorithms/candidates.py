"""For the incremental algorithm: which sets are open, and the candidates that those complete."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ruletide.engine.kernels.bits import hash_word, lowest_bit
from ruletide.engine.kernels.jit import inline_kernel, kernel
from ruletide.engine.views.trie import Nodes, decode_itemset, find_without, stack_item, with_stacked
from ruletide.model.arrays import Bools, Ints, Longs


class CandidateGenerator(NamedTuple):
    is_open: Bools  # for each node
    partners: Longs  # a matrix of bits: the open pairs
    #: A bit for each open set, at the XOR of its items' hashes. It spares most searches.
    sieve: Longs


def empty_sieve(n_sets: int) -> Longs:
    return np.zeros(1 << (n_sets // 2 + 256).bit_length(), np.int64)


@inline_kernel
def _open(trie: Nodes, node: int, openings: CandidateGenerator, items: Ints) -> int:
    """Open a set, and spell it out. Returns its hash."""
    is_open, partners, sieve = openings
    is_open[node], hashed = True, 0
    for at in range(decode_itemset(trie, node, items, 0)):
        hashed ^= hash_word(items[at] + 1)
    sieve[(hashed >> 6) & (len(sieve) - 1)] |= 1 << (hashed & 63)
    if trie.length[node] == 2:
        partners[items[0], items[1] >> 6] |= 1 << (items[1] & 63)
        partners[items[1], items[0] >> 6] |= 1 << (items[0] & 63)
    return hashed


@inline_kernel
def _passes(sieve: Longs, hashed: int, items: Ints, length: int) -> bool:
    """Whether a set may be open with each of these items left out."""
    passes = 1
    for at in range(length):
        subset = hashed ^ hash_word(items[at] + 1)
        passes &= sieve[(subset >> 6) & (len(sieve) - 1)] >> (subset & 63)
    return passes == 1


@inline_kernel
def _subsets_are_open(trie: Nodes, is_open: Bools, items: Ints, length: int) -> bool:
    skip = 0
    while skip < length and is_open[find_without(trie, items, length, skip)]:
        skip += 1
    return skip == length


@inline_kernel
def _completes(
    trie: Nodes, openings: CandidateGenerator, hashed: int, scratch: Ints, length: int, item: int
) -> bool:
    """Whether every subset is open of the set in `scratch[0]` with one more item."""
    own, joined, n_less = scratch[0], scratch[1], 0
    if not _passes(openings.sieve, hashed ^ hash_word(item + 1), own, length):
        return False
    for at in range(length):
        joined[at + (own[at] > item)] = own[at]
        n_less += own[at] < item
    joined[n_less] = item
    return _subsets_are_open(trie, openings.is_open, joined, length + 1)


@kernel
def open_sets(
    trie: Nodes,
    nodes: Longs,
    max_length: int,
    openings: CandidateGenerator,
    scratch: Ints,
    joins: Ints,
) -> int:
    """Open each set, and add its supersets whose subsets are now all open. Returns how many it did.

    Each new node is also listed in `joins` as a base and an item, the quick way to count it.
    """
    partners, n_new = openings.partners, 0
    for done, node in enumerate(nodes):
        length = trie.length[node]
        if not 1 < length < max_length:
            continue
        if n_new + len(partners) > joins.shape[1]:
            return done
        hashed = _open(trie, node, openings, scratch[0])
        for word in range(partners.shape[1]):
            common = -1
            for at in range(length):
                common &= partners[scratch[0, at], word]
            while common:
                item = 64 * word + lowest_bit(common)
                common &= common - 1
                if length == 2 or _completes(trie, openings, hashed, scratch, length, item):
                    with_stacked(trie, node, stack_item(trie, 0, item))
                    joins[0, n_new], joins[1, n_new] = node, item
                    n_new += 1
    return len(nodes)


@kernel
def reopen(trie: Nodes, nodes: Longs, openings: CandidateGenerator) -> None:
    """Open sets whose candidates are there already."""
    for node in nodes:
        _open(trie, node, openings, trie.stack)


@kernel
def mark_candidates(trie: Nodes, is_open: Bools, needed: Bools) -> None:
    for node in range(len(needed)):
        if trie.length[node] > 2 and is_open[trie.parent[node]]:
            length = decode_itemset(trie, node, trie.stack, 0)
            needed[node] = _subsets_are_open(trie, is_open, trie.stack, length)

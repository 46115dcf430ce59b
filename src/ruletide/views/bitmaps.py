"""Counting with a bitmap of baskets for each item: intersect, and count the bits."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ruletide.kernels.bits import popcount
from ruletide.kernels.jit import kernel, step
from ruletide.kernels.rows import take
from ruletide.model.arrays import Ints, Longs, Rows, offsets_of
from ruletide.views.trie import EMPTY, ItemsetTrie, Nodes

#: Bitmaps are made for a block of baskets at a time, in about this many words.
_BLOCK_WORDS = 1 << 22


class _Prefixes(NamedTuple):
    """The baskets of each prefix of the latest set, as only those words that are not zero."""

    node: Ints
    n_words: Ints
    where: NDArray[np.uint32]  # unsigned, an index needs no check for counting from the end
    words: Longs


def bitmaps_of(rows: Rows, weights: Longs, n_items: int) -> Iterator[Longs]:
    """For block after block of the baskets, an array with a row of bits for each item."""
    bounds = offsets_of(weights)
    block = 64 * max(1, _BLOCK_WORDS // max(1, n_items))
    for start in range(0, bounds[-1], block):
        bitmaps = np.zeros((n_items, (min(block, bounds[-1] - start) + 63) // 64), np.int64)
        first = int(np.searchsorted(bounds, start, "right")) - 1
        stop = min(rows.n, int(np.searchsorted(bounds, start + block)))
        bits = np.clip(bounds[first : stop + 1] - start, 0, block)
        _set_bits(rows.between(first, stop), bits, bitmaps)
        yield bitmaps


def count_extensions(
    trie: ItemsetTrie, bases: Ints, items: Ints, bitmaps: Longs, n_negative: int = 0
) -> Longs:
    """For each `i`, the baskets that hold the set at node `bases[i]` and also `items[i]`.

    It is quickest when neighbours share their base, or a prefix of it, and sets start with their
    rarest item. The baskets in the first `n_negative` words count against it.
    """
    depth, width = int(take(trie.length, bases).max(initial=0)) + 1, bitmaps.shape[1]
    node, n_words = np.zeros((2, depth), np.int32)
    where, words = np.empty((depth, width), np.uint32), np.empty((depth, width), np.int64)
    where[0], words[0], n_words[0] = np.arange(width), -1, width
    counts = np.empty(len(bases), np.int64)
    _count(
        trie.nodes,
        bases,
        items,
        bitmaps,
        _Prefixes(node, n_words, where, words),
        n_negative,
        counts,
    )
    return counts


@kernel
def _set_bits(rows: Rows, bounds: Longs, bitmaps: Longs) -> None:
    """Give each row the bits between its bounds, which are as many as its weight."""
    for row in range(len(bounds) - 1):
        bit = bounds[row]
        while bit < bounds[row + 1]:
            n_bits = min(bounds[row + 1] - bit, 64 - (bit & 63))
            run = ~(-2 << (n_bits - 1)) << (bit & 63)
            for at in range(rows.offsets[row], rows.offsets[row + 1]):
                bitmaps[rows.values[at], bit >> 6] |= run
            bit += n_bits


@step
def _intersect(trie: Nodes, base: int, bitmaps: Longs, prefixes: _Prefixes) -> None:
    """Make `prefixes` those of `base`, keeping what it shares with the set before it."""
    node, shared = base, trie.length[base]
    while node != EMPTY and prefixes.node[shared] != node:
        prefixes.node[shared] = node
        node, shared = trie.parent[node], shared - 1
    for depth in range(shared, trie.length[base]):
        bits, n_words = bitmaps[trie.item[prefixes.node[depth + 1]]], np.uint32(0)
        where, words = prefixes.where[depth], prefixes.words[depth]
        next_where, next_words = prefixes.where[depth + 1], prefixes.words[depth + 1]
        for at in range(prefixes.n_words[depth]):
            word = words[at] & bits[where[at]]
            next_where[n_words], next_words[n_words] = where[at], word
            n_words += np.uint32(word != 0)
        prefixes.n_words[depth + 1] = n_words


@kernel
def _count(
    trie: Nodes,
    bases: Ints,
    items: Ints,
    bitmaps: Longs,
    prefixes: _Prefixes,
    n_negative: int,
    counts: Longs,
) -> None:
    base, where, words = EMPTY, prefixes.where[0], prefixes.words[0]
    for entry in range(len(bases)):
        if bases[entry] != base:
            base, depth = bases[entry], trie.length[bases[entry]]
            _intersect(trie, base, bitmaps, prefixes)
            where, words = prefixes.where[depth, : prefixes.n_words[depth]], prefixes.words[depth]
        bits, count = bitmaps[items[entry]], 0
        for at in range(len(where)):
            n_baskets = popcount(words[at] & bits[where[at]])
            count += -n_baskets if where[at] < n_negative else n_baskets
        counts[entry] = count

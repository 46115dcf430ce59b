"""Counting with a bitmap of baskets for each item: intersect, and count the bits."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ruletide.engine.kernels.bits import popcount
from ruletide.engine.kernels.jit import inline_kernel, kernel
from ruletide.engine.kernels.rows import take
from ruletide.engine.views.trie import EMPTY, ItemsetTrie, Nodes
from ruletide.model.arrays import Ints, Longs, Rows, offsets_of
from ruletide.model.tuning import tuning


class _Prefixes(NamedTuple):
    """The baskets of each prefix of the latest set, as only those words that are not zero."""

    node: Ints
    n_words: Ints
    where: Ints
    words: Longs


def bitmaps_of(rows: Rows, weights: Longs, n_items: int) -> Iterator[Longs]:
    """For block after block of the baskets, an array with a row of bits for each item."""
    bounds = offsets_of(weights)
    block = 64 * max(1, tuning.bitmap_block_words // max(1, n_items))
    for start in range(0, bounds[-1], block):
        bitmaps = np.zeros((n_items, (min(block, bounds[-1] - start) + 63) // 64), np.int64)
        first = int(np.searchsorted(bounds, start, "right")) - 1
        stop = min(rows.n, int(np.searchsorted(bounds, start + block)))
        bits = np.clip(bounds[first : stop + 1] - start, 0, block)
        _set_bits(rows.between(first, stop), bits, bitmaps)
        yield bitmaps


def count_extensions(trie: ItemsetTrie, bases: Ints, items: Ints, bitmaps: Longs) -> Longs:
    """For each `i`, the baskets that hold the set at node `bases[i]` and also `items[i]`.

    It is quickest when neighbours share their base, or a prefix of it, and sets start with their
    rarest item.
    """
    shape = take(trie.length, bases).max(initial=0) + 1, bitmaps.shape[1]
    node, n_words = np.zeros((2, shape[0]), np.int32)
    prefixes = _Prefixes(node, n_words, np.empty(shape, np.int32), np.empty(shape, np.int64))
    counts = np.empty(len(bases), np.int64)
    _count(trie.nodes, bases, items, bitmaps, prefixes, counts)
    return counts


class Turnover(NamedTuple):
    """The bitmaps of some baskets that came and went. They are so short that no word is skipped."""

    bitmaps: Longs
    went: Longs

    @staticmethod
    def of(rows: Rows, signs: Longs, n_items: int) -> Turnover:
        words = np.zeros((n_items + 1, (rows.n + 63) // 64), np.int64)
        _set_bits(rows, np.arange(rows.n + 1), words)
        _mark_negative(signs, words[n_items])
        return Turnover(words, words[n_items])

    def recount(self, trie: ItemsetTrie, start: int, stop: int) -> None:
        """Bring up to date the counts of the nodes in `start:stop`."""
        depth = trie.length[start:stop].max()
        words = np.empty((depth, len(self.went)), np.int64)
        _recount(trie.nodes, start, min(stop, len(trie)), self, np.zeros(depth, np.int32), words)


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


@kernel
def _mark_negative(signs: Longs, bits: Longs) -> None:
    for at in range(len(signs)):
        bits[at >> 6] |= (signs[at] < 0) << (at & 63)


@inline_kernel
def _switch_to(trie: Nodes, node: int, prefixes: Ints) -> int:
    """Make `prefixes` the nodes of a set's. Returns the length of the longest that stays."""
    length = trie.length[node]
    while node != EMPTY and prefixes[length] != node:
        prefixes[length] = node
        node, length = trie.parent[node], length - 1
    return int(length)


@kernel
def _count(
    trie: Nodes, bases: Ints, items: Ints, bitmaps: Longs, prefixes: _Prefixes, counts: Longs
) -> None:
    nodes, n_words, where, words = prefixes
    n_words[0] = bitmaps.shape[1]
    for at in range(n_words[0]):
        where[0, at], words[0, at] = at, -1
    for entry in range(len(bases)):
        length = trie.length[bases[entry]]
        for depth in range(_switch_to(trie, bases[entry], nodes), length):
            item, size = trie.item[nodes[depth + 1]], 0
            for at in range(n_words[depth]):
                word = words[depth, at] & bitmaps[item, where[depth, at]]
                where[depth + 1, size], words[depth + 1, size] = where[depth, at], word
                size += word != 0
            n_words[depth + 1] = size
        item, count = items[entry], 0
        for at in range(n_words[length]):
            count += popcount(words[length, at] & bitmaps[item, where[length, at]])
        counts[entry] = count


@kernel
def _recount(
    trie: Nodes, start: int, stop: int, turnover: Turnover, prefixes: Ints, words: Longs
) -> None:
    """The bits of the baskets that went are flipped, so each that holds a set takes 1 off."""
    (bitmaps, went), n_went = turnover, 0
    for at in range(len(went)):
        words[0, at], n_went = -1, n_went + popcount(went[at])
    base, length = EMPTY, 0
    for node in range(start, stop):
        if trie.parent[node] != base:
            base, length = trie.parent[node], trie.length[node] - 1
            for depth in range(_switch_to(trie, base, prefixes), length):
                item = trie.item[prefixes[depth + 1]]
                for at in range(len(went)):
                    words[depth + 1, at] = words[depth, at] & bitmaps[item, at]
        item, count = trie.item[node], 0
        for at in range(len(went)):
            count += popcount((words[length, at] & bitmaps[item, at]) ^ went[at])
        trie.count[node] += count - n_went

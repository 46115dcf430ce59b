"""Item bitmaps, which count itemsets and find their supersets by intersection."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ruletide.engine.kernels.bits import popcount
from ruletide.engine.kernels.jit import inline_kernel, kernel
from ruletide.engine.kernels.ragged_rows import take, transpose
from ruletide.engine.views.trie import EMPTY, ItemsetTrie, Nodes
from ruletide.model.arrays import Bools, Ints, Longs, Rows, offsets_of, positions_of
from ruletide.model.tuning import tuning


class PrefixBitmaps(NamedTuple):
    """The bitmap of each prefix of the itemset that was counted last, by length.

    Only the words that are not zero are stored.
    """

    node: Ints
    n_words: Ints
    positions: Ints  # the position of each word in a whole bitmap
    words: Longs


def prefix_bitmaps(longest: int, n_baskets: int) -> PrefixBitmaps:
    """Make room for prefixes of up to `longest` items. The empty one is in all the baskets."""
    shape = longest + 1, (n_baskets + 63) // 64
    node, n_words = np.zeros((2, shape[0]), np.int32)
    positions, words = np.empty(shape, np.int32), np.empty(shape, np.int64)
    n_words[0], positions[0], words[0] = shape[1], np.arange(shape[1]), -1
    if n_baskets % 64:
        words[0, -1] = (1 << n_baskets % 64) - 1
    return PrefixBitmaps(node, n_words, positions, words)


def bitmaps_of(rows: Rows, weights: Longs, n_items: int) -> Iterator[Longs]:
    """Yield an array for each block of the baskets, with a row of bits for each item.

    A row of `rows` gets as many bits as its weight.
    """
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
    """Count the baskets that hold both the itemset at node `bases[i]` and `items[i]`, for each `i`.

    It is quickest when neighbours share their base, or a prefix of it, and itemsets start with
    their rarest item.
    """
    prefixes = prefix_bitmaps(take(trie.length, bases).max(initial=0), 64 * bitmaps.shape[1])
    counts = np.empty(len(bases), np.int64)
    _count_extensions(trie.nodes, bases, items, bitmaps, prefixes, counts)
    return counts


class DeltaBitmaps(NamedTuple):
    """The item bitmaps of some baskets that were added to a window or removed from it.

    They are so short that skipping zero words would not pay.
    """

    bitmaps: Longs
    removed: Longs  # a bit for each basket that was removed

    @staticmethod
    def of(rows: Rows, signs: Longs, n_items: int) -> DeltaBitmaps:
        """Make the bitmaps of `rows`. Each one's sign is 1 if it was added, and -1 if removed."""
        words = np.zeros((n_items + 1, (rows.n + 63) // 64), np.int64)
        _set_bits(rows, np.arange(rows.n + 1), words)
        words[n_items].view(np.uint8)[: (rows.n + 7) // 8] = np.packbits(signs < 0, None, "little")
        return DeltaBitmaps(words, words[n_items])

    def recount(self, trie: ItemsetTrie, start: int, stop: int) -> None:
        """Apply these baskets to the counts of the trie's nodes in `start:stop`."""
        depth = trie.length[start:stop].max()
        words = np.empty((depth, len(self.removed)), np.int64)
        _recount(trie.nodes, start, min(stop, len(trie)), self, np.zeros(depth, np.int32), words)


@kernel
def _set_bits(rows: Rows, bounds: Longs, bitmaps: Longs) -> None:
    """Set the bits from `bounds[row]` to `bounds[row + 1]` in the bitmap of each item of a row."""
    for row in range(len(bounds) - 1):
        bit = bounds[row]
        while bit < bounds[row + 1]:
            n_bits = min(bounds[row + 1] - bit, 64 - (bit & 63))
            run = ~(-2 << (n_bits - 1)) << (bit & 63)
            for at in range(rows.offsets[row], rows.offsets[row + 1]):
                bitmaps[rows.values[at], bit >> 6] |= run
            bit += n_bits


@inline_kernel
def _switch_prefixes(trie: Nodes, node: int, prefixes: Ints) -> int:
    """Set `prefixes` to the nodes of an itemset's prefixes. Return the longest unchanged length."""
    length = trie.length[node]
    while node != EMPTY and prefixes[length] != node:
        prefixes[length] = node
        node, length = trie.parent[node], length - 1
    return int(length)


@inline_kernel
def intersect(trie: Nodes, node: int, bitmaps: Longs, prefixes: PrefixBitmaps) -> int:
    """Make `prefixes` hold the bitmaps of a node's itemset and its prefixes. Return its length."""
    nodes, n_words, positions, words = prefixes
    length = trie.length[node]
    for depth in range(_switch_prefixes(trie, node, nodes), length):
        item, size = trie.item[nodes[depth + 1]], 0
        for at in range(n_words[depth]):
            word = words[depth, at] & bitmaps[item, positions[depth, at]]
            positions[depth + 1, size], words[depth + 1, size] = positions[depth, at], word
            size += word != 0
        n_words[depth + 1] = size
    return int(length)


@kernel
def _count_extensions(
    trie: Nodes, bases: Ints, items: Ints, bitmaps: Longs, prefixes: PrefixBitmaps, counts: Longs
) -> None:
    _, n_words, positions, words = prefixes
    for entry in range(len(bases)):
        length = intersect(trie, bases[entry], bitmaps, prefixes)
        item, count = items[entry], 0
        for at in range(n_words[length]):
            count += popcount(words[length, at] & bitmaps[item, positions[length, at]])
        counts[entry] = count


@kernel
def _recount(
    trie: Nodes, start: int, stop: int, delta: DeltaBitmaps, prefixes: Ints, words: Longs
) -> None:
    """Add to each node's count the added baskets that hold it, and subtract the removed ones.

    One popcount does both: the removed baskets' bits are flipped, and their number is subtracted.
    """
    (bitmaps, removed), n_removed = delta, 0
    for at in range(len(removed)):
        words[0, at], n_removed = -1, n_removed + popcount(removed[at])
    base, length = EMPTY, 0
    for node in range(start, stop):
        if trie.parent[node] != base:
            base, length = trie.parent[node], trie.length[node] - 1
            for depth in range(_switch_prefixes(trie, base, prefixes), length):
                item = trie.item[prefixes[depth + 1]]
                for at in range(len(removed)):
                    words[depth + 1, at] = words[depth, at] & bitmaps[item, at]
        item, count = trie.item[node], 0
        for at in range(len(removed)):
            count += popcount((words[length, at] & bitmaps[item, at]) ^ removed[at])
        trie.count[node] += count - n_removed


def without_superset(sets: Rows, n_items: int, classes: Longs) -> Bools:
    """Return whether each of some distinct sets has no superset with its value in `classes`."""
    # In this order, a set's possible supersets are the longer sets at the start of its class.
    order = np.lexsort((-sets.lengths, classes)).astype(np.int32)
    containing = transpose(sets, n_items, order)
    rarest_first = np.argsort(containing.lengths).astype(np.int32)
    sets = transpose(containing, sets.n, rarest_first)
    classes = classes[order]
    starts = np.searchsorted(classes, classes)
    ranks = starts * (n_items + 1) - sets.lengths
    stops = np.searchsorted(ranks, ranks)

    uncovered, first = np.ones(sets.n, np.bool_), 0
    for bitmaps in bitmaps_of(sets, np.ones(sets.n, np.int64), n_items):
        items, words = np.nonzero(bitmaps)
        nonzero = Rows(np.searchsorted(items, np.arange(n_items + 1)), words.astype(np.int32))
        _clear_covered(sets, starts - first, stops - first, bitmaps, nonzero, uncovered)
        first += 64 * bitmaps.shape[1]
    return uncovered[positions_of(order, sets.n)]


@kernel
def _clear_covered(
    sets: Rows, starts: Longs, stops: Longs, bitmaps: Longs, nonzero: Rows, uncovered: Bools
) -> None:
    """Clear `uncovered[row]` for each set with a superset in `starts[row]:stops[row]`.

    `nonzero` lists each item's words that are not zero. Only those of a set's rarest item are
    examined.
    """
    offsets, words = nonzero
    for row in range(len(uncovered)):
        start, stop = max(starts[row], 0), min(stops[row], 64 * bitmaps.shape[1])
        if start >= stop or not uncovered[row]:
            continue
        first, last, rarest = start >> 6, (stop - 1) >> 6, sets.values[sets.offsets[row]]
        low = offsets[rarest]
        position = low + np.searchsorted(words[low : offsets[rarest + 1]], last + 1)
        while position > low and words[position - 1] >= first:
            position -= 1
            word = words[position]
            supersets = -1 << (start & 63) if word == first else -1
            if word == last:
                supersets &= ~(-2 << ((stop - 1) & 63))
            at = sets.offsets[row]
            while supersets and at < sets.offsets[row + 1]:
                supersets &= bitmaps[sets.values[at], word]
                at += 1
            if supersets:
                uncovered[row] = False
                break

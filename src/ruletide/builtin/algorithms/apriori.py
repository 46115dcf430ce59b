"""Apriori (Agrawal and Srikant, 1994): join, prune and count, one length at a time."""

from __future__ import annotations

import math

import numpy as np

from ruletide.builtin.algorithms.pattern_base import Tallies, empty_tallies, tally_base
from ruletide.engine.kernels.jit import kernel
from ruletide.engine.kernels.rows import transpose
from ruletide.engine.views.bitmaps import bitmaps_of, count_extensions
from ruletide.engine.views.trie import (
    EMPTY,
    ItemsetTrie,
    Nodes,
    decode_itemset,
    find_without,
    has_room,
    intern,
)
from ruletide.hooks.view import Paths, View
from ruletide.model.arrays import Ints, Longs, Rows
from ruletide.model.itemsets import Itemsets, Task

#: Candidates are counted about this many at a time.
_BATCH = 1 << 20


class Apriori:
    """Joins frequent sets into longer candidates, prunes those, and counts the rest."""

    name = "apriori"

    def mine(self, view: View, task: Task) -> Itemsets:
        paths = view.paths(task.min_count)
        _check_longest(paths, task)
        n_items = len(paths.header.items)
        # The trie numbers the items from the rarest up, which is the quick order for counting.
        reverse = np.arange(n_items - 1, -1, -1, dtype=np.int32)
        trie = ItemsetTrie(n_items, n_items)
        trie.add(Itemsets(np.full(n_items, -1, np.int32), reverse, paths.header.counts))

        start = len(trie)
        if task.max_length > 1:
            _add_pairs(trie, paths, task)
        baskets = paths.rows.renumber(reverse)
        for length in range(3, task.max_length + 1):
            stop = len(trie)
            if start == stop:
                break
            task.progress(1 - 2 / length)
            _add_level(trie, start, baskets, paths.weights, task)
            start = stop
        return trie.itemsets(np.arange(1, len(trie))).renumber(paths.header.items[reverse])


def _check_longest(paths: Paths, task: Task) -> None:
    """Level by level, one long frequent path would take minutes to overrun the budget."""
    longest = int(paths.rows.lengths[paths.weights >= task.min_count].max(initial=0))
    subsets = 0
    for length in range(1, min(longest, task.max_length) + 1):
        subsets += math.comb(longest, length)
        task.check(subsets)


def _add_pairs(trie: ItemsetTrie, paths: Paths, task: Task) -> None:
    """Every two items join, and none is pruned, so count only the pairs that occur."""
    n_items, done = len(paths.header.items), 0
    holders, tallies = transpose(paths.rows, n_items), empty_tallies(n_items)
    while done < n_items:
        trie.reserve(len(trie) + n_items)
        done = _count_pairs(trie.nodes, done, paths, holders, task.min_count, tallies)
        task.check(len(trie) - 1)


def _add_level(trie: ItemsetTrie, start: int, baskets: Rows, weights: Longs, task: Task) -> None:
    """Add the frequent sets that are one longer than those from node `start` on."""
    stop, n_items = len(trie), len(trie.nodes.stack) - 1
    bases, items = np.empty((2, _BATCH + n_items), np.int32)
    while start < stop:
        start, size = _join_and_prune(trie.nodes, start, stop, bases, items)
        counts = np.zeros(size, np.int64)
        for bitmaps in bitmaps_of(baskets, weights, n_items) if size else ():
            counts += count_extensions(trie, bases[:size], items[:size], bitmaps)
        frequent = np.flatnonzero(counts >= task.min_count)
        task.check(len(trie) - 1 + len(frequent))
        trie.reserve(len(frequent))
        _append(trie.nodes, bases[frequent], items[frequent], counts[frequent])


@kernel
def _count_pairs(
    trie: Nodes, done: int, paths: Paths, holders: Rows, min_count: int, tallies: Tallies
) -> int:
    n_items = len(tallies.counts)
    for item in range(done, n_items):
        if not has_room(trie, item):
            return item
        for at in range(tally_base(paths, holders, item, min_count, tallies)):
            other = tallies.items[at]
            pair = intern(trie, item + 1, n_items - 1 - other)
            trie.count[pair], tallies.counts[other] = tallies.counts[other], 0
    return n_items


@kernel
def _join_and_prune(
    trie: Nodes, start: int, stop: int, bases: Ints, items: Ints
) -> tuple[int, int]:
    """List candidates from the nodes in `start:stop`, where siblings are neighbours.

    Returns the node to go on from, and how many it listed.
    """
    size, first_sibling, joined = 0, start, trie.stack
    while trie.parent[first_sibling - 1] == trie.parent[start]:
        first_sibling -= 1
    for node in range(start, stop):
        if size >= _BATCH:
            return node, size
        if trie.parent[node] != trie.parent[first_sibling]:
            first_sibling = node
        length, sibling = decode_itemset(trie, node, joined, 0), first_sibling
        while sibling < stop and trie.parent[sibling] == trie.parent[node]:
            # Join: two sets that differ only in their last item.
            joined[length] = trie.item[sibling]
            sibling += 1
            if joined[length] > trie.item[node]:
                # Prune: the other subsets must be frequent too.
                skip = 0
                while skip < length - 1 and find_without(trie, joined, length + 1, skip) != EMPTY:
                    skip += 1
                bases[size], items[size] = node, joined[length]
                size += skip == length - 1
    return stop, size


@kernel
def _append(trie: Nodes, bases: Ints, items: Ints, counts: Longs) -> None:
    for entry in range(len(bases)):
        trie.count[intern(trie, bases[entry], items[entry])] = counts[entry]

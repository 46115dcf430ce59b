"""Apriori (Agrawal and Srikant, 1994): join, prune and count, one length at a time."""

from __future__ import annotations

import math

import numpy as np

from ruletide import Itemsets, Rows, Task, View
from ruletide import algorithm_api as api
from ruletide.algorithm_api import Ints, ItemsetTrie, Longs, Nodes, Paths, kernel
from ruletide.builtin.algorithms.candidates import find_without
from ruletide.builtin.algorithms.fpgrowth import ItemCounter, count_base, empty_counter

#: Candidates are counted about this many at a time.
_BATCH_CANDIDATES = 1 << 20


class Apriori:
    """Joins frequent sets into longer candidates, prunes those, and counts the rest."""

    name = "apriori"

    def mine(self, view: View, task: Task) -> Itemsets:
        paths = view.paths(task.min_count)
        _check_longest_path(paths, task)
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


def _check_longest_path(paths: Paths, task: Task) -> None:
    """Fail early if the subsets of one frequent path exceed the budget.

    Going level by level, it would take minutes to find that out.
    """
    longest = int(paths.rows.lengths[paths.weights >= task.min_count].max(initial=0))
    n_subsets = 0
    for length in range(1, min(longest, task.max_length) + 1):
        n_subsets += math.comb(longest, length)
        task.check(n_subsets)


def _add_pairs(trie: ItemsetTrie, paths: Paths, task: Task) -> None:
    """Add the frequent pairs. Every two items would be a candidate, so count those that occur."""
    n_items, done = len(paths.header.items), 0
    tidlists, counter = api.transpose(paths.rows, n_items), empty_counter(n_items)
    while done < n_items:
        trie.reserve(len(trie) + n_items)
        done = _count_pairs(trie.nodes, done, paths, tidlists, task.min_count, counter)
        task.check(len(trie) - 1)


def _add_level(trie: ItemsetTrie, start: int, baskets: Rows, weights: Longs, task: Task) -> None:
    """Add the frequent itemsets that are one item longer than those from node `start` on."""
    stop, n_items = len(trie), len(trie.nodes.stack) - 1
    bases, items = np.empty((2, _BATCH_CANDIDATES + n_items), np.int32)
    while start < stop:
        start, size = _join_and_prune(trie.nodes, start, stop, bases, items)
        counts = np.zeros(size, np.int64)
        for bitmaps in api.bitmaps_of(baskets, weights, n_items) if size else ():
            counts += api.count_extensions(trie, bases[:size], items[:size], bitmaps)
        frequent = np.flatnonzero(counts >= task.min_count)
        task.check(len(trie) - 1 + len(frequent))
        trie.reserve(len(frequent))
        _append(trie.nodes, bases[frequent], items[frequent], counts[frequent])


@kernel
def _count_pairs(
    trie: Nodes, done: int, paths: Paths, tidlists: Rows, min_count: int, counter: ItemCounter
) -> int:
    """Add the frequent pairs of the items from `done` on. Return the item to resume from."""
    n_items = len(counter.counts)
    for item in range(done, n_items):
        if not api.has_capacity(trie, item):
            return item
        for at in range(count_base(paths, tidlists, item, min_count, counter)):
            other = counter.items[at]
            pair = api.intern(trie, item + 1, n_items - 1 - other)
            trie.count[pair], counter.counts[other] = counter.counts[other], 0
    return n_items


@kernel
def _join_and_prune(
    trie: Nodes, start: int, stop: int, bases: Ints, items: Ints
) -> tuple[int, int]:
    """List the candidates from the nodes in `start:stop`, among which siblings are adjacent.

    Each is a node in `bases` and an item in `items`. Return the node to resume from, and the number
    of candidates.
    """
    size, first_sibling, joined = 0, start, trie.stack
    while trie.parent[first_sibling - 1] == trie.parent[start]:
        first_sibling -= 1
    for node in range(start, stop):
        if size >= _BATCH_CANDIDATES:
            return node, size
        if trie.parent[node] != trie.parent[first_sibling]:
            first_sibling = node
        length, sibling = api.decode_itemset(trie, node, joined, 0), first_sibling
        while sibling < stop and trie.parent[sibling] == trie.parent[node]:
            # Join: two sets that differ only in their last item.
            joined[length] = trie.item[sibling]
            sibling += 1
            if joined[length] > trie.item[node]:
                # Prune: the other subsets must be frequent too.
                skip = 0
                while skip < length - 1 and find_without(trie, joined, length + 1, skip):
                    skip += 1
                bases[size], items[size] = node, joined[length]
                size += skip == length - 1
    return stop, size


@kernel
def _append(trie: Nodes, bases: Ints, items: Ints, counts: Longs) -> None:
    for entry in range(len(bases)):
        trie.count[api.intern(trie, bases[entry], items[entry])] = counts[entry]

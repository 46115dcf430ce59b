"""Itemsets, each linked to its subsets that are one item shorter."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ruletide.kernels.jit import kernel
from ruletide.kernels.rows import take
from ruletide.model.arrays import Ints, Longs, Rows, with_room
from ruletide.model.errors import SearchTooLarge
from ruletide.model.event import label_order
from ruletide.model.itemsets import Itemsets
from ruletide.protocols.view import View
from ruletide.views.trie import EMPTY, UNCOUNTED, ItemsetTrie, Nodes, has_room, intern

#: One long closed set has countless subsets. Those added may hold this many items in all, for each
#: pattern of the budget, and are counted in batches of about this many.
_CELLS_PER_PATTERN, _BATCH = 3, 4_000_000


class Links(NamedTuple):
    """`subsets[start[node] + i]` is a node's set without its item `i`. A start of 0 is unset."""

    start: Longs
    subsets: Ints
    size: Longs  # one cell


class Lattice:
    """What an algorithm found, in the one form that does not depend on the algorithm.

    Items are numbered in the order of their labels, and item `i` alone is node `i + 1`. Subsets
    that were not found are added and counted as rules need them.
    """

    def __init__(self, found: Itemsets, view: View, budget: int = 0) -> None:
        self.view = view
        present = np.zeros(view.n_ids, np.bool_)
        present[found.item.astype(np.intp)] = True
        ids = np.flatnonzero(present).astype(np.int32)
        labels = view.labels(ids)
        order = label_order(labels)
        self.labels = tuple(map(labels.__getitem__, order))
        self.ids = ids[order]

        numbers = np.empty(view.n_ids, np.int32)
        numbers[self.ids] = np.arange(len(ids))
        self.trie = ItemsetTrie(len(ids), found.size + len(ids))
        singles = np.arange(len(ids), dtype=np.int32)
        self.trie.add(Itemsets(np.full_like(singles, -1), singles, np.full(len(ids), UNCOUNTED)))
        self.trie.add(found._replace(item=take(numbers, found.item)))
        #: The nodes of the sets that were found.
        self.members = np.flatnonzero(self.trie.count > 0).astype(np.int32)
        self.trie.count[EMPTY] = view.n
        self._n_found = len(self.trie)
        self._most_added = _CELLS_PER_PATTERN * budget + _BATCH
        self.links = Links(np.zeros(0, np.int64), np.empty(0, np.int32), np.ones(1, np.int64))

    def link(self, nodes: Ints) -> None:
        """Make sure that these sets have their links, and that those are counted."""
        done, room = 0, int(take(self.trie.length, np.require(nodes, np.int32, ["C", "W"])).sum())
        while True:
            start, subsets, size = self.links
            start = with_room(start, len(self.trie.nodes.parent))
            self.links = Links(start, with_room(subsets, int(size[0]) + room), size)
            done = _link(self.trie.nodes, done, self.links, nodes)
            if self.trie.length[self._n_found :].sum() > self._most_added:
                raise SearchTooLarge
            if done == len(nodes):
                break
            room = max(room, len(self.trie))
            self.trie.reserve(len(self.trie))
        if self.trie.count.min() == UNCOUNTED:
            self.count(self._linked(nodes).values)

    def subsets(self, nodes: Ints) -> Rows:
        """For each set, the nodes of its subsets that are one item shorter."""
        self.link(nodes)
        return self._linked(nodes)

    def count(self, nodes: Ints) -> None:
        """Make sure that these sets are counted."""
        trie, wanted = self.trie, np.zeros(len(self.trie), np.bool_)
        if trie.count.min() == UNCOUNTED:
            wanted[nodes] = True
            new = np.flatnonzero(wanted & (trie.count == UNCOUNTED))
            n_batches = -(-int(trie.length[new].sum()) // _BATCH)
            for some in np.array_split(new, n_batches) if n_batches else ():
                trie.count[some] = self.view.count_many(trie.rows(some).renumber(self.ids))

    def _linked(self, nodes: Ints) -> Rows:
        return Rows.gather(self.links.subsets, self.links.start[nodes], self.trie.length[nodes])


@kernel
def _link(trie: Nodes, done: int, links: Links, nodes: Ints) -> int:
    for entry in range(done, len(nodes)):
        while not links.start[nodes[entry]]:
            # A set's links follow from its parent's, so begin with the highest that has none.
            node = nodes[entry]
            while trie.length[node] > 1 and not links.start[trie.parent[node]]:
                node = trie.parent[node]
            parent, length, start = trie.parent[node], trie.length[node], links.size[0]
            if not has_room(trie, length) or start + length > len(links.subsets):
                return entry
            for place in range(length - 1):
                shorter = links.subsets[links.start[parent] + place]
                links.subsets[start + place] = intern(trie, shorter, trie.item[node])
            links.subsets[start + length - 1] = parent
            links.start[node], links.size[0] = start, start + length
    return len(nodes)

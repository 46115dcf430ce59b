"""Itemsets, each linked to its subsets that are one item shorter."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ruletide.engine.kernels.jit import kernel
from ruletide.engine.kernels.rows import take, total
from ruletide.engine.rules.rank import lexical_order
from ruletide.engine.views.trie import EMPTY, UNCOUNTED, ItemsetTrie, Nodes, has_room, intern
from ruletide.engine.views.view import BaseView
from ruletide.model.arrays import Ints, Longs, Rows, places_of, with_room
from ruletide.model.errors import SearchTooLarge
from ruletide.model.itemsets import Itemsets

#: One long closed set has countless subsets. Those added may hold this many items in all, for each
#: pattern of the budget, and are counted in batches of about this many.
_CELLS_PER_PATTERN, _BATCH = 3, 4_000_000


class Links(NamedTuple):
    """A node's links begin at `start[node]`, or 0 if it has none yet. It has one for each item."""

    start: Longs
    items: Ints  # ascending
    subsets: Ints  # the set without that item
    size: Longs  # one cell


class Lattice:
    """What an algorithm found, in the one form that does not depend on the algorithm.

    Items are numbered in the order of their labels, and item `i` alone is node `i + 1`. Subsets
    that were not found are added and counted as rules need them.
    """

    def __init__(self, found: Itemsets, view: BaseView, budget: int = 0) -> None:
        self.view = view
        self.ids, self.labels = view.dictionary.in_label_order(found.item)
        self.trie = ItemsetTrie(len(self.ids), found.size + len(self.ids))
        _add_items(self.trie.nodes, len(self.ids))
        self.trie.add(found._replace(item=take(places_of(self.ids, view.n_ids), found.item)))
        #: The nodes of the sets that were found.
        self.members = (self.trie.count > 0).nonzero()[0].astype(np.int32)
        self.trie.count[EMPTY] = view.n
        self._n_found = len(self.trie)
        self._most_added = _CELLS_PER_PATTERN * budget + _BATCH
        none = self.members[:0]
        self.links = Links(np.zeros(0, np.int64), none, none, np.array([1]))

    def in_linking_order(self, nodes: Ints) -> Ints:
        """By last item, then roughly by length, then as tuples.

        So the sets that add one item to the same set come in the order of that item, which the
        sorting of rules relies on.
        """
        trie, groups = self.trie, np.empty_like(nodes)
        _group(trie.nodes, nodes, groups)
        return take(nodes, lexical_order([groups, take(trie.ranks(), nodes)]))

    def link(self, nodes: Ints) -> int:
        """Make sure that these sets have their links, and that those are counted.

        Returns how many links they have. It is quickest `in_linking_order`.
        """
        trie, done = self.trie, 0
        n_links = room = total(trie.nodes.length, nodes)
        while True:
            start, items, subsets, size = self.links
            start, room = with_room(start, len(trie.nodes.parent)), size.item() + room
            self.links = Links(start, with_room(items, room), with_room(subsets, room), size)
            done = _link(trie.nodes, done, self.links, nodes, np.zeros(len(start), np.int32))
            if len(trie) > self._n_found and trie.length[self._n_found :].sum() > self._most_added:
                raise SearchTooLarge
            if done == len(nodes):
                break
            room = max(n_links, len(trie))
            trie.reserve(len(trie))
        if trie.count.min() == UNCOUNTED:
            self.count(self._linked(nodes).values)
        return n_links

    def subsets(self, nodes: Ints) -> Rows:
        """For each set, the nodes of its subsets that are one item shorter."""
        self.link(nodes)
        return self._linked(nodes)

    def count(self, nodes: Ints) -> None:
        """Make sure that these sets are counted."""
        trie = self.trie
        if trie.count.min() == UNCOUNTED:
            wanted = np.zeros(len(trie), np.bool_)
            wanted[nodes] = True
            new = np.flatnonzero(wanted & (trie.count == UNCOUNTED))
            n_batches = -(-int(trie.length[new].sum()) // _BATCH)
            for some in np.array_split(new, n_batches) if n_batches else ():
                trie.count[some] = self.view.count_many(trie.rows(some).renumber(self.ids))

    def _linked(self, nodes: Ints) -> Rows:
        return Rows.gather(self.links.subsets, self.links.start[nodes], self.trie.length[nodes])


@kernel
def _add_items(trie: Nodes, n_items: int) -> None:
    for item in range(n_items):
        intern(trie, EMPTY, item)


@kernel
def _group(trie: Nodes, nodes: Ints, groups: Ints) -> None:
    for at in range(len(nodes)):
        groups[at] = trie.item[nodes[at]] << 4 | min(trie.length[nodes[at]], 15)


@kernel
def _link(trie: Nodes, done: int, links: Links, nodes: Ints, latest_child: Ints) -> int:
    """A set's subsets are its parent, and those of its parent with its own last item.

    In linking order each of these is the child that was linked last, and needs no search.
    """
    for entry in range(done, len(nodes)):
        while not links.start[nodes[entry]]:
            node = nodes[entry]
            while trie.length[node] > 1 and not links.start[trie.parent[node]]:
                node = trie.parent[node]
            parent, item, length = trie.parent[node], trie.item[node], trie.length[node]
            start, above = links.size[0], links.start[parent]
            if not has_room(trie, length) or start + length > len(links.subsets):
                return entry
            for place in range(length - 1):
                shorter = links.subsets[above + place]
                subset = latest_child[shorter]
                if trie.item[subset] != item:
                    subset = intern(trie, shorter, item)
                links.items[start + place] = links.items[above + place]
                links.subsets[start + place] = subset
            links.items[start + length - 1], links.subsets[start + length - 1] = item, parent
            links.start[node], links.size[0], latest_child[parent] = start, start + length, node
    return len(nodes)

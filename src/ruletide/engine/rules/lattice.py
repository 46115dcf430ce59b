"""The itemset lattice: mined itemsets, each linked to its subsets that are one item shorter."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ruletide.engine.kernels.jit import kernel
from ruletide.engine.kernels.ragged_rows import sum_at, take
from ruletide.engine.rules.rank import lexical_order
from ruletide.engine.views.trie import EMPTY, UNCOUNTED, ItemsetTrie, Nodes, has_capacity, intern
from ruletide.engine.views.view import BaseView
from ruletide.model.arrays import Ints, Longs, Rows, positions_of, with_capacity
from ruletide.model.errors import SearchTooLarge
from ruletide.model.itemsets import Itemsets

#: One long closed set has countless subsets, so those added may hold only this many items in all
#: for each pattern of the budget.
_ADDED_ITEMS_PER_PATTERN = 3
#: Added subsets are counted in batches of about this many items.
_COUNT_BATCH_ITEMS = 4_000_000


class Links(NamedTuple):
    """The links from itemsets to their subsets. A set has one link for each of its items.

    A node's links begin at `start[node]`, which is 0 if it has not been linked yet.
    """

    start: Longs
    items: Ints  # ascending
    subsets: Ints  # the set without that item
    size: Longs  # one cell: the number of links in use


class Lattice:
    """The itemsets that an algorithm found, in a trie whose form is the same for any algorithm.

    Items are numbered in the order of their labels, and item `i` alone is node `i + 1`. Subsets
    that were not found are added and counted as rules need them.
    """

    def __init__(self, found: Itemsets, view: BaseView, budget: int = 0) -> None:
        self.view = view
        self.ids, self.labels = view.dictionary.in_label_order(found.item)
        self.trie = ItemsetTrie(len(self.ids), found.size + len(self.ids))
        _add_items(self.trie.nodes, len(self.ids))
        self.trie.add(found._replace(item=take(positions_of(self.ids, view.n_ids), found.item)))
        #: The nodes of the sets that were found.
        self.members = (self.trie.count > 0).nonzero()[0].astype(np.int32)
        self.trie.count[EMPTY] = view.n
        self._n_found = len(self.trie)
        self._max_added_items = _ADDED_ITEMS_PER_PATTERN * budget + _COUNT_BATCH_ITEMS
        empty = self.members[:0]
        self.links = Links(np.zeros(0, np.int64), empty, empty, np.array([1]))

    def in_linking_order(self, nodes: Ints) -> Ints:
        """Sort nodes by last item, then roughly by length, then as tuples of items.

        The sets that add one item to the same set thus come in the order of that item, which the
        sorting of rules relies on.
        """
        trie, keys = self.trie, np.empty_like(nodes)
        _linking_keys(trie.nodes, nodes, keys)
        return take(nodes, lexical_order([keys, take(trie.ranks(), nodes)]))

    def link(self, nodes: Ints) -> int:
        """Link itemsets to their subsets, count those, and return the number of links.

        This is quickest for nodes `in_linking_order`. Raises `SearchTooLarge` if too many subsets
        have to be added.
        """
        trie, done = self.trie, 0
        n_links = n_spare = sum_at(trie.nodes.length, nodes)
        while True:
            start, items, subsets, size = self.links
            start, needed = with_capacity(start, len(trie.nodes.parent)), size.item() + n_spare
            items, subsets = with_capacity(items, needed), with_capacity(subsets, needed)
            self.links = Links(start, items, subsets, size)
            done = _link(trie.nodes, done, self.links, nodes, np.zeros(len(start), np.int32))
            added = trie.length[self._n_found :]
            if len(added) and added.sum() > self._max_added_items:
                raise SearchTooLarge
            if done == len(nodes):
                break
            n_spare = max(n_links, len(trie))
            trie.reserve(len(trie))
        if trie.count.min() == UNCOUNTED:
            self.count(self._linked(nodes).values)
        return n_links

    def subsets(self, nodes: Ints) -> Rows:
        """Return, for each itemset, the nodes of its subsets that are one item shorter."""
        self.link(nodes)
        return self._linked(nodes)

    def count(self, nodes: Ints) -> None:
        """Count in the view any of these itemsets whose count is not known yet."""
        trie = self.trie
        if trie.count.min() == UNCOUNTED:
            wanted = np.zeros(len(trie), np.bool_)
            wanted[nodes] = True
            new = np.flatnonzero(wanted & (trie.count == UNCOUNTED))
            n_batches = -(-int(trie.length[new].sum()) // _COUNT_BATCH_ITEMS)
            for batch in np.array_split(new, n_batches) if n_batches else ():
                trie.count[batch] = self.view.count_many(trie.rows(batch).renumber(self.ids))

    def _linked(self, nodes: Ints) -> Rows:
        return Rows.gather(self.links.subsets, self.links.start[nodes], self.trie.length[nodes])


@kernel
def _add_items(trie: Nodes, n_items: int) -> None:
    """Add each item as an itemset, so that item `i` is node `i + 1`."""
    for item in range(n_items):
        intern(trie, EMPTY, item)


@kernel
def _linking_keys(trie: Nodes, nodes: Ints, keys: Ints) -> None:
    """Fill `keys` with each node's last item, followed by four bits of its length."""
    for at in range(len(nodes)):
        keys[at] = trie.item[nodes[at]] << 4 | min(trie.length[nodes[at]], 15)


@kernel
def _link(trie: Nodes, done: int, links: Links, nodes: Ints, latest_child: Ints) -> int:
    """Link the nodes from index `done` on, and return how far it got before an array was full.

    A set's subsets are its parent, and each subset of its parent plus the set's own last item.
    In linking order each of those is the child that was linked last, and needs no search.
    """
    for entry in range(done, len(nodes)):
        while not links.start[nodes[entry]]:
            node = nodes[entry]
            while trie.length[node] > 1 and not links.start[trie.parent[node]]:
                node = trie.parent[node]
            parent, item, length = trie.parent[node], trie.item[node], trie.length[node]
            start, parent_start = links.size[0], links.start[parent]
            if not has_capacity(trie, length) or start + length > len(links.subsets):
                return entry
            for place in range(length - 1):
                shorter = links.subsets[parent_start + place]
                subset = latest_child[shorter]
                if trie.item[subset] != item:
                    subset = intern(trie, shorter, item)
                links.items[start + place] = links.items[parent_start + place]
                links.subsets[start + place] = subset
            links.items[start + length - 1], links.subsets[start + length - 1] = item, parent
            links.start[node], links.size[0], latest_child[parent] = start, start + length, node
    return len(nodes)

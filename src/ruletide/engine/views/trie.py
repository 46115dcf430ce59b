"""A set of itemsets with their counts, as a trie that kernels can search and grow."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ruletide.engine.kernels.edges import CHILD, edge_table, find_edge, put_edge
from ruletide.engine.kernels.jit import inline_kernel, kernel
from ruletide.model.arrays import Indices, Ints, Longs, Rows, offsets_of, with_room
from ruletide.model.itemsets import Itemsets

EMPTY = 0  # the node of the empty set; as the result of a search, "not there"
UNCOUNTED = -1


class Nodes(NamedTuple):
    """A node is its parent's set and one item, which is greater than all of those."""

    parent: Ints
    item: Ints
    length: Ints
    count: Longs  # type: ignore[assignment]
    edges: Ints
    size: Longs  # one cell: the nodes in use
    stack: Ints  # room for one set's items


class ItemsetTrie:
    """Each itemset has one node, which comes after its parent's. Items are below `n_items`."""

    def __init__(self, n_items: int, capacity: int = 0) -> None:
        capacity += 64
        parent, item, length = np.zeros((3, capacity), np.int32)
        item[EMPTY] = -1
        counts, stack = np.zeros(capacity, np.int64), np.empty(n_items + 1, np.int32)
        size = np.ones(1, np.int64)
        self.nodes = Nodes(parent, item, length, counts, edge_table(capacity), size, stack)
        self._ranks = stack[:0]

    def __len__(self) -> int:
        return self.nodes.size.item()

    @property
    def parent(self) -> Ints:
        return self.nodes.parent[: len(self)]

    @property
    def item(self) -> Ints:
        return self.nodes.item[: len(self)]

    @property
    def length(self) -> Ints:
        return self.nodes.length[: len(self)]

    @property
    def count(self) -> Longs:
        return self.nodes.count[: len(self)]

    def reserve(self, n_more: int) -> None:
        nodes = self.nodes
        if len(self) + n_more <= len(nodes.parent):
            return
        parent, item, length, count = (with_room(a, len(self) + n_more) for a in nodes[:4])
        edges = edge_table(len(parent), nodes.edges)
        self.nodes = Nodes(parent, item, length, count, edges, nodes.size, nodes.stack)  # type: ignore[arg-type]

    def run(self, grow: Callable[..., int], n_steps: int, *arguments: Any) -> None:
        """Call `grow(nodes, done, *arguments)` until it is done, with more room each time."""
        done = 0
        while (done := grow(self.nodes, done, *arguments)) < n_steps:
            self.reserve(2 * len(self.nodes.parent) - len(self))

    def add(self, itemsets: Itemsets) -> Ints:
        """Take in sets and their counts, with their items in any order. Returns their nodes.

        A mere prefix gets no node, but a set may come `UNCOUNTED`.
        """
        nodes = np.empty(itemsets.size, np.int32)
        self.run(_add, itemsets.size, itemsets, nodes)
        return nodes

    def add_rows(self, rows: Rows, counts: Longs | int = UNCOUNTED) -> Ints:
        """The same for sets given as rows."""
        filled = np.flatnonzero(rows.lengths)
        ends = rows.offsets[filled + 1]
        counts = (
            counts if isinstance(counts, int) else np.where(counts > 0, counts, UNCOUNTED)[filled]
        )
        chains = Itemsets.from_rows(Rows(np.insert(ends, 0, 0), rows.values), counts)
        nodes = np.zeros(rows.n, np.int32)
        nodes[filled] = self.add(chains)[ends - 1]
        return nodes

    def rows(self, nodes: Indices) -> Rows:
        """The items of some sets, ascending."""
        offsets = offsets_of(self.nodes.length[nodes])
        rows = Rows(offsets, np.empty(offsets[-1], np.int32))
        _spell_all(self.nodes, np.array(nodes, np.int32), rows)
        return rows

    def itemsets(self, nodes: Indices) -> Itemsets:
        """Some sets, ascending, among which each one's parent must be."""
        itemsets, nodes = Itemsets.empty(len(nodes)), np.asarray(nodes, np.int64)
        _export(self.nodes, nodes, np.empty(len(self), np.int32), itemsets)
        return itemsets

    def ranks(self) -> Ints:
        """Each set's place when all are sorted as tuples are."""
        if len(self._ranks) != len(self):
            ranks, (spans, following) = (
                np.empty(len(self), np.int32),
                np.zeros((2, len(self)), np.int32),
            )
            _rank(self.nodes, ranks, spans, np.zeros(len(self.nodes.stack), np.int32), following)
            self._ranks = ranks
        return self._ranks


@inline_kernel
def has_room(trie: Nodes, n_more: int) -> bool:
    return bool(trie.size[0] + n_more <= len(trie.parent))


@inline_kernel
def child(trie: Nodes, node: int, item: int) -> int:
    return int(trie.edges[find_edge(trie.edges, node, item), CHILD])


@inline_kernel
def intern(trie: Nodes, node: int, item: int) -> int:
    """The child of a node. If it is new, it is `UNCOUNTED`."""
    row = find_edge(trie.edges, node, item)
    if trie.edges[row, CHILD] == EMPTY:
        new = trie.size[0]
        trie.size[0] += 1
        trie.parent[new], trie.item[new] = node, item
        trie.length[new], trie.count[new] = trie.length[node] + 1, UNCOUNTED
        put_edge(trie.edges, row, node, item, new)
    return int(trie.edges[row, CHILD])


@inline_kernel
def stack_item(trie: Nodes, size: int, item: int) -> int:
    """Put an item among the `size` on the stack, which are kept descending. Returns how many."""
    place = size
    while place and trie.stack[place - 1] < item:
        place -= 1
    if place and trie.stack[place - 1] == item:
        return size
    for at in range(size, place, -1):
        trie.stack[at] = trie.stack[at - 1]
    trie.stack[place] = item
    return size + 1


@inline_kernel
def with_stacked(trie: Nodes, node: int, size: int) -> int:
    """The node of a set and the items on the stack: go up to the least's place, and down again."""
    while trie.item[node] >= trie.stack[size - 1]:
        node, size = trie.parent[node], stack_item(trie, size, trie.item[node])
    for at in range(size - 1, -1, -1):
        node = intern(trie, node, trie.stack[at])
    return node


@inline_kernel
def decode_itemset(trie: Nodes, node: int, out: Ints, start: int) -> int:
    """Write a set's items from `out[start]` on, and return how many they are."""
    length = trie.length[node]
    for at in range(start + length - 1, start - 1, -1):
        out[at], node = trie.item[node], trie.parent[node]
    return int(length)


@inline_kernel
def find_without(trie: Nodes, items: Ints, length: int, skip: int) -> int:
    """The node of `items[:length]` without the one at `skip`."""
    node = EMPTY
    for at in range(length):
        if at != skip:
            node = child(trie, node, items[at])
            if node == EMPTY:
                break
    return node


@kernel
def _add(trie: Nodes, done: int, itemsets: Itemsets, nodes: Ints) -> int:
    for entry in range(done, len(nodes)):
        if itemsets.count[entry] == 0:
            continue
        size, above, trie.stack[0] = 1, itemsets.parent[entry], itemsets.item[entry]
        while above >= 0 and itemsets.count[above] == 0:
            size, above = stack_item(trie, size, itemsets.item[above]), itemsets.parent[above]
        node = EMPTY if above < 0 else nodes[above]
        if not has_room(trie, trie.length[node] + size):
            return entry
        nodes[entry] = with_stacked(trie, node, size)
        if itemsets.count[entry] > 0:
            trie.count[nodes[entry]] = itemsets.count[entry]
    return len(nodes)


@kernel
def _export(trie: Nodes, nodes: Longs, entry_of: Ints, out: Itemsets) -> None:
    entry_of[EMPTY] = -1
    for entry in range(len(nodes)):
        node = nodes[entry]
        entry_of[node], out.parent[entry] = entry, entry_of[trie.parent[node]]
        out.item[entry], out.count[entry] = trie.item[node], trie.count[node]


@kernel
def _spell_all(trie: Nodes, nodes: Ints, rows: Rows) -> None:
    for row in range(len(nodes)):
        decode_itemset(trie, nodes[row], rows.values, rows.offsets[row])


@kernel
def _rank(trie: Nodes, ranks: Ints, spans: Ints, first: Ints, following: Ints) -> None:
    """Number the nodes in preorder, with each one's children in the order of their items."""
    for node in range(len(ranks) - 1, 0, -1):
        spans[trie.parent[node]] += spans[node] + 1  # how many are below it
        following[node], first[trie.item[node]] = first[trie.item[node]], node

    # Working from the greatest item down, give each child the far end of what its parent has left.
    for node in range(len(ranks)):
        ranks[node] = spans[node] + 1
    for item in range(len(first) - 1, -1, -1):
        node = first[item]
        while node != EMPTY:
            parent = trie.parent[node]
            spans[parent] -= ranks[node]
            ranks[node] = spans[parent] + 1
            node = following[node]

    ranks[EMPTY] = 0
    for node in range(1, len(ranks)):
        ranks[node] += ranks[trie.parent[node]]

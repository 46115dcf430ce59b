"""A collection of itemsets with their counts, as a trie that kernels can search and grow."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ruletide.engine.kernels.edge_table import CHILD, edge_table, find_edge, put_edge
from ruletide.engine.kernels.jit import inline_kernel, kernel
from ruletide.model.arrays import Indices, Ints, Longs, Rows, offsets_of, with_capacity
from ruletide.model.itemsets import Itemsets

EMPTY = 0  # the node of the empty set; as the result of a search, "not there"
UNCOUNTED = -1  # the count of an itemset that has a node, but has not been counted


class Nodes(NamedTuple):
    """An `ItemsetTrie` as the arrays that kernels work on.

    A node stands for its parent's itemset plus one item, which is greater than all the parent's
    items.
    """

    parent: Ints
    item: Ints
    length: Ints
    count: Longs  # type: ignore[assignment]
    edges: Ints
    size: Longs  # one cell: the nodes in use
    stack: Ints  # scratch space for the items of one itemset


class ItemsetTrie:
    """Itemsets with their counts. Each has one node, numbered after its parent's.

    Items are below `n_items`. `parent`, `item`, `length` and `count` have an entry for each node.
    """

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
        """Reserve space for `n_more` more nodes. This may replace `nodes`."""
        nodes, capacity = self.nodes, len(self) + n_more
        if capacity > len(nodes.parent):
            columns = [with_capacity(column, capacity) for column in nodes[:4]]
            edges = edge_table(len(columns[0]), nodes.edges)
            self.nodes = Nodes._make([*columns, edges, nodes.size, nodes.stack])

    def run(self, grow: Callable[..., int], n_steps: int, *arguments: Any) -> None:
        """Call the kernel `grow(nodes, done, *arguments)` until it has done all `n_steps`.

        It returns the steps done so far. If it stops short, the trie grows and it is called again.
        """
        done = 0
        while (done := grow(self.nodes, done, *arguments)) < n_steps:
            self.reserve(2 * len(self.nodes.parent) - len(self))

    def add(self, itemsets: Itemsets) -> Ints:
        """Add itemsets, whose items may be in any order, and return the node of each entry.

        An entry of `itemsets` with a count of 0 is only a prefix. It gets no node, and its cell in
        the result is undefined. A count may be `UNCOUNTED`.
        """
        nodes = np.empty(itemsets.size, np.int32)
        self.run(_add, itemsets.size, itemsets, nodes)
        return nodes

    def add_rows(self, rows: Rows, counts: Longs | int = UNCOUNTED) -> Ints:
        """Add an itemset for each row, and return their nodes. A count of 0 means `UNCOUNTED`."""
        filled = np.flatnonzero(rows.lengths)
        ends = rows.offsets[filled + 1]
        if not isinstance(counts, int):
            counts = np.where(counts > 0, counts, UNCOUNTED)[filled]
        chains = Itemsets.from_rows(Rows(np.insert(ends, 0, 0), rows.values), counts)
        nodes = np.zeros(rows.n, np.int32)
        nodes[filled] = self.add(chains)[ends - 1]
        return nodes

    def rows(self, nodes: Indices) -> Rows:
        """Return a row of ascending items for each node."""
        offsets = offsets_of(self.nodes.length[nodes])
        rows = Rows(offsets, np.empty(offsets[-1], np.int32))
        _decode_itemsets(self.nodes, np.array(nodes, np.int32), rows)
        return rows

    def itemsets(self, nodes: Indices) -> Itemsets:
        """Return the itemsets at `nodes`, in which every node must come after its parent."""
        itemsets, nodes = Itemsets.empty(len(nodes)), np.asarray(nodes, np.int64)
        _export(self.nodes, nodes, np.empty(len(self), np.int32), itemsets)
        return itemsets

    def distinct(self, nodes: Ints) -> Ints:
        """Return the distinct nodes among `nodes`, with their itemsets sorted as tuples."""
        distinct = np.flatnonzero(np.bincount(nodes)).astype(np.int32)
        return distinct[np.argsort(self.ranks()[distinct])]

    def ranks(self) -> Ints:
        """Return each node's position when all the itemsets are sorted as tuples."""
        if len(self._ranks) != len(self):
            ranks = np.empty(len(self), np.int32)
            spans, following = np.zeros((2, len(self)), np.int32)
            _rank(self.nodes, ranks, spans, np.zeros(len(self.nodes.stack), np.int32), following)
            self._ranks = ranks
        return self._ranks


@inline_kernel
def has_capacity(trie: Nodes, n_more: int) -> bool:
    """Return whether the trie has capacity for `n_more` nodes."""
    return bool(trie.size[0] + n_more <= len(trie.parent))


@inline_kernel
def child(trie: Nodes, node: int, item: int) -> int:
    """Return the child of `node` that adds `item`, or `EMPTY` if there is none."""
    return int(trie.edges[find_edge(trie.edges, node, item), CHILD])


@inline_kernel
def intern(trie: Nodes, node: int, item: int) -> int:
    """Return the child of `node` that adds `item`, making it with `UNCOUNTED` if it is missing."""
    row = find_edge(trie.edges, node, item)
    if trie.edges[row, CHILD] == EMPTY:
        new = trie.size[0]
        trie.size[0] += 1
        trie.parent[new], trie.item[new] = node, item
        trie.length[new], trie.count[new] = trie.length[node] + 1, UNCOUNTED
        put_edge(trie.edges, row, node, item, new)
    return int(trie.edges[row, CHILD])


@inline_kernel
def _push_item(trie: Nodes, size: int, item: int) -> int:
    """Insert an item among the `size` on the stack, kept descending. Return the new size."""
    position = size
    while position and trie.stack[position - 1] < item:
        position -= 1
    if position and trie.stack[position - 1] == item:
        return size
    for at in range(size, position, -1):
        trie.stack[at] = trie.stack[at - 1]
    trie.stack[position] = item
    return size + 1


@inline_kernel
def _intern_with_stack(trie: Nodes, node: int, size: int) -> int:
    """Intern the union of a node's itemset and the `size` items on the stack, and return its node.

    It walks up to where the least of those items belongs, and then down again.
    """
    while trie.item[node] >= trie.stack[size - 1]:
        node, size = trie.parent[node], _push_item(trie, size, trie.item[node])
    for at in range(size - 1, -1, -1):
        node = intern(trie, node, trie.stack[at])
    return node


@inline_kernel
def decode_itemset(trie: Nodes, node: int, out: Ints, start: int) -> int:
    """Write a node's items, ascending, from `out[start]` on. Return their number."""
    length = trie.length[node]
    for at in range(start + length - 1, start - 1, -1):
        out[at], node = trie.item[node], trie.parent[node]
    return int(length)


@inline_kernel
def intern_with(trie: Nodes, node: int, item: int) -> int:
    """Intern a node's itemset plus any other item, with its prefixes. Return its node."""
    return _intern_with_stack(trie, node, _push_item(trie, 0, item))


@kernel
def _add(trie: Nodes, done: int, itemsets: Itemsets, nodes: Ints) -> int:
    """Intern the entries from `done` on. Return the entry to resume from, if the trie fills up."""
    for entry in range(done, len(nodes)):
        if itemsets.count[entry] == 0:
            continue
        size, ancestor, trie.stack[0] = 1, itemsets.parent[entry], itemsets.item[entry]
        while ancestor >= 0 and itemsets.count[ancestor] == 0:
            size = _push_item(trie, size, itemsets.item[ancestor])
            ancestor = itemsets.parent[ancestor]
        node = EMPTY if ancestor < 0 else nodes[ancestor]
        if not has_capacity(trie, trie.length[node] + size):
            return entry
        nodes[entry] = _intern_with_stack(trie, node, size)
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
def _decode_itemsets(trie: Nodes, nodes: Ints, rows: Rows) -> None:
    for row in range(len(nodes)):
        decode_itemset(trie, nodes[row], rows.values, rows.offsets[row])


@kernel
def _rank(trie: Nodes, ranks: Ints, spans: Ints, first: Ints, following: Ints) -> None:
    """Number the nodes in preorder, with each one's children in the order of their items."""
    for node in range(len(ranks) - 1, 0, -1):
        spans[trie.parent[node]] += spans[node] + 1  # the number of descendants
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

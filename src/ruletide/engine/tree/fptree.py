"""An FP-tree to which baskets are added, and from which they are removed, in place."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ruletide.engine.kernels.bits import prefetch
from ruletide.engine.kernels.edge_table import CHILD, drop_edge, edge_table, find_edge, put_edge
from ruletide.engine.kernels.jit import inline_kernel, kernel
from ruletide.engine.kernels.ragged_rows import sorted_rows, sum_at, take
from ruletide.model.arrays import Bools, Ints, Longs, Rows, positions_of, with_capacity
from ruletide.model.tuning import tuning

ROOT = 0  # as a child or a link, it means "none"

# A node's columns. NEXT and PREVIOUS link the nodes of one item; NEXT also links the free ones.
ITEM, PARENT, COUNT, FIRST_CHILD, NEXT, PREVIOUS = range(6)
# The header table's columns: for each item, its first node and how many it has.
HEAD, N_NODES = range(2)
# The cells of `TreeArrays.counters`.
FIRST_UNUSED, FIRST_FREE, NODES_IN_USE, EDGES_IN_USE = range(4)
_PREFETCH_DISTANCE = 4
_ABSENT = -1  # the end node of a slot that holds no basket
#: Re-sort once the mean log2 of the items' ranks is this much higher than a fresh sort would give.
_MAX_DRIFT = 0.25


class TreeArrays(NamedTuple):
    """An FP-tree as the arrays that kernels work on.

    `nodes` has a row for each node, and `header`, the header table, has a row for each item. The
    constants above name their columns.
    """

    nodes: Ints
    header: Ints
    item_counts: Longs
    edges: Ints  # every child but a node's first, so that long single-child tails need no hashing
    counters: Longs


def _empty_arrays(n_items: int) -> TreeArrays:
    counters = np.zeros(4, np.int64)
    counters[[FIRST_UNUSED, NODES_IN_USE]] = 1
    header, item_counts = np.zeros((n_items, 2), np.int32), np.zeros(n_items, np.int64)
    return TreeArrays(np.zeros((1, 6), np.int32), header, item_counts, edge_table(0), counters)


class FPTree:
    """A prefix tree of baskets, with a header table that links the nodes of each item.

    Unlike the tree in the FP-growth paper it holds every item, so an item that turns frequent
    already has its exact count.

    The caller identifies each basket by a slot, a small int of its choice. For each slot the tree
    keeps the node where the basket ends, and finds the basket's items by walking up from there. The
    attributes are for reading only.
    """

    def __init__(self) -> None:
        self.n_baskets = 0
        self.n_cells = 0  # items in all baskets together
        self.item_order = np.empty(0, np.int32)  # the order of the items in every path
        self._rank = np.empty(0, np.int32)  # each item's position in `item_order`
        self.arrays = _empty_arrays(0)
        self.end_nodes = np.empty(0, np.int32)  # for each slot
        self.lengths = np.empty(0, np.int32)  # of each slot's basket
        self._inserted_since_check = 0

    @property
    def item_counts(self) -> Longs:
        """The number of baskets that hold each item id."""
        return self.arrays.item_counts

    def slots(self) -> Ints:
        """Return the slots that hold a basket, ascending."""
        return np.flatnonzero(self.end_nodes != _ABSENT).astype(np.int32)

    def holds(self, slots: Ints) -> Bools:
        """Return whether each slot holds a basket."""
        held = np.empty(len(slots), np.bool_)
        _are_held(self.end_nodes, slots, held)
        return held

    def reserve_items(self, n_items: int) -> None:
        """Allow item ids below `n_items`. New ids come last in the item order."""
        if n_items > len(self.item_order):
            new = np.arange(len(self.item_order), n_items, dtype=np.int32)
            self.item_order = np.concatenate((self.item_order, new))
            self._rank = np.concatenate((self._rank, new))
            header = np.pad(self.arrays.header, ((0, len(new)), (0, 0)))
            item_counts = np.pad(self.item_counts, (0, len(new)))
            self.arrays = self.arrays._replace(header=header, item_counts=item_counts)

    def insert(self, slots: Ints, baskets: Rows) -> Rows:
        """Add baskets under unused slots. Return them in the item order, without repeated items."""
        n_slots = int(slots.max()) + 1
        self.end_nodes = with_capacity(self.end_nodes, n_slots, _ABSENT)
        self.lengths = with_capacity(self.lengths, n_slots)
        if not self.n_baskets:
            self._sort_items(np.bincount(baskets.values, minlength=len(self.item_order)))
        paths = [self._insert(slots[batch], part) for batch, part in _batches(baskets)]
        self._inserted_since_check += len(slots)
        # Checking only after a good part of the tree is new bounds the share of time in re-sorts.
        if self._inserted_since_check > max(self.n_baskets * 3 // 4, len(self._rank) // 8):
            self._inserted_since_check = 0
            if self._drift() > _MAX_DRIFT:
                self.resort()
        return Rows.concatenate(paths)

    def remove(self, slots: Ints) -> None:
        """Remove the baskets in some slots, which must all hold one."""
        if len(slots) == self.n_baskets:
            self.arrays = _empty_arrays(len(self.item_order))
        else:
            _remove_paths(self.arrays, take(self.end_nodes, slots))
        self.end_nodes[slots] = _ABSENT
        self.n_baskets -= len(slots)
        self.n_cells -= sum_at(self.lengths, slots)

    def read(self, slots: Ints) -> Rows:
        """Return the baskets in some slots, which must all hold one."""
        ends = take(self.end_nodes, slots)
        return self._read(ends, np.empty(0, np.int32), sum_at(self.lengths, slots))

    def resort(self) -> None:
        """Rebuild the tree with the most frequent items first, so that paths share more nodes."""
        slots = self.slots()
        baskets = self.read(slots)
        self._sort_items(self.item_counts)
        self.arrays = _empty_arrays(len(self.item_order))
        self.n_baskets = self.n_cells = 0
        for batch, part in _batches(baskets):
            self._insert(slots[batch], part)

    def in_order(self, wanted: Bools) -> Ints:
        """Return the ids for which `wanted` is true, in the item order."""
        return self.item_order.compress(take(wanted, self.item_order))

    def n_nodes(self, items: Ints) -> int:
        """Return the number of nodes that these items have in all."""
        return int(self.arrays.header[items, N_NODES].sum())

    def project(self, items: Ints) -> tuple[Rows, Longs]:
        """Return the baskets restricted to `items`, as rows of positions in it, and their weights.

        `items` must be in the item order. This follows their node links, so it visits only their
        nodes and the ancestors of those.
        """
        tree, positions = self.arrays, positions_of(items, len(self.item_order))
        ends = np.zeros(self.n_nodes(items) + 1, np.int32)
        weights = np.empty(len(tree.nodes), np.int32)
        weights[ROOT] = self.n_baskets  # the last end: for baskets with none of the items
        _follow_node_links(tree, items, positions, ends, weights)
        ends = ends[weights[ends] > 0]
        paths = self._read(ends, positions, sum_at(self.item_counts, items))
        return paths, weights[ends].astype(np.int64)

    def _insert(self, slots: Ints, baskets: Rows) -> Rows:
        offsets, ranks = sorted_rows(baskets, self._rank, len(self._rank))
        paths, tree = Rows(offsets, take(self.item_order, ranks)), self.arrays
        self.arrays = tree._replace(
            nodes=with_capacity(tree.nodes, tree.counters.item(NODES_IN_USE) + len(ranks)),
            edges=edge_table(tree.counters.item(EDGES_IN_USE) + len(slots), tree.edges),
        )
        ends = np.empty(len(slots), np.int32)
        _insert_paths(self.arrays, paths, ends)
        self.end_nodes[slots], self.lengths[slots] = ends, paths.lengths
        self.n_baskets += len(slots)
        self.n_cells += len(ranks)
        return paths

    def _read(self, ends: Ints, numbers: Ints, max_cells: int) -> Rows:
        paths = Rows(np.empty(len(ends) + 1, np.int64), np.empty(max_cells + 1, np.int32))
        _read_paths(self.arrays.nodes, ends, numbers, paths)
        return paths.between(0, len(ends))

    def _sort_items(self, counts: Longs) -> None:
        self.item_order = np.argsort(-counts, kind="stable").astype(np.int32)
        self._rank = positions_of(self.item_order, len(counts))

    def _drift(self) -> float:
        """Return how far the item order is from sorted, in the units of `_MAX_DRIFT`."""
        counts = self.item_counts[self.item_order]
        counts = counts[counts > 0]
        excess = (counts - np.sort(counts)[::-1]) * np.log2(np.arange(1, len(counts) + 1))
        return float(excess.sum()) / max(self.n_cells, 1)


def _batches(baskets: Rows) -> Iterator[tuple[slice, Rows]]:
    """Split baskets for insertion, which reserves nodes as if a batch's baskets shared none."""
    for start in range(0, baskets.n, tuning.tree_insert_batch):
        stop = start + tuning.tree_insert_batch
        yield slice(start, stop), baskets.between(start, stop)


@kernel
def _are_held(ends: Ints, slots: Ints, held: Bools) -> None:
    for at, slot in enumerate(slots):
        held[at] = 0 <= slot < len(ends) and ends[slot] != _ABSENT


@inline_kernel
def _find_child(tree: TreeArrays, parent: int, item: int) -> int:
    """Return the child of `parent` that has `item`, or `ROOT` if there is none."""
    child = tree.nodes[parent, FIRST_CHILD]
    if child and tree.nodes[child, ITEM] == item:
        return int(child)
    return int(tree.edges[find_edge(tree.edges, parent, item), CHILD])


@inline_kernel
def _add_child(tree: TreeArrays, parent: int, item: int) -> int:
    """Make a node with a count of 0, link it to its parent and the header table, and return it."""
    nodes, header, _, edges, counters = tree
    node = counters[FIRST_FREE]
    if node:
        counters[FIRST_FREE] = nodes[node, NEXT]
    else:
        node = counters[FIRST_UNUSED]
        counters[FIRST_UNUSED] += 1
    counters[NODES_IN_USE] += 1
    nodes[node, ITEM], nodes[node, PARENT] = item, parent

    head = header[item, HEAD]
    nodes[node, NEXT], nodes[node, PREVIOUS] = head, ROOT
    nodes[head, PREVIOUS] = header[item, HEAD] = node
    header[item, N_NODES] += 1

    if nodes[parent, FIRST_CHILD]:
        put_edge(edges, find_edge(edges, parent, item), parent, item, node)
        counters[EDGES_IN_USE] += 1
    else:
        nodes[parent, FIRST_CHILD] = node
    return int(node)


@inline_kernel
def _drop_node(tree: TreeArrays, node: int) -> None:
    """Unlink a node from its parent and from the header table, and put it on the free list."""
    nodes, header, _, edges, counters = tree
    item, parent = nodes[node, ITEM], nodes[node, PARENT]
    if nodes[parent, FIRST_CHILD] == node:
        nodes[parent, FIRST_CHILD] = ROOT
    else:
        drop_edge(edges, find_edge(edges, parent, item))
        counters[EDGES_IN_USE] -= 1

    before, after = nodes[node, PREVIOUS], nodes[node, NEXT]
    nodes[after, PREVIOUS] = before
    if before:
        nodes[before, NEXT] = after
    else:
        header[item, HEAD] = after
    header[item, N_NODES] -= 1

    nodes[node, NEXT] = counters[FIRST_FREE]
    counters[FIRST_FREE] = node
    counters[NODES_IN_USE] -= 1


@inline_kernel
def _prefetch_tail(nodes: Ints, end: int) -> None:
    """Prefetch the nodes that only one basket has. They were made together, just before `end`."""
    for node in range(end, max(end - 8, 0), -2):
        prefetch(nodes, node * nodes.shape[1])


@kernel
def _insert_paths(tree: TreeArrays, paths: Rows, ends: Ints) -> None:
    """Add baskets whose items are in the item order, and write the last node of each to `ends`."""
    for path in range(len(ends)):
        node, shared = ROOT, True
        for at in range(paths.offsets[path], paths.offsets[path + 1]):
            item = paths.values[at]
            child = _find_child(tree, node, item) if shared else ROOT
            shared = child != ROOT
            node = child if shared else _add_child(tree, node, item)
            tree.nodes[node, COUNT] += 1
            tree.item_counts[item] += 1
        ends[path] = node


@kernel
def _remove_paths(tree: TreeArrays, ends: Ints) -> None:
    """Remove one basket for each node in `ends`, walking up from it."""
    for path in range(len(ends)):
        node = ends[path]
        _prefetch_tail(tree.nodes, ends[min(path + _PREFETCH_DISTANCE, len(ends) - 1)])
        while node != ROOT:
            tree.item_counts[tree.nodes[node, ITEM]] -= 1
            tree.nodes[node, COUNT] -= 1
            if tree.nodes[node, COUNT] == 0:
                _drop_node(tree, node)
            node = tree.nodes[node, PARENT]


@kernel
def _read_paths(nodes: Ints, ends: Ints, numbers: Ints, paths: Rows) -> None:
    """Write the path from the root to each of `ends` into `paths`.

    Unless `numbers` is empty, each item is written as `numbers[item]`, or left out if that is
    negative. Walking up gives a path backwards, so `paths` is filled from its far end, and needs
    one spare cell at its start.
    """
    at = len(paths.values)
    for path in range(len(ends) - 1, -1, -1):
        paths.offsets[path + 1] = at
        node = ends[path]
        _prefetch_tail(nodes, ends[max(path - _PREFETCH_DISTANCE, 0)])
        while node != ROOT:
            number = numbers[nodes[node, ITEM]] if len(numbers) else nodes[node, ITEM]
            paths.values[at - 1] = number
            at -= number >= 0
            node = nodes[node, PARENT]
    paths.offsets[0] = at


@kernel
def _follow_node_links(
    tree: TreeArrays, items: Ints, numbers: Ints, found: Ints, weights: Ints
) -> None:
    """List the nodes of `items` in `found`, and set each one's entry in `weights`.

    A node's weight is the number of its baskets that reach no listed node below it. `items` are in
    the item order, so a node is visited before its descendants.
    """
    n_found = 0
    for item in items:
        node = tree.header[item, HEAD]
        while node != ROOT:
            ancestor = tree.nodes[node, PARENT]
            while ancestor != ROOT and numbers[tree.nodes[ancestor, ITEM]] < 0:
                ancestor = tree.nodes[ancestor, PARENT]
            weights[node] = tree.nodes[node, COUNT]
            weights[ancestor] -= tree.nodes[node, COUNT]
            found[n_found] = node
            n_found += 1
            node = tree.nodes[node, NEXT]

"""The FP-tree's layout in arrays, and the kernels that change and walk it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ruletide.engine.kernels.bits import prefetch
from ruletide.engine.kernels.edges import CHILD, drop_edge, edge_table, find_edge, put_edge
from ruletide.engine.kernels.jit import inline_kernel, kernel
from ruletide.model.arrays import Ints, Longs, Rows

ROOT = 0  # as a child or a link, it means "none"

# A node's columns. NEXT and PREVIOUS link the nodes of one item; NEXT also links the free ones.
ITEM, PARENT, COUNT, FIRST_CHILD, NEXT, PREVIOUS = range(6)
# The header table's columns: for each item, its first node and how many it has.
HEAD, N_NODES = range(2)
# The tree's tallies.
FIRST_UNUSED, FIRST_FREE, NODES_IN_USE, EDGES_IN_USE = range(4)
_AHEAD = 4


class Tree(NamedTuple):
    nodes: Ints
    header: Ints
    item_counts: Longs
    edges: Ints  # every child but a node's first, so that long single-child tails need no hashing
    tally: Longs


def empty_tree(n_items: int) -> Tree:
    tally = np.zeros(4, np.int64)
    tally[[FIRST_UNUSED, NODES_IN_USE]] = 1
    header, item_counts = np.zeros((n_items, 2), np.int32), np.zeros(n_items, np.int64)
    return Tree(np.zeros((1, 6), np.int32), header, item_counts, edge_table(0), tally)


@inline_kernel
def _find_child(tree: Tree, parent: int, item: int) -> int:
    child = tree.nodes[parent, FIRST_CHILD]
    if child and tree.nodes[child, ITEM] == item:
        return int(child)
    return int(tree.edges[find_edge(tree.edges, parent, item), CHILD])


@inline_kernel
def _add_child(tree: Tree, parent: int, item: int) -> int:
    nodes, header, _, edges, tally = tree
    node = tally[FIRST_FREE]
    if node:
        tally[FIRST_FREE] = nodes[node, NEXT]
    else:
        node = tally[FIRST_UNUSED]
        tally[FIRST_UNUSED] += 1
    tally[NODES_IN_USE] += 1
    nodes[node, ITEM], nodes[node, PARENT] = item, parent

    head = header[item, HEAD]
    nodes[node, NEXT], nodes[node, PREVIOUS] = head, ROOT
    nodes[head, PREVIOUS] = header[item, HEAD] = node
    header[item, N_NODES] += 1

    if nodes[parent, FIRST_CHILD]:
        put_edge(edges, find_edge(edges, parent, item), parent, item, node)
        tally[EDGES_IN_USE] += 1
    else:
        nodes[parent, FIRST_CHILD] = node
    return int(node)


@inline_kernel
def _drop_node(tree: Tree, node: int) -> None:
    nodes, header, _, edges, tally = tree
    item, parent = nodes[node, ITEM], nodes[node, PARENT]
    if nodes[parent, FIRST_CHILD] == node:
        nodes[parent, FIRST_CHILD] = ROOT
    else:
        drop_edge(edges, find_edge(edges, parent, item))
        tally[EDGES_IN_USE] -= 1

    before, after = nodes[node, PREVIOUS], nodes[node, NEXT]
    nodes[after, PREVIOUS] = before
    if before:
        nodes[before, NEXT] = after
    else:
        header[item, HEAD] = after
    header[item, N_NODES] -= 1

    nodes[node, NEXT] = tally[FIRST_FREE]
    tally[FIRST_FREE] = node
    tally[NODES_IN_USE] -= 1


@inline_kernel
def _prefetch_tail(nodes: Ints, end: int) -> None:
    """The nodes that a basket has to itself were made together, so they lie just before its end."""
    for node in range(end, max(end - 8, 0), -2):
        prefetch(nodes, node * nodes.shape[1])


@kernel
def insert_paths(tree: Tree, paths: Rows, ends: Ints) -> None:
    """Add baskets whose items are in the tree's order, and note the node where each ends."""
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
def remove_paths(tree: Tree, ends: Ints) -> None:
    """Take out one basket for each node in `ends`, walking up from it."""
    for path in range(len(ends)):
        node = ends[path]
        _prefetch_tail(tree.nodes, ends[min(path + _AHEAD, len(ends) - 1)])
        while node != ROOT:
            tree.item_counts[tree.nodes[node, ITEM]] -= 1
            tree.nodes[node, COUNT] -= 1
            if tree.nodes[node, COUNT] == 0:
                _drop_node(tree, node)
            node = tree.nodes[node, PARENT]


@kernel
def read_paths(nodes: Ints, ends: Ints, numbers: Ints, paths: Rows) -> None:
    """Write the path to each end, as its items' `numbers` if any; a negative one is left out.

    Walking up gives a path backwards, so `paths` is filled from its far end. Its first cell must
    be a spare one.
    """
    at = len(paths.values)
    for path in range(len(ends) - 1, -1, -1):
        paths.offsets[path + 1] = at
        node = ends[path]
        _prefetch_tail(nodes, ends[max(path - _AHEAD, 0)])
        while node != ROOT:
            number = numbers[nodes[node, ITEM]] if len(numbers) else nodes[node, ITEM]
            paths.values[at - 1] = number
            at -= number >= 0
            node = nodes[node, PARENT]
    paths.offsets[0] = at


@kernel
def follow_links(tree: Tree, items: Ints, numbers: Ints, found: Ints, own: Ints) -> None:
    """List the nodes of `items`, and give each the baskets that reach no such node below it.

    The items are in the tree's order, so a node is met before any below it.
    """
    n_found = 0
    for item in items:
        node = tree.header[item, HEAD]
        while node != ROOT:
            above = tree.nodes[node, PARENT]
            while above != ROOT and numbers[tree.nodes[above, ITEM]] < 0:
                above = tree.nodes[above, PARENT]
            own[node] = tree.nodes[node, COUNT]
            own[above] -= tree.nodes[node, COUNT]
            found[n_found] = node
            n_found += 1
            node = tree.nodes[node, NEXT]

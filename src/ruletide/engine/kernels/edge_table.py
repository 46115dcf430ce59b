"""A hash table from (parent, item) to child, for prefix trees whose root is node 0.

It is an int32 array with a row for each edge, probed linearly. A child of 0 marks an empty row.
"""

from __future__ import annotations

import numpy as np

from ruletide.engine.kernels.bits import hash_combine
from ruletide.engine.kernels.jit import inline_kernel, kernel
from ruletide.model.arrays import Ints

_PARENT, _ITEM, CHILD = range(3)


def edge_table(n_edges: int, old: Ints | None = None) -> Ints:
    """Return a table that has the edges of `old` and can hold `n_edges`: `old`, if large enough."""
    size = 1 << max(4, (n_edges * 3 // 2).bit_length())
    if old is not None and len(old) >= size:
        return old
    edges = np.zeros((size, 3), np.int32)
    if old is not None:
        _rehash(old, edges)
    return edges


@inline_kernel
def _home_row(edges: Ints, parent: int, item: int) -> int:
    """Return the row at which the probe for an edge starts."""
    return hash_combine(parent << 32 | item) & (len(edges) - 1)


@inline_kernel
def find_edge(edges: Ints, parent: int, item: int) -> int:
    """Return the row of an edge, or the empty row where it belongs."""
    row = _home_row(edges, parent, item)
    while edges[row, CHILD] and (edges[row, _PARENT] ^ parent) | (edges[row, _ITEM] ^ item):
        row = (row + 1) & (len(edges) - 1)
    return row


@inline_kernel
def put_edge(edges: Ints, row: int, parent: int, item: int, child: int) -> None:
    """Write an edge into the row that `find_edge` returned."""
    edges[row, _PARENT] = parent
    edges[row, _ITEM] = item
    edges[row, CHILD] = child


@inline_kernel
def drop_edge(edges: Ints, hole: int) -> None:
    """Empty the row `hole`, and move later rows back so that no probe stops short of its edge."""
    mask = len(edges) - 1
    row = (hole + 1) & mask
    while edges[row, CHILD]:
        parent, item = int(edges[row, _PARENT]), int(edges[row, _ITEM])
        if (row - _home_row(edges, parent, item)) & mask >= (row - hole) & mask:
            put_edge(edges, hole, parent, item, edges[row, CHILD])
            hole = row
        row = (row + 1) & mask
    edges[hole, CHILD] = 0


@kernel
def _rehash(old: Ints, edges: Ints) -> None:
    for row in range(len(old)):
        parent, item, child = old[row, _PARENT], old[row, _ITEM], old[row, CHILD]
        if child:
            put_edge(edges, find_edge(edges, parent, item), parent, item, child)

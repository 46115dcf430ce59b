"""Filters itemsets: by kind (closed, maximal or generators), and by taxonomy."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ruletide.engine.kernels.edge_table import CHILD, edge_table, find_edge, put_edge
from ruletide.engine.kernels.jit import kernel
from ruletide.engine.rules.lattice import Lattice
from ruletide.engine.views.bitmaps import without_superset
from ruletide.model.arrays import Ints
from ruletide.model.itemsets import Itemsets, Kind


def of_kind(lattice: Lattice, nodes: Ints, kind: Kind) -> Ints:
    """Return the nodes of any kind but self-sufficient. `nodes` must include all of that kind."""
    if kind == "all" or not len(nodes):
        return nodes
    trie = lattice.trie
    if kind == "generators":
        subsets = lattice.subsets(nodes)
        least_count = np.minimum.reduceat(trie.count[subsets.values], subsets.offsets[:-1])
        return nodes[least_count > trie.count[nodes]]
    # A set is not closed if a superset has its count, and not maximal if it has any superset.
    classes = trie.count[nodes] if kind == "closed" else np.zeros(len(nodes), np.int64)
    return nodes[without_superset(trie.rows(nodes), len(lattice.labels), classes)]


def without_ancestor_pairs(sets: Itemsets, related: Sequence[tuple[int, int]]) -> Itemsets:
    """Return the itemsets that hold no `related` pair of ids, such as an item and its category."""
    pairs = np.sort(np.array(related, np.int32).reshape(-1, 2))
    kept, places = Itemsets.empty(sets.size), np.empty(sets.size, np.int32)
    return kept.head(_keep_unrelated(sets, pairs, edge_table(len(pairs)), places, kept))


@kernel
def _keep_unrelated(sets: Itemsets, pairs: Ints, table: Ints, places: Ints, kept: Itemsets) -> int:
    """Copy the entries that hold none of the `pairs` to `kept`, and return how many there are.

    `table` is an empty hash table for the pairs. `places` gets each entry's index in `kept`, or -1.
    """
    for pair in range(len(pairs)):
        low, high = int(pairs[pair, 0]), int(pairs[pair, 1])
        put_edge(table, find_edge(table, low, high), low, high, 1)
    size = 0
    for entry in range(len(places)):
        parent, item = sets.parent[entry], int(sets.item[entry])
        prefix, is_related = parent, parent >= 0 and places[parent] < 0
        while prefix >= 0 and not is_related:
            other = int(sets.item[prefix])
            is_related = table[find_edge(table, min(item, other), max(item, other)), CHILD] != 0
            prefix = sets.parent[prefix]
        places[entry] = -1 if is_related else size
        if not is_related:
            kept.parent[size] = places[parent] if parent >= 0 else -1
            kept.item[size], kept.count[size] = item, sets.count[entry]
            size += 1
    return size

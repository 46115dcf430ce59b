"""Dropping the itemsets that hold an item together with a group above it in a taxonomy."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ruletide.engine.kernels.edges import CHILD, edge_table, find_edge, put_edge
from ruletide.engine.kernels.jit import kernel
from ruletide.model.arrays import Ints
from ruletide.model.itemsets import Itemsets


def without_ancestor_pairs(sets: Itemsets, related: Sequence[tuple[int, int]]) -> Itemsets:
    """The sets that hold none of the `related` pairs of ids."""
    pairs = np.sort(np.array(related, np.int32).reshape(-1, 2))
    kept, places = Itemsets.empty(sets.size), np.empty(sets.size, np.int32)
    return kept.head(_keep_unrelated(sets, pairs, edge_table(len(pairs)), places, kept))


@kernel
def _keep_unrelated(sets: Itemsets, pairs: Ints, table: Ints, places: Ints, kept: Itemsets) -> int:
    """Returns how many entries it kept. `places` gets each entry's place among them, or -1."""
    for pair in range(len(pairs)):
        low, high = int(pairs[pair, 0]), int(pairs[pair, 1])
        put_edge(table, find_edge(table, low, high), low, high, 1)
    size = 0
    for entry in range(len(places)):
        parent, item = sets.parent[entry], int(sets.item[entry])
        above, is_related = parent, parent >= 0 and places[parent] < 0
        while above >= 0 and not is_related:
            other = int(sets.item[above])
            is_related = table[find_edge(table, min(item, other), max(item, other)), CHILD] != 0
            above = sets.parent[above]
        places[entry] = -1 if is_related else size
        if not is_related:
            kept.parent[size] = places[parent] if parent >= 0 else -1
            kept.item[size], kept.count[size] = item, sets.count[entry]
            size += 1
    return size

"""An FP-tree that takes and gives up baskets in place."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ruletide.engine.kernels.edges import edge_table
from ruletide.engine.kernels.jit import kernel
from ruletide.engine.kernels.rows import sorted_rows, take, total
from ruletide.engine.tree import nodes
from ruletide.engine.tree.nodes import EDGES_IN_USE, N_NODES, NODES_IN_USE
from ruletide.model.arrays import Bools, Ints, Longs, Rows, places_of, with_room
from ruletide.model.tuning import tuning

_ABSENT = -1
#: Re-sort once the average item sits this many doublings further down the order than it need.
_DRIFT = 0.25


class FPTree:
    """Holds every item of its baskets, frequent or not, so that none loses its past.

    The caller names each basket by a slot, a small int of its choice. The tree keeps only the node
    where that basket ends, and finds its items by walking up.
    """

    def __init__(self) -> None:
        self.n_baskets = 0
        self.n_cells = 0  # items in all baskets together
        self._order = np.empty(0, np.int32)  # paths hold their items in this order
        self._rank = np.empty(0, np.int32)  # each item's place in it
        self._tree = nodes.empty_tree(0)
        self._end = np.empty(0, np.int32)
        self._length = np.empty(0, np.int32)
        self._inserted_since_check = 0

    @property
    def item_counts(self) -> Longs:
        """For each item id, the baskets that hold it."""
        return self._tree.item_counts

    def slots(self) -> Ints:
        return np.flatnonzero(self._end != _ABSENT).astype(np.int32)

    def holds(self, slots: Ints) -> Bools:
        held = np.empty(len(slots), np.bool_)
        _look_up(self._end, slots, held)
        return held

    def reserve_items(self, n_items: int) -> None:
        """Get ready for ids below `n_items`. New ones come last in the order."""
        if n_items > len(self._order):
            new = np.arange(len(self._order), n_items, dtype=np.int32)
            self._order = np.concatenate((self._order, new))
            self._rank = np.concatenate((self._rank, new))
            header = np.pad(self._tree.header, ((0, len(new)), (0, 0)))
            item_counts = np.pad(self.item_counts, (0, len(new)))
            self._tree = self._tree._replace(header=header, item_counts=item_counts)

    def insert(self, slots: Ints, baskets: Rows) -> Rows:
        """Add baskets under unused slots. Their items may repeat; it returns them without."""
        n_slots = int(slots.max()) + 1
        self._end = with_room(self._end, n_slots, _ABSENT)
        self._length = with_room(self._length, n_slots)
        if not self.n_baskets:
            self._sort_items(np.bincount(baskets.values, minlength=len(self._order)))
        paths = [self._insert(slots[some], part) for some, part in _batches(baskets)]
        self._inserted_since_check += len(slots)
        # Checking only after a good part of the tree is new bounds the share of time in re-sorts.
        if self._inserted_since_check > max(self.n_baskets * 3 // 4, len(self._order) // 8):
            self._inserted_since_check = 0
            if self._drift() > _DRIFT:
                self.resort()
        return Rows.concatenate(paths)

    def remove(self, slots: Ints) -> None:
        if len(slots) == self.n_baskets:
            self._tree = nodes.empty_tree(len(self._order))
        else:
            nodes.remove_paths(self._tree, take(self._end, slots))
        self._end[slots] = _ABSENT
        self.n_baskets -= len(slots)
        self.n_cells -= total(self._length, slots)

    def read(self, slots: Ints) -> Rows:
        """The items of some baskets."""
        return self._read(take(self._end, slots), np.empty(0, np.int32), total(self._length, slots))

    def resort(self) -> None:
        """Rebuild with the most frequent items first, where paths share the most nodes."""
        slots = self.slots()
        baskets = self.read(slots)
        self._sort_items(self.item_counts)
        self._tree = nodes.empty_tree(len(self._order))
        self.n_baskets = self.n_cells = 0
        for some, part in _batches(baskets):
            self._insert(slots[some], part)

    def in_order(self, wanted: Bools) -> Ints:
        """The wanted ids, in the order in which paths hold them."""
        return self._order.compress(take(wanted, self._order))

    def n_nodes(self, items: Ints) -> int:
        return int(self._tree.header[items, N_NODES].sum())

    def project(self, items: Ints) -> tuple[Rows, Longs]:
        """The baskets cut down to `items`, as weighted paths of places in `items`.

        It follows their node links, so it costs only their nodes and those above.
        """
        tree, places = self._tree, places_of(items, len(self._order))
        ends, own = np.zeros(self.n_nodes(items) + 1, np.int32), np.empty(len(tree.nodes), np.int32)
        own[nodes.ROOT] = self.n_baskets  # the last end: for baskets with none of the items
        nodes.follow_links(tree, items, places, ends, own)
        ends = ends[own[ends] > 0]
        paths = self._read(ends, places, total(self.item_counts, items))
        return paths, own[ends].astype(np.int64)

    def _insert(self, slots: Ints, baskets: Rows) -> Rows:
        offsets, ranks = sorted_rows(baskets, self._rank, len(self._rank))
        paths, tree = Rows(offsets, take(self._order, ranks)), self._tree
        self._tree = tree._replace(
            nodes=with_room(tree.nodes, tree.tally.item(NODES_IN_USE) + len(ranks)),
            edges=edge_table(tree.tally.item(EDGES_IN_USE) + len(slots), tree.edges),
        )
        ends = np.empty(len(slots), np.int32)
        nodes.insert_paths(self._tree, paths, ends)
        self._end[slots], self._length[slots] = ends, paths.lengths
        self.n_baskets += len(slots)
        self.n_cells += len(ranks)
        return paths

    def _read(self, ends: Ints, numbers: Ints, most_cells: int) -> Rows:
        paths = Rows(np.empty(len(ends) + 1, np.int64), np.empty(most_cells + 1, np.int32))
        nodes.read_paths(self._tree.nodes, ends, numbers, paths)
        return paths.between(0, len(ends))

    def _sort_items(self, counts: Longs) -> None:
        self._order = np.argsort(-counts, kind="stable").astype(np.int32)
        self._rank = places_of(self._order, len(counts))

    def _drift(self) -> float:
        counts = self.item_counts[self._order]
        counts = counts[counts > 0]
        excess = (counts - np.sort(counts)[::-1]) * np.log2(np.arange(1, len(counts) + 1))
        return float(excess.sum()) / max(self.n_cells, 1)


def _batches(baskets: Rows) -> Iterator[tuple[slice, Rows]]:
    for start in range(0, baskets.n, tuning.tree_insert_batch):
        yield (
            slice(start, start + tuning.tree_insert_batch),
            baskets.between(start, start + tuning.tree_insert_batch),
        )


@kernel
def _look_up(ends: Ints, slots: Ints, held: Bools) -> None:
    for at, slot in enumerate(slots):
        held[at] = 0 <= slot < len(ends) and ends[slot] != _ABSENT

"""The view that mines the live tree in place."""

from __future__ import annotations

from functools import cached_property

from ruletide.engine.kernels.rows import renumber
from ruletide.engine.kernels.threads import map_on_cores
from ruletide.engine.tree.dictionary import Dictionary
from ruletide.engine.tree.fptree import FPTree
from ruletide.engine.views.view import BaseView, TableView, blocks_of
from ruletide.hooks.view import Live
from ruletide.model.arrays import Bools, Ints, Longs, Rows


class TreeView(BaseView):
    """Valid until the tree next changes."""

    def __init__(self, tree: FPTree, dictionary: Dictionary, live: Live | None = None) -> None:
        self._tree = tree
        self.n, self.item_counts = tree.n_baskets, tree.item_counts
        self.dictionary, self.live = dictionary, live

    def in_order(self, wanted: Bools) -> Ints:
        return self._tree.in_order(wanted)

    def as_table(self) -> BaseView:
        return self._table

    def project(self, items: Ints) -> tuple[Rows, Longs]:
        # Node links jump about in memory: with many, it is quicker to walk up from each basket.
        if self._tree.n_nodes(items) <= self.n // 2:
            return self._tree.project(items)
        return self._table.project(items)

    @cached_property
    def _table(self) -> TableView:
        slots = self._tree.slots()
        shares = [slots[block] for block in blocks_of(len(slots))]
        blocks = map_on_cores(self._tree.read, shares, self._tree.n_cells)
        return _TreeTable(blocks, self)


class _TreeTable(TableView):
    """A tree's baskets, read out. Their items are counted, and in order, already."""

    def __init__(self, blocks: list[Rows], view: TreeView) -> None:
        super().__init__(blocks, view.dictionary, n_ids=view.n_ids)
        self.item_counts, self._tree = view.item_counts, view._tree

    def in_order(self, wanted: Bools) -> Ints:
        return self._tree.in_order(wanted)

    def _cut(self, block: Rows, places: Ints, n_items: int) -> Rows:
        return renumber(block, places)

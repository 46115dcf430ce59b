"""The view through which a live window's FP-tree is mined in place."""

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
    """A view of an FP-tree. It is valid until the tree next changes."""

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
        """All the tree's baskets, each read by walking up from its end node."""
        slots = self._tree.slots()
        slot_blocks = [slots[block] for block in blocks_of(len(slots))]
        blocks = map_on_cores(self._tree.read, slot_blocks, self._tree.n_cells)
        return _TreeTableView(blocks, self)


class _TreeTableView(TableView):
    """The baskets of an FP-tree as a table. Their items are already counted and in order."""

    def __init__(self, blocks: list[Rows], view: TreeView) -> None:
        super().__init__(blocks, view.dictionary, n_ids=view.n_ids)
        self.item_counts, self._tree = view.item_counts, view._tree

    def in_order(self, wanted: Bools) -> Ints:
        return self._tree.in_order(wanted)

    def _project_block(self, block: Rows, positions: Ints, n_items: int) -> Rows:
        return renumber(block, positions)

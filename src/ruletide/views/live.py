"""The view that mines the live tree in place."""

from __future__ import annotations

from ruletide.model.arrays import Bools, Ints, Longs, Rows
from ruletide.protocols.view import Live
from ruletide.tree.dictionary import Dictionary
from ruletide.tree.fptree import FPTree
from ruletide.views.base import BaseView, TableView


class TreeView(BaseView):
    """Valid until the tree next changes."""

    def __init__(self, tree: FPTree, dictionary: Dictionary, live: Live | None = None) -> None:
        self._tree = tree
        self.n, self.item_counts = tree.n_baskets, tree.item_counts
        self.dictionary, self.live = dictionary, live

    def in_order(self, wanted: Bools) -> Ints:
        return self._tree.in_order(wanted)

    def as_table(self) -> BaseView:
        return TableView(self._tree.read(self._tree.slots()), self.dictionary, n_ids=self.n_ids)

    def project(self, items: Ints) -> tuple[Rows, Longs]:
        return self._tree.project(items)

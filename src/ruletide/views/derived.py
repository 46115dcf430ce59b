"""Views made from others: fewer items, fewer baskets, or other items in their place."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain

import numpy as np

from ruletide.model.arrays import Bools, Indices, Ints, Longs, Rows, offsets_of
from ruletide.model.event import Item
from ruletide.tree.dictionary import Dictionary
from ruletide.views.base import BaseView, TableView


class Without(BaseView):
    """The same baskets, as if they held none of some items."""

    def __init__(self, view: BaseView, hidden: Indices | Bools, follow: bool = True) -> None:
        self._view, self.n, self.dictionary = view, view.n, view.dictionary
        self.live = view.live if follow else None
        self.item_counts = view.item_counts.copy()
        self.item_counts[hidden] = 0

    def in_order(self, wanted: Bools) -> Ints:
        return self._view.in_order(wanted)

    def project(self, items: Ints) -> tuple[Rows, Longs]:
        return self._view.project(items)

    def as_table(self) -> BaseView:
        return Without(self._view.as_table(), self.item_counts == 0)

    def holding(self, items: Sequence[int]) -> BaseView:
        hidden = self.item_counts == 0
        return Without(self._view.holding([-1 if hidden[item] else item for item in items]), hidden)


def relabelled(view: BaseView, items: Ints, labels: Sequence[Sequence[Item]]) -> TableView:
    """With each of the header's `items` replaced by its own few `labels`."""
    dictionary = Dictionary()
    ids = dictionary.ids(list(chain.from_iterable(labels)), learn=True)
    replacements = Rows(offsets_of(np.fromiter(map(len, labels), np.int64)), ids)
    rows, weights = view.project(items)
    replaced = replacements.take(rows.values)
    return TableView(Rows(replaced.offsets[rows.offsets], replaced.values), dictionary, weights)

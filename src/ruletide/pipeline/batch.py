"""Baskets that will never change, as a view. They need no tree that can give them up again."""

from __future__ import annotations

from ruletide.model.arrays import Rows
from ruletide.model.baskets import Baskets
from ruletide.tree.dictionary import Dictionary
from ruletide.views.base import TableView

_BATCH = 8192


def batch_view(baskets: object) -> TableView | None:
    """None unless they are a table, or a list of nothing but well-formed lists of items."""
    dictionary = Dictionary()
    if isinstance(baskets, Baskets):
        return TableView(dictionary.encode_table(baskets, baskets.rows), dictionary)
    if not isinstance(baskets, list | tuple):
        return None
    parts = []
    for start in range(0, len(baskets), _BATCH):
        rows = dictionary.encode_lists(baskets[start : start + _BATCH])
        if rows is None:
            return None
        parts.append(rows)
    return TableView(Rows.concatenate(parts), dictionary)

"""A view that has the counts of some items, and none of their baskets."""

from __future__ import annotations

from typing import Any, NoReturn

from ruletide.engine.tree.dictionary import Dictionary
from ruletide.engine.views.view import BaseView
from ruletide.model.arrays import Longs
from ruletide.model.errors import OptionError


class NeedsBaskets(OptionError):
    """Something was asked of a snapshot that only its baskets could tell."""


class CountsView(BaseView):
    """Stands in for a snapshot's baskets. Whatever would read them raises `NeedsBaskets`.

    `dictionary` has only the snapshot's items. `n_items` counts all the baskets' items, if known.
    """

    def __init__(
        self, n: int, dictionary: Dictionary, item_counts: Longs, n_items: int | None
    ) -> None:
        self.n, self.dictionary, self.item_counts = n, dictionary, item_counts
        self._n_items = n_items

    @property
    def n_items(self) -> int:
        return self.refuse() if self._n_items is None else self._n_items

    def refuse(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise NeedsBaskets("a snapshot has only counts")

    project = as_table = header = count_many = sum_amounts = count_visits = refuse
    has_amounts = has_customers = property(refuse)

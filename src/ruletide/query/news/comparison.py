"""Two stretches of baskets, level by level: what moved between them, and what moved together."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import product

import numpy as np

from ruletide.engine.views.view import BaseView
from ruletide.model.event import Item, item_order
from ruletide.model.query import Query
from ruletide.model.story import StretchCounts
from ruletide.query.findings.levels import heavy_customers, ids_outside_each_level, level_number
from ruletide.query.news.links import with_links
from ruletide.query.news.moves import Move, Sign, item_moves
from ruletide.query.news.stretch_table import Key, StretchTable

DEFAULT_LEVEL = 0.05

_Tables = tuple[StretchTable, StretchTable]


class Comparison:
    """Compares two views that a query has narrowed. `fdr` bounds the chance of any false move."""

    def __init__(self, query: Query, before: BaseView, after: BaseView, fdr: float | None) -> None:
        self._query, views = query, (before, after)
        self._whole = self._tested = _by_level(query, views)
        if len(heavy := np.union1d(*map(heavy_customers, views))):
            self._tested = _by_level(query, [view.without_customers(heavy) for view in views])
        #: The error rate for the items of each taxonomy level, and again for its pairs.
        self.level = (fdr or DEFAULT_LEVEL) / 2 / len(self._tested)

    def moves(self) -> list[Move]:
        """Return what moved, the clearest first."""
        moves: list[Move] = []
        for before, after in self._tested.values():
            if before.n_lines and after.n_lines:
                moves += with_links(
                    before, after, self.level, item_moves(before, after, self.level)
                )
        return sorted(moves, key=lambda move: (-move.evidence, *map(item_order, move.key)))

    def counts(self, key: Key) -> tuple[StretchCounts, StretchCounts]:
        """Return an item's or a pair's counts in all the baskets of each stretch."""
        before, after = self._whole[level_number(key[0], self._query)]
        return before.measure(key), after.measure(key)

    def tested_counts(self, key: Key) -> tuple[StretchCounts, StretchCounts]:
        """Return its counts without the baskets of any heavy customer."""
        before, after = self._tested[level_number(key[0], self._query)]
        return before.measure(key), after.measure(key)

    def ties(self, items: Collection[Item], sign: Sign) -> dict[frozenset[Item], bool]:
        """Return the pairs of some items that go together in the stretch where they sell more.

        Any two items that surge on the same days do, so each has whether its tie is also close: it
        is confident, or is there in the other stretch too, or the two share many of their baskets.
        """
        ties: dict[frozenset[Item], bool] = {}
        for tables in self._tested.values() if len(items) > 1 else ():
            low, high = (table.bundles_among(items) for table in tables[::sign])
            ties |= {pair: is_confident or pair in low for pair, is_confident in high.items()}
            ties |= dict.fromkeys(tables[::sign][1].companions_among(items), True)
        return ties

    def at_wider_levels(self, key: Key) -> list[Key]:
        """Return the keys that have each item or one of its groups in its place."""
        if len(self._tested) == 1:
            return []
        wider = list(product(*(self._query.taxonomy.ancestors(item) for item in key)))
        return wider + [each[::-1] for each in wider]


def _by_level(query: Query, views: Sequence[BaseView]) -> dict[int, _Tables]:
    """Return the two stretches for each level that is mined, whether or not they have its items."""
    outside = [ids_outside_each_level(view, query) for view in views]

    def table(side: int, number: int) -> StretchTable:
        view = views[side]
        return StretchTable(view.without(outside[side].get(number, view.item_counts > 0)))

    return {n: (table(0, n), table(1, n)) for n in range(max(len(query.levels), 1))}

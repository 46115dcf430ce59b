"""Two stretches of baskets, level by level: what moved between them, and what moved together."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, combinations, product

import numpy as np

from ruletide.engine.views.view import BaseView
from ruletide.model.event import Item, item_order
from ruletide.model.query import Query
from ruletide.model.story import StretchCounts
from ruletide.query.findings.levels import heavy_customers, ids_outside_each_level, level_number
from ruletide.query.news.links import with_links
from ruletide.query.news.moves import Move, Sign, explains, item_moves
from ruletide.query.news.stretch_table import Key, StretchTable

DEFAULT_LEVEL = 0.05
#: Two items that moved are joined if they are a bundle at this unadjusted level.
_BUNDLE_LEVEL = 1e-3
_CONFIDENT = 0.4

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

    def joins(
        self, keys: Collection[Key], sign: Sign, told: Collection[Key]
    ) -> Iterator[tuple[Key, Key]]:
        """Yield the pairs of keys that are one story, if they moved the same way.

        Items are if they are a bundle, or one is the other's group. Links are if they share an
        item, and their other two are a bundle, or if each item of one is the other's or its group.
        """
        bundles = self._bundles({item for key in keys for item in key}, sign, {*chain(*told)})
        for pair in bundles:
            if all((item,) in keys for item in pair):
                first, second = pair
                yield (first,), (second,)
        links_of = defaultdict(list)
        for key in keys:
            for item in key if len(key) == 2 else ():
                links_of[item].append(key)
            yield from ((key, wider) for wider in self._at_wider_levels(key) if wider in keys)
        for links in links_of.values():
            for one, other in combinations(links, 2):
                if (ends := frozenset(one) ^ frozenset(other)) in bundles or not ends:
                    yield one, other

    def _bundles(self, items: set[Item], sign: Sign, told: set[Item]) -> set[frozenset[Item]]:
        """Return the pairs of these items that go together, in the stretch where they sell more.

        Any two items that surge on the same days do. What joins an item that has been `told` is
        never told itself, so that pair must be confident, or go together in the other stretch too.
        """
        bundles = set()
        for tables in self._tested.values():
            low, high = (_bundles_among(items, table) for table in tables[::sign])
            bundles |= {
                pair
                for pair, confidence in high.items()
                if pair.isdisjoint(told) or pair in low or confidence >= _CONFIDENT
            }
        return bundles

    def _at_wider_levels(self, key: Key) -> list[Key]:
        if len(self._tested) == 1:
            return []
        wider = list(product(*(self._query.taxonomy.ancestors(item) for item in key)))
        return wider + [each[::-1] for each in wider]


def explained_by(links: Sequence[Move], item: Move) -> Move | None:
    """Return the first link that accounts for an item's move, if any does."""
    return next((link for link in links if explains(link, item)), None)


def _bundles_among(items: set[Item], table: StretchTable) -> dict[frozenset[Item], float]:
    """Return the pairs of some items that are surely above chance, with their confidences."""
    if not (labels := table.common_items()):
        return {}
    is_wanted = np.fromiter((label in items for label in labels), np.bool_, len(labels))
    pairs = table.pairs.above_chance
    pairs = pairs.take(is_wanted[pairs.antecedent] & is_wanted[pairs.consequent])
    pairs = pairs.take(pairs.p_value <= _BUNDLE_LEVEL)
    ends = zip(pairs.antecedent.tolist(), pairs.consequent.tolist(), strict=True)
    keys = (frozenset((labels[first], labels[second])) for first, second in ends)
    return dict(zip(keys, pairs.confidence.tolist(), strict=True))


def _by_level(query: Query, views: Sequence[BaseView]) -> dict[int, _Tables]:
    """Return the two stretches for each level that is mined, whether or not they have its items."""
    outside = [ids_outside_each_level(view, query) for view in views]

    def table(side: int, number: int) -> StretchTable:
        view = views[side]
        return StretchTable(view.without(outside[side].get(number, view.item_counts > 0)))

    return {n: (table(0, n), table(1, n)) for n in range(max(len(query.levels), 1))}

"""Eclat: keep each itemset's baskets as a set, and intersect those to extend it."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

import ruletide

#: An item, and a bit for each basket that holds both it and the set being extended.
Extension = tuple[int, int]


class Eclat:
    """Depth first, intersecting the sets of baskets that hold each item."""

    name = "eclat"

    def mine(self, view: ruletide.View, task: ruletide.Task) -> ruletide.Itemsets:
        found: list[tuple[int, int, int]] = []

        def extend(parent: int, length: int, extensions: list[Extension]) -> None:
            for position, (item, baskets) in enumerate(extensions):
                found.append((parent, item, baskets.bit_count()))
                # Every subset of a frequent set is frequent, so a long one implies 2**length - 1.
                task.check(max(len(found), 2**length - 1))
                if length < task.max_length:
                    later = extensions[position + 1 :]
                    shared = ((other, baskets & other_baskets) for other, other_baskets in later)
                    frequent = [pair for pair in shared if pair[1].bit_count() >= task.min_count]
                    extend(len(found) - 1, length + 1, frequent)

        extend(-1, 1, _baskets_of_items(view, task.min_count))
        return ruletide.Itemsets(*np.array(found, np.int64).reshape(-1, 3).T)


def _baskets_of_items(view: ruletide.View, min_count: int) -> list[Extension]:
    """Return each frequent item with its baskets, rarest first to keep intersections few."""
    tidlists, n_seen = defaultdict[int, list[int]](list), 0
    for items, weight in view.paths(min_count).weighted():
        for item in items:
            tidlists[item] += range(n_seen, n_seen + weight)
        n_seen += weight

    def as_bits(baskets: list[int]) -> int:
        return int.from_bytes(np.packbits(np.bincount(baskets), bitorder="little"), "little")

    rarest_first = sorted(tidlists, key=lambda item: len(tidlists[item]))
    return [(item, as_bits(tidlists[item])) for item in rarest_first]


@ruletide.hookimpl
def ruletide_algorithms() -> list[ruletide.Algorithm]:
    return [Eclat()]

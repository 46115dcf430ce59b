"""The baskets that findings are tested in: without tags, level by level, and across customers."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ruletide.engine.findings.pair_counts import ViewPairCounts
from ruletide.engine.views.view import BaseView
from ruletide.model.arrays import Ints, Longs
from ruletide.model.event import Item
from ruletide.model.query import Query
from ruletide.query.names import tag_name
from ruletide.query.scope import Scope

#: A customer with more than one basket in so many, and than so many in all, is left out of the
#: tests.
_HEAVY_CUSTOMER, _MIN_HEAVY = 50, 20
#: None is if so many such customers have this share of the baskets: they are then the shop's trade.
_MANY_HEAVY, _MOST_BASKETS = 10, 0.9


class Level(NamedTuple):
    """The pair counts of one taxonomy level: in all the baskets, and in those that are tested."""

    counts: ViewPairCounts
    tested: ViewPairCounts


def levels_of(scope: Scope) -> list[Level]:
    """Count the pairs of each taxonomy level."""
    view, levels = scope.view, []
    tested = view.without_customers(heavy) if len(heavy := heavy_customers(view)) else view
    for others in ids_outside_each_level(view, scope.query).values():
        counts = ViewPairCounts(view.without(others))
        is_whole = tested is view
        levels.append(Level(counts, counts if is_whole else ViewPairCounts(tested.without(others))))
    return levels


def heavy_customers(view: BaseView) -> Longs:
    """Return the customers to leave out of tests: a staff card or a code for walk-ins, say."""
    if not view.has_customers:
        return np.empty(0, np.int64)
    customers, n_baskets = view.busiest_customers(max(view.n // _HEAVY_CUSTOMER, _MIN_HEAVY) + 1)
    are_the_trade = len(customers) >= _MANY_HEAVY and n_baskets.sum() > view.n * _MOST_BASKETS
    return customers[:0] if are_the_trade or n_baskets.sum() == view.n else customers


def ids_outside_each_level(view: BaseView, query: Query) -> dict[int, Ints]:
    """Return, by `level_number`, the ids of the tags and of the other levels.

    Levels are tested apart, since a product and its groups would each add to a basket's size.
    """
    ids = view.header().items
    labels, numbers = view.labels(ids), np.zeros(len(ids), np.int64)
    named = [at for at, label in enumerate(labels) if isinstance(label, str) and "=" in label]
    numbers[named] = [level_number(labels[at], query) for at in named]
    return {number: ids[numbers != number] for number in np.unique(numbers).tolist() if number >= 0}


def level_number(label: Item, query: Query) -> int:
    """Return the place of an item's level among those mined, from the finest, or -1 for a tag."""
    taxonomy = query.taxonomy
    if taxonomy and (level := taxonomy.level_of(label)) in query.levels:
        return sorted(query.levels, key=taxonomy.levels.index).index(level)
    return -1 if tag_name(label) else 0

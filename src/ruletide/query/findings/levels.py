"""The baskets that findings are tested in: without tags, level by level, and across customers."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ruletide.engine.findings.pair_counts import ViewPairCounts
from ruletide.engine.views.view import BaseView
from ruletide.model.arrays import Ints
from ruletide.query.names import tag_name
from ruletide.query.scope import Scope

#: A customer with more than one basket in so many, and than so many in all, is left out of the
#: tests. None is if that would leave out nearly everything.
_HEAVY_CUSTOMER, _MIN_HEAVY, _MAX_SHARE_LEFT_OUT = 50, 20, 0.9


class Level(NamedTuple):
    """The pair counts of one taxonomy level: in all the baskets, and in those that are tested."""

    counts: ViewPairCounts
    tested: ViewPairCounts


def levels_of(scope: Scope) -> list[Level]:
    """Count the pairs of each taxonomy level apart, since all would add to a basket's size."""
    view, tested, levels = scope.view, _without_heavy_customers(scope.view), []
    for others in _ids_outside_each_level(scope):
        counts = ViewPairCounts(view.without(others))
        is_whole = tested is view
        levels.append(Level(counts, counts if is_whole else ViewPairCounts(tested.without(others))))
    return levels


def _without_heavy_customers(view: BaseView) -> BaseView:
    """Return the baskets less those of a staff card, a code for walk-ins and the like."""
    if not view.has_customers:
        return view
    customers, n_baskets = view.busiest_customers(max(view.n // _HEAVY_CUSTOMER, _MIN_HEAVY) + 1)
    if not len(customers) or n_baskets.sum() > view.n * _MAX_SHARE_LEFT_OUT:
        return view
    return view.without_customers(customers)


def _ids_outside_each_level(scope: Scope) -> list[Ints]:
    """Return, for each taxonomy level that has items, the ids of the other levels and the tags."""
    view, taxonomy, levels = scope.view, scope.query.taxonomy, scope.query.levels
    ids = view.header().items
    labels = view.labels(ids)
    level_of = np.zeros(len(ids), np.int64)
    for at in [at for at, label in enumerate(labels) if isinstance(label, str) and "=" in label]:
        if taxonomy and (level := taxonomy.level_of(labels[at])) in levels:
            level_of[at] = sorted(levels, key=taxonomy.levels.index).index(level)
        elif tag_name(labels[at]):
            level_of[at] = -1
    return [ids[level_of != level] for level in sorted({*level_of.tolist()} - {-1})]

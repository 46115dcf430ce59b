"""Counts many itemsets in each step of a table of baskets, with one pass for them all."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from ruletide.engine.views.view import TableView
from ruletide.model.arrays import Longs, Rows
from ruletide.model.baskets import Baskets
from ruletide.model.event import Item
from ruletide.model.times import Span
from ruletide.model.trend_point import TrendPoint
from ruletide.query.execute import scoped_view
from ruletide.query.plan import QueryPlan
from ruletide.query.scope import Scope
from ruletide.query.trends.batch import keyed_baskets
from ruletide.windows.steps import Extent, steps_of
from ruletide.windows.window import Window


def count_in_steps(
    plan: QueryPlan,
    window: Window,
    baskets: Baskets,
    itemsets: Mapping[str | None, Sequence[Sequence[Item]]],
) -> tuple[list[TrendPoint], dict[str | None, Longs]]:
    """Return the steps, with no counts, and each group's counts: a row for each of its itemsets.

    `window` is the baskets' `batch_window`.
    """
    keyed = keyed_baskets(window, baskets)
    steps = steps_of(Extent(window, 0, len(baskets)), keyed.contents(), None)
    bins = steps.edges.searchsorted(
        keyed.times if isinstance(steps.step, Span) else keyed.keys, "right"
    )
    bounds = zip(steps.bounds(window), steps.is_partial.tolist(), strict=True)
    points = [TrendPoint(*edges, is_partial, 0, 0, None) for edges, is_partial in bounds]
    spellings = dict(Scope.of(plan.query, keyed.view()).spellings)
    counts = {g: np.zeros((len(sets), len(points)), np.int64) for g, sets in itemsets.items()}
    labelled = {
        group: ([item for each in sets for item in each], np.cumsum([0, *map(len, sets)]))
        for group, sets in itemsets.items()
    }
    for at in range(len(points)):
        rows = keyed.blocks[0].take(np.flatnonzero(bins == at + 1))
        view_of = scoped_view(plan, TableView(rows, keyed.dictionary), spellings)
        for group, (labels, offsets) in labelled.items():
            if (view := view_of(group)).n:
                counts[group][:, at] = view.count_many(Rows(offsets, view.ids(labels)))
    return points, counts

"""The trend of a fixed batch of baskets."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import date, datetime, tzinfo
from typing import Unpack

import numpy as np

from ruletide.engine.tree.dictionary import Dictionary
from ruletide.hooks.registry import Registry
from ruletide.model.baskets import Baskets
from ruletide.model.event import Event, Item
from ruletide.query.plan import QueryPlan
from ruletide.query.trends.count import count_trend
from ruletide.query.trends.request import Named, Subject, TrendKeywords, TrendRequest
from ruletide.results.trend import Trend
from ruletide.windows.count_operator import CountOperator
from ruletide.windows.keyed_baskets import KeyedBaskets
from ruletide.windows.processor import EventProcessor
from ruletide.windows.steps import Extent, copy_window
from ruletide.windows.table_batches import event_table, instants_in
from ruletide.windows.window import Landmark, Size, Window


def trend(
    baskets: Iterable[Iterable[Item] | Event],
    items: Subject,
    step: Size | None = None,
    *,
    consequent: Named | None = None,
    timezone: str | tzinfo | None = None,
    origin: datetime | date | str | None = None,
    **options: Unpack[TrendKeywords],
) -> Trend:
    """Return the exact counts of an itemset, or of a rule, in each step of some baskets.

    It is `Miner.trend` for a batch, such as what `read` returns, with a window's `timezone` and
    `origin`. Raises `OptionError` for a bad argument, and `InputError` for a malformed basket.

    >>> import ruletide
    >>> sales = [ruletide.Event(["tea"], time=f"2026-03-0{day} 09:00") for day in (1, 1, 3)]
    >>> [(point.start.day, point.count) for point in ruletide.trend(sales, "tea", "1d")]
    [(1, 2), (2, 0), (3, 1)]
    """
    plan = QueryPlan.of(Registry(), None, {})
    request = TrendRequest.of(plan, items, step, consequent, options)
    return batch_trend(request, batch_window(timezone, origin), baskets)


def batch_window(timezone: str | tzinfo | None, origin: datetime | date | str | None) -> Window:
    """Return a landmark with no boundaries, whose steps of time line up with `origin`."""
    window = Landmark(timezone=timezone)
    window.origin = Landmark("1d", timezone=timezone, origin=origin).origin
    return window


def batch_trend(
    request: TrendRequest, window: Window, baskets: Iterable[Iterable[Item] | Event]
) -> Trend:
    """Return the trend of some baskets, given their `batch_window`."""
    if not isinstance(baskets, Baskets):
        operator = CountOperator(window)
        EventProcessor(operator, bool, Registry().notify_rejected).add_many(baskets)
        return count_trend(request, *copy_window(operator))
    return count_trend(request, Extent(window, 0, len(baskets)), keyed_baskets(window, baskets))


def keyed_baskets(window: Window, baskets: Baskets) -> KeyedBaskets:
    """Return a table's baskets in one block, each with its place in the order of their times."""
    dictionary, times = Dictionary(), instants_in(event_table(baskets, window.zone))
    rows, places = dictionary.encode_table(baskets, baskets.rows), np.empty_like(times)
    places[np.argsort(times, kind="stable")] = np.arange(len(times))  # as a miner is fed them
    return KeyedBaskets([rows], dictionary, places, times)

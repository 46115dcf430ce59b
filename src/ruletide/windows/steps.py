"""Divides a window into the steps of a trend."""

from __future__ import annotations

from datetime import datetime
from itertools import count, pairwise
from typing import NamedTuple, TypeAlias, cast

import numpy as np

from ruletide.model.arrays import Bools, Longs
from ruletide.model.errors import OptionError
from ruletide.model.option_text import Option, OptionText
from ruletide.model.times import FOREVER, NEVER, Span, datetime_of, span_of
from ruletide.model.tuning import tuning
from ruletide.windows.keyed_baskets import Contents, KeyedBaskets
from ruletide.windows.operator import WindowOperator
from ruletide.windows.schedule import BoundarySchedule
from ruletide.windows.time_operators import HoppingTimeOperator, SlidingTimeOperator
from ruletide.windows.window import Tumbling, Window

Step: TypeAlias = int | Span

_USUAL_SPANS = ("1s", "10s", "1m", "5m", "1h", "1d", "1w", "4w", "52w", "5200w")
#: The most steps that a default gives: if it is the window's own, a usual span, or a round number.
_MAX_OWN_STEPS, _MAX_SPANS, _MAX_RUNS = 1000, 100, 50


class Extent(NamedTuple):
    """The keys `[low, high)` of a window on demand, and the times that its stream has covered."""

    window: Window
    low: int
    high: int
    began: int = FOREVER
    present: int = NEVER

    @staticmethod
    def of(operator: WindowOperator) -> Extent:
        bounds, low, high = operator.current_window()
        if isinstance(operator, HoppingTimeOperator | SlidingTimeOperator):
            began = operator.frontier().earliest if operator.window.size else FOREVER
            return Extent(operator.window, low, high, began, operator.present)
        assert bounds.places
        return Extent(operator.window, *bounds.places)


def copy_window(operator: WindowOperator) -> tuple[Extent, KeyedBaskets]:
    """Return the window on demand, as a copy that stays valid while the window changes."""
    operator.commit()
    extent = Extent.of(operator)
    return extent, operator.store.keyed_copy(extent.low, extent.high)


class Steps(NamedTuple):
    """Consecutive steps, each from one of `edges` up to the next."""

    step: Step
    edges: Longs  #: instants if `step` is a span, and otherwise places
    is_partial: Bools

    def bounds(self, window: Window) -> list[tuple[datetime | int, datetime | int]]:
        """Return each step's start and end, as places or as times in the window's zone."""
        edges = self.edges.tolist()
        if isinstance(self.step, Span):
            edges = [datetime_of(edge, window.zone) for edge in edges]
        return list(pairwise(edges))


def steps_of(extent: Extent, contents: Contents, step: Step | None) -> Steps:
    """Return the steps of a window that the stream has reached, cut to the window's bounds.

    Raises `OptionError` if there are too many, or the window can't be divided in that unit.
    """
    step = step or _default_step(extent, contents)
    window, low, high, *_ = extent
    if not isinstance(step, Span):
        if window.timed:
            text = "this window goes by time, so {step} is a span such as '1h' or '1d', not {}"
            raise OptionError(OptionText(text, step))
        covered = range(low, high)
    elif contents.n_baskets and not contents.n_timed:
        text = "the baskets have no times, so {step} is a number of baskets, not '{}'"
        raise OptionError(OptionText(text + "; for a table, {time} names their column", step))
    else:
        covered = _times_covered(extent, contents)
    if not covered:
        return Steps(step, np.empty(0, np.int64), np.empty(0, np.bool_))

    _refuse_too_many(covered, step)
    edges = _aligned_edges(window, covered, step)
    is_partial = (edges[:-1] < covered.start) | (edges[1:] > covered.stop)
    if isinstance(step, Span) and not window.timed:
        is_partial[0] |= low > 0  # a basket that has left may have had the same time as the first
    else:
        edges = edges.clip(low, high)
    return Steps(step, edges, is_partial)


def _times_covered(extent: Extent, contents: Contents) -> range:
    first, last = min(extent.began, contents.earliest), max(extent.present, contents.latest)
    if not extent.window.timed:
        return range(first, last + 1)
    return range(max(first, extent.low), min(last + 1, extent.high))


def _aligned_edges(window: Window, covered: range, step: Step) -> Longs:
    """Return the edges of the whole steps that cover a range, in line with the boundaries."""
    if isinstance(step, Span):
        schedule = BoundarySchedule(None, step, window.origin, window.zone)
        first, last = schedule.first_after(covered[0]) - 1, schedule.first_after(covered[-1])
        return np.unique([schedule.end(index) for index in range(first, last + 1)])
    step = min(step, FOREVER)
    origin = cast(int, window.size or 0) % cast(int, window.step or 1)
    start = covered.start - (covered.start - origin) % step
    return np.array(range(start, covered.stop + step, step), np.int64)


def _default_step(extent: Extent, contents: Contents) -> Step:
    """Return the window's own step if that suits it, or else a usual one for its length."""
    window = extent.window
    by_time = window.timed or (not window.step and 0 < contents.n_baskets == contents.n_timed)
    if isinstance(window.size, Span) or (window.size and not by_time):
        length = _length(window.size)
    else:
        length = len(_times_covered(extent, contents)) if by_time else extent.high
    own = None if isinstance(window, Tumbling) else window.step  # which would give one step
    if own and length <= _MAX_OWN_STEPS * _length(own):
        return own
    return usual_step(length, by_time)


def usual_step(length: int, by_time: bool) -> Step:
    if by_time:
        spans = (span_of(text, "a span") for text in _USUAL_SPANS)
        return next(span for span in spans if length <= _MAX_SPANS * span.micros)
    numbers = (digit * 10**power for power in count() for digit in (1, 2, 5))
    return cast(int, next(number for number in numbers if length <= _MAX_RUNS * number))


def _refuse_too_many(covered: range, step: Step) -> None:
    if (n_steps := -(-len(covered) // _length(step))) > tuning.max_trend_steps:
        usual = usual_step(len(covered), isinstance(step, Span))
        advice = Option("step", str(usual) if isinstance(usual, Span) else usual)
        text = "{step} {} gives {:,} steps, and the limit is {:,}; use a longer one, such as {}"
        raise OptionError(OptionText(text, step, n_steps, tuning.max_trend_steps, advice))


def _length(step: Step) -> int:
    return step.micros if isinstance(step, Span) else step

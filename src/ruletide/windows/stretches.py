"""The two stretches of a stream that are tested against each other."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime
from functools import cache
from typing import NamedTuple

from ruletide.engine.tree.dictionary import Dictionary
from ruletide.engine.views.view import BaseView, TableView
from ruletide.model.arrays import Rows
from ruletide.model.errors import OptionError
from ruletide.model.option_text import OptionText

#: Returns a view of the baskets with keys in `[low, high)`, all of one window.
Between = Callable[[int, int], BaseView]


class WindowNotKept(OptionError):
    """The stretch before is an earlier window, and the miner had no reason to keep it."""


class StretchBounds(NamedTuple):
    """The earlier stretch has the keys `[low, cut)`, and the recent one `[cut, high)`."""

    low: int
    cut: int
    high: int
    since: datetime | int  #: `cut`, as a time or a place in the stream
    #: Whether the recent stretch has its whole length, and the stream had run that long before it.
    is_complete: bool
    first: int = 0  #: `low`, or the start of the stream if that is later
    #: Set if the stretches are two windows: where the earlier one ends, at or before `cut`.
    before_end: int | None = None

    @property
    def before_keys(self) -> tuple[int, int]:
        return self.low, self.cut if self.before_end is None else self.before_end


class Stretches(NamedTuple):
    """Views of the recent baskets, and of those before them, with their amounts and customers."""

    before: BaseView
    recent: BaseView
    bounds: StretchBounds

    @staticmethod
    def of(bounds: StretchBounds, between: Between) -> Stretches:
        before, recent = between(*bounds.before_keys), between(bounds.cut, bounds.high)
        return Stretches(before, recent, bounds if before.n else bounds._replace(is_complete=False))


class WindowViews(NamedTuple):
    """A window's baskets: all of them, a range of them, or, made on first use, its stretches."""

    whole: BaseView
    between: Between
    stretches: Callable[[], Stretches]

    @staticmethod
    def of(whole: BaseView, between: Between, cut: Callable[[], StretchBounds]) -> WindowViews:
        read = cache(between)
        return WindowViews(whole, read, cache(lambda: Stretches.of(cut(), read)))


def refuse_stretches() -> Stretches:
    problem = "it was not kept. Put the metric in the miner's own {metrics}, or set {changes}"
    raise WindowNotKept(OptionText(problem))


def empty_view() -> BaseView:
    return TableView(Rows.of([]), Dictionary())

"""The option `recent`, and where it cuts a window into its two stretches."""

from __future__ import annotations

from datetime import datetime
from typing import NamedTuple

from ruletide.model.errors import OptionError
from ruletide.model.option_text import Option, OptionText
from ruletide.model.times import DAY, WEEK, Span, datetime_of
from ruletide.windows.schedule import subtract_span
from ruletide.windows.stretches import StretchBounds
from ruletide.windows.window import Size, Tumbling, Window, checked_size

#: By default the window is this many times as long as the recent stretch.
_PARTS = 4


class WindowExtent(NamedTuple):
    """The keys `[low, high)` of a window, and those `[first, reached)` of the stream so far."""

    low: int
    high: int
    first: int
    reached: int


def checked_recent(window: Window, given: Size | None) -> int | Span | None:
    """Return the length that a caller gave. Raises `OptionError` unless it suits the window."""
    if given is None:
        return None
    recent = checked_size(given, Option("recent"))
    if not window.step:
        text = "{recent} needs a window with boundaries, and {} has none; set {every}"
        raise OptionError(OptionText(text, window))
    if isinstance(recent, Span) != window.timed:
        kind = "a span of time" if window.timed else "a number of baskets"
        raise OptionError(OptionText("{recent} must be {} for {}, not {!r}", kind, window, given))
    if window.size:
        spare = _length(window.size) - _length(recent)
        if spare < 0 or not (spare or isinstance(window, Tumbling)):
            text = (
                "{recent} is tested against the rest of the window, so it must be shorter than {}, "
                "not {!r}"
            )
            raise OptionError(OptionText(text, window, given))
    return recent


def recent_length(window: Window, recent: int | Span | None) -> int | Span | None:
    """Return the length of the recent stretch, or None for a landmark's default, which grows."""
    return recent or (_default_length(window, 0) if window.size else None)


def compares_windows(window: Window, recent: int | Span | None) -> bool:
    """Return whether the recent stretch is the whole window, so the earlier one is another."""
    length = recent or window.step
    return bool(window.size and length and _length(length) >= _length(window.size))


def cut_within(window: Window, recent: int | Span | None, extent: WindowExtent) -> StretchBounds:
    """Split a window into its recent stretch and the rest."""
    low, high, first, reached = extent
    start = min(max(low, first), reached)
    length = recent or _default_length(window, high - start)
    cut = subtract_span(high, length, window.zone) if isinstance(length, Span) else high - length
    is_filling = not window.size or first > low or (not window.timed and high - low < window.size)  # type: ignore[operator]
    if is_filling and not _had_begun(window, start, cut - (reached - cut), cut):
        cut = (start + reached + 1) // 2
        return StretchBounds(low, cut, high, _since(window, cut), False, start)
    return StretchBounds(low, cut, high, _since(window, cut), reached == high, start)


def cut_between(window: Window, extent: WindowExtent, before: tuple[int, int]) -> StretchBounds:
    """Set a window against the one before, which has the keys `before`."""
    low, high, first, reached = extent
    is_whole = reached == high and (window.timed or high - low == window.size)
    is_complete = is_whole and _had_begun(window, first, *before)
    since = _since(window, low)
    return StretchBounds(before[0], low, high, since, is_complete, before[0], min(before[1], low))


def _had_begun(window: Window, first: int, low: int, high: int) -> bool:
    """Return whether a stream whose `first` key is given covers the stretch `[low, high)`.

    A shop's first sale comes some hours into the day.
    """
    return first <= low + (min((high - low) // 2, DAY) if window.timed else 0)


def _default_length(window: Window, n_keys: int) -> int | Span:
    """Return a quarter of the window, or of a landmark's `n_keys`; or the step if it is longer."""
    whole = _length(window.size or n_keys)
    quarter = max(whole // _PARTS, 1)
    if window.timed and whole >= 2 * WEEK:  # or weekends would be set against weekdays
        quarter = (quarter + WEEK // 2) // WEEK * WEEK
    if window.step and _length(window.step) >= quarter:
        return window.step
    is_calendar = isinstance(window.size, Span) and window.size.calendar
    return Span(quarter, is_calendar) if window.timed else quarter


def _length(size: int | Span) -> int:
    return size.micros if isinstance(size, Span) else size


def _since(window: Window, key: int) -> datetime | int:
    return datetime_of(key, window.zone) if window.timed else key

"""Instants, spans of time, and the calendar of a window's boundaries.

An *instant* is a whole number of microseconds since 1970 in UTC. A *wall* time is what a zone's
clocks show, counted in the same way as if it were UTC.
"""

from __future__ import annotations

import re
import reprlib
from bisect import bisect_left
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, tzinfo
from numbers import Real
from time import time_ns
from typing import Any, NamedTuple

import numpy as np

from ruletide.model.arrays import Longs
from ruletide.model.errors import OptionError, Rejected
from ruletide.model.option_text import Option, OptionText

SECOND = 1_000_000
MINUTE, HOUR, DAY = 60 * SECOND, 3600 * SECOND, 86_400 * SECOND
#: Before and after every instant. They fit in an int64, with room to add a span.
NEVER, FOREVER = -(1 << 62), 1 << 62

_MICROSECOND = timedelta(microseconds=1)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
EARLIEST = (datetime(1000, 1, 1, tzinfo=UTC) - _EPOCH) // _MICROSECOND
LATEST = (datetime(9000, 1, 1, tzinfo=UTC) - _EPOCH) // _MICROSECOND
#: An epoch time from 10**11 on is in milliseconds: as seconds it would be after the year 5000. From
#: 10**13 on it is refused, as it is more likely in a finer unit, or a date written without dashes.
_MILLISECONDS_FROM, _MILLISECONDS_UNTIL = 10**11, 10**13
_MAX_SPAN = 100 * 366 * DAY
_UNITS = {
    "us": 1,
    "ms": SECOND // 1000,
    "s": SECOND,
    "m": MINUTE,
    "h": HOUR,
    "d": DAY,
    "w": 7 * DAY,
}
_SPAN_TERM = re.compile(r"(\d{1,18})\s*(us|ms|[smhdw])\s*")


class Span(NamedTuple):
    """A length of time. If it is in `calendar` days, daylight saving stretches or shrinks it."""

    micros: int
    calendar: bool

    def __str__(self) -> str:
        units = ["d"] if self.calendar else ["h", "m", "s", "ms", "us"]
        unit = next(unit for unit in units if self.micros % _UNITS[unit] == 0)
        return f"{self.micros // _UNITS[unit]}{unit}"


def span_of(value: str | timedelta, name: str | Option) -> Span:
    """Parse `"15m"`, `"1h30m"`, `"7d"` or a timedelta, whose whole days are calendar days.

    Raises `OptionError`, which calls the value `name`.
    """
    if isinstance(value, timedelta):
        span = Span(value // _MICROSECOND, calendar=value // _MICROSECOND % DAY == 0)
    elif isinstance(value, str) and value.strip() and not _SPAN_TERM.sub("", value.strip()):
        parts = _SPAN_TERM.findall(value)
        in_days = {unit in "dw" for _, unit in parts}
        if len(in_days) > 1:
            text = "{} {!r} mixes calendar days with elapsed time; use one, as in '36h'"
            raise OptionError(OptionText(text, name, value))
        span = Span(sum(int(number) * _UNITS[unit] for number, unit in parts), in_days.pop())
    else:
        text = "{} can't be {!r}; a span is a whole number of {}, such as '15m' or '7d'"
        raise OptionError(OptionText(text, name, value, ", ".join(_UNITS)))
    if not 0 <= span.micros <= _MAX_SPAN:
        text = "{} can't be negative or over a hundred years: {!r}"
        raise OptionError(OptionText(text, name, value))
    return span


def instant_of(time: object, zone: tzinfo) -> int:
    """Parse an event's time, in `zone` if it names none. Raises `Rejected` if it is not a time."""
    try:
        moment = _parse(time) if isinstance(time, str) else time
        if isinstance(moment, datetime):
            aware = moment if moment.tzinfo else moment.replace(tzinfo=zone)
            instant = (aware - _EPOCH) // _MICROSECOND
        elif (
            isinstance(moment, Real)
            and not isinstance(moment, bool)
            and moment < _MILLISECONDS_UNTIL
        ):
            seconds = float(moment)
            instant = round(seconds * (SECOND if abs(seconds) < _MILLISECONDS_FROM else 1000))
        elif isinstance(moment, np.datetime64):
            return instant_of(moment.astype("datetime64[us]").item(), zone)
        elif isinstance(moment, date):
            return instant_of(moment.isoformat(), zone)
        else:
            raise ValueError
        if EARLIEST <= instant < LATEST:
            return instant
    except (ValueError, OverflowError, TypeError):
        pass
    raise Rejected(
        "malformed",
        f"the time {reprlib.repr(time)} is not ISO 8601, a datetime, or epoch seconds or "
        "milliseconds, between the years 1000 and 9000",
    )


def instants_of(times: list[Any], zone: tzinfo) -> Longs:
    """Parse many times as `instant_of` does, with `NEVER` for None. One type is the quickest."""
    kinds = set(map(type, times))
    with suppress(ValueError, OverflowError, TypeError):
        if kinds == {str} and {time[4:5] for time in times} == {"-"}:
            times, kinds = list(map(datetime.fromisoformat, times)), {datetime}
        # A mix of naive and aware raises TypeError.
        if kinds == {datetime} and not any(time.fold for time in times):
            epoch = _EPOCH if times[0].tzinfo else _EPOCH.replace(tzinfo=None)
            instants = np.array([(time - epoch) // _MICROSECOND for time in times], np.int64)
            if instants.min() >= EARLIEST + DAY and instants.max() < LATEST - DAY:
                return instants if epoch.tzinfo else instants_of_walls(instants, zone)
        elif kinds <= {int, float}:
            numbers = np.array(times, np.float64)
            if np.abs(numbers).max() < _MILLISECONDS_UNTIL:
                scale = np.where(np.abs(numbers) < _MILLISECONDS_FROM, SECOND, 1000)
                if (instants := np.rint(numbers * scale).astype(np.int64)).min() >= EARLIEST:
                    return instants
    return np.array([NEVER if time is None else instant_of(time, zone) for time in times])


def _parse(text: str) -> datetime | float:
    return float(text) if len(text) > 8 and text[:9].isdigit() else datetime.fromisoformat(text)


def now() -> int:
    return time_ns() // 1000


def datetime_of(instant: int, zone: tzinfo) -> datetime:
    """Return an instant as a datetime in `zone`."""
    return (_EPOCH + instant * _MICROSECOND).astimezone(zone)


def wall_of(instant: int, zone: tzinfo) -> int:
    """Return the wall time in `zone` at an instant."""
    return (datetime_of(instant, zone).replace(tzinfo=UTC) - _EPOCH) // _MICROSECOND


def instant_of_wall(wall: int, zone: tzinfo, fold: int = 0) -> int:
    """Return the instant of a wall time. If the clocks show it twice, `fold` says which."""
    return ((_EPOCH + wall * _MICROSECOND).replace(tzinfo=zone, fold=fold) - _EPOCH) // _MICROSECOND


def instants_of_walls(walls: Longs, zone: tzinfo) -> Longs:
    """Return the instants of many wall times, converting each distinct minute once."""
    if zone is UTC:
        return walls
    minutes, minute_of = np.unique(walls // MINUTE * MINUTE, return_inverse=True)
    shifts = np.array([instant_of_wall(wall, zone) - wall for wall in minutes.tolist()], np.int64)
    return walls + shifts[minute_of]


class BoundarySchedule:
    """Maps a boundary's index to the start and end of its window. Boundary 0 is at the origin."""

    def __init__(self, size: Span | None, step: Span, origin: int, zone: tzinfo) -> None:
        self._size, self._step, self._zone = size, step, zone
        self._origin = wall_of(origin, zone) if step.calendar else origin

    def end(self, index: int) -> int:
        nominal = self._origin + index * self._step.micros
        return first_instant_at(nominal, self._zone) if self._step.calendar else nominal

    def start(self, index: int) -> int:
        if self._size and self._size.calendar and self._step.calendar:
            wall = self._origin + index * self._step.micros - self._size.micros
            return first_instant_at(wall, self._zone)
        return subtract_span(self.end(index), self._size, self._zone)

    def first_after(self, instant: int) -> int:
        """Return the index of the first boundary that is later than `instant`."""
        position = wall_of(instant, self._zone) if self._step.calendar else instant
        index = (position - self._origin) // self._step.micros
        while self.end(index) <= instant:
            index += 1
        return index


def subtract_span(instant: int, span: Span | None, zone: tzinfo) -> int:
    """Return the instant that is `span` earlier. It never decreases as `instant` increases."""
    if span is None:
        return NEVER
    if not span.calendar:
        return instant - span.micros
    wall = wall_of(instant, zone)
    first = instant_of_wall(wall, zone)
    if first < instant:  # the clocks were put back, so stand still until they catch up
        wall += _offset_transition(first, instant, zone) - first
    return first_instant_at(wall - span.micros, zone)


def first_instant_at(wall: int, zone: tzinfo) -> int:
    """Return the instant when the zone's clocks first show `wall`, or jump past it."""
    instant, other = instant_of_wall(wall, zone), instant_of_wall(wall, zone, fold=1)
    return instant if instant <= other else _offset_transition(other, instant, zone)


def _offset_transition(before: int, after: int, zone: tzinfo) -> int:
    """Return the instant between `before` and `after` at which the zone's UTC offset changes."""
    offset = wall_of(after, zone) - after
    between = range(before, after)
    return before + bisect_left(between, True, key=lambda t: wall_of(t, zone) - t == offset)

"""Instants, spans of time and timezones.

An *instant* is a whole number of microseconds since 1970 in UTC. A *wall* time is what a zone's
clocks show, counted in the same way as if it were UTC.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from time import time_ns
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from ruletide.model.arrays import Longs
from ruletide.model.errors import OptionError
from ruletide.model.option_text import Option, OptionText

SECOND = 1_000_000
MINUTE, HOUR, DAY = 60 * SECOND, 3600 * SECOND, 86_400 * SECOND
WEEK = 7 * DAY
#: Before and after every instant. They fit in an int64, with room to add a span.
NEVER, FOREVER = -(1 << 62), 1 << 62

MICROSECOND = timedelta(microseconds=1)
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
EARLIEST = (datetime(1000, 1, 1, tzinfo=UTC) - EPOCH) // MICROSECOND
LATEST = (datetime(9000, 1, 1, tzinfo=UTC) - EPOCH) // MICROSECOND
_MAX_SPAN = 100 * 366 * DAY
_UNITS = {
    "us": 1,
    "ms": SECOND // 1000,
    "s": SECOND,
    "m": MINUTE,
    "h": HOUR,
    "d": DAY,
    "w": WEEK,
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
        span = Span(value // MICROSECOND, calendar=value // MICROSECOND % DAY == 0)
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


def are_apart(first: int, second: int, span: int) -> bool:
    """Return whether two times are both known, and are `span` or more apart."""
    return abs(first - second) >= span and first != NEVER and second != NEVER


def now() -> int:
    return time_ns() // 1000


def datetime_of(instant: int, zone: tzinfo) -> datetime:
    """Return an instant as a datetime in `zone`."""
    return (EPOCH + instant * MICROSECOND).astimezone(zone)


def wall_of(instant: int, zone: tzinfo) -> int:
    """Return the wall time in `zone` at an instant."""
    return (datetime_of(instant, zone).replace(tzinfo=UTC) - EPOCH) // MICROSECOND


def instant_of_wall(wall: int, zone: tzinfo, fold: int = 0) -> int:
    """Return the instant of a wall time. If the clocks show it twice, `fold` says which."""
    return ((EPOCH + wall * MICROSECOND).replace(tzinfo=zone, fold=fold) - EPOCH) // MICROSECOND


def instants_of_walls(walls: Longs, zone: tzinfo) -> Longs:
    """Return the instants of many wall times."""
    return _convert_each_minute(instant_of_wall, walls, zone)


def walls_of(instants: Longs, zone: tzinfo) -> Longs:
    """Return the wall times in `zone` at many instants."""
    return _convert_each_minute(wall_of, instants, zone)


def _convert_each_minute(
    convert: Callable[[int, tzinfo], int], times: Longs, zone: tzinfo
) -> Longs:
    if zone is UTC:
        return times
    minutes, minute_of = np.unique(times // MINUTE * MINUTE, return_inverse=True)
    shifts = np.array([convert(minute, zone) - minute for minute in minutes.tolist()], np.int64)
    return times + shifts[minute_of]


def zone_of(given: str | tzinfo | None) -> tzinfo:
    """Return a timezone, rebuilt from its name so that it can be saved by name."""
    name = "UTC" if given is None else str(given)
    try:
        if name.startswith(("UTC+", "UTC-")):
            return timezone(datetime.strptime(name, "UTC%z").utcoffset() or timedelta())
        return UTC if name == "UTC" else ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        raise OptionError(
            f"there is no timezone {name!r}; use a name such as 'Europe/London' or 'UTC+05:30'"
        ) from None

"""Instants, as whole microseconds since 1970 in UTC, and spans of time."""

from __future__ import annotations

import re
import reprlib
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, tzinfo
from numbers import Real
from time import time_ns
from typing import Any, NamedTuple

import numpy as np

from ruletide.model.arrays import Longs
from ruletide.model.errors import OptionError, Rejected

SECOND = 1_000_000
MINUTE, HOUR, DAY = 60 * SECOND, 3600 * SECOND, 86_400 * SECOND
#: Before and after every instant. They fit in an int64, with room to add a span.
NEVER, FOREVER = -(1 << 62), 1 << 62

_TICK = timedelta(microseconds=1)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
EARLIEST, LATEST = ((datetime(year, 1, 1, tzinfo=UTC) - _EPOCH) // _TICK for year in (1000, 9000))
#: An epoch time this large is in milliseconds: as seconds it would be after the year 5000. From the
#: second on it is refused, as it is more likely in a finer unit, or a date written without dashes.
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
_PART = re.compile(r"(\d{1,18})\s*(us|ms|[smhdw])\s*")


class Span(NamedTuple):
    """A length of time. If it is in `calendar` days, a change of the clocks stretches it."""

    micros: int
    calendar: bool

    def __str__(self) -> str:
        units = ["d"] if self.calendar else ["h", "m", "s", "ms", "us"]
        unit = next(unit for unit in units if self.micros % _UNITS[unit] == 0)
        return f"{self.micros // _UNITS[unit]}{unit}"


def span_of(value: str | timedelta, name: str) -> Span:
    """Read `"15m"`, `"1h30m"` or `"7d"`. A timedelta of whole days is calendar days."""
    if isinstance(value, timedelta):
        span = Span(value // _TICK, calendar=value // _TICK % DAY == 0)
    elif isinstance(value, str) and value.strip() and not _PART.sub("", value.strip()):
        parts = _PART.findall(value)
        in_days = {unit in "dw" for _, unit in parts}
        if len(in_days) > 1:
            raise OptionError(
                f"{name} {value!r} mixes calendar days with elapsed time; use one, as in '36h'"
            )
        span = Span(sum(int(number) * _UNITS[unit] for number, unit in parts), in_days.pop())
    else:
        raise OptionError(
            f"{name} can't be {value!r}; a span is a whole number of "
            f"{', '.join(_UNITS)}, such as '15m' or '7d'"
        )
    if not 0 <= span.micros <= _MAX_SPAN:
        raise OptionError(f"{name} can't be negative or over a hundred years: {value!r}")
    return span


def instant_of(time: object, zone: tzinfo) -> int:
    """Read an event's time. One with no zone is read in `zone`."""
    try:
        moment = _parse(time) if isinstance(time, str) else time
        if isinstance(moment, datetime):
            aware = moment if moment.tzinfo else moment.replace(tzinfo=zone)
            instant = (aware - _EPOCH) // _TICK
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
    """`instant_of` for each, and `NEVER` for None. Times that are all of one form go as arrays."""
    kinds = set(map(type, times))
    with suppress(ValueError, OverflowError, TypeError):
        if kinds == {str} and {time[4:5] for time in times} == {"-"}:
            times, kinds = list(map(datetime.fromisoformat, times)), {datetime}
        # A mix of naive and aware raises TypeError.
        if kinds == {datetime} and not any(time.fold for time in times):
            epoch = _EPOCH if times[0].tzinfo else _EPOCH.replace(tzinfo=None)
            found = np.array([(time - epoch) // _TICK for time in times], np.int64)
            if found.min() >= EARLIEST + DAY and found.max() < LATEST - DAY:
                return found if epoch.tzinfo else instants_at(found, zone)
        elif kinds <= {int, float}:
            numbers = np.array(times, np.float64)
            if np.abs(numbers).max() < _MILLISECONDS_UNTIL:
                scale = np.where(np.abs(numbers) < _MILLISECONDS_FROM, SECOND, 1000)
                if (found := np.rint(numbers * scale).astype(np.int64)).min() >= EARLIEST:
                    return found
    return np.array([NEVER if time is None else instant_of(time, zone) for time in times])


def _parse(text: str) -> datetime | float:
    return float(text) if len(text) > 8 and text[:9].isdigit() else datetime.fromisoformat(text)


def now() -> int:
    return time_ns() // 1000


def moment_of(instant: int, zone: tzinfo) -> datetime:
    return (_EPOCH + instant * _TICK).astimezone(zone)


def wall_of(instant: int, zone: tzinfo) -> int:
    """What the zone's clocks show at an instant, counted as if it were UTC."""
    return (moment_of(instant, zone).replace(tzinfo=UTC) - _EPOCH) // _TICK


def instant_at(wall: int, zone: tzinfo, fold: int = 0) -> int:
    """The reverse. Where the clocks show that time twice, `fold` says which."""
    return ((_EPOCH + wall * _TICK).replace(tzinfo=zone, fold=fold) - _EPOCH) // _TICK


def instants_at(walls: Longs, zone: tzinfo) -> Longs:
    if zone is UTC:
        return walls
    minutes, which = np.unique(walls // MINUTE * MINUTE, return_inverse=True)
    shifts = np.array([instant_at(wall, zone) - wall for wall in minutes.tolist()], np.int64)
    return walls + shifts[which]

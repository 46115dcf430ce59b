"""The one table of the ways in which times are written, for files, messages and `Miner.add`."""

from __future__ import annotations

import re
import reprlib
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta, tzinfo
from functools import lru_cache
from itertools import repeat
from numbers import Real
from operator import attrgetter, itemgetter, sub
from typing import Any, NamedTuple, get_args

import numpy as np

from ruletide.ingest.mapping import DateOrder
from ruletide.model.arrays import Bools, Longs
from ruletide.model.errors import Rejected
from ruletide.model.times import (
    DAY,
    EARLIEST,
    EPOCH,
    HOUR,
    LATEST,
    MICROSECOND,
    MINUTE,
    NEVER,
    SECOND,
    instant_of_wall,
    instants_of_walls,
    now,
)

DATE_ORDERS: tuple[DateOrder, ...] = get_args(DateOrder)
MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)

#: A time in microseconds for each of `DATE_ORDERS`, or `NEVER`, and then whether it has a zone.
_Parsed = tuple[int, int, int, bool]
_UNREADABLE: _Parsed = NEVER, NEVER, NEVER, False

_WALL_EPOCH = EPOCH.replace(tzinfo=None)
#: An epoch time from 10**11 on is in milliseconds: as seconds it would be after the year 5000. From
#: 10**13 on it is refused, as it is more likely in a finer unit.
_MILLISECONDS_FROM, _MILLISECONDS_UNTIL = 10**11, 10**13
#: The day number of 1970-01-01 in a spreadsheet.
_SPREADSHEET_EPOCH = 25569
#: The 5th and 14th characters tell ISO 8601 from 2026-03-14 15.30, which Python would misread.
_iso_marks, _ISO_MARKS = itemgetter(slice(4, 14, 9)), {"-:", "-"}
#: A time as both NumPy and Python read it, and then its zone.
_USUAL_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?(|Z|[-+]\d\d:\d\d)")
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_COMPACT = re.compile(r"((?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d)((?:\d\d){0,3})")
_NUMBER = re.compile(r"\d+([.,]\d+)?(e\+?\d+)?")
_CLOCK = r"(\d\d?[:.]\d\d(?:[:.]\d\d(?:[.,]\d+)?)?|\d{6}) ?([ap]m)?"
_WRITTEN = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(\d{8}|[a-z\d]+[-/., ]+[a-z\d]+[-/., ]+\d+)\.?"
    rf"(?:(?:t|,? |,? at ){_CLOCK} ?(z|utc|gmt)? ?(?:([-+])(\d\d)(?::?(\d\d))?)?)?"
)
_MONTH_NUMBERS = {"sept": 9} | {
    name: number
    for number, month in enumerate(MONTHS, 1)
    for name in (month.lower(), month[:3].lower())
}


class ParsedTimes(NamedTuple):
    """Some times as microseconds: instants where they are `zoned`, and otherwise wall times.

    `readings` has them in each order of day, month and year, with `NEVER` for one that is no time.
    """

    readings: dict[DateOrder, Longs]
    zoned: Bools


def parse_times(values: Sequence[Any]) -> ParsedTimes:
    """Parse the cells of a column: texts, datetimes, or numbers that the source types as such."""
    if (uniform := _parse_uniform(values)) and not _may_be_compact(values, uniform[0]):
        micros, zoned = uniform
        return ParsedTimes(dict.fromkeys(DATE_ORDERS, micros), np.full(len(micros), zoned))
    parsed = np.array([_parse_cell(value) for value in values], np.int64).reshape(-1, 4)
    return ParsedTimes(dict(zip(DATE_ORDERS, parsed.T, strict=False)), parsed[:, 3] > 0)


def parse_clocks(values: Sequence[Any]) -> tuple[Longs, Bools]:
    """Return times of day as microseconds since midnight, or `NEVER`, and whether each is zoned."""
    readings, zoned = parse_times([f"{_WALL_EPOCH.date()} {value}" for value in values])
    return readings["ymd"], zoned


def has_date(value: Any) -> bool:
    """Return whether a cell is a date, with or without a time of day."""
    return _parse_cell(value) != _UNREADABLE


def has_clock(value: Any) -> bool:
    """Return whether a cell has a time of day, with or without a date."""
    *readings, zoned = _parse_cell(value)
    if max(readings) == NEVER:
        return bool(re.match(_CLOCK, _simplified(str(value))))
    return zoned or max(readings) % DAY > 0 or ":" in str(value)


def instant_of(time: object, zone: tzinfo) -> int:
    """Parse an event's time, in `zone` if it names none. Raises `Rejected` if it is not a time."""
    if isinstance(time, str) and _iso_marks(time) in _ISO_MARKS:
        try:  # noqa: SIM105  (`suppress` would take as long as the parsing)
            time = datetime.fromisoformat(time)
        except ValueError:
            pass
    if type(time) is datetime:
        aware = time if time.tzinfo else time.replace(tzinfo=zone)
        if EARLIEST <= (instant := (aware - EPOCH) // MICROSECOND) < LATEST:
            return instant
    elif (type(time) is int or type(time) is float) and (instant := _epoch_micros(time)) != NEVER:
        return instant
    *readings, zoned = _parse(time)
    found = set(readings) - {NEVER}
    if len(found) == 1:
        fold = getattr(time, "fold", 0)
        return found.pop() if zoned else instant_of_wall(found.pop(), zone, fold)
    problem = "could be in several orders of day, month and year; write it as ISO 8601"
    if not found:
        problem = (
            "is not ISO 8601, a datetime, or epoch seconds or milliseconds, between the years 1000 "
            "and 9000"
        )
    raise Rejected("malformed", f"the time {reprlib.repr(time)} {problem}")


def instants_of(times: list[Any], zone: tzinfo) -> Longs:
    """Parse many times as `instant_of` does, with `NEVER` for None. One type is the quickest."""
    if uniform := _parse_uniform(times):
        micros, zoned = uniform
        return micros if zoned else instants_of_walls(micros, zone)
    return np.array([NEVER if time is None else instant_of(time, zone) for time in times])


def _parse_uniform(values: Sequence[Any]) -> tuple[Longs, bool] | None:
    """Parse ISO 8601 texts, datetimes or epoch times at once, or return None for any mixture."""
    kinds = set(map(type, values))
    with suppress(ValueError, OverflowError, TypeError):
        if kinds == {str} and (parsed := _parse_like_first(values)):
            return parsed
        if kinds == {str} and set(map(_iso_marks, values)) <= _ISO_MARKS:
            values = list(map(datetime.fromisoformat, values))
        elif kinds and kinds <= {int, float}:
            numbers = np.array(values, np.float64)
            if not np.abs(numbers).max() < _MILLISECONDS_UNTIL:
                return None
            scale = np.where(np.abs(numbers) < _MILLISECONDS_FROM, SECOND, 1000)
            micros = np.rint(numbers * scale).astype(np.int64)
            return (micros, True) if micros.min() >= EARLIEST else None
        elif kinds != {datetime} or any(map(attrgetter("fold"), values)):
            return None
        # A mixture of naive and aware raises TypeError.
        zoned = values[0].tzinfo is not None
        spans = map(sub, values, repeat(EPOCH if zoned else _WALL_EPOCH))
        seconds = np.fromiter(map(timedelta.total_seconds, spans), np.float64, len(values))
        if np.abs(seconds).max() < 2**32:  # so that a float holds every microsecond
            whole = np.floor(seconds)
            parts = np.rint((seconds - whole) * SECOND)
            return whole.astype(np.int64) * SECOND + parts.astype(np.int64), zoned
    return None


def _parse_like_first(texts: Sequence[str]) -> tuple[Longs, bool] | None:
    """Parse ISO 8601 texts that have one layout and one zone. NumPy is several times as quick."""
    if not (first := _USUAL_ISO.fullmatch(texts[0])):
        return None
    zone, lines = first[1], "\n".join([*texts, ""]).encode()
    layouts = lines.translate(_DIGITS_TO_ZERO)
    if layouts != layouts[: len(texts[0]) + 1] * len(texts):
        return None
    if zone and lines.count(f"{zone}\n".encode()) < len(texts):
        return None
    walls = [text[: -len(zone)] for text in texts] if zone else texts
    offset = datetime.fromisoformat(texts[0]).utcoffset() or timedelta()
    micros = np.array(walls, "datetime64[us]").view(np.int64) - offset // MICROSECOND
    return (micros, bool(zone)) if EARLIEST <= micros.min() <= micros.max() < LATEST else None


def _may_be_compact(values: Sequence[Any], micros: Longs) -> bool:
    """Return whether numbers that were read as epoch times may be dates, such as 20260314."""
    if not isinstance(values[0], int | float):
        return False
    return bool(micros.min() < 10 * 365 * DAY or micros.max() > now() + 365 * DAY)


def _parse_cell(value: Any) -> _Parsed:
    is_compact = type(value) is int and (as_text := _parse_compact(str(value))) != _UNREADABLE
    return as_text if is_compact else _parse(value)


def _parse(value: Any) -> _Parsed:
    with suppress(ValueError, OverflowError, TypeError):
        if isinstance(value, str):
            return _parse_text(value)
        if isinstance(value, datetime):
            epoch = EPOCH if value.tzinfo else _WALL_EPOCH
            return _in_any_order((value - epoch) // MICROSECOND, bool(value.tzinfo))
        if isinstance(value, Real) and not isinstance(value, bool):
            return _in_any_order(_epoch_micros(float(value)))
        if isinstance(value, np.datetime64):
            return _parse(value.astype("datetime64[us]").item())
        if isinstance(value, date):
            return _parse_text(value.isoformat())
    return _UNREADABLE


def _parse_text(cell: str) -> _Parsed:
    text = _simplified(cell)
    if _NUMBER.fullmatch(text):
        return _parse_compact(text) if _is_compact(text) else _parse_number(text)
    if not (written := _WRITTEN.fullmatch(text)):
        return _parse(datetime.fromisoformat(cell.strip()))  # its rarer forms, such as weeks
    day, clock, half, utc, sign, hours, minutes = written.groups()
    offset = _parse_clock(clock, half) if clock else 0
    if sign:
        offset -= int(f"{sign}1") * (int(hours) * HOUR + int(minutes or 0) * MINUTE)
    dmy, mdy, ymd = (NEVER if start == NEVER else start + offset for start in _parse_day(day))
    return dmy, mdy, ymd, bool(utc or sign)


def _simplified(text: str) -> str:
    """Return a text in lower case with single spaces, and `p. m.` as `pm`."""
    text = " ".join(text.lower().split())
    return re.sub(r"([ap])\. ?m\.?", r"\1m", text) if "m" in text else text


def _is_compact(text: str) -> bool:
    """Return whether digits are a date. 2026031415 is an hour of 2026, and not a second of 2034."""
    is_past_epoch_time = len(text) == 10 and text.isdigit() and int(text) * SECOND < now() + DAY
    return bool(_COMPACT.fullmatch(text)) and not is_past_epoch_time


def _parse_compact(text: str) -> _Parsed:
    return _parse(f"{text[:8]}t{text[8:]:0<6}") if _is_compact(text) else _UNREADABLE


def _parse_number(text: str) -> _Parsed:
    """Parse a number in a text: a spreadsheet's day number, or an epoch time of our age."""
    number = float(text.replace(",", "."))
    if 2e4 <= number <= 8e4:
        return _in_any_order(round((number - _SPREADSHEET_EPOCH) * DAY / SECOND) * SECOND, False)
    is_of_our_age = 1e8 <= number <= 1e10 or number >= 5e11
    return _in_any_order(_epoch_micros(number)) if is_of_our_age else _UNREADABLE


def _epoch_micros(number: float) -> int:
    """Return the instant of epoch seconds or milliseconds, or `NEVER` if it is out of range."""
    if not EARLIEST / 1000 <= number < _MILLISECONDS_UNTIL:
        return NEVER
    micros = round(float(number) * (SECOND if abs(number) < _MILLISECONDS_FROM else 1000))
    return micros if micros >= EARLIEST else NEVER


def _in_any_order(micros: int, zoned: bool = True) -> _Parsed:
    return (micros, micros, micros, zoned) if EARLIEST <= micros < LATEST else _UNREADABLE


@lru_cache(maxsize=4096)
def _parse_day(text: str) -> tuple[int, ...]:
    """Return when a date starts in each of `DATE_ORDERS`, or `NEVER` where it is no date."""
    parts = re.split("[-/., ]+", re.sub(r"(?<=\d)(st|nd|rd|th)", "", text))
    first, second, third = parts if len(parts) == 3 else (text[:4], text[4:6], text[6:])
    if len(first) == 4 and first.isdigit():
        return (_start_of_day(first, second, third),) * 3
    if first.isalpha() or second.isalpha():
        month, day = (first, second) if first.isalpha() else (second, first)
        return (_start_of_day(third, month, day),) * 3
    year_first = _start_of_day(first, second, third)
    return _start_of_day(third, second, first), _start_of_day(third, first, second), year_first


def _start_of_day(year: str, month: str, day: str) -> int:
    with suppress(ValueError, OverflowError):
        full_year = int(year) + (0 if len(year) != 2 else 2000 if year < "69" else 1900)
        start = datetime(full_year, _MONTH_NUMBERS.get(month) or int(month), int(day))
        return _in_any_order((start - _WALL_EPOCH) // MICROSECOND)[0]
    return NEVER


@lru_cache(maxsize=4096)
def _parse_clock(text: str, half: str | None) -> int:
    """Return the microseconds since midnight. Raises `ValueError` for a time such as 25:00."""
    parts = [text[:2], text[2:4], text[4:]] if text.isdigit() else re.split("[:.,]", text)
    hour, minute, second = map(int, [*parts, "0"][:3])
    if hour > (12 if half else 23) or minute > 59 or second > 59:
        raise ValueError(text)
    hour = hour % 12 + 12 * (half == "pm") if half else hour
    fraction = int(f"{parts[3]:0<6.6}") if parts[3:] else 0
    return hour * HOUR + minute * MINUTE + second * SECOND + fraction

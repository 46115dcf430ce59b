"""When each sale happened: which column says so, what it says, and the tags that follow."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime, timedelta
from typing import Any, NamedTuple

import numpy as np

from ruletide.ingest.cell_kinds import DATE
from ruletide.ingest.field_names import OTHER_DATE, name_matches, names_for_role
from ruletide.ingest.lines import EncodedColumn, Lines
from ruletide.ingest.mapping import relative_name
from ruletide.ingest.times import (
    DATE_ORDERS,
    MONTHS,
    has_clock,
    has_date,
    parse_clocks,
    parse_times,
)
from ruletide.model.arrays import Bools, Longs
from ruletide.model.name_matching import fold
from ruletide.model.option_text import OptionText
from ruletide.model.times import DAY, HOUR, NEVER

_WEEKDAYS = "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"
_DAYPARTS = ["night"] * 5 + ["morning"] * 7 + ["afternoon"] * 5 + ["evening"] * 5 + ["night"] * 2
#: The tags that a time gives, if no column has their name.
TIME_TAGS: dict[str, Callable[[datetime], str]] = {
    "hour": lambda time: f"{time.hour:02}",
    "daypart": lambda time: _DAYPARTS[time.hour],
    "weekday": lambda time: _WEEKDAYS[time.weekday()],
    "month": lambda time: MONTHS[time.month - 1],
}
#: Those that a date alone can't give.
CLOCK_TAGS = {"hour", "daypart"}

_WRITTEN_DATE = re.compile(rf"([^\W\d]{{3,9}},? )?({DATE})(?![-/.]?\d)")
# Digits such as 20260314 or 1773502200 may be an id, unless the column is named for a time.
_DIGITS_DATE = re.compile(r"\d{8}")
_NAMED_FOR_TIME = ".*(date|day|datum|time|timestamp|edat|paidat|created|opened|closed|placed)|ts"
# Such a day runs past midnight, so a time of day can't be added to it.
_BUSINESS_DAY = ".*(business|trading|report|fiscal|shift|buchung|geschaft).*"
#: A code such as 1-1-1001 is a date too, but not of a sale.
_SALES_FROM, _SALES_UNTIL = 10 * 365 * DAY, 130 * 365 * DAY


class EvidentTime(NamedTuple):
    """The column, or the date and time columns, that may say when sales happened."""

    names: tuple[str, ...] = ()
    has_clock: bool = False
    #: Whether no other column would do as well.
    is_clear: bool = False

    def will_do(self, is_timed: bool, tags: Sequence[str]) -> bool:
        """Return whether it may be used unasked, for a window of time and some time tags.

        A date alone would put a day's sales in one hour.
        """
        needs_clock = is_timed or not CLOCK_TAGS.isdisjoint(map(fold, tags))
        return self.is_clear and (self.has_clock or not needs_clock)


def evident_time(samples: Mapping[str, Sequence[Any]], item: str | None) -> EvidentTime:
    """Find the time among columns, given by name with a few of their filled cells.

    Where none has a usual name, any column of dates will do to tell ids apart, but is not clear.
    """
    names = [name for name in samples if names_for_role("time", [relative_name(name, item)])]
    dated = [name for name in names if any(map(has_date, samples[name]))]
    clocked = [name for name in names if any(map(has_clock, samples[name]))]
    clocks = [name for name in clocked if name not in dated]
    if not dated:
        return _unusual_time(samples, item, clocks)
    if len(dated) == len(clocks) == 1:
        return EvidentTime((dated[0], clocks[0]), has_clock=True, is_clear=True)
    if "time" in dated:  # an event's own field
        return EvidentTime(("time",), has_clock=True, is_clear=True)
    found = [name for name in dated if name in clocked] or dated
    return EvidentTime((found[0],), found[0] in clocked, len(found) == 1)


def _unusual_time(
    samples: Mapping[str, Sequence[Any]], item: str | None, clocks: list[str]
) -> EvidentTime:
    dated = [name for name, cells in samples.items() if _may_date_sales(name, cells, item)]
    for name in dated:
        if any(map(has_clock, samples[name])):
            return EvidentTime((name,), has_clock=True)
    if dated and len(clocks) == 1 and not name_matches(dated[0], _BUSINESS_DAY):
        return EvidentTime((dated[0], clocks[0]), has_clock=True)
    return EvidentTime(tuple(dated[:1]))


def _may_date_sales(name: str, cells: Sequence[Any], item: str | None) -> bool:
    """Return whether most of a column's cells are dates, and its name allows them to be sales'."""
    texts = [cell.isoformat() if isinstance(cell, date) else str(cell).strip() for cell in cells]
    dates = list(filter(_WRITTEN_DATE.match, texts))
    if not dates and any(map(_DIGITS_DATE.match, texts)) and name_matches(name, _NAMED_FOR_TIME):
        dates = list(filter(_DIGITS_DATE.match, texts))
    if not dates or name_matches(relative_name(name, item), OTHER_DATE):
        return False
    readings = np.array([*parse_times(dates).readings.values()])
    is_recent = ((readings >= _SALES_FROM) & (readings < _SALES_UNTIL)).any(axis=0)
    return bool(is_recent.sum() > 0.8 * len(texts))


def read_times(
    lines: Lines,
    columns: Sequence[EncodedColumn],
    is_used: Bools,
    refuse: Callable[[Bools, str], None] | None,
) -> tuple[Longs, Bools]:
    """Return the time in each cell of a column, or of a date and a time column, and if it is zoned.

    A cell that is not used, or is no time, gives `NEVER`. Unless the options give the order of day,
    month and year, the used cells settle it. `refuse` gets a mask of those that are no time, or
    that could be two. With None, the first order that fits is taken.
    """
    dates, typed = columns[0], lines.options.date_order
    readings, zoned = parse_times(dates.values)
    differs = (readings["dmy"] != readings["mdy"]) | (readings["dmy"] != readings["ymd"])
    has_order = lines.readers.any(differs[dates.codes] & is_used)
    orders = [typed] if typed else DATE_ORDERS if has_order else DATE_ORDERS[:1]
    times, zoned = {order: readings[order][dates.codes] for order in orders}, zoned[dates.codes]
    for clocks in columns[1:]:
        offsets, zoned = parse_clocks(clocks.values)
        offsets, zoned = offsets[clocks.codes], zoned[clocks.codes]
        for order, days in times.items():
            # A date that was stored as a timestamp has a midnight of its own.
            is_time = (days != NEVER) & (offsets != NEVER)
            times[order] = np.where(is_time, days // DAY * DAY + offsets, NEVER)

    failures = {order: is_used & (times[order] == NEVER) for order in orders}
    best, *rivals = lines.best_readings("date_order", failures)
    if refuse:
        in_order = f" in the order {best}" if has_order else ""
        refuse(failures[best], f"is not a date{in_order}. Write it like 2026-03-14 09:30:00.")
        for other in rivals:
            problem = "could be in the order {} or {}. Say which, as in {date_order}."
            is_doubtful = is_used & (times[other] != times[best])
            refuse(is_doubtful, OptionText(problem, best, other, date_order=best))
        if has_order and not typed:
            lines.report.guessed["date_order"] = best
    return np.where(is_used, times[best], NEVER), zoned


def time_tags_among(tags: Sequence[str], names: Sequence[str]) -> list[str]:
    """Return those of `tags` that come from the time. A real column of that name wins."""
    columns = set(map(fold, names))
    return [tag for tag in tags if fold(tag) in TIME_TAGS and fold(tag) not in columns]


def time_tag_column(tag: str, walls: Longs) -> EncodedColumn:
    """Return the value of a time tag for each of some wall times."""
    hours, codes = np.unique(walls // HOUR, return_inverse=True)
    times = (datetime(1970, 1, 1) + timedelta(hours=hour) for hour in hours.tolist())
    return EncodedColumn(list(map(TIME_TAGS[fold(tag)], times)), codes)

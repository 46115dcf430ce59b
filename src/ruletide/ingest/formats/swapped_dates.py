"""Finding the dates of a sheet whose day and month a spreadsheet swapped.

A spreadsheet that expects the month first takes 05/01/2026 for 1 May, and leaves 13/01/2026 as
text. So in such a column every date has a day up to 12, and every text a day above.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date
from typing import Any, NamedTuple

from ruletide.ingest.mapping import DateOrder
from ruletide.ingest.table import plural
from ruletide.model.option_text import OptionText

_TYPED_DATE = re.compile(r"\s*(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)\b")


class SwappedDates(NamedTuple):
    """A `column` whose texts are dates in that `order`, and an `example` of its other dates.

    The swap `is_likely` if undoing it does not spread the column's dates further apart.
    """

    column: int
    order: DateOrder
    example: date
    is_likely: bool

    @property
    def problem(self) -> OptionText:
        problem = OptionText(
            "every date cell has a day up to 12, and every text date one above, so a spreadsheet "
            "may have swapped day and month: {} may be {}. ",
            *(f"{day.day} {day:%B %Y}" for day in (self.example, _swap(self.example))),
        )
        if not self.is_likely:
            return problem + "Make the column all dates, or all text."
        return problem + OptionText("To swap them back, use {date_order}.", date_order=self.order)

    def mend(self, rows: list[list[Any]], name: str) -> str:
        """Swap the column's dates back, and return a note that says so."""
        dated = [row for row in rows if isinstance(row[self.column], date)]
        for row in dated:
            row[self.column] = _swap(row[self.column])
        return f"Swapped back the day and month of {plural(len(dated), 'date cell')} in {name}."


def find_swapped_dates(rows: list[list[Any]]) -> Iterator[SwappedDates]:
    """Yield each column in which only the dates that could be misread became date cells."""
    for column, cells in enumerate(zip(*rows, strict=True)):
        if not any(issubclass(kind, date) for kind in set(map(type, cells))):
            continue
        days = [date.fromordinal(each.toordinal()) for each in set(cells) if isinstance(each, date)]
        example = min((day for day in days if day.day != day.month), default=None)
        if example is None or any(day.day > 12 for day in days):
            continue
        for order in "dmy", "mdy":
            if typed := _text_dates(cells, order):
                as_they_are, swapped = [*typed, *days], [*typed, *map(_swap, days)]
                is_likely = max(swapped) - min(swapped) <= max(as_they_are) - min(as_they_are)
                yield SwappedDates(column, order, example, is_likely)


def _text_dates(cells: Sequence[Any], order: DateOrder) -> list[date]:
    """Return the dates that are text, if in that order each has a day above 12; or else none."""
    found = []
    for text in filter(None, (_TYPED_DATE.match(c) for c in set(cells) if isinstance(c, str))):
        first, second, year = map(int, text.groups())
        day, month = (first, second) if order == "dmy" else (second, first)
        if day <= 12:
            return []
        with suppress(ValueError):  # reading it as a time will name its line
            found.append(date(year + 2000 * (year < 100), month, day))
    return found


def _swap(day: date) -> date:
    return day.replace(month=day.day, day=day.month)

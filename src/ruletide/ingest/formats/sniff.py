"""What the first rows of a CSV file say about its separator and its header."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from statistics import mode
from typing import NamedTuple, TextIO

from ruletide.ingest.grid import SAMPLE_ROWS
from ruletide.ingest.names import fold, numbered, roles_suggested
from ruletide.ingest.options import ReadOptions, flags
from ruletide.model.errors import InputError

_SEPARATORS = ",;\t|"
_TITLE_ROWS = 30


class Record(NamedTuple):
    """A row, the line that it starts on, and how many rows came before it, blank ones too."""

    position: int
    line: int
    cells: list[str]

    @property
    def width(self) -> int:
        """The number of cells, less any padding at the end."""
        return next((i for i in range(len(self.cells), 0, -1) if self.cells[i - 1]), 0)


def records(file: TextIO, separator: str) -> Iterator[Record]:
    """Rows by Python's lenient parser: for samples and messages, never for the data."""
    reader = csv.reader(file, delimiter=separator, skipinitialspace=separator != " ")
    line = 1
    with suppress(csv.Error):
        for position, cells in enumerate(reader):
            yield Record(position, line, [cell.strip() for cell in cells])
            line = reader.line_num + 1


def sample(head: str, separator: str) -> list[Record]:
    rows = islice(records(io.StringIO(head), separator), SAMPLE_ROWS)
    return [row for row in rows if row.width and not re.match("sep=.?$", row.cells[0])]


def find_separator(name: str, head: str, options: ReadOptions) -> str:
    if declared := re.match(r'"?sep=(.)', head):
        return declared[1]
    lines = re.sub(r'"[^"]*"', "", head).split("\n")[:SAMPLE_ROWS]
    present = [mark for mark in _SEPARATORS if any(mark in line for line in lines)]
    if len(present) <= 1:
        return present[0] if present else ","
    # The others may be part of the items, or decimal commas. One split should make sense.
    samples = {mark: sample(head, mark) for mark in present}
    named = [mark for mark, rows in samples.items() if _is_split(named_header(rows, options))]
    even = [mark for mark, rows in samples.items() if _is_even(rows)]
    ragged = [mark for mark, rows in samples.items() if looks_ragged(rows)]
    for found in (named, even, ragged):
        if len(found) == 1:
            return found[0]
    raise InputError(
        f"{name}: the fields could be separated by {' or '.join(map(repr, present))}. "
        f"Say which, as in {flags(separator=present[0])}."
    )


def named_header(rows: list[Record], options: ReadOptions) -> Record | None:
    """The row near the top that best matches the user's column names and the usual ones."""
    wanted = set(map(fold, options.columns))

    def evidence(row: Record) -> int:
        usual = len(roles_suggested(row.cells)) + 2 * _numbers_columns(row, rows)
        # One usual name alone may be an item or a title: a "Date" is also a fruit.
        return 2 * len(wanted.intersection(map(fold, row.cells))) + (usual if usual > 1 else 0)

    best = max(rows[:_TITLE_ROWS], key=evidence, default=None)
    return best if best and evidence(best) else None


def first_full_row(rows: list[Record]) -> Record:
    """The header of a table whose column names tell nothing: titles are narrower than it."""
    usual = mode(row.width for row in reversed(rows))
    return next(row for row in rows if row.width >= usual)


def is_heading(row: Record) -> bool:
    """Whether the row only says what follows, as `Items` does above baskets."""
    return row.width == 1 and bool(
        re.fullmatch("(item|product|basket|transaction)s?", fold(row.cells[0]))
    )


def first_row_recurs(rows: list[Record]) -> bool:
    first = set(map(fold, rows[0].cells)) - {""}
    return any(fold(cell) in first for row in rows[1:] for cell in row.cells)


def looks_ragged(rows: list[Record]) -> bool:
    """Whether these are baskets with no header.

    In a table a value keeps to its column, and the header is as wide as any row and never
    recurs. Among baskets the same item turns up in any place.
    """
    baskets = [[fold(cell) for cell in row.cells[: row.width]] for row in rows]
    places = defaultdict(set)
    for basket in baskets:
        for place, item in enumerate(basket):
            places[item].add(place)
    if not places or "" in places:
        return False
    # Small numbers are shared by the ids, quantities and flags of any table.
    words = [item for item in places if not item.isdigit()]
    wander = sum(len(places[item]) > 1 for item in words or places) > len(words or places) / 20
    recurs = first_row_recurs(rows)
    widths = Counter(map(len, baskets))
    uneven = max(widths.values()) < 0.8 * len(baskets)
    if words and recurs:
        return wander
    return wander and uneven and (recurs or len(baskets[0]) < max(widths))


def _numbers_columns(row: Record, rows: list[Record]) -> bool:
    """Whether the row is a header like `Item 1, Item 2`, and not a basket of items so called."""
    names = numbered(row.cells)
    if not names:
        return False
    # The first column may be an index.
    others = {cell for other in rows if other is not row for cell in other.cells[1:]}
    return others.isdisjoint(names) and not (names[0] == "0" and any(map(str.isdigit, others)))


def _is_split(header: Record | None) -> bool:
    return header is not None and header.width > 1


def _is_even(rows: list[Record]) -> bool:
    widths = {len(row.cells) for row in rows}
    return len(widths) == 1 and widths != {1}

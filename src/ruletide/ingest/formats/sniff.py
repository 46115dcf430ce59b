"""Guessing a CSV file's separator, title and header from its first rows."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice, pairwise, zip_longest
from statistics import mode
from typing import NamedTuple, TextIO

from ruletide.ingest import cell_kinds
from ruletide.ingest.cell_kinds import is_boolean, list_separators, share_matching
from ruletide.ingest.database import SAMPLE_ROWS
from ruletide.ingest.field_names import count_suggested_roles, numbered_item_names
from ruletide.ingest.options import ReadOptions
from ruletide.ingest.time_roles import time_tags_among
from ruletide.model.errors import InputError
from ruletide.model.name_matching import fold

_SEPARATORS = ",;\t|"
_MAX_TITLE_ROWS = 30
_TITLE = re.compile(
    r"(item|product|basket|transaction)s?$|#|.*:( |$)|.*\b("
    r"report|export(ed)?|sales|transactions|baskets|orders|receipts|generated|data ?set"
    rf"|ventas|vendas|ventes|vendite|verkäufe|verkopen|{cell_kinds.DATE})\b"
)


class CsvRow(NamedTuple):
    """A row's `cells`, the `line` that it starts on, and its `position` among all rows, from 0."""

    position: int
    line: int
    cells: list[str]

    @property
    def width(self) -> int:
        """The number of cells, less any padding at the end."""
        return next((i for i in range(len(self.cells), 0, -1) if self.cells[i - 1]), 0)


def parse_rows(file: TextIO, separator: str) -> Iterator[CsvRow]:
    """Yield rows by Python's lenient parser, which serves samples and messages, never the data."""
    reader = csv.reader(file, delimiter=separator, skipinitialspace=separator != " ")
    line = 1
    with suppress(csv.Error):
        for position, cells in enumerate(reader):
            yield CsvRow(position, line, [cell.strip() for cell in cells])
            line = reader.line_num + 1


def sample_rows(head: str, separator: str) -> list[CsvRow]:
    """Return the first rows of some text, without blank ones or Excel's `sep=` line."""
    rows = islice(parse_rows(io.StringIO(head), separator), SAMPLE_ROWS)
    return [row for row in rows if row.width and not re.match("sep=.?$", row.cells[0])]


def likely_separators(head: str, options: ReadOptions) -> list[str]:
    """Return the separator of the fields, or all that would do."""
    if declared := re.match(r'"?sep=(.)', head):
        return [declared[1]]
    lines = re.sub(r'"[^"]*"', "", head).split("\n")[:SAMPLE_ROWS]
    present = [mark for mark in _SEPARATORS if any(mark in line for line in lines)]
    if len(present) <= 1:
        return present or [","]
    # The others may be part of the items, or decimal commas. One split should make sense.
    samples = {mark: sample_rows(head, mark) for mark in present}
    headers = {mark: named_header(rows, options) for mark, rows in samples.items()}
    named = [mark for mark, header in headers.items() if header and header.width > 1]
    widths = {mark: {len(row.cells) for row in rows} for mark, rows in samples.items()}
    even = [mark for mark in present if len(widths[mark]) == 1 and widths[mark] != {1}]
    ragged = [mark for mark, rows in samples.items() if looks_ragged(rows)]
    return next((found for found in (named, even, ragged) if len(found) == 1), present)


class Shape(NamedTuple):
    """A file's `header`, if any, the rows of its `body`, and whether those are ragged baskets."""

    header: CsvRow | None
    body: list[CsvRow]
    is_ragged: bool = False


def find_shape(name: str, rows: list[CsvRow], options: ReadOptions) -> Shape:
    """Return the shape of a file that starts with `rows`. Those above its header are titles."""
    may_be_ragged = options.layout in (None, "baskets") and not options.columns
    declared_ragged = may_be_ragged and bool(options.layout or options.item_separator)
    if options.header == 0:
        return Shape(None, rows, declared_ragged or (may_be_ragged and looks_ragged(rows)))
    if options.header:
        header = next((row for row in rows if row.line == options.header), None)
        if header is None:
            raise InputError(f"{name} has no header on line {options.header}.")
        is_ragged = declared_ragged and not named_header([header], options)
        return Shape(header, _below(header, rows), is_ragged)
    # Columns that the user gives by number would match any row that holds those numbers.
    if options.columns and all(map(str.isdigit, options.columns)) and _is_data(rows[0], rows[1:]):
        return Shape(None, rows)
    if header := named_header(rows, options):
        body = _below(header, rows)
        return Shape(header, body, may_be_ragged and _runs_on(header, body))

    # The names tell nothing, so the header is the first full row. Titles are narrower.
    untitled = rows[_count_titles(rows) :]
    has_lists = _has_column_of_lists(untitled)
    usual_width = mode(row.width for row in reversed(untitled))
    first = next(row for row in untitled if row.width >= usual_width)
    cells = {cell for row in _below(first, rows) for cell in row.cells[1:]}
    is_table = has_lists or (any(cells) and all(map(is_boolean, cells)) and not declared_ragged)
    if may_be_ragged and not is_table and (declared_ragged or looks_ragged(untitled)):
        return Shape(None, untitled, is_ragged=True)
    if not _is_data(first, _below(first, rows)):
        return Shape(first, _below(first, rows))
    # A header may read like a title.
    above = [row for row in rows[: rows.index(first)] if row.width >= usual_width]
    if above or not (may_be_ragged or has_lists):
        header = above[-1] if above else first
        return Shape(header, _below(header, rows))
    return Shape(None, untitled)


def _below(row: CsvRow, rows: list[CsvRow]) -> list[CsvRow]:
    return rows[rows.index(row) + 1 :]


def named_header(rows: list[CsvRow], options: ReadOptions) -> CsvRow | None:
    """Return the row near the top that best matches the user's column names and the usual ones."""
    # A title may well say "Month", and such a tag needs no column.
    wanted = set(map(fold, options.columns)) - set(map(fold, time_tags_among(options.tag, [])))

    def score(row: CsvRow) -> int:
        usual = count_suggested_roles(row.cells) + 2 * _is_numbered_header(row, rows)
        # One usual name alone may be an item or a title: a "Date" is also a fruit.
        return 2 * len(wanted.intersection(map(fold, row.cells))) + (usual if usual > 1 else 0)

    best = max(rows[:_MAX_TITLE_ROWS], key=score, default=None)
    return best if best and score(best) else None


def _runs_on(header: CsvRow, body: list[CsvRow]) -> bool:
    """Return whether baskets under a header such as `Order,Items` run on past its last column."""
    is_uneven = 5 * sum(row.width > len(header.cells) for row in body) > len(body)
    return is_uneven and count_leading_keys(body) == header.width - 1 > 0


def _has_column_of_lists(rows: list[CsvRow]) -> bool:
    """Return whether the rows are a table in which one cell holds a whole basket."""
    if len({len(row.cells) for row in rows}) > 1:
        return False
    columns = zip(*(row.cells for row in rows), strict=True)
    return any(list_separators(c) or cell_kinds.are_bracketed_lists(c[1:]) for c in columns)


def _count_titles(rows: list[CsvRow]) -> int:
    """Return the number of rows at the top that only say what follows, as `Sales, March` does.

    They hold nothing that is below them. The last reads as a title, or a lone gap follows it.
    """
    gaps = [below.position > row.position + 1 for row, below in pairwise(rows)]
    n_titles = 0
    for index, row in enumerate(rows[: min(len(rows) - 1, _MAX_TITLE_ROWS)]):
        if first_row_recurs(rows[index:]):
            break
        is_set_apart = gaps[index] and len(rows) > index + 2 and not any(gaps[index + 1 :])
        if row.width < 4 and (is_set_apart or _TITLE.match(fold(" ".join(row.cells)))):
            n_titles = index + 1
        elif index > n_titles + 1:
            break
    return n_titles


def _is_data(first: CsvRow, body: list[CsvRow]) -> bool:
    """Return whether the first row of a table is like those below it, and so is no header."""
    if first.cells == [str(i) for i in range(len(first.cells))]:
        return False  # pandas numbers its columns from 0.
    body = [row for row in body if row.cells != first.cells]  # Files joined by `cat` repeat it.
    columns = [*zip_longest(*(row.cells for row in body), fillvalue="")]
    if len(columns) > 1 and all(map(cell_kinds.are_marks, columns[1:])) and any(columns[1]):
        return all(map(is_boolean, first.cells))  # A one-hot table's names may be numbers.
    is_like = False
    for name, cells in zip(first.cells, columns, strict=False):
        are_figures = share_matching(cells, cell_kinds.FIGURE) > 0.9
        if are_figures and name and not any(map(str.isdigit, name[0] + name[-1])):
            return False
        is_like |= bool(name) and not _forms_of([name]).isdisjoint(_forms_of(cells))
    return is_like


def _forms_of(cells: Iterable[str]) -> set[str]:
    """Return the items in some cells, with every number written as 0."""
    parts = re.split(f"[{cell_kinds.ITEM_SEPARATORS}]", "\n".join(set(cells)))
    return {re.sub(r"\d+", "0", fold(part)) for part in parts}


def count_leading_keys(rows: list[CsvRow]) -> int:
    """Return how many cells at the start of every ragged row are its id, time or size."""
    for index in range(min(row.width for row in rows)):
        cells = [row.cells[index] for row in rows]
        later = [cell for row in rows for cell in row.cells[index + 1 : row.width]]
        is_id = len(set(cells)) == len(cells) > 2 and share_matching(cells, r"\S*\d") == 1
        is_id = is_id and _forms_of(cells).isdisjoint(_forms_of(later))
        sizes = [str(row.width - index - 1) for row in rows]
        is_size = cells == sizes and len(set(sizes)) > 2
        if not (later and (is_id or is_size or cell_kinds.are_times(cells))):
            return index
    return min(row.width for row in rows)


def first_row_recurs(rows: list[CsvRow]) -> bool:
    """Return whether a cell of the first row occurs again below it, as no header's does."""
    first = set(map(fold, rows[0].cells)) - {""}
    return any(fold(cell) in first for row in rows[1:] for cell in row.cells)


def looks_ragged(rows: list[CsvRow]) -> bool:
    """Return whether the rows are baskets with no header.

    In a table a value keeps to its column, and the header is as wide as any row and never
    recurs. Among baskets the same item turns up in any place.
    """
    baskets = [[fold(cell) for cell in row.cells[: row.width]] for row in rows]
    places = defaultdict(set)
    for basket in baskets:
        for place, item in enumerate(basket):
            places[item].add(place)
    if not places or "" in places or cell_kinds.is_markup(list(places)):
        return False
    # Small numbers are shared by the ids, quantities and flags of any table.
    words = [item for item in places if not item.isdigit()]
    items_move = sum(len(places[item]) > 1 for item in words or places) > len(words or places) / 20
    recurs = first_row_recurs(rows)
    widths = Counter(map(len, baskets))
    uneven = max(widths.values()) < 0.8 * len(baskets)
    if words and recurs:
        return items_move
    return items_move and uneven and (recurs or len(baskets[0]) < max(widths))


def _is_numbered_header(row: CsvRow, rows: list[CsvRow]) -> bool:
    """Return whether a row is a header like `Item 1, Item 2`, and not a basket of such items."""
    names = numbered_item_names(row.cells)
    if not names:
        return False
    # The first column may be an index.
    others = {cell for other in rows if other is not row for cell in other.cells[1:]}
    return others.isdisjoint(names) and not (names[0] == "0" and any(map(str.isdigit, others)))

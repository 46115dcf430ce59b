"""Opening CSV and TSV files.

DuckDB is always told the dialect, since its own guesses can drop rows silently.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import islice
from statistics import mode

from ruletide.ingest.advice import advise
from ruletide.ingest.database import RawColumn, RawTable, ScratchDatabase
from ruletide.ingest.field_names import numbered_item_names
from ruletide.ingest.formats import sniff
from ruletide.ingest.formats.text import MAX_LINE_BYTES, TextFile
from ruletide.ingest.options import ReadOptions
from ruletide.ingest.table import Report
from ruletide.model.errors import InputError

_MAX_REJECTED_ROWS = 10_000
_BROKEN_QUOTE = 'a quoted field does not end where it should. Write a quote inside one as "".'


@dataclass(frozen=True, kw_only=True)
class DelimitedTable(RawTable):
    """A table that other options may split differently, so it keeps its `text`."""

    text: TextFile


class SeparatorError(InputError):
    """Several marks could separate the fields of some `text`."""

    text: TextFile


def open_delimited(
    db: ScratchDatabase, text: TextFile, options: ReadOptions, report: Report
) -> RawTable:
    """Open a CSV file, guessing its separator and header unless the options give them."""
    head = text.head()
    separator = text.separator or options.separator
    if separator is None:
        separator = _find_separator(text, head, options)
        if separator != ",":
            report.guessed["separator"] = repr(separator)
    rows = sniff.sample_rows(head, separator)
    if not rows:
        raise InputError(f"{text.name} has no values near its top.")

    if rows[0].cells[0].startswith("```"):
        raise InputError(
            f"{text.name}, line {rows[0].line}: remove the code fence around the rows."
        )

    header, body, is_ragged = sniff.find_shape(text.name, rows, options)
    if options.header is None and header is not rows[0]:
        report.guessed["header"] = f"on line {header.line}" if header else "absent"
    skip = header.position + 1 if header else body[0].position
    if options.header is None and not header:
        report.notes += _title_notes(text.name, rows, body, is_ragged)
    if not is_ragged:
        names = header.cells if header else [str(i + 1) for i in range(len(body[0].cells))]
        columns = _sampled_columns(names, body)
        return _open_rectangular(db, text, separator, skip, columns, not options.customer)
    n_keys = sniff.count_leading_keys(body) if body and options.header != 0 else 0
    if n_keys:
        example = " and ".join(map(repr, body[0].cells[:n_keys]))
        note = f"Took the start of each line, such as {example}, for its id, time or size."
        report.notes.append(note)
    return _open_ragged(db, text, separator, skip, n_keys)


def _title_notes(
    name: str, rows: list[sniff.CsvRow], body: list[sniff.CsvRow], is_ragged: bool
) -> list[str]:
    """Return notes on the guess of where the `body` starts, among `rows` that have no header."""
    notes: list[str] = []
    line = body[0].line
    if body[0] is not rows[0]:
        note = f"Took what is above line {line} of {name} for a title."
        whole = [{"layout": "baskets", "header": 0}] if is_ragged else []
        notes.append(note + advise("If it is a basket, use {}.", *whole))
    if is_ragged and len(body) > 1 and not sniff.first_row_recurs(body):
        changes = {"layout": "baskets", "header": line}
        note = f"Took line {line} of {name} for a basket."
        notes.append(note + advise("If it is a title or a header, use {}.", changes))
    return notes


def _find_separator(text: TextFile, head: str, options: ReadOptions) -> str:
    marks = sniff.likely_separators(head, options)
    if len(marks) == 1:
        return marks[0]
    problem = f"{text.name}: the fields could be separated by {' or '.join(map(repr, marks))}."
    candidates = [{"separator": mark.replace("\t", "tab")} for mark in marks]
    otherwise = "None of them gives baskets."
    error = SeparatorError(problem + advise("Use {}.", *candidates, otherwise=otherwise))
    error.text = text
    raise error


def _sampled_columns(names: list[str], body: list[sniff.CsvRow]) -> list[RawColumn]:
    """Return the columns under a header, each with its cells from the sample `body`."""
    # Some programs end the header, or each row, with a separator that the other lacks.
    usual = mode([len(row.cells) for row in body] or [len(names)])
    if not any(names[usual:]) and all(row.width <= len(names) for row in body):
        names = names[:usual] + [""] * (usual - len(names))
    return [
        RawColumn(name, f"c{i}", ["".join(row.cells[i : i + 1]) for row in body])
        for i, name in enumerate(names)
    ]


def _open_rectangular(
    db: ScratchDatabase,
    text: TextFile,
    separator: str,
    skip: int,
    columns: list[RawColumn],
    may_quote: bool,
) -> RawTable:
    """Open a CSV file whose rows, after the first `skip`, have a field for each column.

    An error shows the broken row only if it `may_quote`: any field of it could be a customer's id.
    """
    # Under `Item 1, Item 2, ...` a row may stop early. Elsewhere a short row has lost a field,
    # and nothing says which. DuckDB can't both pad rows and read in parallel.
    is_padded = bool(numbered_item_names([column.name for column in columns]))
    # DuckDB lets a row have extra fields if they are NULL, which would hide `1,tea, green,`.
    null = "''" if is_padded else "chr(1)"
    rejects = db.unique_name()
    relation = f"""read_csv({db.bind_path(text.path)}, auto_detect = false, header = false,
        skip = {skip}, delim = {db.bind(separator)}, quote = '"', escape = '"',
        columns = {{{", ".join(f"{column.sql}: 'VARCHAR'" for column in columns)}}},
        nullstr = {null}, null_padding = {is_padded}, parallel = {not is_padded},
        max_line_size = {MAX_LINE_BYTES + 2},
        rejects_limit = {_MAX_REJECTED_ROWS}, rejects_table = '{rejects}',
        rejects_scan = '{rejects}_scan')"""

    def describe_row(row: int) -> str:
        with text.path.open(encoding="utf-8") as file:
            rows = islice(sniff.parse_rows(file, separator), skip, None)
            loaded = (each for each in rows if each.width or len(each.cells) == len(columns))
            return "".join(f"line {each.line}" for each in islice(loaded, row, row + 1))

    def check_scan() -> None:
        rejected = db.run(f"SELECT line, error_type, csv_line FROM {rejects} ORDER BY line")
        for line, error_type, content in rejected:
            # A line of spaces is only an empty row; but past the limit, it may hide a worse one.
            if content.replace(separator, "").strip() or len(rejected) >= _MAX_REJECTED_ROWS:
                problem = _explain_rejection(error_type, len(columns))
                excerpt = f"\n  {content.strip():.200}" if may_quote else ""
                raise InputError(f"{text.name}, line {line}: " + problem + excerpt)

    return DelimitedTable(text.name, relation, columns, describe_row, check_scan, text=text)


def _explain_rejection(error_type: str, width: int) -> str:
    if error_type == "LINE SIZE OVER MAXIMUM":
        limit = f"the limit of {MAX_LINE_BYTES:,} bytes"
        return f"the row is longer than {limit}, or has a quote that is never closed."
    comparison = {"TOO MANY COLUMNS": "more", "MISSING COLUMNS": "fewer"}.get(error_type)
    if not comparison:
        return _BROKEN_QUOTE
    return (
        f"the row has {comparison} fields than the header's {width}. Mend it, with quotes around "
        "any field that holds the separator."
        + advise("If each row is a basket, use {}.", {"layout": "baskets", "header": 0})
    )


def _open_ragged(
    db: ScratchDatabase, text: TextFile, separator: str, skip: int, n_keys: int
) -> RawTable:
    """Open a CSV file with any number of items on a line, after `n_keys` cells that are none.

    Lines are split, and not padded to the longest, so that memory stays linear.
    """
    lines = text.lines_sql(db, skip)
    escaped = rf"\x{{{ord(separator):x}}}"
    cell = rf'(?: *"(?:[^"]|"")*" *| *[^ "{escaped}][^{escaped}]*| *){escaped}'
    terminated = f"line || {db.bind(separator)}"
    cells = rf"""CASE WHEN contains(line, '"') THEN list_transform(
            regexp_extract_all({terminated}, '{cell}'),
            lambda cell: CASE WHEN ltrim(cell) LIKE '"%'
                THEN replace(trim(cell[:-2])[2:-2], '""', '"') ELSE cell[:-2] END)
        ELSE string_split(line, {db.bind(separator)}) END"""

    def describe_row(row: int) -> str:
        return f"line {skip + row + 1}"

    def check_scan() -> None:
        for (row,) in db.run(f"""
            SELECT n - 1 FROM (SELECT line, row_number() OVER () AS n FROM {lines})
            WHERE contains(line, '"') AND NOT regexp_full_match({terminated}, '(?:{cell})*')
            LIMIT 1
        """):
            raise InputError(f"{text.name}, {describe_row(row)}: {_BROKEN_QUOTE}")

    columns = [RawColumn("item", f"({cells})[{n_keys + 1}:]" if n_keys else cells, is_list=True)]
    return DelimitedTable(text.name, lines, columns, describe_row, check_scan, text=text)

"""CSV and TSV. DuckDB is told the dialect: its own guesses can drop rows without a word."""

from __future__ import annotations

from itertools import islice
from statistics import mode

from ruletide.ingest.database import Database
from ruletide.ingest.formats import sniff
from ruletide.ingest.formats.ragged import BROKEN_QUOTE, open_ragged
from ruletide.ingest.formats.sniff import Record
from ruletide.ingest.formats.text import Text
from ruletide.ingest.grid import Field, Grid
from ruletide.ingest.layout import is_mark
from ruletide.ingest.names import numbered
from ruletide.ingest.options import ReadOptions, flags
from ruletide.ingest.table import Report
from ruletide.model.errors import InputError

_MOST_REJECTS = 10_000


def open_delimited(db: Database, text: Text, options: ReadOptions, report: Report) -> Grid:
    head = text.head()
    separator = text.separator or options.separator
    if separator is None:
        separator = sniff.find_separator(text.name, head, options)
        if separator != ",":
            report.guessed["separator"] = repr(separator)
    rows = sniff.sample(head, separator)
    if not rows:
        raise InputError(f"{text.name} has no values near its top.")

    header, ragged = _find_header(text.name, rows, options)
    if options.header is None and header is not rows[0]:
        report.guessed["header"] = f"on line {header.line}" if header else "absent"
    body = rows[rows.index(header) + 1 :] if header else rows
    skip = header.position + 1 if header else rows[0].position
    if ragged:
        if (
            options.header is None
            and len(body) > 1
            and not (header or sniff.first_row_recurs(rows))
        ):
            report.notes.append(
                f"Took line {rows[0].line} of {text.name} for a basket. If it is a title or a "
                f"header, use {flags(layout='baskets', header=rows[0].line)}."
            )
        return open_ragged(db, text, separator, skip)
    names = header.cells if header else [str(i + 1) for i in range(len(rows[0].cells))]
    return _open_table(db, text, separator, skip, _fit(names, body), body)


def _find_header(name: str, rows: list[Record], options: ReadOptions) -> tuple[Record | None, bool]:
    """The header, if there is one, and whether the rest is nothing but items."""
    may_be_ragged = options.layout in (None, "baskets") and not options.columns
    told = may_be_ragged and bool(options.layout or options.item_separator)
    if options.header == 0:
        return None, told or (may_be_ragged and sniff.looks_ragged(rows))
    if options.header:
        header = next((row for row in rows if row.line == options.header), None)
        if header is None:
            raise InputError(f"{name} has no header on line {options.header}.")
        return header, told and not sniff.named_header([header], options)
    if header := sniff.named_header(rows, options):
        return header, False
    if may_be_ragged and sniff.is_heading(rows[0]) and (told or sniff.looks_ragged(rows)):
        return rows[0], True
    header = sniff.first_full_row(rows)
    cells = {cell for row in rows[rows.index(header) + 1 :] for cell in row.cells[1:]}
    one_hot = any(cells) and all(map(is_mark, cells))
    if told or (may_be_ragged and not one_hot and sniff.looks_ragged(rows)):
        return None, True
    return header, False


def _fit(names: list[str], body: list[Record]) -> list[str]:
    """Some writers end the header, or each row, with a separator that the other lacks."""
    usual = mode([len(row.cells) for row in body] or [len(names)])
    if any(names[usual:]) or any(row.width > len(names) for row in body):
        return names
    return names[:usual] + [""] * (usual - len(names))


def _open_table(
    db: Database, text: Text, separator: str, skip: int, names: list[str], body: list[Record]
) -> Grid:
    fields = [
        Field(name, f"c{i}", ["".join(row.cells[i : i + 1]) for row in body])
        for i, name in enumerate(names)
    ]
    # Under `Item 1, Item 2, ...` a row may stop early. Elsewhere a short row has lost a field,
    # and nothing says which. DuckDB can't both pad rows and read in parallel.
    padded = bool(numbered(names))
    # DuckDB lets a row have extra fields if they are NULL, which would hide `1,tea, green,`.
    null = "''" if padded else "chr(1)"
    rejects = db.fresh_name()
    relation = f"""read_csv({db.path(text.path)}, auto_detect = false, header = false,
        skip = {skip}, delim = {db.value(separator)}, quote = '"', escape = '"',
        columns = {{{", ".join(f"{field.sql}: 'VARCHAR'" for field in fields)}}},
        nullstr = {null}, null_padding = {padded}, parallel = {not padded},
        rejects_limit = {_MOST_REJECTS}, rejects_table = '{rejects}',
        rejects_scan = '{rejects}_scan')"""

    def locate(row: int) -> str:
        with text.path.open(encoding="utf-8") as file:
            rows = islice(sniff.records(file, separator), skip, None)
            kept = (each for each in rows if each.width or len(each.cells) == len(names))
            return "".join(f"line {each.line}" for each in islice(kept, row, row + 1))

    def verify() -> None:
        found = db.run(f"SELECT line, error_type, csv_line FROM {rejects} ORDER BY line")
        for line, kind, content in found:
            # A line of spaces is only an empty row; but past the limit, it may hide a worse one.
            if content.replace(separator, "").strip() or len(found) >= _MOST_REJECTS:
                problem = _explain(kind, len(names))
                raise InputError(f"{text.name}, line {line}: {problem}\n  {content.strip():.200}")

    return Grid(text.name, relation, fields, locate, verify)


def _explain(kind: str, width: int) -> str:
    if kind not in ("TOO MANY COLUMNS", "MISSING COLUMNS"):
        return BROKEN_QUOTE
    amount = "more" if kind == "TOO MANY COLUMNS" else "fewer"
    return (
        f"the row has {amount} fields than the header's {width}. Mend it, with quotes around any "
        f"field that holds the separator; or if each row is a basket, use "
        f"{flags(layout='baskets', header=0)}."
    )

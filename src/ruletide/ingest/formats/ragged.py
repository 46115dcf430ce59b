"""A basket on each line. Lines are split, not padded to the longest, so memory stays linear."""

from __future__ import annotations

from ruletide.ingest.database import Database
from ruletide.ingest.formats.text import Text
from ruletide.ingest.grid import Field, Grid
from ruletide.model.errors import InputError


def open_dat(db: Database, text: Text) -> Grid:
    """The FIMI format: tokens between spaces."""
    tokens = "string_split(trim(replace(line, chr(9), ' ')), ' ')"
    items = Field("item", tokens, is_list=True, is_integer=True)
    return Grid(text.name, text.lines(db), [items], lambda row: f"line {row + 1}", verbatim=True)


def open_ragged(db: Database, text: Text, separator: str, skip: int) -> Grid:
    """CSV with any number of items on a line."""
    lines = text.lines(db, skip)
    mark = rf"\x{{{ord(separator):x}}}"
    cell = rf'(?: *"(?:[^"]|"")*" *| *[^ "{mark}][^{mark}]*| *){mark}'
    ended = f"line || {db.value(separator)}"
    cells = rf"""CASE WHEN contains(line, '"') THEN list_transform(
            regexp_extract_all({ended}, '{cell}'),
            lambda cell: CASE WHEN ltrim(cell) LIKE '"%'
                THEN replace(trim(cell[:-2])[2:-2], '""', '"') ELSE cell[:-2] END)
        ELSE string_split(line, {db.value(separator)}) END"""

    def locate(row: int) -> str:
        return f"line {skip + row + 1}"

    def verify() -> None:
        for (row,) in db.run(f"""
            SELECT n - 1 FROM (SELECT line, row_number() OVER () AS n FROM {lines})
            WHERE contains(line, '"') AND NOT regexp_full_match({ended}, '(?:{cell})*') LIMIT 1
        """):
            raise InputError(f"{text.name}, {locate(row)}: {BROKEN_QUOTE}")

    return Grid(text.name, lines, [Field("item", cells, is_list=True)], locate, verify)


BROKEN_QUOTE = 'a quoted field does not end where it should. Write a quote inside one as "".'

"""Opening a workbook's sheet as CSV, so that its title and header are found as a CSV file's are."""

from __future__ import annotations

import csv
import io
import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ruletide.ingest.advice import advise
from ruletide.ingest.database import SAMPLE_ROWS, RawTable, ScratchDatabase
from ruletide.ingest.formats import sniff
from ruletide.ingest.formats.delimited import open_delimited
from ruletide.ingest.formats.swapped_dates import find_swapped_dates
from ruletide.ingest.formats.text import TextFile
from ruletide.ingest.options import ReadOptions
from ruletide.ingest.table import Report
from ruletide.model.errors import InputError
from ruletide.model.name_matching import fold

if TYPE_CHECKING:
    from python_calamine import CalamineSheet


def open_workbook(
    db: ScratchDatabase, path: Path, name: str, options: ReadOptions, report: Report
) -> RawTable:
    """Open the sheet of sales. With `date_order`, dates that the spreadsheet misread are mended."""
    rows = _find_sheet(path, name, options, report).to_python(skip_empty_area=False)
    problems = {}
    for swapped in find_swapped_dates(rows):
        if swapped.is_likely and options.date_order == swapped.order:
            report.notes.append(swapped.mend(rows, name))
        else:
            problems[swapped.column] = swapped.problem
    text = TextFile(name, db.scratch_file(), separator=",")
    text.path.write_bytes(_as_csv(rows).encode())
    table = open_delimited(db, text, options, report)
    columns = [replace(c, time_problem=problems.get(at)) for at, c in enumerate(table.columns)]
    return replace(table, columns=columns)


def _find_sheet(path: Path, name: str, options: ReadOptions, report: Report) -> CalamineSheet:
    """Return the sheet that is named, or the only one with data or with a header of sales."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            names = book.sheet_names
            wanted = [each for each in names if fold(each) == fold(options.sheet or each)]
            sheets = [book.get_sheet_by_name(each, load_merged_cells=False) for each in wanted]
    except CalamineError as error:
        raise InputError(f"can't read {name} as a workbook: {error}") from None
    sheets = [sheet for sheet in sheets if sheet.height]
    if wanted and not sheets:
        raise InputError(f"{name} is empty{f' in sheet {wanted[0]!r}' if options.sheet else ''}.")
    if len(sheets) > 1:
        sheets = [sheet for sheet in sheets if _has_header_of_sales(sheet, options)]
        if len(sheets) == 1:
            report.guessed["sheet"] = repr(sheets[0].name)
    if len(sheets) != 1:
        problem = "several sheets" if wanted else f"no sheet {options.sheet!r}"
        choices = ", ".join(map(repr, names))
        advice = advise("Use {}.", *({"sheet": each} for each in names))
        raise InputError(f"{name} has {problem}. Its sheets are {choices}." + advice)
    return sheets[0]


def _has_header_of_sales(sheet: CalamineSheet, options: ReadOptions) -> bool:
    head = _as_csv(sheet.to_python(skip_empty_area=False, nrows=SAMPLE_ROWS))
    return bool(sniff.named_header(sniff.sample_rows(head, ","), options))


def _as_csv(rows: list[list[Any]]) -> str:
    buffer = io.StringIO(newline=None)
    csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
    # A workbook's numbers are all floats, but the SKU 22423 is not "22423.0". Text is in quotes.
    return re.sub(r'("[^"]*")|\.0\b', r"\1", buffer.getvalue())

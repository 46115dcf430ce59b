"""A sheet of a workbook as CSV, so that titles and headers are found in one way."""

from __future__ import annotations

import csv
import io
import re
from pathlib import Path
from typing import TYPE_CHECKING

from ruletide.ingest.formats import sniff
from ruletide.ingest.formats.text import Text
from ruletide.ingest.grid import SAMPLE_ROWS
from ruletide.ingest.names import fold
from ruletide.ingest.options import ReadOptions, flags
from ruletide.ingest.table import Report
from ruletide.model.errors import InputError

if TYPE_CHECKING:
    from python_calamine import CalamineSheet


def sheet_as_csv(path: Path, name: str, target: Path, options: ReadOptions, report: Report) -> Text:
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
        sheets = [sheet for sheet in sheets if _has_sales_header(sheet, options)]
        if len(sheets) == 1:
            report.guessed["sheet"] = repr(sheets[0].name)
    if len(sheets) != 1:
        problem = "several sheets" if wanted else f"no sheet {options.sheet!r}"
        raise InputError(
            f"{name} has {problem}. Choose among {', '.join(map(repr, names))}, "
            f"as in {flags(sheet=names[0])}."
        )
    target.write_bytes(_as_csv(sheets[0]).encode())
    return Text(name, target, separator=",")


def _has_sales_header(sheet: CalamineSheet, options: ReadOptions) -> bool:
    return bool(sniff.named_header(sniff.sample(_as_csv(sheet, SAMPLE_ROWS), ","), options))


def _as_csv(sheet: CalamineSheet, n_rows: int | None = None) -> str:
    buffer = io.StringIO(newline=None)
    rows = sheet.to_python(skip_empty_area=False, nrows=n_rows)
    csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
    # A workbook's numbers are all floats, but the SKU 22423 is not "22423.0". Text is in quotes.
    return re.sub(r'("[^"]*")|\.0\b', r"\1", buffer.getvalue())

"""A sheet of a workbook as CSV, so that titles and headers are found in one way."""

from __future__ import annotations

import csv
import io
import re
from pathlib import Path

from ruletide.model.errors import InputError
from ruletide.readers.formats.text import Text
from ruletide.readers.names import fold
from ruletide.readers.options import flags


def sheet_as_csv(path: Path, sheet: str | None, target: Path) -> Text:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            names = [name for name in book.sheet_names if not sheet or fold(name) == fold(sheet)]
            filled = [each for each in map(book.get_sheet_by_name, names) if each.height]
    except CalamineError as error:
        raise InputError(f"can't read {path} as a workbook: {error}") from None
    if names and not filled:
        raise InputError(f"{path} is empty{f' in sheet {sheet!r}' if sheet else ''}.")
    if len(filled) != 1:
        problem = "several sheets" if filled else f"no sheet {sheet!r}"
        raise InputError(
            f"{path} has {problem}. Choose among {', '.join(map(repr, book.sheet_names))}, "
            f"as in {flags(sheet=book.sheet_names[0])}."
        )

    buffer = io.StringIO(newline=None)
    rows = filled[0].to_python(skip_empty_area=False)
    csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
    # A workbook's numbers are all floats, but the SKU 22423 is not "22423.0". Text is in quotes.
    target.write_bytes(re.sub(r'("[^"]*")|\.0\b', r"\1", buffer.getvalue()).encode())
    return Text(str(path), target, separator=",")

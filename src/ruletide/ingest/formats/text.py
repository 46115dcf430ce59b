"""Copying a text file, a pipe or a workbook's sheet to a scratch file that DuckDB parses fast.

A sheet becomes CSV, so that its title and header are found just as a CSV file's are.
"""

from __future__ import annotations

import codecs
import csv
import gzip
import io
import re
import sys
import zlib
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ruletide.ingest.database import SAMPLE_ROWS, ScratchDatabase
from ruletide.ingest.formats import sniff
from ruletide.ingest.options import ReadOptions
from ruletide.ingest.table import Report
from ruletide.model.errors import InputError
from ruletide.model.name_matching import fold
from ruletide.model.option_text import OptionText

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

_CHUNK_BYTES = 1 << 18


class EncodingError(InputError):
    """A file is not text in the encoding that was asked for."""


@dataclass(frozen=True)
class TextFile:
    """A scratch file of UTF-8 with Unix line ends, and the `name` that the user knows it by.

    `separator` is set if ruletide wrote the file as CSV, so that it need not be guessed.
    """

    name: str
    path: Path
    separator: str | None = None

    def head(self) -> str:
        """Return the first 64 kB or so, up to the end of a line."""
        with self.path.open(encoding="utf-8") as file:
            return file.read(1 << 16) + file.readline()

    def lines_sql(self, db: ScratchDatabase, skip: int = 0) -> str:
        """Return an SQL relation with a row for each line. Its `line` is NULL if that is empty."""
        return f"""read_csv({db.bind_path(self.path)}, columns = {{line: 'VARCHAR'}}, skip = {skip},
            auto_detect = false, header = false, delim = '\x1f\x1e', quote = '', escape = '')"""


def copy_as_utf8(source: Path | None, name: str, encoding: str, target: Path) -> TextFile:
    """Decode a file, or standard input if it is None, into `target`. It may be gzipped."""
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), translate=True)
    is_blank = True
    with ExitStack() as stack:
        stream: Any = stack.enter_context(source.open("rb")) if source else sys.stdin.buffer
        if not hasattr(stream, "peek"):
            stream = io.BufferedReader(stream)
        if stream.peek(2).startswith(b"\x1f\x8b"):
            stream = stack.enter_context(gzip.open(stream))
        copy = stack.enter_context(target.open("wb"))
        try:
            while chunk := stream.read(_CHUNK_BYTES):
                text = decoder.decode(chunk, final=not stream.peek(1))
                # Files joined with `cat` have a byte-order mark at each seam.
                text = text.replace("\ufeff", "")
                if is_blank and "\0" in text[:100]:  # UTF-16 with no such mark passes for UTF-8
                    raise UnicodeError
                is_blank = is_blank and not text.strip()
                copy.write(text.encode())
        except UnicodeError as error:
            copy.close()
            raise _encoding_error(error, name, encoding, target) from None
        except (EOFError, zlib.error) as error:
            raise InputError(f"{name} is a damaged gzip file: {error}") from None
    if is_blank:
        raise InputError(f"{name} is empty.")
    return TextFile(name, target)


def _encoding_error(error: UnicodeError, name: str, encoding: str, decoded: Path) -> InputError:
    """Return an error that names the line, given the text that was `decoded` before the fault."""
    before = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
    line = decoded.read_bytes().count(b"\n") + before.count(b"\n") + 1
    return EncodingError(
        f"{name}, line {line}: the text is not {encoding}. Name its encoding, such as "
        + OptionText("{encoding} for Excel's CSV, or utf-16 for its ", encoding="cp1252")
        + "Unicode text. UTF-16 with no byte-order mark is utf-16-le or utf-16-be."
    )


def sheet_as_csv(
    path: Path, name: str, target: Path, options: ReadOptions, report: Report
) -> TextFile:
    """Write a sheet to `target`: the one named, or the only one with data or a header of sales."""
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
        samples = [(each, sniff.sample_rows(_as_csv(each, SAMPLE_ROWS), ",")) for each in sheets]
        sheets = [sheet for sheet, rows in samples if sniff.named_header(rows, options)]
        if len(sheets) == 1:
            report.guessed["sheet"] = repr(sheets[0].name)
    if len(sheets) != 1:
        problem = "several sheets" if wanted else f"no sheet {options.sheet!r}"
        choices = ", ".join(map(repr, names))
        advice = OptionText("Choose among {}, as in {sheet}.", choices, sheet=names[0])
        raise InputError(f"{name} has {problem}. " + advice)
    target.write_bytes(_as_csv(sheets[0]).encode())
    return TextFile(name, target, separator=",")


def _as_csv(sheet: CalamineSheet, n_rows: int | None = None) -> str:
    buffer = io.StringIO(newline=None)
    rows = sheet.to_python(skip_empty_area=False, nrows=n_rows)
    csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
    # A workbook's numbers are all floats, but the SKU 22423 is not "22423.0". Text is in quotes.
    return re.sub(r'("[^"]*")|\.0\b', r"\1", buffer.getvalue())

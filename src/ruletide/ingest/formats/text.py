"""Copying a text file or a pipe to a scratch file that DuckDB parses fast."""

from __future__ import annotations

import codecs
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from ruletide.ingest.database import ScratchDatabase
from ruletide.model.errors import InputError
from ruletide.model.option_text import OptionText

#: A file's format, and its dialect, are guessed from about this much of it.
HEAD_BYTES = 1 << 16
#: DuckDB holds several of the longest line that it is told to expect.
MAX_LINE_BYTES = 2_000_000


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
            return file.read(HEAD_BYTES) + file.readline()

    def lines_sql(self, db: ScratchDatabase, skip: int = 0) -> str:
        """Return an SQL relation with a row for each line. Its `line` is NULL if that is empty."""
        return f"""read_csv({db.bind_path(self.path)}, columns = {{line: 'VARCHAR'}}, skip = {skip},
            auto_detect = false, header = false, delim = '\x1f\x1e', quote = '', escape = '',
            max_line_size = {MAX_LINE_BYTES + 2})"""

    def check_line_lengths(self, unit: str = "line") -> None:
        """Raise `InputError` if a line is too long. `unit` is what the message calls a line."""
        lengths = _LineLengths()
        with self.path.open("rb") as file:
            while chunk := file.read(MAX_LINE_BYTES // 8):
                if lengths.is_exceeded_by(chunk):
                    raise _long_line_error(self, file.tell() - len(chunk), unit)

    def line_at(self, offset: int) -> int:
        """Return the number of the line that holds the byte at `offset`."""
        with self.path.open("rb") as file:
            sizes = (min(HEAD_BYTES, offset - start) for start in range(0, offset, HEAD_BYTES))
            return 1 + sum(file.read(size).count(b"\n") for size in sizes)


class _LineLengths:
    """Measures lines across chunks that are each shorter than the limit."""

    def __init__(self) -> None:
        self._n_unfinished = 0

    def is_exceeded_by(self, chunk: bytes) -> bool:
        first = chunk.find(b"\n")
        length = self._n_unfinished + (len(chunk) if first < 0 else first)
        self._n_unfinished = length if first < 0 else len(chunk) - chunk.rfind(b"\n") - 1
        return length > MAX_LINE_BYTES


def _long_line_error(text: TextFile, offset: int, unit: str = "line") -> InputError:
    problem = f"it is longer than the limit of {MAX_LINE_BYTES:,} bytes for a {unit}."
    return InputError(f"{text.name}, {unit} {text.line_at(offset)}: {problem}")


def copy_as_utf8(
    chunks: Iterator[bytes], name: str, encoding: str, target: Path, limits_lines: bool
) -> TextFile:
    """Decode a file into `target`. Raises `InputError` if it is blank, or is not such text."""
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), translate=True)
    copy, lengths, head, is_blank = TextFile(name, target), _LineLengths(), next(chunks, b""), True
    with target.open("wb") as file:
        for chunk in chain([head], chunks, [b""]):
            try:
                # Files joined with `cat` have a byte-order mark at each seam.
                data = decoder.decode(chunk, final=not chunk).replace("\ufeff", "").encode()
            except UnicodeError as error:
                before = (
                    error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
                )
                line = copy.line_at(file.tell()) + before.count(b"\n")
                raise _not_text_error(name, line, encoding, head, has_nul=False) from None
            if (nul := data.find(b"\0")) >= 0:
                line = copy.line_at(file.tell()) + data.count(b"\n", 0, nul)
                raise _not_text_error(name, line, encoding, head, has_nul=True)
            if limits_lines and lengths.is_exceeded_by(data):
                raise _long_line_error(copy, file.tell())
            is_blank = is_blank and not data.strip()
            file.write(data)
            file.flush()  # for `line_at`
    if is_blank:
        raise InputError(f"{name} is empty.")
    return copy


def _not_text_error(name: str, line: int, encoding: str, head: bytes, has_nul: bool) -> InputError:
    """Return the error for a line with a NUL or an undecodable byte, given the file's `head`."""
    # UTF-16 and UTF-32 have a byte-order mark, or NULs between their first characters.
    is_wide = re.match(rb"\xff\xfe|\xfe\xff|\0\0\xfe\xff|\0{0,3}([\t-~]\0{1,3}){3}", head)
    if not is_wide and len(set(re.findall(rb"[\0-\x08\x0e-\x19]", head))) > 2:
        return InputError(
            f"{name} is a binary file, in no format that can be read. Export it as CSV, or "
            "install a plugin that reads it."
        )
    if has_nul and not is_wide:
        problem = "it has a NUL character, as a padded or damaged file may. Remove the NULs."
        return InputError(f"{name}, line {line}: {problem}")
    return EncodingError(
        f"{name}, line {line}: the text is not {encoding}. Name its encoding, such as "
        + OptionText("{encoding} for Excel's CSV, or utf-16 for its ", encoding="cp1252")
        + "Unicode text. UTF-16 with no byte-order mark is utf-16-le or utf-16-be."
    )

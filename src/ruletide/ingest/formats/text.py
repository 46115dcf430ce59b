"""Text from a file or a pipe, copied once into the form that DuckDB parses fastest."""

from __future__ import annotations

import codecs
import gzip
import io
import sys
import zlib
from contextlib import ExitStack
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from ruletide.ingest.database import Database
from ruletide.ingest.options import flags
from ruletide.model.errors import InputError

_CHUNK = 1 << 18


class Undecodable(InputError):
    """Bytes that are not text in the encoding that was asked for."""


@dataclass(frozen=True)
class Text:
    """A scratch file of UTF-8 with Unix line ends, and the `name` that the user knows it by."""

    name: str
    path: Path
    separator: str | None = None

    def head(self) -> str:
        """The first few thousand lines."""
        with self.path.open(encoding="utf-8") as file:
            return file.read(1 << 16) + file.readline()

    def lines(self, db: Database, skip: int = 0) -> str:
        """An SQL relation with a `line` for each of the file's, NULL if it is empty."""
        return f"""read_csv({db.path(self.path)}, columns = {{line: 'VARCHAR'}}, skip = {skip},
            auto_detect = false, header = false, delim = '\x1f\x1e', quote = '', escape = '')"""


def decode(source: str | PathLike[str], name: str, encoding: str, target: Path) -> Text:
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), translate=True)
    blank = True
    with ExitStack() as stack:
        stream: Any = (
            sys.stdin.buffer if source == "-" else stack.enter_context(Path(source).open("rb"))
        )
        if not hasattr(stream, "peek"):
            stream = io.BufferedReader(stream)
        if stream.peek(2).startswith(b"\x1f\x8b"):
            stream = stack.enter_context(gzip.open(stream))
        copy = stack.enter_context(target.open("wb"))
        try:
            while chunk := stream.read(_CHUNK):
                text = decoder.decode(chunk, final=not stream.peek(1))
                # Files joined with `cat` have a byte-order mark at each seam.
                text = text.replace("\ufeff", "")
                if blank and "\0" in text[:100]:  # UTF-16 with no byte-order mark passes for UTF-8
                    raise UnicodeError
                blank = blank and not text.strip()
                copy.write(text.encode())
        except UnicodeError as error:
            copy.close()
            raise _undecodable(error, name, encoding, target) from None
        except (EOFError, zlib.error) as error:
            raise InputError(f"{name} is a damaged gzip file: {error}") from None
    if blank:
        raise InputError(f"{name} is empty.")
    return Text(name, target)


def _undecodable(error: UnicodeError, name: str, encoding: str, decoded: Path) -> InputError:
    before = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
    line = decoded.read_bytes().count(b"\n") + before.count(b"\n") + 1
    return Undecodable(
        f"{name}, line {line}: the text is not {encoding}. Name its encoding, such as "
        f"{flags(encoding='cp1252')} for Excel's CSV, or utf-16 for its Unicode text. "
        "UTF-16 with no byte-order mark is utf-16-le or utf-16-be."
    )

"""Opening a file or data frame, whatever its format, as a `RawTable`."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Protocol, TypeAlias

from ruletide.hooks.registry import find_readers
from ruletide.ingest.database import RawTable, ScratchDatabase
from ruletide.ingest.formats.parquet_and_frames import open_frame
from ruletide.ingest.formats.source_file import SourceFile, decompressed
from ruletide.ingest.options import ReadOptions
from ruletide.ingest.table import Report
from ruletide.model.errors import InputError


class TableLike(Protocol):
    """A pandas or Polars data frame, or an Arrow table."""

    @property
    def columns(self) -> Any: ...


#: A path, "-" for standard input, or a data frame.
TableSource: TypeAlias = str | os.PathLike[str] | TableLike


def list_sources(source: TableSource | Sequence[TableSource]) -> list[Any]:
    """Return one source or several as a list. Raises `InputError` for anything else."""
    sources = list(source) if isinstance(source, list | tuple) else [source]
    if not sources:
        raise InputError("there is no file to read")
    for each in sources:
        if not (_is_path(each) or hasattr(each, "columns")):
            kind = type(each).__name__
            raise InputError(f"read takes paths and pandas, Polars or Arrow frames, not {kind}")
    return sources


def source_name(source: Any) -> str:
    """Return what messages call a source."""
    if not _is_path(source):
        return "the data frame"
    return "standard input" if source == "-" else str(Path(source))


def open_source(
    db: ScratchDatabase, source: Any, options: ReadOptions, report: Report, plugins: Any = ()
) -> RawTable:
    """Open a source as the type that the options, its suffix or else its first bytes give."""
    name = source_name(source)
    if not _is_path(source):
        return open_frame(db, source, name)
    path, readers = db.readers.working_directory / source, find_readers(plugins)
    with ExitStack() as stack:
        raw = sys.stdin.buffer if source == "-" else stack.enter_context(path.open("rb"))
        stream = stack.enter_context(decompressed(raw))
        is_plain = source != "-" and stream is raw and path.is_file()
        file = SourceFile(db, options, report, readers, name, stream, path if is_plain else None)
        return file.open(path.name)


def _is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)

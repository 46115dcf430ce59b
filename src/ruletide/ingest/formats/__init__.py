"""Opening a file or data frame, whatever its format, as a `RawTable`."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol, TypeAlias

from ruletide.ingest.database import RawTable, ScratchDatabase
from ruletide.ingest.formats.delimited import open_dat, open_delimited
from ruletide.ingest.formats.parquet_and_frames import open_frame, open_jsonl, open_relation
from ruletide.ingest.formats.text import TextFile, copy_as_utf8, sheet_as_csv
from ruletide.ingest.options import FileType, ReadOptions
from ruletide.ingest.table import Report
from ruletide.model.errors import InputError
from ruletide.model.option_text import OptionText


class TableLike(Protocol):
    """A pandas or Polars data frame, or an Arrow table."""

    @property
    def columns(self) -> Any: ...


#: A path, "-" for standard input, or a data frame.
TableSource: TypeAlias = str | os.PathLike[str] | TableLike

_TYPES_BY_SUFFIX: dict[str, FileType] = {
    **dict.fromkeys((".csv", ".tsv"), "csv"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "xlsx"),
    ".dat": "dat",
}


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
    """Open a source as the type that the options, its suffix or else its first lines give."""
    name = source_name(source)
    if not _is_path(source):
        return open_frame(db, source, name)
    path = db.readers.working_directory / source
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    file_type = options.file_type or _TYPES_BY_SUFFIX.get(suffix)
    if file_type in ("parquet", "xlsx"):
        if source == "-":
            raise InputError(f"{file_type} can't be read from standard input. Give a file's name.")
        path.open("rb").close()  # The system says best why a file can't be opened.
    if file_type == "parquet":
        file = db.bind_path(path)
        return open_relation(db, f"read_parquet({file}, hive_partitioning = false)", name)
    if file_type == "xlsx":
        text = sheet_as_csv(path, name, db.scratch_file(), options, report)
        return open_delimited(db, text, options, report)

    text = copy_as_utf8(None if source == "-" else path, name, options.encoding, db.scratch_file())
    if file_type is None:
        file_type = report.guessed["file_type"] = _guess_file_type(text)
    if file_type == "dat":
        if not options.file_type and re.search("[,;]", text.head()):
            raise InputError(
                f"{name} has commas or semicolons, which don't separate items in a .dat file. "
                + OptionText("Use {file_type}, ", file_type="csv")
                + OptionText("or {file_type} if they are part of the items.", file_type="dat")
            )
        return open_dat(db, text)
    if file_type == "jsonl":
        return open_jsonl(db, text, options)
    return open_delimited(db, text, options, report)


def _is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def _guess_file_type(text: TextFile) -> FileType:
    head = text.head().lstrip()
    if head.startswith(("{", '["')):
        return "jsonl"
    return "dat" if re.fullmatch(r"[\d \n]+", head) else "csv"

"""Opening a source, whatever its format, as a `Grid`."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any

from ruletide.ingest.database import Database
from ruletide.ingest.formats.delimited import open_delimited
from ruletide.ingest.formats.jsonl import open_jsonl
from ruletide.ingest.formats.ragged import open_dat
from ruletide.ingest.formats.text import Text, decode
from ruletide.ingest.formats.typed import open_frame, open_parquet
from ruletide.ingest.formats.workbook import sheet_as_csv
from ruletide.ingest.grid import Grid
from ruletide.ingest.options import FileType, ReadOptions, flags
from ruletide.ingest.table import Report
from ruletide.model.errors import InputError

_SUFFIXES: dict[str, FileType] = {
    **dict.fromkeys((".csv", ".tsv"), "csv"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "xlsx"),
    ".dat": "dat",
}


def list_sources(source: Any) -> list[Any]:
    sources = list(source) if isinstance(source, list | tuple) else [source]
    if not sources:
        raise InputError("there is no file to read")
    for each in sources:
        if not (_is_path(each) or hasattr(each, "columns")):
            raise InputError(
                f"read takes paths and pandas, Polars or Arrow frames, not {type(each).__name__}"
            )
    return sources


def source_name(source: Any) -> str:
    if not _is_path(source):
        return "the data frame"
    return "standard input" if source == "-" else str(Path(source))


def open_grid(db: Database, source: Any, options: ReadOptions, report: Report) -> Grid:
    name = source_name(source)
    if not _is_path(source):
        return open_frame(db, source, name)
    path = db.share.folder / source
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    file_type = options.file_type or _SUFFIXES.get(suffix)
    if file_type in ("parquet", "xlsx"):
        if source == "-":
            raise InputError(f"{file_type} can't be read from standard input. Give a file's name.")
        path.open("rb").close()  # The system says best why a file can't be opened.
    if file_type == "parquet":
        return open_parquet(db, path, name)
    if file_type == "xlsx":
        text = sheet_as_csv(path, name, db.scratch_file(), options, report)
        return open_delimited(db, text, options, report)

    text = decode(source if source == "-" else path, name, options.encoding, db.scratch_file())
    if file_type is None:
        file_type = report.guessed["file_type"] = _file_type(text)
    if file_type == "dat":
        if not options.file_type and re.search("[,;]", text.head()):
            raise InputError(
                f"{name} has commas or semicolons, which don't separate items in a .dat file. "
                f"Use {flags(file_type='csv')}, or the type dat if they are part of the items."
            )
        return open_dat(db, text)
    if file_type == "jsonl":
        return open_jsonl(db, text, options)
    return open_delimited(db, text, options, report)


def _is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def _file_type(text: Text) -> FileType:
    head = text.head().lstrip()
    if head.startswith(("{", '["')):
        return "jsonl"
    return "dat" if re.fullmatch(r"[\d \n]+", head) else "csv"

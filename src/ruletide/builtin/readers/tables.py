"""The readers of the formats that DuckDB scans. For speed, they return its tables, not records."""

from __future__ import annotations

import re
from typing import cast

from ruletide.hooks.reader import InputFile, Reader
from ruletide.ingest.database import RawTable
from ruletide.ingest.formats.dat import is_spmf, open_dat
from ruletide.ingest.formats.delimited import open_delimited
from ruletide.ingest.formats.json_records import open_json
from ruletide.ingest.formats.parquet_and_frames import open_parquet
from ruletide.ingest.formats.source_file import SourceFile
from ruletide.ingest.formats.workbook import open_workbook


class CsvReader(Reader):
    """Fields between commas, semicolons, tabs or bars."""

    name, suffixes = "csv", (".csv", ".tsv")

    def read(self, file: InputFile) -> RawTable:
        file = cast(SourceFile, file)
        return open_delimited(file.db, file.text(), file.options, file.report)


class DatReader(Reader):
    """FIMI and SPMF: a basket on each line, with spaces between its items."""

    name, aliases, suffixes = "dat", ("spmf",), (".dat", ".spmf")

    def recognises(self, head: bytes) -> bool:
        text = head.decode(errors="replace")
        return is_spmf(text) and (text.startswith("@") or "\t" not in text)  # or it may be TSV

    def read(self, file: InputFile) -> RawTable:
        file = cast(SourceFile, file)
        return open_dat(file.db, file.text(), file.options)


class JsonReader(Reader):
    """JSON Lines, a JSON array, or an object that wraps one."""

    name, aliases, suffixes = "jsonl", ("json",), (".jsonl", ".ndjson", ".json")

    def recognises(self, head: bytes) -> bool:
        return bool(re.match(rb'\s*(\{|\[\s*["\[{])', head))

    def read(self, file: InputFile) -> RawTable:
        file = cast(SourceFile, file)
        return open_json(file.db, file.text(limits_lines=False), file.options, file.report)


class ParquetReader(Reader):
    """Apache Parquet."""

    name, suffixes = "parquet", (".parquet", ".pq")

    def recognises(self, head: bytes) -> bool:
        return head.startswith(b"PAR1") and b"\0" in head

    def read(self, file: InputFile) -> RawTable:
        return open_parquet(cast(SourceFile, file).db, file.path, file.name)


class WorkbookReader(Reader):
    """A sheet of an Excel or OpenDocument workbook."""

    name, suffixes = "xlsx", (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")

    def recognises(self, head: bytes) -> bool:
        return head.startswith(b"\xd0\xcf\x11\xe0")  # an .xls file; the others are zip files

    def read(self, file: InputFile) -> RawTable:
        file = cast(SourceFile, file)
        return open_workbook(file.db, file.path, file.name, file.options, file.report)

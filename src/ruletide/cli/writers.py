"""Writing the command line's results: a writer for each format, and the file that it writes to."""

from __future__ import annotations

import os
import re
import shutil
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import replace
from datetime import datetime
from io import TextIOWrapper
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

from ruletide.cli.flag_groups import OutputOptions
from ruletide.cli.terminal import notify, show, with_flags
from ruletide.model.errors import OptionError
from ruletide.model.event import Item
from ruletide.model.rule import Change, RuleStats
from ruletide.results import dashboard, display
from ruletide.results.columns import ColumnarList
from ruletide.results.csv_export import csv_header, csv_pieces
from ruletide.results.frames import write_parquet
from ruletide.results.json_export import changes_pieces, json_pieces
from ruletide.results.snapshot import Snapshot

_MAX_UNMAPPED_SHOWN = 10
_CHANGE_COLUMNS = [
    *Change.__struct_fields__[:3],
    *(f"{name}_{when}" for when in ("before", "after") for name in RuleStats.__struct_fields__),
    *Change.__struct_fields__[5:],
]


class Writer(ABC):
    """Writes one snapshot, a `series` of them, or the changes between two."""

    #: Whether people read the output itself, which then shows `Snapshot.raised`.
    is_for_people = False

    def __init__(self, out: TextIOWrapper, series: bool, rows: int | None) -> None:
        self.out, self.series, self.rows = out, series, rows
        self._unmapped: set[Item] = set()

    def snapshot(self, snapshot: Snapshot, hint: str | None = None) -> None:
        """Write a snapshot, and its notes to stderr. A boundary's `hint` is not in its snapshot."""
        self._write_snapshot(snapshot)
        prefix = f"Snapshot {snapshot.sequence}: " * self.series
        prefix += f"In the group {snapshot.group}: " * bool(snapshot.group)
        if snapshot.raised and not self.is_for_people:
            notify(prefix + snapshot.marked(snapshot.raised), "yellow")
        if hint := hint or snapshot.hint:
            notify(prefix + snapshot.marked(hint), "yellow")
        if new := [item for item in snapshot.unmapped if item not in self._unmapped]:
            self._unmapped.update(new)
            shown, hidden = new[:_MAX_UNMAPPED_SHOWN], new[_MAX_UNMAPPED_SHOWN:]
            more = f", and {len(hidden):,} more" * bool(hidden)
            notify(f"Not in the taxonomy: {display.format_items(shown)}{more}.", "yellow")

    @abstractmethod
    def _write_snapshot(self, snapshot: Snapshot) -> None: ...

    @abstractmethod
    def changes(self, changes: Sequence[Change]) -> None: ...

    def close(self) -> None:
        self.out.flush()

    def _leading_columns(self, snapshot: Snapshot) -> dict[str, object]:
        """Return the columns that tell one snapshot's rows from another's."""
        names = ["sequence", "start", "end"] * self.series
        names += ["group"] * (snapshot.group is not None)
        return {name: getattr(snapshot, name) for name in names}


class TableWriter(Writer):
    """Writes tables for people, of at most `rows` rows each."""

    is_for_people = True

    def _write_snapshot(self, snapshot: Snapshot) -> None:
        # The hint, and the reason for a failure, go to stderr.
        raised = snapshot.raised and with_flags(snapshot.marked(snapshot.raised))
        snapshot = replace(snapshot, hint=None, error=snapshot.error and "failed", raised=raised)
        prefix = f"Snapshot {snapshot.sequence}: " * self.series
        show(display.snapshot_table(snapshot, self._limit, prefix), self.out)
        several = self.series or snapshot.group is not None
        if several and (snapshot.changes is None or snapshot.changes):
            show("", self.out)

    def changes(self, changes: Sequence[Change]) -> None:
        show(display.changes_table(changes, self._limit) if changes else "No changes.", self.out)

    @property
    def _limit(self) -> display.RowLimit:
        rows = display.DEFAULT_ROWS if self.rows is None else self.rows or None
        return display.RowLimit(rows, "--rows 0 shows all, as do --format csv and json.")


class JsonWriter(Writer):
    """Writes a line of JSON for each snapshot."""

    def _write_snapshot(self, snapshot: Snapshot) -> None:
        self._line(json_pieces(snapshot))

    def changes(self, changes: Sequence[Change]) -> None:
        self._line(chain([b'{"changes":'], changes_pieces(changes), [b"}"]))

    def _line(self, pieces: Iterable[bytes]) -> None:
        for piece in chain(pieces, [b"\n"]):
            self.out.buffer.write(piece)
        self.out.flush()


class CsvWriter(Writer):
    """Writes one CSV table, with the rows of every snapshot under one header."""

    _wrote_header = False

    def _write_snapshot(self, snapshot: Snapshot) -> None:
        leading = self._leading_columns(snapshot)
        leading |= {
            name: time.isoformat() for name, time in leading.items() if isinstance(time, datetime)
        }
        if snapshot.group:  # a quote mark keeps a spreadsheet from taking it for a formula
            leading["group"] = re.sub(r"^(?=[-=+@\s])", "'", snapshot.group)
        self._write(snapshot.table if snapshot.changes is None else snapshot.changes, leading)

    def changes(self, changes: Sequence[Change]) -> None:
        self._write(changes, {})

    def _write(self, table: Sequence[object], leading: Mapping[str, object]) -> None:
        """Write a table's rows. A boundary with nothing to compare has `()` for its changes."""
        if not self._wrote_header:
            names = table.arrays(slice(0)) if isinstance(table, ColumnarList) else _CHANGE_COLUMNS
            self.out.buffer.write(csv_header([*leading, *names]))
            self._wrote_header = True
        if table:
            assert isinstance(table, ColumnarList)
            for piece in csv_pieces(table, leading.values()):
                self.out.buffer.write(piece)
        self.out.flush()


class ParquetWriter(Writer):
    """Writes one Parquet file, once it has every snapshot."""

    def __init__(self, out: TextIOWrapper, series: bool, rows: int | None) -> None:
        if out.isatty():
            raise OptionError("Parquet is not for a terminal; name a file with --output")
        super().__init__(out, series, rows)
        self._snapshots: list[Snapshot] = []

    def _write_snapshot(self, snapshot: Snapshot) -> None:
        if snapshot.changes is not None:
            self.changes(snapshot.changes)
        self._snapshots.append(snapshot)

    def changes(self, changes: Sequence[Change]) -> None:
        raise OptionError("changes can be written as a table, JSON or CSV, but not as Parquet")

    def close(self) -> None:
        if self._snapshots:
            with TemporaryDirectory() as folder:
                file = Path(folder, "rules.parquet")
                write_parquet([(self._leading_columns(s), s.table) for s in self._snapshots], file)
                self.out.buffer.write(file.read_bytes())
        super().close()


class HtmlWriter(Writer):
    """Writes the dashboard as one file, once it has every snapshot."""

    def __init__(self, out: TextIOWrapper, series: bool, rows: int | None) -> None:
        if out.isatty():
            raise OptionError("--format html makes a page; name its file with --output")
        super().__init__(out, series, rows)
        self._payloads: list[bytes] = []

    def _write_snapshot(self, snapshot: Snapshot) -> None:
        if snapshot.min_confidence is None:
            raise OptionError("--format html shows rules, so it can't go with --no-rules")
        self._payloads.append(dashboard.payload(snapshot))

    def changes(self, changes: Sequence[Change]) -> None:
        raise OptionError("--format html shows snapshots; for changes, use mine --changes")

    def close(self) -> None:
        if self._payloads:
            self.out.buffer.write(dashboard.saved_page(self._payloads).encode())
        super().close()


_WRITERS: dict[str, type[Writer]] = {
    "table": TableWriter,
    "json": JsonWriter,
    "csv": CsvWriter,
    "parquet": ParquetWriter,
    "html": HtmlWriter,
}
#: File extensions that imply a format, besides each format's own name.
_EXTENSION_FORMATS = {"": "table", "txt": "table", "jsonl": "json", "ndjson": "json"}


@contextmanager
def open_writer(output: OutputOptions, *inputs: str, series: bool = False) -> Iterator[Writer]:
    """Yield a writer as the flags ask. Call it before the work, to refuse a bad path early.

    With no format, the path's extension gives it. `inputs` are files that must not be overwritten.
    `series` says that a snapshot will be written for each boundary.
    """
    path = output.path
    extension = path.suffix[1:].lower() if path else ""
    writer = _WRITERS.get(output.format or _EXTENSION_FORMATS.get(extension, extension))
    if writer is None:
        raise OptionError(f"the name {str(path)!r} doesn't say which --format to write")
    with _open_stream(path, inputs) as out, closing(writer(out, series, output.rows)) as opened:
        yield opened


def _open_stream(path: Path | None, inputs: Sequence[str]) -> AbstractContextManager[TextIOWrapper]:
    """Open stdout, a special file as it is, or a temporary file that will replace `path`."""
    if path is None:
        return nullcontext(cast(TextIOWrapper, sys.stdout))
    if path.exists() and not path.is_file():  # such as a named pipe, which can't be replaced
        return _create(path, path)
    if path.exists() and any(Path(each).exists() and path.samefile(each) for each in inputs):
        raise OptionError(f"--output {str(path)!r} would overwrite the input")
    return _replacing(path)


@contextmanager
def _replacing(path: Path) -> Iterator[TextIOWrapper]:
    """Yield a temporary file beside `path`, which replaces it if the block succeeds."""
    target = path.resolve()
    temporary = target.with_name(f".ruletide-{os.urandom(6).hex()}.tmp")
    try:
        with _create(temporary, path) as out:
            if target.exists():
                shutil.copymode(target, temporary)
            yield out
        temporary.replace(target)
    finally:
        if temporary.exists():
            temporary.unlink()


def _create(path: Path, shown_as: Path) -> TextIOWrapper:
    """Open a file for writing. An error names `shown_as`, the path that the user typed."""
    try:
        return path.open("w", encoding="utf-8")
    except OSError as error:
        raise OptionError(f"can't write --output {str(shown_as)!r}: {error.strerror}") from None

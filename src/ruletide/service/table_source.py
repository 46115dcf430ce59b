"""A run's source when that is a table: a file that `mine` would read, or what `read` returned."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from zlib import crc32

import numpy as np
from msgspec.structs import asdict

from ruletide.hooks.address import Address
from ruletide.hooks.registry import Registry
from ruletide.hooks.source import Batch, Gap, Source
from ruletide.ingest.mapping import Fields
from ruletide.ingest.options import ReadOptions, WindowReadOptions
from ruletide.ingest.table import Table
from ruletide.model.baskets import Baskets
from ruletide.model.errors import InputError, OptionError
from ruletide.model.event_table import EventTable
from ruletide.model.option_text import Option, OptionText
from ruletide.service.retry import log
from ruletide.windows.table_batches import event_table, in_time_order, rows_between
from ruletide.windows.window import Window


class TableRowSource(Source):
    """Gives a table's baskets in the order in which `mine` replays them, as runs of its rows.

    `table` is the baskets, or the path to read them from. A file's position is its checksum, the
    number of its baskets, and how many of them were given, so a finished file is not read again.
    It has its ids if `keeps_ids`, or if the run has state.
    """

    name = "table"
    finite = True

    def __init__(
        self,
        table: Baskets | str,
        fields: Fields,
        window: Window,
        registry: Registry,
        keeps_ids: bool,
    ) -> None:
        super().__init__(Address(""))
        self._given, self._options, self._window = table, given_options(fields), window
        self._registry, self._keeps_ids = registry, keeps_ids
        self._path = Path(table).absolute() if isinstance(table, str) and table != "-" else None
        self.label = f"table {self._path}" if self._path else "a table"
        self._table: EventTable | None = None
        self._n_baskets: Any = None  # until the table is read
        self._n_given = 0

    def open(self, position: Any) -> None:
        self._checksum = _checksum(self._path) if self._path and self.has_state else None
        checksum, self._n_baskets, self._n_given = position or (self._checksum, None, 0)
        if checksum != self._checksum:
            raise Gap(f"{self._path} has changed since it was read (going on reads all of it)")
        if self._n_given == self._n_baskets:
            log.info("%s was read into this state already", self._path)
            return
        self._table = self._load()
        if self._n_baskets not in (None, len(self._table)):
            raise Gap(f"{self._path} was partly read with other options (going on reads all of it)")
        self._n_baskets = len(self._table)

    def read(self, limit: int, timeout: float) -> Batch:
        if self._table is None or self._n_given == self._n_baskets:
            return Batch(backlog=0, drained=True, ended=True)
        run = slice(self._n_given, min(self._n_given + limit, self._n_baskets))
        self._n_given = run.stop
        position = None if self._checksum is None else (self._checksum, self._n_baskets, run.stop)
        rows: Any = rows_between(self._table, run)
        return Batch(rows, position, backlog=self._n_baskets - run.stop)

    def _load(self) -> EventTable:
        baskets, window, is_timed = self._given, self._window, True
        if isinstance(baskets, str):
            # A later run on the state may repeat or void these sales, which only their ids show.
            keeps_ids = self._keeps_ids or self.has_state
            baskets = read_table(baskets, self._options, window, self._registry, keeps_ids)
            is_timed = (
                window.timed or "time" in self._options
            )  # times that were guessed set no order
        table = event_table(baskets, window.zone, may_lack_times=False)
        if baskets.times is None:
            table = replace(table, times=None)
        elif is_timed:
            table, _ = in_time_order(table)
        if table.ids is not None and not window.timed:  # where an id that comes again is a conflict
            last = [*{id: at for at, id in enumerate(table.ids.tolist())}.values()]
            ids = np.full(len(table), None)
            ids[last] = table.ids[last]
            table = replace(table, ids=ids)
        return table


def is_table(path: str, fields: Fields, registry: Registry) -> bool:
    """Return whether a file is plainly in another format than JSON Lines. Stdin is not."""
    from ruletide.ingest.formats.stream_or_table import is_json_lines

    return path != "-" and not is_json_lines(Path(path), registry, fields.columns)


def file_options(fields: Fields) -> list[str]:
    """Return the names of the options that were given and that only a table has."""
    return [name for name in given_options(fields) if name not in Fields.__struct_fields__]


def refuse_file_options(names: Sequence[str]) -> None:
    """Raise `OptionError` if any such options are named, for a run that reads no table."""
    for name in names:
        raise OptionError(OptionText("{} is for a file, or for {backfill}", Option(name)))


def check_is_json_lines(first: Sequence[Any], registry: Registry) -> None:
    """Raise `InputError` if the first lines of stdin are plainly a table's or an array's."""
    lines = [line for line in first if isinstance(line, bytes)]
    if lines and lines[0].startswith(b"{") and lines[0].rstrip().endswith(b"}"):
        return  # The readers are slow to import.
    from ruletide.ingest.formats.stream_or_table import table_type

    if file_type := table_type(lines, registry):
        text = "stdin is not JSON Lines. To read it as a table, use {file_type}."
        raise InputError(OptionText(text, file_type=file_type))


def given_options(fields: Fields) -> dict[str, Any]:
    """Return the options of `read` in which some fields differ from the defaults."""
    defaults = asdict(ReadOptions())
    return {name: value for name, value in asdict(fields).items() if value != defaults[name]}


def read_table(
    source: Any,
    options: Mapping[str, Any],
    window: Window,
    registry: Registry,
    keeps_ids: bool,
    reword: Callable[[str], str] = lambda report: report,
) -> Table:
    """Read files or frames as `mine` does for a window, and log the report."""
    from ruletide.ingest.reader import read_shard
    from ruletide.ingest.reader_group import SINGLE_READER

    given = {"timezone": str(window.zone), **options, "is_timed": window.timed}
    parsed = WindowReadOptions.parse(given | {"keeps_ids": keeps_ids})
    table = read_shard(source, parsed, SINGLE_READER, None, registry)
    for line in _lines_of(reword(table.report.message)):
        log.info("%s", line)
    return table


def _lines_of(text: str) -> list[OptionText]:
    lines: list[list[Any]] = [[]]
    for part in OptionText.of([text]).parts:
        first, *others = part.split("\n") if isinstance(part, str) else [part]
        lines[-1].append(first)
        lines += ([each] for each in others)
    return list(map(OptionText.of, lines))


def _checksum(path: Path) -> int:
    checksum = 0
    try:
        with path.open("rb") as file:
            for block in iter(partial(file.read, 1 << 20), b""):
                checksum = crc32(block, checksum)
    except OSError as error:
        raise InputError(f"{path} can't be read: {error.strerror}") from None
    return checksum

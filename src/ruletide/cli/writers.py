"""Writing the command line's results: what all writers share, and those of the export formats."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from datetime import datetime
from io import TextIOWrapper
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import msgspec

from ruletide.cli.findings import is_for_findings_alone
from ruletide.cli.terminal import notify
from ruletide.miner import BaseMiner
from ruletide.model.baskets import Baskets
from ruletide.model.errors import OptionError
from ruletide.model.event import Item
from ruletide.model.query import Query
from ruletide.model.rule import Change
from ruletide.query.plan import QueryPlan
from ruletide.query.without_rules import without_rules
from ruletide.results.columnar import ColumnarList
from ruletide.results.columns import ChangeList
from ruletide.results.csv_export import csv_header, csv_pieces, spreadsheet_text
from ruletide.results.frames import write_parquet
from ruletide.results.json_export import changes_pieces, json_pieces
from ruletide.results.snapshot import Snapshot
from ruletide.results.story_json import ComparisonBody
from ruletide.results.story_list import StoryList
from ruletide.results.text_table import format_items

_MAX_UNMAPPED_SHOWN = 10


class MinedSales(NamedTuple):
    """The baskets that a command's snapshots came from, and how it mined them."""

    baskets: Baskets
    #: Returns the same sales with their times, or None if they have no usable ones.
    with_times: Callable[[], Baskets | None]
    plan: QueryPlan
    query: dict[str, Any]
    timezone: str | None


class Writer(ABC):
    """Writes one snapshot, a `series` of them, the changes between two, or a comparison."""

    #: Whether people read the output itself, which then shows `raised` and `findings_hint`.
    is_for_people = False
    #: Whether it shows a replay's news, even if `--changes` was not typed.
    tells_news = False

    def __init__(self, out: TextIOWrapper, series: bool, rows: int | None) -> None:
        self.out, self.series, self.rows = out, series, rows
        self._unmapped: set[Item] = set()
        self._groups_left_out: int | None = None

    def query_for(
        self, typed: dict[str, Any], thresholds_are_saved: bool = False
    ) -> dict[str, Any]:
        """Return the options to mine with, given the query flags that were typed.

        With `thresholds_are_saved`, they will override the options of a service.
        """
        return typed

    def query_for_changes(self, typed: dict[str, Any]) -> dict[str, Any]:
        """Return the options to replay with under `--changes`, given the query flags."""
        return typed

    def replaying(self, miner: BaseMiner) -> AbstractContextManager[None]:
        """Return a context within which this miner's boundaries are written."""
        return nullcontext()

    def sales(self, sales: MinedSales) -> None:  # noqa: B027 - few formats have a use for them
        """Take the baskets behind the snapshots, if the command has them."""

    def snapshot(self, snapshot: Snapshot, hint: str | None = None) -> None:
        """Write a snapshot, and its notes to stderr. A boundary's `hint` is not in its snapshot."""
        self._write_snapshot(snapshot)
        prefix = f"Snapshot {snapshot.sequence}: " * self.series
        if (left_out := snapshot.groups_left_out) and left_out != self._groups_left_out:
            notify(f"{prefix}Groups left out by --min-baskets: {left_out:,}.", "yellow")
        self._groups_left_out = left_out
        prefix += f"In the group {snapshot.group}: " * bool(snapshot.group)
        for note in filter(None, (snapshot.findings_hint, snapshot.raised)):
            if not self.is_for_people:
                notify(prefix + snapshot.marked(note), "yellow")
        if hint := hint or snapshot.hint:
            notify(prefix + snapshot.marked(hint), "yellow")
        if new := [item for item in snapshot.unmapped if item not in self._unmapped]:
            self._unmapped.update(new)
            shown, hidden = new[:_MAX_UNMAPPED_SHOWN], new[_MAX_UNMAPPED_SHOWN:]
            more = f", and {len(hidden):,} more" * bool(hidden)
            notify(f"Not in the taxonomy: {format_items(shown)}{more}.", "yellow")

    @abstractmethod
    def _write_snapshot(self, snapshot: Snapshot) -> None: ...

    @abstractmethod
    def changes(self, changes: Sequence[Change]) -> None: ...

    @abstractmethod
    def stories(self, stories: StoryList) -> None: ...

    def close(self) -> None:
        self.out.flush()


class JsonWriter(Writer):
    """Writes a line of JSON for each snapshot."""

    def _write_snapshot(self, snapshot: Snapshot) -> None:
        self._line(json_pieces(snapshot))

    def changes(self, changes: Sequence[Change]) -> None:
        self._line(chain([b'{"changes":'], changes_pieces(changes), [b"}"]))

    def stories(self, stories: StoryList) -> None:
        self._line([msgspec.json.encode(ComparisonBody(list(stories)))])

    def _line(self, pieces: Iterable[bytes]) -> None:
        for piece in chain(pieces, [b"\n"]):
            self.out.buffer.write(piece)
        self.out.flush()


class _OneTableWriter(Writer):
    """Writes one table of each snapshot."""

    def query_for(
        self, typed: dict[str, Any], thresholds_are_saved: bool = False
    ) -> dict[str, Any]:
        if "findings" not in typed or not is_for_findings_alone(typed):
            return typed
        has_number = typed["findings"].isdigit() or "limit" not in typed
        return without_rules(typed if has_number else typed | {"findings": typed["limit"]})

    def query_for_changes(self, typed: dict[str, Any]) -> dict[str, Any]:
        return without_rules(typed) if typed.get("rules") is False else typed

    def _table(self, snapshot: Snapshot) -> ColumnarList[Any]:
        """Return its findings; or else its changes, which with no rules are only the news."""
        if snapshot.findings is not None or snapshot.changes is None:
            return snapshot.exported
        if snapshot.min_confidence is None and snapshot.news is not None:
            return snapshot.news
        return snapshot.changes

    def _leading_columns(self, snapshot: Snapshot) -> dict[str, object]:
        """Return the columns that tell one snapshot's rows from another's."""
        names = ["sequence", "start", "end"] * self.series
        names += ["group"] * (snapshot.group is not None)
        return {name: getattr(snapshot, name) for name in names}


class CsvWriter(_OneTableWriter):
    """Writes one CSV table, with the rows of every snapshot under one header."""

    _wrote_header = False

    def _write_snapshot(self, snapshot: Snapshot) -> None:
        leading = self._leading_columns(snapshot)
        leading |= {
            name: time.isoformat() for name, time in leading.items() if isinstance(time, datetime)
        }
        if snapshot.group:
            leading["group"] = spreadsheet_text(snapshot.group)
        self._write(self._table(snapshot), leading)

    def changes(self, changes: Sequence[Change]) -> None:
        self._write(ChangeList.of(changes), {})

    def stories(self, stories: StoryList) -> None:
        self._write(stories, {})

    def _write(self, table: ColumnarList[Any], leading: Mapping[str, object]) -> None:
        if not self._wrote_header:
            self.out.buffer.write(csv_header([*leading, *table.arrays(slice(0))]))
            self._wrote_header = True
        for piece in csv_pieces(table, leading.values()):
            self.out.buffer.write(piece)
        self.out.flush()


class ParquetWriter(_OneTableWriter):
    """Writes one Parquet file, once it has every snapshot."""

    def __init__(self, out: TextIOWrapper, series: bool, rows: int | None) -> None:
        if out.isatty():
            raise OptionError("Parquet is not for a terminal; name a file with --output")
        super().__init__(out, series, rows)
        self._parts: list[tuple[Mapping[str, object], ColumnarList[Any]]] = []

    def _write_snapshot(self, snapshot: Snapshot) -> None:
        self._parts.append((self._leading_columns(snapshot), self._table(snapshot)))

    def changes(self, changes: Sequence[Change]) -> None:
        self._parts.append(({}, ChangeList.of(changes)))

    def stories(self, stories: StoryList) -> None:
        self._parts.append(({}, stories))

    def close(self) -> None:
        if self._parts:
            with TemporaryDirectory() as folder:
                file = Path(folder, "rules.parquet")
                write_parquet(self._parts, file)
                self.out.buffer.write(file.read_bytes())
        super().close()


class PmmlWriter(Writer):
    """Writes one PMML document, with a model for each group, once it has every snapshot."""

    def __init__(self, out: TextIOWrapper, series: bool, rows: int | None) -> None:
        if series:
            raise OptionError(
                "PMML holds the rules of one window; leave out --window and --every, or write JSON"
            )
        super().__init__(out, series, rows)
        self._snapshots: list[Snapshot] = []

    def query_for(
        self, typed: dict[str, Any], thresholds_are_saved: bool = False
    ) -> dict[str, Any]:
        if Query().override({"findings": typed.get("findings")}).findings:
            raise OptionError("PMML holds rules or itemsets, and not --findings")
        return typed

    def _write_snapshot(self, snapshot: Snapshot) -> None:
        self._snapshots.append(snapshot)

    def changes(self, changes: Sequence[Change]) -> None:
        raise OptionError("PMML holds rules or itemsets, and not their changes")

    def stories(self, stories: StoryList) -> None:
        raise OptionError("PMML holds rules or itemsets, and not a comparison")

    def close(self) -> None:
        from ruletide.results.pmml_export import pmml_pieces  # here, since it loads urllib

        if self._snapshots:
            for piece in pmml_pieces(self._snapshots):
                self.out.buffer.write(piece)
        super().close()

"""Loading every layout into one form: a DuckDB table with a line for each item of each basket."""

from __future__ import annotations

from bisect import bisect_right
from functools import cached_property
from typing import Any

import numpy as np

from ruletide.ingest.column_plan import ColumnPlan
from ruletide.ingest.column_roles import ColumnRoles, RoleGuesser
from ruletide.ingest.database import RawColumn, RawTable, ScratchDatabase
from ruletide.ingest.lines import EncodedColumn, Lines
from ruletide.ingest.options import ReadOptions
from ruletide.ingest.table import Report
from ruletide.model.arrays import Bools, Indices, Ints
from ruletide.model.errors import InputError

# A row's position is its source's index times this, plus its own index in that source.
_MAX_SOURCE_ROWS = 1 << 40


class LineItems(Lines):
    """The SQL table `lines`, which holds the baskets that fall to this reader.

    `plan` says what its columns are. Where a row holds several items, `place` is the line's place
    in its row, from 1, or 0 for a basket that is written as empty. Where there are several readers,
    `position` identifies the line's row among all the sources.

    `sources` and `roles` have an entry for each source loaded, and `source_offsets` has the line
    at which each starts. `options` and `report` are those of the whole read.
    """

    def __init__(self, db: ScratchDatabase, options: ReadOptions, report: Report) -> None:
        self.db, self.readers = db, db.readers
        self.sources: list[RawTable] = []
        self.roles: list[ColumnRoles] = []
        self.source_offsets = [0]
        self.options: ReadOptions = options
        self.report, self.settled = report, {}
        self.plan = ColumnPlan(db, options, report)

    def __len__(self) -> int:
        return self.source_offsets[-1]

    def load(self, raw: RawTable) -> None:
        """Append the lines of one source."""
        roles = RoleGuesser(raw, self.options, self.report).guess_roles()
        if self.roles:  # The table has the first source's columns.
            shapes = {(r.layout, len(r.basket), r.quantity is None) for r in (roles, self.roles[0])}
            if len(shapes) > 1:
                raise InputError(f"{raw.name} is not laid out like {self.sources[0].name}.")
        known = set(self.plan.names)
        columns = self.plan.columns_of(raw, roles)
        for name in columns.keys() - known if known else ():
            self.db.run(f"ALTER TABLE lines ADD COLUMN {name} VARCHAR DEFAULT ''")
        statement = "INSERT INTO lines BY NAME" if self.sources else "CREATE TABLE lines AS"
        [(n_added,)] = self.db.run(f"{statement} {self._select_sql(raw, columns)}")
        raw.check_scan()
        self.sources.append(raw)
        self.roles.append(roles)
        self.source_offsets.append(len(self) + n_added)

    @property
    def name(self) -> str:
        """The names of the sources, for messages."""
        return ", ".join(raw.name for raw in self.sources)

    @cached_property
    def places(self) -> Ints:
        """Each line's `place`."""
        if self.roles[0].layout == "long":
            return np.broadcast_to(np.int32(1), len(self))
        return self.db.fetch_arrays("SELECT place::INTEGER FROM lines")[0]

    @cached_property
    def rows(self) -> Ints:
        """The row that each line came from, counted over all the sources."""
        return np.cumsum(self.places <= 1, dtype=np.int32) - 1

    @cached_property
    def positions(self) -> Indices:
        """The row that each line came from, counted over the rows of all the readers."""
        if self.readers.size == 1:
            return self.rows
        return self.db.fetch_arrays("SELECT position FROM lines")[0]

    def factorize(self, column: str) -> tuple[str, Ints]:
        """Make an SQL table of a column's distinct values, in order of first appearance.

        Returns the table's name, and each line's row in it.
        """
        table = self.db.unique_name()
        self.db.run(f"""CREATE TABLE {table} AS
            SELECT {column} AS value FROM lines GROUP BY {column} ORDER BY min(rowid)""")
        line, code = self.db.fetch_arrays(f"""
            SELECT lines.rowid, {table}.rowid::INTEGER AS code
            FROM lines JOIN {table} ON {column} = value""")
        codes = np.empty(len(self), np.int32)
        codes[line] = code  # A join keeps no order.
        return table, codes

    def column(self, name: str) -> EncodedColumn:
        """Return a column. Its `values` are those of all readers, so that all judge them alike."""
        table, codes = self.factorize(name)
        own = self.db.fetch_arrays(f"FROM {table}")[0].tolist()
        is_number = name not in self.plan.texts
        if self.readers.size == 1:
            return EncodedColumn(own, codes, is_number)
        sql = f"SELECT min(position) FROM lines GROUP BY {name} ORDER BY min(rowid)"
        [first_positions] = self.db.fetch_arrays(sql)
        values = self.readers.all_reduce(_merge_by_position, (first_positions.tolist(), own))
        code_of = {value: code for code, value in enumerate(values)}
        shared_codes = np.array([code_of[value] for value in own], np.int32)
        return EncodedColumn(values, shared_codes[codes], is_number)

    def refuse(self, is_bad: Bools, problem: str, quoting: str | None = None) -> None:
        """Raise an `InputError` that names the first bad line of any reader, if there is one.

        `quoting` is a column whose cell opens the message, as in "the time '25:00' ...".
        """
        first = None
        if is_bad.any():
            line = int(is_bad.argmax())
            if quoting:
                noun = "id" if quoting == "basket" else quoting
                has_two = quoting == "time" and "clock" in self.plan.names
                cell = self._cell("time || ' ' || clock" if has_two else quoting, line)
                problem = f"the {noun} {cell!r} " + problem
            first = self._position(line), problem
        if first := min(filter(None, self.readers.all_reduce(list, first)), default=None):
            source, row = divmod(first[0], _MAX_SOURCE_ROWS)
            raw = self.sources[source]
            raise InputError(f"{raw.name}, {raw.describe_row(row)}: " + first[1])

    def _cell(self, column: str, line: int) -> Any:
        return self.db.run(f"SELECT {column} FROM lines WHERE rowid = {line}")[0][0]

    def _position(self, line: int) -> int:
        if self.readers.size > 1:
            return int(self._cell("position", line))
        source = bisect_right(self.source_offsets, line) - 1
        row = self.rows[line] - self.rows[self.source_offsets[source]]
        return source * _MAX_SOURCE_ROWS + int(row)

    def _select_sql(self, raw: RawTable, columns: dict[str, RawColumn]) -> str:
        """Return the query that gives this reader's lines of a source."""
        row_cells = ", ".join(f"{column.sql} AS {name}" for name, column in columns.items())
        cells = ", ".join(
            f"coalesce({f'unnest({name})' if column.is_list else name}, '') AS {name}"
            for name, column in columns.items()
        )
        if columns["item"].is_list:
            cells += """, coalesce(unnest(
                CASE WHEN item = [] THEN [0] ELSE generate_series(1, coalesce(len(item), 1)) END
            ), 2)::INTEGER AS place"""
        if self.readers.size == 1:
            return f"SELECT {cells} FROM (SELECT {row_cells} FROM {raw.relation})"
        position = f"{len(self.sources) * _MAX_SOURCE_ROWS} + row_number() OVER () - 1"
        owner = self._owner_sql(columns["basket"]) if "basket" in columns else "NULL"
        return f"""SELECT {cells}, position
            FROM (SELECT {row_cells}, {position} AS position, {owner} AS owner FROM {raw.relation})
            WHERE coalesce(owner, position % {self.readers.size}) = {self.readers.rank}"""

    def _owner_sql(self, basket: RawColumn) -> str:
        """Return SQL for the rank of the reader that keeps a row.

        A row with no id may belong to the basket above it, so it goes to that basket's reader.
        """
        last = self._position(len(self) - 1) if len(self) else -1
        _, above = self.readers.all_reduce(max, (last, self.readers.rank))
        return f"""coalesce(last_value(
            CASE WHEN {basket.sql} IS NOT NULL THEN hash({basket.sql}) % {self.readers.size} END
            IGNORE NULLS) OVER (ROWS UNBOUNDED PRECEDING), {above})"""


def _merge_by_position(by_reader: list[tuple[list[int], list[str]]]) -> list[str]:
    """Merge the readers' values in order of first appearance, given where each first saw them."""
    seen = [pair for positions, values in by_reader for pair in zip(positions, values, strict=True)]
    return list(dict.fromkeys(value for _, value in sorted(seen, key=lambda pair: pair[0])))

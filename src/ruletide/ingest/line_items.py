"""Loading every layout into one form: a DuckDB table with a line for each item of each basket."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ruletide.ingest.column_roles import ColumnRoles, RoleGuesser
from ruletide.ingest.database import RawColumn, RawTable, ScratchDatabase
from ruletide.ingest.mapping import SkipRule
from ruletide.ingest.options import ReadOptions
from ruletide.ingest.table import Report
from ruletide.model.arrays import Bools, Ints
from ruletide.model.errors import InputError
from ruletide.model.name_matching import fold
from ruletide.model.option_text import OptionText

# Joins the parts of a basket's id, and a one-hot column's name to its cell.
UNIT_SEPARATOR = "\x1f"
# A row's position is its source's index times this, plus its own index in that source.
_MAX_SOURCE_ROWS = 1 << 40


class EncodedColumn(NamedTuple):
    """A dictionary-encoded column: line `i` holds `values[codes[i]]`.

    Python looks at each distinct value once, and only NumPy looks at every line.
    """

    values: list[str]
    codes: Ints

    def mask(self, test: Callable[[str], object]) -> Bools:
        """Return a mask of the lines whose value passes `test`."""
        passes: Bools = np.array([bool(test(value)) for value in self.values])
        return passes[self.codes]

    def filled(self) -> Bools:
        """Return a mask of the lines whose value is not blank."""
        return self.mask(str.strip)


class LineItems:
    """The SQL table `lines`, which holds the baskets that fall to this reader.

    Its columns are `item`, and as needed `basket`, `quantity`, `time`, `negative`, `tag0`, `skip0`,
    `scope0` and so on. Where a row holds several items, `place` is the line's place in its row,
    from 1, or 0 for a basket that is written as empty. Where there are several readers, `position`
    identifies the line's row among all the sources.

    `sources` and `roles` have an entry for each source loaded, and `source_offsets` has the line
    at which each starts. `options` and `report` are those of the whole read.
    """

    def __init__(self, db: ScratchDatabase, options: ReadOptions, report: Report) -> None:
        self.db, self.readers = db, db.readers
        self.sources: list[RawTable] = []
        self.roles: list[ColumnRoles] = []
        self.source_offsets = [0]
        self.options = options
        self.report = report

    def __len__(self) -> int:
        return self.source_offsets[-1]

    def load(self, raw: RawTable) -> None:
        """Append the lines of one source."""
        roles = RoleGuesser(raw, self.options, self.report).guess_roles()
        if self.roles:  # The table has the first source's columns.
            shapes = {(r.layout, len(r.basket), r.quantity is None) for r in (roles, self.roles[0])}
            if len(shapes) > 1:
                raise InputError(f"{raw.name} is not laid out like {self.sources[0].name}.")
            roles = replace(roles, id_scopes=roles.id_scopes[: len(self.roles[0].id_scopes)])
        statement = "INSERT INTO lines BY NAME" if self.sources else "CREATE TABLE lines AS"
        [(n_added,)] = self.db.run(f"{statement} {self._select_sql(raw, roles)}")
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
            return np.ones(len(self), np.int32)
        return self.db.fetch_arrays("SELECT place::INTEGER FROM lines")[0]

    @cached_property
    def rows(self) -> Ints:
        """The row that each line came from, counted over all the sources."""
        return np.cumsum(self.places <= 1, dtype=np.int32) - 1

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
        if self.readers.size == 1:
            return EncodedColumn(own, codes)
        sql = f"SELECT min(position) FROM lines GROUP BY {name} ORDER BY min(rowid)"
        [first_positions] = self.db.fetch_arrays(sql)
        values = self.readers.all_reduce(_merge_by_position, (first_positions.tolist(), own))
        code_of = {value: code for code, value in enumerate(values)}
        return EncodedColumn(values, np.array([code_of[value] for value in own], np.int32)[codes])

    def raise_at_first(self, is_bad: Bools, problem: str, quoting: str | None = None) -> None:
        """Raise an `InputError` that names the first bad line of any reader, if there is one.

        `quoting` is a column whose cell opens the message, as in "the time '25:00' ...".
        """
        first = None
        if is_bad.any():
            line = int(is_bad.argmax())
            if quoting:
                noun = "id" if quoting == "basket" else quoting
                problem = f"the {noun} {self._cell(quoting, line)!r} " + problem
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

    def _select_sql(self, raw: RawTable, roles: ColumnRoles) -> str:
        """Return the query that gives this reader's lines of a source."""
        columns = self._columns_to_load(raw, roles)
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
        owner = self._owner_sql(columns["basket"]) if roles.basket else "NULL"
        return f"""SELECT {cells}, position
            FROM (SELECT {row_cells}, {position} AS position, {owner} AS owner FROM {raw.relation})
            WHERE coalesce(owner, position % {self.readers.size}) = {self.readers.rank}"""

    def _columns_to_load(self, raw: RawTable, roles: ColumnRoles) -> dict[str, RawColumn]:
        """Return the expression for each column of `lines`, by its name there."""
        options = self.options
        item = self._item_column(roles)
        columns = {"item": item}
        if roles.basket:
            columns["basket"] = _basket_id_column(roles.basket)
        if options.time:
            columns["time"] = _time_column([raw.column(name) for name in options.time])
        if roles.quantity:
            columns["quantity"] = roles.quantity
        elif options.quantity:
            problem = "{}: quantities need a row per item, as with {layout}."
            raise InputError(OptionText(problem, raw.name, layout="long"))
        columns |= {f"tag{i}": raw.column(name) for i, name in enumerate(options.tag)}
        columns |= {f"scope{i}": scope for i, scope in enumerate(roles.id_scopes)}
        if (self.roles[0] if self.roles else roles).unused_numeric:
            columns["negative"] = self._first_negative_column(roles.unused_numeric)
        for i, rule in enumerate(map(SkipRule.parse, options.skip)):
            if tested := skip_column(rule, raw, roles):
                columns[f"skip{i}"] = tested
        if not item.is_list and (nested := [c.name for c in columns.values() if c.is_list]):
            raise InputError(f"{raw.name}: {nested[0]!r} holds lists, but the items do not.")
        return columns

    def _owner_sql(self, basket: RawColumn) -> str:
        """Return SQL for the rank of the reader that keeps a row.

        A row with no id may belong to the basket above it, so it goes to that basket's reader.
        """
        last = self._position(len(self) - 1) if len(self) else -1
        _, above = self.readers.all_reduce(max, (last, self.readers.rank))
        return f"""coalesce(last_value(
            CASE WHEN {basket.sql} IS NOT NULL THEN hash({basket.sql}) % {self.readers.size} END
            IGNORE NULLS) OVER (ROWS UNBOUNDED PRECEDING), {above})"""

    def _item_column(self, roles: ColumnRoles) -> RawColumn:
        """Return a column of each row's one item, or of its list of items."""
        if roles.layout == "long":
            return roles.items[0]
        if roles.layout == "onehot":
            sql = self._one_hot_sql(roles.items)
        elif roles.is_bracketed:
            sql = f"nullif(trim({roles.items[0].sql}), '')::VARCHAR[]"
        elif len(roles.items) == 1 and roles.items[0].is_list:
            sql = roles.items[0].sql
        else:
            sql = f"[{', '.join(column.sql for column in roles.items)}]"
        if roles.item_separator:
            # The comma in `Latte (Large, Oat)` is within an item.
            item_pattern = self.db.bind(rf"(?s)((?:\([^()]*\)|.)*?)\Q{roles.item_separator}\E")
            separator = self.db.bind(roles.item_separator)
            items = f"""CASE WHEN contains(cell, '(')
                THEN regexp_extract_all(cell || {separator}, {item_pattern}, 1)
                ELSE string_split(coalesce(cell, ''), {separator}) END"""
            sql = f"flatten(list_transform({sql}, lambda cell: {items}))"
        return RawColumn("item", sql, is_list=True)

    def _first_negative_column(self, columns: list[RawColumn]) -> RawColumn:
        """Return a column that names the first of `columns` that is below zero in each row."""
        names = (
            f"""CASE WHEN
                ({column.sql} < '0' OR suffix({column.sql}, '-') OR prefix({column.sql}, '−'))
                AND regexp_matches({column.sql}, '^ *[-−(].*[1-9]|[1-9].*-$')
                THEN {self.db.bind(column.name)} END, """
            for column in columns
        )
        return RawColumn("negative", f"coalesce({''.join(names)}'')")

    def _one_hot_sql(self, columns: list[RawColumn]) -> str:
        """Return SQL for a list of each column's name joined to its cell.

        Cells that plainly say no, which are most of them, are left out.
        """
        cells = ", ".join(
            f"""CASE WHEN {column.sql} NOT IN ('', '0', 'false', 'False')
                THEN {self.db.bind(column.name + UNIT_SEPARATOR)} || {column.sql} END"""
            for column in columns
        )
        filled = f"concat({', '.join(column.sql for column in columns)}) <> ''"
        return f"CASE WHEN {filled} THEN list_filter([{cells}], lambda cell: cell IS NOT NULL) END"


def skip_column(rule: SkipRule, raw: RawTable, roles: ColumnRoles) -> RawColumn | None:
    """Return the column that a rule tests, or None if it tests the items, in whatever layout."""
    if fold(rule.column) == "item" and "item" not in map(fold, raw.column_names):
        return None
    column = raw.column(rule.column)
    return None if [column] == roles.items else column


def _basket_id_column(columns: list[RawColumn]) -> RawColumn:
    """Return a column that joins the parts of an id, and is NULL if any part is blank."""
    parts = (f"nullif({_trim_sql(column)}, '')" for column in columns)
    return RawColumn(columns[0].name, f" || '{UNIT_SEPARATOR}' || ".join(parts))


def _time_column(columns: list[RawColumn]) -> RawColumn:
    """Return the one column of times, or a column that joins a date to a time of day."""
    if len(columns) == 1:
        return columns[0]
    date, time_of_day = map(_trim_sql, columns)
    # A date that was stored as a timestamp has a midnight of its own.
    day = f"regexp_replace({date}, '[ T]00:00(:00)?$', '')"
    return RawColumn(columns[0].name, f"nullif({day}, '') || ' ' || nullif({time_of_day}, '')")


def _trim_sql(column: RawColumn) -> str:
    if column.is_list:
        raise InputError(f"{column.name!r} holds lists, where one value is needed.")
    return f"trim({column.sql})"


def _merge_by_position(by_reader: list[tuple[list[int], list[str]]]) -> list[str]:
    """Merge the readers' values in order of first appearance, given where each first saw them."""
    seen = [pair for positions, values in by_reader for pair in zip(positions, values, strict=True)]
    return list(dict.fromkeys(value for _, value in sorted(seen, key=lambda pair: pair[0])))

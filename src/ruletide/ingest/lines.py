"""Every layout brought to one: a DuckDB table with a line for each item of each basket."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ruletide.ingest.database import Database
from ruletide.ingest.grid import Field, Grid
from ruletide.ingest.layout import ColumnRoles, plan
from ruletide.ingest.names import fold
from ruletide.ingest.options import ReadOptions, Skip, flags
from ruletide.ingest.share import earliest, in_order_of_appearance
from ruletide.ingest.table import Report
from ruletide.model.arrays import Bools, Ints
from ruletide.model.errors import InputError

# Joins the parts of a key, and a one-hot column's name to its cell.
GLUE = "\x1f"
# A row's position is its source's number times this, and its own.
_ROWS = 1 << 40


class Column(NamedTuple):
    """Line `i` holds `values[codes[i]]`. Python sees each value once, and NumPy sees the lines."""

    values: list[str]
    codes: Ints

    def where(self, test: Callable[[str], object]) -> Bools:
        """The lines whose value passes `test`."""
        passes: Bools = np.array([bool(test(value)) for value in self.values])
        return passes[self.codes]


class Lines:
    """The table `lines`, with the columns `item`, `basket`, `quantity`, `time`, `tag0`, `skip0`...

    Its `place` is the line's place in its row, from 1; or 0 for a basket that is written as empty.
    It holds this reader's share of the baskets. If there are others, each line has its `position`.
    """

    def __init__(self, db: Database, options: ReadOptions, report: Report) -> None:
        self.db, self.share = db, db.share
        self.grids: list[Grid] = []
        self.plans: list[ColumnRoles] = []
        self.starts = [0]
        self._options = options
        self._report = report

    def __len__(self) -> int:
        return self.starts[-1]

    def load(self, grid: Grid) -> None:
        """Append one source."""
        found = plan(grid, self._options, self._report)
        if self.plans and _shape(found) != _shape(self.plans[0]):
            raise InputError(f"{grid.name} is not laid out like {self.grids[0].name}.")
        if self.plans:  # The table has the first source's columns.
            found = replace(found, scopes=found.scopes[: len(self.plans[0].scopes)])
        verb = "INSERT INTO lines BY NAME" if self.grids else "CREATE TABLE lines AS"
        [(added,)] = self.db.run(f"{verb} {self._select(grid, found)}")
        grid.verify()
        self.grids.append(grid)
        self.plans.append(found)
        self.starts.append(len(self) + added)

    @property
    def name(self) -> str:
        return ", ".join(grid.name for grid in self.grids)

    @cached_property
    def places(self) -> Ints:
        if self.plans[0].layout == "long":
            return np.ones(len(self), np.int32)
        return self.db.arrays("SELECT place::INTEGER FROM lines")[0]

    @cached_property
    def rows(self) -> Ints:
        """The row that each line came from, counted over all the sources."""
        return np.cumsum(self.places <= 1, dtype=np.int32) - 1

    def number(self, column: str) -> tuple[str, Ints]:
        """A table of a column's values in order of first appearance, and each line's row in it."""
        table = self.db.fresh_name()
        self.db.run(f"""CREATE TABLE {table} AS
            SELECT {column} AS value FROM lines GROUP BY {column} ORDER BY min(rowid)""")
        line, code = self.db.arrays(f"""
            SELECT lines.rowid, {table}.rowid::INTEGER AS code
            FROM lines JOIN {table} ON {column} = value""")
        codes = np.empty(len(self), np.int32)
        codes[line] = code  # A join keeps no order.
        return table, codes

    def column(self, name: str) -> Column:
        """With the values of every share, so that all readers make the same of them."""
        table, codes = self.number(name)
        own = self.db.arrays(f"FROM {table}")[0].tolist()
        if self.share.size == 1:
            return Column(own, codes)
        [firsts] = self.db.arrays(
            f"SELECT min(position) FROM lines GROUP BY {name} ORDER BY min(rowid)"
        )
        values = self.share.all_reduce(in_order_of_appearance, (firsts.tolist(), own))
        code_of = {value: code for code, value in enumerate(values)}
        return Column(values, np.array([code_of[value] for value in own], np.int32)[codes])

    def refuse(self, culprits: Bools, problem: str | Callable[[int], str]) -> None:
        """Raise an error at the first of some lines, if any. `problem` may depend on the line."""
        first = None
        if culprits.any():
            line = int(culprits.argmax())
            first = self._position(line), problem if isinstance(problem, str) else problem(line)
        if first := self.share.all_reduce(earliest, first):
            source, row = divmod(first[0], _ROWS)
            grid = self.grids[source]
            raise InputError(f"{grid.name}, {grid.locate(row)}: {first[1]}")

    def cell(self, column: str, line: int) -> Any:
        return self.db.run(f"SELECT {column} FROM lines WHERE rowid = {line}")[0][0]

    def _position(self, line: int) -> int:
        if self.share.size > 1:
            return int(self.cell("position", line))
        source = bisect_right(self.starts, line) - 1
        return source * _ROWS + int(self.rows[line] - self.rows[self.starts[source]])

    def _select(self, grid: Grid, plan: ColumnRoles) -> str:
        options = self._options
        item = self._items(plan)
        columns = {"item": item}
        if plan.basket:
            columns["basket"] = _basket_key(plan.basket)
        if options.time:
            columns["time"] = _time_text([grid.find(name) for name in options.time])
        if plan.quantity:
            columns["quantity"] = plan.quantity
        elif options.quantity:
            raise InputError(
                f"{grid.name}: quantities need a row per item, as with {flags(layout='long')}."
            )
        columns |= {f"tag{i}": grid.find(name) for i, name in enumerate(options.tag)}
        columns |= {f"scope{i}": scope for i, scope in enumerate(plan.scopes)}
        if (self.plans[0] if self.plans else plan).numbers:
            columns["negative"] = self._first_negative(plan.numbers)
        for i, rule in enumerate(map(Skip.parse, options.skip)):
            if skipped := skip_field(rule, grid, plan):
                columns[f"skip{i}"] = skipped

        if not item.is_list and (nested := [f.name for f in columns.values() if f.is_list]):
            raise InputError(f"{grid.name}: {nested[0]!r} holds lists, but the items do not.")
        rows = ", ".join(f"{field.sql} AS {name}" for name, field in columns.items())
        cells = [
            f"coalesce({f'unnest({name})' if field.is_list else name}, '') AS {name}"
            for name, field in columns.items()
        ]
        if item.is_list:
            places = (
                "CASE WHEN item = [] THEN [0] ELSE generate_series(1, coalesce(len(item), 1)) END"
            )
            cells.append(f"coalesce(unnest({places}), 2)::INTEGER AS place")
        if self.share.size == 1:
            return f"SELECT {', '.join(cells)} FROM (SELECT {rows} FROM {grid.relation})"
        position = f"{len(self.grids) * _ROWS} + row_number() OVER () - 1 AS position"
        return f"""SELECT {", ".join(cells)}, position
            FROM (SELECT {rows}, {position}, {self._owner(columns.get("basket"))} AS owner
                FROM {grid.relation})
            WHERE coalesce(owner, position % {self.share.size}) = {self.share.number}"""

    def _owner(self, basket: Field | None) -> str:
        """The share of a row's basket. One with no id may belong to the basket above."""
        if basket is None:
            return "NULL"
        last = self._position(len(self) - 1) if len(self) else -1
        _, above = self.share.all_reduce(max, (last, self.share.number))
        owner = (
            f"CASE WHEN {basket.sql} IS NOT NULL THEN hash({basket.sql}) % {self.share.size} END"
        )
        return (
            f"coalesce(last_value({owner} IGNORE NULLS) OVER (ROWS UNBOUNDED PRECEDING), {above})"
        )

    def _items(self, plan: ColumnRoles) -> Field:
        """A row's one item, or the list of them."""
        if plan.layout == "long":
            return plan.items[0]
        if plan.layout == "onehot":
            sql = self._marks(plan.items)
        elif plan.bracketed:
            sql = f"nullif(trim({plan.items[0].sql}), '')::VARCHAR[]"
        elif len(plan.items) == 1 and plan.items[0].is_list:
            sql = plan.items[0].sql
        else:
            sql = f"[{', '.join(field.sql for field in plan.items)}]"
        if plan.joiner:
            # The comma in `Latte (Large, Oat)` is within an item.
            whole = self.db.value(rf"(?s)((?:\([^()]*\)|.)*?)\Q{plan.joiner}\E")
            joiner = self.db.value(plan.joiner)
            parts = f"""CASE WHEN contains(cell, '(')
                THEN regexp_extract_all(cell || {joiner}, {whole}, 1)
                ELSE string_split(coalesce(cell, ''), {joiner}) END"""
            sql = f"flatten(list_transform({sql}, lambda cell: {parts}))"
        return Field("item", sql, is_list=True)

    def _first_negative(self, fields: list[Field]) -> Field:
        """The name of the first of these columns that is below zero in a row."""
        names = (
            f"""CASE WHEN
                ({field.sql} < '0' OR suffix({field.sql}, '-') OR prefix({field.sql}, '−'))
                AND regexp_matches({field.sql}, '^ *[-−(].*[1-9]|[1-9].*-$')
                THEN {self.db.value(field.name)} END, """
            for field in fields
        )
        return Field("negative", f"coalesce({''.join(names)}'')")

    def _marks(self, fields: list[Field]) -> str:
        """A list of each column's name glued to its cell, but for the bulk that plainly say no."""
        marks = ", ".join(
            f"""CASE WHEN {field.sql} NOT IN ('', '0', 'false', 'False')
                THEN {self.db.value(field.name + GLUE)} || {field.sql} END"""
            for field in fields
        )
        filled = f"concat({', '.join(field.sql for field in fields)}) <> ''"
        return f"CASE WHEN {filled} THEN list_filter([{marks}], lambda mark: mark IS NOT NULL) END"


def skip_field(rule: Skip, grid: Grid, plan: ColumnRoles) -> Field | None:
    """The column that a rule tests, or None if it tests the items, however they are laid out."""
    if fold(rule.column) == "item" and "item" not in map(fold, grid.names):
        return None
    field = grid.find(rule.column)
    return None if [field] == plan.items else field


def _shape(plan: ColumnRoles) -> tuple[object, ...]:
    return plan.layout, len(plan.basket), plan.quantity is None


def _basket_key(fields: list[Field]) -> Field:
    """One text for the id, NULL if any part is blank."""
    parts = (f"nullif({_trimmed(field)}, '')" for field in fields)
    return Field(fields[0].name, f" || '{GLUE}' || ".join(parts))


def _time_text(fields: list[Field]) -> Field:
    if len(fields) == 1:
        return fields[0]
    date, clock = map(_trimmed, fields)
    # A date that was stored as a timestamp has a midnight of its own.
    day = f"regexp_replace({date}, '[ T]00:00(:00)?$', '')"
    return Field(fields[0].name, f"nullif({day}, '') || ' ' || nullif({clock}, '')")


def _trimmed(field: Field) -> str:
    if field.is_list:
        raise InputError(f"{field.name!r} holds lists, where one value is needed.")
    return f"trim({field.sql})"

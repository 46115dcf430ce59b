"""The lines of a batch of messages. One that can't be read gets a fault, and raises nothing."""

from __future__ import annotations

import re
import reprlib
from collections.abc import Callable
from datetime import date, time
from decimal import Decimal
from functools import partial
from itertools import count
from typing import Any

import msgspec
import numpy as np

from ruletide.ingest.cell_kinds import ITEM_SEPARATORS
from ruletide.ingest.labels import ItemCodes, item_pattern
from ruletide.ingest.lines import EncodedColumn, Lines
from ruletide.ingest.message_roles import MessageRoles
from ruletide.ingest.records import ABSENT, NO_VALUE, Absent, FieldValues, Records
from ruletide.ingest.schema import Field
from ruletide.ingest.table import Report
from ruletide.model.arrays import Bools, Indices, Ints, offsets_of
from ruletide.model.basket_packing import pack
from ruletide.model.errors import Rejected
from ruletide.model.option_text import Option, OptionText

MAX_ITEMS = 10_000

_encode_json = msgspec.json.Encoder(enc_hook=str).encode


class MessageLines(Lines):
    """A line for each item of each record. `rows` has each line's record.

    `faults` says, by index, what is wrong with a record. The first fault that is found stays.
    """

    def __init__(self, records: Records, roles: MessageRoles, faults: dict[int, str]) -> None:
        self.records, self.roles, self.faults = records, roles, faults
        self.options, self.settled, self.report = roles.options, roles.settled, Report()
        self.optional = ["quantity"] * (self.options.quantity is None)
        cells = records.at(roles.item.path)
        if separator := self.options.item_separator:
            cells = cells.expanded(partial(_split, separator), len(records))
        self._items = cells
        self.rows: Indices = np.arange(len(records)) if cells.rows is None else cells.rows
        self.lengths = np.bincount(self.rows, minlength=len(records))
        #: The records that have a list of items, and so are not one line of a receipt.
        self.has_list = np.zeros(len(records), np.bool_) if cells.in_list is None else cells.in_list

    def __len__(self) -> int:
        return len(self.rows)

    def fault(self, is_bad: Bools, problem: Callable[[int], str]) -> None:
        """Give some records a fault, whose text `problem` makes from the record's index."""
        for row in np.flatnonzero(is_bad).tolist():
            if row not in self.faults:
                self.faults[row] = problem(row)

    def refuse(self, is_bad: Bools, problem: str, quoting: str | None = None) -> None:
        if is_bad.any():
            column = self.column(quoting) if quoting else None
            for line in np.flatnonzero(is_bad).tolist():
                cell = column and reprlib.repr(column.values[column.codes[line]])
                opening = f"the {quoting} {cell} " if cell else ""
                self.faults.setdefault(self.rows.item(line), opening + problem)

    def column(self, name: str) -> EncodedColumn:
        field = self.roles.numbers[name]
        cells = self.records.at(field.path)
        column, is_aligned = self.per_line(cells, keeps_numbers=True)
        problem = "it has {} items, but not as many of {!r}"
        problem += ". To ignore those, use {}"
        ignore = Option(name, "")
        self.fault(
            ~is_aligned, lambda at: OptionText(problem, self.lengths[at], field.name, ignore)
        )
        if name != "quantity" and cells.rows is not self._items.rows:
            is_single = np.bool_(True) if cells.in_list is None else ~cells.in_list
            is_shared = (is_single & (self.lengths > 1))[self.rows] & column.mask(
                lambda cell: cell != ""
            )
            problem = f"it has one {field.name!r} for several items. Name each line's with "
            self.refuse(is_shared, problem + OptionText("{}.", Option(name)))
        return column

    def per_line(
        self, cells: FieldValues, keeps_numbers: bool = False
    ) -> tuple[EncodedColumn, Bools]:
        """Return a field's value on each line, and the records in which it has one for each.

        A single value holds for all of its record's lines.
        """
        column, is_aligned = as_column(cells, keeps_numbers), np.ones(len(self.records), np.bool_)
        if cells.rows is None or cells.in_list is None:
            return column._replace(codes=column.codes[self.rows]), is_aligned
        if cells.rows is self._items.rows:
            return column, is_aligned
        lengths = np.bincount(cells.rows, minlength=len(is_aligned))
        is_aligned = ~cells.in_list | (lengths == self.lengths)
        places = np.arange(len(self)) - offsets_of(self.lengths)[self.rows]
        at = offsets_of(lengths)[self.rows] + places * cells.in_list[self.rows]
        codes = np.append(column.codes, len(column.values))[np.where(is_aligned[self.rows], at, -1)]
        return EncodedColumn([*column.values, ""], codes, column.is_number), is_aligned

    def per_record(self, field: Field) -> FieldValues:
        """Return a field's value in each record, which is a list where it has several."""
        cells = self.records.at(field.path)
        if cells.rows is None or cells.in_list is None:
            return cells
        values: list[Any] = [[] for _ in range(len(self.records))]
        for row, value in zip(cells.rows.tolist(), cells.values, strict=True):
            values[row] = [*values[row][:3], value] if cells.in_list[row] else value
        return FieldValues(values, set(map(type, values)))

    def lacks(self, field: Field) -> Bools:
        """Return a mask of the records that don't have a field."""
        cells, n_records = self.records.at(field.path), len(self.records)
        if Absent not in cells.kinds:
            return np.zeros(n_records, np.bool_)
        rows = np.arange(n_records) if cells.rows is None else cells.rows
        is_absent = np.array([value is ABSENT for value in cells.values], np.bool_)
        n_cells, n_absent = (np.bincount(r, minlength=n_records) for r in (rows, rows[is_absent]))
        return (n_cells == n_absent) & (n_cells > 0)  # type: ignore[no-any-return]

    def require(self, field: Field, is_needed: Bools) -> None:
        """Give a fault to those of some records that lack a field."""
        self.fault(is_needed & self.lacks(field), partial(self._explain_lack, field))

    def check_items(self, is_needed: Bools) -> None:
        """Give a fault to each record whose items are unsound. Some need none."""
        cells, roles = self._items, self.roles
        self.require(roles.item, is_needed)
        self.fault(self.lengths > MAX_ITEMS, lambda _: f"it is oversized: over {MAX_ITEMS:,} items")
        if not self.has_list.all() and not self.options.item:
            self._refuse_several_in_one(is_needed & ~self.has_list)
        if type(None) in cells.kinds:
            has_value = [cell is not None for cell in cells.values]
            n_values = np.bincount(self.rows[has_value], minlength=len(self.records))
            is_null = is_needed & self.has_list & (self.lengths > 0) & (n_values == 0)
            self.fault(is_null, lambda _: "an item is text or an int, not null")
        if not cells.kinds <= {str, int}:
            self._blank_unsound_items()

    def items(self, codes: ItemCodes) -> tuple[Ints, Ints]:
        """Return what `ItemCodes.encode` does for the lines, once they have been checked."""
        try:
            return codes.encode(self._items.values)
        except Rejected:  # an int or a text that can't be stored
            self._blank_unsound_items()
            return codes.encode(self._items.values)

    def _blank_unsound_items(self) -> None:
        checked = map(self._checked_item, self.rows.tolist(), self._items.values)
        self._items = self._items._replace(values=list(checked))

    def _checked_item(self, row: int, cell: Any) -> Any:
        """Return a cell, or a blank if it has no item or its record has a fault."""
        if type(cell) in NO_VALUE or row in self.faults:
            return ""
        if type(cell) is str and cell.isascii():
            return cell
        try:
            pack([cell])
        except Rejected as error:
            self.faults[row] = error.detail
            return ""
        return cell

    def _refuse_several_in_one(self, is_single: Bools) -> None:
        """Refuse a single value where a field that was not named may have meant several items."""
        name, values = self.roles.item.name, self._items.values
        if not name.lower().endswith("s"):
            return
        problem = "{!r} holds {}, and not a list. If that is several items, use {}; if one, {}."
        for line in np.flatnonzero(is_single[self.rows]).tolist():
            found = [each for each in ITEM_SEPARATORS if each in str(values[line])]
            if found or not self.roles.takes_lines:
                advice = Option("item_separator", [*found, ","][0]), Option("item", name)
                text = OptionText(problem, name, reprlib.repr(values[line]), *advice)
                self.faults.setdefault(self.rows.item(line), text)

    def _explain_lack(self, field: Field, row: int) -> str:
        names = ", ".join(map(reprlib.repr, self.records.keys_of(row)[:20])) or "none"
        return f"it has no field {field.name!r} (its fields are {names})"


def as_column(cells: FieldValues, keeps_numbers: bool = False) -> EncodedColumn:
    """Return cells as the texts that a table of the same records would have, or as numbers."""
    values, kinds = cells.values, cells.kinds - NO_VALUE
    convert = _number_or_text if keeps_numbers else _text
    if not kinds <= {str, int, float}:  # a dict would take True for 1, and takes no dict
        values = list(map(convert, values))
    if not values or values.count(values[0]) == len(values):
        distinct, codes = values[:1], np.zeros(len(values), np.int64)
    else:
        index = dict(zip(distinct := list(dict.fromkeys(values)), count()))
        codes = np.fromiter(map(index.__getitem__, values), np.int64, len(values))
    return EncodedColumn(list(map(convert, distinct)), codes, is_number=str not in kinds)


def _number_or_text(value: Any) -> Any:
    return value if type(value) in (int, float, Decimal) else _text(value)


def _text(value: Any) -> str:
    if type(value) is str:  # a lone surrogate could not be stored
        return value if value.isascii() else value.encode(errors="backslashreplace").decode()
    if type(value) is float and value.is_integer():  # a dict takes 1.0 for 1
        return str(int(value))
    if type(value) in NO_VALUE:
        return ""
    if isinstance(value, date | time):
        return value.isoformat()
    return _encode_json(value).decode() if isinstance(value, bool | dict | list) else str(value)


def _split(separator: str, cell: Any) -> list[str] | None:
    if not isinstance(cell, str):
        return None
    if "(" not in cell:
        return cell.split(separator)
    return re.findall(item_pattern(separator), cell + separator)

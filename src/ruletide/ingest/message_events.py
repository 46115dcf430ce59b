"""Making an `EventTable` of the lines of a batch of messages."""

from __future__ import annotations

import reprlib
from dataclasses import replace
from datetime import tzinfo
from functools import partial
from typing import Any
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from ruletide.ingest.ids import Outlet, Outlets, canonical_ids, joined_ids, scoped_id
from ruletide.ingest.labels import BLANK, ItemCodes, LabelCodes
from ruletide.ingest.lines import EncodedColumn
from ruletide.ingest.message_lines import MessageLines, as_column
from ruletide.ingest.normalise import UNSOLD, Normaliser, customer_keys, op_codes, sum_by_key
from ruletide.ingest.records import NO_VALUE, FieldValues
from ruletide.ingest.schema import Field
from ruletide.ingest.time_roles import read_times, time_tag_column
from ruletide.ingest.voids import VOIDED, cancel_marked
from ruletide.model.arrays import Bools, Bytes, Indices, Ints, Longs, offsets_of
from ruletide.model.basket_packing import pack, unpack
from ruletide.model.errors import Rejected
from ruletide.model.event_table import APPEND, CANCEL, LINE, OPS, SALE, VOID, EventTable
from ruletide.model.name_matching import fold
from ruletide.model.option_text import Option, OptionText
from ruletide.model.times import NEVER, instants_of_walls, now, walls_of

_OUTLET_IGNORED = "An id is one basket, whatever its {!r}. If each numbers its own, add {}."
_NOT_A_TIME = np.datetime64("NaT", "us").view(np.int64)


class EventAssembler:
    """Makes an event of each record. One that has a fault is left with no lines."""

    def __init__(
        self, lines: MessageLines, codes: ItemCodes, outlets: Outlets, zone: tzinfo
    ) -> None:
        self._lines, self._roles, self._n_records = lines, lines.roles, len(lines.records)
        self._codes, self._outlets, self._zone = codes, outlets, zone
        self.report = lines.report
        self._started = now()
        self._ids = self._read_ids()
        self._is_filtered, self._is_voided = self._filtered_records()
        self._ops = self._read_ops()
        self._has_items = (self._ops != VOID) & (self._ops != CANCEL)
        self._times = self._read_times(is_needed=self._ops <= LINE)
        self._numbers = self._numbers_present(self._has_items)
        lines.check_items(self._has_items)

    def heads(self) -> EventTable:
        """Return the events' ids, ops and times, with no lines."""
        times = np.where(self._times == NEVER, _NOT_A_TIME, self._times).view("datetime64[us]")
        no_lines = np.zeros(self._n_records + 1, np.int64), np.empty(0, np.int32)
        ops = self._ops if self._ops.any() else None
        return EventTable(
            self._codes.spellings.labels, *no_lines, times, True, ids=self._ids, ops=ops
        )

    def assemble(self, arrivals: Longs) -> EventTable:
        """Return the events. A sale with no time has the time tags of its time of arrival."""
        lines, ops, has_items = self._lines, self._ops, self._has_items
        filtered = [
            (lines.per_line(lines.records.at(field.path))[0].mask(each.test), each.reason)
            for field, each in self._roles.filters
        ]
        items, reasons = lines.items(self._codes)
        sold = Normaliser(lines, items)
        if lines.faults:
            sold.is_kept &= ~self._has_fault[lines.rows]
        sold.leave_out(~sold.has_item & ~(lines.has_list | ~has_items)[lines.rows], "no item", True)
        sold.is_voided |= (ops == CANCEL)[lines.rows]
        sold.is_kept &= (ops != VOID)[lines.rows]
        sold.apply_filters(self._codes.rules, reasons, filtered)
        sold.read_numbers(self._numbers, partial(self._name_of, items))
        sold.check_sums(lines.rows)
        is_unsold = sold.unsold(lines.rows)
        sold.count_left_out(is_unsold, UNSOLD)

        # A return keeps its tags where it may take them from an earlier line.
        edits = (ops == LINE) | (ops == APPEND)
        tags = self._tags(sold.is_kept & (~is_unsold | edits[lines.rows]))
        tags += self._time_tags(arrivals)
        customers = self._customers()
        packed = self._pack(sold, tags, has_items & ~self._has_fault)
        return replace(self.heads(), customers=customers, **packed)

    def _name_of(self, items: Ints, line: int) -> str:
        """Return a text for a line's basket and item that means the same in a later batch."""
        row = self._lines.rows[line]
        id = None if self._ids is None else self._ids[row]
        basket = f"{row} of {self._started}" if id is None else repr(id)
        return f"{basket} {fold(str(self._codes.spellings.labels[items[line]]))}"

    @property
    def _has_fault(self) -> Bools:
        found = np.zeros(self._n_records, np.bool_)
        found[list(self._lines.faults)] = True
        return found

    def _numbers_present(self, has_items: Bools) -> list[str]:
        """Return the roles of the numbers that any record has."""
        lines, present = self._lines, []
        for role, field in self._roles.numbers.items():
            if lines.records.at(field.path).kinds - NO_VALUE:
                lines.settled[f"has {role}"] = True
                present.append(role)
            elif not lines.settled.get(f"has {role}"):
                # A name that no message has had is more likely a mistake than an optional field.
                lines.require(field, has_items)
        return present

    def _read_ids(self) -> NDArray[Any] | None:
        roles = self._roles
        parts = [self._id_parts(field) for field in roles.basket]
        if not parts or parts[0].count(None) == self._n_records:
            return None
        ids = joined_ids(parts, [field == roles.customer for field in roles.basket])
        if roles.outlets:
            cells = (as_column(self._lines.per_record(field)) for field in roles.outlets)
            suffixes, codes = Outlet.suffixes([field.name for field in roles.outlets], list(cells))
            self._outlets.add(suffixes)
            pairs = zip(ids, codes.tolist(), strict=True)
            ids = [None if id is None else scoped_id(id, suffixes[code]) for id, code in pairs]
        for field in roles.other_outlets:
            if len(as_column(self._lines.per_record(field)).values) > 1:
                note = OptionText(_OUTLET_IGNORED, field.name, Option("basket", field.name))
                self._lines.report.notes.append(note)
        return np.fromiter(ids, object, len(ids))

    def _id_parts(self, field: Field) -> list[Any]:
        """Return the canonical ids in one field, with None where there is none."""
        lines = self._lines
        values, kinds, *_ = lines.per_record(field)
        try:
            if kinds <= {str, int} and pack(values):
                values = canonical_ids(values, kinds)
                if not (self._roles.needs_id and None in values):
                    return values
        except Rejected:
            pass
        if self._roles.needs_id:
            lines.require(field, np.ones(self._n_records, np.bool_))
        if kinds <= NO_VALUE and not self._roles.needs_id:
            return [None] * self._n_records
        checked = canonical_ids(list(map(_checked_id, values)), {str, type(None)})
        for row, (value, id) in enumerate(zip(values, checked, strict=True)):
            is_blank = type(value) in NO_VALUE or (isinstance(value, str) and not value.strip())
            if id is None and (self._roles.needs_id or not is_blank):
                problem = f"an id is made of text and ints, not {reprlib.repr(value)}"
                lines.faults.setdefault(row, problem)
        return checked

    def _read_ops(self) -> Bytes:
        lines, roles, ids = self._lines, self._roles, self._ids
        has_id = np.zeros(self._n_records, np.bool_) if ids is None else ids != None  # noqa: E711
        is_line = has_id & ~lines.has_list
        ops = np.where(is_line, LINE, SALE)
        if roles.op:
            column = as_column(lines.per_record(roles.op))
            given, names = op_codes(column), column.values
            problem = f"op is one of {', '.join(OPS)}, not {{!r}}"
            is_unknown = column.filled() & (given < 0)
            lines.fault(is_unknown, lambda row: problem.format(names[column.codes[row]]))
            ops = np.where(given < 0, ops, given)
            lines.fault((ops != SALE) & ~has_id, lambda row: f"{OPS[ops[row]]} needs an id")
        if self._is_voided.any():
            is_whole = lines.has_list | (lines.lacks(roles.item) & roles.is_whole)
            cancel_marked(ops, self._is_voided & is_whole, has_id)
        return ops.astype(np.uint8)

    def _filtered_records(self) -> tuple[Bools, Bools]:
        """Return the records that are left out as a whole, and those of them that are voided."""
        is_filtered, is_voided = np.zeros((2, self._n_records), np.bool_)
        for field, each in self._roles.filters:
            if not field.is_list:
                matches = as_column(self._lines.per_record(field)).mask(each.test)
                is_filtered |= matches
                is_voided |= matches & (each.reason == VOIDED)
        return is_filtered, is_voided

    def _read_times(self, is_needed: Bools) -> Longs:
        """Return each record's instant, or `NEVER`."""
        lines, roles = self._lines, self._roles
        is_used = ~self._has_fault if roles.time else np.zeros(self._n_records, np.bool_)
        cells = [lines.per_record(field) for field in roles.time]
        for field, (values, kinds, *_) in zip(roles.time, cells, strict=True):
            if any(lines.options.time):
                lines.require(field, is_needed)
            if kinds & NO_VALUE or (str in kinds and "" in values):
                is_used &= [type(value) not in NO_VALUE and value != "" for value in values]
        used, times = np.flatnonzero(is_used), np.full(self._n_records, NEVER)
        if not len(used):
            return times
        columns = [_time_column(each, used, len(cells) > 1) for each in cells]

        def refuse(is_bad: Bools, problem: str) -> None:
            for at in np.flatnonzero(is_bad).tolist():
                shown = " ".join(str(column.values[column.codes[at]]) for column in columns)
                lines.faults.setdefault(used.item(at), f"the time {reprlib.repr(shown)} " + problem)

        all_used = np.ones(len(used), np.bool_)
        found, zoned = read_times(lines, columns, all_used, refuse if roles.uses_time else None)
        is_wall = ~zoned & (found != NEVER)
        found[is_wall] = instants_of_walls(found[is_wall], self._zone)
        times[used] = found
        return times

    def _customers(self) -> Longs | None:
        field = self._roles.customer
        if not field:
            return None
        cells = self._lines.per_record(field)
        if cells.kinds <= NO_VALUE:
            return None
        if cells.kinds & {dict, list, bool}:
            is_other = np.array([isinstance(value, dict | list | bool) for value in cells.values])
            problem = f"{field.name!r} must be a customer's id, as text or an int"
            self._lines.fault(is_other & bool(self._lines.options.customer), lambda _: problem)
            values = [None if bad else v for v, bad in zip(cells.values, is_other, strict=True)]
            cells = FieldValues(values, set(map(type, values)))
        keys = customer_keys(as_column(cells))
        return keys if keys.any() else None

    def _tags(self, has_tags: Bools) -> list[Longs]:
        """Return the keys of each tag. One that is on a line counts only if that `has_tags`."""
        lines, found = self._lines, []
        may_have = (
            np.bincount(lines.rows[has_tags], minlength=self._n_records) > 0
        ) | lines.has_list
        for field in self._roles.tags:
            cells = lines.records.at(field.path)
            column = as_column(cells)
            rows = np.arange(self._n_records) if cells.rows is None else cells.rows
            is_wanted = (
                has_tags if cells.rows is not None and rows is lines.rows else may_have[rows]
            )
            wanted = column._replace(codes=column.codes[is_wanted])
            found.append(self._tag_keys(field.name, rows[is_wanted], wanted))
        return found

    def _time_tags(self, arrivals: Longs) -> list[Longs]:
        if not (tags := self._roles.time_tags):
            return []
        walls = walls_of(np.where(self._times == NEVER, arrivals, self._times), self._zone)
        rows = np.arange(self._n_records)
        return [self._tag_keys(tag, rows, time_tag_column(tag, walls)) for tag in tags]

    def _tag_keys(self, name: str, rows: Indices, column: EncodedColumn) -> Longs:
        """Return a key, of a record and a label's code, for each filled cell of a tag."""
        spellings: LabelCodes = self._codes.spellings
        codes = spellings.tag_codes(name, column.values)[column.codes]
        keys: Longs = (rows.astype(np.int64) << 32 | codes)[codes != BLANK]
        return keys

    def _are_single(self, sold: Normaliser) -> bool:
        """Return whether no record has more or less than one of an item, as far as it says."""
        if sold.quantities is None or not (sold.quantities == 1).all():
            return sold.quantities is None
        return len(sum_by_key(self._lines.rows << 32 | sold.items)[0]) == len(sold.items)

    def _pack(self, sold: Normaliser, tags: list[Longs], has_lines: Bools) -> dict[str, Any]:
        """Return the columns of the lines, with an item once in a record where it has numbers."""
        lines = self._lines
        is_kept = sold.is_kept & has_lines[lines.rows]
        quantities, amounts = sold.quantities, sold.amounts
        is_written_empty = (lines.lengths == 0) & ~self._is_filtered
        keeps_all = is_kept.all() and (is_written_empty | (lines.lengths > 0)).all()
        if amounts is None and not tags and keeps_all and self._are_single(sold):
            return {"offsets": offsets_of(lines.lengths), "codes": sold.items}
        rows = lines.rows[is_kept]
        # A basket that cleaning emptied keeps a line of nothing, unlike one written as empty.
        n_kept = np.bincount(rows, minlength=self._n_records)
        emptied = np.flatnonzero(has_lines & ~is_written_empty & (n_kept == 0))
        [tag_keys] = sum_by_key(np.concatenate([emptied[:0], *tags]))
        tag_keys = tag_keys[has_lines[tag_keys >> 32]]
        keys = np.concatenate((rows << 32 | sold.items[is_kept], emptied << 32 | BLANK, tag_keys))
        kept = np.ones(len(rows)) if quantities is None else quantities[is_kept]
        quantities = np.concatenate((kept, np.zeros(len(emptied)), np.ones(len(tag_keys))))
        if amounts is not None:
            amounts = np.pad(amounts[is_kept], (0, len(keys) - len(rows)))
        keys, quantities, amounts = sum_by_key(keys, quantities, amounts)
        return {
            "offsets": offsets_of(np.bincount(keys >> 32, minlength=self._n_records)),
            "codes": keys.astype(np.int32),
            "quantities": None if (quantities == 1).all() else quantities,
            "amounts": amounts,
        }


def _checked_id(value: Any) -> Any:
    """Return a value as an id, or None if it can't be one."""
    if type(value) is float and value.is_integer() and abs(value) < 2**53:
        return int(value)
    try:
        return unpack(pack([str(value) if isinstance(value, UUID) else value]))[0]
    except Rejected:
        return None


def _time_column(cells: FieldValues, used: Indices, is_part: bool) -> EncodedColumn:
    """Return the used cells. A date or a time of day alone repeats, so is parsed once."""
    values = cells.values
    if len(used) < len(values):
        values = [values[at] for at in used.tolist()]
    if is_part:
        return as_column(FieldValues(values, cells.kinds))
    return EncodedColumn(values, np.arange(len(values)))

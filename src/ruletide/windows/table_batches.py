"""Reads the rows of an `EventTable`: a run of sales as columns, and other events one by one."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import fields, replace
from datetime import UTC, tzinfo
from decimal import Decimal
from itertools import pairwise, repeat
from typing import Any

import numpy as np

from ruletide.engine.kernels.ragged_rows import take
from ruletide.engine.tree.dictionary import Dictionary
from ruletide.model.amounts import MIN_QUANTITY, MONEY_SCALE
from ruletide.model.arrays import Bools, Indices, Longs, Rows, offsets_of
from ruletide.model.basket_packing import pack, unpack
from ruletide.model.baskets import Baskets
from ruletide.model.errors import InputError
from ruletide.model.event import BasketId, Event, Op
from ruletide.model.event_table import OPS, EventTable
from ruletide.model.times import EARLIEST, LATEST, NEVER, datetime_of, instants_of_walls
from ruletide.windows.basket_columns import BasketColumns
from ruletide.windows.basket_lines import BasketLines, Content, pack_lines

_NAT = np.datetime64("NaT", "us").view(np.int64)
_OP_NAMES = np.array(OPS, object)


def event_table(table: Baskets, zone: tzinfo, may_lack_times: bool = True) -> EventTable:
    """Return any table as an `EventTable` whose times are instants, with `NEVER` for none.

    The other functions here take only such a table. Raises `InputError` for an impossible time.
    """
    instants = np.full(len(table), NEVER)
    if table.times is not None:
        times = table.times.astype("datetime64[us]", copy=False).view(np.int64)
        is_timed = (times != _NAT) | (not may_lack_times)
        times = times[is_timed]
        if len(times) and not EARLIEST <= times.min() <= times.max() < LATEST:
            raise InputError("each basket's time must be between the years 1000 and 9000")
        instants[is_timed] = times if table.zoned else instants_of_walls(times, zone)
    columns: dict[str, Any] = {
        f.name: getattr(table, f.name, f.default) for f in fields(EventTable)
    }
    columns["offsets"], columns["codes"] = table.rows
    columns["times"], columns["zoned"] = instants.view("datetime64[us]"), True
    return EventTable(**columns)


def instants_in(table: EventTable) -> Longs:
    assert table.times is not None
    return table.times.view(np.int64)


def in_time_order(table: EventTable) -> tuple[EventTable, Indices | None]:
    """Return a table sorted by time, and the order of its rows if they had to be moved."""
    times = instants_in(table)
    if not (times[1:] < times[:-1]).any():
        return table, None
    order = np.argsort(times, kind="stable")
    return table.take(order), order


def rows_between(table: EventTable, run: slice) -> EventTable:
    """Return a run of a table's rows, without copying their lines."""
    if run.start == 0 and run.stop >= len(table):
        return table
    offsets = table.offsets[run.start : run.stop + 1]
    lines = slice(offsets[0], offsets[-1])
    columns = table._columns_of(run, table._PER_BASKET) | table._columns_of(lines, table._PER_LINE)
    return replace(table, offsets=offsets - offsets[0], codes=table.codes[lines], **columns)


def sales_columns(table: EventTable, dictionary: Dictionary) -> BasketColumns:
    """Encode a table of sales. Only a sale that has an id and is not regular becomes an object."""
    rows = dictionary.encode_table(table, table.rows)
    amounts, quantities, has_ids = table.amounts, table.quantities, table.ids is not None
    whole = BasketColumns(rows, amounts, quantities, table.customers, has_ids=has_ids)
    if not table.rules.tags and (quantities is None or (quantities >= MIN_QUANTITY).all()):
        return whole

    is_tag = are_tags(table)
    is_sold = ~is_tag if quantities is None else ~is_tag & (quantities >= MIN_QUANTITY)
    is_counted = in_rows(rows, is_sold) | ~in_rows(rows, ~is_tag)
    is_kept = is_sold | is_tag
    details = {}
    if table.ids is not None:
        is_irregular = ~is_counted
        if quantities is not None:
            has_value = (quantities != 0) | (False if amounts is None else amounts != 0)
            is_irregular |= in_rows(rows, has_value & ~is_kept)
        if len(at := np.flatnonzero(is_irregular)):
            events = zip(at.tolist(), events_in(table.take(at)), strict=True)
            details = {row: pack_lines(lines) for row, (lines, id, *_) in events if id is not None}
    return whole._replace(
        rows=Rows(offsets_of(is_kept)[rows.offsets], rows.values[is_kept]),
        amounts=None if amounts is None else amounts[is_kept],
        quantities=None if quantities is None else quantities[is_kept],
        is_counted=None if is_counted.all() else is_counted,
        details=details,
    )


def events_in(table: EventTable) -> Iterator[tuple[Content, BasketId | None, int, Op]]:
    """Yield each row's content, id, instant and op."""
    spans = [slice(*ends) for ends in pairwise(table.offsets.tolist())]

    def of_lines(column: Any) -> Iterator[Any]:
        return repeat(None) if column is None else map(column.tolist().__getitem__, spans)

    def of_rows(column: Any) -> Any:
        return repeat(None) if column is None else column.tolist()

    # Packing turns NumPy's strings and ints into Python's.
    labels = unpack(pack([*map(table.labels.__getitem__, table.codes.tolist())]))
    items = map(labels.__getitem__, spans)
    values = table.amounts, table.customers, table.quantities
    contents: Iterator[Content] = map(pack, items)
    if table.rules.tags or any(column is not None for column in values):
        columns = of_lines(table.amounts), of_rows(table.customers), of_lines(table.quantities)
        contents = map(BasketLines.of, items, *columns, repeat(table.rules))
    ops: Any = repeat("sale") if table.ops is None else _OP_NAMES[table.ops].tolist()
    return zip(contents, of_rows(table.ids), instants_in(table).tolist(), ops, strict=False)


def event_of(content: Content, id: BasketId | None, instant: int, op: Op) -> Event:
    """Return one of `events_in` as an `Event`, less its customer, of whom only a hash is known."""
    time = None if instant == NEVER else datetime_of(instant, UTC)
    if isinstance(content, bytes):
        return Event(unpack(content), id, time, op)
    items = [*content.quantities, *content.tags]
    quantities = [content.quantities.get(item, 1) for item in items]
    amounts = None
    if content.amounts is not None:
        amounts = [Decimal(content.amounts.get(item, 0)) / MONEY_SCALE for item in items]
    return Event(items, id, time, op, amounts, None, quantities if {*quantities} - {1} else None)


def are_tags(table: EventTable) -> Bools:
    """Return whether each of a table's lines is a tag."""
    if not (prefixes := table.rules.tags):
        return np.zeros(len(table.codes), np.bool_)
    codes = np.unique(table.codes)
    labels = map(table.labels.__getitem__, codes.tolist())
    is_tag = np.empty(len(table.labels), np.bool_)
    is_tag[codes] = [isinstance(label, str) and label.startswith(prefixes) for label in labels]
    return take(is_tag, table.codes)


def in_rows(rows: Rows | EventTable, lines: Bools) -> Bools:
    """Return whether each row has a line for which `lines` is true."""
    return np.diff(offsets_of(lines)[rows.offsets]) > 0

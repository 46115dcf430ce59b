"""The times of a table's lines, and of the baskets that they make."""

from __future__ import annotations

from itertools import compress

import numpy as np

from ruletide.ingest.basket_ids import IdGroups, spread
from ruletide.ingest.column_plan import as_json_number
from ruletide.ingest.line_items import LineItems
from ruletide.ingest.lines import EncodedColumn
from ruletide.ingest.time_roles import read_times
from ruletide.model.arrays import Bools, Indices, Longs
from ruletide.model.times import FOREVER, NEVER


def line_times(lines: LineItems, groups: IdGroups, is_needed: Bools) -> tuple[Longs, Bools]:
    """Return each line's time, or `NEVER`, and whether it has a zone.

    Raises `InputError` if the table must have times, and that of a needed line can't be read.
    """
    plan = lines.plan
    columns = [lines.column(name) for name in ("time", "clock") if name in plan.names]
    is_used = np.full(len(lines), bool(columns))
    if not (plan.uses_time or plan.keeps_ids or "op" in plan.names):
        # Then times matter only where they differ within an id.
        ids, n_ids = groups.numbers, groups.numbers.max(initial=0) + 1
        varies = [spread(ids, column.codes, n_ids) > 0 for column in columns]
        is_used &= np.logical_or.reduce([np.zeros(n_ids, np.bool_), *varies])[ids]
    if not lines.readers.any(is_used):
        return np.broadcast_to(np.int64(NEVER), len(lines)), is_used
    is_json = lines.sources[0].is_json
    columns = [_used_values(each, is_used, is_json and each.is_number) for each in columns]
    for column in columns:
        is_used &= column.mask(lambda cell: not isinstance(cell, str) or cell.strip())

    def refuse(is_bad: Bools, problem: str) -> None:
        lines.refuse(is_bad & is_needed, problem, quoting="time")

    return read_times(lines, columns, is_used, refuse if plan.uses_time else None)


def basket_times(
    lines: LineItems, baskets: Indices, kept: Bools, is_counted: Bools, times: Longs, zoned: Bools
) -> tuple[Longs | None, bool]:
    """Return the earliest time of each kept basket, and whether those are UTC instants.

    Times that were not asked for are None unless they are all sound.
    """
    plan, readers = lines.plan, lines.readers
    if not (plan.uses_time or plan.keeps_ids):
        return None, False
    is_used = kept[baskets] & is_counted & (times != NEVER)
    earliest = np.full(len(kept), FOREVER)
    np.minimum.at(earliest, baskets[is_used], times[is_used])
    has_zone = readers.any(is_used & zoned)
    lacks_zone, lacks_time = is_used & ~zoned & has_zone, (kept & (earliest == FOREVER))[baskets]
    if not plan.uses_time and readers.any(lacks_zone | lacks_time):
        return None, False
    lines.refuse(lacks_zone, "has no time zone, though others have one.", quoting="time")
    lines.refuse(lacks_time, "this basket has no time.")
    return earliest[kept], has_zone


def _used_values(column: EncodedColumn, is_used: Bools, are_numbers: bool) -> EncodedColumn:
    """Return a column with only the values of some lines, since parsing the others takes time."""
    is_wanted = np.zeros(len(column.values), np.bool_)
    is_wanted[column.codes[is_used]] = True
    values = list(compress(column.values, is_wanted.tolist())) or [""]
    codes = np.maximum(np.cumsum(is_wanted) - 1, 0)[column.codes]
    return EncodedColumn(list(map(as_json_number, values)) if are_numbers else values, codes)

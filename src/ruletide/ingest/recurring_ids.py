"""Noticing ids that come again under another value of some column, such as a shop's."""

from __future__ import annotations

import numpy as np

from ruletide.ingest.advice import advise
from ruletide.ingest.basket_ids import are_mostly_together
from ruletide.ingest.column_plan import basket_id_column
from ruletide.ingest.column_roles import naming_id
from ruletide.ingest.database import RawColumn
from ruletide.ingest.line_items import LineItems
from ruletide.model.arrays import Bools, Indices
from ruletide.model.times import FOREVER

#: A longer table is judged by the ids of about this many rows.
_SAMPLE_ROWS = 50_000
_MAX_COLUMNS = 60
#: A column that is no tag has few values if it has up to this many.
_FEW_VALUES = 400


def note_recurring_ids(lines: LineItems, baskets: Indices, no_id: Bools) -> None:
    """Note if over a tenth of the baskets are in separate runs of rows that one column tells apart.

    `baskets` has each line's basket, once ids have been split by their times and shops.
    """
    raw, roles, readers = lines.sources[0], lines.roles[0], lines.readers
    if roles.layout != "long" or not roles.basket or lines.options.span == FOREVER:
        return
    if are_mostly_together(lines, baskets):
        return
    in_first = np.flatnonzero(~no_id[: lines.source_offsets[1]])
    baskets, rows = baskets[in_first], lines.positions[in_first]
    continues = (np.diff(baskets, prepend=-1) == 0) & (np.diff(rows, prepend=-1) == 1)
    n_runs, n_rows = np.bincount(baskets[~continues]), readers.sum(len(rows))
    is_in_no_order = 10 * readers.count(continues) < n_rows
    if is_in_no_order or 10 * readers.count(n_runs > 1) <= readers.count(n_runs > 0):
        return

    columns = _candidates(lines)
    sampled, items, *cells = _hashed_sample(lines, [roles.items[0], *columns], n_rows)
    is_own = np.isin(sampled, rows)
    at = np.searchsorted(rows, sampled[is_own])
    baskets, continues = np.unique(baskets[at], return_inverse=True)[1], continues[at]
    n_baskets, counts = readers.sum(int(baskets.max(initial=-1)) + 1), {}
    for column, values in zip(columns, cells, strict=True):
        if column.name in lines.plan.tags or _may_name_shops(values, items):
            counts[column.name] = _count_recurring(lines, baskets, continues, values[is_own])
    name = max(counts, key=counts.__getitem__, default="")
    if 10 * counts.get(name, 0) > n_baskets:
        ids = tuple(column.name for column in roles.basket)
        note = (
            f"{counts[name] / n_baskets:.0%} of the values of {ids[0]!r} come again further down "
            f"with another {name!r}, and each was taken for one basket."
        )
        both = naming_id(raw, lines.options, (*ids, name))
        lines.report.notes.append(note + advise("If each numbers its own, use {}.", both))


def _candidates(lines: LineItems) -> list[RawColumn]:
    """Return the columns that have no other role, with the tags first."""
    raw, roles = lines.sources[0], lines.roles[0]
    taken = {column.name for column in (*roles.items, *roles.basket, roles.quantity) if column}
    names = raw.column_names
    free = [c for c in raw.columns if c.name not in taken and not c.is_list]
    free.sort(key=lambda column: column.name not in lines.plan.tags)
    return [column for column in free[:_MAX_COLUMNS] if names.count(column.name) == 1]


def _hashed_sample(lines: LineItems, columns: list[RawColumn], n_rows: int) -> list[Indices]:
    """Return the rows of some ids, and a number for each column's cell in them: 0 for a blank."""
    id = basket_id_column(lines.roles[0].basket).sql
    hashes = (f"CASE WHEN {c.sql} <> '' THEN hash({c.sql}) >> 2 ELSE 0 END" for c in columns)
    cells = ", ".join(f"({sql})::BIGINT AS c{i}" for i, sql in enumerate(hashes))
    return lines.db.fetch_arrays(f"""SELECT * EXCLUDE (id) FROM (
            SELECT row_number() OVER () - 1, {cells}, {id} AS id FROM {lines.sources[0].relation})
        WHERE hash(id) % {n_rows // _SAMPLE_ROWS + 1} = 0 ORDER BY 1""")


def _may_name_shops(values: Indices, items: Indices) -> bool:
    """Return whether a column has few values, and does not go with the item as a category does."""
    n_items, n_values = len(np.unique(items)), len(np.unique(values))
    is_of_items = len(np.unique(items ^ values >> 1)) == n_items <= len(items) / 2
    return n_values <= min(_FEW_VALUES, len(values) / 2) and not is_of_items


def _count_recurring(lines: LineItems, baskets: Indices, continues: Bools, values: Indices) -> int:
    """Count the baskets with another value in each run of rows, if the runs each keep to one."""
    changes = continues & (np.diff(values, prepend=0) != 0) & (values != 0)
    if 20 * lines.readers.count(changes) > lines.readers.count(continues):
        return 0
    starts = ~continues & (values != 0)
    baskets, values, n_baskets = baskets[starts], values[starts], baskets.max(initial=-1) + 1
    distinct = np.unique(np.stack([baskets, values]), axis=1)[0]
    n_runs, n_values = (np.bincount(each, minlength=n_baskets) for each in (baskets, distinct))
    return lines.readers.count((n_runs == n_values) & (n_runs > 1))

"""Grouping a table's lines by their ids."""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ruletide.ingest.column_plan import UNIT_SEPARATOR
from ruletide.ingest.line_items import LineItems
from ruletide.ingest.table import plural
from ruletide.model.arrays import Bools, Indices, Ints, Longs
from ruletide.model.times import FOREVER, NEVER

SCIENTIFIC_NOTATION = r"\d[.,]\d+[eE]\+\d\d"
LOST_DIGITS = (
    "has lost digits, as long numbers do in a spreadsheet, so different ones may now be alike. "
    "Export the file again, with that column as text."
)


class IdGroups(NamedTuple):
    """For each line: its id's number, by first appearance, and if it has none or is a header.

    `table` is the SQL table of the distinct ids.
    """

    numbers: Ints
    no_id: Bools
    is_header: Bools
    table: str | None = None


def group_by_id(lines: LineItems, has_item: Bools) -> IdGroups:
    """Group the lines by their ids alone. With no column of ids, a row is a basket."""
    db, readers, roles, notes = lines.db, lines.readers, lines.roles[0], lines.report.notes
    none = np.zeros(len(lines), np.bool_)
    if not roles.basket:
        return IdGroups(lines.rows, none, none)
    table, numbers = lines.factorize("basket")

    def ids_where(condition: str) -> Bools:
        return np.isin(numbers, db.run(f"SELECT rowid FROM {table} WHERE {condition} LIMIT 1"))

    is_rounded = ids_where(f"regexp_full_match(value, '{SCIENTIFIC_NOTATION}')")
    lines.refuse(is_rounded, LOST_DIGITS, quoting="basket")
    no_id = ids_where("value = ''")
    if lines.sources[0].is_json:
        return IdGroups(numbers, no_id, none, table)
    # Exports that were joined with `cat` keep their headers. But a column called 1 may hold a 1.
    header = UNIT_SEPARATOR.join(column.name for column in roles.basket)
    is_header = ids_where(f"value = {db.bind(header)}") & any(map(str.isalpha, header))
    # A printed report writes each id once, on its basket's first line.
    has_rows_without_id = roles.layout == "long" and readers.any(no_id & has_item)
    if has_rows_without_id and readers.max(np.bincount(numbers[~no_id & ~is_header])) == 1:
        above = np.maximum.accumulate(np.where(no_id, 0, np.arange(len(lines))))
        numbers, no_id = numbers[above], no_id[above]
        notes.append("No id is on two rows, so a row with none joined the basket above it.")
    return IdGroups(numbers, no_id, is_header, table)


def note_joined_files(lines: LineItems, baskets: Indices, no_id: Bools) -> None:
    if len(lines.sources) > 1 and lines.roles[0].basket:
        by_file = [np.unique(baskets[a:b][~no_id[a:b]]) for a, b in pairwise(lines.source_offsets)]
        if n := lines.readers.count(np.bincount(np.concatenate(by_file)) > 1):
            lines.report.notes.append(f"Joined {plural(n, 'basket')} whose id is in several files.")


def are_mostly_together(lines: LineItems, groups: Indices) -> bool:
    """Return whether it is plain that nearly all groups have their lines in one run.

    They are numbered from 0. One of several readers can't tell, as it sees only some rows.
    """
    n_groups, n_runs = groups.max(initial=0) + 1, np.count_nonzero(groups[1:] != groups[:-1]) + 1
    return bool(lines.readers.size == 1 and 10 * (n_runs - n_groups) < n_groups // 2)


def by_first_appearance(groups: Indices) -> Ints:
    """Number some groups from 0, in the order of their first lines."""
    _, firsts, codes = np.unique(groups, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts)).astype(np.int32)[codes]


def spread(groups: Indices, values: Indices, n_groups: int) -> Longs:
    """Return each group's greatest value less its least, or 0 if it has none."""
    low, high = np.full(n_groups, FOREVER), np.full(n_groups, NEVER)
    values = values.astype(np.int64, copy=False)  # `at` is far slower with mixed types
    np.minimum.at(low, groups, values)
    np.maximum.at(high, groups, values)
    return np.where(low > high, 0, high - low)

"""Telling apart the tables that spread a basket over a row: one-hot, padded, or of categories."""

from __future__ import annotations

from collections import Counter
from itertools import chain, pairwise

from ruletide.ingest import cell_kinds
from ruletide.ingest.cell_kinds import is_boolean, share_matching
from ruletide.ingest.database import RawColumn, RawTable
from ruletide.ingest.field_names import CUSTOMER, SHOP, name_matches, ranked_names
from ruletide.model.name_matching import fold

#: A column with this many values is not offered as a tag.
_MAX_TAG_VALUES = 30


def columns_less_keys(raw: RawTable, free: list[RawColumn]) -> list[RawColumn]:
    """Return the `free` columns, less those that say which basket."""
    plain = [column for column in free if column.name and not column.is_list]
    names = [column.name for column in plain]
    keys = {*chain(*ranked_names("basket", names), *ranked_names("time", names))}
    return [
        column
        for column in plain
        if all(map(is_boolean, column.sample))
        or (name_matches(column.name, "cafe") and cell_kinds.are_marks(column.sample))  # coffee
        or not (
            column.name in keys
            or name_matches(column.name, f"{CUSTOMER}|{SHOP}")
            or cell_kinds.are_times(column.sample)
            or _is_index(column, raw.columns)
        )
    ]


def categories(columns: list[RawColumn]) -> list[RawColumn]:
    """Return the columns that would have to be tags, if each has a few values that recur."""
    words = [column for column in columns if not cell_kinds.are_marks(column.sample)]
    tags = words if is_one_hot([column for column in columns if column not in words]) else columns
    n_rows = max((len(column.sample) for column in columns), default=0)
    limit = min(_MAX_TAG_VALUES, n_rows if n_rows < 10 else n_rows // 3 + 1)
    are_few = all(len(set(column.sample)) < limit for column in tags)
    return tags if are_few and all(cell_kinds.are_labels(c.sample) for c in words) else []


def is_one_hot(columns: list[RawColumn]) -> bool:
    """Return whether columns hold yes or no, under names that are not yes or no themselves.

    A few other words are let through, so that the error can name their row. Other numbers would
    pass for a yes, so they must be among many a no.
    """
    if len(columns) < 2 or all(is_boolean(column.name) for column in columns):
        return False
    doubtful = [column for column in columns if not cell_kinds.are_marks(column.sample)]
    cells = Counter(filter(None, chain.from_iterable(column.sample for column in columns)))
    others = [cell for column in doubtful for cell in column.sample if not is_boolean(cell)]
    return len(others) < cells.total() / 5 and not any(fold(c)[-1:].isdigit() for c in others)


def share_items(columns: list[RawColumn]) -> bool:
    """Return whether the same items are in each of some columns, as in baskets that were padded."""
    n_columns = Counter(cell for column in columns for cell in set(column.sample) - {""})
    filled = [cells for column in columns if (cells := list(filter(None, column.sample)))]
    are_shared = all(2 * sum(n_columns[c] > 1 for c in cells) >= len(cells) for cells in filled[:3])
    is_padded = all(len(left) >= len(right) for left, right in pairwise(filled))
    return (
        len(filled) > 1
        and are_shared
        and is_padded
        and cell_kinds.are_item_names([*chain(*filled)])
    )


def _is_index(column: RawColumn, columns: list[RawColumn]) -> bool:
    """Return whether a column numbers the rows. In a few rows, quantities may all differ too."""
    cells = column.sample
    if len(set(cells)) < len(cells) or share_matching(cells, r"[^,;|]*\d[^,;|]*") < 1:
        return False
    is_rising = all(map(str.isdigit, cells)) and cells == sorted(cells, key=int)
    are_others_flags = all(
        is_boolean(cell) for c in columns if c is not column for cell in c.sample
    )
    is_first = column is columns[0] and len(columns) > 1
    return len(cells) > 5 or (is_first and (are_others_flags or (is_rising and len(cells) > 2)))

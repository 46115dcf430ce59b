"""Finding the columns that could be the item and the basket's id, by their names and cells."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import groupby, pairwise
from typing import TypeAlias

from ruletide.ingest import cell_kinds
from ruletide.ingest.cell_kinds import are_labels, are_times, share_matching
from ruletide.ingest.database import RawColumn, RawTable
from ruletide.ingest.field_names import (
    CUSTOMER,
    MONEY,
    OTHER_DATE,
    PRODUCT_CODE,
    SHOP,
    name_matches,
    names_for_role,
    ranked_names,
)
from ruletide.ingest.times import has_date
from ruletide.model.name_matching import fold

#: The columns that together are a basket's id.
Key: TypeAlias = tuple[RawColumn, ...]

# A product's name in some exports, and a customer's in others.
_PLAIN_NAME = "name|title|nombre|nome|nom|naam"
# Any but the midnight that a date gets when it is stored as a timestamp.
_TIME_OF_DAY = r"(.*[ T])?(?!00:00)\d\d?:\d\d.*"
_AFTER_DATE = r"[ T]\d\d?:.*"
_MAX_MEAN_BASKET = 60


class ColumnSearch:
    """Searches a table's `free` columns, which have no role yet. An id may use any column."""

    def __init__(self, raw: RawTable, free: list[RawColumn]) -> None:
        self._plain = [column for column in raw.columns if not column.is_list]
        self._free, self._is_json = free, raw.is_json
        # In the textbook table of an id and an item, numbers can only be items.
        names = set(map(fold, raw.column_names))
        self._is_textbook = len(raw.columns) == 2 and bool({"item", "product"} & names)

    def is_count(self, column: RawColumn) -> bool:
        """Return whether a column may number or count an order's lines, as `Line Item` can."""
        is_code = self._is_textbook or column.is_list or name_matches(column.name, PRODUCT_CODE)
        return not is_code and share_matching(column.sample, cell_kinds.SMALL_INTEGER) == 1

    def named_items(self) -> list[RawColumn]:
        """Return the columns whose names best suggest the item, and whose cells allow it."""
        ranks = _ranked("item", self._free)
        ranks = [kept for rank in ranks if (kept := [c for c in rank if not self.is_count(c)])]
        filled = [kept for rank in ranks if (kept := [c for c in rank if are_labels(c.sample)])]
        # A stream goes by the fields' names alone, and JSON must be read as it would be there.
        if not filled or (name_matches(filled[0][0].name, PRODUCT_CODE) and not self._is_json):
            names = [c for c in self._free if name_matches(c.name, _PLAIN_NAME) and not c.is_list]
            ids = [(column,) for rank in self._named_ids for column in rank]
            if names := [c for c in names if any(varies_within(key, c) for key in ids)]:
                return names
        best = (filled or ranks or [[]])[0]
        # A sale's list of lines outranks a field beside it, such as a count of them.
        return [column for column in best if column.is_list] or best

    def unnamed_items(self, key: Key) -> list[RawColumn]:
        """Return the columns whose cells could be the items of these baskets, likeliest first.

        A product's code and its groups are left out where the product is there.
        """
        found = [
            column
            for column in self._unexplained
            if column not in key and not self.is_count(column) and varies_within(key, column)
            if len(set(column.sample)) < len(column.sample) or len(column.sample) < 20
        ]
        found.sort(key=lambda column: (column in self._codes, -len(set(column.sample))))
        return found[:1] + [each for each in found[1:] if varies_within((found[0],), each)]

    def named_keys(self, item: RawColumn | None) -> list[Key]:
        """Return the best of the columns that are named as ids, one for each way to group the rows.

        With an `item` for each row, those that put several rows in a basket come first.
        """
        ranks = [[column for column in rank if column is not item] for rank in self._named_ids]
        columns = [column for rank in ranks for column in rank]
        columns = [c for c in columns if are_labels(c.sample)] or columns
        columns = [c for c in columns if len(set(c.sample)) > 1] or columns
        if item:
            columns = [c for c in columns if groups_rows((c,), item)] or columns
        # A payment's id is blank where the sale was for cash.
        fullest = max(map(_count_filled, columns), default=0)
        columns = [c for c in columns if _count_filled(c) >= 0.9 * fullest]
        best = next((kept for rank in ranks if (kept := [c for c in rank if c in columns])), [])
        return _distinct((column,) for column in best)

    def unnamed_keys(self) -> list[Key]:
        """Return the columns that look like receipts' numbers: each is on a few rows together."""
        found: list[Key] = []
        for column in self._codes:
            # Numbers may start again each day, but a receipt's rows are all of one day.
            dated = [
                id_
                for id_ in zip(column.sample, self._days or column.sample, strict=True)
                if id_[0]
            ]
            n_runs, n_ids = len([*groupby(id_ for id_, _ in dated)]), len(set(dated))
            is_adjacent = abs(n_runs - n_ids) <= 0.05 * n_ids and n_runs < 0.95 * len(dated)
            is_full = 2 * len(dated) > len(column.sample)
            if is_adjacent and is_full and is_size_of_baskets(n_ids, len(dated)):
                found.append((column,))
        # A day's or a customer's number only gathers receipts.
        return found[:1] + [key for key in found[1:] if varies_within(found[0], key[0])]

    def with_unread_day(self, key: Key) -> Key:
        """Return a guessed id with its day, if dates can't be parsed, as `14 mars 2026` can't.

        Numbers may start again each day, and only a time that is read splits them later.
        """
        if len(key) > 1 or not self._times:
            return key
        dates, (id_,) = self._times[0], key
        if any(map(has_date, dates.sample)) or name_matches(dates.name, OTHER_DATE):
            return key
        day = replace(dates, sql=f"regexp_replace({dates.sql}, '{_AFTER_DATE}', '')")
        # A date that is blank or differs on a receipt's later lines is not the sale's.
        is_sales = all(dates.sample) and all(id_.sample) and dates is not id_
        runs = [*groupby(zip(id_.sample, self._days, strict=True))]
        is_sales = is_sales and len(runs) <= 1.05 * len([*groupby(id_.sample)])
        return (id_, _optional(day)) if is_sales else key

    def scattered_keys(self, item: RawColumn) -> list[Key]:
        """Return the columns that could be ids if the rows are in another order than by receipt."""
        many = [c for c in self._codes if 10 * len(set(c.sample)) >= len(c.sample)]
        keys = [(column,) for column in many if column is not item and not may_be_quantity(column)]
        return [key for key in keys if varies_within(key, item) or not groups_rows(key, item)]

    def most_varied_words(self) -> list[RawColumn]:
        """Return the column of words with the most values, if there is one. It may be the item."""
        words = [column for column in self._unexplained if column not in self._codes]
        return sorted(words, key=lambda column: -len(set(column.sample)))[:1]

    def visit_keys(self) -> list[Key]:
        """Return what stands for an id where there is none: the moment, or the customer and day."""
        times, full = self._times, [column for column in self._plain if all(column.sample)]
        customers = [column for column in full if name_matches(column.name, CUSTOMER)][:1]
        # A message may quote a basket's id, but not the id of a customer that the user named.
        hashed = "CASE WHEN trim({0}) <> '' THEN md5(trim({0})) END"
        customers = [
            c if c in self._free else replace(c, sql=hashed.format(c.sql)) for c in customers
        ]
        if any(share_matching(column.sample, _TIME_OF_DAY) for column in times):
            shops = _distinct((column,) for column in full if name_matches(column.name, SHOP))
            # A customer or a shop only tells moments apart, so it may be missing from later rows.
            others = [*customers, *(shop for (shop,) in shops)]
            return [(*times, *map(_optional, others))]
        return [(*customers, *times)] if customers and times else []

    @cached_property
    def _codes(self) -> list[RawColumn]:
        """The unexplained columns whose cells have digits, from the most varied down."""
        codes = [c for c in self._unexplained if share_matching(c.sample, r".*\d.*") > 0.9]
        return sorted(codes, key=lambda column: -len(set(column.sample)))

    @cached_property
    def _named_ids(self) -> list[list[RawColumn]]:
        return _ranked("basket", self._plain)

    @cached_property
    def _times(self) -> list[RawColumn]:
        """The column of the sale's time, or of its date and of its time of day."""
        named = [column for rank in _ranked("time", self._plain) for column in rank]
        times = [column for column in named or self._plain if are_times(column.sample)]
        dates = [c for c in times if share_matching(c.sample, f"({cell_kinds.DATE}).*")]
        return dates[:1] + [column for column in times if dates and column not in dates][:1]

    @cached_property
    def _days(self) -> list[str]:
        return [re.sub(_AFTER_DATE, "", cell) for c in self._times[:1] for cell in c.sample]

    @cached_property
    def _unexplained(self) -> list[RawColumn]:
        """The free columns of labels whose names do not say that they are something else."""
        quantities = names_for_role("quantity", [column.name for column in self._free])
        return [
            column
            for column in self._free
            if not column.is_list and column.name not in quantities and are_labels(column.sample)
            if not name_matches(column.name, f"{SHOP}|{CUSTOMER}|{MONEY}")
        ]


def may_be_quantity(column: RawColumn) -> bool:
    """Return whether a column counts things, and is not money that happens to be whole."""
    return cell_kinds.are_quantities(column.sample) and not name_matches(column.name, MONEY)


def groups_rows(key: Key, item: RawColumn) -> bool:
    """Return whether the sample has more items than ids, so that a row is not a whole basket."""
    return len(set(filter(any, _cells(key)))) < _count_filled(item)


def varies_within(key: Key, column: RawColumn) -> bool:
    """Return whether a column has several values in many of the baskets that have several rows."""
    baskets, above = defaultdict(list), None
    for id_, cell in zip(_cells(key), column.sample, strict=True):
        above = id_ if any(id_) else above
        if cell:
            baskets[above].append(cell)
    several = [cells for cells in baskets.values() if len(cells) > 1]
    return 3 * sum(len(set(cells)) > 1 for cells in several) > len(several)


def is_property_of(item: RawColumn, column: RawColumn, key: Key) -> bool:
    """Return whether a column goes with the item, as its date of release does, and not the sale."""
    n_items, n_pairs = len(set(item.sample)), len(set(_cells((item, column))))
    is_fixed = n_pairs == n_items <= 0.8 * len(item.sample)
    # An id's rows are taken where they are adjacent, since it may come again on another day.
    rows = pairwise(zip(_cells(key), column.sample, strict=False))
    changes = [above[1] != below[1] for above, below in rows if above[0] == below[0]]
    return is_fixed and 3 * sum(changes) > len(changes)


def is_size_of_baskets(n_groups: int, n_rows: int) -> bool:
    """Return whether rows in so many groups could be baskets, and not shops or days."""
    return n_rows < 10 or (n_groups > 1 and n_rows <= _MAX_MEAN_BASKET * n_groups)


def is_to_the_minute(key: Key) -> bool:
    """Return whether a key has times of day, but no seconds."""
    return any(share_matching(c.sample, _TIME_OF_DAY) for c in key) and not _has_seconds(key)


def is_moment_of_several_lines(key: Key) -> bool:
    """Return whether a key has times to the second that rows share too often for chance."""
    n_shared = sum(above == below for above, below in pairwise(_cells(key)))
    return _has_seconds(key) and 10 * n_shared > len(key[0].sample)


def _has_seconds(key: Key) -> bool:
    return any(share_matching(c.sample, r".*\d:\d\d:(?!00)\d\d.*") > 0.5 for c in key)


def _optional(column: RawColumn) -> RawColumn:
    """Return a part of an id that may be blank. A row with a blank part would have no id."""
    return replace(column, sql=f"coalesce(nullif(trim({column.sql}), ''), '#')")


def _ranked(role: str, columns: Sequence[RawColumn]) -> list[list[RawColumn]]:
    ranks = ranked_names(role, [column.name for column in columns])
    return [[column for column in columns if column.name in names] for names in ranks]


def _cells(key: Key) -> Iterable[tuple[str, ...]]:
    return zip(*(column.sample for column in key), strict=True)


def _count_filled(column: RawColumn) -> int:
    return sum(map(bool, column.sample))


def _distinct(keys: Iterable[Key]) -> list[Key]:
    """Return the first of each set of keys that group the sample's rows alike."""
    by_grouping: dict[tuple[int, ...], Key] = {}
    for key in keys:
        first_rows: dict[tuple[str, ...], int] = {}
        grouping = tuple(first_rows.setdefault(id_, row) for row, id_ in enumerate(_cells(key)))
        by_grouping.setdefault(grouping, key)
    return list(by_grouping.values())

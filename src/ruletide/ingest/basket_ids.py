"""Grouping lines into baskets by their ids, and checks that the ids can be trusted."""

from __future__ import annotations

import re
from itertools import pairwise

import numpy as np

from ruletide.ingest.layout import ITEM_SEPARATORS
from ruletide.ingest.line_items import UNIT_SEPARATOR, EncodedColumn, LineItems
from ruletide.ingest.options import option_list
from ruletide.ingest.table import plural
from ruletide.model.arrays import Bools, Ints
from ruletide.model.errors import InputError
from ruletide.model.option_text import OptionText
from ruletide.model.spelling import fold

_SCIENTIFIC_NOTATION = r"\d[.,]\d+[eE]\+\d\d"
_LOST_DIGITS = (
    "has lost digits, as long numbers do in a spreadsheet, so different ones may now be alike. "
    "Export the file again, with that column as text."
)


def assign_baskets(lines: LineItems, has_item: Bools) -> tuple[Ints, Bools, Bools]:
    """Return each line's basket, numbered by first appearance, and two masks.

    The masks are of the lines that have no id, and of the lines that repeat the header.
    """
    db, readers, roles, notes = lines.db, lines.readers, lines.roles[0], lines.report.notes
    if not roles.basket:
        none = np.zeros(len(lines), np.bool_)
        return lines.rows, none, none
    table, baskets = lines.factorize("basket")

    def ids_where(condition: str) -> Bools:
        return np.isin(baskets, db.run(f"SELECT rowid FROM {table} WHERE {condition} LIMIT 1"))

    is_rounded = ids_where(f"regexp_full_match(value, '{_SCIENTIFIC_NOTATION}')")
    lines.raise_at_first(is_rounded, _LOST_DIGITS, quoting="basket")
    no_id = ids_where("value = ''")
    # Exports that were joined with `cat` keep their headers. But a column called 1 may hold a 1.
    header = UNIT_SEPARATOR.join(column.name for column in roles.basket)
    is_header = ids_where(f"value = {db.bind(header)}") & any(map(str.isalpha, header))
    # A printed report writes each id once, on its basket's first line.
    if (
        readers.any(no_id & has_item)
        and roles.layout == "long"
        and readers.max(np.bincount(baskets[~no_id & ~is_header])) == 1
    ):
        above = np.maximum.accumulate(np.where(no_id, 0, np.arange(len(lines))))
        baskets, no_id = baskets[above], no_id[above]
        notes.append("No id is on two rows, so a row with none joined the basket above it.")
    if len(lines.sources) > 1:
        by_file = [np.unique(baskets[a:b][~no_id[a:b]]) for a, b in pairwise(lines.source_offsets)]
        if n := readers.count(np.bincount(np.concatenate(by_file)) > 1):
            notes.append(f"Joined {plural(n, 'basket')} whose id is in several files.")
    return baskets, no_id, is_header


def check_items_per_cell(
    lines: LineItems, items: EncodedColumn, baskets: Ints, no_id: Bools
) -> None:
    """Refuse a guess of one item to a cell, or of several, that the whole table contradicts."""
    roles = lines.roles[0]
    if not roles.basket or not (roles.layout == "long" or roles.item_separator):
        return
    starts_row = ~no_id & (lines.places <= 1)
    rows_per_basket = np.bincount(baskets[starts_row], minlength=baskets.max(initial=0) + 1)
    if roles.item_separator:
        is_doubtful = rows_per_basket[baskets] > 1
    else:
        max_rows = lines.readers.max(rows_per_basket)
        known = set(map(fold, items.values))
        parts_of = {label: re.split(f"[{ITEM_SEPARATORS}]", label) for label in items.values}
        lists = {
            label
            for label, parts in parts_of.items()
            if len(parts) > 1 and (max_rows == 1 or known.issuperset(map(fold, parts)))
        }
        # "Salt, Pepper" may be one product among many.
        if max_rows > 1 and len(lists) < len(known) / 10:
            return
        is_doubtful = items.mask(lists.__contains__)
    # With only a separator given, no id would be guessed, and each row would be a basket.
    ids = tuple(column.name for column in roles.basket)
    several = option_list(basket=ids, item_separator=roles.item_separator or ",")
    text = "a cell of {!r} could be one item or several. For one, use {layout}; for several, {}."
    problem = OptionText(text, roles.items[0].name, several, layout="long")
    lines.raise_at_first(is_doubtful, problem)


def check_no_rounded_items(lines: LineItems, items: EncodedColumn) -> None:
    """Refuse barcodes that a spreadsheet saved as 5.01235E+12."""
    for label in filter(re.compile(_SCIENTIFIC_NOTATION).fullmatch, items.values):
        lines.raise_at_first(items.mask(label.__eq__), f"the item {label!r} {_LOST_DIGITS}")


def check_ids_are_unique(lines: LineItems) -> None:
    """Refuse a guessed id whose numbers start again each day, or in each shop."""
    roles = lines.roles[0]
    for index, scope in enumerate(roles.id_scopes):
        [counts] = lines.db.run(f"""SELECT count(*) FILTER (spans), count(*) FROM (
            SELECT min(scope{index}) <> max(scope{index}) AS spans FROM lines
            WHERE basket <> '' AND scope{index} <> '' GROUP BY basket)""")
        n_spanning, n_ids = lines.readers.sum(np.array(counts))
        # A few orders run past midnight, or are refunded later.
        if 10 * n_spanning > n_ids:
            name = roles.basket[0].name
            raise InputError(
                f"{lines.name}: the same {name!r} occurs with more than one {scope.name!r}. If its "
                + OptionText(
                    "numbers start again, use {}. ", option_list(basket=(name, scope.name))
                )
                + OptionText("If each is one basket, use {basket}.", basket=name)
            )

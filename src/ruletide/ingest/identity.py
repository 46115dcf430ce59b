"""Which basket each line belongs to."""

from __future__ import annotations

import re
from itertools import pairwise

import numpy as np

from ruletide.ingest.layout import ITEM_SEPARATORS
from ruletide.ingest.lines import GLUE, Column, Lines
from ruletide.ingest.names import fold
from ruletide.ingest.options import flags
from ruletide.ingest.table import Report, counted
from ruletide.model.arrays import Bools, Ints
from ruletide.model.errors import InputError

_ROUNDED = r"\d[.,]\d+[eE]\+\d\d"
_LOST_DIGITS = (
    "has lost digits, as long numbers do in a spreadsheet, so different ones may now be alike. "
    "Export the file again, with that column as text."
)


def identify(lines: Lines, has_item: Bools, report: Report) -> tuple[Ints, Bools, Bools]:
    """Each line's basket, numbered by first appearance; the lines with no id; and the headers."""
    fields = lines.plans[0].basket
    if not fields:
        none = np.zeros(len(lines), np.bool_)
        return lines.rows, none, none
    table, baskets = lines.number("basket")

    def having(key: str) -> Bools:
        found = lines.db.run(f"SELECT rowid FROM {table} WHERE value = {lines.db.value(key)}")
        return np.isin(baskets, found)

    rounded = f"SELECT rowid FROM {table} WHERE regexp_full_match(value, '{_ROUNDED}') LIMIT 1"
    lines.refuse(
        np.isin(baskets, lines.db.run(rounded)),
        lambda line: f"the id {lines.cell('basket', line)!r} {_LOST_DIGITS}",
    )
    blank = having("")
    # Exports that were joined with `cat` keep their headers. But a column called 1 may hold a 1.
    header = GLUE.join(field.name for field in fields)
    headers = having(header) & any(map(str.isalpha, header))
    if lines.share.any(blank & has_item) and _ids_head_their_rows(
        baskets[~blank & ~headers], lines
    ):
        above = np.maximum.accumulate(np.where(blank, 0, np.arange(len(lines))))
        baskets, blank = baskets[above], blank[above]
        report.notes.append("No id is on two rows, so a row with none joined the basket above it.")
    if shared := _in_several_files(baskets, ~blank, lines):
        report.notes.append(f"Joined {counted(shared, 'basket')} whose id is in several files.")
    return baskets, blank, headers


def check_grouping(lines: Lines, items: Column, baskets: Ints, no_id: Bools) -> None:
    """Refuse a guess of one item a cell, or of several, that the whole table belies."""
    plan = lines.plans[0]
    if not plan.basket or not (plan.layout == "long" or plan.joiner):
        return
    rows = np.bincount(baskets[~no_id & (lines.places <= 1)], minlength=baskets.max(initial=0) + 1)
    if plan.joiner:
        doubtful = rows[baskets] > 1
    else:
        most = lines.share.most(rows)
        known = set(map(fold, items.values))
        parts = {label: re.split(f"[{ITEM_SEPARATORS}]", label) for label in items.values}
        lists = {
            label
            for label, each in parts.items()
            if len(each) > 1 and (most == 1 or known.issuperset(map(fold, each)))
        }
        # "Salt, Pepper" may be one product among many.
        if most > 1 and len(lists) < len(known) / 10:
            return
        doubtful = items.where(lists.__contains__)
    lines.refuse(
        doubtful,
        f"a cell of {plan.items[0].name!r} could be one item or several. For one, use "
        f"{flags(layout='long')}; for several, {flags(item_separator=plan.joiner or ',')}.",
    )


def check_digits(lines: Lines, items: Column) -> None:
    """Refuse barcodes that a spreadsheet saved as 5.01235E+12."""
    for label in filter(re.compile(_ROUNDED).fullmatch, items.values):
        lines.refuse(items.where(label.__eq__), f"the item {label!r} {_LOST_DIGITS}")


def check_numbering(lines: Lines) -> None:
    """Refuse a guessed id that starts again each day, or in each shop."""
    plan = lines.plans[0]
    for index, scope in enumerate(plan.scopes):
        [counts] = lines.db.run(f"""SELECT count(*) FILTER (spans), count(*) FROM (
            SELECT min(scope{index}) <> max(scope{index}) AS spans FROM lines
            WHERE basket <> '' AND scope{index} <> '' GROUP BY basket)""")
        spanning, ids = lines.share.total(np.array(counts))
        # A few orders run past midnight, or are refunded later.
        if 10 * spanning > ids:
            key = plan.basket[0].name
            raise InputError(
                f"{lines.name}: the same {key!r} occurs with more than one {scope.name!r}. If its "
                f"numbers start again, name both {key!r} and {scope.name!r} as the basket. If "
                f"each is one basket, use {flags(basket=key)}."
            )


def _ids_head_their_rows(ids: Ints, lines: Lines) -> bool:
    """Whether an id is written once, on its basket's first line, as in a printed report."""
    return lines.plans[0].layout == "long" and lines.share.most(np.bincount(ids)) == 1


def _in_several_files(baskets: Ints, has_id: Bools, lines: Lines) -> int:
    if len(lines.grids) == 1:
        return 0
    files = [np.unique(baskets[a:b][has_id[a:b]]) for a, b in pairwise(lines.starts)]
    return lines.share.count(np.bincount(np.concatenate(files)) > 1)

"""Checks of a whole table, for guesses that it contradicts and ids that may not be one basket's."""

from __future__ import annotations

import re

import numpy as np

from ruletide.ingest.advice import advise
from ruletide.ingest.basket_ids import (
    LOST_DIGITS,
    SCIENTIFIC_NOTATION,
    IdGroups,
    are_mostly_together,
    spread,
)
from ruletide.ingest.cell_kinds import ITEM_SEPARATORS, list_separators
from ruletide.ingest.column_plan import basket_id_column, evident_time_of, outlets_of
from ruletide.ingest.column_roles import naming_id
from ruletide.ingest.field_names import name_matches
from ruletide.ingest.id_replay import CONFLICT, IdReplay
from ruletide.ingest.line_items import LineItems
from ruletide.ingest.lines import EncodedColumn
from ruletide.ingest.table import plural
from ruletide.model.arrays import Indices, Longs
from ruletide.model.errors import InputError
from ruletide.model.event_table import DEFAULT_BASKET_SPAN
from ruletide.model.name_matching import fold
from ruletide.model.option_text import Option, OptionText
from ruletide.model.times import FOREVER, HOUR, NEVER, Span

_DATE_PREFIX = r"^\d+[-/.]\w+[-/.]\d+"
#: A table up to this long is cheap to scan a second time.
_SHORT_TABLE_LINES = 100_000
_MIN_CONFLICTS = 10
_SEVERAL_ITEMS = "items|products|articles|articulos|productos|produtos|produits|.*list"


class NoBasketsError(InputError):
    """Internal: a table was read, and has no sales."""


def check_items_per_cell(lines: LineItems, items: EncodedColumn, groups: IdGroups) -> None:
    """Refuse a guess of one item to a cell, or of several, that the whole table contradicts."""
    roles, baskets, labels = lines.roles[0], groups.numbers, items.values
    if not roles.basket or not (roles.layout == "long" or roles.item_separator):
        return
    starts_row = ~groups.no_id & (lines.places <= 1)
    rows_per_basket = np.bincount(baskets[starts_row], minlength=baskets.max(initial=0) + 1)
    separator = roles.item_separator or ","
    if roles.item_separator:
        is_doubtful = rows_per_basket[baskets] > 1
    else:
        max_rows = lines.readers.max(rows_per_basket)
        known = set(map(fold, labels))
        parts_of = {label: re.split(f"[{ITEM_SEPARATORS}]", label) for label in labels}
        lists = {label for label, parts in parts_of.items() if len(parts) > 1}
        if max_rows != 1:
            lists = {label for label in lists if known.issuperset(map(fold, parts_of[label]))}
        elif not lists and not roles.quantity and _are_split_by_spaces(roles.items[0].name, labels):
            separator, lists = " ", {label for label in labels if " " in label.strip()}
        # "Salt, Pepper" may be one product among many.
        if max_rows > 1 and len(lists) < len(known) / 10:
            return
        is_doubtful = items.mask(lists.__contains__)
    # With only a separator given, no id would be guessed, and each row would be a basket.
    ids = tuple(column.name for column in roles.basket)
    named = naming_id(lines.sources[0], lines.options, ids) if roles.is_basket_guessed else {}
    several = {**named, "item_separator": separator}
    problem = f"a cell of {roles.items[0].name!r} could be one item or several."
    advice = advise("For one, use {}.", {"layout": "long"}) + advise(
        "For several, use {}.", several
    )
    lines.refuse(is_doubtful, problem + advice)


def _are_split_by_spaces(name: str, labels: list[str]) -> bool:
    """Return whether cells that are each a whole basket may be lists with spaces between items."""
    cells = set(map(fold, labels)) - {""}
    is_named_so = name_matches(name, _SEVERAL_ITEMS) and 2 * sum(" " in c for c in cells) > len(
        cells
    )
    return is_named_so or bool(list_separators(cells, " "))


def check_lists_align(lines: LineItems) -> None:
    """Refuse a row whose list of quantities or money is not as long as its list of items."""
    if "unaligned" in lines.plan.names:
        column = lines.column("unaligned")
        for role in filter(None, column.values):
            problem = "this sale does not have one {} for each item. To ignore those, use {}."
            lines.refuse(column.mask(role.__eq__), OptionText(problem, role, Option(role, "")))


def check_no_rounded_items(lines: LineItems, items: EncodedColumn) -> None:
    """Refuse barcodes that a spreadsheet saved as 5.01235E+12."""
    for label in filter(re.compile(SCIENTIFIC_NOTATION).fullmatch, items.values):
        lines.refuse(items.mask(label.__eq__), f"the item {label!r} {LOST_DIGITS}")


def check_outlets_number_receipts(
    lines: LineItems, groups: IdGroups, outlets: EncodedColumn
) -> None:
    """Refuse a guessed id whose rows are together but have several outlets, as in a pick list."""
    plan, ids = lines.plan, groups.numbers
    is_stated = lines.options.basket or lines.options.basket_span or {*plan.outlets} & {*plan.tags}
    if is_stated or plan.uses_time or lines.sources[0].is_json or not plan.outlets:
        return
    n_ids, is_named = ids.max(initial=-1) + 1, outlets.filled() & ~groups.no_id
    has_several = spread(ids[is_named], outlets.codes[is_named], n_ids) > 0
    # Each reader has all the rows of its ids, but only the whole table tells if they are together.
    rows = lines.positions
    is_together = spread(ids, rows, n_ids) < np.bincount(ids[lines.places <= 1], minlength=n_ids)
    n_several, n_together = map(lines.readers.count, (has_several, has_several & is_together))
    if 2 * n_together > n_several > lines.readers.sum(n_ids) / 10:
        name, outlet = lines.roles[0].basket[0].name, plan.outlets[0]
        both = naming_id(lines.sources[0], lines.options, (name, *plan.outlets))
        raise InputError(
            f"{lines.name}: the same {name!r} occurs with more than one {outlet!r}."
            + advise("If each numbers its own, use {}.", both)
            + advise("If each id is one basket, use {}.", {"basket_span": "all"})
        )


def report_replay(lines: LineItems, replay: IdReplay) -> None:
    """Note the ids that were split. Refuse a table in which many sales clash over theirs."""
    readers, name = lines.readers, lines.roles[0].basket[0].name
    causes = {
        _came_again(lines): replay.n_reused,
        f"also occurs with another {' or '.join(map(repr, lines.plan.outlets))}": replay.n_shared,
    }
    for cause, n_own in causes.items():
        if n := readers.sum(n_own):
            note = "Kept apart {} whose {!r} {}. If each id is one basket, use {basket_span}."
            lines.report.notes.append(
                OptionText(note, plural(n, "basket"), name, cause, basket_span="all")
            )

    is_row = lines.places <= 1
    is_conflict = replay.left_out.get(CONFLICT, np.zeros_like(is_row))
    if n_conflicts := readers.count(is_conflict & is_row):
        advice = OptionText(
            "If {!r} is not a basket's id, use {basket}; if it is only a part of one, give {} for "
            "each part.",
            name,
            Option("basket"),
            basket="",
        )
        if n_conflicts >= max(_MIN_CONFLICTS, readers.count(is_row) / 10):
            lines.refuse(
                is_conflict,
                "is also an earlier sale's, with other items or another time. " + advice,
                "basket",
            )
        lines.report.notes.append(advice)


def _came_again(lines: LineItems) -> str:
    return f"came again {Span(min(lines.options.span, FOREVER), calendar=False)} or more later"


def note_long_baskets(lines: LineItems, baskets: Indices, times: Longs) -> None:
    """Note if many baskets' lines are over an hour apart, as when each shift starts from 1."""
    is_timed, n_baskets = times != NEVER, baskets.max(initial=-1) + 1
    n_long = lines.readers.count(spread(baskets[is_timed], times[is_timed], n_baskets) >= HOUR)
    if 10 * n_long <= lines.readers.sum(n_baskets) or lines.options.basket_span:
        return
    notes = lines.report.notes
    subject = f"{plural(n_long, 'basket')} {'has' if n_long == 1 else 'have'}"
    for at, earlier in enumerate(notes):
        if _came_again(lines) in earlier:
            note = (
                "{} That is likely if orders stay open, as tabs do: {} lines an hour or more "
                "apart. If instead the numbers start again within a day, give a shorter {}."
            )
            notes[at] = OptionText(note, earlier, subject, Option("basket_span"))
            return
    note = (
        "{} lines an hour or more apart. If the numbers start again within a day, use "
        "{basket_span}; if two shops share them, give {basket} the shop's column too."
    )
    notes.append(OptionText(note, subject, basket_span="30m"))


def note_spanning_ids(lines: LineItems, groups: IdGroups) -> bool:
    """Note a typed id that was kept whole if many span several days or shops. Return whether."""
    if lines.plan.splits_ids or lines.options.basket_span or not lines.roles[0].basket:
        return False
    if len(lines) > _SHORT_TABLE_LINES and are_mostly_together(lines, groups.numbers):
        return False
    readers, rows, ids = lines.readers, lines.positions, groups.numbers
    n_ids = ids.max(initial=-1) + 1
    is_scattered = spread(ids, rows, n_ids) >= np.bincount(ids[lines.places <= 1], minlength=n_ids)
    is_short = readers.sum(len(lines)) <= _SHORT_TABLE_LINES
    if not is_short and 10 * readers.count(is_scattered) <= readers.sum(n_ids):
        return False
    raw, roles = lines.sources[0], lines.roles[0]
    days = evident_time_of(raw, roles).names[:1]
    scopes = {day: f"regexp_extract({raw.column(day).sql}, '{_DATE_PREFIX}')" for day in days}
    outlets = outlets_of(raw, roles, lines.options, must_be_tags=False)
    scopes |= {name: raw.column(name).sql for name in outlets if name not in lines.plan.outlets}
    id = basket_id_column(roles.basket).sql
    for name, sql in scopes.items():
        [(n_spanning, n_all)] = lines.db.run(f"""SELECT count(*) FILTER (spans), count(*) FROM (
            SELECT min(scope) <> max(scope) AS spans FROM (
                SELECT {id} AS id, {sql} AS scope FROM {raw.relation})
            WHERE id <> '' AND scope <> '' GROUP BY id)""")
        # A few orders run past midnight, or are refunded later.
        if 10 * n_spanning > n_all:
            note = (
                "{:,} of the {:,} ids occur with more than one {!r}, and each was taken for one "
                "basket. If the numbers start again, use {basket_span}."
            )
            span = str(Span(DEFAULT_BASKET_SPAN, calendar=False))
            lines.report.notes.append(OptionText(note, n_spanning, n_all, name, basket_span=span))
            return True
    return False

"""Turning lines into baskets: grouping them by id, leaving out what was not sold, and adding tags.

Ids that can't be trusted are refused, and whatever is left out is counted in the report.
"""

from __future__ import annotations

import re
from functools import cached_property
from itertools import pairwise

import numpy as np

from ruletide.ingest import items
from ruletide.ingest.basket_times import basket_times
from ruletide.ingest.column_roles import ITEM_SEPARATORS
from ruletide.ingest.line_items import UNIT_SEPARATOR, EncodedColumn, LineItems, skip_column
from ruletide.ingest.mapping import SkipRule
from ruletide.ingest.negative_columns import note_negative_columns
from ruletide.ingest.options import option_list
from ruletide.ingest.table import Table, plural
from ruletide.model.arrays import Bools, Ints, Longs, offsets_of
from ruletide.model.errors import InputError
from ruletide.model.event import Item, item_order
from ruletide.model.name_matching import fold
from ruletide.model.option_text import OptionText

_SCIENTIFIC_NOTATION = r"\d[.,]\d+[eE]\+\d\d"
_LOST_DIGITS = (
    "has lost digits, as long numbers do in a spreadsheet, so different ones may now be alike. "
    "Export the file again, with that column as text."
)


class BasketAssembler:
    """Makes a `Table` of the loaded lines.

    Its arrays have an entry for each line: `baskets` holds the line's basket, and `is_kept` marks
    the lines that cleaning has not left out.
    """

    def __init__(self, lines: LineItems) -> None:
        if not lines.readers.sum(len(lines)):
            raise InputError(f"{lines.name} has a header but no rows.")
        self.lines, self.readers = lines, lines.readers
        self.options, self.report = lines.options, lines.report
        self.roles = lines.roles[0]
        self.items = self.cells = lines.column("item")
        if self.roles.layout == "onehot":
            self.items = items.one_hot_items(self.cells, lines)
        if self.roles.item_separator and not self.options.exact_labels:
            self.items = items.strip_counts(self.items, self.report)
        self.has_item = self.items.filled()
        self.baskets, self.no_id, self.is_header = _assign_baskets(lines, self.has_item)
        self.is_kept = np.ones(len(lines), np.bool_)
        self.labels = self._item_labels()

    def assemble(self) -> Table:
        """Check and clean the lines, and return their baskets. Raises `InputError` if it can't."""
        lines, options, report = self.lines, self.options, self.report
        if options.layout is None and options.item_separator is None:
            self._check_items_per_cell()
        self._check_no_rounded_items()
        self._check_ids_are_unique()
        kept_baskets = self._clean()
        report.baskets = self.readers.count(kept_baskets)
        if not report.baskets:
            raise InputError(f"{lines.name} gave no baskets. " + report.message)
        labels, offsets, codes = self._pack(kept_baskets)
        if not options.time:
            return Table(labels, offsets, codes, report=report)
        times, zoned = basket_times(lines, self.baskets, kept_baskets)
        return Table(labels, offsets, codes, times, zoned, report)

    def _check_items_per_cell(self) -> None:
        """Refuse a guess of one item to a cell, or of several, that the whole table contradicts."""
        lines, roles, baskets, labels = self.lines, self.roles, self.baskets, self.items.values
        if not roles.basket or not (roles.layout == "long" or roles.item_separator):
            return
        starts_row = ~self.no_id & (lines.places <= 1)
        rows_per_basket = np.bincount(baskets[starts_row], minlength=baskets.max(initial=0) + 1)
        if roles.item_separator:
            is_doubtful = rows_per_basket[baskets] > 1
        else:
            max_rows = self.readers.max(rows_per_basket)
            known = set(map(fold, labels))
            parts_of = {label: re.split(f"[{ITEM_SEPARATORS}]", label) for label in labels}
            lists = {label for label, parts in parts_of.items() if len(parts) > 1}
            if max_rows != 1:
                lists = {label for label in lists if known.issuperset(map(fold, parts_of[label]))}
            # "Salt, Pepper" may be one product among many.
            if max_rows > 1 and len(lists) < len(known) / 10:
                return
            is_doubtful = self.items.mask(lists.__contains__)
        # With only a separator given, no id would be guessed, and each row would be a basket.
        ids = tuple(column.name for column in roles.basket)
        several = option_list(basket=ids, item_separator=roles.item_separator or ",")
        problem = f"a cell of {roles.items[0].name!r} could be one item or several. "
        advice = OptionText("For one, use {layout}; for several, {}.", several, layout="long")
        lines.raise_at_first(is_doubtful, problem + advice)

    def _check_no_rounded_items(self) -> None:
        """Refuse barcodes that a spreadsheet saved as 5.01235E+12."""
        for label in filter(re.compile(_SCIENTIFIC_NOTATION).fullmatch, self.items.values):
            is_rounded = self.items.mask(label.__eq__)
            self.lines.raise_at_first(is_rounded, f"the item {label!r} {_LOST_DIGITS}")

    def _check_ids_are_unique(self) -> None:
        """Refuse a guessed id whose numbers start again each day, or in each shop."""
        lines, roles = self.lines, self.roles
        for index, scope in enumerate(roles.id_scopes):
            [counts] = lines.db.run(f"""SELECT count(*) FILTER (spans), count(*) FROM (
                SELECT min(scope{index}) <> max(scope{index}) AS spans FROM lines
                WHERE basket <> '' AND scope{index} <> '' GROUP BY basket)""")
            n_spanning, n_ids = self.readers.sum(np.array(counts))
            # A few orders run past midnight, or are refunded later.
            if 10 * n_spanning > n_ids:
                name = roles.basket[0].name
                both = option_list(basket=(name, scope.name))
                problem = f"the same {name!r} occurs with more than one {scope.name!r}. "
                advice = "If its numbers start again, use {}. If each is one basket, use {basket}."
                raise InputError(f"{lines.name}: {problem}" + OptionText(advice, both, basket=name))

    def _clean(self) -> Bools:
        """Narrow `is_kept` to the items that were sold. Returns a mask of the baskets to keep."""
        lines, report = self.lines, self.report
        # `[]` and a row of zeros are baskets. A row of blanks is not.
        is_written = (lines.places == 0) | self.cells.filled()
        if self.roles.basket:
            is_written |= ~self.no_id
        if self.roles.layout == "long":
            report.rows = self.readers.sum(len(lines))
            self._leave_out(~self.has_item, "no item")
        else:
            report.rows = self.readers.count(np.bincount(lines.rows[is_written]) > 0)
            report.unit = "item"
        self._leave_out(self.is_header, "a repeated header")
        self._leave_out(self.no_id, "no basket id")
        for index, rule in enumerate(self.options.skip):
            self._leave_out(self._matching_lines(index, SkipRule.parse(rule)), f"matching {rule}")

        is_explicit = lines.places == 0
        if self.roles.layout == "onehot":
            is_explicit |= self.cells.filled()
        empty = self._baskets_with(self.is_kept & is_explicit) & ~self._baskets_with(self.has_item)
        self.is_kept &= self.has_item
        if self.roles.quantity:
            labels, [codes] = _merge_dictionaries([self.labels], [self.items.codes])
            keys = self.baskets.astype(np.int64) * len(labels) + codes
            unsold = items.cancelled_lines(lines, keys, self.is_kept)
            self._leave_out(unsold, "returned, or a quantity of zero or less")
        elif self.roles.unused_numeric:
            note_negative_columns(lines)

        kept_baskets = self._baskets_with(self.is_kept) | empty
        all_baskets = self._baskets_with(is_written & ~self.no_id & ~self.is_header)
        report.emptied = self.readers.count(all_baskets & ~kept_baskets)
        return kept_baskets

    def _leave_out(self, mask: Bools, reason: str) -> None:
        """Stop keeping some lines, and count them in the report."""
        dropped = self.is_kept & mask
        # Among a row's items, a blank is only padding.
        reported = dropped if self.roles.layout == "long" else dropped & self.has_item
        if n := self.readers.count(reported):
            self.report.left_out[reason] = n
        self.is_kept &= ~dropped

    def _baskets_with(self, mask: Bools) -> Bools:
        """Return a mask of the baskets that have any of the lines in `mask`."""
        found = np.zeros(self.baskets.max(initial=0) + 1, np.bool_)
        found[self.baskets[mask]] = True
        return found

    def _matching_lines(self, index: int, rule: SkipRule) -> Bools:
        """Return a mask of the lines that the skip rule at `index` leaves out."""
        column = self.items
        if tested := skip_column(rule, self.lines.sources[0], self.roles):
            column = self.lines.column(f"skip{index}")
            # An order's status is meant for all its lines; a note on one line is not.
            is_filled, is_first = column.filled(), self._is_first_line & ~self.no_id
            may_be_blank = _is_shopify_order_column(tested.name, self.roles.items[0].name)
            exceptions = is_filled & ~is_first if may_be_blank else is_filled != is_first
            if not self.readers.any(exceptions):
                column = self._fill_from_first_line(column)
        text = fold(rule.text)
        return column.mask(lambda v: text in fold(v) if rule.operator == "~" else text == fold(v))

    @cached_property
    def _is_first_line(self) -> Bools:
        """Each basket's first line. Baskets are numbered in order, so it raises the maximum."""
        return np.diff(np.maximum.accumulate(self.baskets), prepend=-1) > 0

    def _fill_from_first_line(self, column: EncodedColumn) -> EncodedColumn:
        """Copy the value on each basket's first line to its other lines."""
        first_codes = np.zeros(self.baskets.max(initial=0) + 1, np.int32)
        first_codes[self.baskets[self._is_first_line]] = column.codes[self._is_first_line]
        return column._replace(codes=np.where(self.no_id, column.codes, first_codes[self.baskets]))

    def _item_labels(self) -> list[Item]:
        """Return the label for each of `items.values`."""
        is_exact = self.options.exact_labels or self.lines.sources[0].is_verbatim
        column = self.items if is_exact else items.unify_spellings(self.items, self.readers)
        are_integers = all(each.is_integer for roles in self.lines.roles for each in roles.items)
        if are_integers and self.roles.layout != "onehot":
            return items.as_integers(column.values)
        return list(column.values)

    def _tag_column(self, index: int) -> tuple[list[Item], EncodedColumn]:
        """Return the labels of the tag at `index`, as `name=value`, and its column."""
        column = self.lines.column(f"tag{index}")
        # A value that is only on an order's first line still applies if that line is left out.
        if not self.readers.any(column.filled() & ~self._is_first_line & ~self.no_id):
            column = self._fill_from_first_line(column)
        if not self.options.exact_labels:
            column = items.unify_spellings(column, self.readers)
        name = items.normalize_label(self.lines.sources[0].column(self.options.tag[index]).name)
        return [f"{name}={value}" for value in column.values], column

    def _pack(self, kept_baskets: Bools) -> tuple[list[Item], Longs, Ints]:
        """Return the labels, offsets and codes of the kept baskets, each item once and in order."""
        dictionaries, codes, masks = [self.labels], [self.items.codes[self.is_kept]], [self.is_kept]
        # An empty basket has tags, and a list of tags may be longer than the list of items.
        may_have_tag = self.is_kept
        if self.roles.layout != "long":
            may_have_tag = may_have_tag | (kept_baskets[self.baskets] & ~self.has_item)
        for index in range(len(self.options.tag)):
            labels, column = self._tag_column(index)
            has_tag = may_have_tag & column.filled()
            dictionaries.append(labels)
            codes.append(column.codes[has_tag])
            masks.append(has_tag)
        labels, codes = _merge_dictionaries(dictionaries, codes)
        baskets = np.concatenate([self.baskets[mask] for mask in masks], dtype=np.int64)
        pairs = baskets << 32 | np.concatenate(codes)
        pairs.sort()
        pairs = pairs[np.diff(pairs, prepend=-1) > 0]
        sizes = np.bincount(pairs >> 32, minlength=len(kept_baskets))[kept_baskets]
        return labels, offsets_of(sizes), pairs.astype(np.int32)


def _assign_baskets(lines: LineItems, has_item: Bools) -> tuple[Ints, Bools, Bools]:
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
    has_rows_without_id = roles.layout == "long" and readers.any(no_id & has_item)
    if has_rows_without_id and readers.max(np.bincount(baskets[~no_id & ~is_header])) == 1:
        above = np.maximum.accumulate(np.where(no_id, 0, np.arange(len(lines))))
        baskets, no_id = baskets[above], no_id[above]
        notes.append("No id is on two rows, so a row with none joined the basket above it.")
    if len(lines.sources) > 1:
        by_file = [np.unique(baskets[a:b][~no_id[a:b]]) for a, b in pairwise(lines.source_offsets)]
        if n := readers.count(np.bincount(np.concatenate(by_file)) > 1):
            notes.append(f"Joined {plural(n, 'basket')} whose id is in several files.")
    return baskets, no_id, is_header


def _is_shopify_order_column(name: str, item_name: str) -> bool:
    """Return whether a column is about the whole order. Shopify prefixes those that are not."""
    return fold(item_name).startswith("lineitem ") and not fold(name).startswith("lineitem ")


def _merge_dictionaries(
    dictionaries: list[list[Item]], codes: list[Ints]
) -> tuple[list[Item], list[Ints]]:
    """Return one sorted list of the labels in use, and each array of codes rewritten to fit it."""
    used = {
        dictionary[code]
        for dictionary, each in zip(dictionaries, codes, strict=True)
        for code in np.flatnonzero(np.bincount(each)).tolist()
    }
    labels = sorted(used, key=item_order)
    code_of = {label: code for code, label in enumerate(labels)}
    return labels, [
        np.array([code_of.get(label, -1) for label in dictionary], np.int32)[each]
        for dictionary, each in zip(dictionaries, codes, strict=True)
    ]

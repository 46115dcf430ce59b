"""Working out what a table's columns mean, from the user's options, its header and a sample."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import chain

from ruletide.ingest.database import RawColumn, RawTable
from ruletide.ingest.field_names import (
    PRODUCT_CODE,
    SHOP,
    name_matches,
    names_for_role,
    numbered_item_names,
)
from ruletide.ingest.options import Layout, ReadOptions, option_list
from ruletide.ingest.table import Report
from ruletide.model.errors import InputError
from ruletide.model.name_matching import fold
from ruletide.model.option_text import OptionText

ITEM_SEPARATORS = ",;|\n"
# How a one-hot cell says yes or no. Any other number is a quantity.
TRUE_CELLS = frozenset({"1", "1.0", "true", "t", "yes", "y", "x"})
FALSE_CELLS = frozenset({"0", "0.0", "false", "f", "no", "n", "?", ""})

_DATE_PREFIX = r"^\d+[-/.]\w+[-/.]\d+"
_NUMBER = r"[-−(]?[\d.,]+[-)]?"
_SMALL_INTEGER = r"-?(0|[1-9]\d{0,2})([.,]0+)?"


def is_boolean(cell: str) -> bool:
    """Return whether a cell says yes or no, as in a one-hot table."""
    return cell.lower() in TRUE_CELLS or cell.lower() in FALSE_CELLS


@dataclass(frozen=True)
class ColumnRoles:
    """The columns that hold items, baskets' ids and quantities. With no id, a row is a basket.

    A cell of items is split at `item_separator`, or read as `['a', 'b']` if it `is_bracketed`.
    A guessed id may be unique only within one of its `id_scopes`: a day, or a shop.
    If no `quantity` was found, one of the `unused_numeric` columns may be it.
    """

    layout: Layout
    items: list[RawColumn]
    basket: list[RawColumn] = field(default_factory=list)
    quantity: RawColumn | None = None
    item_separator: str | None = None
    is_bracketed: bool = False
    id_scopes: list[RawColumn] = field(default_factory=list)
    unused_numeric: list[RawColumn] = field(default_factory=list)


class RoleGuesser:
    """Gives roles to the columns that the user gave none, and records its guesses in `report`."""

    def __init__(self, raw: RawTable, options: ReadOptions, report: Report) -> None:
        self._raw = raw
        self._options = options
        self._report = report
        self._basket = [raw.column(name) for name in options.basket]
        assigned = [raw.column(name) for name in options.columns]
        self._unassigned = [column for column in raw.columns if column not in assigned]
        self._unassigned_names = [column.name for column in self._unassigned]
        # In the textbook table of an id and an item, numbers can only be items.
        is_textbook = len(raw.columns) == 2 and {"item", "product"} & {*map(fold, raw.column_names)}
        count_columns = [] if is_textbook else filter(_is_count, self._unassigned)
        self._count_names = [column.name for column in count_columns]

    def guess_roles(self) -> ColumnRoles:
        """Return the columns' roles. Raises `InputError` if the table has several readings."""
        options = self._options
        roles = self._roles_with_item_column() if options.item else self._roles_from_shape()
        is_evident = self._raw.is_verbatim or (roles.layout == "long" and options.item)
        if options.layout is None and not is_evident:
            self._report.guessed["layout"] = roles.layout
        return roles

    def _roles_from_shape(self) -> ColumnRoles:
        """Return the roles where the user named no item column."""
        raw, names = self._raw, self._unassigned_names
        layout, separator = self._options.layout, self._options.item_separator
        if layout != "onehot" and [column.is_list for column in raw.columns] == [True]:
            return ColumnRoles("baskets", raw.columns, item_separator=separator)
        # A one-hot table may have an id, a date, and the nameless index that pandas saves.
        key_names = names_for_role("basket", names) + names_for_role("time", names)
        plain = [each for each in self._unassigned if each.name and not each.is_list]
        items = [c for c in plain if c.name not in key_names or all(map(is_boolean, c.sample))]
        has_item = bool(names_for_role("item", names))
        if items and (layout == "onehot" or (not layout and not has_item and _is_one_hot(items))):
            self._check_none_is_an_id(items)
            return ColumnRoles("onehot", items, self._basket)
        if layout != "long" and (numbered := numbered_item_names(names)):
            return ColumnRoles("baskets", [raw.column(name) for name in numbered], self._basket)
        if items and layout == "baskets" and not has_item:
            return ColumnRoles("baskets", items, self._basket, item_separator=separator)
        return self._roles_with_item_column()

    def _roles_with_item_column(self) -> ColumnRoles:
        """Return the roles where the items are in one column, one to a cell or several."""
        options = self._options
        item = self._raw.column(options.item) if options.item else self._require_column("item")
        cells = [cell for cell in item.sample if cell]
        is_bracketed = not item.is_list and _are_bracketed_lists(cells)
        if item.is_list or (is_bracketed and options.layout != "long"):
            quantity = self._quantity_column(is_list=True)
            return ColumnRoles("baskets", [item], self._basket, quantity, is_bracketed=is_bracketed)

        separators = [each for each in ITEM_SEPARATORS if any(each in cell for cell in cells)]
        if options.layout == "baskets" or options.item_separator:
            return self._roles_with_separator(item, self._basket, separators)
        basket = self._basket or [self._require_column("basket")]
        quantity = self._quantity_column(is_list=False)
        if options.layout is None and separators and not quantity:
            ids = [key for key in zip(*(each.sample for each in basket), strict=True) if any(key)]
            if len(set(ids)) == len(ids) >= len(cells):
                return self._roles_with_separator(item, basket, separators)
        roles = ColumnRoles("long", [item], basket, quantity, id_scopes=self._id_scopes())
        if quantity or options.quantity == "":
            return roles
        unused = [each for each in self._unassigned if each not in (item, *basket)]
        return replace(roles, unused_numeric=[each for each in unused if _all_match(each, _NUMBER)])

    def _roles_with_separator(
        self, item: RawColumn, basket: list[RawColumn], separators: list[str]
    ) -> ColumnRoles:
        """Return the roles where a cell holds several items, and its sample has `separators`."""
        separator = self._options.item_separator
        if not separator:
            if len(separators) > 1:
                choices = " or ".join(map(repr, separators))
                problem = f"the items in {item.name!r} could be separated by {choices}. "
                template = "Say which, as in {item_separator}, or for one item a row, {layout}."
                advice = OptionText(template, item_separator=separators[0], layout="long")
                raise InputError(f"{self._raw.name}: {problem}" + advice)
            separator = separators[0] if separators else ","
            self._report.guessed["item_separator"] = repr(separator)
        return ColumnRoles("baskets", [item], basket, item_separator=separator)

    def _id_scopes(self) -> list[RawColumn]:
        """Return the shops and days within which a guessed id may start again."""
        columns = [] if self._basket else [each for each in self._raw.columns if not each.is_list]
        time_names = names_for_role("time", self._raw.column_names)
        times = [each for each in columns if each.name in time_names]
        days = [replace(c, sql=f"regexp_extract({c.sql}, '{_DATE_PREFIX}')") for c in times]
        return [each for each in columns if name_matches(each.name, SHOP)] + days

    def _check_none_is_an_id(self, one_hot_columns: list[RawColumn]) -> None:
        """Refuse a column of ids, which as positive numbers would be an item in every basket."""
        for column in one_hot_columns:
            if len(set(column.sample)) == len(column.sample) > 5:
                problem = f"{column.name!r} differs in every row, unlike an item's column. "
                advice = OptionText("If it is an id, use {basket}.", basket=column.name)
                raise InputError(f"{self._raw.name}: {problem}" + advice)

    def _quantity_column(self, is_list: bool) -> RawColumn | None:
        if (name := self._options.quantity) is not None:
            return self._raw.column(name) if name else None
        names = [column.name for column in self._unassigned if column.is_list == is_list]
        return self._guess_column("quantity", names)

    def _candidates(self, role: str, names: list[str]) -> list[str]:
        excluded = self._count_names if role == "item" else []
        return names_for_role(role, [name for name in names if name not in excluded])

    def _guess_column(self, role: str, names: list[str]) -> RawColumn | None:
        """Return the one column among `names` that suggests `role`, or None. Two are an error."""
        found = self._candidates(role, names)
        if len(found) > 1:
            raise self._ambiguous(f"the {role} could be {' or '.join(map(repr, found))}", role)
        if not found:
            return None
        self._report.guessed[role] = repr(found[0])
        return self._raw.column(found[0])

    def _require_column(self, role: str) -> RawColumn:
        names = self._raw.column_names if role == "basket" else self._unassigned_names
        if found := self._guess_column(role, names):
            return found
        counts = names_for_role(role, self._count_names)
        reason = f", as {counts[0]!r} may hold counts" if counts else ""
        raise self._ambiguous(f"no column is clearly the {role}{reason}", role)

    def _ambiguous(self, problem: str, role: str) -> InputError:
        """Return the error for a role with no one clear column, with advice for each layout."""
        example = {}
        for each in ("basket", "item", role):
            candidates = self._candidates(each, self._raw.column_names)
            example[each] = getattr(self._options, each) or next(iter(candidates), "COL")
        return InputError(
            f"{self._raw.name}: {problem}. {self._raw.describe_columns()}\n"
            + OptionText("For a row per item, use {}.\n", option_list(**example))
            + OptionText("For a row per basket, use {layout}; ", layout="baskets")
            + OptionText("for a column per item, {layout}.\n", layout="onehot")
            + "If those are not the column names, give their line, "
            + OptionText("or for none, {header}.", header=0)
        )


def _all_match(column: RawColumn, pattern: str) -> bool:
    """Return whether a column of single values has filled cells in its sample, and all match."""
    cells = set(filter(None, map(str.strip, column.sample)))
    return not column.is_list and bool(cells) and all(re.fullmatch(pattern, c) for c in cells)


def _is_count(column: RawColumn) -> bool:
    """Return whether a column may number or count an order's lines, as `Line Item` often does."""
    return not name_matches(column.name, PRODUCT_CODE) and _all_match(column, _SMALL_INTEGER)


def _are_bracketed_lists(cells: list[str]) -> bool:
    """Return whether cells are lists as Python or JSON prints them, unlike `[Promo] tea [L]`."""
    all_bracketed = all(re.fullmatch(r"""\[(['"].*|[^][]*)\]""", cell) for cell in cells)
    return all_bracketed and any(re.search("[,'\"]", cell) for cell in cells)


def _is_one_hot(columns: list[RawColumn]) -> bool:
    """Return whether columns hold yes or no, under names that are not yes or no themselves.

    A few other words are let through, so that the error can name their row. Other numbers are not,
    since they would pass for a yes.
    """
    cells = Counter(filter(None, chain.from_iterable(column.sample for column in columns)))
    others = [cell for cell in cells if not is_boolean(cell)]
    return (
        len(columns) > 1
        and not all(is_boolean(column.name) for column in columns)
        and sum(cells[cell] for cell in others) < cells.total() / 5
        and not any(fold(cell)[-1:].isdigit() for cell in others)
    )

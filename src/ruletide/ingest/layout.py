"""What a grid's columns mean: as the user says, or as the header alone allows."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import chain

from ruletide.ingest.grid import Field, Grid
from ruletide.ingest.names import candidates, fold, is_code, numbered, shops
from ruletide.ingest.options import Layout, ReadOptions, flags
from ruletide.ingest.table import Report
from ruletide.model.errors import InputError

ITEM_SEPARATORS = ",;|\n"
_DAY = r"^\d+[-/.]\w+[-/.]\d+"
_NUMBER = r"[-−(]?[\d.,]+[-)]?"

# How a one-hot cell says yes or no. Any other number is a quantity.
YES = frozenset({"1", "1.0", "true", "t", "yes", "y", "x"})
NO = frozenset({"0", "0.0", "false", "f", "no", "n", "?", ""})


@dataclass(frozen=True)
class ColumnRoles:
    """The columns that hold items, baskets' ids and quantities. With no id, a row is a basket.

    A cell of items is split at `joiner`, or read as `['a', 'b']` if it is `bracketed`.
    A guessed id may be unique only within one of its `scopes`: a day, or a shop.
    With no `quantity`, one of the unused columns of `numbers` may be it.
    """

    layout: Layout
    items: list[Field]
    basket: list[Field] = field(default_factory=list)
    quantity: Field | None = None
    joiner: str | None = None
    bracketed: bool = False
    scopes: list[Field] = field(default_factory=list)
    numbers: list[Field] = field(default_factory=list)


def is_mark(cell: str) -> bool:
    return cell.lower() in YES or cell.lower() in NO


def plan(grid: Grid, options: ReadOptions, report: Report) -> ColumnRoles:
    planner = _Planner(grid, options, report)
    found = planner.item_column() if options.item else planner.unnamed_items()
    if (
        options.layout is None
        and (found.layout != "long" or not options.item)
        and not grid.verbatim
    ):
        report.guessed["layout"] = found.layout
    return found


class _Planner:
    def __init__(self, grid: Grid, options: ReadOptions, report: Report) -> None:
        self.grid = grid
        self.options = options
        self.report = report
        self.basket = [grid.find(name) for name in options.basket]
        taken = [grid.find(name) for name in options.columns]
        self.free = [field for field in grid.fields if field not in taken]
        self.free_names = [field.name for field in self.free]
        # In the textbook table of an id and an item, numbers can only be items.
        textbook = len(grid.fields) == 2 and {"item", "product"} & set(map(fold, grid.names))
        self.counts = [field.name for field in self.free if not textbook and _looks_counted(field)]

    def unnamed_items(self) -> ColumnRoles:
        """The plan when the user named no item column."""
        layout = self.options.layout
        if layout != "onehot" and [field.is_list for field in self.grid.fields] == [True]:
            return ColumnRoles("baskets", self.grid.fields, joiner=self.options.item_separator)
        # A one-hot table may have an id, a date, and the nameless index that pandas saves.
        labels = candidates("basket", self.free_names) + candidates("time", self.free_names)
        rest = [
            field
            for field in self.free
            if field.name
            and not field.is_list
            and (field.name not in labels or all(map(is_mark, field.sample)))
        ]
        has_item = bool(candidates("item", self.free_names))
        if rest and (layout == "onehot" or (not layout and not has_item and _look_one_hot(rest))):
            self.refuse_ids(rest)
            return ColumnRoles("onehot", rest, self.basket)
        if layout != "long" and (run := numbered(self.free_names)):
            return ColumnRoles("baskets", [self.grid.find(name) for name in run], self.basket)
        if rest and layout == "baskets" and not has_item:
            return ColumnRoles("baskets", rest, self.basket, joiner=self.options.item_separator)
        return self.item_column()

    def item_column(self) -> ColumnRoles:
        """The plan when the items are in one column, one to a cell or several."""
        options = self.options
        item = self.grid.find(options.item) if options.item else self.require("item")
        cells = [cell for cell in item.sample if cell]
        bracketed = not item.is_list and _look_bracketed(cells)
        if item.is_list or (bracketed and options.layout != "long"):
            quantity = self.quantity(is_list=True)
            return ColumnRoles("baskets", [item], self.basket, quantity, bracketed=bracketed)

        marks = [mark for mark in ITEM_SEPARATORS if any(mark in cell for cell in cells)]
        if options.layout == "baskets" or options.item_separator:
            return ColumnRoles("baskets", [item], self.basket, joiner=self.joiner(item, marks))
        basket = self.basket or [self.require("basket")]
        quantity = self.quantity(is_list=False)
        if options.layout is None and marks and not quantity:
            ids = [key for key in zip(*(field.sample for field in basket), strict=True) if any(key)]
            if len(set(ids)) == len(ids) >= len(cells):
                return ColumnRoles("baskets", [item], basket, joiner=self.joiner(item, marks))
        found = ColumnRoles(
            "long", [item], basket, quantity, scopes=[] if self.basket else self.scopes()
        )
        if quantity or options.quantity == "":
            return found
        unused = [each for each in self.free if each not in (item, *basket) and not each.is_list]
        return replace(found, numbers=[each for each in unused if _holds(each, _NUMBER)])

    def scopes(self) -> list[Field]:
        names = self.grid.names
        fields = [each for each in self.grid.fields if not each.is_list]
        return [each for each in fields if each.name in shops(names)] + [
            replace(each, sql=f"regexp_extract({each.sql}, '{_DAY}')")
            for each in fields
            if each.name in candidates("time", names)
        ]

    def refuse_ids(self, items: list[Field]) -> None:
        """Any positive number says yes, so a column of ids would be an item in every basket."""
        for each in items:
            if len(set(each.sample)) == len(each.sample) > 5:
                raise InputError(
                    f"{self.grid.name}: {each.name!r} differs in every row, unlike an item's "
                    f"column. If it is an id, use {flags(basket=each.name)}."
                )

    def joiner(self, item: Field, marks: list[str]) -> str:
        if self.options.item_separator:
            return self.options.item_separator
        if len(marks) > 1:
            raise InputError(
                f"{self.grid.name}: the items in {item.name!r} could be separated by "
                f"{' or '.join(map(repr, marks))}. Say which, as in "
                f"{flags(item_separator=marks[0])}, or for one item a row, {flags(layout='long')}."
            )
        joiner = marks[0] if marks else ","
        self.report.guessed["item_separator"] = repr(joiner)
        return joiner

    def quantity(self, is_list: bool) -> Field | None:
        if self.options.quantity is not None:
            return self.grid.find(self.options.quantity) if self.options.quantity else None
        return self.guess("quantity", [each.name for each in self.free if each.is_list == is_list])

    def candidates(self, role: str, names: list[str]) -> list[str]:
        return candidates(role, [n for n in names if role != "item" or n not in self.counts])

    def guess(self, role: str, names: list[str]) -> Field | None:
        found = self.candidates(role, names)
        if len(found) > 1:
            raise self.undecided(f"the {role} could be {' or '.join(map(repr, found))}", role)
        if not found:
            return None
        self.report.guessed[role] = repr(found[0])
        return self.grid.find(found[0])

    def require(self, role: str) -> Field:
        if found := self.guess(role, self.grid.names if role == "basket" else self.free_names):
            return found
        doubts = (f", as {name!r} may hold counts" for name in candidates(role, self.counts))
        raise self.undecided(f"no column is clearly the {role}{next(doubts, '')}", role)

    def undecided(self, problem: str, role: str) -> InputError:
        given = {"basket": self.options.basket, "item": [self.options.item or ""]}
        example = {
            each: next(
                filter(None, [*given.get(each, ()), *self.candidates(each, self.grid.names)]), "COL"
            )
            for each in ("basket", "item", role)
        }
        return InputError(
            f"{self.grid.name}: {problem}. {self.grid.listing()}\n"
            f"For a row per item, use {flags(**example)}.\n"
            f"For a row per basket, use {flags(layout='baskets')}; "
            f"for a column per item, {flags(layout='onehot')}.\n"
            f"If those are not the column names, give their line, or for none, {flags(header=0)}."
        )


def _holds(column: Field, pattern: str) -> bool:
    """Whether its sample has cells that are filled, and all of those match."""
    cells = set(filter(None, map(str.strip, column.sample)))
    return bool(cells) and all(re.fullmatch(pattern, cell) for cell in cells)


def _looks_counted(column: Field) -> bool:
    """Whether it may number an order's lines or count them, as `Line Item` and `Items` often do."""
    small = r"-?(0|[1-9]\d{0,2})([.,]0+)?"
    return not column.is_list and not is_code(column.name) and _holds(column, small)


def _look_bracketed(cells: list[str]) -> bool:
    """Whether these are lists as Python or JSON prints them, unlike `[Promo] tea [L]`."""
    lists = all(re.fullmatch(r"""\[(['"].*|[^][]*)\]""", cell) for cell in cells)
    return lists and any(re.search("[,'\"]", cell) for cell in cells)


def _look_one_hot(fields: list[Field]) -> bool:
    """Whether these columns hold marks, under names that are not marks themselves.

    A few stray words are let through, to be refused by row. Other numbers would pass for a yes.
    """
    cells = Counter(filter(None, chain.from_iterable(field.sample for field in fields)))
    strays = [cell for cell in cells if not is_mark(cell)]
    return (
        len(fields) > 1
        and not all(is_mark(field.name) for field in fields)
        and sum(cells[cell] for cell in strays) < cells.total() / 5
        and not any(fold(cell)[-1:].isdigit() for cell in strays)
    )

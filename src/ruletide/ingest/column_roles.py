"""Working out what a table's columns mean, from the user's options, its header and a sample."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from ruletide.ingest import cell_kinds
from ruletide.ingest.advice import Changes, advise
from ruletide.ingest.cell_kinds import (
    FALSE_CELLS,
    ITEM_SEPARATORS,
    is_boolean,
    list_separators,
    share_matching,
)
from ruletide.ingest.column_search import (
    ColumnSearch,
    Key,
    groups_rows,
    is_moment_of_several_lines,
    is_to_the_minute,
    may_be_quantity,
)
from ruletide.ingest.database import RawColumn, RawTable
from ruletide.ingest.field_names import (
    MONEY,
    SHOP,
    name_matches,
    names_for_role,
    numbered_item_names,
)
from ruletide.ingest.options import Layout, ReadOptions
from ruletide.ingest.table import Report
from ruletide.ingest.time_roles import time_tags_among
from ruletide.ingest.wide_tables import categories, columns_less_keys, is_one_hot, share_items
from ruletide.model.errors import InputError
from ruletide.model.event_table import DEFAULT_BASKET_SPAN
from ruletide.model.name_matching import fold
from ruletide.model.times import Span

_WHAT_IS_READ = (
    "\nNo reading of these columns was found that gives baskets. Sales need a row for each item, "
    "with its receipt's id; or a row for each basket, with its items or a yes or no for each."
)


@dataclass(frozen=True)
class ColumnRoles:
    """The columns that hold items, baskets' ids and quantities. With no id, a row is a basket.

    A cell of items is split at `item_separator`, or read as `['a', 'b']` if it `is_bracketed`.
    If no `quantity` was found, one of the `unused_numeric` columns may be it.
    """

    layout: Layout
    items: list[RawColumn]
    basket: list[RawColumn] = field(default_factory=list)
    quantity: RawColumn | None = None
    item_separator: str | None = None
    is_bracketed: bool = False
    is_basket_guessed: bool = False
    unused_numeric: list[RawColumn] = field(default_factory=list)


class RoleGuesser:
    """Gives roles to the columns that the user gave none, and records its guesses in `report`."""

    def __init__(self, raw: RawTable, options: ReadOptions, report: Report) -> None:
        self._raw, self._options, self._report = raw, options, report
        self._basket = tuple(raw.column(name) for name in options.basket if name)
        absent = time_tags_among(options.tag, raw.column_names)
        names = [name for name in (*options.columns, raw.amounts) if name and name not in absent]
        assigned = [raw.column(name) for name in names]
        is_op = raw.is_json and options.op is None
        self._free = [
            c for c in raw.columns if c not in assigned and not (is_op and c.name == "op")
        ]
        self._search = ColumnSearch(raw, self._free)

    def guess_roles(self) -> ColumnRoles:
        """Return the columns' roles. Raises `InputError` if the table has several readings."""
        raw, options = self._raw, self._options
        if options.item:
            roles = self._roles_with_item(raw.column(options.item))
        else:
            roles = self._roles_from_shape()
        if roles.basket and not self._basket:
            self._report.guessed["basket"] = " and ".join(repr(c.name) for c in roles.basket)
            roles = replace(roles, is_basket_guessed=True)
        if roles.quantity and not options.quantity:
            self._report.guessed["quantity"] = repr(roles.quantity.name)
        if options.layout is None and not (
            raw.is_verbatim or (roles.layout == "long" and options.item)
        ):
            self._report.guessed["layout"] = roles.layout
        return roles

    def _roles_from_shape(self) -> ColumnRoles:
        """Return the roles where the user named no item column."""
        raw, free, basket = self._raw, self._free, list(self._basket)
        layout, separator = self._options.layout, self._options.item_separator
        if layout != "onehot":
            alone = [column for column in raw.columns if column.name != raw.amounts]
            if len(alone) == 1 and alone[0].is_list:
                return ColumnRoles("baskets", alone, item_separator=separator)
            items = [column for column in free if raw.is_json and column.name == "items"]
            if items and not self._search.is_count(items[0]):
                return self._roles_with_item(items[0])
        found = self._search.named_items()
        has_item = any(not (any(c.sample) and all(map(is_boolean, c.sample))) for c in found)
        cells = columns_less_keys(raw, free)
        if cells and (layout == "onehot" or (not layout and not has_item and is_one_hot(cells))):
            return ColumnRoles("onehot", cells, basket or self._one_hot_id(cells))
        if layout != "long" and (numbered := numbered_item_names([c.name for c in free])):
            return ColumnRoles("baskets", [raw.column(name) for name in numbered], basket)
        if not found:
            lists = [column for column in free if column.is_list or _holds_lists(column)]
            if self._options.tag and not cells and not lists:
                return self._roles_with_tags_alone()
            is_padded = layout == "baskets" or (not layout and share_items(cells))
            if cells and is_padded and not lists and not self._may_lack_header():
                return ColumnRoles("baskets", cells, basket, item_separator=separator)
            found = ([] if layout == "baskets" else self._unnamed_items()) or lists
        if len(found) != 1:
            raise self._no_clear_item(found)
        self._report.guessed["item"] = repr(found[0].name)
        return self._roles_with_item(found[0])

    def _one_hot_id(self, items: list[RawColumn]) -> list[RawColumn]:
        """Return the id of a one-hot table that has a row for each item, as `get_dummies` makes."""
        keys = [] if self._options.basket else self._search.named_keys(None)
        if len(keys) != 1 or keys[0][0] in items or not groups_rows(keys[0], keys[0][0]):
            return []
        rows = zip(*(column.sample for column in items), strict=True)
        is_long = all(sum(cell.lower() not in FALSE_CELLS for cell in row) < 2 for row in rows)
        return list(keys[0]) if is_long else []

    def _roles_with_tags_alone(self) -> ColumnRoles:
        """Return the roles where a row's tags are its basket. A blank row is none."""
        tags = [c.sql for c in self._raw.columns if c not in self._free and not c.is_list]
        sql = f"CASE WHEN concat({', '.join(tags) or 'NULL'}) <> '' THEN []::VARCHAR[] END"
        return ColumnRoles("baskets", [RawColumn("item", sql, is_list=True)], list(self._basket))

    def _roles_with_item(self, item: RawColumn) -> ColumnRoles:
        """Return the roles where the items are in one column, one to a cell or several."""
        options = self._options
        cells = [cell for cell in item.sample if cell]
        is_bracketed = not item.is_list and cell_kinds.are_bracketed_lists(cells)
        if item.is_list or (is_bracketed and options.layout != "long"):
            quantity = self._quantity_column(item, is_list=True)
            separator = options.item_separator if item.is_list else None
            return ColumnRoles("baskets", [item], self._row_id(), quantity, separator, is_bracketed)
        if options.layout == "baskets" or options.item_separator:
            return self._roles_with_separator(item, self._row_id())

        are_lists = options.layout is None and not options.quantity and list_separators(cells)
        keys = [self._basket] if options.basket else self._search.named_keys(item)
        if are_lists and not any(groups_rows(key, key[0]) for key in keys if key):
            return self._roles_with_separator(item, list(keys[0]) if keys else [])
        key = self._basket if options.basket else self._line_id(item, keys)
        quantity = self._quantity_column(item, is_list=False)
        is_row_a_basket = key and not groups_rows(key, item)
        if options.layout is None and is_row_a_basket and not quantity and _separators_in(cells):
            return self._roles_with_separator(item, list(key))
        roles = ColumnRoles("long", [item], list(key), quantity)
        if quantity or options.quantity == "":
            return roles
        unused = [each for each in self._free if each not in (item, *key) and not each.is_list]
        numeric = [each for each in unused if share_matching(each.sample, cell_kinds.NUMBER) == 1]
        return replace(roles, unused_numeric=sorted(numeric, key=may_be_quantity, reverse=True))

    def _roles_with_separator(self, item: RawColumn, basket: list[RawColumn]) -> ColumnRoles:
        """Return the roles where a cell holds several items."""
        separator = self._options.item_separator
        if not separator:
            separators = list_separators(item.sample) or _separators_in(item.sample) or [","]
            if len(separators) > 1:
                choices = " or ".join(map(repr, separators))
                problem = f"the items in {item.name!r} could be separated by {choices}."
                candidates: list[Changes] = [{"item_separator": each} for each in separators]
                advice = advise("Use {}.", *candidates, {"layout": "long"})
                raise InputError(f"{self._raw.name}: {problem}" + advice)
            separator = separators[0]
            self._report.guessed["item_separator"] = repr(separator)
        return ColumnRoles("baskets", [item], basket, item_separator=separator)

    def _row_id(self) -> list[RawColumn]:
        """Return the id where a row is a basket. In JSON, `id` shows that a sale was resent."""
        if self._options.basket or not self._raw.is_json:
            return list(self._basket)
        return [
            column for column in self._raw.columns if column.name == "id" and not column.is_list
        ]

    def _line_id(self, item: RawColumn, named: list[Key]) -> Key:
        """Return the id where a row holds one item, given the best of those that are `named` so."""
        search, doubtful = self._search, []
        if named and groups_rows(named[0], item):
            keys = named
        elif self._raw.is_json and (named or self._options.item):
            keys = named or [()]  # As in a stream, a record with no id is a sale of its own.
        else:
            unnamed = [key for key in search.unnamed_keys() if item not in key]
            visits = search.visit_keys()
            if named:
                keys = self._ids_behind_line_numbers(item, named, unnamed, visits)
            else:
                # Two sales may share a minute, so a column that could be their id would be better.
                doubtful = search.scattered_keys(item)
                sure = [key for key in visits if not (doubtful and is_to_the_minute(key))]
                keys, doubtful = unnamed or sure, doubtful + visits
        if len(keys) == 1:
            return keys[0] if self._raw.is_json else search.with_unread_day(keys[0])
        choices = " or ".join(repr(key[0].name) for key in keys)
        problem = f"the basket could be {choices}" if keys else "no column is clearly the basket"
        raise self._ambiguous(
            problem, [naming_id(self._raw, self._options, _names(key)) for key in keys or doubtful]
        )

    def _ids_behind_line_numbers(
        self, item: RawColumn, named: list[Key], unnamed: list[Key], visits: list[Key]
    ) -> list[Key]:
        """Return the ids to use where those that are `named` differ on every row of the sample."""
        name = named[0][0].name
        others = [key for key in unnamed + visits if groups_rows(key, item)]
        if fold(name) == "id" and others:
            return [key for key in others if key in unnamed] or others[:1]
        if sure := [key for key in others if is_moment_of_several_lines(key)]:
            return sure[-1:]
        if others:
            note = f"{name!r} differs in each of the first rows, so their baskets have one item."
            candidates = [naming_id(self._raw, self._options, _names(key)) for key in others]
            self._report.notes.append(note + advise("If it numbers lines, use {}.", *candidates))
        return named[:1]

    def _quantity_column(self, item: RawColumn, is_list: bool) -> RawColumn | None:
        if (name := self._options.quantity) is not None:
            return self._raw.column(name) if name else None
        free = [column for column in self._free if column.is_list == is_list and column is not item]
        names = names_for_role("quantity", [column.name for column in free])
        found = [column for column in free if column.name in names]
        # `Units` may say "kg". But a `Qty` that is no number is an error to be told of.
        numeric = [column for column in found if share_matching(column.sample, cell_kinds.NUMBER)]
        found = numeric or [c for c in found if name_matches(c.name, ".*(qty|quantit).*")]
        if len(found) > 1:
            problem = f"the quantity could be {' or '.join(repr(c.name) for c in found)}."
            candidates = [{"quantity": name} for name in (*_names(found), "")]
            raise InputError(f"{self._raw.name}: {problem}" + advise("Use {}.", *candidates))
        return found[0] if found else None

    def _unnamed_items(self) -> list[RawColumn]:
        """Return the columns that their cells suggest for the item, under the likeliest id."""
        search = self._search
        if self._may_lack_header():
            return []
        keys = [self._basket] if self._basket else search.named_keys(None) + search.unnamed_keys()
        return next(filter(None, map(search.unnamed_items, keys + search.visit_keys())), [])

    def _may_lack_header(self) -> bool:
        """Return whether the columns' names may be a row of data, which a guess would lose."""
        names = self._raw.column_names
        are_positions = names == [str(i + 1) for i in range(len(names))]
        is_guess = self._options.header is None and not are_positions
        return is_guess and share_matching(names, cell_kinds.FIGURE) > 0

    def _no_clear_item(self, found: list[RawColumn]) -> InputError:
        if found:
            choices = " or ".join(map(repr, _names(found)))
            return self._ambiguous(
                f"the item could be {choices}", [{"item": c.name} for c in found]
            )
        counts = _names(filter(self._search.is_count, self._free))
        named = names_for_role("item", list(counts))
        layouts: list[Changes] = [{"layout": "baskets", "header": 0}, {"layout": "onehot"}]
        if self._may_lack_header():
            candidates = [{"header": 0}, *layouts]
        else:
            quantities = names_for_role("quantity", list(counts))
            codes = [n for n in counts if n not in quantities and not name_matches(n, MONEY)]
            items = named or [n for n in counts[-1:] if n in codes and len(self._free) == 2]
            words = _names(self._search.most_varied_words())
            candidates = [*({"item": name} for name in (*items, *words)), *layouts]
            cells, tags = columns_less_keys(self._raw, self._free), self._options.tag
            if len(cells) + len(tags) > 1 and (more := _names(categories(cells))):
                candidates.append({"tag": (*tags, *more)})
        reason = f", as {named[0]!r} may hold counts" if named else ""
        return self._ambiguous(f"no column is clearly the item{reason}", candidates)

    def _ambiguous(self, problem: str, candidates: list[Changes]) -> InputError:
        advice = advise("\nUse {}.", *candidates, otherwise=_WHAT_IS_READ)
        return InputError(f"{self._raw.name}: {problem}. {self._raw.describe_columns()}" + advice)


def naming_id(raw: RawTable, options: ReadOptions, names: tuple[str, ...]) -> Changes:
    """Return the options that name an id. A typed id is not split by day or shop unless asked."""
    others = [column for column in raw.columns if column.name not in names]
    has_time = any(cell_kinds.are_times(raw.column(name).sample) for name in names)
    may_recur = any(cell_kinds.are_times(c.sample) or name_matches(c.name, SHOP) for c in others)
    if may_recur and not (has_time or options.basket_span):
        return {"basket": names, "basket_span": str(Span(DEFAULT_BASKET_SPAN, calendar=False))}
    return {"basket": names}


def _names(columns: Iterable[RawColumn]) -> tuple[str, ...]:
    return tuple(column.name for column in columns)


def _holds_lists(column: RawColumn) -> bool:
    cells = list(filter(None, column.sample))
    return bool(list_separators(cells)) or cell_kinds.are_bracketed_lists(cells)


def _separators_in(cells: list[str]) -> list[str]:
    return [mark for mark in ITEM_SEPARATORS if any(mark in cell for cell in cells)]

"""The normaliser: what lines mean, whether they came from a table or from messages."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from decimal import Decimal
from functools import lru_cache, partial
from typing import Any, NamedTuple, get_args

import numpy as np

from ruletide.ingest.labels import BLANK, ItemRules
from ruletide.ingest.lines import EncodedColumn, Lines
from ruletide.ingest.mapping import DecimalMark, Fields, SkipRule, relative_name
from ruletide.ingest.numbers import is_blank_number, parse_number
from ruletide.ingest.voids import (
    REFUNDED,
    VOIDED,
    is_of_a_payment,
    is_refund_column,
    is_void_column,
    says_refund,
    says_voided,
)
from ruletide.model.amounts import (
    MAX_AMOUNT,
    MAX_QUANTITY,
    MIN_QUANTITY,
    MONEY_SCALE,
    NO_CUSTOMER,
    customer_key,
    money_units,
)
from ruletide.model.arrays import Bools, Floats, Indices, Ints, Longs
from ruletide.model.errors import Rejected
from ruletide.model.event_table import OPS
from ruletide.model.name_matching import fold
from ruletide.model.option_text import Option, OptionText

UNSOLD = "returned, or a quantity of zero or less"

_PLURALS = {"quantity": "quantities", "amount": "amounts", "price": "prices"}
#: So many of the latest voided lines are remembered, in case another reverses one.
_MAX_VOIDED = 200
_TOO_LARGE = np.iinfo(np.int64).min
#: What exports write where a sale has no known customer.
_NOBODY = {"null", "none", "nan", "na", "n/a", "-", "guest", "anonymous", "unknown", "walk-in"}


class LineFilter(NamedTuple):
    """Leaves out, for a `reason`, the lines whose cell in a `column` passes a `test`."""

    column: str
    test: Callable[[str], bool]
    reason: str


def line_filters(
    options: Fields, names: Sequence[str], item: str | None
) -> tuple[list[LineFilter], list[SkipRule]]:
    """Return the filters for a source with these columns, and the `skip` rules that test items.

    `item` is the name of the one column of items, if there is one.
    """
    folded = set(map(fold, names))
    item_names = {fold(item or "")} | ({"item"} - folded)
    rules = list(map(SkipRule.parse, options.skip))
    of_items = [rule for rule in rules if fold(rule.column) in item_names]
    filters = [LineFilter(r.column, r.matches, r.reason) for r in rules if r not in of_items]
    # A status that is a tag is there to be mined.
    assigned = set(map(fold, options.columns))
    for name in names if not options.keep_voided else ():
        own = relative_name(name, item)
        if is_void_column(own) and fold(name) not in assigned and not is_of_a_payment(name, item):
            filters.append(LineFilter(name, partial(says_voided, own), VOIDED))
            if is_refund_column(own):
                filters.append(LineFilter(name, says_refund, REFUNDED))
    return filters, of_items


class Normaliser:
    """Works out which lines were sold, how many of each, and for how much.

    Its arrays have an entry for each line. `is_kept` marks those that have not been left out, and
    `is_voided` those that the till marks. `quantities` and `amounts` are None if there are none.
    """

    def __init__(self, lines: Lines, items: Ints) -> None:
        self.items, self.has_item = items, items != BLANK
        self.is_kept = np.ones(len(lines), np.bool_)
        self.is_voided = np.zeros(len(lines), np.bool_)
        self.quantities: Floats | None = None
        self.amounts: Longs | None = None
        #: By role: the kept lines that have no number, and what was taken for it.
        self.blanks: dict[str, tuple[Bools, int]] = {}
        self._lines = lines
        self._is_refund = np.zeros(len(lines), np.bool_)
        self._quantity: tuple[EncodedColumn, list[list[Decimal]]] | None = None

    def leave_out(self, mask: Bools, reason: str, counts_blanks: bool = False) -> None:
        """Stop keeping some lines, and count them. Among a row's items, a blank is only padding."""
        self.count_left_out(
            self.is_kept & (mask if counts_blanks else mask & self.has_item), reason
        )
        self.is_kept &= ~mask

    def count_left_out(self, mask: Bools, reason: str) -> None:
        if n := self._lines.readers.count(mask):
            left_out = self._lines.report.left_out
            left_out[reason] = left_out.get(reason, 0) + n

    def apply_filters(
        self, rules: ItemRules, reasons: Ints, filtered: Iterable[tuple[Bools, str]]
    ) -> None:
        """Leave out the lines whose items have a reason, and those in the masks of `filtered`.

        Voided lines and refunds are only marked, since their quantities have yet to be read.
        """
        by_item = [(reasons == n, reason) for n, reason in enumerate(rules.reasons, 1)]
        for mask, reason in [*by_item, *filtered]:
            if reason == VOIDED:
                self.is_voided |= mask
            elif reason == REFUNDED:
                self._is_refund |= mask
            else:
                self.leave_out(mask, reason)
        self.is_kept &= self.has_item

    def read_numbers(self, roles: Collection[str], name_of: Callable[[int], str]) -> None:
        """Read those of quantity, amount and price that are in `roles`. Leave out voided lines.

        `name_of` gives a text for a line's basket and item.
        """
        money = next((role for role in ("amount", "price") if role in roles), None)
        prices = self._read_money(money) if money else None
        if "quantity" in roles:
            column, readings = self._read_decimals("quantity", blank=1)
            self._quantity = column, readings
            self.quantities = _floats(readings[0])[column.codes]
            self._unmark_reversals(self.quantities, name_of)
            self._is_refund &= self.quantities > 0  # The others are netted.
        self.leave_out(self.is_voided, VOIDED)
        self.leave_out(self._is_refund, REFUNDED)
        if money and prices:
            self.amounts = self._amounts(money, *prices)

    def check_sums(self, baskets: Indices) -> None:
        """Refuse an item whose amounts in one basket sum to the limit, before an int64 can wrap."""
        limit = MAX_AMOUNT * MONEY_SCALE
        sizes = np.zeros(0) if self.amounts is None else np.abs(self.amounts * 1.0) * self.is_kept
        if self._lines.readers.any(sizes.sum() >= limit):
            keys = baskets.astype(np.int64) << 32 | self.items
            _, groups = np.unique(keys, return_inverse=True)
            problem = f"an item's amounts in one basket must sum to below {MAX_AMOUNT:,}."
            self._lines.refuse(np.bincount(groups, sizes)[groups] >= limit, problem)

    def unsold(self, baskets: Indices) -> Bools:
        """Return a mask of the kept lines whose quantities, for their basket and item, sum to none.

        `baskets` has each line's basket.
        """
        if not self._quantity:
            return np.zeros_like(self.is_kept)
        column, readings = self._quantity
        if min(map(min, readings)) >= MIN_QUANTITY:
            return np.zeros_like(self.is_kept)
        keys = baskets.astype(np.int64) << 32 | self.items
        first, *others = (_floats(reading)[column.codes] for reading in readings)
        is_unsold = _sums_to_nothing(keys, first, self.is_kept)
        # 1,200 can be read in two ways, which matters only if it changes what was sold.
        for other in others:
            changes = is_unsold != _sums_to_nothing(keys, other, self.is_kept)
            self._refuse_as_ambiguous(changes & (first != other), "quantity")
        return is_unsold

    def _unmark_reversals(self, quantities: Floats, name_of: Callable[[int], str]) -> None:
        """Make a return of a voided line with a negative quantity, unless it undoes a voided one.

        A till may void a line by a second one, and mark that or both.
        """
        marked = np.flatnonzero(self.is_voided & self.is_kept).tolist()
        voided: dict[str, float] = self._lines.settled.setdefault("voided", {}) if marked else {}
        for line in marked:
            left = voided.pop(name := name_of(line), 0) + quantities.item(line)
            self.is_voided[line] = left > -MIN_QUANTITY
            if left >= MIN_QUANTITY:
                voided[name] = left
            if len(voided) > _MAX_VOIDED:
                del voided[next(iter(voided))]

    def _read_money(self, role: str) -> tuple[EncodedColumn, list[Decimal]]:
        column, readings = self._read_decimals(role, blank=0)
        self._refuse_if_ambiguous(role, column, readings)
        return column, readings[0]

    def _read_decimals(self, role: str, blank: int) -> tuple[EncodedColumn, list[list[Decimal]]]:
        """Return a column of numbers, and its distinct values by each mark that it may have."""
        lines = self._lines
        column, typed = lines.column(role), lines.options.decimal
        is_blank = column.mask(lambda cell: isinstance(cell, str) and is_blank_number(cell))
        self.blanks[role] = self.is_kept & is_blank, blank
        marks = (".",) if column.is_number else (typed,) if typed else get_args(DecimalMark)
        parsed = {mark: [_parse(cell, mark, blank) for cell in column.values] for mark in marks}
        failures = {
            mark: self.is_kept & np.array([n is None for n in numbers], np.bool_)[column.codes]
            for mark, numbers in parsed.items()
        }
        best = lines.best_readings(f"decimal of {role}", failures)
        of_money = {lines.settled_reading(f"decimal of {each}") for each in ("amount", "price")}
        best = [mark for mark in best if mark in of_money] or best
        problem = OptionText(
            "is not a number. Mend it, or ignore {} with {}.", _PLURALS[role], Option(role, "")
        )
        stand_in = Decimal(blank if role in lines.optional else 0)
        if role not in lines.optional:
            lines.refuse(failures[best[0]] & ~self.is_voided, problem, quoting=role)
        elif failures[best[0]].any():
            lines.report.notes.append(f"A {role} that is not a number is taken as {blank}.")
        readings = [[stand_in if n is None else n for n in parsed[mark]] for mark in best]
        return column, readings[:1] if readings[0] == readings[-1] else readings

    def _refuse_if_ambiguous(
        self, role: str, column: EncodedColumn, readings: list[list[Decimal]]
    ) -> None:
        for other in readings[1:]:
            differs = _floats(readings[0]) != _floats(other)
            self._refuse_as_ambiguous(self.is_kept & differs[column.codes], role)

    def _refuse_as_ambiguous(self, is_bad: Bools, role: str) -> None:
        problem = "may have decimals or thousands. Name the decimal mark, as in {decimal}."
        self._lines.refuse(is_bad, OptionText(problem, decimal="."), quoting=role)

    def _amounts(self, role: str, column: EncodedColumn, money: list[Decimal]) -> Longs:
        """Return each line's money. A unit price is multiplied out, for each distinct pair once."""
        if role == "price" and self._quantity:
            counts, readings = self._quantity
            self._refuse_if_ambiguous("quantity", counts, readings)
            pairs = column.codes.astype(np.int64) << 32 | counts.codes
            distinct, codes = np.unique(pairs, return_inverse=True)
            money = [money[p >> 32] * readings[0][p & 0xFFFFFFFF] for p in distinct.tolist()]
            column = column._replace(codes=codes)
        amounts: Longs = np.array(list(map(_units, money)), np.int64)[column.codes]
        too_large = f"comes to {MAX_AMOUNT:,} or more, which is the limit for one line."
        self._lines.refuse(self.is_kept & (amounts == _TOO_LARGE), too_large, quoting=role)
        if self.quantities is not None:  # tills differ in the sign that they give a refund
            amounts = np.where(self.quantities < 0, -np.abs(amounts), amounts)
        return amounts


def customer_keys(column: EncodedColumn) -> Longs:
    """Return the key of the customer in each cell of a column."""
    keys = [NO_CUSTOMER if fold(id) in _NOBODY else customer_key(id) for id in column.values]
    return np.array(keys, np.int64)[column.codes]


def op_codes(column: EncodedColumn) -> Longs:
    """Return each cell's index in `OPS`, or -1 if it is no op."""
    known: dict[str, int] = {op: code for code, op in enumerate(OPS)}
    return np.array([known.get(fold(op), -1) for op in column.values], np.int64)[column.codes]


def sum_by_key(keys: Longs, *columns: Any) -> list[Any]:
    """Return the distinct keys in order, and each column summed by them. It may sort `keys`."""
    if all(column is None for column in columns):
        keys.sort()
        is_new = np.ones(len(keys), np.bool_)
        is_new[1:] = keys[1:] != keys[:-1]
        return [keys if is_new.all() else keys[is_new], *columns]
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    sums = (None if each is None else np.add.reduceat(each[order], starts) for each in columns)
    return [keys[starts], *sums]


def _parse(cell: Any, mark: DecimalMark, blank: int) -> Decimal | None:
    """Return a cell's number. One that the source types as a number has a point for its mark."""
    text = str(cell)
    number = (
        Decimal(blank)
        if is_blank_number(text)
        else parse_number(text, mark if cell is text else ".")
    )
    return number if number is None or number.copy_abs() < MAX_QUANTITY else None


def _floats(numbers: list[Decimal]) -> Floats:
    return np.array(numbers, np.float64)


@lru_cache(maxsize=1 << 15)
def _units(amount: Decimal) -> int:
    try:
        return money_units(amount)
    except Rejected:
        return _TOO_LARGE


def _sums_to_nothing(keys: Longs, quantities: Floats, is_kept: Bools) -> Bools:
    is_unsold = np.zeros(len(keys), np.bool_)
    # Returns are rare, so only the lines that share a key with one are summed.
    returned_keys = np.unique(keys[is_kept & (quantities < MIN_QUANTITY)])
    if len(returned_keys):
        group = np.searchsorted(returned_keys, keys).clip(max=len(returned_keys) - 1)
        involved = is_kept & (returned_keys[group] == keys)
        totals = np.bincount(group[involved], quantities[involved], len(returned_keys))
        is_unsold[involved] = totals[group[involved]] < MIN_QUANTITY
    return is_unsold

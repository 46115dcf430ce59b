"""What a basket's events add up to: net quantities, money, a customer and tags."""

from __future__ import annotations

import reprlib
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from decimal import Decimal
from itertools import repeat
from numbers import Real
from typing import Any, TypeAlias, TypeVar

import msgspec

from ruletide.model.amounts import (
    MAX_AMOUNT,
    MAX_QUANTITY,
    MIN_QUANTITY,
    MONEY_SCALE,
    customer_key,
    money_units,
)
from ruletide.model.basket_packing import pack, unpack
from ruletide.model.errors import Rejected
from ruletide.model.event import Item
from ruletide.model.event_table import DEFAULT_RULES, BasketRules

N = TypeVar("N", int, float)
#: For each tag, the products that it came with, and the tag itself if it came with no line at all.
#: A tag from the time has None.
_Tags: TypeAlias = dict[Item, set[Item] | None]


class BasketLines(msgspec.Struct, array_like=True, gc=False):
    """The sum of one or more events. It is never changed, and is saved in this form.

    A *product* is an item that is not a tag. It is sold if its net quantity is above zero.
    """

    quantities: dict[Item, float]  # of each product
    amounts: dict[Item, int] | None
    customer: int | None  # a `customer_key`
    tags: _Tags
    #: Whether it sold something, or else has no line but tags.
    is_counted: bool
    #: Whether it has a place in a count window although it is not counted.
    keeps_place: bool = False

    @staticmethod
    def of(
        items: Sequence[Item],
        amounts: Iterable[int] | None = None,
        customer: int | None = None,
        quantities: Iterable[float] | None = None,
        rules: BasketRules = DEFAULT_RULES,
    ) -> BasketLines:
        """Sum the lines of one event, which are already checked."""
        net: dict[Item, float] = {}
        money: dict[Item, int] = {}
        tags: list[str] = []
        is_priced, prefixes = amounts is not None, rules.tags
        for item, amount, quantity in zip(items, amounts or repeat(0), quantities or repeat(1)):  # noqa: B905
            if prefixes and type(item) is str and item.startswith(prefixes):
                tags.append(item)
            elif quantity or amount:
                net[item] = net.get(item, 0) + quantity
                if is_priced:
                    money[item] = money.get(item, 0) + amount
        is_blank = len(tags) == len(items)
        carried: _Tags = {}
        if tags:
            products = {item for item, quantity in net.items() if quantity}
            for tag in tags:
                if tag.startswith(rules.time_tags):
                    carried[tag] = None
                elif products or is_blank:
                    carried[tag] = products or {tag}
        is_counted = max(net.values()) >= MIN_QUANTITY if net else is_blank
        return BasketLines(net, money if is_priced else None, customer, carried, is_counted)

    def plus(self, later: BasketLines) -> BasketLines:
        """Return the basket after an append. Raises `Rejected` if an amount grows too large."""
        net, money, tags = _summed(self.quantities, later.quantities), self.amounts, self.tags
        if later.amounts is not None:
            money = _summed(money or {}, later.amounts)
            _check_sums(map(money.__getitem__, later.amounts))
        if later.tags:
            tags = tags.copy()
            for tag, products in later.tags.items():
                if products is not None and (known := tags.get(tag, products)) is not None:
                    tags[tag] = known | products
        is_blank = self.is_counted and later.is_counted and not net
        is_counted = max(net.values()) >= MIN_QUANTITY if net else is_blank
        customer = self.customer or later.customer
        return BasketLines(net, money, customer, tags, is_counted, self.keeps_place)

    def replaced_by(self, later: BasketLines) -> BasketLines:
        """Return the basket after a replace, which keeps its time's tags."""
        tags: _Tags = {tag: its for tag, its in later.tags.items() if its is not None}
        tags |= {tag: its for tag, its in self.tags.items() if its is None}
        customer = later.customer or self.customer
        return msgspec.structs.replace(
            later, customer=customer, tags=tags, keeps_place=self.keeps_place
        )

    def only_returns(self, held: BasketLines) -> bool:
        """Return whether these lines do nothing but return products that `held` sold."""
        return bool(self.quantities) and all(
            quantity < 0 and held.quantities.get(item, 0) >= MIN_QUANTITY
            for item, quantity in self.quantities.items()
        )

    @property
    def sold(self) -> list[Item] | None:
        """The items that count, tags included, or None if the basket is not counted."""
        if not self.is_counted:
            return None
        sold = [item for item, quantity in self.quantities.items() if quantity >= MIN_QUANTITY]
        if self.tags:
            are_unsold = {*sold, *self.tags}.isdisjoint
            sold += [tag for tag, its in self.tags.items() if its is None or not are_unsold(its)]
        return sold

    @property
    def is_regular(self) -> bool:
        """Whether `sold` and its values say all: each product is sold, and came with each tag."""
        net = self.quantities
        if not self.is_counted or (net and min(net.values()) < MIN_QUANTITY):
            return False
        return all(its is None or its == (net.keys() or {tag}) for tag, its in self.tags.items())


#: What an event or a basket holds. Bytes are packed items, each bought once, with no tags.
Content: TypeAlias = bytes | BasketLines

pack_lines = msgspec.msgpack.Encoder().encode
unpack_lines = msgspec.msgpack.Decoder(BasketLines).decode


def lines_of(content: Content, rules: BasketRules = DEFAULT_RULES) -> BasketLines:
    return BasketLines.of(unpack(content), rules=rules) if isinstance(content, bytes) else content


def sold_in(content: Content) -> list[Item] | None:
    return unpack(content) if isinstance(content, bytes) else content.sold


def checked_lines(items: Any, amounts: Any, customer: Any, quantities: Any) -> BasketLines:
    """Sum the lines of an `Event`. Raises `Rejected` if a field is malformed."""
    labels = unpack(pack(items))
    if isinstance(items, Set) and len(labels) > 1 and not (amounts is quantities is None):
        raise Rejected("malformed", "a set of items has no order to match its numbers; use a list")
    lines = BasketLines.of(
        labels,
        _checked_numbers("amounts", amounts, len(labels), money_units),
        None if customer is None else customer_key(customer),
        _checked_numbers("quantities", quantities, len(labels), _checked_quantity),
    )
    _check_sums((lines.amounts or {}).values())
    return lines


def _checked_numbers(name: str, given: Any, n: int, check: Callable[[Any], N]) -> list[N] | None:
    if given is None:
        return None
    try:
        if not isinstance(given, str | bytes | Mapping | Set):
            if len(given) == n:
                return [check(each) for each in given]
            problem = f"{name} needs a number for each of the {n} items, and has {len(given)}"
            raise Rejected("malformed", problem)
    except TypeError:
        pass
    raise Rejected("malformed", f"{name} is a list of numbers, not {type(given).__name__}")


def _checked_quantity(quantity: object) -> float:
    try:
        is_number = isinstance(quantity, Real | Decimal) and not isinstance(quantity, bool)
        if is_number and abs(number := float(quantity)) < MAX_QUANTITY:  # type: ignore[arg-type]
            return number
    except (OverflowError, ValueError):
        pass
    problem = f"a quantity is a number below {MAX_QUANTITY:,}, not {reprlib.repr(quantity)}"
    raise Rejected("malformed", problem)


def _check_sums(amounts: Iterable[int]) -> None:
    for amount in amounts:
        if abs(amount) >= MAX_AMOUNT * MONEY_SCALE:
            raise Rejected("malformed", f"an item's amounts must sum to below {MAX_AMOUNT:,}")


def _summed(first: dict[Item, N], second: dict[Item, N]) -> dict[Item, N]:
    total = first.copy()
    for item, number in second.items():
        total[item] = total.get(item, 0) + number
    return total

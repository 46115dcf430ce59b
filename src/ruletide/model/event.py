"""Items, and the point-of-sale events that carry them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any, Literal, TypeAlias

import msgspec

Item: TypeAlias = str | int
BasketId: TypeAlias = str | int
Time: TypeAlias = datetime | str | int | float
Amount: TypeAlias = int | float | Decimal | str
Op: TypeAlias = Literal["sale", "line", "append", "replace", "void", "cancel"]


class Event(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """One message from a till: a sale, or a correction to one.

    A `sale` needs only `items`. `append` adds items to the basket with that `id`, or starts it;
    `replace` swaps its items; `void` takes it out. A `line` is an append that starts a new basket
    if it is dated hours from the one with its id, and a `cancel` is a void that need not find one.

    `time` is a datetime, text, or epoch seconds or milliseconds. `amounts` has the money on each
    item's line, and `quantities` how many were bought: an item whose quantities sum to zero or
    less was not sold. An event is checked only when a miner is fed it.

    >>> import ruletide
    >>> miner = ruletide.Miner()
    >>> miner.add(ruletide.Event(["tea"], id="r1"))
    >>> miner.add(ruletide.Event(["jam"], id="r1", op="append"))
    >>> miner.count(["tea", "jam"])
    1
    """

    items: Iterable[Item] | None = None
    id: BasketId | None = None
    time: Time | None = None
    op: Op = "sale"
    amounts: Sequence[Amount] | None = None
    customer: str | int | None = None
    quantities: Sequence[float] | None = None


def item_order(item: Item) -> tuple[bool, Item]:
    """Return an item's sort key: ints first, then text by code point."""
    return isinstance(item, str), item


def label_order(labels: Sequence[Item]) -> list[int]:
    """Return the indices that sort some labels by `item_order`."""
    keys: Sequence[Any] = labels if len(set(map(type, labels))) == 1 else [*map(item_order, labels)]
    return sorted(range(len(labels)), key=keys.__getitem__)

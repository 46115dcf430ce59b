"""What the stream has said of one basket, and what that means for its copy in the history."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ruletide.model.amounts import MIN_QUANTITY
from ruletide.model.arrays import offsets_of
from ruletide.model.event import BasketId, Item, Op
from ruletide.model.event_table import OPS, EventTable
from ruletide.windows.basket_lines import BasketLines

_NO_LINES = BasketLines({}, None, None, {}, is_counted=False)


class StreamReceipt(msgspec.Struct, array_like=True, gc=False):
    """One basket of the stream, while the stream may still repeat the history."""

    time: int  # of its first event
    copy: int | None = None  # the index of the history's basket that is the same sale
    #: The sum of its events, or None if that is just what `copy` holds.
    lines: BasketLines | None = msgspec.field(default_factory=lambda: _NO_LINES)
    #: The products of `copy` whose lines the stream has yet to repeat in full.
    awaited: Sequence[Item] = ()
    #: What the window holds for `copy`, if that is no longer what the history had.
    held: BasketLines | None = None
    is_old: bool = False  # it is too old for the window
    is_by_content: bool = False  # `copy` goes by its items, so another line may change it
    is_first: bool = False  # it is the stream's first, whose first lines may be missing
    is_fed: bool = False  # the window has it under its own id
    is_voided: bool = False


class Rewrite(NamedTuple):
    """An event to feed in place of the stream's. With no `lines`, it has that one's."""

    id: BasketId | None
    op: Op
    lines: BasketLines | None = None


def merged(copy: BasketLines, lines: BasketLines, awaited: Collection[Item]) -> BasketLines:
    """Return a basket with the history's values for the awaited products, and else the stream's."""
    if not awaited:
        return lines
    return _only(copy, awaited).plus(_only(lines, lines.quantities.keys() - awaited))


def still_awaited(copy: BasketLines, lines: BasketLines, awaited: Collection[Item]) -> list[Item]:
    """Return the awaited products for which the stream's lines don't yet sum to the history's."""

    def is_reached(item: Item) -> bool:
        has_money = lines.amounts is not None and copy.amounts is not None
        if has_money and _amount(lines, item) != _amount(copy, item):
            return False
        return lines.quantities.get(item, 0) > copy.quantities[item] - MIN_QUANTITY

    return [item for item in awaited if not is_reached(item)]


def have_same_values(held: BasketLines, new: BasketLines, items: Collection[Item]) -> bool:
    """Return whether `new` has no customer, and no money on some items, that `held` lacks."""
    is_same_money = new.amounts is None or all(_amount(held, i) == _amount(new, i) for i in items)
    return is_same_money and new.customer in (None, 0, held.customer)


def rewritten(
    table: EventTable, rows: Sequence[int], rewrites: Sequence[Rewrite | None]
) -> EventTable:
    """Return some rows of a table of events, each changed as its rewrite says."""
    added = [
        (row, each.lines) for row, each in zip(rows, rewrites, strict=True) if each and each.lines
    ]
    numbers = iter(range(len(table), len(table) + len(added)))
    chosen = [
        next(numbers) if each and each.lines else row
        for row, each in zip(rows, rewrites, strict=True)
    ]
    table = (_extended(table, added) if added else table).take(np.array(chosen, np.int64))
    ids = np.full(len(table), None) if table.ids is None else table.ids
    ops = np.zeros(len(table), np.uint8) if table.ops is None else table.ops
    for at, each in enumerate(rewrites):
        if each:
            ids[at], ops[at] = each.id, OPS.index(each.op)
    return replace(table, ids=ids, ops=ops)


def _extended(table: EventTable, added: Sequence[tuple[int, BasketLines]]) -> EventTable:
    """Return a table with copies of some of its rows at the end, each holding other lines."""
    rows, baskets = map(list, zip(*added, strict=True))
    items = [[*b.quantities, *(tag for tag in b.sold or () if tag in b.tags)] for b in baskets]
    lines = [(basket, item) for basket, its in zip(baskets, items, strict=True) for item in its]
    n_lines, n_labels = len(table.codes), len(table.labels)

    def joined(column: Any, n: int, blank: Any, more: list[Any]) -> Any:
        return np.append(
            np.full(n, blank) if column is None else column, np.array(more, type(blank))
        )

    every = np.append(np.arange(len(table)), rows)
    amounts = [_amount(*line) for line in lines]
    customers = [basket.customer or 0 for basket in baskets]
    quantities = [basket.quantities.get(item, 1) for basket, item in lines]
    has_amounts = table.amounts is not None or any(amounts)
    has_customers = table.customers is not None or any(customers)
    return replace(
        table,
        labels=[*table.labels, *(item for _, item in lines)],
        offsets=np.append(table.offsets, offsets_of(np.array([*map(len, items)]))[1:] + n_lines),
        codes=np.append(table.codes, np.arange(len(lines)) + n_labels).astype(np.int32),
        quantities=joined(table.quantities, n_lines, 1.0, quantities),
        amounts=joined(table.amounts, n_lines, 0, amounts) if has_amounts else None,
        customers=joined(table.customers, len(table), 0, customers) if has_customers else None,
        **{
            name: column[every]
            for name in ("times", "ids", "ops")
            if (column := getattr(table, name)) is not None
        },
    )


def _only(lines: BasketLines, products: Collection[Item]) -> BasketLines:
    quantities = {item: lines.quantities[item] for item in products}
    amounts = None if lines.amounts is None else {item: _amount(lines, item) for item in products}
    return msgspec.structs.replace(lines, quantities=quantities, amounts=amounts)


def _amount(lines: BasketLines, item: Item) -> int:
    return lines.amounts.get(item, 0) if lines.amounts else 0

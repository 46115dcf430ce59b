"""Reads some of a window's baskets back, with their ids, times and amounts."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import tzinfo
from itertools import pairwise, repeat
from typing import NamedTuple

import numpy as np

from ruletide.engine.rules.rule_amounts import as_money
from ruletide.model.arrays import Longs, Rows, positions_of
from ruletide.model.event import BasketId, Item, label_order
from ruletide.model.receipt import Receipt
from ruletide.model.times import NEVER, datetime_of
from ruletide.windows.id_index import id_of
from ruletide.windows.keyed_baskets import KeyedBaskets, Terms
from ruletide.windows.operator import WindowOperator


class ReceiptColumns(NamedTuple):
    """A copy of some baskets, oldest first. Each row has places in `labels`."""

    ids: list[BasketId | None]
    times: Longs
    rows: Rows
    labels: tuple[Item, ...]
    amounts: Longs | None  #: for each of `rows.values`

    def _sorted(self) -> ReceiptColumns:
        labels = self.labels
        order = np.array(label_order(labels), np.int32)
        rows = self.rows.renumber(positions_of(order, len(order)))
        lines = np.argsort(np.repeat(np.arange(rows.n) << 32, rows.lengths) | rows.values)
        return self._replace(
            rows=Rows(rows.offsets, rows.values[lines]),
            labels=tuple(labels[at] for at in order.tolist()),
            amounts=None if self.amounts is None else self.amounts[lines],
        )

    def receipts(self, zone: tzinfo) -> list[Receipt]:
        """Return the baskets as objects. This is the slower half, and needs no lock."""
        ids, instants, rows, labels, units = self._sorted()
        times = [None if time == NEVER else datetime_of(time, zone) for time in instants.tolist()]
        amounts: Iterable[tuple[float, ...] | None] = repeat(None)
        if units is not None:
            money = tuple(as_money(units).tolist())
            amounts = (money[start:stop] for start, stop in pairwise(rows.offsets.tolist()))
        return list(map(Receipt, ids, times, rows.decode(labels), amounts))


def copy_receipts(operator: WindowOperator, baskets: KeyedBaskets, terms: Terms) -> ReceiptColumns:
    """Return those of some baskets that meet the terms. The window must not have changed since."""
    store, chosen = operator.store, np.flatnonzero(baskets.meeting(terms))
    assert baskets.slots is not None
    slots = baskets.slots[chosen]
    columns = store.values.columns(slots, Rows.concatenate(baskets.blocks).take(chosen))
    ids, labels = baskets.dictionary.in_label_order(columns.rows.values)
    rows = columns.rows.renumber(positions_of(ids, baskets.dictionary.capacity))
    amounts = columns.amounts
    if amounts is None and store.values.has_amounts:
        amounts = np.zeros(len(rows.values), np.int64)
    names = list(map(id_of, operator.staging.index.names_in(slots)))
    return ReceiptColumns(names, baskets.times[chosen], rows, labels, amounts)

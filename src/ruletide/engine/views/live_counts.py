"""Counts of items and pairs that stay exact as baskets come and go.

The first items' pairs are in a triangular matrix. Each other item has a linked list of its baskets,
the newest first, from which its pairs with lower numbers are counted when they are asked for.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ruletide.engine.kernels.jit import kernel
from ruletide.engine.views.pair_counter import row_start
from ruletide.model.arrays import Bools, Floats, Indices, Ints, Longs, Rows, with_capacity
from ruletide.model.tuning import tuning

_END = -1


class _Table(NamedTuple):
    offsets: Longs  # for each row
    is_live: Bools
    items: Ints  # for each cell; they ascend within a row
    rows: Ints
    earlier: Ints  # the cell that had the same item before
    latest: Ints  # for each item, its last cell
    counts: Longs
    triangle: Ints
    n_dense: int


class LiveCounts:
    """Rows are numbered as they are added. One that is removed keeps its number and its memory."""

    def __init__(self) -> None:
        n_dense, empty = tuning.dense_pair_items, np.empty(0, np.int32)
        by_row = np.zeros(1, np.int64), np.empty(0, np.bool_)
        counts = np.empty(0, np.int64), np.zeros(row_start(n_dense), np.int32)
        self._table = _Table(*by_row, empty, empty, empty, empty, *counts, n_dense)
        self._places = empty  # for each item; all -1 between calls
        self._amounts = np.empty(0, np.int64)  # for each cell, once any basket has had amounts
        self._money = np.empty(0, np.float64)
        self.n = self.n_rows = self.n_items = 0

    @property
    def item_counts(self) -> Longs:
        return self._table.counts[: self.n_items]

    @property
    def mean_amounts(self) -> Floats:
        """For each item, the mean of its money in the baskets that hold it."""
        return self._money[: self.n_items] / np.maximum(self.item_counts, 1)

    def are_live(self, rows: Indices) -> Bools:
        return self._table.is_live[rows]

    def read(self, rows: Indices) -> Rows:
        return Rows(self._table.offsets, self._table.items).take(rows)

    def copy_rows(self) -> Rows:
        """Return all the rows, live or not."""
        offsets = self._table.offsets[: self.n_rows + 1]
        return Rows(offsets.copy(), self._table.items[: offsets[-1]].copy())

    def add(self, baskets: Rows, amounts: Longs | None, n_items: int) -> None:
        """Append baskets, each in ascending order without repeats, of items below `n_items`."""
        old, first, stop = self._table, self.n_rows, self.n_rows + baskets.n
        start = old.offsets[first]
        end = start + len(baskets.values)
        self._table = table = _Table(
            with_capacity(old.offsets, stop + 1),
            with_capacity(old.is_live, stop),
            with_capacity(old.items, end),
            with_capacity(old.rows, end),
            with_capacity(old.earlier, end),
            with_capacity(old.latest, n_items, _END),
            with_capacity(old.counts, n_items),
            old.triangle,
            old.n_dense,
        )
        self._places = with_capacity(self._places, n_items, -1)
        self._money = with_capacity(self._money, n_items)
        table.offsets[first : stop + 1] = start + baskets.offsets
        table.items[start:end] = baskets.values
        if amounts is not None or len(self._amounts):
            self._amounts = with_capacity(self._amounts, end)
        if amounts is not None:
            self._amounts[start:end] = amounts
            np.add.at(self._money, baskets.values, amounts.astype(np.float64))
        _count_rows(table, np.arange(first, stop), 1)
        self.n, self.n_rows, self.n_items = self.n + baskets.n, stop, n_items

    def remove(self, rows: Longs) -> None:
        """Remove distinct rows that are live."""
        if len(self._amounts):
            amounts = Rows(self._table.offsets, self._amounts).take(rows).values  # type: ignore[arg-type]
            np.subtract.at(self._money, self.read(rows).values, amounts.astype(np.float64))
        _count_rows(self._table, rows, -1)
        self.n -= len(rows)

    def count_pairs(self, left: Ints, right: Ints) -> Ints:
        """Return a matrix with the count of each of `left` with each of `right`. None repeats."""
        counts, items = np.zeros((len(left), len(right)), np.int32), np.concatenate((left, right))
        self._places[items] = np.arange(len(items))
        try:
            _count_pairs(self._table, items, self._places, counts)
        finally:
            self._places[items] = -1
        return counts

    def recent_confidence(self, cart: Ints, n_baskets: int) -> Floats:
        """Return each item's share of the latest `n_baskets` of each cart item, summed."""
        shares = np.zeros(self.n_items)
        _add_shares(self._table, cart, n_baskets, shares)
        return shares


@kernel
def _count_rows(table: _Table, rows: Longs, sign: int) -> None:
    """Add rows to the counts and the lists, or with a `sign` of -1 take them from the counts."""
    for row in rows:
        table.is_live[row] = sign > 0
        for at in range(table.offsets[row], table.offsets[row + 1]):
            item = table.items[at]
            table.counts[item] += sign
            if sign > 0:
                table.rows[at], table.earlier[at], table.latest[item] = row, table.latest[item], at
            if item < table.n_dense:
                for before in range(table.offsets[row], at):
                    table.triangle[row_start(item) + table.items[before]] += sign


@kernel
def _count_pairs(table: _Table, items: Ints, places: Ints, counts: Ints) -> None:
    n_left = counts.shape[0]
    for left in range(n_left):
        for right in range(n_left, len(items)):
            high, low = max(items[left], items[right]), min(items[left], items[right])
            if high < table.n_dense:
                counts[left, right - n_left] = table.triangle[row_start(high) + low]
    last_left = last_right = 0
    for place in range(len(items)):
        if place < n_left:
            last_left = max(last_left, items[place])
        else:
            last_right = max(last_right, items[place])
    for place in range(len(items)):
        last = last_right if place < n_left else last_left
        at = table.latest[items[place]] if items[place] >= table.n_dense else _END
        while at != _END:
            if table.is_live[table.rows[at]]:
                for before in range(table.offsets[table.rows[at]], at):
                    if table.items[before] > last:
                        break
                    other = places[table.items[before]]
                    if other >= 0 and (other < n_left) != (place < n_left):
                        counts[min(place, other), max(place, other) - n_left] += 1
            at = table.earlier[at]


@kernel
def _add_shares(table: _Table, cart: Ints, n_baskets: int, shares: Floats) -> None:
    for item in cart:
        n_read = min(n_baskets, table.counts[item])
        at, n_left = table.latest[item], n_read
        while n_left:
            row, at = table.rows[at], table.earlier[at]
            if table.is_live[row]:
                n_left -= 1
                for cell in range(table.offsets[row], table.offsets[row + 1]):
                    shares[table.items[cell]] += 1 / n_read

"""What a window keeps of its baskets besides their items: amounts, quantities and customers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ruletide.engine.kernels.jit import kernel
from ruletide.engine.kernels.ragged_rows import sorted_rows, take
from ruletide.model.amounts import NO_CUSTOMER, BasketValues
from ruletide.model.arrays import Ints, Longs, Rows, offsets_of, with_capacity
from ruletide.windows.basket_columns import BasketColumns

#: The start of a slot whose lines all have their column's default.
_DEFAULTED = -1


class ValueStore:
    """Holds values by slot. It has no arrays until a basket needs them.

    A slot's numbers are in the order of its items' ids, so the ids need not be stored again.
    `lengths_of` returns the number of items in each of some slots.
    """

    def __init__(self, lengths_of: Callable[[Ints], Longs]) -> None:
        #: Whether any basket has ever had them. A window keeps a column once it has had it.
        self.has_amounts = self.has_customers = False
        self._amounts = _LineColumn(0, np.int64, lengths_of)
        self._quantities = _LineColumn(1, np.float64, lengths_of)
        self._customers = np.empty(0, np.int64)

    def put(self, slots: Ints, baskets: BasketColumns, has_repeats: bool) -> None:
        """Store the values of baskets that have just gone into a tree."""
        rows, amounts, quantities, customers, *_ = baskets
        self.has_amounts |= amounts is not None
        self.has_customers |= customers is not None
        if not baskets.has_ids:
            quantities = None
        elif has_repeats and quantities is None:
            quantities = np.ones(len(rows.values))
        elif not has_repeats and quantities is not None and (quantities == 1).all():
            quantities = None
        if amounts is not None or quantities is not None:
            ordered = in_id_order(rows)
            for column, numbers in (self._amounts, amounts), (self._quantities, quantities):
                if numbers is not None:
                    column.put(slots, ordered.offsets, sums_by_item(rows, numbers, ordered))
        if len(self._customers) or (customers is not None and customers.any()):
            self._customers = with_capacity(self._customers, int(slots.max()) + 1)
            self._customers[slots] = NO_CUSTOMER if customers is None else customers

    def forget(self, slots: Ints) -> None:
        self._amounts.forget(slots)
        self._quantities.forget(slots)

    def columns(self, slots: Ints, rows: Rows) -> BasketColumns:
        """Return the slots' items, `rows`, with each column in which they have a value."""
        amounts = self._amounts.get(slots, rows.offsets)
        quantities = self._quantities.get(slots, rows.offsets)
        rows = rows if amounts is None and quantities is None else in_id_order(rows)
        return BasketColumns(rows, amounts, quantities, self._customers_in(slots))

    def copy(self, slots: Ints, blocks: list[Rows]) -> Callable[[], BasketValues]:
        """Copy the slots' amounts and customers. Return what matches them to the items, `blocks`.

        That is the slower half, and it reads nothing of the store.
        """
        offsets = offsets_of(np.concatenate([block.lengths for block in blocks]))
        amounts, customers = self._amounts.get(slots, offsets), self._customers_in(slots)
        if amounts is None and self.has_amounts:
            amounts = np.zeros(offsets[-1], np.int64)
        if customers is None and self.has_customers:
            customers = np.full(len(slots), NO_CUSTOMER, np.int64)

        def matched() -> BasketValues:
            ordered = blocks if amounts is None else [*map(in_id_order, blocks)]
            ids = np.concatenate([block.values for block in ordered])
            return BasketValues(Rows(offsets, ids), amounts, customers)

        return matched

    def _customers_in(self, slots: Ints) -> Longs | None:
        if not len(self._customers):
            return None
        self._customers = with_capacity(self._customers, int(slots.max(initial=0)) + 1)
        return take(self._customers, slots)


class _LineColumn:
    """A number for each line of each slot, end to end in the narrowest type that holds them all.

    New slots go on the end, and the gaps are closed when there is no more room.
    """

    def __init__(self, default: int, dtype: type, lengths_of: Callable[[Ints], Longs]) -> None:
        self._default, self._dtype, self._lengths_of = default, dtype, lengths_of
        self._starts: NDArray[Any] = np.empty(0, np.int32)  # for each slot
        self._numbers: NDArray[Any] = np.empty(0, np.int8)
        self._size = 0

    def put(self, slots: Ints, offsets: Longs, numbers: NDArray[Any]) -> None:
        numbers = narrowed(numbers)
        dtype = np.promote_types(self._numbers.dtype, numbers.dtype)
        self._numbers = self._numbers.astype(dtype, copy=False)
        if self._size + len(numbers) > len(self._numbers):
            self._compact(len(numbers))
        self._starts = with_capacity(self._starts, int(slots.max()) + 1, _DEFAULTED)
        self._starts[slots] = self._size + offsets[:-1]
        self._numbers[self._size : self._size + len(numbers)] = numbers
        self._size += len(numbers)

    def forget(self, slots: Ints) -> None:
        if len(self._starts):
            self._starts[slots[slots < len(self._starts)]] = _DEFAULTED

    def get(self, slots: Ints, offsets: Longs) -> NDArray[Any] | None:
        """Return the numbers of some slots, or None if all of them have only the default."""
        if not len(self._starts):
            return None
        self._starts = with_capacity(self._starts, int(slots.max(initial=0)) + 1, _DEFAULTED)
        starts = take(self._starts, slots, np.int64)
        if (starts == _DEFAULTED).all():
            return None
        numbers = np.empty(offsets[-1], self._numbers.dtype)
        _gather(self._numbers, starts, offsets, self._default, numbers)
        return numbers.astype(self._dtype, copy=False)

    def _compact(self, n_more: int) -> None:
        """Close the gaps, and leave space for `n_more` and enough to pay for the next time."""
        slots = np.flatnonzero(self._starts != _DEFAULTED).astype(np.int32)
        offsets = offsets_of(self._lengths_of(slots))
        self._size = offsets.item(-1)
        capacity = self._size + n_more + max(self._size, len(self._starts)) // 4
        numbers = np.empty(capacity, self._numbers.dtype)
        _gather(self._numbers, take(self._starts, slots, np.int64), offsets, self._default, numbers)
        self._numbers = numbers
        if capacity > np.iinfo(self._starts.dtype).max:
            self._starts = self._starts.astype(np.int64)
        self._starts[slots] = offsets[:-1]


def narrowed(numbers: NDArray[Any]) -> NDArray[Any]:
    """Return numbers in a smaller type if one holds them exactly."""
    size = max(-numbers.min(initial=0).item(), numbers.max(initial=0).item())
    for dtype in np.int8, np.int16, np.int32:
        if size <= np.iinfo(dtype).max:
            narrow = numbers.astype(dtype)
            return narrow if numbers.dtype.kind == "i" or (narrow == numbers).all() else numbers
    return numbers


def in_id_order(rows: Rows) -> Rows:
    """Return the rows, each sorted and without repeats."""
    n_ids = int(rows.values.max(initial=0)) + 1
    return sorted_rows(rows, np.arange(n_ids, dtype=np.int32), n_ids)


def sums_by_item(rows: Rows, numbers: NDArray[Any], distinct: Rows) -> NDArray[Any]:
    """Return, for each value in `distinct`, the sum of its `numbers` in the same row of `rows`."""
    sums = np.empty(len(distinct.values), numbers.dtype)
    places = np.empty(int(rows.values.max(initial=0)) + 1, np.int64)
    _sum_into(rows, np.require(numbers, requirements=["C", "W"]), distinct, places, sums)
    return sums


@kernel
def _sum_into(
    rows: Rows, numbers: NDArray[Any], distinct: Rows, places: Longs, sums: NDArray[Any]
) -> None:
    for row in range(len(rows.offsets) - 1):
        for at in range(distinct.offsets[row], distinct.offsets[row + 1]):
            places[distinct.values[at]], sums[at] = at, 0
        for at in range(rows.offsets[row], rows.offsets[row + 1]):
            sums[places[rows.values[at]]] += numbers[at]


@kernel
def _gather(
    numbers: NDArray[Any], starts: Longs, offsets: Longs, default: int, out: NDArray[Any]
) -> None:
    for row in range(len(starts)):
        start, first = starts[row], offsets[row]
        for at in range(offsets[row + 1] - first):
            out[first + at] = default if start == _DEFAULTED else numbers[start + at]

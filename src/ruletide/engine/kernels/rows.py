"""Kernels over ragged rows."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ruletide.engine.kernels.bits import lowest_bit
from ruletide.engine.kernels.jit import kernel
from ruletide.model.arrays import Indices, Ints, Longs, Rows, offsets_of


def transpose(rows: Rows, n_columns: int, order: Ints | None = None) -> Rows:
    """For each value below `n_columns`, the rows that hold it: ascending, and each only once.

    With `order`, only those rows are read, and they are numbered by their place in it.
    """
    if order is None:
        order = np.arange(rows.n, dtype=np.int32)
    offsets = np.zeros(n_columns + 2, np.int64)
    last = np.full(n_columns, -1, np.int32)
    values = np.empty(_size_columns(rows, order, last, offsets), np.int32)
    _fill_columns(rows, order, last, Rows(offsets[1:], values))
    return Rows(offsets[:-1], values)


@kernel
def _size_columns(rows: Rows, order: Ints, last: Ints, offsets: Longs) -> int:
    """Leave each column's start at `offsets[column + 1]`."""
    for place in range(len(order)):
        row = order[place]
        for at in range(rows.offsets[row], rows.offsets[row + 1]):
            column = rows.values[at]
            offsets[column + 2] += last[column] != place
            last[column] = place
    for column in range(len(last)):
        offsets[column + 2] += offsets[column + 1]
        last[column] = -1
    return int(offsets[-1])


@kernel
def _fill_columns(rows: Rows, order: Ints, last: Ints, columns: Rows) -> None:
    """Fill the columns, which moves each one's offset from its start to its end."""
    for place in range(len(order)):
        row = order[place]
        for at in range(rows.offsets[row], rows.offsets[row + 1]):
            column = rows.values[at]
            if last[column] != place:
                last[column] = place
                columns.values[columns.offsets[column]] = place
                columns.offsets[column] += 1


def add_counts(rows: Rows, weights: Longs, counts: Longs) -> None:
    """Add to each value's count the weight of the rows that hold it, however many times."""
    _add_counts(rows, weights, np.full(len(counts), -1, np.int32), counts)


@kernel
def _add_counts(rows: Rows, weights: Longs, last: Ints, counts: Longs) -> None:
    for row in range(len(weights)):
        for at in range(rows.offsets[row], rows.offsets[row + 1]):
            value = rows.values[at]
            counts[value] += weights[row] * (last[value] != row)
            last[value] = row


def renumber(rows: Rows, numbers: Ints) -> Rows:
    """Each value replaced by its entry in `numbers`, or left out if that is negative."""
    out = Rows(np.zeros(len(rows.offsets), np.int64), np.empty(len(rows.values) + 1, np.int32))
    _renumber(rows, numbers, out)
    return Rows(out.offsets, out.values[: out.offsets[-1]])


@kernel
def _renumber(rows: Rows, numbers: Ints, out: Rows) -> None:
    size = 0
    for row in range(len(rows.offsets) - 1):
        for at in range(rows.offsets[row], rows.offsets[row + 1]):
            out.values[size] = numbers[rows.values[at]]
            size += numbers[rows.values[at]] >= 0
        out.offsets[row + 1] = size


def sorted_rows(rows: Rows, numbers: Ints, n_numbers: int) -> Rows:
    """The same, with each row ascending and free of repeats. The numbers are below `n_numbers`."""
    # One sort of them all, each under its row's number, is quicker than a sort for each row.
    shift = n_numbers.bit_length()
    keys: Indices = np.empty(len(rows.values) + 1, "i4" if rows.n << shift < 2**31 else "i8")
    keys = keys[: _as_keys(rows, numbers, shift, keys)]
    keys.sort()
    out = Rows(np.zeros(len(rows.offsets), np.int64), np.empty(len(keys) + 1, np.int32))
    return Rows(out.offsets, out.values[: _from_keys(keys, shift, out)])


@kernel
def _as_keys(rows: Rows, numbers: Ints, shift: int, keys: Indices) -> int:
    size = 0
    for row in range(len(rows.offsets) - 1):
        for at in range(rows.offsets[row], rows.offsets[row + 1]):
            number = numbers[rows.values[at]]
            keys[size] = row << shift | number
            size += number >= 0
    return size


@kernel
def _from_keys(keys: Indices, shift: int, out: Rows) -> int:
    size, previous = 0, -1
    for key in keys:
        out.values[size] = key & ~(-1 << shift)
        size, previous = size + (key != previous), key
        out.offsets[(key >> shift) + 1] = size
    for row in range(1, len(out.offsets)):  # an empty row ends where the one before it does
        out.offsets[row] = max(out.offsets[row], out.offsets[row - 1])
    return size


def take(values: NDArray[Any], indices: Indices, dtype: DTypeLike | None = None) -> NDArray[Any]:
    """`values[indices]`, without the checks and the int64 copy of the indices that NumPy makes."""
    out = np.empty(len(indices), dtype or values.dtype)
    _take(values, indices, out)
    return out


@kernel
def _take(values: NDArray[Any], indices: Indices, out: NDArray[Any]) -> None:
    for at in range(len(indices)):
        out[at] = values[indices[at]]


@kernel
def total(values: Indices, indices: Ints) -> int:
    """`values[indices].sum()`"""
    result = 0
    for index in indices:
        result += values[index]
    return result


def as_masks(rows: Rows, bits: Longs) -> Longs:
    """For each row, the union of its values' `bits`."""
    masks = np.empty(rows.n, np.int64)
    _as_masks(rows, bits, masks)
    return masks


@kernel
def _as_masks(rows: Rows, bits: Longs, masks: Longs) -> None:
    for row in range(len(masks)):
        mask = 0
        for at in range(rows.offsets[row], rows.offsets[row + 1]):
            mask |= bits[rows.values[at]]
        masks[row] = mask


def from_masks(masks: Longs) -> Rows:
    """Each mask's bits, which may not include the sign, as a row of their places."""
    offsets = offsets_of(np.bitwise_count(masks))
    rows = Rows(offsets, np.empty(offsets[-1], np.int32))
    _from_masks(masks, rows)
    return rows


@kernel
def _from_masks(masks: Longs, rows: Rows) -> None:
    for row in range(len(masks)):
        mask = masks[row]
        for at in range(rows.offsets[row], rows.offsets[row + 1]):
            rows.values[at], mask = lowest_bit(mask), mask & (mask - 1)

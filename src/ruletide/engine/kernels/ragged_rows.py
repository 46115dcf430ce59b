"""Compiled operations on ragged rows (`Rows`) and on arrays of indices."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ruletide.engine.kernels.bits import lowest_bit
from ruletide.engine.kernels.jit import kernel
from ruletide.model.arrays import Indices, Ints, Longs, Rows, offsets_of


def transpose(rows: Rows, n_columns: int, order: Ints | None = None) -> Rows:
    """Return, for each value below `n_columns`, the rows that hold it: ascending, without repeats.

    With `order`, only the rows that it lists are read, and they are numbered by their position in
    it.
    """
    if order is None:
        order = np.arange(rows.n, dtype=np.int32)
    offsets = np.zeros(n_columns + 2, np.int64)
    last_row = np.full(n_columns, -1, np.int32)
    values = np.empty(_size_columns(rows, order, last_row, offsets), np.int32)
    _fill_columns(rows, order, last_row, Rows(offsets[1:], values))
    return Rows(offsets[:-1], values)


@kernel
def _size_columns(rows: Rows, order: Ints, last_row: Ints, offsets: Longs) -> int:
    """Write each column's start to `offsets[column + 1]`, and return the size of all columns."""
    for position in range(len(order)):
        row = order[position]
        for at in range(rows.offsets[row], rows.offsets[row + 1]):
            column = rows.values[at]
            offsets[column + 2] += last_row[column] != position
            last_row[column] = position
    for column in range(len(last_row)):
        offsets[column + 2] += offsets[column + 1]
        last_row[column] = -1
    return int(offsets[-1])


@kernel
def _fill_columns(rows: Rows, order: Ints, last_row: Ints, columns: Rows) -> None:
    """Fill the columns, which moves each one's offset from its start to its end."""
    for position in range(len(order)):
        row = order[position]
        for at in range(rows.offsets[row], rows.offsets[row + 1]):
            column = rows.values[at]
            if last_row[column] != position:
                last_row[column] = position
                columns.values[columns.offsets[column]] = position
                columns.offsets[column] += 1


def add_counts(rows: Rows, weights: Longs, counts: Longs) -> None:
    """Add each row's weight to `counts[value]`, once for each distinct value in the row."""
    _add_counts(rows, weights, np.full(len(counts), -1, np.int32), counts)


@kernel
def _add_counts(rows: Rows, weights: Longs, last_row: Ints, counts: Longs) -> None:
    for row in range(len(weights)):
        for at in range(rows.offsets[row], rows.offsets[row + 1]):
            value = rows.values[at]
            counts[value] += weights[row] * (last_row[value] != row)
            last_row[value] = row


def renumber(rows: Rows, numbers: Ints) -> Rows:
    """Return the rows with each value replaced by `numbers[value]`, or dropped if that is < 0."""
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
    """Renumber rows as `renumber` does, and then sort each one and drop its repeats.

    All of `numbers` must be below `n_numbers`.
    """
    # One sort of all values, each prefixed with its row's number, beats a sort for each row.
    shift = n_numbers.bit_length()
    keys: Indices = np.empty(len(rows.values) + 1, "i4" if rows.n << shift < 2**31 else "i8")
    keys = keys[: _to_sort_keys(rows, numbers, shift, keys)]
    keys.sort()
    out = Rows(np.zeros(len(rows.offsets), np.int64), np.empty(len(keys) + 1, np.int32))
    return Rows(out.offsets, out.values[: _from_sort_keys(keys, shift, out)])


@kernel
def _to_sort_keys(rows: Rows, numbers: Ints, shift: int, keys: Indices) -> int:
    """Pack each kept value with its row's number into one key. Return the number of keys."""
    size = 0
    for row in range(len(rows.offsets) - 1):
        for at in range(rows.offsets[row], rows.offsets[row + 1]):
            number = numbers[rows.values[at]]
            keys[size] = row << shift | number
            size += number >= 0
    return size


@kernel
def _from_sort_keys(keys: Indices, shift: int, out: Rows) -> int:
    """Unpack sorted keys into rows, skipping repeats. Return the number of values."""
    size, previous = 0, -1
    for key in keys:
        out.values[size] = key & ~(-1 << shift)
        size, previous = size + (key != previous), key
        out.offsets[(key >> shift) + 1] = size
    for row in range(1, len(out.offsets)):  # an empty row ends where the one before it does
        out.offsets[row] = max(out.offsets[row], out.offsets[row - 1])
    return size


def take(values: NDArray[Any], indices: Indices, dtype: DTypeLike | None = None) -> NDArray[Any]:
    """Return `values[indices]`, without NumPy's bounds checks and int64 copy of the indices."""
    out = np.empty(len(indices), dtype or values.dtype)
    _take(values, indices, out)
    return out


@kernel
def _take(values: NDArray[Any], indices: Indices, out: NDArray[Any]) -> None:
    for at in range(len(indices)):
        out[at] = values[indices[at]]


@kernel
def sum_at(values: Indices, indices: Ints) -> int:
    """Return `values[indices].sum()`, without making the temporary array."""
    result = 0
    for index in indices:
        result += values[index]
    return result


def as_masks(rows: Rows, bits: Longs) -> Longs:
    """Return a bit mask for each row: the union of `bits[value]` over its values."""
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
    """Return a row for each mask, with the positions of its set bits. No mask may be negative."""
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

"""Kernels over ragged rows."""

from __future__ import annotations

import numpy as np

from ruletide.kernels.bits import scramble
from ruletide.kernels.jit import kernel
from ruletide.model.arrays import Ints, Longs, Rows


def transpose(rows: Rows, n_columns: int, order: Ints | None = None) -> Rows:
    """For each value below `n_columns`, the rows that hold it: ascending, and each only once.

    With `order`, only those rows are read, and they are numbered by their place in it. So
    transposing twice sorts, filters and renumbers every row, in linear time.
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


def merge_equal(rows: Rows, weights: Longs) -> tuple[Rows, Longs]:
    """The distinct rows, each with the sum of its copies' weights."""
    first = np.full(1 << (2 * rows.n).bit_length(), -1, np.int32)
    merged = np.zeros_like(weights)
    _weigh_first_copies(rows, weights, first, merged)
    kept = np.flatnonzero(merged)
    return rows.take(kept), merged[kept]


@kernel
def _weigh_first_copies(rows: Rows, weights: Longs, first: Ints, merged: Longs) -> None:
    offsets, values = rows
    for row in range(len(weights)):
        start, size = offsets[row], offsets[row + 1] - offsets[row]
        bucket = 0
        for at in range(start, start + size):
            bucket ^= scramble(values[at] + 1)
        while True:
            bucket = (bucket + 1) & (len(first) - 1)
            if first[bucket] < 0:
                first[bucket] = row
            other = first[bucket]
            same = offsets[other + 1] - offsets[other] == size
            for at in range(size if same else 0):
                same &= values[start + at] == values[offsets[other] + at]
            if same:
                merged[other] += weights[row]
                break

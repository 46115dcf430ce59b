"""Array type aliases, ragged rows, and small array helpers that all layers use."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain, pairwise
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Bools: TypeAlias = NDArray[np.bool_]
Bytes: TypeAlias = NDArray[np.uint8]
Ints: TypeAlias = NDArray[np.int32]
Longs: TypeAlias = NDArray[np.int64]
Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.signedinteger[Any]]

A = TypeVar("A", bound=NDArray[Any])


class Rows(NamedTuple):
    """Ragged rows of ints: row `i` is `values[offsets[i]:offsets[i + 1]]`.

    Its methods raise only NumPy's own errors, such as `IndexError` for a row that does not exist.

    >>> import ruletide
    >>> rows = ruletide.Rows.of([[4, 7], [], [5]])
    >>> rows.n, rows.lengths.tolist(), rows.row(0).tolist()
    (3, [2, 0, 1], [4, 7])
    """

    offsets: Longs
    values: Ints

    @staticmethod
    def of(rows: Sequence[Sequence[int]]) -> Rows:
        """Make rows from sequences of ints."""
        values = np.fromiter(chain.from_iterable(rows), np.int32)
        return Rows(offsets_of(np.fromiter(map(len, rows), np.int64)), values)

    @staticmethod
    def concatenate(parts: Sequence[Rows]) -> Rows:
        """Return the rows of all the parts, in order. A single part is not copied."""
        if len(parts) <= 1:
            return parts[0] if parts else Rows.of([])
        lengths = np.concatenate([part.lengths for part in parts])
        return Rows(offsets_of(lengths), np.concatenate([part.values for part in parts]))

    @staticmethod
    def gather(values: Ints, starts: Indices, lengths: Indices) -> Rows:
        """Make rows in which row `i` is the `lengths[i]` values from `values[starts[i]]` on."""
        offsets = offsets_of(lengths)
        cells = np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])
        return Rows(offsets, values.take(cells))

    @property
    def n(self) -> int:
        """The number of rows."""
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Longs:
        """The number of values in each row."""
        return self.offsets[1:] - self.offsets[:-1]

    def row(self, index: int) -> Ints:
        """Return the values of one row, without copying them."""
        return self.values[self.offsets[index] : self.offsets[index + 1]]

    def between(self, start: int, stop: int) -> Rows:
        """Return the rows from `start` up to `stop`, without copying their values."""
        offsets = self.offsets[start : stop + 1]
        return Rows(offsets - offsets[0], self.values[offsets[0] : offsets[-1]])

    def take(self, indices: Indices) -> Rows:
        """Return the rows at `indices`, in that order."""
        starts = self.offsets[indices]
        return Rows.gather(self.values, starts, self.offsets[indices + 1] - starts)

    def containing(self, value: int) -> Bools:
        """Return whether each row holds `value`."""
        holds = np.zeros(self.n, np.bool_)
        holds[self.offsets.searchsorted(np.flatnonzero(self.values == value), "right") - 1] = True
        return holds

    def sums(self, numbers: NDArray[Any]) -> Longs:
        """Return each row's sum of `numbers[value]`, where `numbers` are ints or bools."""
        return np.diff(offsets_of(numbers.take(self.values))[self.offsets])

    def renumber(self, numbers: Ints) -> Rows:
        """Return the rows with each value replaced by `numbers[value]`."""
        return Rows(self.offsets, numbers.take(self.values))

    def decode(self, labels: Sequence[Any]) -> list[tuple[Any, ...]]:
        """Return the rows as tuples, with each value replaced by `labels[value]`."""
        flat = tuple(map(labels.__getitem__, self.values.tolist()))
        return [flat[start:stop] for start, stop in pairwise(self.offsets.tolist())]


def offsets_of(lengths: NDArray[Any]) -> Longs:
    """Return the offsets of rows with these lengths: 0, and then the running totals."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def positions_of(items: Indices, size: int) -> Ints:
    """Return, for each number below `size`, its position in `items`, or -1 if it is not there."""
    positions = np.full(size, -1, np.int32)
    positions[items] = np.arange(len(items), dtype=np.int32)
    return positions


def with_capacity(array: A, size: int, fill: object = 0) -> A:
    """Return `array` if it has `size` rows, or else a longer copy that is padded with `fill`.

    It grows by at least a quarter, which keeps copies rare and wastes little memory.
    """
    if len(array) >= size:
        return array
    grown = np.zeros((max(size, len(array) * 5 // 4), *array.shape[1:]), array.dtype)
    grown[: len(array)] = array
    if fill != 0:
        grown[len(array) :] = fill
    return grown  # type: ignore[return-value]


def read_only(array: A) -> A:
    """Return a view of `array` that can't be written to."""
    view = array.view()
    view.setflags(write=False)
    return view

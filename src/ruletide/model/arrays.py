"""The array types that the layers pass around."""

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
    """Ragged rows of ints: row `i` is `values[offsets[i]:offsets[i + 1]]`."""

    offsets: Longs
    values: Ints

    @staticmethod
    def of(rows: Sequence[Sequence[int]]) -> Rows:
        values = np.fromiter(chain.from_iterable(rows), np.int32)
        return Rows(offsets_of(np.fromiter(map(len, rows), np.int64)), values)

    @staticmethod
    def concatenate(parts: Sequence[Rows]) -> Rows:
        if len(parts) <= 1:
            return parts[0] if parts else Rows.of([])
        lengths = np.concatenate([part.lengths for part in parts])
        return Rows(offsets_of(lengths), np.concatenate([part.values for part in parts]))

    @staticmethod
    def gather(values: Ints, starts: Indices, lengths: Indices) -> Rows:
        offsets = offsets_of(lengths)
        cells = np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])
        return Rows(offsets, values.take(cells))

    @property
    def n(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Longs:
        return self.offsets[1:] - self.offsets[:-1]

    def row(self, index: int) -> Ints:
        return self.values[self.offsets[index] : self.offsets[index + 1]]

    def between(self, start: int, stop: int) -> Rows:
        """Consecutive rows, sharing these values."""
        offsets = self.offsets[start : stop + 1]
        return Rows(offsets - offsets[0], self.values[offsets[0] : offsets[-1]])

    def take(self, indices: Indices) -> Rows:
        starts = self.offsets[indices]
        return Rows.gather(self.values, starts, self.offsets[indices + 1] - starts)

    def containing(self, value: int) -> Bools:
        holds = np.zeros(self.n, np.bool_)
        holds[self.offsets.searchsorted(np.flatnonzero(self.values == value), "right") - 1] = True
        return holds

    def sums(self, numbers: NDArray[Any]) -> Longs:
        """For each row, the sum of its values' entries in `numbers`, which are ints or bools."""
        return np.diff(offsets_of(numbers.take(self.values))[self.offsets])

    def renumber(self, numbers: Ints) -> Rows:
        """Each value replaced by its entry in `numbers`."""
        return Rows(self.offsets, numbers.take(self.values))

    def decode(self, labels: Sequence[Any]) -> list[tuple[Any, ...]]:
        """The rows as tuples of the labels that their values stand for."""
        flat = tuple(map(labels.__getitem__, self.values.tolist()))
        return [flat[start:stop] for start, stop in pairwise(self.offsets.tolist())]


def offsets_of(lengths: NDArray[Any]) -> Longs:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def places_of(items: Indices, size: int) -> Ints:
    """For each number below `size`, its place in `items`, or -1."""
    places = np.full(size, -1, np.int32)
    places[items] = np.arange(len(items), dtype=np.int32)
    return places


def with_room(array: A, size: int, fill: object = 0) -> A:
    """`array`, or a copy with at least `size` rows. It grows by a quarter, to waste little."""
    if len(array) >= size:
        return array
    grown = np.zeros((max(size, len(array) * 5 // 4), *array.shape[1:]), array.dtype)
    grown[: len(array)] = array
    if fill != 0:
        grown[len(array) :] = fill
    return grown  # type: ignore[return-value]


def read_only(array: A) -> A:
    view = array.view()
    view.setflags(write=False)
    return view

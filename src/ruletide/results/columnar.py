"""The base of a snapshot's tables: a sequence of records that exporters read as columns."""

from __future__ import annotations

import operator
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from ruletide.model.arrays import Indices, Rows
from ruletide.model.event import Item
from ruletide.model.tuning import tuning

T = TypeVar("T")


class ItemsetColumn(NamedTuple):
    """A column that has an itemset in each row, as a key such as a trie's node."""

    labels: tuple[Item, ...]
    keys: Indices
    look_up: Callable[[Indices], Rows]  #: gives some keys' items, as indices into `labels`

    def rows(self) -> Rows:
        return self.look_up(self.keys)

    def distinct(self) -> tuple[Rows, Indices]:
        """Return the distinct itemsets, and each row's index among them."""
        keys, which = np.unique(self.keys, return_inverse=True)
        return self.look_up(keys), which

    def tolist(self) -> list[tuple[Item, ...]]:
        """Return each row's items. Equal itemsets share one tuple."""
        rows, which = self.distinct()
        return list(map(rows.decode(self.labels).__getitem__, which.tolist()))


#: An array of strings holds any text, and one of objects only plain words. Masked cells are null.
ColumnArrays = dict[str, NDArray[Any] | ItemsetColumn]


class ColumnarList(Sequence[T]):
    """An immutable sequence of records that are stored in columns.

    An index gives one record, and raises `IndexError` if it is out of range. A slice gives a list.
    It equals any sequence of equal records.
    """

    @abstractmethod
    def arrays(self, rows: slice | Indices = slice(None)) -> ColumnArrays:
        """Return the given rows as an array, or an `ItemsetColumn`, for each field."""

    @abstractmethod
    def read(self, rows: slice) -> list[T]:
        """Return the given rows as records."""

    def lists(self, rows: slice | Indices) -> dict[str, list[Any]]:
        """Return the given rows as a list of Python values for each field."""
        return {name: column.tolist() for name, column in self.arrays(rows).items()}

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> list[T]: ...
    def __getitem__(self, index: int | slice) -> T | list[T]:
        if isinstance(index, slice):
            return self.read(index)
        row = range(len(self))[operator.index(index)]
        return self.read(slice(row, row + 1))[0]

    def __iter__(self) -> Iterator[T]:
        for rows in self.chunks():
            yield from self.read(rows)

    def __reversed__(self) -> Iterator[T]:
        for rows in reversed(self.chunks()):
            yield from reversed(self.read(rows))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Sequence):
            return NotImplemented
        pairs = zip(self, other, strict=True)  # reprs are compared too, so that NaN equals NaN
        return len(self) == len(other) and all(a == b or repr(a) == repr(b) for a, b in pairs)

    def __repr__(self) -> str:
        return f"<{len(self):,} {type(self).__name__.removesuffix('List').lower()}s>"

    def chunks(self) -> list[slice]:
        """Return slices that cover the rows, each small enough to convert at once."""
        size = tuning.export_chunk_rows
        return [slice(start, start + size) for start in range(0, len(self), size)]

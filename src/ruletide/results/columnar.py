"""The base of a snapshot's tables: a sequence of records that exporters read as columns."""

from __future__ import annotations

import html
import reprlib
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self, SupportsIndex, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ruletide.model.arrays import Indices, Rows
from ruletide.model.event import Item
from ruletide.model.tuning import tuning

if TYPE_CHECKING:
    from rich.console import Group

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

    An index gives one record. A slice, a mask or an array of indices gives a table of the same
    kind. Raises `IndexError` if an index is out of range, or a mask has another length.
    It prints as a table, and equals any sequence of equal records.
    """

    @abstractmethod
    def arrays(self, rows: slice | Indices = slice(None)) -> ColumnArrays:
        """Return the given rows as an array, or an `ItemsetColumn`, for each field."""

    @abstractmethod
    def read(self, rows: slice) -> list[T]:
        """Return the given rows as records."""

    @abstractmethod
    def take(self, rows: slice | Indices) -> Self:
        """Return a table of the rows in a slice, or in an array of indices."""

    @abstractmethod
    def __rich__(self) -> Group: ...

    def lists(self, rows: slice | Indices) -> dict[str, list[Any]]:
        """Return the given rows as a list of Python values for each field."""
        return {name: column.tolist() for name, column in self.arrays(rows).items()}

    @overload
    def __getitem__(self, index: int | np.integer[Any]) -> T: ...
    @overload
    def __getitem__(self, index: slice | ArrayLike) -> Self: ...
    def __getitem__(self, index: Any) -> T | Self:
        if isinstance(index, slice):  # kernels take only arrays with no gaps
            return self.take(index if index.step is None else np.arange(len(self))[index])
        if isinstance(index, SupportsIndex) and not getattr(index, "ndim", 0):
            row = range(len(self))[index]
            return self.read(slice(row, row + 1))[0]
        return self.take(_chosen_rows(index, len(self)))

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

    def __str__(self) -> str:
        from ruletide.results.text_table import as_text  # here, since it loads rich

        return as_text(self.__rich__())

    def _repr_html_(self) -> str:
        from ruletide.results.text_table import as_html

        return as_html(self.__rich__()) if self else f"<p>{html.escape(repr(self))}</p>"

    def chunks(self) -> list[slice]:
        """Return slices that cover the rows, each small enough to convert at once."""
        size = tuning.export_chunk_rows
        return [slice(start, start + size) for start in range(0, len(self), size)]


def _chosen_rows(index: Any, n_rows: int) -> Indices:
    """Return the rows that a mask or some indices choose."""
    chosen = np.asarray(index)
    if chosen.ndim != 1 or (chosen.size and chosen.dtype.kind not in "biu"):
        raise TypeError(
            "rows are chosen by an index, a slice, a mask of booleans with none missing, or an "
            f"array of indices, not by {reprlib.repr(index)}"
        )
    if chosen.dtype.kind != "b":
        return np.arange(n_rows)[chosen.astype(np.intp)]
    if len(chosen) != n_rows:
        raise IndexError(f"the mask has {len(chosen):,} values, and there are {n_rows:,} rows")
    if hasattr(index, "sort_index") and np.array_equal(index.sort_index().index, range(n_rows)):
        chosen = np.asarray(index.sort_index())  # a sorted pandas frame keeps the rows' numbers
    return np.flatnonzero(chosen)

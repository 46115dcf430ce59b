"""The base of the short tables that are kept as records: findings and stories."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from copy import copy
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np

from ruletide.model.arrays import Indices, Rows
from ruletide.model.event import Item
from ruletide.results.columnar import ColumnarList, ColumnArrays, ItemsetColumn
from ruletide.results.exports import Exports

T = TypeVar("T")


class ColumnType(NamedTuple):
    """The type of a column's values, which is `tuple` for items, and whether one may be None."""

    type: type
    is_nullable: bool = False


class RecordList(ColumnarList[T], Exports):
    """An immutable sequence of records, which prints and exports as a table."""

    _COLUMNS: ClassVar[Mapping[str, ColumnType]]

    def __init__(self, records: Iterable[T] = (), /) -> None:
        self._records = tuple(records)

    @abstractmethod
    def _cells(self, record: T) -> Mapping[str, Any]:
        """Return a record's value for each of `_COLUMNS`."""

    def __len__(self) -> int:
        return len(self._records)

    def read(self, rows: slice) -> list[T]:
        return list(self._records[rows])

    def take(self, rows: slice | Indices) -> Self:
        taken = copy(self)
        taken._records = tuple(self._records[row] for row in np.arange(len(self))[rows].tolist())
        return taken

    @cached_property
    def _label_ids(self) -> dict[Item, int]:
        """A number for each item of any row, so that all chunks share their labels."""
        sides = [name for name, column in self._COLUMNS.items() if column.type is tuple]
        items = (
            item for each in map(self._cells, self._records) for n in sides for item in each[n]
        )
        return {label: at for at, label in enumerate(dict.fromkeys(items))}

    def arrays(self, rows: slice | Indices = slice(None)) -> ColumnArrays:
        chosen, ids = list(map(self._cells, self.take(rows)._records)), self._label_ids
        arrays: ColumnArrays = {}
        for name, (dtype, is_nullable) in self._COLUMNS.items():
            values = [each[name] for each in chosen]
            if dtype is tuple:
                sets = Rows.of([[ids[item] for item in each] for each in values])
                arrays[name] = ItemsetColumn(tuple(ids), np.arange(sets.n), sets.take)
            elif is_nullable:
                mask = np.array([value is None for value in values], np.bool_)
                arrays[name] = np.ma.array([value or dtype() for value in values], dtype, mask=mask)
            else:
                arrays[name] = np.array(values, dtype)
        return arrays

"""The records of a miner's state. A change to these classes is a change to the format.

Arrays are little-endian bytes, and times are microseconds since 1970.
"""

from __future__ import annotations

from typing import Any, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from ruletide.engine.tree.dictionary import Dictionary
from ruletide.model.arrays import Rows, offsets_of, positions_of
from ruletide.model.event import Item
from ruletide.windows.basket_columns import BasketColumns
from ruletide.windows.basket_records import BasketRecord
from ruletide.windows.id_index import Name
from ruletide.windows.value_store import narrowed

#: A stored basket's flags: it is counted or waiting, is in no snapshot yet, is new since the last
#: comparison, is dated after the next boundary, or has details.
HELD, UNEMITTED, ADDED, WAITING, DETAILED = 1, 2, 4, 8, 16
#: Whose state it is: one process's, or a part of a cluster's.
Role = Literal["alone", "coordinator", "shard"]


class StateHeader(msgspec.Struct, kw_only=True):
    """A miner's options and position. A state has one, as the record of kind `miner`."""

    window: dict[str, Any]
    options: dict[str, Any]
    fdr: float | None
    changes: bool
    operator: dict[str, int] = msgspec.field(name="ledger")
    stats: dict[str, int]
    compared_with: int  # the sequence of the snapshot that changes are measured from, or 0
    n_segments: int
    role: Role = "alone"
    clocks: dict[str, list[int]] = {}  # the fields of each `StreamClock`
    recent_sales: list[BasketRecord] = []
    recent: int | str | None = None


class StoredItems(msgspec.Struct):
    """The items of some baskets, with their labels.

    Records of kind `went` hold the baskets that have left the window since the last comparison.
    """

    labels: list[Item]
    lengths: bytes  # int32
    codes: bytes  # indices into `labels`: uint16 if those can hold them, else int32

    @staticmethod
    def of(baskets: Rows, dictionary: Dictionary) -> StoredItems:
        used = np.zeros(dictionary.capacity, np.bool_)
        used[baskets.values] = True
        ids = np.flatnonzero(used).astype(np.int32)
        codes = positions_of(ids, len(used)).astype(_code_type(len(ids))).take(baskets.values)
        lengths = baskets.lengths.astype("<i4")
        return StoredItems(dictionary.labels(ids), lengths.tobytes(), codes.tobytes())

    def rows(self, dictionary: Dictionary) -> Rows:
        codes = np.frombuffer(self.codes, _code_type(len(self.labels)))
        ids = dictionary.ids(self.labels, learn=True)
        return Rows(offsets_of(np.frombuffer(self.lengths, "<i4")), ids.take(codes))


class StoredNumbers(msgspec.Struct, array_like=True):
    """An array, in the narrowest type that holds its numbers exactly."""

    dtype: Literal["|i1", "<i2", "<i4", "<i8", "<f8"]
    data: bytes

    @staticmethod
    def of(numbers: NDArray[Any] | None, default: int) -> StoredNumbers | None:
        """Return None if there are no numbers, or all of them are the default."""
        if numbers is None or (numbers == default).all():
            return None
        narrow = narrowed(numbers)
        dtype: Any = narrow.dtype.newbyteorder("<").str
        return StoredNumbers(dtype, narrow.astype(dtype, copy=False).tobytes())

    def array(self, dtype: type) -> NDArray[Any]:
        return np.frombuffer(self.data, self.dtype).astype(dtype)


class Segment(msgspec.Struct, kw_only=True, omit_defaults=True):
    """The baskets that were added or changed between two checkpoints, of kind `baskets`.

    A basket replaces any earlier one in its slot. One that is neither `HELD` nor `DETAILED` only
    deletes it.
    """

    slots: bytes = msgspec.field(name="numbers")  # int32
    flags: bytes
    keys: bytes  # int64: a time, or a position in the stream
    times: bytes  # int64
    ids: list[Name | None]
    items: StoredItems
    n_emitted: int  # UNEMITTED is valid only while the operator has this count
    compared_with: int  # ADDED is valid only while the header has this value
    amounts: StoredNumbers | None = None  # for each of the items' codes
    quantities: StoredNumbers | None = None  # likewise
    customers: StoredNumbers | None = None  # for each basket
    details: dict[int, bytes] = {}  # by row, as `BasketLines`

    def baskets(self, dictionary: Dictionary) -> BasketColumns:
        is_held = np.frombuffer(self.flags, np.uint8) & HELD > 0
        return BasketColumns(
            self.items.rows(dictionary),
            self.amounts.array(np.int64) if self.amounts else None,
            self.quantities.array(np.float64) if self.quantities else None,
            self.customers.array(np.int64) if self.customers else None,
            None if is_held.all() else is_held,
            self.details,
            has_ids=True,
        )


def _code_type(n_labels: int) -> str:
    return "<u2" if n_labels <= 1 << 16 else "<i4"

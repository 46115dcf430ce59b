"""For the incremental algorithm: the window's baskets by item, and the count of every pair."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ruletide.kernels.jit import kernel, step
from ruletide.model.arrays import Bools, Ints, Longs, Rows, with_room
from ruletide.protocols.view import Delta, Live

#: An item that is not tracked marks its baskets in two rows that it shares with others, chosen
#: by its id modulo these. That finds its baskets, and few more, if it ever turns frequent.
_FIRST, _SECOND = 127, 131


class Unfit(Exception):
    """The carried counts can't serve a query, or would take more memory than they are worth."""


class _Arrays(NamedTuple):
    row: Ints  # for each id, or -1
    bitmaps: Longs  # for each row, a bit for each slot
    shared: Longs
    pairs: Ints  # a triangle: see `pair_cell`
    crossed: Bools  # the rows in which a pair may have reached the floor
    stack: Ints


class ItemIndex:
    """Tracks some items, each in a row. It uses at most `max_bytes`."""

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self.ids = np.empty(0, np.int32)  # of each row, or -1 if it is free
        self.arrays = _Arrays(
            row=np.empty(0, np.int32),
            bitmaps=np.zeros((0, 0), np.int64),
            shared=np.zeros((_FIRST + _SECOND, 0), np.int64),
            pairs=np.zeros(0, np.int32),
            crossed=np.zeros(0, np.bool_),
            stack=np.empty(0, np.int32),
        )

    def reserve_ids(self, n_ids: int) -> None:
        self.arrays = self.arrays._replace(row=with_room(self.arrays.row, n_ids, -1))

    def apply(self, delta: Delta, floor: int) -> None:
        self._reserve(len(self.ids), int(delta.slots.max(initial=0)) + 1)
        every_row = np.ones(len(self.ids), np.bool_)
        _apply(self.arrays, delta.sign, delta.slots, delta.baskets, every_row, floor)

    def track(self, ids: Ints, live: Live, floor: int) -> Ints:
        """Give rows to more items, and fill them in from the window. Returns the rows."""
        slots = self._slots_of(ids) if self.arrays.shared.size else live.slots()
        n_rows = np.count_nonzero(self.ids >= 0) + len(ids)
        self._reserve(int(n_rows), int(slots.max(initial=0)) + 1)
        rows = np.flatnonzero(self.ids < 0)[: len(ids)].astype(np.int32)
        self.ids[rows], self.arrays.row[ids] = ids, rows
        new = np.zeros(len(self.ids), np.bool_)
        new[rows] = True
        for start in range(0, len(slots), 1 << 16):
            some = slots[start : start + (1 << 16)]
            _apply(self.arrays, 1, some, live.read(some), new, floor)
        return rows

    def untrack(self, rows: Longs) -> None:
        arrays, everyone = self.arrays, np.arange(len(self.ids))
        for row, item in zip(rows.tolist(), self.ids[rows].tolist(), strict=True):
            arrays.shared[[item % _FIRST, _FIRST + item % _SECOND]] |= arrays.bitmaps[row]
            low, high = everyone[:row], everyone[row + 1 :]
            arrays.pairs[row * (row - 1) // 2 + low] = 0
            arrays.pairs[high * (high - 1) // 2 + row] = 0
        arrays.bitmaps[rows] = 0
        arrays.row[self.ids[rows]] = self.ids[rows] = -1

    def _slots_of(self, ids: Ints) -> Ints:
        """The slots of all baskets that hold one of these untracked items, and of a few others."""
        shared, bits = self.arrays.shared, np.zeros(self.arrays.shared.shape[1], np.int64)
        for item in ids.tolist():
            bits |= shared[item % _FIRST] & shared[_FIRST + item % _SECOND]
        flags = np.unpackbits(bits.view(np.uint8), bitorder="little").view(np.bool_)
        return np.flatnonzero(flags).astype(np.int32)

    def _reserve(self, n_rows: int, n_slots: int) -> None:
        arrays = self.arrays
        had_rows, had_words = arrays.bitmaps.shape
        if n_rows <= had_rows and n_slots <= 64 * had_words:
            return
        n_rows = had_rows if n_rows <= had_rows else n_rows * 9 // 8 + 16
        n_words = had_words if n_slots <= 64 * had_words else n_slots * 9 // 8 // 64 + 1
        if 8 * n_rows * n_words + 2 * n_rows**2 > self.max_bytes:
            raise Unfit
        self.ids = np.pad(self.ids, (0, n_rows - had_rows), constant_values=-1)
        bitmaps = np.zeros((n_rows, n_words), np.int64)
        bitmaps[:had_rows, :had_words] = arrays.bitmaps
        self.arrays = arrays._replace(
            bitmaps=bitmaps,
            shared=np.pad(arrays.shared, ((0, 0), (0, n_words - had_words))),
            pairs=with_room(arrays.pairs, n_rows * (n_rows - 1) // 2),
            crossed=np.pad(arrays.crossed, (0, n_rows - had_rows)),
            stack=np.empty(n_rows, np.int32),
        )


@step
def pair_cell(high: int, low: int) -> int:
    return (high * (high - 1) >> 1) + low


@step
def _put_bit(bitmaps: Longs, row: int, slot: int, sign: int) -> None:
    bit = 1 << (slot & 63)
    word = bitmaps[row, slot >> 6]
    bitmaps[row, slot >> 6] = word | bit if sign > 0 else word & ~bit


@kernel
def _apply(index: _Arrays, sign: int, slots: Ints, baskets: Rows, new: Bools, floor: int) -> None:
    """Add or take out baskets, in the `new` rows' bitmaps and in the pairs that hold one."""
    rows = index.stack
    for basket in range(len(slots)):
        slot, n_rows, n_new = slots[basket], 0, 0
        for at in range(baskets.offsets[basket], baskets.offsets[basket + 1]):
            item = baskets.values[at]
            row = index.row[item]
            if row < 0 or sign < 0:  # it may have come while it was not tracked
                _put_bit(index.shared, item % _FIRST, slot, sign)
                _put_bit(index.shared, _FIRST + item % _SECOND, slot, sign)
            if row >= 0:
                rows[n_rows] = row
                if new[row]:
                    _put_bit(index.bitmaps, row, slot, sign)
                    rows[n_rows], rows[n_new] = rows[n_new], row
                    n_new += 1
                n_rows += 1
        for first in range(n_new):
            for second in range(first + 1, n_rows):
                high = max(rows[first], rows[second])
                cell = pair_cell(high, min(rows[first], rows[second]))
                index.pairs[cell] += sign
                if index.pairs[cell] == floor:
                    index.crossed[high] = True

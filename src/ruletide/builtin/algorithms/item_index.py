"""For the incremental algorithm: the window's baskets by item, and the count of every pair."""

from __future__ import annotations

from typing import NamedTuple, cast

import numpy as np

from ruletide.engine.kernels.jit import inline_kernel, kernel
from ruletide.engine.kernels.rows import renumber, sorted_rows
from ruletide.hooks.view import Delta, Live
from ruletide.model.arrays import A, Bools, Ints, Longs, Rows, with_room
from ruletide.model.tuning import tuning

MAX_ROWS = 1 << 15
#: An item that is not tracked marks its baskets in two rows that it shares with others, which is
#: enough to find them, and few more, if it turns frequent. A small window can afford more.
_SHARED_ROWS = (64, 1024)


class StateTooLarge(Exception):
    """The carried counts can't serve a query, or would take more memory than they are worth."""


class Arrays(NamedTuple):
    row: Ints  # for each id, or -1
    bitmaps: Longs  # for each row, a bit for each slot
    shared: Longs
    partners: Longs  # a matrix of bits: the pairs that the caller already follows
    pairs: Ints  # a triangle: see `pair_cell`
    crossed: Bools  # the rows in which a pair may have reached the floor


class ItemIndex:
    """Tracks some items, each in a row. It uses at most `max_bytes`."""

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self.ids = np.empty(0, np.int32)  # of each row, or -1 if it is free
        self.arrays = Arrays(
            row=np.empty(0, np.int32),
            bitmaps=np.zeros((0, 0), np.int64),
            shared=np.zeros((2, 0, 0), np.int64),
            partners=np.zeros((0, 0), np.int64),
            pairs=np.zeros(0, np.int32),
            crossed=np.zeros(0, np.bool_),
        )

    def reserve_ids(self, n_ids: int) -> None:
        if n_ids > len(self.arrays.row):
            self.arrays = self.arrays._replace(row=with_room(self.arrays.row, n_ids, -1))

    def reserve_slots(self, n_slots: int) -> None:
        self._reserve(0, n_slots)

    def mark(self, deltas: list[Delta]) -> None:
        for delta in deltas:
            _mark(self.arrays, delta)

    def count_pairs(self, baskets: Rows, signs: Longs, floor: int) -> None:
        _count_pairs(
            self.arrays, sorted_rows(baskets, self.arrays.row, len(self.ids)), signs, floor
        )

    def track(self, ids: Ints, live: Live, floor: int) -> Ints:
        """Give rows to more items, and fill them in from the window. Returns the rows."""
        is_first = not self.arrays.shared.size
        slots = live.slots() if is_first else self._slots_of(ids)
        self._reserve(len(ids), int(slots.max(initial=0)) + 1)
        rows = (self.ids < 0).nonzero()[0][: len(ids)].astype(np.int32)
        self.ids[rows], self.arrays.row[ids] = ids, rows
        is_new = np.zeros(len(self.ids), np.bool_)
        is_new[rows] = True
        for start in range(0, len(slots), 1 << 16):
            some = slots[start : start + (1 << 16)]
            baskets = live.read(some)
            if is_first:
                self.mark([Delta(1, some, baskets)])
            _fill(self.arrays, some, renumber(baskets, self.arrays.row), is_new, floor)
        return rows

    def untrack(self, rows: Longs) -> None:
        _clear_rows(self.arrays, rows, self.ids, int(np.flatnonzero(self.ids >= 0).max(initial=0)))
        self.arrays.row[self.ids[rows]] = -1
        self.ids[rows] = -1

    def _slots_of(self, ids: Ints) -> Ints:
        """The slots of all baskets that hold one of these untracked items, and of a few others."""
        shared, bits = self.arrays.shared, np.zeros(self.arrays.shared.shape[2], np.int64)
        for item in ids.tolist():
            first, second = _shared_rows(shared.shape[1], item)
            bits |= shared[0, first] & shared[1, second]
        flags = np.unpackbits(bits.view(np.uint8), bitorder="little").view(np.bool_)
        return np.flatnonzero(flags).astype(np.int32)

    def _reserve(self, n_more_rows: int, n_slots: int) -> None:
        arrays, n_rows = self.arrays, int(np.count_nonzero(self.ids >= 0)) + n_more_rows
        had_rows, had_words = arrays.bitmaps.shape
        if n_rows <= had_rows and n_slots <= 64 * had_words:
            return
        n_words = (
            had_words if n_slots <= 64 * had_words else max(n_slots // 64 + 1, had_words * 5 // 4)
        )
        if 8 * n_rows * n_words + 2 * n_rows**2 > self.max_bytes or n_rows > MAX_ROWS // 2:
            raise StateTooLarge
        # Rows that are never written take no memory, and growing is slow, so leave plenty.
        n_rows = had_rows if n_rows <= had_rows else n_rows * 3 // 2 + 16
        bitmaps = arrays.bitmaps[: np.flatnonzero(self.ids >= 0).max(initial=-1) + 1]
        self.ids = np.pad(self.ids, (0, n_rows - had_rows), constant_values=-1)
        self.arrays = arrays._replace(
            bitmaps=_enlarged(bitmaps, n_rows, n_words),
            shared=_widened(arrays.shared, n_words),
            pairs=_enlarged(arrays.pairs, n_rows * (n_rows - 1) // 2),
            partners=_enlarged(arrays.partners, n_rows, (n_rows + 63) // 64),
            crossed=_enlarged(arrays.crossed, n_rows),
        )


def _enlarged(array: A, *shape: int) -> A:
    if array.shape == shape:
        return array
    larger = np.zeros(shape, array.dtype)
    larger[tuple(map(slice, array.shape))] = array
    return cast(A, larger)


def _widened(shared: Longs, n_words: int) -> Longs:
    """The wider the shared rows, the fewer: those whose numbers end alike are merged."""
    n_shared = int(
        np.clip(1 << (tuning.shared_bitmap_words // 2 // n_words).bit_length(), *_SHARED_ROWS)
    )
    if shared.shape[1] > n_shared:
        shared = np.bitwise_or.reduce(shared.reshape(2, -1, n_shared, shared.shape[2]), axis=1)
    return _enlarged(shared, 2, n_shared, n_words)


def _shared_rows(n_shared: int, item: int) -> tuple[int, int]:
    """Any two ids below 64 times `n_shared`, a power of two, differ in one of them."""
    return item & (n_shared - 1), ((item >> 6) * 5 + item * 3) & (n_shared - 1)


_shared_rows_step = inline_kernel(_shared_rows)


@inline_kernel
def are_partners(index: Arrays, row: int, other: int) -> bool:
    return bool(index.partners[row, other >> 6] >> (other & 63) & 1)


@inline_kernel
def pair_cell(high: int, low: int) -> int:
    return (high * (high - 1) >> 1) + low


@inline_kernel
def _put_bit(bitmaps: Longs, row: int, slot: int, sign: int) -> None:
    bit = 1 << (slot & 63)
    word = bitmaps[row, slot >> 6]
    bitmaps[row, slot >> 6] = word | bit if sign > 0 else word & ~bit


@kernel
def _clear_rows(index: Arrays, rows: Longs, ids: Ints, last_row: int) -> None:
    for row in rows:
        first, second = _shared_rows_step(index.shared.shape[1], ids[row])
        for word in range(index.bitmaps.shape[1]):
            index.shared[0, first, word] |= index.bitmaps[row, word]
            index.shared[1, second, word] |= index.bitmaps[row, word]
            index.bitmaps[row, word] = 0
        for other in range(last_row + 1):
            if other != row:
                index.pairs[pair_cell(max(row, other), min(row, other))] = 0


@kernel
def _mark(index: Arrays, delta: Delta) -> None:
    sign, slots, (offsets, items) = delta
    for basket in range(len(slots)):
        for at in range(offsets[basket], offsets[basket + 1]):
            row = index.row[items[at]]
            if row >= 0:
                _put_bit(index.bitmaps, row, slots[basket], sign)
            if row < 0 or sign < 0:  # it may have come while it was not tracked
                first, second = _shared_rows_step(index.shared.shape[1], items[at])
                _put_bit(index.shared[0], first, slots[basket], sign)
                _put_bit(index.shared[1], second, slots[basket], sign)


@inline_kernel
def _count_pair(index: Arrays, high: int, low: int, sign: int, floor: int) -> None:
    count = index.pairs[pair_cell(high, low)] + sign
    index.pairs[pair_cell(high, low)] = count
    if count == floor and not are_partners(index, high, low):
        index.crossed[high] = True


@kernel
def _count_pairs(index: Arrays, baskets: Rows, signs: Longs, floor: int) -> None:
    offsets, rows = baskets
    for basket in range(len(signs)):
        start, sign = offsets[basket], signs[basket]
        for last in range(start + 1, offsets[basket + 1]):
            high = rows[last]
            for at in range(start, last):
                _count_pair(index, high, rows[at], sign, floor)


@kernel
def _fill(index: Arrays, slots: Ints, baskets: Rows, is_new: Bools, floor: int) -> None:
    """Fill in the new rows' bitmaps, and the pairs that hold one."""
    offsets, rows = baskets
    for basket in range(len(slots)):
        start, stop = offsets[basket], offsets[basket + 1]
        for at in range(stop - 1, start - 1, -1):
            row = rows[at]
            if is_new[row]:  # take it out of the basket, and pair it with the rest
                stop -= 1
                rows[at] = rows[stop]
                _put_bit(index.bitmaps, row, slots[basket], 1)
                for other in rows[start:stop]:
                    _count_pair(index, max(row, other), min(row, other), 1, floor)

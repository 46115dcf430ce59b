"""For the incremental algorithm: the window's baskets by item, and the count of every pair."""

from __future__ import annotations

from typing import NamedTuple, cast

import numpy as np

from ruletide.kernels.jit import kernel, step
from ruletide.model.arrays import A, Bools, Ints, Longs, with_room
from ruletide.protocols.view import Delta, Live

MAX_ROWS = 1 << 15
#: An item that is not tracked marks its baskets in two rows that it shares with others, which is
#: enough to find them, and few more, if it turns frequent. A small window can afford more.
_SHARED_WORDS, _SHARED_ROWS = 1 << 19, (64, 1024)


class Unfit(Exception):
    """The carried counts can't serve a query, or would take more memory than they are worth."""


class Arrays(NamedTuple):
    row: Ints  # for each id, or -1
    bitmaps: Longs  # for each row, a bit for each slot
    shared: Longs
    partners: Longs  # a matrix of bits: the pairs that the caller already follows
    pairs: Ints  # a triangle: see `pair_cell`
    crossed: Bools  # the rows in which a pair may have reached the floor
    stack: Ints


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
            stack=np.empty((2, 0), np.int32),
        )

    def reserve_ids(self, n_ids: int) -> None:
        self.arrays = self.arrays._replace(row=with_room(self.arrays.row, n_ids, -1))

    def apply(self, deltas: list[Delta], floor: int) -> None:
        every_row = np.ones(len(self.ids), np.bool_)
        for delta in deltas:
            self._reserve(int(np.count_nonzero(self.ids >= 0)), int(delta.slots.max(initial=0)) + 1)
            _apply(self.arrays, delta, every_row, True, floor)

    def track(self, ids: Ints, live: Live, floor: int) -> Ints:
        """Give rows to more items, and fill them in from the window. Returns the rows."""
        is_first = not self.arrays.shared.size
        slots = live.slots() if is_first else self._slots_of(ids)
        n_rows = np.count_nonzero(self.ids >= 0) + len(ids)
        self._reserve(int(n_rows), int(slots.max(initial=0)) + 1)
        rows = np.flatnonzero(self.ids < 0)[: len(ids)].astype(np.int32)
        self.ids[rows], self.arrays.row[ids] = ids, rows
        new = np.zeros(len(self.ids), np.bool_)
        new[rows] = True
        for start in range(0, len(slots), 1 << 16):
            some = slots[start : start + (1 << 16)]
            _apply(self.arrays, Delta(1, some, live.read(some)), new, is_first, floor)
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

    def _reserve(self, n_rows: int, n_slots: int) -> None:
        arrays = self.arrays
        had_rows, had_words = arrays.bitmaps.shape
        if n_rows <= had_rows and n_slots <= 64 * had_words:
            return
        n_words = (
            had_words if n_slots <= 64 * had_words else max(n_slots // 64 + 1, had_words * 5 // 4)
        )
        if 8 * n_rows * n_words + 2 * n_rows**2 > self.max_bytes or n_rows > MAX_ROWS // 2:
            raise Unfit
        # Rows that are never written take no memory, and growing is slow, so leave plenty.
        n_rows = had_rows if n_rows <= had_rows else n_rows * 3 // 2 + 16
        n_shared = arrays.shared.shape[1] or int(
            np.clip(1 << (_SHARED_WORDS // 2 // n_words).bit_length(), *_SHARED_ROWS)
        )
        self.ids = np.pad(self.ids, (0, n_rows - had_rows), constant_values=-1)
        self.arrays = arrays._replace(
            bitmaps=_enlarged(arrays.bitmaps, n_rows, n_words),
            shared=_enlarged(arrays.shared, 2, n_shared, n_words),
            pairs=_enlarged(arrays.pairs, n_rows * (n_rows - 1) // 2),
            partners=_enlarged(arrays.partners, n_rows, (n_rows + 63) // 64),
            crossed=_enlarged(arrays.crossed, n_rows),
            stack=np.empty((2, n_rows + 1), np.int32),
        )


def _enlarged(array: A, *shape: int) -> A:
    if array.shape == shape:
        return array
    larger = np.zeros(shape, array.dtype)
    larger[tuple(map(slice, array.shape))] = array
    return cast(A, larger)


def _shared_rows(n_shared: int, item: int) -> tuple[int, int]:
    """Any two ids below the square of `n_shared`, a power of two, differ in one of them."""
    return item & (n_shared - 1), (item // n_shared * 5 + item * 3) & (n_shared - 1)


_shared_rows_step = step(_shared_rows)


@step
def are_partners(index: Arrays, row: int, other: int) -> bool:
    return bool(index.partners[row, other >> 6] >> (other & 63) & 1)


@step
def pair_cell(high: int, low: int) -> int:
    return (high * (high - 1) >> 1) + low


@step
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
def _apply(index: Arrays, delta: Delta, new: Bools, share: bool, floor: int) -> None:
    """Add or take out baskets, in the `new` rows' bitmaps and in the pairs that hold one."""
    (sign, slots, baskets), rows, unsorted = delta, index.stack[0], index.stack[1]
    for basket in range(len(slots)):
        slot, n_rows = slots[basket], 0
        for at in range(baskets.offsets[basket], baskets.offsets[basket + 1]):
            item = baskets.values[at]
            row = index.row[item]
            if share and (row < 0 or sign < 0):  # it may have come while it was not tracked
                first, second = _shared_rows_step(index.shared.shape[1], item)
                _put_bit(index.shared[0], first, slot, sign)
                _put_bit(index.shared[1], second, slot, sign)
            unsorted[n_rows] = row
            n_rows += row >= 0
        for at in range(n_rows):  # a sort with no branch to mispredict
            n_less = 0
            for other in range(n_rows):
                n_less += unsorted[other] < unsorted[at]
            rows[n_less] = unsorted[at]

        n_new, new_rows = 0, unsorted
        for place in range(n_rows):
            high = rows[place]
            lows, n_lows = (rows, place) if new[high] else (new_rows, n_new)
            counts = index.pairs[pair_cell(high, 0) :]
            for at in range(n_lows):
                low = np.uint32(lows[at])  # unsigned, it needs no check for an index from the end
                counts[low] += sign
                if counts[low] == floor and not are_partners(index, high, lows[at]):
                    index.crossed[high] = True
            if new[high]:
                _put_bit(index.bitmaps, high, slot, sign)
                new_rows[n_new], n_new = high, n_new + 1

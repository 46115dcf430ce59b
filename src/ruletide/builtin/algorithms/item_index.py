"""The incremental algorithm's index: a bitmap of baskets for each item, and each pair's count."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ruletide import Rows
from ruletide import algorithm_api as api
from ruletide.algorithm_api import Bools, Delta, Ints, Live, Longs, inline_kernel, kernel

MAX_ROWS = 1 << 15
#: The least and most shared rows. An untracked item marks its baskets in two of them, so that few
#: baskets need reading if it turns frequent. A small window can afford more rows.
_SHARED_ROWS_RANGE = (64, 1024)


class StateTooLarge(Exception):
    """The carried counts can't answer a query, or would take more memory than they are worth."""


class IndexArrays(NamedTuple):
    """An `ItemIndex` as the arrays that kernels work on."""

    row: Ints  # each id's row, or -1 if it is not tracked
    bitmaps: Longs  # for each row, a bit for each slot
    shared: Longs  # two tables of bitmaps for the untracked items
    expanded_pairs: Longs  # a matrix of bits: the pairs that the caller has expanded
    pairs: Ints  # the count of each pair of rows, at its `pair_cell`
    is_dirty: Bools  # the rows in which a pair may have reached the threshold


class ItemIndex:
    """Gives each tracked item a row, with a bitmap of its baskets and the counts of its pairs.

    It raises `StateTooLarge` rather than use more than `max_bytes`. A pair's row is marked dirty
    when its count reaches the `threshold` that is passed in.
    """

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self.ids = np.empty(0, np.int32)  # each row's id, or -1 if it is free
        self.arrays = IndexArrays(
            row=np.empty(0, np.int32),
            bitmaps=np.zeros((0, 0), np.int64),
            shared=np.zeros((2, 0, 0), np.int64),
            expanded_pairs=np.zeros((0, 0), np.int64),
            pairs=np.zeros(0, np.int32),
            is_dirty=np.zeros(0, np.bool_),
        )

    def reserve_ids(self, n_ids: int) -> None:
        """Allow item ids below `n_ids`."""
        if n_ids > len(self.arrays.row):
            self.arrays = self.arrays._replace(row=api.with_capacity(self.arrays.row, n_ids, -1))

    @property
    def n_shared_rows(self) -> int:
        """The number of bitmaps in each of the two tables that untracked items share."""
        return int(self.arrays.shared.shape[1])

    def set_bits(self, deltas: list[Delta]) -> None:
        """Apply added and removed baskets to the bitmaps."""
        for delta in deltas:
            _set_bits(self.arrays, delta)

    def count_pairs(self, baskets: Rows, signs: Longs, threshold: int) -> None:
        """Add each basket's sign, 1 or -1, to the count of each of its tracked pairs."""
        rows = api.sorted_rows(baskets, self.arrays.row, len(self.ids))
        _count_pairs(self.arrays, rows, signs, threshold)

    def track(self, ids: Ints, live: Live, threshold: int) -> Ints:
        """Give rows to more items, and fill them in from the window. Return the rows."""
        is_first = not self.n_shared_rows
        slots = live.slots() if is_first else self._slots_of(ids)
        self.reserve(len(ids), int(slots.max(initial=0)) + 1)
        rows = (self.ids < 0).nonzero()[0][: len(ids)].astype(np.int32)
        self.ids[rows], self.arrays.row[ids] = ids, rows
        is_new = np.zeros(len(self.ids), np.bool_)
        is_new[rows] = True
        for start in range(0, len(slots), 1 << 16):
            batch = slots[start : start + (1 << 16)]
            baskets = live.read(batch)
            if is_first:
                self.set_bits([Delta(1, batch, baskets)])
            tracked = api.renumber(baskets, self.arrays.row)
            _fill_new_rows(self.arrays, batch, tracked, is_new, threshold)
        return rows

    def untrack(self, rows: Longs) -> None:
        """Free some rows, moving their items' bits to the shared rows."""
        _clear_rows(self.arrays, rows, self.ids, int(np.flatnonzero(self.ids >= 0).max(initial=0)))
        self.arrays.row[self.ids[rows]] = -1
        self.ids[rows] = -1

    def _slots_of(self, ids: Ints) -> Ints:
        """Return the slots of all baskets that hold any of these untracked ids, and a few more."""
        shared, bits = self.arrays.shared, np.zeros(self.arrays.shared.shape[2], np.int64)
        for item in ids.tolist():
            first, second = _shared_rows(self.n_shared_rows, item)
            bits |= shared[0, first] & shared[1, second]
        flags = np.unpackbits(bits.view(np.uint8), bitorder="little").view(np.bool_)
        return np.flatnonzero(flags).astype(np.int32)

    def reserve(self, n_more_rows: int, n_slots: int) -> None:
        """Reserve space for `n_more_rows` more items, and for the slots below `n_slots`."""
        arrays, n_rows = self.arrays, int(np.count_nonzero(self.ids >= 0)) + n_more_rows
        old_rows, old_words = arrays.bitmaps.shape
        if n_rows <= old_rows and n_slots <= 64 * old_words:
            return
        n_words = old_words
        if n_slots > 64 * old_words:
            n_words = max(n_slots // 64 + 1, old_words * 5 // 4)
        if 8 * n_rows * n_words + 2 * n_rows**2 > self.max_bytes or n_rows > MAX_ROWS // 2:
            raise StateTooLarge
        # Rows that are never written take no memory, and growing is slow, so leave plenty.
        n_rows = old_rows if n_rows <= old_rows else n_rows * 3 // 2 + 16
        bitmaps = arrays.bitmaps[: np.flatnonzero(self.ids >= 0).max(initial=-1) + 1]
        self.ids = np.pad(self.ids, (0, n_rows - old_rows), constant_values=-1)
        self.arrays = arrays._replace(
            bitmaps=_enlarged(bitmaps, n_rows, n_words),
            shared=_resized_shared(arrays.shared, n_words),
            pairs=_enlarged(arrays.pairs, n_rows * (n_rows - 1) // 2),
            expanded_pairs=_enlarged(arrays.expanded_pairs, n_rows, (n_rows + 63) // 64),
            is_dirty=_enlarged(arrays.is_dirty, n_rows),
        )


def _enlarged(array: NDArray[Any], *shape: int) -> NDArray[Any]:
    if array.shape == shape:
        return array
    larger = np.zeros(shape, array.dtype)
    larger[tuple(map(slice, array.shape))] = array
    return larger


def _resized_shared(shared: Longs, n_words: int) -> Longs:
    """Lengthen the shared rows to `n_words`. To bound their memory, it may merge some rows."""
    affordable = 1 << (api.tuning.shared_bitmap_words // 2 // n_words).bit_length()
    n_shared = int(np.clip(affordable, *_SHARED_ROWS_RANGE))
    if shared.shape[1] > n_shared:
        shared = np.bitwise_or.reduce(shared.reshape(2, -1, n_shared, shared.shape[2]), axis=1)
    return _enlarged(shared, 2, n_shared, n_words)


@inline_kernel
def _shared_rows(n_shared: int, item: int) -> tuple[int, int]:
    """Return an untracked item's row in each of the two shared tables.

    `n_shared` is a power of two. Any two ids below `64 * n_shared` differ in at least one of their
    rows.
    """
    return item & (n_shared - 1), ((item >> 6) * 5 + item * 3) & (n_shared - 1)


@inline_kernel
def is_expanded_pair(index: IndexArrays, row: int, other: int) -> bool:
    return bool(index.expanded_pairs[row, other >> 6] >> (other & 63) & 1)


@inline_kernel
def pair_cell(high: int, low: int) -> int:
    """Return the position of a pair of rows, `high > low`, in the triangular matrix of counts."""
    return (high * (high - 1) >> 1) + low


@inline_kernel
def _put_bit(bitmaps: Longs, row: int, slot: int, sign: int) -> None:
    bit = 1 << (slot & 63)
    word = bitmaps[row, slot >> 6]
    bitmaps[row, slot >> 6] = word | bit if sign > 0 else word & ~bit


@kernel
def _clear_rows(index: IndexArrays, rows: Longs, ids: Ints, last_row: int) -> None:
    for row in rows:
        first, second = _shared_rows(index.shared.shape[1], ids[row])
        for word in range(index.bitmaps.shape[1]):
            index.shared[0, first, word] |= index.bitmaps[row, word]
            index.shared[1, second, word] |= index.bitmaps[row, word]
            index.bitmaps[row, word] = 0
        for other in range(last_row + 1):
            if other != row:
                index.pairs[pair_cell(max(row, other), min(row, other))] = 0


@kernel
def _set_bits(index: IndexArrays, delta: Delta) -> None:
    sign, slots, (offsets, items) = delta
    for basket in range(len(slots)):
        for at in range(offsets[basket], offsets[basket + 1]):
            row = index.row[items[at]]
            if row >= 0:
                _put_bit(index.bitmaps, row, slots[basket], sign)
            if row < 0 or sign < 0:  # the basket may have been added while the item was untracked
                first, second = _shared_rows(index.shared.shape[1], items[at])
                _put_bit(index.shared[0], first, slots[basket], sign)
                _put_bit(index.shared[1], second, slots[basket], sign)


@inline_kernel
def _count_pair(index: IndexArrays, high: int, low: int, sign: int, threshold: int) -> None:
    count = index.pairs[pair_cell(high, low)] + sign
    index.pairs[pair_cell(high, low)] = count
    if count == threshold and not is_expanded_pair(index, high, low):
        index.is_dirty[high] = True


@kernel
def _count_pairs(index: IndexArrays, baskets: Rows, signs: Longs, threshold: int) -> None:
    offsets, rows = baskets
    for basket in range(len(signs)):
        start, sign = offsets[basket], signs[basket]
        for last in range(start + 1, offsets[basket + 1]):
            high = rows[last]
            for at in range(start, last):
                _count_pair(index, high, rows[at], sign, threshold)


@kernel
def _fill_new_rows(
    index: IndexArrays, slots: Ints, baskets: Rows, is_new: Bools, threshold: int
) -> None:
    """Fill in the new rows' bitmaps and the counts of their pairs. This reorders `baskets`."""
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
                    _count_pair(index, max(row, other), min(row, other), 1, threshold)

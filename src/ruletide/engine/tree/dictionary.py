"""The item dictionary, which maps labels to small int ids and back.

It reads and stores labels as MessagePack bytes, so encoding a basket makes no Python object.
"""

from __future__ import annotations

import secrets
from array import array
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple, cast

import numpy as np
from sortedcontainers import SortedKeyList

from ruletide.engine.kernels.bits import hash_word, read_word
from ruletide.engine.kernels.jit import inline_kernel, kernel
from ruletide.engine.kernels.ragged_rows import take
from ruletide.model.arrays import Bools, Bytes, Ints, Longs, Rows, with_capacity
from ruletide.model.basket_packing import pack, pack_unchecked, unpack
from ruletide.model.baskets import Baskets
from ruletide.model.event import Item, item_order, label_order
from ruletide.model.tuning import tuning

UNKNOWN = -1
_FULL = -2
_MALFORMED = -3
_N_LABELS, _N_WORDS = range(2)  # the cells of `_LabelTable.used`


class _LabelTable(NamedTuple):
    """A hash table of packed labels, probed linearly, as the arrays that kernels work on."""

    buckets: Ints  # where a label starts in `words`, or 0
    words: Longs  # for each label: its id, then its packed bytes, padded with zeros
    start: Ints  # for each id, where its label starts, or 0 if the id is free
    ids: Ints  # the ids in use, then the free ones in the order they will be given out
    used: Longs
    seed: int  # random, so that no choice of labels can flood a bucket


class Dictionary:
    """Gives each label an id below `capacity`. The id of a removed label is used again."""

    def __init__(self, table: _LabelTable | None = None) -> None:
        capacity = tuning.initial_labels
        self._table = table or _empty_table(np.arange(capacity, dtype=np.int32), 4 * capacity)
        self._sorted: tuple[array[int], Sequence[Item]] = array("i"), []  # see `in_label_order`

    def __len__(self) -> int:
        return int(self._table.used[_N_LABELS])

    @property
    def capacity(self) -> int:
        """A bound on the ids, which grows as labels are added."""
        return len(self._table.ids)

    def encode(self, packed: bytes, n_baskets: int, learn: bool = True) -> Rows | None:
        """Return the ids in `n_baskets` packed baskets, or None if they hold anything but items.

        New labels are added if `learn` is true, and otherwise come out as `UNKNOWN`.
        """
        data = np.frombuffer(packed + bytes(8), np.uint8)  # so that a whole word can be read
        rows = Rows(np.zeros(n_baskets + 1, np.int64), np.empty(len(packed), np.int32))
        done = at = 0
        while True:
            done, at, status = _encode(self._table, data, at, rows, done, learn)
            if status == _MALFORMED:
                return None
            if status != _FULL:
                return Rows(rows.offsets, rows.values[: rows.offsets[-1]])
            self._grow()

    def encode_lists(self, baskets: Sequence[object]) -> Rows | None:
        """Return the ids in some baskets, adding new labels, or None if a basket is malformed."""
        packed = pack_unchecked(baskets)
        return None if packed is None else self.encode(packed, len(baskets))

    def ids(self, labels: Sequence[Item], learn: bool = False) -> Ints:
        """Return the id of each label. A new label is added if `learn`, and else is `UNKNOWN`.

        Raises `Rejected` if one is not an item, though those before it may have been added.
        """
        packed = pack_unchecked([labels])  # the kernel checks them, and only `pack` can explain
        rows = packed and self.encode(packed, 1, learn)
        return rows.values if rows else self._encode_basket(pack(labels), learn)

    def encode_table(self, baskets: Baskets, rows: Rows) -> Rows:
        """Return the ids in some rows of a table, adding only the labels that those rows use."""
        labels = baskets.labels
        if len(rows.values) < len(labels):
            codes = np.unique(rows.values).astype(np.int64)
        else:
            used = np.zeros(len(labels), np.bool_)
            used[rows.values] = True
            codes = np.flatnonzero(used)
        ids = np.empty(len(labels), np.int32)
        ids[codes] = self.ids([labels[code] for code in codes.tolist()], learn=True)
        return Rows(rows.offsets, take(ids, rows.values))

    def merge_labels(self, other: Dictionary) -> Ints:
        """Add another dictionary's labels. Return an array that maps its ids to this one's."""
        other_ids, new_ids = other._table.ids[: len(other)], np.empty(other.capacity, np.int32)
        new_ids[other_ids] = self._encode_basket(other._pack_labels(other_ids), learn=True)
        return new_ids

    def labels(self, ids: Ints) -> list[Item]:
        """Return the label of each id."""
        return unpack(self._pack_labels(ids))

    def in_label_order(self, ids: Ints) -> tuple[Ints, tuple[Item, ...]]:
        """Return the distinct values of `ids` and their labels, both sorted by label.

        The order is kept for the next call, since successive queries mostly find the same items.
        """
        sorted_ids, labels = self._sorted
        self._sorted = array("i"), []  # or Ctrl-C could leave the two out of step
        wanted = np.zeros(self.capacity, np.bool_)
        _set_flags(wanted, ids, True)
        is_new = wanted.copy()
        _set_flags(is_new, np.array(sorted_ids), False)
        new = is_new.nonzero()[0].astype(np.int32)
        n_kept = np.count_nonzero(wanted) - len(new)
        if len(new) > n_kept // tuning.labels_per_insert or len(sorted_ids) > 2 * n_kept:
            new = wanted.nonzero()[0].astype(np.int32)
            order = label_order(unsorted := self.labels(new))
            sorted_ids, labels = array("i", new[order].tobytes()), [unsorted[at] for at in order]
        elif len(new):
            if not isinstance(labels, SortedKeyList):  # made late, as one-shot runs never insert
                labels = SortedKeyList(labels, key=item_order)
            for item, label in zip(new.tolist(), self.labels(new), strict=True):
                sorted_ids.insert(labels.bisect_left(label), item)
                labels.add(label)
        self._sorted, ids = (sorted_ids, labels), np.array(sorted_ids)
        kept = take(wanted, ids)
        return ids.compress(kept), tuple(compress(labels, kept.tobytes()))

    def retain_ids(self, wanted: Bools) -> None:
        """Remove the label of every id for which `wanted` is false."""
        self._sorted = array("i"), []
        kept = np.flatnonzero(wanted & (self._table.start > 0)).astype(np.int32)
        self._rebuild(kept, self.capacity)

    def copy(self) -> Dictionary:
        """Return an independent dictionary with the same ids."""
        *arrays, seed = self._table
        return Dictionary(_LabelTable(*map(np.copy, arrays), seed))  # type: ignore[call-arg, arg-type]

    def _encode_basket(self, packed: bytes, learn: bool) -> Ints:
        return cast(Rows, self.encode(packed, 1, learn)).values

    def _grow(self) -> None:
        """Enlarge whichever is full: the ids, or the storage for labels."""
        table = self._table
        if len(self) == self.capacity:
            self._rebuild(table.ids, self.capacity * (4 if self.capacity < 1 << 15 else 2))
        else:
            self._table = table._replace(words=with_capacity(table.words, 2 * len(table.words)))

    def _rebuild(self, kept: Ints, capacity: int) -> None:
        """Replace the table with one that has only the `kept` ids, each with its present label."""
        packed = self._pack_labels(kept)
        free = np.ones(capacity, np.bool_)
        free[kept] = False
        ids = np.concatenate((kept, np.flatnonzero(free)), dtype=np.int32)
        fresh = Dictionary(_empty_table(ids, len(packed) // 4 + 3 * capacity))
        fresh.encode(packed, 1)
        self._table = fresh._table

    def _pack_labels(self, ids: Ints) -> bytes:
        """Return the labels of some ids, packed as one basket."""
        data = self._table.words.view(np.uint8)
        starts = self._table.start[ids].astype(np.int64) * 8
        out = np.empty(_copy_labels(data, starts, np.empty(0, np.uint8)), np.uint8)
        _copy_labels(data, starts, out)
        return b"\xdd" + len(ids).to_bytes(4, "big") + out.tobytes()


def _empty_table(ids: Ints, n_words: int) -> _LabelTable:
    return _LabelTable(
        buckets=np.zeros(4 * len(ids), np.int32),
        words=np.zeros(n_words, np.int64),
        start=np.zeros(len(ids), np.int32),
        ids=ids,
        used=np.zeros(2, np.int64),
        seed=secrets.randbits(62),
    )


@inline_kernel
def _big_endian(data: Bytes, at: int, size: int) -> int:
    number = 0
    for byte in range(at, at + size):
        number = number << 8 | data[byte]
    return number


@inline_kernel
def _label_size(data: Bytes, at: int) -> int:
    """Return the size in bytes of the MessagePack text or int at `at`, or 0 for other values."""
    tag = np.int64(data[at])
    if 0xA0 <= tag < 0xC0:  # short text
        return int(tag - 0xA0 + 1)
    if tag < 0x80 or tag >= 0xE0:  # a small int
        return 1
    if 0xCC <= tag <= 0xD3:  # an int of 1, 2, 4 or 8 bytes
        return int(1 + (1 << (tag & 3)))
    if 0xD9 <= tag <= 0xDB:  # text, with its length in 1, 2 or 4 bytes
        width = int(1 << (tag - 0xD9))
        return 1 + width + _big_endian(data, at + 1, width)
    return 0


@inline_kernel
def _label_word(data: Bytes, at: int, stop: int) -> int:
    """Return the word at `at`, with zeros in place of the bytes from `stop` on."""
    word = read_word(data, at)
    return word if stop - at >= 8 else word & ~(-1 << (8 * (stop - at)))


@inline_kernel
def _look_up(table: _LabelTable, data: Bytes, at: int, stop: int, learn: bool) -> int:
    """Return the id of the label in `data[at:stop]`, or `UNKNOWN` or `_FULL`."""
    first = _label_word(data, at, stop)
    bucket = hash_word(table.seed ^ first)
    for byte in range(at + 8, stop, 8):
        bucket = hash_word(bucket ^ _label_word(data, byte, stop))

    while True:
        bucket &= len(table.buckets) - 1
        start = table.buckets[bucket]
        if not start:
            break
        # The first word holds the length, so labels that agree in it are equally long.
        same, byte = table.words[start] == first, at + 8
        while same and byte < stop:
            same = table.words[start + ((byte - at) >> 3)] == _label_word(data, byte, stop)
            byte += 8
        if same:
            return int(table.words[start - 1])
        bucket += 1

    if not learn:
        return UNKNOWN
    start, n_words = table.used[_N_WORDS] + 1, (stop - at + 7) >> 3
    if table.used[_N_LABELS] == len(table.ids) or start + n_words > len(table.words):
        return _FULL
    item = table.ids[table.used[_N_LABELS]]
    table.words[start - 1] = item
    for word in range(n_words):
        table.words[start + word] = _label_word(data, at + 8 * word, stop)
    table.buckets[bucket] = table.start[item] = start
    table.used[_N_LABELS] += 1
    table.used[_N_WORDS] = start + n_words
    return int(item)


@kernel
def _encode(
    table: _LabelTable, data: Bytes, at: int, rows: Rows, done: int, learn: bool
) -> tuple[int, int, int]:
    """Fill `rows` from basket number `done`, which starts at `data[at]`.

    Return the basket and the offset to resume from, and a status: 0, `_FULL` or `_MALFORMED`.
    """
    for basket in range(done, len(rows.offsets) - 1):
        basket_at, tag = at, np.int64(data[at])
        if 0x90 <= tag < 0xA0:
            width, n_items = 0, int(tag - 0x90)
        elif tag == 0xDC or tag == 0xDD:
            width = 2 if tag == 0xDC else 4
            n_items = _big_endian(data, at + 1, width)
        else:
            return basket, basket_at, _MALFORMED
        at += 1 + width
        rows.offsets[basket + 1] = rows.offsets[basket] + n_items
        for cell in range(rows.offsets[basket], rows.offsets[basket + 1]):
            size = _label_size(data, at)
            item = _look_up(table, data, at, at + size, learn) if size else _MALFORMED
            if item < UNKNOWN:
                return basket, basket_at, item
            rows.values[cell] = item
            at += size
    return len(rows.offsets) - 1, at, 0


@kernel
def _copy_labels(data: Bytes, starts: Longs, out: Bytes) -> int:
    """Copy labels end to end into `out`, unless it is empty. Return their size in bytes."""
    total = 0
    for start in starts:
        size = _label_size(data, start)
        for byte in range(size if len(out) else 0):
            out[total + byte] = data[start + byte]
        total += size
    return total


@kernel
def _set_flags(flags: Bools, ids: Ints, value: bool) -> None:
    for item in ids:
        flags[item] = value

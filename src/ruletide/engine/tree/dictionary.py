"""The item dictionary: labels to small ints and back, without a Python object for either."""

from __future__ import annotations

import secrets
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ruletide.engine.kernels.bits import hash_word, read_word
from ruletide.engine.kernels.jit import inline_kernel, kernel
from ruletide.engine.kernels.rows import take
from ruletide.engine.tree.sorted_labels import SortedLabels
from ruletide.model.arrays import Bools, Bytes, Ints, Longs, Rows, with_room
from ruletide.model.baskets import Baskets
from ruletide.model.event import Item
from ruletide.model.packing import pack, pack_unchecked, unpack
from ruletide.model.tuning import tuning

UNKNOWN = -1
_FULL, _MALFORMED = -2, -3
_N_LABELS, _N_WORDS = range(2)


class _Table(NamedTuple):
    buckets: Ints  # where a label starts in `words`, or 0
    words: Longs  # for each label: its id, then its packed bytes, padded with zeros
    start: Ints  # for each id, where its label starts, or 0 if the id is free
    ids: Ints  # the ids in use, then the free ones in the order they will be given out
    used: Longs
    seed: int  # random, so that no choice of labels can flood a bucket


class Dictionary:
    """Gives each label an id below `capacity`. The id of a forgotten label is given out again."""

    def __init__(self, table: _Table | None = None) -> None:
        self._table = table or _empty_table(
            np.arange(tuning.initial_labels, dtype=np.int32), 4 * tuning.initial_labels
        )
        self._sorted = SortedLabels()

    def __len__(self) -> int:
        return int(self._table.used[_N_LABELS])

    @property
    def capacity(self) -> int:
        return len(self._table.ids)

    def encode(self, packed: bytes, n_baskets: int, learn: bool = True) -> Rows | None:
        """The ids in `n_baskets` packed baskets, or None if they hold anything but items.

        Unless it may `learn` them, new labels come out as `UNKNOWN`.
        """
        data = np.frombuffer(packed + bytes(8), np.uint8)  # so that a whole word can be read
        rows = Rows(np.zeros(n_baskets + 1, np.int64), np.empty(len(packed), np.int32))
        done = at = 0
        while True:
            done, at, trouble = _encode(self._table, data, at, rows, done, learn)
            if trouble == _MALFORMED:
                return None
            if trouble != _FULL:
                return Rows(rows.offsets, rows.values[: rows.offsets[-1]])
            self._grow()

    def encode_lists(self, baskets: Sequence[object]) -> Rows | None:
        """The same from Python objects."""
        packed = pack_unchecked(baskets)
        return None if packed is None else self.encode(packed, len(baskets))

    def ids(self, labels: Sequence[Item], learn: bool = False) -> Ints:
        rows = self.encode(pack(labels), 1, learn)
        assert rows is not None
        return rows.values

    def encode_table(self, baskets: Baskets, rows: Rows) -> Rows:
        """The ids for some of a table's rows. Only the labels that those use are learned."""
        if len(rows.values) < len(baskets.labels):
            codes = np.unique(rows.values).astype(np.int64)
        else:
            used = np.zeros(len(baskets.labels), np.bool_)
            used[rows.values] = True
            codes = np.flatnonzero(used)
        ids = np.empty(len(baskets.labels), np.int32)
        ids[codes] = self.ids([baskets.labels[code] for code in codes.tolist()], learn=True)
        return Rows(rows.offsets, take(ids, rows.values))

    def absorb(self, other: Dictionary) -> Ints:
        """Learn another's labels. Returns the id here for each id there."""
        theirs, ours = other._table.ids[: len(other)], np.empty(other.capacity, np.int32)
        rows = self.encode(other._spell(theirs), 1)
        assert rows is not None
        ours[theirs] = rows.values
        return ours

    def labels(self, ids: Ints) -> list[Item]:
        return unpack(self._spell(ids))

    def in_label_order(self, ids: Ints) -> tuple[Ints, tuple[Item, ...]]:
        """The different ones among some ids, and their labels, in the order of those."""
        return self._sorted.select(ids, self.capacity, self.labels)

    def keep_only(self, wanted: Bools) -> None:
        """Forget the labels of all other ids."""
        self._sorted = SortedLabels()
        kept = np.flatnonzero(wanted & (self._table.start > 0)).astype(np.int32)
        self._rebuild(kept, self.capacity)

    def copy(self) -> Dictionary:
        *arrays, seed = self._table
        return Dictionary(_Table(*map(np.copy, arrays), seed))  # type: ignore[call-arg, arg-type]

    def _grow(self) -> None:
        table = self._table
        if len(self) == self.capacity:
            self._rebuild(table.ids, self.capacity * (4 if self.capacity < 1 << 15 else 2))
        else:
            self._table = table._replace(words=with_room(table.words, 2 * len(table.words)))

    def _rebuild(self, kept: Ints, capacity: int) -> None:
        """Start afresh and learn the kept labels again, in an order that gives them their ids."""
        packed = self._spell(kept)
        free = np.ones(capacity, np.bool_)
        free[kept] = False
        ids = np.concatenate((kept, np.flatnonzero(free)), dtype=np.int32)
        fresh = Dictionary(_empty_table(ids, len(packed) // 4 + 3 * capacity))
        fresh.encode(packed, 1)
        self._table = fresh._table

    def _spell(self, ids: Ints) -> bytes:
        """Some ids' labels, packed as one basket."""
        data = self._table.words.view(np.uint8)
        starts = self._table.start[ids].astype(np.int64) * 8
        out = np.empty(_copy_labels(data, starts, np.empty(0, np.uint8)), np.uint8)
        _copy_labels(data, starts, out)
        return b"\xdd" + len(ids).to_bytes(4, "big") + out.tobytes()


def _empty_table(ids: Ints, n_words: int) -> _Table:
    return _Table(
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
    """The bytes in the MessagePack value at `at`, or 0 if it is neither text nor an int."""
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
    """The word at `at`, with zeros for the bytes from `stop` on."""
    word = read_word(data, at)
    return word if stop - at >= 8 else word & ~(-1 << (8 * (stop - at)))


@inline_kernel
def _look_up(table: _Table, data: Bytes, at: int, stop: int, learn: bool) -> int:
    """The id of the label in `data[at:stop]`."""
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
    table: _Table, data: Bytes, at: int, rows: Rows, done: int, learn: bool
) -> tuple[int, int, int]:
    """Fill `rows` from basket `done` on. Returns where to go on from, and what stopped it."""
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
    """Copy labels end to end, unless `out` is empty. Returns their size."""
    total = 0
    for start in starts:
        size = _label_size(data, start)
        for byte in range(size if len(out) else 0):
            out[total + byte] = data[start + byte]
        total += size
    return total

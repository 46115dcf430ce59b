"""What is stored. A change to these classes is a change to the format.

Arrays are little-endian bytes, and times are microseconds since 1970.
"""

from __future__ import annotations

from typing import Any, Literal

import msgspec
import numpy as np

from ruletide.engine.tree.dictionary import Dictionary
from ruletide.model.arrays import Rows, offsets_of, places_of
from ruletide.model.event import BasketId, Item

#: A basket's flags.
HELD, UNSHOWN, CAME, WAITING = 1, 2, 4, 8
#: Whose state it is: one process's, or a part of a cluster's.
Role = Literal["alone", "coordinator", "shard"]


class StateHeader(msgspec.Struct):
    """There is one, of kind `miner`."""

    window: dict[str, Any]
    options: dict[str, Any]
    fdr: float | None
    changes: bool
    ledger: dict[str, int]
    stats: dict[str, int]
    compared_with: int  # the sequence of the snapshot of kind `older`, or 0
    n_segments: int
    role: Role = "alone"
    clocks: dict[str, list[int]] = {}  # the fields of each `StreamClock`


class Items(msgspec.Struct):
    """Some baskets' items. Those of kind `went` have left the window since the `older` snapshot."""

    labels: list[Item]
    lengths: bytes  # int32
    codes: bytes  # places in `labels`: uint16 if those can hold them, else int32

    @staticmethod
    def of(baskets: Rows, dictionary: Dictionary) -> Items:
        used = np.zeros(dictionary.capacity, np.bool_)
        used[baskets.values] = True
        ids = np.flatnonzero(used).astype(np.int32)
        codes = places_of(ids, len(used)).astype(_code_type(len(ids))).take(baskets.values)
        lengths = baskets.lengths.astype("<i4")
        return Items(dictionary.labels(ids), lengths.tobytes(), codes.tobytes())

    def rows(self, dictionary: Dictionary) -> Rows:
        codes = np.frombuffer(self.codes, _code_type(len(self.labels)))
        ids = dictionary.ids(self.labels, learn=True)
        return Rows(offsets_of(np.frombuffer(self.lengths, "<i4")), ids.take(codes))


class Segment(msgspec.Struct):
    """Baskets that came or changed between two checkpoints, of kind `baskets`.

    A basket replaces any earlier one with its number. One that is not `HELD` only does that.
    """

    numbers: bytes  # int32
    flags: bytes
    keys: bytes  # int64: a time, or a place in the stream
    times: bytes  # int64
    ids: list[BasketId | None]
    items: Items
    n_emitted: int  # UNSHOWN holds only until the next boundary,
    compared_with: int  # and CAME until the next comparison


def _code_type(n_labels: int) -> str:
    return "<u2" if n_labels <= 1 << 16 else "<i4"

"""Counting the items of a conditional pattern base."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ruletide.engine.kernels.bits import prefetch
from ruletide.engine.kernels.jit import inline_kernel
from ruletide.hooks.view import Paths
from ruletide.model.arrays import Ints, Longs, Rows

#: An item's paths are scattered in memory, so each is fetched this many turns before its own.
_AHEAD = 4


class Tallies(NamedTuple):
    counts: Longs  # for each item; all 0 between uses
    items: Ints


def empty_tallies(n_items: int) -> Tallies:
    return Tallies(np.zeros(n_items, np.int64), np.empty(n_items + 1, np.int32))


@inline_kernel
def tally_base(paths: Paths, holders: Rows, item: int, min_count: int, tallies: Tallies) -> int:
    """Count what comes before `item` in the paths through it.

    Returns how many of those items are frequent. They are left first in `tallies.items`, and the
    caller must set their counts back to 0.
    """
    offsets, values = paths.rows
    n_seen = 0
    for holder in range(holders.offsets[item], holders.offsets[item + 1]):
        path = holders.values[holder]
        if holder + 2 * _AHEAD < len(holders.values):
            soon, later = holders.values[holder + _AHEAD], holders.values[holder + 2 * _AHEAD]
            prefetch(offsets, later)
            prefetch(paths.weights, soon)
            prefetch(values, offsets[soon])
        at, weight = offsets[path], paths.weights[path]
        while values[at] != item:
            other = values[at]
            tallies.items[n_seen] = other
            n_seen += tallies.counts[other] == 0
            tallies.counts[other] += weight
            at += 1
    n_frequent = 0
    for seen in range(n_seen):
        other = tallies.items[seen]
        if tallies.counts[other] >= min_count:
            tallies.items[n_frequent] = other
            n_frequent += 1
        else:
            tallies.counts[other] = 0
    return n_frequent

"""Cutting and joining ragged rows."""

from __future__ import annotations

import numpy as np

from ruletide.model.arrays import Bools, Indices, Ints, Rows, offsets_of


def owners_of(rows: Rows) -> Indices:
    """The row of each value."""
    return np.repeat(np.arange(rows.n), rows.lengths)


def singly(items: Ints) -> Rows:
    return Rows(np.arange(len(items) + 1), items)


def kept(rows: Rows, wanted: Bools) -> Rows:
    return Rows(offsets_of(wanted)[rows.offsets], rows.values[wanted])


def joined(left: Rows, right: Rows) -> Rows:
    """Each row of one, followed by the same row of the other."""
    places = np.repeat(left.offsets[1:], right.lengths)
    return Rows(left.offsets + right.offsets, np.insert(left.values, places, right.values))


def extended(sets: Rows, tails: Rows) -> Rows:
    """Each set with each item of its tail in turn."""
    return joined(sets.take(owners_of(tails)), singly(tails.values))

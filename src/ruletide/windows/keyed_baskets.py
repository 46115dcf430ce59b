"""A copy of some baskets with their keys and times, in which a trend's steps are counted."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from ruletide.engine.kernels.ragged_rows import as_masks
from ruletide.engine.tree.dictionary import Dictionary
from ruletide.engine.views.view import TableView
from ruletide.model.arrays import Bools, Ints, Longs, Rows
from ruletide.model.event import Item
from ruletide.model.times import FOREVER, NEVER
from ruletide.model.tuning import tuning

#: A basket meets these if it holds at least one label of each, as it may for a taxonomy's group.
Terms: TypeAlias = Sequence[Sequence[Item]]


class Contents(NamedTuple):
    """What some baskets hold, and when they were sold."""

    labels: list[Item]
    n_baskets: int
    n_timed: int
    earliest: int  #: `FOREVER` if none has a time
    latest: int  #: `NEVER` if none has a time


class StepQuery(NamedTuple):
    """What to count among the baskets between each edge and the next."""

    edges: Longs
    by_time: bool  #: whether the edges are times, and not keys
    given: Terms
    antecedent: Terms
    consequent: Terms


class StepCounter(Protocol):
    """Baskets that a trend can be counted in, whether here or on a cluster's shards."""

    def contents(self) -> Contents: ...

    def count_steps(self, query: StepQuery) -> Longs:
        """Return four rows, each with a count for each step, of the baskets that meet `given`.

        They count them all, and those that also meet both sides, the antecedent and the consequent.
        """


class KeyedBaskets(NamedTuple):
    """Implements `StepCounter` for baskets in blocks of rows. A time may be `NEVER`."""

    blocks: list[Rows]
    dictionary: Dictionary
    keys: Longs
    times: Longs
    slots: Ints | None = None  #: if they are a store's

    def view(self) -> TableView:
        return TableView(self.blocks, self.dictionary)

    def contents(self) -> Contents:
        view, times = self.view(), self.times[self.times != NEVER]
        extremes = int(times.min(initial=FOREVER)), int(times.max(initial=NEVER))
        return Contents(view.labels(view.header().items), view.n, len(times), *extremes)

    def count_steps(self, query: StepQuery) -> Longs:
        # The first bin takes the baskets that have no time.
        bins = query.edges.searchsorted(self.times if query.by_time else self.keys, "right")
        given = self.meeting(query.given)
        left, right = (given & self.meeting(side) for side in (query.antecedent, query.consequent))
        chosen = given, left & right, left, right
        counts = [np.bincount(bins[each], minlength=len(query.edges)) for each in chosen]
        return np.array(counts)[:, 1 : len(query.edges)]

    def meeting(self, terms: Terms) -> Bools:
        """Return whether each basket meets the terms, each of which is a bit of a mask."""
        meets = np.ones(len(self.keys), np.bool_)
        for first in range(0, len(terms), tuning.max_mask_items):
            some = terms[first : first + tuning.max_mask_items]
            bits = np.zeros(self.dictionary.capacity + 1, np.int64)  # the last takes the id -1
            for at, labels in enumerate(some):
                bits[self.dictionary.ids(labels)] |= 1 << at
            masks = np.concatenate([as_masks(block, bits) for block in self.blocks])
            meets &= masks == (1 << len(some)) - 1
        return meets

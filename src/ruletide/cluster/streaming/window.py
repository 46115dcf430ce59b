"""A time window, split in two: the shards hold its baskets, and the coordinator its stream time."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ruletide.cluster.mining.shard import Shard, ViewSummary
from ruletide.hooks.registry import Registry
from ruletide.model.arrays import Ints, Longs
from ruletide.model.itemsets import Itemsets
from ruletide.model.query import Query
from ruletide.model.times import FOREVER, NEVER
from ruletide.results.change_tracker import ChangeTracker
from ruletide.state.checkpointer import Checkpointer
from ruletide.state.database import StateDatabase
from ruletide.windows.keyed_baskets import Contents, KeyedBaskets, StepQuery, Terms
from ruletide.windows.processor import EventProcessor
from ruletide.windows.receipts import ReceiptColumns, copy_receipts
from ruletide.windows.stretches import Between
from ruletide.windows.time_operators import Frontier, HoppingTimeOperator, StreamStart
from ruletide.windows.window import Window


class CoordinatorPosition(NamedTuple):
    """How far the coordinator has got, which every shard follows."""

    last_boundary: int
    stream_time: int
    n_emitted: int
    stream_start: StreamStart | None


class WindowSummary(NamedTuple):
    """What the coordinator needs to know of a shard's baskets to fire a boundary."""

    n_counted: int = 0
    earliest: int = FOREVER
    next_key: int = FOREVER
    first: tuple[Longs, Longs] | None = None  # the baskets' keys and times, until the clock starts


class BoundaryReached(Exception):
    """An event would start the clock or fire a boundary, so the shard did not apply it."""

    def __init__(self, time: int) -> None:
        self.time = time


class _SplitOperator(HoppingTimeOperator):
    """What the shard's operator and the coordinator's have in common."""

    _stream_start: StreamStart | None = None

    @property
    def position(self) -> CoordinatorPosition:
        return CoordinatorPosition(
            self._last_boundary, self._stream_time, self.n_emitted, self._stream_start
        )

    @property
    def due(self) -> int:
        """The stream time that fires the next boundary. Before the clock starts, any time does."""
        return self._due


class ShardOperator(_SplitOperator):
    """Holds a shard's baskets, and raises `BoundaryReached` in place of firing a boundary."""

    def summary(self) -> WindowSummary:
        self.commit()
        first = self.first_baskets() if self._stream_time == NEVER else None
        return WindowSummary(self._n_counted, self._earliest, self._next_key, first)

    def follow(self, position: CoordinatorPosition) -> None:
        """Move the window on to the coordinator's position."""
        if self._stream_time == NEVER and position.stream_start:
            self._remove_early_strays(position.stream_start)
        if position.last_boundary > self._last_boundary:
            self.commit()
            self.past.note_closed(self._low, self._high)
        self._stream_time = max(self._stream_time, position.stream_time)
        self.n_emitted = position.n_emitted
        self._open_window(self._schedule.first_after(position.last_boundary))

    def _reach_due_time(self, time: int) -> None:
        raise BoundaryReached(time)


class CoordinatorOperator(_SplitOperator):
    """Holds no baskets, and fires one boundary at a time from the shards' summaries."""

    _summary, _frontier = WindowSummary(), Frontier()

    def frontier(self) -> Frontier:
        return self._frontier

    def observe(self, frontiers: Sequence[Frontier], time: int | None) -> None:
        """Combine the shards' frontiers. With `time`, jump to it and fire no boundary."""
        presents, earliest, latest = zip(*frontiers, strict=True)
        self._frontier = Frontier(max(presents), min(earliest), max(latest))
        if time is not None:
            self._stream_time = max(self._stream_time, time)

    def summarize(self, summaries: Sequence[WindowSummary]) -> None:
        """Combine the shards' summaries, for the boundary that is about to fire."""
        counts, earliest, next_keys, firsts = zip(*summaries, strict=True)
        first = tuple(map(np.concatenate, zip(*filter(None, firsts), strict=True)))
        self._summary = WindowSummary(sum(counts), min(earliest), min(next_keys), first or None)  # type: ignore[arg-type]
        self._earliest = self._summary.earliest

    def first_baskets(self) -> tuple[Longs, Longs]:
        assert self._summary.first is not None
        return self._summary.first

    @property
    def _n_counted(self) -> int:
        return self._summary.n_counted

    @property
    def _next_key(self) -> int:
        return self._summary.next_key

    def _remove_early_strays(self, stream_start: StreamStart) -> None:
        self._stream_start = stream_start

    def _reach_due_time(self, time: int) -> None:
        if self._stream_time == NEVER:
            self._start_clock(time)
        else:
            self._stream_time = time
            self.guard.run(partial(self._fire_next, time - self.window.grace))
        # Any further boundary is fired when a shard reports the same event again.
        self._stream_time = min(max(self._stream_time, time), self._due - 1)

    def _dump_position(self) -> dict[str, int]:
        start = self._stream_start._asdict() if self._stream_start else {}
        position = super()._dump_position() | start
        position |= {"n_before": self._n_before, "n_unchanged": self._n_unchanged}
        return {name: int(value) for name, value in position.items()}

    def _restore_position(self, position: Mapping[str, int], old: Window) -> bool:
        self._n_before, self._n_unchanged = position["n_before"], position["n_unchanged"]
        if "start" in position:
            start, last, has_times = (position[name] for name in StreamStart._fields)
            self._stream_start = StreamStart(start, last, bool(has_times))
        return super()._restore_position(position, old)


class WindowShard(Shard):
    """Holds a shard's part of the window, and offers views of it to the coordinator's search."""

    def __init__(self, window: Window, changes: bool, keeps_past: bool, registry: Registry) -> None:
        super().__init__(registry.algorithms)
        self._operator = operator = ShardOperator(window)
        operator.past.set_kept(keeps_past)
        self._readers: dict[int, Between] = {}
        # A shard's operator fires no boundary, so that callback is never called.
        self._processor = EventProcessor(operator, lambda _: True, registry.notify_rejected)
        # Only the baskets that were added and removed are tracked; the coordinator compares.
        self._tracker = ChangeTracker(operator, None) if changes else None
        self._carried = np.empty(0, np.int32)  # the items that the last boundary was mined with
        self._keyed_copies: dict[int, KeyedBaskets] = {}  # by the handle of a view of each

    def checkpointer(self, database: StateDatabase) -> Checkpointer:
        current = Query(), self._tracker
        return Checkpointer(database, self._processor, "shard", lambda: current)

    def progress(self) -> tuple[int, Frontier]:
        """Return the shard's stream time and its frontier."""
        return self._operator.position.stream_time, self._operator.frontier()

    def follow(self, position: CoordinatorPosition) -> None:
        """Move on past the boundaries that the coordinator has fired."""
        if self._tracker and position.n_emitted != self._operator.n_emitted:
            self._tracker.set_baseline(position.n_emitted, [])
        self._operator.follow(position)

    def open_window(self, keys: tuple[int, int] | None) -> tuple[ViewSummary, int]:
        """Offer a copy of the window with those keys, and a handle for `open_between`.

        With none, offer the live window, so that an algorithm can carry its counts on.
        """
        operator, handle = self._operator, next(self._handles)
        view, self._readers[handle] = operator.read(*keys or operator.next_keys, bool(keys))
        return self.open_view(view), handle

    def open_between(self, handle: int, low: int, high: int) -> ViewSummary:
        """Offer a part of a window that is open, or of the window before it."""
        return self.open_view(self._readers[handle](low, high))

    def open_net_change(self) -> list[ViewSummary]:
        """Offer the baskets that were added since the last boundary, and those removed."""
        return list(map(self.open_view, self._operator.store.net_views()))

    def forget(self, handles: Iterable[int]) -> None:
        super().forget(forgotten := set(handles))
        self._readers = {at: each for at, each in self._readers.items() if at not in forgotten}
        self._keyed_copies = {at: c for at, c in self._keyed_copies.items() if at in self.views}

    def open_keyed_copy(self, low: int, high: int) -> tuple[ViewSummary, Contents]:
        """Offer a copy of the keys `[low, high)`, in which `count_steps` can count a trend."""
        self._operator.commit()
        copy = self._operator.store.keyed_copy(low, high)
        summary = self.open_view(copy.view())
        if summary.n:
            self._keyed_copies[summary.handle] = copy
        return summary, copy.contents()._replace(labels=[])  # the summary has them

    def count_steps(self, handle: int, query: StepQuery) -> Longs:
        return self._keyed_copies[handle].count_steps(query)

    def copy_receipts(self, low: int, high: int, terms: Terms) -> ReceiptColumns:
        self._operator.commit()
        return copy_receipts(self._operator, self._operator.store.keyed_copy(low, high), terms)

    def forget_all(self) -> None:
        self.forget([*self.views, *self._readers])

    def propose(
        self, handle: int, items: Ints, algorithm: str, limits: tuple[int, int, int], follow: bool
    ) -> int | None:
        """Propose itemsets. At a boundary, mine below the threshold, which saves counting later."""
        view, min_count = self.views[handle], limits[0]
        if not (follow and view.live):
            return super().propose(handle, items, algorithm, limits, follow)
        # A set that only another shard proposes has to be counted here, over the whole window.
        min_count = max(math.ceil(0.8 * min_count), min_count - 4 * math.isqrt(min_count))
        # Carried counts are thrown away if an item that is frequent here is suddenly left out.
        is_still_common = view.item_counts[self._carried] >= min_count / 2
        self._carried = np.union1d(items, self._carried[is_still_common])
        lowered = (min_count, *limits[1:])
        if super().propose(handle, self._carried, algorithm, lowered, follow) is None:
            return None
        found = self.proposals[handle] = _restricted_to(self.proposals[handle], items)
        return int(np.count_nonzero(found.count))


def _restricted_to(found: Itemsets, items: Ints) -> Itemsets:
    """Return the itemsets, with a count of 0 for each that holds an item outside `items`."""
    is_kept = np.append(np.isin(found.item, items), True)  # the last is for the parent -1
    while (orphans := is_kept[:-1] & ~is_kept[found.parent]).any():
        is_kept[:-1] &= ~orphans
    return found._replace(count=found.count * is_kept[:-1])

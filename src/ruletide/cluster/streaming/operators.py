"""A time window's operator, split in two: shards hold baskets, and the coordinator stream time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ruletide.model.arrays import Longs
from ruletide.windows.time_operators import Frontier, HoppingTimeOperator, StreamStart
from ruletide.windows.times import FOREVER, NEVER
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
        self._stream_time, self.n_emitted = (
            max(self._stream_time, position.stream_time),
            position.n_emitted,
        )
        self._open_window(self._calendar.first_after(position.last_boundary))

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
        position = super()._dump_position() | (
            self._stream_start._asdict() if self._stream_start else {}
        )
        position |= {"n_before": self._n_before, "n_unchanged": self._n_unchanged}
        return {name: int(value) for name, value in position.items()}

    def _restore_position(self, position: Mapping[str, int], old: Window) -> bool:
        self._n_before, self._n_unchanged = position["n_before"], position["n_unchanged"]
        if "start" in position:
            start, last, has_times = (position[name] for name in StreamStart._fields)
            self._stream_start = StreamStart(start, last, bool(has_times))
        return super()._restore_position(position, old)

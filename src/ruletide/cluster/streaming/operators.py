"""A time window's ledger, in two halves: the one with the baskets, and the one with the clock."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ruletide.model.arrays import Longs
from ruletide.windows.time_operators import Beginning, Frontier, HoppingTimeOperator
from ruletide.windows.times import FOREVER, NEVER
from ruletide.windows.window import Window


class CoordinatorPosition(NamedTuple):
    """How far the coordinator has got."""

    passed: int  # the end of the last boundary
    clock: int
    n_emitted: int
    beginning: Beginning | None


class WindowSummary(NamedTuple):
    """All that firing a boundary needs to know of some baskets."""

    n_counted: int = 0
    earliest: int = FOREVER
    next_key: int = FOREVER
    first: tuple[Longs, Longs] | None = None  # their keys and times, until the clock begins


class Trigger(Exception):
    """An event would move the clock to a time that only the coordinator may. It changed nothing."""

    def __init__(self, time: int) -> None:
        self.time = time


class _Half(HoppingTimeOperator):
    _beginning: Beginning | None = None

    @property
    def place(self) -> CoordinatorPosition:
        return CoordinatorPosition(self._passed, self._clock, self.n_emitted, self._beginning)


class ShardOperator(_Half):
    @property
    def due(self) -> int:
        """Before the clock begins, any time at all is a trigger."""
        return self._due

    def census(self) -> WindowSummary:
        self.commit()
        first = self.first_baskets() if self._clock == NEVER else None
        return WindowSummary(self._n_counted, self._earliest, self._next_key, first)

    def follow(self, place: CoordinatorPosition) -> None:
        if self._clock == NEVER and place.beginning:
            self._settle(place.beginning)
        self._clock, self.n_emitted = max(self._clock, place.clock), place.n_emitted
        self._turn_to(self._calendar.first_after(place.passed))

    def _cross(self, time: int) -> None:
        raise Trigger(time)


class CoordinatorOperator(_Half):
    """It holds no baskets, and fires one boundary at a time, by the shards' latest censuses."""

    _census, _frontier = WindowSummary(), Frontier()

    def is_trigger(self, time: int) -> bool:
        return time >= self._due

    def jump_to(self, time: int) -> None:
        """For the window on demand alone: no boundary fires."""
        self._clock = max(self._clock, time)

    def frontier(self) -> Frontier:
        return self._frontier

    def take_frontiers(self, frontiers: Sequence[Frontier]) -> None:
        presents, earliest, latest = zip(*frontiers, strict=True)
        self._frontier = Frontier(max(presents), min(earliest), max(latest))

    def take(self, censuses: Sequence[WindowSummary]) -> None:
        counts, earliest, next_keys, firsts = zip(*censuses, strict=True)
        first = tuple(map(np.concatenate, zip(*filter(None, firsts), strict=True)))
        self._census = WindowSummary(sum(counts), min(earliest), min(next_keys), first or None)  # type: ignore[arg-type]
        self._earliest = self._census.earliest

    def first_baskets(self) -> tuple[Longs, Longs]:
        assert self._census.first is not None
        return self._census.first

    @property
    def _n_counted(self) -> int:
        return self._census.n_counted

    @property
    def _next_key(self) -> int:
        return self._census.next_key

    def _settle(self, beginning: Beginning) -> None:
        self._beginning = beginning

    def _cross(self, time: int) -> None:
        if self._clock == NEVER:
            self._begin(time)
        else:
            self._clock = time
            self.shield.run(partial(self._fire_next, time - self.window.grace))
        # The same trigger will fire any more.
        self._clock = min(max(self._clock, time), self._due - 1)

    def _position(self) -> dict[str, int]:
        position = super()._position() | (self._beginning._asdict() if self._beginning else {})
        position |= {"n_before": self._n_before, "n_unchanged": self._n_unchanged}
        return {name: int(value) for name, value in position.items()}

    def _resume_at(self, position: Mapping[str, int], old: Window) -> bool:
        self._n_before, self._n_unchanged = position["n_before"], position["n_unchanged"]
        if "start" in position:
            start, last, has_times = (position[name] for name in Beginning._fields)
            self._beginning = Beginning(start, last, bool(has_times))
        return super()._resume_at(position, old)

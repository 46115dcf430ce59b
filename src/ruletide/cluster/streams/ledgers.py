"""A time window's ledger, in two halves: the one with the baskets, and the one with the clock."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from ruletide.windows.by_time import SteppedLedger
from ruletide.windows.times import FOREVER, NEVER
from ruletide.windows.window import Window


class Place(NamedTuple):
    """How far the coordinator has got."""

    passed: int  # the end of the last boundary
    clock: int
    n_emitted: int


class Census(NamedTuple):
    """All that firing a boundary needs to know of some baskets."""

    n_counted: int = 0
    earliest: int = FOREVER
    next_key: int = FOREVER


class Trigger(Exception):
    """An event would move the clock to a time that only the coordinator may. It changed nothing."""

    def __init__(self, time: int) -> None:
        self.time = time


class _Half(SteppedLedger):
    @property
    def place(self) -> Place:
        return Place(self._passed, self._clock, self.n_emitted)


class ShardLedger(_Half):
    @property
    def due(self) -> int:
        """Before the clock begins, any time at all is a trigger."""
        return max(self._due, NEVER + 1)

    def census(self) -> Census:
        self.commit()
        return Census(self._n_counted, self._earliest, self._next_key)

    def follow(self, place: Place) -> None:
        self._clock, self.n_emitted = max(self._clock, place.clock), place.n_emitted
        self._turn_to(self._calendar.first_after(place.passed))

    def _cross(self, time: int) -> None:
        raise Trigger(time)


class ClockLedger(_Half):
    """It holds no baskets, and fires one boundary at a time, by the shards' latest censuses."""

    _census = Census()

    def is_trigger(self, time: int) -> bool:
        return time >= self._due

    def jump_to(self, time: int) -> None:
        """For the window on demand alone: no boundary fires."""
        self._clock = max(self._clock, time)

    def take(self, censuses: Sequence[Census]) -> None:
        counts, earliest, next_keys = zip(*censuses, strict=True)
        self._census = Census(sum(counts), min(earliest), min(next_keys))
        self._earliest = self._census.earliest

    @property
    def _n_counted(self) -> int:
        return self._census.n_counted

    @property
    def _next_key(self) -> int:
        return self._census.next_key

    def _cross(self, time: int) -> None:
        if self._clock == NEVER:
            self._begin(time, self.window.grace)
            return
        self._clock = time
        self.shield.run(partial(self._fire_next, time - self.window.grace))
        self._clock = min(time, self._due - 1)  # the same trigger will fire any more

    def _position(self) -> dict[str, int]:
        return super()._position() | {"n_before": self._n_before, "n_unchanged": self._n_unchanged}

    def _resume_at(self, position: Mapping[str, int], old: Window) -> bool:
        self._n_before, self._n_unchanged = position["n_before"], position["n_unchanged"]
        return super()._resume_at(position, old)

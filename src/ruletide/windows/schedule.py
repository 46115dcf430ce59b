"""The calendar of a time window's boundaries."""

from __future__ import annotations

from bisect import bisect_left
from datetime import tzinfo

from ruletide.model.times import NEVER, Span, instant_of_wall, wall_of


class BoundarySchedule:
    """Maps a boundary's index to the start and end of its window. Boundary 0 is at the origin."""

    def __init__(self, size: Span | None, step: Span, origin: int, zone: tzinfo) -> None:
        self._size, self._step, self._zone = size, step, zone
        self._origin = wall_of(origin, zone) if step.calendar else origin

    def end(self, index: int) -> int:
        nominal = self._origin + index * self._step.micros
        return first_instant_at(nominal, self._zone) if self._step.calendar else nominal

    def start(self, index: int) -> int:
        if self._size and self._size.calendar and self._step.calendar:
            wall = self._origin + index * self._step.micros - self._size.micros
            return first_instant_at(wall, self._zone)
        return subtract_span(self.end(index), self._size, self._zone)

    def first_after(self, instant: int) -> int:
        """Return the index of the first boundary that is later than `instant`."""
        position = wall_of(instant, self._zone) if self._step.calendar else instant
        index = (position - self._origin) // self._step.micros
        while self.end(index) <= instant:
            index += 1
        return index


def subtract_span(instant: int, span: Span | None, zone: tzinfo) -> int:
    """Return the instant that is `span` earlier. It never decreases as `instant` increases."""
    if span is None:
        return NEVER
    if not span.calendar:
        return instant - span.micros
    wall = wall_of(instant, zone)
    first = instant_of_wall(wall, zone)
    if first < instant:  # the clocks were put back, so stand still until they catch up
        wall += _offset_transition(first, instant, zone) - first
    return first_instant_at(wall - span.micros, zone)


def first_instant_at(wall: int, zone: tzinfo) -> int:
    """Return the instant when the zone's clocks first show `wall`, or jump past it."""
    instant, other = instant_of_wall(wall, zone), instant_of_wall(wall, zone, fold=1)
    return instant if instant <= other else _offset_transition(other, instant, zone)


def _offset_transition(before: int, after: int, zone: tzinfo) -> int:
    """Return the instant between `before` and `after` at which the zone's UTC offset changes."""
    offset = wall_of(after, zone) - after
    between = range(before, after)
    return before + bisect_left(between, True, key=lambda t: wall_of(t, zone) - t == offset)

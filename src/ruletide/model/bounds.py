"""Which part of a stream a snapshot covers."""

from __future__ import annotations

from datetime import datetime
from typing import NamedTuple


class WindowBounds(NamedTuple):
    sequence: int = 1
    partial: bool = False
    start: datetime | None = None
    end: datetime | None = None
    #: For a window that goes by arrival: the places of its first basket, and of the next after it.
    places: tuple[int, int] | None = None

    def overlaps(self, other: WindowBounds) -> bool:
        """Whether two windows are known to have shared a stretch of the stream."""
        if self.places and other.places:
            return self.places[0] < other.places[1] and other.places[0] < self.places[1]
        if self.end and other.end:
            return all(
                one.start is None or two.end is None or one.start.timestamp() < two.end.timestamp()
                for one, two in ((self, other), (other, self))
            )
        return False

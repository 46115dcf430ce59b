"""The part of a stream that a snapshot covers."""

from __future__ import annotations

from datetime import datetime
from typing import NamedTuple


class WindowBounds(NamedTuple):
    """A snapshot's sequence number, and where its window starts and ends.

    >>> import ruletide
    >>> miner = ruletide.Miner(window=ruletide.Sliding(2))
    >>> miner.add_many([["tea"], ["jam"], ["bread"]])
    >>> miner.snapshot().bounds.places
    (1, 3)
    """

    sequence: int = 1
    partial: bool = False
    start: datetime | None = None
    end: datetime | None = None
    #: For a count window: the positions in the stream `[first, last + 1)` of its baskets.
    places: tuple[int, int] | None = None

    def overlaps(self, other: WindowBounds) -> bool:
        """Return whether two windows are known to cover some of the same stretch of the stream."""
        if self.places and other.places:
            return self.places[0] < other.places[1] and other.places[0] < self.places[1]
        if self.end and other.end:
            return all(
                one.start is None or two.end is None or one.start.timestamp() < two.end.timestamp()
                for one, two in ((self, other), (other, self))
            )
        return False

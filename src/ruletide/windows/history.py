"""Fills a fresh window from past sales, skipping the baskets and boundaries that are long gone."""

from __future__ import annotations

from collections.abc import Callable
from typing import cast

import numpy as np

from ruletide.model.arrays import Longs
from ruletide.model.event_table import EventTable
from ruletide.model.times import DAY, NEVER, Span, now
from ruletide.model.tuning import tuning
from ruletide.model.window_bounds import WindowBounds
from ruletide.windows.clock import STRAY_GAP, cluster_around
from ruletide.windows.processor import EventProcessor
from ruletide.windows.window import Window

#: A shop may be shut for this long, even if it has not been before.
_MIN_PAUSE = 3 * DAY
_N_SAMPLED_PAUSES = 10_000


class History:
    """Internal: past sales for `Miner.backfill`. Any times are instants, in order."""

    def __init__(self, table: EventTable) -> None:
        self.table = table
        self.times = None if table.times is None else table.times.view(np.int64)
        #: The time of the last sale, not counting a few that a wrong clock dated far ahead.
        self.last_time = NEVER if self.times is None else _last_time(self.times)
        #: After `feed_to`: how many of the first baskets are too old for the window.
        self.n_expired = 0
        #: After `feed_to`: a sale before this time is too old for the window.
        self.oldest_time = NEVER

    def feed_to(
        self, processor: EventProcessor, mine: Callable[[WindowBounds], object] | None
    ) -> None:
        """Fill the window. No boundary is published or numbered; `mine` gets the last few."""
        operator, window, table = processor.operator, processor.window, self.table

        def on_boundary(bounds: WindowBounds) -> bool:
            if mine and (window.timed or self._is_last_boundary(bounds, window)):
                mine(bounds._replace(sequence=0))
            return True

        operator.restore(operator.dump() | self._start(window), window.spec)
        first = self._n_before(operator.dump()["low" if window.timed else "n_places"], window)
        publish, operator.on_boundary = operator.on_boundary, on_boundary
        try:
            processor.feed(table.take(np.arange(first, len(table))) if first else table)
            processor.advance(self.last_time)
        finally:
            operator.on_boundary, operator.n_emitted = publish, 0
        low = operator.dump()["low"]
        self.n_expired = self._n_before(low, window)
        if window.timed:
            self.oldest_time = low
        elif self.n_expired and self.times is not None:
            self.oldest_time = self.times.item(self.n_expired - 1)

    def _start(self, window: Window) -> dict[str, int]:
        """Return a position in the history that is before its last boundary's window is filled."""
        if not window.timed:
            size, step = cast(int, window.size or len(self.table)), cast(int, window.step or 0)
            return {"n_places": max(0, len(self.table) - size - step)}
        step = cast(Span, window.step).micros if window.step else 0
        times = cast(Longs, self.times)
        started, _ = cluster_around(times, len(times) // 2, STRAY_GAP)
        return {"clock": self.last_time - 2 * step, "earliest": times.item(0), "started": started}

    def _n_before(self, key: int, window: Window) -> int:
        return int(cast(Longs, self.times).searchsorted(key)) if window.timed else key

    def _is_last_boundary(self, bounds: WindowBounds, window: Window) -> bool:
        return cast(tuple[int, int], bounds.places)[1] + cast(int, window.step) > len(self.table)


def _last_time(times: Longs) -> int:
    """Return the latest of sorted times that follows the others with no unusual pause."""
    times = times[: max(1, int(times.searchsorted(now() + DAY)))]
    agreed = max(len(times) - tuning.clock_quorum, len(times) // 2)
    pauses = np.diff(times[max(0, agreed - _N_SAMPLED_PAUSES) : agreed + 1])
    longest = int(pauses[pauses < STRAY_GAP].max(initial=0))
    return cluster_around(times, agreed, max(_MIN_PAUSE, 2 * longest))[1]

"""Keeps the baskets of a tumbling window that has closed, since the open one starts empty."""

from __future__ import annotations

from typing import NamedTuple

from ruletide.engine.rules.measure import GroupStretches
from ruletide.engine.views.view import BaseView
from ruletide.miner import BaseMiner, Miner
from ruletide.model.window_bounds import WindowBounds
from ruletide.windows.recent import compares_windows
from ruletide.windows.stretches import empty_view


class ClosedWindow(NamedTuple):
    """A copy of a boundary's baskets, and of those of the boundary before."""

    bounds: WindowBounds
    view: BaseView
    before: BaseView

    @property
    def stretches(self) -> GroupStretches:
        since = self.bounds.places[0] if self.bounds.places else self.bounds.start
        return GroupStretches(self.before, self.view, since)


class ClosedWindows:
    """The `latest` closed window. It stays None if windows overlap, or are on a cluster."""

    def __init__(self) -> None:
        self.latest: ClosedWindow | None = None

    def keep(self, miner: BaseMiner, bounds: WindowBounds) -> None:
        """Copy the window that is firing, once for all its groups."""
        if not (isinstance(miner, Miner) and compares_windows(miner.window, None)):
            return
        if (last := self.latest) is None or last.bounds != bounds:
            # A window that was flushed while it was open gives way to its whole self.
            before = last and (last.before if last.bounds.overlaps(bounds) else last.view)
            self.latest = ClosedWindow(bounds, miner.copy_firing_window(), before or empty_view())

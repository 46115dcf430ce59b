"""The windows that have closed, for a stream that tests each window against the one before."""

from __future__ import annotations

from ruletide.engine.views.view import BaseView
from ruletide.windows.basket_copy import BasketCopy
from ruletide.windows.basket_store import BasketStore
from ruletide.windows.stretches import Between, empty_view


class PastWindows:
    """Holds copies of the latest closed windows, oldest first, but only while `is_kept`."""

    def __init__(self, store: BasketStore) -> None:
        self._store = store
        self.is_kept = False
        self.copies: tuple[BasketCopy, ...] = ()

    def set_kept(self, is_kept: bool) -> None:
        self.is_kept = is_kept
        if not is_kept:
            self.copies = ()

    def note_closed(self, low: int, high: int, keeps_previous: bool = False) -> None:
        """Copy the window that is closing, while the store still has it."""
        if self.is_kept:
            previous = self.copies[-1:] if keeps_previous else ()
            self.copies = *previous, self._store.copy(low, high, detached=True)

    def added_to(self, window: Between, low: int) -> Between:
        """Extend the reader of a window that starts at `low` to the windows that are past now."""
        copies = self.copies
        if self.is_kept and self._store.low < low:  # a boundary has passed, and has yet to fire
            copies = *copies, self._store.copy(self._store.low, low, detached=True)

        def between(start: int, stop: int) -> BaseView:
            if start >= low:
                return window(start, stop)
            views = (copy.between(start, stop) for copy in copies)
            return next((view for view in views if view.n), empty_view())

        return between

"""What each event does to a window, whatever its kind."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable

from ruletide.model.arrays import Longs, Rows
from ruletide.model.errors import Rejected
from ruletide.model.event import BasketId, Op
from ruletide.model.extent import Extent
from ruletide.model.packing import pack, unpack
from ruletide.views.base import BaseView
from ruletide.windows.staging import Staging
from ruletide.windows.store import Store
from ruletide.windows.times import FOREVER, NEVER
from ruletide.windows.window import Window


class Ledger(ABC):
    """Applies events, and calls `on_boundary` while the store counts just that window.

    A time of `NEVER` stands for none.
    """

    def __init__(self, window: Window, on_boundary: Callable[[Extent], None]) -> None:
        self.window = window
        self.store = Store()
        self.n_emitted = 0
        self._staging = Staging(self.store)
        self._low, self._high = NEVER, FOREVER  # the keys of the next window to fire
        self._on_boundary = on_boundary
        self._last_was_empty = False

    def apply(self, items: bytes | None, id: BasketId | None, time: int, op: Op) -> bool:
        """Returns False for a duplicate, and raises `Rejected` for what can't be applied."""
        staging = self._staging
        if staging.is_full:
            self.commit()
        self._see(time)
        basket = None if id is None else staging.find(id, self._low)
        if basket is None:
            if op == "void" or op == "replace":
                raise Rejected("unknown_id", f"the window has no basket {id!r} to {op}")
            self._start(items, id, time, op)
        elif op == "sale":
            same_items = set(staging.items_of(basket)) == set(unpack(items or b""))
            if same_items and time in (basket.time, NEVER):
                return False
            other = "another time" if same_items else "other items"
            raise Rejected("conflict", f"the window has a basket {id!r} already, with {other}")
        elif op == "append":
            both = staging.items_of(basket) + unpack(items or b"")
            staging.edit(basket, pack(list(dict.fromkeys(both))))
        else:
            staging.edit(basket, items)
        return True

    def commit(self) -> None:
        self._staging.commit(self._low, self._high)

    def flush(self) -> None:
        self._fire_passed()
        self.commit()
        if self.store.gained and self.store.counted.n_baskets:
            self._emit(self.now()[0]._replace(partial=True))

    def view_now(self, detached: bool) -> tuple[Extent, BaseView]:
        """The window on demand. A `detached` view stays valid whatever happens next."""
        self.commit()
        extent, low, high = self.now()
        if detached or (low, high) != (self._low, self._high):
            return extent, self.store.table_view(low, high, detached)
        return extent, self.store.live_view()

    @abstractmethod
    def now(self) -> tuple[Extent, int, int]:
        """The window on demand, and the bounds of its keys."""

    @abstractmethod
    def room(self, times: Longs) -> int:
        """How many sales with no id, at these times, `admit` can take: none needs a decision."""

    @abstractmethod
    def admit(self, baskets: Rows, times: Longs) -> None:
        """The same as applying each. They must have been encoded since the last `commit`."""

    @abstractmethod
    def _see(self, time: int) -> None:
        """Take note of an event's time."""

    @abstractmethod
    def _start(self, items: bytes | None, id: BasketId | None, time: int, op: Op) -> None:
        """Begin a basket."""

    @abstractmethod
    def _fire_passed(self) -> None:
        """Fire the boundaries that are only waiting for more events."""

    def _emit(self, extent: Extent) -> None:
        is_empty = not self.store.counted.n_baskets
        if not (is_empty and self._last_was_empty):
            self.n_emitted += 1
            self._last_was_empty = is_empty
            self.store.mark_shown()
            self._on_boundary(extent)

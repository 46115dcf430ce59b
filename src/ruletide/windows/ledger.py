"""What each event does to a window, whatever its kind."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ruletide.model.arrays import Longs, Rows
from ruletide.model.errors import OptionError, Rejected
from ruletide.model.event import BasketId, Op
from ruletide.model.extent import Extent
from ruletide.model.packing import pack, unpack
from ruletide.views.base import BaseView
from ruletide.windows.interrupts import Shield
from ruletide.windows.staging import Staging
from ruletide.windows.store import Store
from ruletide.windows.times import FOREVER, NEVER
from ruletide.windows.window import Window, window_of

#: Returns whether anyone was listening.
OnBoundary = Callable[[Extent], bool]

#: Events reach the store this many at a time, as a kernel call costs as much as dozens of them.
_BATCH = 4096


class Ledger(ABC):
    """Applies events, and calls `on_boundary` while the store counts just that window.

    A time of `NEVER` stands for none. An event may come with the time at which it was `received`,
    which the clock never runs ahead of; `FOREVER` stands for none.
    """

    def __init__(self, window: Window, on_boundary: OnBoundary) -> None:
        self.window = window
        self.store = Store()
        self.shield = Shield()
        self.n_emitted = 0
        self.staging = Staging(self.store)
        self._low, self._high = NEVER, FOREVER  # the keys of the next window to fire
        self._on_boundary = on_boundary
        self._last_was_empty = False
        self._n_staged = 0

    def apply(
        self, items: bytes | None, id: BasketId | None, time: int, op: Op, received: int
    ) -> bool:
        """Returns False for a duplicate, and raises `Rejected` for what can't be applied."""
        staging = self.staging
        self._n_staged += 1
        if self._n_staged > _BATCH:
            self.commit()
        if time != NEVER:
            self.see(time, received)
        place = None if id is None else staging.find(id, self._low)
        if place is None:
            if op == "void" or op == "replace":
                raise Rejected("unknown_id", f"the window has no basket {id!r} to {op}")
            self._start(items, id, time, op, received)
        elif op == "sale":
            same_items = set(staging.items_at(place)) == set(unpack(items or b""))
            if same_items and time in (staging.time_at(place), NEVER):
                return False
            other = "another time" if same_items else "other items"
            raise Rejected("conflict", f"the window has a basket {id!r} already, with {other}")
        elif op == "append":
            both = staging.items_at(place) + unpack(items or b"")
            staging.edit(id, pack(list(dict.fromkeys(both))))
        else:
            staging.edit(id, items)
        return True

    def admit(
        self, baskets: Rows, ids: Sequence[BasketId | None], times: Longs, received: Longs
    ) -> None:
        """The same as applying each sale. They must have been encoded since the last `commit`."""
        keys = self._take_places(times, received)
        self.commit()
        slots = self.store.add(baskets, keys, times)
        if ids:
            self.staging.name(slots, ids)
        if not self.window.timed:
            self._fire_passed()

    @property
    def present(self) -> int:
        """The stream's present in event time, or `NEVER` if it has none."""
        return self._position().get("clock", NEVER)

    def state(self) -> dict[str, int]:
        return self._position() | {
            "low": self._low,
            "n_emitted": self.n_emitted,
            "last_was_empty": int(self._last_was_empty),
            "shown_was_edited": int(self.store.shown_was_edited),
        }

    def resume(self, state: Mapping[str, int], spec: Mapping[str, Any]) -> None:
        """Go on from where a ledger with the window `spec` was. Its baskets are still to come."""
        old = window_of(spec)
        if old.timed != self.window.timed or not self._resume_at(state, old):
            cause = "needs baskets that it has already dropped"
            if old.timed != self.window.timed:
                cause = f"goes by {'time' if self.window.timed else 'arrival'}, as it did not"
            raise OptionError(
                f"the state was saved with the window {old}, and {self.window} {cause}; "
                "keep that window, or start from fresh state"
            )
        self.n_emitted, self._last_was_empty = state["n_emitted"], bool(state["last_was_empty"])
        self.store.shown_was_edited = bool(state["shown_was_edited"])
        self.commit()

    def commit(self) -> None:
        self._n_staged = 0
        self.shield.check()
        if not self.staging.is_committed(self._low, self._high):
            self.shield.run(lambda: self.staging.commit(self._low, self._high))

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
    def room(self, times: Longs, received: Longs) -> int:
        """How many sales with new ids, at these times, `admit` can take: none needs a decision."""

    @abstractmethod
    def _take_places(self, times: Longs, received: Longs) -> Longs:
        """Move the stream on past some sales that there is room for. Returns their keys."""

    @abstractmethod
    def _position(self) -> dict[str, int]:
        """How far the stream has got."""

    @abstractmethod
    def _resume_at(self, position: Mapping[str, int], old: Window) -> bool:
        """Returns whether every basket that this window needs was kept."""

    @abstractmethod
    def see(self, time: int, received: int = FOREVER) -> None:
        """Take note of an event's time."""

    @abstractmethod
    def _start(
        self, items: bytes | None, id: BasketId | None, time: int, op: Op, received: int
    ) -> None:
        """Begin a basket."""

    @abstractmethod
    def _fire_passed(self) -> None:
        """Fire the boundaries that are only waiting for more events."""

    @property
    def _n_counted(self) -> int:
        return self.store.counted.n_baskets

    def _emit(self, extent: Extent) -> bool:
        """Returns whether anyone was listening."""
        is_empty = not self._n_counted
        if is_empty and self._last_was_empty:
            return False
        self.n_emitted += 1
        self._last_was_empty = is_empty
        self.store.mark_shown()
        return self._on_boundary(extent)

"""What each event does to a window, whatever its kind."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from ruletide.engine.views.view import BaseView
from ruletide.model.arrays import Longs, Rows
from ruletide.model.bounds import WindowBounds
from ruletide.model.errors import OptionError, Rejected
from ruletide.model.event import BasketId, Op
from ruletide.model.packing import pack, unpack
from ruletide.model.tuning import tuning
from ruletide.windows.basket_store import BasketStore
from ruletide.windows.clock import TIMED, Reading, StreamClock, Votes
from ruletide.windows.interrupts import InterruptGuard
from ruletide.windows.staging import Staging
from ruletide.windows.times import FOREVER, NEVER
from ruletide.windows.tombstones import Tombstones
from ruletide.windows.window import Window, window_of

#: Returns whether anyone was listening.
OnBoundary = Callable[[WindowBounds], bool]
#: Called with a basket that was applied, and has since been taken out again.
OnStray = Callable[[Rejected], None]


class WindowOperator(ABC):
    """Applies events, and calls `on_boundary` while the store counts just that window.

    A time of `NEVER` stands for none. In a time window, an event comes with its clock's reading.
    """

    def __init__(self, window: Window, on_boundary: OnBoundary, on_stray: OnStray) -> None:
        self.window = window
        self.store = BasketStore()
        self.shield = InterruptGuard()
        self.n_emitted = self.n_untimed = 0
        self.staging = Staging(self.store)
        self.tombstones = Tombstones()
        #: By the name of a source's part. All other events have the one under the empty name.
        self.clocks: dict[str, StreamClock] = {}
        self._low, self._high = NEVER, FOREVER  # the keys of the next window to fire
        self._on_boundary, self._on_stray = on_boundary, on_stray
        self._last_was_empty = False
        self._n_staged = 0

    def apply(
        self, items: bytes | None, id: BasketId | None, time: int, op: Op, reading: Reading | None
    ) -> bool:
        """Returns False for a duplicate, and raises `Rejected` for what can't be applied."""
        staging, key = self.staging, NEVER
        self._n_staged += 1
        if self._n_staged > tuning.max_staged_events:
            self.commit()
        if reading:
            key = self._follow_clock(time, reading)
        place = None if id is None else staging.find(id, self._low)
        is_edit = op == "void" or op == "replace"
        if place is not None and not is_edit and self.are_apart(staging.key_at(place), key):
            place = None
        if place is None:
            if is_edit:
                raise Rejected("unknown_id", f"the window has no basket {id!r} to {op}")
            if id in self.tombstones.by_id and self._was_voided(items, id, time, op, key):
                return False
            self._start(items, id, time, op, key)
            if time == NEVER and reading and reading[TIMED] > 0:
                self.n_untimed += 1
        elif op == "sale":
            held, sold = staging.record(id, place), unpack(items or b"")
            if held.has_event(sold, time):
                return False
            other = "another time" if held.has_event(sold, NEVER) else "other items"
            raise Rejected("conflict", f"the window has a basket {id!r} already, with {other}")
        elif op == "append":
            both = staging.items_at(place) + unpack(items or b"")
            staging.edit(id, pack(list(dict.fromkeys(both))))
        else:
            if op == "void":
                self.tombstones.add(staging.record(id, place))
            staging.edit(id, items)
        return True

    def admit(
        self, baskets: Rows, ids: Sequence[BasketId | None], times: Longs, readings: Longs
    ) -> None:
        """The same as applying each sale. They must have been encoded since the last `commit`."""
        keys = self._take_places(times, readings)
        self.commit()
        slots = self.store.add(baskets, keys, times)
        if ids:
            self.staging.name(slots, ids)
        if not self.window.timed:
            self._fire_passed()

    def are_new(self, ids: Sequence[BasketId | None]) -> bool:
        """Whether no two are the same, and none is known."""
        distinct = set(ids)
        n_named = len(ids) - (ids.count(None) if None in distinct else 0)
        distinct.discard(None)
        return len(distinct) == n_named and self.are_unknown(distinct)

    def are_unknown(self, ids: Collection[BasketId | None]) -> bool:
        """Whether none has a basket or a tombstone, even one that has just expired."""
        voided = self.tombstones.by_id.keys()
        return self.staging.ids.isdisjoint(ids) and (not voided or voided.isdisjoint(ids))

    def clock(self, name: str = "") -> StreamClock:
        if name not in self.clocks:
            self.clocks[name] = StreamClock(self.window)
        return self.clocks[name]

    def read_clock(self, clock: StreamClock, votes: Votes) -> Longs:
        """Give a clock some votes, up to the first that needs a decision. Returns its readings."""
        raise NotImplementedError

    def are_apart(self, held: int, key: int) -> bool:
        """Whether an event is too far in time from the held basket with its id to be of it."""
        return False

    def low_at(self, key: int) -> int:
        """The least key that would still be held if the clock stood at `key`."""
        return self._low

    @property
    def present(self) -> int:
        """The stream's present in event time, if more than one sale vouches for it; or `NEVER`."""
        return NEVER

    def state(self) -> dict[str, int]:
        return self._position() | {
            "low": self._low,
            "n_emitted": self.n_emitted,
            "n_untimed": self.n_untimed,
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
        self.n_untimed = state.get("n_untimed", 0)
        self.store.shown_was_edited = bool(state["shown_was_edited"])
        self.commit()

    def commit(self) -> None:
        self._n_staged = 0
        self.shield.check()
        if not self.staging.is_committed(self._low, self._high):
            self.shield.run(lambda: self.staging.commit(self._low, self._high))
            self.tombstones.expire(self._low)

    def flush(self) -> None:
        self._fire_passed()
        self.commit()
        if self.store.gained and self.store.counted.n_baskets:
            self._emit(self.now()[0]._replace(partial=True))

    def view_now(self, detached: bool) -> tuple[WindowBounds, BaseView]:
        """The window on demand. A `detached` view stays valid whatever happens next."""
        self.commit()
        extent, low, high = self.now()
        if detached or (low, high) != (self._low, self._high):
            return extent, self.store.table_view(low, high, detached)
        return extent, self.store.live_view()

    @abstractmethod
    def now(self) -> tuple[WindowBounds, int, int]:
        """The window on demand, and the bounds of its keys."""

    @abstractmethod
    def room(self, readings: Longs) -> int:
        """How many sales with new ids `admit` can take: none of them needs a decision."""

    @abstractmethod
    def _take_places(self, times: Longs, readings: Longs) -> Longs:
        """Move the stream on past some sales that there is room for. Returns their keys."""

    @abstractmethod
    def _position(self) -> dict[str, int]:
        """How far the stream has got."""

    @abstractmethod
    def _resume_at(self, position: Mapping[str, int], old: Window) -> bool:
        """Returns whether every basket that this window needs was kept."""

    def advance(self, time: int) -> None:  # noqa: B027
        """Move the clock to a time that needs no agreement."""

    def _follow_clock(self, time: int, reading: Reading) -> int:
        """Move to where an event's clock stands. Returns the time that the event counts at."""
        return NEVER

    def _was_voided(self, items: bytes | None, id: Any, time: int, op: Op, key: int) -> bool:
        voided = self.tombstones.by_id[id]
        return voided.key >= self.low_at(key) and voided.has_event(unpack(items or b""), time, op)

    @abstractmethod
    def _start(self, items: bytes | None, id: BasketId | None, time: int, op: Op, key: int) -> None:
        """Begin a basket."""

    @abstractmethod
    def _fire_passed(self) -> None:
        """Fire the boundaries that are only waiting for more events."""

    @property
    def _n_counted(self) -> int:
        return self.store.counted.n_baskets

    def _emit(self, extent: WindowBounds) -> bool:
        """Returns whether anyone was listening."""
        is_empty = not self._n_counted
        if is_empty and self._last_was_empty:
            return False
        self.n_emitted += 1
        self._last_was_empty = is_empty
        self.store.mark_shown()
        return self._on_boundary(extent)

"""Window operators: what an event does to any window, and the operator for count windows."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, cast

import numpy as np

from ruletide.engine.views.view import BaseView
from ruletide.model.arrays import Longs, Rows
from ruletide.model.basket_packing import pack, unpack
from ruletide.model.errors import OptionError, Rejected
from ruletide.model.event import BasketId, Op
from ruletide.model.times import FOREVER, NEVER
from ruletide.model.tuning import tuning
from ruletide.model.window_bounds import WindowBounds
from ruletide.windows.basket_store import BasketStore
from ruletide.windows.clock import TIMED, Reading, StreamClock, Votes
from ruletide.windows.interrupt_guard import InterruptGuard
from ruletide.windows.staging import Staging, Tombstones
from ruletide.windows.window import Tumbling, Window, window_of


class WindowOperator(ABC):
    """Applies checked events to a basket store, and fires the window's boundaries.

    Each basket has a *key* that orders it: its time, or its position in the stream. While
    `on_boundary` runs, the store counts exactly that boundary's window. A time of `NEVER` stands
    for no time. In a time window, each event comes with a reading of its stream clock.
    """

    #: Set by the `EventProcessor`. It returns whether any subscriber received the snapshot.
    on_boundary: Callable[[WindowBounds], bool]
    #: Set by the `EventProcessor`. It is given a basket that was applied and then removed again.
    on_stray: Callable[[Rejected], None]

    def __init__(self, window: Window) -> None:
        self.window = window
        self.store = BasketStore()
        self.guard = InterruptGuard()
        self.n_emitted = self.n_untimed = 0
        self.staging = Staging(self.store)
        self.tombstones = Tombstones()
        #: A clock for each part of a source, by name. Other events use the one named "".
        self.clocks: dict[str, StreamClock] = {}
        self._low, self._high = NEVER, FOREVER  # the keys of the next window to fire
        self._last_was_empty = False
        self._n_staged = 0

    def apply(
        self, items: bytes | None, id: BasketId | None, time: int, op: Op, reading: Reading | None
    ) -> bool:
        """Apply one event, and return False if it is a duplicate. Raises `Rejected`."""
        staging, key = self.staging, NEVER
        self._n_staged += 1
        if self._n_staged > tuning.max_staged_events:
            self.commit()
        if reading:
            key = self._observe(time, reading)
        handle = None if id is None else staging.find(id, self._low)
        is_edit = op == "void" or op == "replace"
        if handle is not None and not is_edit and self.is_id_reused(staging.key_at(handle), key):
            handle = None
        if handle is None:
            if is_edit:
                raise Rejected("unknown_id", f"the window has no basket {id!r} to {op}")
            if id in self.tombstones.by_id and self._was_voided(items, id, time, op, key):
                return False
            self._open_basket(items, id, time, op, key)
            if time == NEVER and reading and reading[TIMED] > 0:
                self.n_untimed += 1
        elif op == "sale":
            held, sold = staging.record(id, handle), unpack(items or b"")
            if held.has_event(sold, time):
                return False
            difference = "another time" if held.has_event(sold, NEVER) else "other items"
            raise Rejected("conflict", f"the window has a basket {id!r} already, with {difference}")
        elif op == "append":
            merged = staging.items_at(handle) + unpack(items or b"")
            staging.edit(id, pack(list(dict.fromkeys(merged))))
        else:
            if op == "void":
                self.tombstones.add(staging.record(id, handle))
            staging.edit(id, items)
        return True

    def apply_batch(
        self, baskets: Rows, ids: Sequence[BasketId | None], times: Longs, readings: Longs
    ) -> None:
        """Apply sales as arrays, with the same result as `apply` on each.

        They must be within `fast_path_length`, and have been encoded since the last `commit`.
        """
        keys = self._assign_keys(times, readings)
        self.commit()
        slots = self.store.add(baskets, keys, times)
        if ids:
            self.staging.register_ids(slots, ids)
        if not self.window.timed:
            self._fire_pending()

    def are_new(self, ids: Sequence[BasketId | None]) -> bool:
        """Return whether the ids are distinct, and none has a basket or a tombstone."""
        distinct = set(ids)
        n_named = len(ids) - (ids.count(None) if None in distinct else 0)
        distinct.discard(None)
        return len(distinct) == n_named and self.are_unknown(distinct)

    def are_unknown(self, ids: Collection[BasketId | None]) -> bool:
        """Return whether no id has a basket or a tombstone, even one that has just expired."""
        voided = self.tombstones.by_id.keys()
        return self.staging.ids.isdisjoint(ids) and (not voided or voided.isdisjoint(ids))

    def retract(self, id: BasketId) -> None:
        """Remove a basket as if it had never been applied, leaving no tombstone."""
        handle = self.staging.find(id, NEVER)
        assert handle is not None
        self.n_untimed -= self.n_untimed > 0 and self.staging.time_at(handle) == NEVER
        self.staging.edit(id, None)

    def count_baskets(self) -> tuple[int, int]:
        """Return the number of baskets held, and how many of them wait for a later window."""
        self.commit()
        return self.store.counted.n_baskets + self.store.n_waiting, self.store.n_waiting

    def clock(self) -> StreamClock:
        """Return the clock of the events that come from no source's part."""
        if "" not in self.clocks:
            self.clocks[""] = StreamClock(self.window)
        return self.clocks[""]

    def read_clock(self, clock: StreamClock, votes: Votes) -> Longs:
        """Give votes to a clock, up to the first that is not routine. Return its readings."""
        raise NotImplementedError

    def is_id_reused(self, held: int, key: int) -> bool:
        """Return whether an event at `key` is too far from the basket at `held` to be its own."""
        return False

    def low_at(self, key: int) -> int:
        """Return the least key that the window would hold if stream time were `key`."""
        return self._low

    @property
    def present(self) -> int:
        """The stream's present in event time, if more than one sale supports it; or `NEVER`."""
        return NEVER

    def dump(self) -> dict[str, int]:
        """Return the operator's position and counts, for a checkpoint."""
        return self._dump_position() | {
            "low": self._low,
            "n_emitted": self.n_emitted,
            "n_untimed": self.n_untimed,
            "last_was_empty": int(self._last_was_empty),
            "shown_was_edited": int(self.store.emitted_was_edited),
        }

    def restore(self, state: Mapping[str, int], spec: Mapping[str, Any]) -> None:
        """Continue from a `dump` that was made under the window `spec`. Baskets are added later.

        Raises `OptionError` if this window needs baskets that the saved one had dropped.
        """
        old = window_of(spec)
        if old.timed != self.window.timed or not self._restore_position(state, old):
            cause = "needs baskets that it has already dropped"
            if old.timed != self.window.timed:
                cause = f"goes by {'time' if self.window.timed else 'arrival'}, as it did not"
            raise OptionError(
                f"the state was saved with the window {old}, and {self.window} {cause}; "
                "keep that window, or start from fresh state"
            )
        self.n_emitted, self._last_was_empty = state["n_emitted"], bool(state["last_was_empty"])
        self.n_untimed = state.get("n_untimed", 0)
        self.store.emitted_was_edited = bool(state["shown_was_edited"])
        self.commit()

    def commit(self) -> None:
        """Write the staged events to the store, and expire the baskets that have left."""
        self._n_staged = 0
        self.guard.check()
        if not self.staging.is_committed(self._low, self._high):
            self.guard.run(lambda: self.staging.commit(self._low, self._high))
            self.tombstones.expire(self._low)

    def flush(self) -> None:
        """Fire the pending boundaries, and then the open window if it has changed."""
        self._fire_pending()
        self.commit()
        if self.store.has_unemitted_changes and self.store.counted.n_baskets:
            self._emit(self.current_window()[0]._replace(partial=True))

    def current_view(self, detached: bool) -> tuple[WindowBounds, BaseView]:
        """Return the window on demand. A `detached` view stays valid as the window changes."""
        self.commit()
        bounds, low, high = self.current_window()
        if detached or (low, high) != (self._low, self._high):
            return bounds, self.store.table_view(low, high, detached)
        return bounds, self.store.live_view()

    @abstractmethod
    def current_window(self) -> tuple[WindowBounds, int, int]:
        """Return the bounds of the window on demand, and its range of keys `[low, high)`."""

    @abstractmethod
    def fast_path_length(self, readings: Longs) -> int:
        """Return how many leading sales are routine: none is late or fires a boundary early."""

    @abstractmethod
    def _assign_keys(self, times: Longs, readings: Longs) -> Longs:
        """Move the stream on past a batch of routine sales, and return their keys."""

    @abstractmethod
    def _dump_position(self) -> dict[str, int]:
        """Return how far the stream has got, as the fields that `_restore_position` takes."""

    @abstractmethod
    def _restore_position(self, position: Mapping[str, int], old: Window) -> bool:
        """Restore the position. Return whether every basket that this window needs was kept."""

    def advance(self, time: int) -> None:  # noqa: B027
        """Move stream time on, with no need for events to agree. A count window ignores it."""

    def _observe(self, time: int, reading: Reading) -> int:
        """Move stream time to an event's reading, and return the event's key."""
        return NEVER

    def _was_voided(self, items: bytes | None, id: Any, time: int, op: Op, key: int) -> bool:
        """Return whether an event is a retry of one that made a basket since voided."""
        voided = self.tombstones.by_id[id]
        return voided.key >= self.low_at(key) and voided.has_event(unpack(items or b""), time, op)

    @abstractmethod
    def _open_basket(
        self, items: bytes | None, id: BasketId | None, time: int, op: Op, key: int
    ) -> None:
        """Start a new basket, or raise `Rejected` if it is late."""

    @abstractmethod
    def _fire_pending(self) -> None:
        """Fire the boundaries that have passed, and were only waiting for more events."""

    @property
    def _n_counted(self) -> int:
        return self.store.counted.n_baskets

    def _emit(self, bounds: WindowBounds) -> bool:
        """Fire a boundary, unless it repeats an empty window. Return whether it was received."""
        is_empty = not self._n_counted
        if is_empty and self._last_was_empty:
            return False
        self.n_emitted += 1
        self._last_was_empty = is_empty
        self.store.mark_emitted()
        return self.on_boundary(bounds)


class CountOperator(WindowOperator):
    """Keeps a count window. A basket's key is its position in the stream, from 0."""

    def __init__(self, window: Window) -> None:
        super().__init__(window)
        self._size, self._step = cast(int | None, window.size), cast(int | None, window.step)
        self._position = self._low = 0
        self._capacity = self._size or FOREVER
        self._due = (self._size or self._step) if self._step else FOREVER

    def current_window(self) -> tuple[WindowBounds, int, int]:
        partial = self._position - self._low < (self._size or 0)
        bounds = WindowBounds(self.n_emitted + 1, partial, places=(self._low, self._position))
        return bounds, self._low, self._high

    def fast_path_length(self, readings: Longs) -> int:
        return min(len(readings), self._due - self._position)

    def _assign_keys(self, times: Longs, readings: Longs) -> Longs:
        self._advance(len(times))
        return np.arange(self._position - len(times), self._position)

    def _dump_position(self) -> dict[str, int]:
        return {"n_places": self._position, "waiting": int(self._position == self._due)}

    def _restore_position(self, position: Mapping[str, int], old: Window) -> bool:
        self._advance(position["n_places"])
        if self._step:
            n_fired = max(0, (self._position - position["waiting"] - self._due) // self._step + 1)
            self._due += n_fired * self._step
            if isinstance(self.window, Tumbling):
                self._low = n_fired * self._step
        return self._low >= position["low"]

    def _open_basket(
        self, items: bytes | None, id: BasketId | None, time: int, op: Op, key: int
    ) -> None:
        if self._position == self._due:
            self.guard.run(self._fire_pending)
        # No call comes between staging the basket and counting it, so Ctrl-C can't either.
        self.staging.add(items, id, self._position, time)
        self._position += 1
        if self._position - self._low > self._capacity:
            self._low += 1
        # After an append, more of its lines may follow: the boundary waits for the next basket.
        if self._position == self._due and op == "sale":
            self.guard.run(self._fire_pending)

    def _advance(self, n_baskets: int) -> None:
        self._position += n_baskets
        self._low = max(self._low, self._position - self._capacity)

    def _fire_pending(self) -> None:
        if self._step and self._position == self._due:
            self.commit()
            self._emit(self.current_window()[0])
            self._due += self._step
            if isinstance(self.window, Tumbling):
                self._low = self._position

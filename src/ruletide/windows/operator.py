"""The base of the window operators: what an event does to any window."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from ruletide.engine.views.view import BaseView
from ruletide.model.arrays import Bools, Longs
from ruletide.model.errors import OptionError, Rejected
from ruletide.model.event import BasketId, Item, Op
from ruletide.model.event_table import BasketRules
from ruletide.model.times import FOREVER, HOUR, NEVER, Span, are_apart
from ruletide.model.tuning import tuning
from ruletide.model.window_bounds import WindowBounds
from ruletide.windows.basket_columns import BasketColumns
from ruletide.windows.basket_lines import BasketLines, Content, lines_of, sold_in, unpack_lines
from ruletide.windows.basket_records import BasketRecord, RecentSales, RecordQueue
from ruletide.windows.basket_store import BasketStore
from ruletide.windows.clock import TIMED, Reading, StreamClock, Votes
from ruletide.windows.id_index import Name, NewId
from ruletide.windows.id_matching import EDITS, IdMatcher, conflict
from ruletide.windows.interrupt_guard import InterruptGuard
from ruletide.windows.past_windows import PastWindows
from ruletide.windows.recent import WindowExtent, compares_windows, cut_between, cut_within
from ruletide.windows.staging import Staging
from ruletide.windows.stretches import Between, StretchBounds, WindowViews
from ruletide.windows.window import Window, window_of

#: A landmark window never expires a tombstone, so only this many of the latest are kept.
_MAX_TOMBSTONES = 10_000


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
        self.past = PastWindows(self.store)
        #: The length of the recent stretch, or None for the default.
        self.recent: int | Span | None = None
        self.guard = InterruptGuard()
        self.n_emitted = self.n_untimed = self.n_distant_lines = 0
        self.staging = Staging(self.store)
        self.matcher = IdMatcher(self.staging, self.is_out_of_reach)
        #: The voided baskets, each for as long as the window would have held it, so that a
        #: producer's retry of a sale can't bring one back.
        self.tombstones = RecordQueue(_MAX_TOMBSTONES)
        #: Filled only under `BasketRules.remembers_sales`, if the window `drops_recent_sales`.
        self.recent_sales = RecentSales()
        self.drops_recent_sales = False
        #: A clock for each part of a source, by name. Other events use the one named "".
        self.clocks: dict[str, StreamClock] = {}
        self._low, self._high = NEVER, FOREVER  # the keys of the next window to fire
        self._late_before = NEVER  # a new basket with a lesser key is late
        self._last_was_empty = False
        self._n_staged = 0
        #: 1 while the store keeps the basket before `_low`, which the window may yet take back.
        self._n_set_aside = 0

    def apply(
        self,
        content: Content,
        id: BasketId | None,
        time: int,
        op: Op,
        reading: Reading | None,
        rules: BasketRules,
    ) -> bool:
        """Apply one event, and return False if it is a duplicate. Raises `Rejected`."""
        self._n_staged += 1
        if self._n_staged > tuning.max_staged_events:
            self.commit()
        key = self._observe(time, reading) if reading else NEVER
        if id is None:
            is_taken = False
        else:
            index = self.staging.index
            is_taken = id in index.handles
            if is_taken or index.former_times or (op != "sale" and rules.other_ids):
                found = self.matcher.find(id, (content, time, op, key, rules), self._low)
                if found:
                    return self._change_basket(found[0], found[1], content, time, op, rules)
            if id in self.tombstones.by_id and self._was_voided(content, id, time, op, key, rules):
                return False
            if self.drops_recent_sales and rules.remembers_sales and op == "sale":
                sale = BasketRecord(id, key, time, sold_in(content))
                if self.recent_sales.has(sale, rules.time_tags):
                    return False
                self.recent_sales.add(sale)
        if op != "sale" and op in EDITS:
            if op == "cancel":
                return True
            raise Rejected("unknown_id", f"the window has no basket {id!r} to {op}")
        if type(content) is not bytes and not content.is_counted:  # type: ignore[union-attr]
            if id is not None and key >= self._late_before:
                self.matcher.pass_on(id, time, key, self._low, rules.span)
                self.staging.add(content, id, self._key_of_unsold(key), time)
            return True
        if reading:
            if key < self._late_before:
                raise self._late(key)
            if time == NEVER and reading[TIMED] > 0:
                self.n_untimed += 1
        if is_taken and id is not None:
            self.matcher.pass_on(id, time, key, self._low, rules.span)
        self._open_basket(content, id, time, op, key)
        return True

    def apply_batch(
        self,
        baskets: BasketColumns,
        ids: Sequence[BasketId | None],
        times: Longs,
        readings: Longs,
        is_first: Bools | None = None,
    ) -> None:
        """Apply events as arrays, with the same result as `apply` on each.

        They are sales, or else lines, of which `is_first` marks each basket's first. They must be
        within `fast_path_length`, and have been encoded since the last `commit`.
        """
        if is_first is None:
            keys = self._assign_keys(times, readings, baskets.is_counted)
        else:
            keys, times = self._assign_keys(times, readings, is_first)[is_first], times[is_first]
        self.commit()
        slots = self.store.add(baskets, keys, times)
        if ids:
            self.staging.index.register(slots, ids)
        if not self.window.timed:
            self._fire_pending()

    def are_new(self, ids: Sequence[BasketId | None]) -> bool:
        """Return whether the ids are distinct, and none has a basket or a tombstone."""
        distinct = set(ids)
        n_named = len(ids) - (ids.count(None) if None in distinct else 0)
        distinct.discard(None)
        return len(distinct) == n_named and self.are_unknown(distinct)

    def are_unknown(self, ids: Collection[BasketId | None]) -> bool:
        """Return whether no id has a basket or a record, even one that has just expired."""
        recorded = self.tombstones.by_id, self.recent_sales.by_id
        are_unrecorded = all(each.keys().isdisjoint(ids) for each in recorded if each)
        return are_unrecorded and self.staging.index.are_unknown(ids)

    def retract(self, name: Name) -> None:
        """Remove a basket as if it had never been applied, leaving no tombstone."""
        handle = self.staging.index.handles[name]
        self.n_untimed -= self.n_untimed > 0 and self.staging.time_at(handle) == NEVER
        self.staging.edit(name, None)

    def rekey(self, new_id: NewId) -> None:
        """Replace the id of each basket and tombstone. Of two with one new id, the newer has it."""
        self.commit()
        slots = self.store.timeline.slots.copy()
        self.staging.index.rekey(slots, new_id)
        self.store.mark_dirty(slots)
        self.tombstones.rekey(new_id)
        self.recent_sales.rekey(new_id)

    def label_counts(self) -> dict[Item, int]:
        """Return how many held baskets have each label. One that is only remembered has 0."""
        self.commit()
        irregular = map(unpack_lines, self.store.details.values())
        others: list[Iterable[Item]] = [[*each.quantities, *each.tags] for each in irregular]
        others += [each.items or () for each in (*self.tombstones, *self.recent_sales)]
        return {item: 0 for items in others for item in items} | self.store.label_counts()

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

    def is_out_of_reach(self, held: int, key: int) -> bool:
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
        values = self.store.values
        unless_zero = {
            "n_reused_ids": self.matcher.n_reused_ids,
            "n_distant_lines": self.n_distant_lines,
            "has_amounts": int(values.has_amounts),
            "has_customers": int(values.has_customers),
        }
        return self._dump_position() | {
            "low": self._low,
            "n_emitted": self.n_emitted,
            "n_untimed": self.n_untimed,
            "last_was_empty": int(self._last_was_empty),
            "shown_was_edited": int(self.store.emitted_was_edited),
            **{name: number for name, number in unless_zero.items() if number},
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
        self.matcher.n_reused_ids = state.get("n_reused_ids", 0)
        self.n_distant_lines = state.get("n_distant_lines", 0)
        self.store.values.has_amounts = "has_amounts" in state
        self.store.values.has_customers = "has_customers" in state
        self.store.emitted_was_edited = bool(state["shown_was_edited"])
        self.commit()

    def commit(self) -> None:
        """Write the staged events to the store, and expire the baskets that have left."""
        self._n_staged = 0
        self.guard.check()
        if not self.staging.is_committed(self._low - self._n_set_aside, self._high):
            self.guard.run(self._write_staged)

    def flush(self) -> None:
        """Fire the pending boundaries, and then the open window if it has changed."""
        self._fire_pending()
        self.commit()
        if self.store.has_unemitted_changes and self.store.counted.n_baskets:
            self._emit(self.current_window()[0]._replace(partial=True))

    def current_views(self, detached: bool) -> tuple[WindowBounds, WindowViews]:
        """Return the window on demand. `detached` views stay valid as the window changes."""
        bounds, low, high = self.current_window()
        return bounds, WindowViews.of(*self.read(low, high, detached), self.cutter(low, high))

    def read(self, low: int, high: int, detached: bool) -> tuple[BaseView, Between]:
        """Return a view of the keys `[low, high)`, and a reader of it and of the window before."""
        self.commit()
        if detached or (low, high) != (self._low, self._high):
            copy = self.store.copy(low, high, detached)
            return copy.view(), self.past.added_to(copy.between, low)

        def between(start: int, stop: int) -> BaseView:
            return self.store.copy(start, stop, detached=False).view()

        return self.store.live_view(), self.past.added_to(between, low)

    @property
    def next_keys(self) -> tuple[int, int]:
        """The keys `[low, high)` of the window that is firing, or else of the next to fire."""
        return self._low, self._high

    def cutter(self, low: int, high: int) -> Callable[[], StretchBounds]:
        """Return what finds the stretches of the window `[low, high)`, as the stream is now."""
        extent = self._extent(low, high)
        if extent.high == NEVER:  # the stream has no time yet
            return partial(StretchBounds, NEVER, NEVER, NEVER, 0, False)
        if compares_windows(self.window, self.recent):
            return lambda: cut_between(self.window, extent, self._window_before(extent))
        return partial(cut_within, self.window, self.recent, extent)

    @abstractmethod
    def _extent(self, low: int, high: int) -> WindowExtent:
        """Return the keys of a window, with those of the stream so far."""

    def _window_before(self, extent: WindowExtent) -> tuple[int, int]:
        """Return the keys of the last boundary's window that came before this one."""
        raise NotImplementedError

    @abstractmethod
    def current_window(self) -> tuple[WindowBounds, int, int]:
        """Return the bounds of the window on demand, and its range of keys `[low, high)`."""

    @abstractmethod
    def fast_path_length(self, readings: Longs) -> int:
        """Return how many leading sales are routine: none is late or fires a boundary early."""

    @abstractmethod
    def can_join(self, readings: Longs, firsts: Longs) -> Bools:
        """Return whether each routine line is sure to find the basket that row `firsts` starts."""

    @abstractmethod
    def _assign_keys(self, times: Longs, readings: Longs, is_counted: Bools | None) -> Longs:
        """Move the stream on past routine events, and return their keys.

        `is_counted` marks those that start a counted basket, or is None if all do.
        """

    @abstractmethod
    def _dump_position(self) -> dict[str, int]:
        """Return how far the stream has got, as the fields that `_restore_position` takes."""

    @abstractmethod
    def _restore_position(self, position: Mapping[str, int], old: Window) -> bool:
        """Restore the position. Return whether every basket that this window needs was kept."""

    def advance(self, time: int) -> None:  # noqa: B027
        """Move stream time on, with no need for events to agree. A count window ignores it."""

    def infer_clock(self) -> None:  # noqa: B027
        """Set the clock from the restored baskets, for a state of format 1, which saved none."""

    def _observe(self, time: int, reading: Reading) -> int:
        """Move stream time to an event's reading, and return the event's key."""
        return NEVER

    def _late(self, key: int) -> Rejected:
        raise NotImplementedError

    def _key_of_unsold(self, key: int) -> int:
        """Return the key for a new basket that sold nothing."""
        return key

    def _write_staged(self) -> None:
        low = self._low - self._n_set_aside
        self.staging.commit(low, self._high)
        self.tombstones.expire(low)

    def _change_basket(
        self, name: Name, handle: int, content: Content, time: int, op: Op, rules: BasketRules
    ) -> bool:
        """Apply an event to the basket that it names. Return False if it is a duplicate."""
        staging = self.staging
        if op == "sale":
            basket, sold = staging.record(name, handle), sold_in(content)
            if basket.has_event(sold, time, op, rules.time_tags):
                return False
            is_alike = basket.has_event(sold, NEVER, op, rules.time_tags)
            raise conflict(basket.id, "another time" if is_alike else "other items")
        if op == "void" or op == "cancel":
            self.tombstones.add(staging.record(name, handle))
            staging.edit(name, None)
            return True
        is_distant = op == "line" and are_apart(staging.time_at(handle), time, HOUR)
        if op == "replace" or not staging.extend(handle, content):
            self._change_lines(name, handle, lines_of(content), op, rules)
        self.n_distant_lines += is_distant
        return True

    def _change_lines(
        self, name: Name, handle: int, given: BasketLines, op: Op, rules: BasketRules
    ) -> None:
        held = self.staging.lines_at(handle, rules)
        lines = held.replaced_by(given) if op == "replace" else held.plus(given)
        if lines.is_counted == held.is_counted:
            self.staging.edit(name, lines)
        elif lines.is_counted:
            self._start_counting(name, handle, lines, op)
        else:
            self._stop_counting(name, handle, lines)

    def _was_voided(
        self, content: Content, id: Any, time: int, op: Op, key: int, rules: BasketRules
    ) -> bool:
        """Return whether an event is a retry of one that made a basket since voided."""
        voided = self.tombstones.by_id[id]
        may_be = op not in EDITS and voided.key >= self.low_at(key)
        return may_be and voided.has_event(sold_in(content), time, op, rules.time_tags)

    @abstractmethod
    def _open_basket(
        self, content: Content, name: Name | None, time: int, op: Op, key: int
    ) -> None:
        """Start a new basket that is counted."""

    @abstractmethod
    def _start_counting(self, name: Name, handle: int, lines: BasketLines, op: Op) -> None:
        """Give `lines`, which are counted, to a basket that had sold nothing."""

    @abstractmethod
    def _stop_counting(self, name: Name, handle: int, lines: BasketLines) -> None:
        """Give `lines`, which sold nothing, to a basket that was counted."""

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


def length_until(stops: Bools) -> int:
    """Return the number of entries before the first that is true."""
    return int(stops.argmax()) if stops.any() else len(stops)

"""The contract of a source that has ordered parts, such as Kafka's partitions."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from time import time_ns
from typing import Any

import numpy as np

from ruletide.hooks.source import Batch, Clocks, Source
from ruletide.model.arrays import Indices, Longs
from ruletide.model.errors import OptionError

PartName = int | str

#: The least wait for messages that are known to be on the broker, even if `read` is given none.
_MIN_FETCH_TIMEOUT_S = 0.05


class Part:
    """The buffer of one part of a `PartedSource`: messages fetched, but not yet returned.

    A mark is a position within one part, made of plain values. The constructor takes the mark to
    start from. `PartedSource.fetch` keeps two attributes up to date:

    - `fetched`: the mark after the last message that was fetched.
    - `n_unfetched`: how many messages are still on the broker.

    >>> import ruletide
    >>> part = ruletide.Part(mark=7)
    >>> part.fetched, part.n_held, part.n_unfetched
    (7, 0, 0)
    """

    def __init__(self, mark: Any) -> None:
        self.fetched = mark
        self.n_unfetched = 0
        self.messages: list[Any] = []
        self.marks: list[Any] = []  # for each message, the mark just before it
        self.stamps = self.times = np.empty(0, np.int64)
        self.clocks: Longs | None = None  # for a time window, a row for each message
        self.first = 0  # the index of the first message that `read` has not returned

    @property
    def n_held(self) -> int:
        """The number of messages in the buffer."""
        return len(self.messages) - self.first

    @property
    def mark(self) -> Any:
        """The mark to resume from: after the last message that `read` returned."""
        return self.marks[self.first] if self.n_held else self.fetched

    @property
    def is_awaited(self) -> bool:
        """Whether the merge must wait for this part, whose next message is still on the broker."""
        return not self.n_held and self.n_unfetched > 0


class PartedSource(Source):
    """The base class of sources with ordered parts, which a cluster can share among its shards.

    `read` merges the parts by event time, so catching up on a backlog makes no message late. For a
    time window each part has its own event clock, and a message is ordered by that clock.

    A subclass implements `list_parts`, `open` and `fetch`. `open` puts a `Part` in `parts` for each
    name that `choose` returns, and `fetch` passes new messages to `hold`. A position maps each
    part's name to its mark. Failures are handled as for any `Source`.

    The runner, or a shard of a cluster, sets these attributes:

    - `assigned_parts`: the parts that this shard reads.
    - `all_parts`: all the parts that the source had when it was shared among the shards.
    - `until`: `read` stops before a message of this event time or later.
    - `read_clock(name, clock, batch)`: for a time window, returns a part's clock after each message
      of the batch, as rows that start with the time. `clock` is None unless the part has buffered
      messages, and is then the clock after them.

    >>> import ruletide
    >>> SALES = {"north": [["tea"], ["jam"]], "south": [["tea", "jam"]]}
    >>> class Shops(ruletide.PartedSource):
    ...     name = "shops"
    ...     def list_parts(self):
    ...         return sorted(SALES)
    ...     def open(self, position):
    ...         names, marks = self.choose(self.list_parts()), position or {}
    ...         self.parts = {name: ruletide.Part(marks.get(name, 0)) for name in names}
    ...     def fetch(self, limit, timeout):
    ...         for name, part in self.parts.items():
    ...             if marks := list(range(part.fetched, len(SALES[name]))):
    ...                 self.hold(part, SALES[name][part.fetched :], [0] * len(marks), marks)
    ...                 part.fetched = len(SALES[name])
    >>> runner = ruletide.Runner(Shops(ruletide.Address("shops://")), until_idle=True)
    >>> runner.run()
    >>> runner.miner.stats.applied
    3
    """

    assigned_parts: Sequence[PartName] | None = None
    all_parts: Sequence[PartName] | None = None
    until: int | None = None
    read_clock: Callable[[PartName, Longs | None, Batch], Longs] | None = None
    parts: dict[Any, Part]

    @abstractmethod
    def list_parts(self) -> list[PartName]:
        """Return the names of all the parts that exist now, in order.

        A cluster's coordinator calls this without `open`, and retries it unless it raises a
        `RuletideError`.
        """

    def choose(self, found: Sequence[PartName]) -> Sequence[PartName]:
        """Return the parts to read, given all the parts that exist. `open` calls this.

        Raises `OptionError` if the parts have changed since they were shared among the shards.
        """
        if self.all_parts is not None and list(found) != list(self.all_parts):
            raise OptionError(
                f"{self.label} had {len(self.all_parts)} parts when it was shared among the "
                f"shards, and now has {len(found)}, so a basket's events may go to another shard. "
                "Go on from fresh state; this one is left as it was."
            )
        return found if self.assigned_parts is None else self.assigned_parts

    @abstractmethod
    def fetch(self, limit: int, timeout: float) -> None:
        """Fetch messages for the parts that hold none, and then set each part's `n_unfetched`.

        `read` calls this when it has no message to return, so a failure here is a failure of
        `read`.
        """

    def hold(
        self, part: Part, messages: list[Any], stamps: Sequence[int] | Longs, marks: Iterable[Any]
    ) -> None:
        """Add fetched messages to a part's buffer. `fetch` calls this.

        `stamps` are as in a `Batch`, and `marks` has the mark from which each message would be read
        again.
        """
        filled_stamps = np.array(stamps, np.int64)
        times = filled_stamps = np.where(filled_stamps > 0, filled_stamps, time_ns() // 1000)
        if len(self.parts) > 1 or self.until is not None:
            times = self._event_times(part, Batch(messages, stamps=filled_stamps.tolist()))
        first, part.first = part.first, 0
        part.messages, part.marks = part.messages[first:] + messages, [*part.marks[first:], *marks]
        part.stamps = np.concatenate((part.stamps[first:], filled_stamps))
        part.times = np.concatenate((part.times[first:], times))

    def read(self, limit: int, timeout: float) -> Batch:
        """Return up to `limit` buffered messages in order of time, calling `fetch` if need be."""
        parts, before = self.parts.values(), self.position
        if any(part.is_awaited for part in parts):
            self.fetch(limit, max(timeout, _MIN_FETCH_TIMEOUT_S))
        elif self.next_time is None or self.has_reached_until:
            self.fetch(limit, timeout)
        messages, stamps, clocks = self._merge(limit)
        backlog = sum(part.n_held + part.n_unfetched for part in parts)
        position = self.position if self.position != before else None
        return Batch(messages, position, stamps, backlog, drained=not backlog, clocks=clocks)

    @property
    def position(self) -> dict[PartName, Any]:
        """Each part's mark, by the part's name."""
        return {name: part.mark for name, part in self.parts.items()}

    @property
    def next_time(self) -> int | None:
        """The event time of the next message, or None if that message is not yet known."""
        part = self._next_part()
        return None if part is None else part.times.item(part.first)

    @property
    def has_reached_until(self) -> bool:
        """Whether the next message is too late for `until`."""
        time = self.next_time
        return time is not None and self.until is not None and time >= self.until

    def peek(self) -> Batch:
        """Return the next message, unconsumed. A shard calls this if `has_reached_until`."""
        part = self._next_part()
        assert part is not None
        span = slice(part.first, part.first + 1)
        clocks = self._clocks_of([part], [span], np.zeros(1, np.int64))
        return Batch(part.messages[span], stamps=part.stamps[span].tolist(), clocks=clocks)

    def skip(self) -> None:
        """Consume the message that `peek` returned."""
        part = self._next_part()
        assert part is not None
        part.first += 1

    def _name_of(self, part: Part) -> PartName:
        return next(name for name, each in self.parts.items() if each is part)  # type: ignore[no-any-return]

    def _event_times(self, part: Part, batch: Batch) -> Longs:
        """Return the times by which new messages are merged, and extend the part's clocks."""
        if self.read_clock is None:
            return np.asarray(self.times_of(batch), np.int64)
        buffered = part.clocks[part.first :] if part.clocks is not None and part.n_held else None
        clock = None if buffered is None else buffered[-1]
        added = self.read_clock(self._name_of(part), clock, batch)
        part.clocks = added if buffered is None else np.concatenate((buffered, added))
        return added[:, 0]

    def _clocks_of(
        self, parts: list[Part], spans: list[slice], order: Indices | slice
    ) -> Clocks | None:
        """Return the clocks of a span of each part's messages, joined and then put in `order`."""
        pairs = zip(parts, spans, strict=True)
        rows = {self._name_of(p): p.clocks[span] for p, span in pairs if p.clocks is not None}
        if not rows:
            return None
        last = {name: each[-1] for name, each in rows.items() if len(each)}
        return Clocks(np.concatenate([*rows.values()])[order], last)

    def _mergeable_parts(self) -> list[Part]:
        """Return the parts that hold messages, or none while any part is awaited.

        They are in order of name, which breaks ties in time.
        """
        parts = [self.parts[name] for name in sorted(self.parts)]
        return [] if any(part.is_awaited for part in parts) else [p for p in parts if p.n_held]

    def _next_part(self) -> Part | None:
        return min(self._mergeable_parts(), key=lambda part: part.times[part.first], default=None)

    def _merge(self, limit: int) -> tuple[list[Any], list[int], Clocks | None]:
        """Take up to `limit` messages in order of time. Return them, their stamps and clocks.

        Repeatedly taking the earliest first message gives the same order as a stable sort by each
        part's running maximum time, which NumPy can do at once.
        """
        if not (parts := self._mergeable_parts()):
            return [], [], None
        spans = [slice(part.first, part.first + limit) for part in parts]
        if len(parts) == 1 and self.until is None:  # there is nothing to sort or to stop at
            [part], [span] = parts, spans
            part.first += len(taken := part.messages[span])
            return taken, part.stamps[span].tolist(), self._clocks_of(parts, spans, slice(None))
        keys = [np.maximum.accumulate(p.times[span]) for p, span in zip(parts, spans, strict=True)]
        lengths, merged = list(map(len, keys)), np.concatenate(keys)
        order = np.argsort(merged, kind="stable")[:limit]
        if self.until is not None:
            order = order[merged[order] < self.until]
        # Stop where a part runs out while it has more on the broker, since those may come next.
        last_buffered = np.cumsum(lengths)[[part.n_unfetched > 0 for part in parts]] - 1
        if len(stops := np.flatnonzero(np.isin(order, last_buffered))):
            order = order[: stops[0] + 1]

        messages, stamps, spans = [], [], []
        part_indices = np.repeat(np.arange(len(parts)), lengths)[order]
        counts = np.bincount(part_indices, minlength=len(parts)).tolist()
        for part, n in zip(parts, counts, strict=True):
            spans.append(span := slice(part.first, part.first + n))
            messages += part.messages[span]
            stamps += part.stamps[span].tolist()
            part.first += n
        if len(parts) == 1:
            return messages, stamps, self._clocks_of(parts, spans, order)
        merged_order = np.argsort(np.argsort(order))
        clocks = self._clocks_of(parts, spans, merged_order)
        indices = merged_order.tolist()
        return [messages[at] for at in indices], [stamps[at] for at in indices], clocks

"""Sources that come in ordered parts, such as partitions, which a cluster can share out."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from time import time_ns
from typing import Any

import numpy as np

from ruletide.hooks.source import Batch, Clocks, Source
from ruletide.model.arrays import Indices, Longs
from ruletide.model.errors import OptionError

PartName = int | str

#: Seconds to wait for messages that are known to be on their way, however great the hurry.
_A_MOMENT = 0.05


class Part:
    """The messages of one part that were fetched, and not yet given.

    A mark is a place in the part, as plain values.
    """

    def __init__(self, mark: Any) -> None:
        self.fetched = mark  #: the mark after all that was fetched
        self.n_unfetched = 0  #: still on the broker
        self.messages: list[Any] = []
        self.marks: list[Any] = []  # from which each would be read again
        self.stamps = self.times = np.empty(0, np.int64)
        self.clocks: Longs | None = None  # a row for each message, if they are merged by clock
        self.first = 0  # those before it were given

    @property
    def n_held(self) -> int:
        return len(self.messages) - self.first

    @property
    def mark(self) -> Any:
        """Where to go on from, after all that was given."""
        return self.marks[self.first] if self.n_held else self.fetched

    @property
    def is_awaited(self) -> bool:
        """Whether its next message, which may be the earliest of all, is still on the broker."""
        return not self.n_held and self.n_unfetched > 0


class PartedSource(Source):
    """It gives the earliest of its parts' next messages, so catching up makes nothing late.

    For a time window, each part has an event clock, and a message is as early as that clock is.

    `open` fills `parts`, and `fetch` hands what comes to `hold`. A position is each part's mark.
    """

    #: Set by a shard: the parts that it is to read, and all that there are meant to be.
    share: Sequence[PartName] | None = None
    whole: Sequence[PartName] | None = None
    #: Set by a shard: `read` stops before a message that is of this time or later.
    until: int | None = None
    #: Set by the runner, for a time window. Given a part's name, its clock if that is ahead of the
    #: runner's, and more of its messages, it returns the clock after each, with the time first.
    read_clock: Callable[[PartName, Longs | None, Batch], Longs] | None = None
    parts: dict[Any, Part]

    @abstractmethod
    def list_parts(self) -> list[PartName]:
        """The names of all the parts that there are now, in order. It need not be open."""

    def choose(self, found: Sequence[PartName]) -> Sequence[PartName]:
        """Which to read, of all the parts that there are."""
        if self.whole is not None and list(found) != list(self.whole):
            raise OptionError(
                f"{self.label} had {len(self.whole)} parts when it was shared among the shards, "
                f"and now has {len(found)}, so a basket's events may go to another shard. Go on "
                "from fresh state; this one is left as it was."
            )
        return found if self.share is None else self.share

    @abstractmethod
    def fetch(self, limit: int, timeout: float) -> None:
        """Get more for the parts that hold nothing, and only then set each one's `n_unfetched`."""

    def hold(self, part: Part, messages: list[Any], stamps: list[int], marks: list[Any]) -> None:
        """`stamps` are as in a `Batch`."""
        known = np.array(stamps, np.int64)
        times = known = np.where(known > 0, known, time_ns() // 1000)
        if len(self.parts) > 1 or self.until is not None:
            times = self._merge_times(part, Batch(messages, stamps=known.tolist()))
        first, part.first = part.first, 0
        part.messages, part.marks = part.messages[first:] + messages, part.marks[first:] + marks
        part.stamps = np.concatenate((part.stamps[first:], known))
        part.times = np.concatenate((part.times[first:], times))

    def read(self, limit: int, timeout: float) -> Batch:
        parts, before = self.parts.values(), self.position
        if any(part.is_awaited for part in parts):
            self.fetch(limit, max(timeout, _A_MOMENT))
        elif self.next_time is None or self.is_held_back:
            self.fetch(limit, timeout)
        messages, stamps, clocks = self._merge(limit)
        backlog = sum(part.n_held + part.n_unfetched for part in parts)
        moved = self.position if self.position != before else None
        return Batch(messages, moved, stamps, backlog=backlog, drained=not backlog, clocks=clocks)

    @property
    def position(self) -> dict[PartName, Any]:
        return {name: part.mark for name, part in self.parts.items()}

    @property
    def next_time(self) -> int | None:
        """That of the next message, if it is known."""
        part = self._next_part()
        return None if part is None else part.times.item(part.first)

    @property
    def is_held_back(self) -> bool:
        time = self.next_time
        return time is not None and self.until is not None and time >= self.until

    def peek(self) -> Batch:
        """The next message, which must be known. It stays the next until `skip`."""
        part = self._next_part()
        assert part is not None
        run = slice(part.first, part.first + 1)
        clocks = self._clocks([part], [run], np.zeros(1, np.int64))
        return Batch(part.messages[run], stamps=part.stamps[run].tolist(), clocks=clocks)

    def skip(self) -> None:
        part = self._next_part()
        assert part is not None
        part.first += 1

    def _name_of(self, part: Part) -> PartName:
        return next(name for name, each in self.parts.items() if each is part)  # type: ignore[no-any-return]

    def _merge_times(self, part: Part, batch: Batch) -> Longs:
        if self.read_clock is None:
            return np.asarray(self.times_of(batch), np.int64)
        held = part.clocks[part.first :] if part.clocks is not None and part.n_held else None
        new = self.read_clock(self._name_of(part), None if held is None else held[-1], batch)
        part.clocks = new if held is None else np.concatenate((held, new))
        return new[:, 0]

    def _clocks(self, parts: list[Part], runs: list[slice], places: Indices) -> Clocks | None:
        """Those of a run of each part's messages, in the order of `places`."""
        pairs = zip(parts, runs, strict=True)
        rows = {self._name_of(p): p.clocks[run] for p, run in pairs if p.clocks is not None}
        if not rows:
            return None
        last = {name: each[-1] for name, each in rows.items() if len(each)}
        return Clocks(np.concatenate([*rows.values()])[places], last)

    def _holding(self) -> list[Part]:
        """In the order that breaks ties; none, while the next message can't be told."""
        parts = [self.parts[name] for name in sorted(self.parts)]
        return [] if any(part.is_awaited for part in parts) else [p for p in parts if p.n_held]

    def _next_part(self) -> Part | None:
        return min(self._holding(), key=lambda part: part.times[part.first], default=None)

    def _merge(self, limit: int) -> tuple[list[Any], list[int], Clocks | None]:
        """Taking the earliest head each time is the same as sorting by the latest time so far."""
        if not (parts := self._holding()):
            return [], [], None
        runs = [slice(part.first, part.first + limit) for part in parts]
        keys = [np.maximum.accumulate(p.times[run]) for p, run in zip(parts, runs, strict=True)]
        lengths, merged = list(map(len, keys)), np.concatenate(keys)
        order = np.argsort(merged, kind="stable")[:limit]
        if self.until is not None:
            order = order[merged[order] < self.until]
        lasts = np.cumsum(lengths)[[part.n_unfetched > 0 for part in parts]] - 1
        if len(stops := np.flatnonzero(np.isin(order, lasts))):  # that part will be awaited
            order = order[: stops[0] + 1]

        messages, stamps, runs = [], [], []
        owners = np.repeat(np.arange(len(parts)), lengths)[order]
        for part, n in zip(parts, np.bincount(owners, minlength=len(parts)).tolist(), strict=True):
            runs.append(run := slice(part.first, part.first + n))
            messages += part.messages[run]
            stamps += part.stamps[run].tolist()
            part.first += n
        if len(parts) == 1:
            return messages, stamps, self._clocks(parts, runs, order)
        places = np.argsort(np.argsort(order))
        clocks = self._clocks(parts, runs, places)
        merged_at = places.tolist()
        return [messages[at] for at in merged_at], [stamps[at] for at in merged_at], clocks

"""A running stream's status and history, as the HTTP API and users read them."""

from __future__ import annotations

from collections import Counter, deque
from datetime import datetime
from typing import Any, NamedTuple, Protocol

import msgspec

from ruletide.miner import BaseMiner
from ruletide.model.errors import RuletideError
from ruletide.results.packed import StoredSnapshot
from ruletide.results.snapshot import Snapshot
from ruletide.windows.processor import Stats, WindowStatus
from ruletide.windows.window import Window

#: How many of the latest messages `RecentMessages` looks at.
_RECENT_MESSAGES = 100
#: Fewer bad messages than this are never a problem.
_MIN_BAD_MESSAGES = 10
_ALL, _UNTIMED = "all", "untimed"


class Unavailable(RuletideError):
    """The window can't be mined now, because a cluster lacks a shard. Try again soon.

    >>> import ruletide
    >>> streams, window = "redis://localhost/0?stream=a&stream=b", ruletide.Tumbling("1d")
    >>> with ruletide.ClusterRunner(streams, cluster=2, state="idle", window=window) as runner:
    ...     runner.miner.snapshot()
    Traceback (most recent call last):
    ruletide.service.status.Unavailable: a snapshot needs every shard, and the shards have not...
    """


class Status(msgspec.Struct, frozen=True, kw_only=True):
    """The health of a running stream, from `Runner.status`. It holds no credentials.

    >>> import ruletide
    >>> runner = ruletide.Runner([["tea"], ["jam"]])
    >>> runner.run()
    >>> runner.status().window_baskets, runner.status().problems
    (2, ())
    """

    events: Stats
    window: str
    window_baskets: int
    problems: tuple[str, ...] = ()  #: such as a broker that is down, or a boundary that failed
    lag_messages: int | None = None  #: still on the broker. Both lags are None while unknown
    lag_seconds: float | None = None  #: between a message's arrival there and its being applied
    mining_seconds: float | None = None  #: of the latest boundary
    waiting_baskets: int = 0  #: of the window's baskets, those dated after its next boundary
    in_doubt: int = 0  #: redelivered messages that were counted, and may be repeats
    left_out: dict[str, int] = {}  #: lines that are not sales, such as voided ones, by reason
    unsent_snapshots: int = 0
    paused: bool = False  #: intake is waiting for a sink
    alive: bool = True  #: the loop that reads and mines is making progress

    @staticmethod
    def of(window: Window, counts: WindowStatus, **others: Any) -> Status:
        """Return the status of a window with these counts, and any other fields."""
        others |= {"window_baskets": counts.n_baskets, "waiting_baskets": counts.n_waiting}
        return Status(events=counts.stats, window=repr(window), **others)

    def without_lag(self) -> Status:
        """Internal: return this status for a time when the source is not being read."""
        return msgspec.structs.replace(self, lag_messages=None, lag_seconds=None)


class Boundary(msgspec.Struct, frozen=True, kw_only=True):
    """A summary of one snapshot in a runner's history.

    >>> import ruletide
    >>> runner = ruletide.Runner([["tea"]] * 4, window=ruletide.Tumbling(2))
    >>> runner.run()
    >>> [(each.sequence, each.n_baskets) for each in runner.history()]
    [(1, 2), (2, 2)]
    """

    sequence: int
    group: str | None = None  #: with `by`, a boundary has an entry for each group
    start: datetime | None
    end: datetime | None
    partial: bool
    error: str | None
    n_baskets: int
    n_rules: int

    @staticmethod
    def of(snapshot: Snapshot) -> Boundary:
        """Return the summary of a snapshot."""
        shared = {name: getattr(snapshot, name) for name in Boundary.__struct_fields__[:-1]}
        return Boundary(**shared, n_rules=len(snapshot.rules))


class HistoryEntry(NamedTuple):
    """The snapshot of one boundary and group in the history, still packed."""

    boundary: Boundary
    stored: StoredSnapshot
    #: The `scope_of` the query that mined it. State format 1 did not keep that.
    scope: int | None


class RunnerStatusView(Protocol):
    """What the HTTP API reads from a runner, on any thread, without waiting for mining."""

    @property
    def miner(self) -> BaseMiner: ...

    def status(self) -> Status: ...

    def history(self) -> list[Boundary]:
        """Return the summaries of the snapshots in the history, oldest first."""

    def stored_history(self) -> list[HistoryEntry]:
        """Return each summary in the history with its snapshot, oldest first."""

    def stored_snapshot(self, sequence: int, group: str | None = None) -> StoredSnapshot | None:
        """Return a boundary's snapshot, or None if it has left the history."""


class RecentMessages:
    """Reports a `problem` while most of the latest messages were rejected or had no time.

    `totals` holds the highest counts observed so far. It is updated in place, so it can be saved.
    """

    def __init__(self, totals: dict[str, int]) -> None:
        self.problem: str | None = None
        self._totals = totals
        self._batches: deque[Counter[str]] = deque(maxlen=_RECENT_MESSAGES)

    def observe(self, events: Stats) -> None:
        """Take the stream's totals after a batch, and update `problem`."""
        totals = Counter[str]({_ALL: events.handled, _UNTIMED: events.untimed})
        totals.update(events.rejected_by_reason)
        # A cluster's totals fall while its shards start, or read again what they had not saved.
        batch = totals - Counter(self._totals)
        self._totals.update({key: totals[key] for key in batch})
        if batch[_ALL]:
            self._batches.appendleft(batch)
            if self.problem or len(batch) > 1:  # good messages alone can't make a problem
                self.problem = self._find_problem()

    def _find_problem(self) -> str | None:
        recent = Counter[str]()
        for batch in self._batches:
            n_taken = min(batch[_ALL], _RECENT_MESSAGES - recent[_ALL])
            if not n_taken:
                break
            recent.update({key: n * n_taken // batch[_ALL] for key, n in batch.items()})
        n_recent = recent.pop(_ALL)
        if recent.total() < _MIN_BAD_MESSAGES or 2 * recent.total() <= n_recent:
            return None
        untimed = "have no time, though earlier sales had one"
        keys = [key for key, _ in (+recent).most_common()]
        causes = [untimed if key == _UNTIMED else f"are rejected as {key}" for key in keys]
        return f"most recent messages {' or '.join(causes)}"

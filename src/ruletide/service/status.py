"""What the HTTP API needs of a running stream."""

from __future__ import annotations

from datetime import datetime
from typing import Protocol

import msgspec

from ruletide.miner import Miner
from ruletide.model.errors import RuletideError
from ruletide.results.packed import StoredSnapshot
from ruletide.results.snapshot import Snapshot
from ruletide.windows.intake import Stats


class Unavailable(RuletideError):
    """The window can't be mined just now, but soon should be."""


class Status(msgspec.Struct, frozen=True, kw_only=True):
    """The stream's health. It holds no credentials."""

    events: Stats
    window: str
    window_baskets: int
    problems: tuple[str, ...] = ()  #: such as a broker that is down, or a boundary that failed
    lag_messages: int | None = None  #: still on the broker, where it can say
    lag_seconds: float | None = None  #: between a message's arrival there and its being applied
    mining_seconds: float | None = None  #: of the latest boundary
    waiting_baskets: int = 0  #: of the window's baskets, those dated after its next boundary
    in_doubt: int = 0  #: redelivered messages that were counted, and may be repeats
    unsent_snapshots: int = 0
    paused: bool = False  #: intake is waiting for a sink
    alive: bool = True  #: the loop that reads and mines is making progress


class Boundary(msgspec.Struct, frozen=True, kw_only=True):
    """An entry in the bounded history of snapshots."""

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
        shared = {name: getattr(snapshot, name) for name in Boundary.__struct_fields__[:-1]}
        return Boundary(**shared, n_rules=len(snapshot.rules))


class RunnerStatusView(Protocol):
    """Any thread may call these, and none of them waits for a boundary to be mined."""

    @property
    def miner(self) -> Miner: ...

    def status(self) -> Status: ...

    def history(self) -> list[Boundary]:
        """The oldest first."""

    def kept(self, sequence: int, group: str | None = None) -> StoredSnapshot | None:
        """A boundary's snapshot, if it is still in the history."""

"""The snapshots that requests are answered from: mined now, or read from the history."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from threading import Lock
from time import monotonic
from typing import Any, TypeVar

from litestar.exceptions import NotFoundException

from ruletide.model.errors import OptionError
from ruletide.model.query import Query, unknown
from ruletide.service.feed import Boundary, Feed
from ruletide.service.http.lane import Lane
from ruletide.snapshot import Snapshot

T = TypeVar("T")

#: Before the first boundary, recommendations come from a snapshot at most this many seconds old.
FRESH_SECONDS = 5.0


class Desk:
    def __init__(self, feed: Feed) -> None:
        self.feed = feed
        # Apart, so that a till never waits behind an analyst's query, or their browsing.
        self.mining = Lane(running=2, waiting=8)
        self.reading = Lane(running=2, waiting=32)
        self.recommending = Lane(running=4, waiting=1024)
        self.at = lru_cache(maxsize=4)(self._load)
        self._serving: dict[str | None, Snapshot] = {}
        self._serving_sequence: int | None = None
        self._stale_at = 0.0
        self._refreshing = Lock()

    @property
    def query(self) -> Query:
        """The process's own."""
        return self.feed.miner._plan.query

    def is_grouped(self, options: Mapping[str, Any]) -> bool:
        return bool(self.query.override(options).options().get("by"))

    def now(self, options: Mapping[str, Any]) -> dict[str | None, Snapshot]:
        """By group, which is None unless `by` is set."""
        miner: Any = self.feed.miner
        if self.is_grouped(options):
            return {snapshot.group: snapshot for snapshot in miner.snapshots(**options)}
        return {None: miner.snapshot(**options)}

    def history(self, group: str | None) -> list[Boundary]:
        return [entry for entry in self.feed.history() if entry.group == group]

    def stored(self, sequence: int, group: str | None) -> bytes:
        history = self.feed.history()
        groups = {entry.group: entry for entry in history if entry.sequence == sequence}
        if groups:
            of_group(groups, group)
            if (stored := self.feed.stored(sequence, group)) is not None:
                return stored
        kept = f"has {history[0].sequence} to {history[-1].sequence}" if history else "is empty"
        raise NotFoundException(f"there is no snapshot {sequence}; the history {kept}")

    def latest(self, group: str | None) -> Snapshot:
        """The latest boundary's snapshot or, before there is one, a recent one of the window."""
        with self._refreshing:
            history = self.feed.history()
            if not history:
                if monotonic() >= self._stale_at:
                    self._serving = self.now({})
                    self._stale_at = monotonic() + FRESH_SECONDS
                return of_group(self._serving, group)
            sequence = history[-1].sequence
            if sequence != self._serving_sequence:
                self._serving, self._serving_sequence = {}, sequence
            if group not in self._serving:
                self._serving[group] = self.at(sequence, group)
            return self._serving[group]

    def _load(self, sequence: int, group: str | None) -> Snapshot:
        return Snapshot.from_json(self.stored(sequence, group))


def of_group(groups: Mapping[str | None, T], group: str | None) -> T:
    if group in groups:
        return groups[group]
    names = sorted(filter(None, groups))
    if group is None and names:
        raise OptionError(f"there is a snapshot for each group; set group to one of {names}")
    raise NotFoundException(unknown("group", group, names) if group and names else "no such group")

"""The snapshots that requests are answered from: mined now, or read from the history."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from threading import Lock
from time import monotonic
from typing import Any, TypeVar

import msgspec
from litestar.exceptions import NotFoundException, ServiceUnavailableException

from ruletide.model.errors import OptionError, RuletideError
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
        self._recent: dict[int, dict[str | None, Snapshot]] = {}
        self._parsed = lru_cache(maxsize=4)(self._parse)
        self.rule_at = lru_cache(maxsize=4096)(self._find)
        self._serving: dict[str | None, Snapshot] = {}
        self._serving_sequence: int | None = None
        self._stale_at = 0.0
        self._failure: str | None = None
        self._refreshing = Lock()

    @property
    def query(self) -> Query:
        """The process's own."""
        return self.feed.miner.query

    def remember(self, snapshot: Snapshot) -> None:
        """Keep the last two boundaries as they were mined: parsing them back would slow intake."""
        self._recent.setdefault(snapshot.sequence, {})[snapshot.group] = snapshot
        if len(self._recent) > 2:
            del self._recent[min(self._recent)]

    def now(self, options: Mapping[str, Any]) -> dict[str | None, Snapshot]:
        """By group, which is None unless `by` is set."""
        return {snapshot.group: snapshot for snapshot in self.feed.miner.snapshots(**options)}

    def history(self, group: str | None) -> list[Boundary]:
        return [entry for entry in self.feed.history() if entry.group == group]

    def stored(self, sequence: int, group: str | None) -> bytes:
        self._check_listed(sequence, group)
        stored = self.feed.stored(sequence, group)
        if stored is None:
            raise NotFoundException(f"snapshot {sequence} has just left the history")
        return stored

    def at(self, sequence: int, group: str | None) -> Snapshot:
        self._check_listed(sequence, group)  # one that is mined may not be committed yet
        return self._recent.get(sequence, {}).get(group) or self._parsed(sequence, group)

    def latest(self, group: str | None) -> Snapshot:
        """The latest boundary's snapshot or, before there is one, a recent one of the window."""
        with self._refreshing:
            history = self.feed.history()
            if not history:
                return _of_group(self._lately(), group)
            sequence = history[-1].sequence
            if sequence != self._serving_sequence:
                self._serving, self._serving_sequence = {}, sequence
            if group not in self._serving:
                self._serving[group] = self.at(sequence, group)
            return self._serving[group]

    def _lately(self) -> dict[str | None, Snapshot]:
        """The open window. A failure is kept too, or every call would mine it again."""
        if monotonic() >= self._stale_at:
            try:
                self._serving, self._failure = self.now({}), None
            except RuletideError as error:
                self._failure = str(error)
            self._stale_at = monotonic() + FRESH_SECONDS
        if self._failure:
            raise ServiceUnavailableException(f"the window has no rules: {self._failure}")
        return self._serving

    def _check_listed(self, sequence: int, group: str | None) -> None:
        history = self.feed.history()
        groups = {entry.group: entry for entry in history if entry.sequence == sequence}
        if not groups:
            kept = f"has {history[0].sequence} to {history[-1].sequence}" if history else "is empty"
            raise NotFoundException(f"there is no snapshot {sequence}; the history {kept}")
        _of_group(groups, group)

    def _parse(self, sequence: int, group: str | None) -> Snapshot:
        return Snapshot.from_json(self.stored(sequence, group))

    def _find(self, sequence: int, group: str | None, opening: bytes) -> Any:
        """The rule whose JSON opens so. A search of the bytes is far quicker than parsing them.

        Quotes within a name are escaped, so no name can pass for the opening of a rule.
        """
        stored = self.feed.stored(sequence, group) or b""
        start = stored.find(opening)
        if start < 0:
            return None
        return msgspec.json.decode(stored[start : stored.index(b"}", start + len(opening)) + 1])


def _of_group(groups: Mapping[str | None, T], group: str | None) -> T:
    if group in groups:
        return groups[group]
    names = sorted(filter(None, groups))
    if group is None and names:
        raise OptionError(f"there is a snapshot for each group; set group to one of {names}")
    if group is None or not names:
        raise NotFoundException("that snapshot has no groups")
    raise NotFoundException(unknown("group", group, names))

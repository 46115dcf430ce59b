"""The snapshots that requests are answered from: mined now, or read from the history."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from secrets import token_hex
from threading import Lock
from time import monotonic
from typing import Any, TypeVar

from litestar.di import NamedDependency
from litestar.exceptions import NotFoundException, ServiceUnavailableException

from ruletide.model.errors import OptionError, RuletideError
from ruletide.model.event import Item
from ruletide.model.name_matching import unknown_name_message
from ruletide.model.query import Query
from ruletide.model.tuning import tuning
from ruletide.query.build_snapshot import ProgressCallback
from ruletide.results.dashboard.findings import Sides
from ruletide.results.packed import StoredSnapshot
from ruletide.results.snapshot import Snapshot
from ruletide.service.history import fraction_in
from ruletide.service.http.closed_window import ClosedWindows
from ruletide.service.http.limits import BoundedExecutor, DownloadLimiter
from ruletide.service.status import HistoryEntry, RunnerStatusView

T = TypeVar("T")
_MAX_FRACTIONS = 4096


class SnapshotCache:
    """What the routes share: access to a runner's snapshots, and the limits on that work.

    It caches the snapshots whose rules `/recommend` can use, and what `fraction_at` finds.
    """

    def __init__(self, runner: RunnerStatusView) -> None:
        self.runner = runner
        #: Tells this server's snapshots from those that an earlier one gave the same numbers.
        self.run = token_hex(8)
        # Separate, so that a till's recommendation never waits behind an analyst's requests.
        self.mining = BoundedExecutor(running=2, waiting=8)
        self.reading = BoundedExecutor(running=2, waiting=32)
        self.recommending = BoundedExecutor(running=4, waiting=1024)
        self.recommending_many = BoundedExecutor(running=1, waiting=32)
        self.downloads = DownloadLimiter(4)
        self.closed = ClosedWindows()
        self._fractions: dict[object, tuple[int, int] | None] = {}
        self._latest: dict[str | None, Snapshot] = {}
        self._latest_sequence: int | None = None
        self._stale_at = 0.0
        self._failure: str | None = None
        self._latest_lock = Lock()
        taxonomy = self.query.taxonomy
        self._counts_as: Callable[[Item], list[Item]] | None
        self._counts_as = taxonomy and partial(taxonomy.labels_at, levels=self.query.levels)

    @property
    def query(self) -> Query:
        """The process's own query, which a URL's parameters override."""
        return self.runner.miner.query

    def on_boundary(self, snapshot: Snapshot) -> None:
        """Note the latest boundary's taxonomy, which a stored snapshot lacks, and its baskets."""
        self.closed.keep(self.runner.miner, snapshot.bounds)
        self._counts_as = snapshot.counts_as

    def mine_now(
        self, options: Mapping[str, Any], progress: ProgressCallback | None = None
    ) -> dict[str | None, Snapshot]:
        """Mine the window, and return its snapshots by group. The group is None without `by`."""
        found = self.runner.miner.snapshots(progress=progress, **options)
        return {snapshot.group: snapshot for snapshot in found}

    def stored(self, sequence: int, group: str | None) -> StoredSnapshot:
        """Return a boundary's snapshot, still packed, or answer 404 if it is not in the history."""
        history = self.runner.history()
        groups = {entry.group: entry for entry in history if entry.sequence == sequence}
        if not groups:
            span = f"has {history[0].sequence} to {history[-1].sequence}" if history else "is empty"
            raise NotFoundException(f"there is no snapshot {sequence}; the history {span}")
        of_group(groups, group)
        if (stored := self.runner.stored_snapshot(sequence, group)) is None:
            raise NotFoundException(f"snapshot {sequence} has just left the history")
        return stored

    def snapshot_at(self, sequence: int, group: str | None) -> Snapshot:
        """Return a boundary's snapshot, unpacked and ready to recommend from."""
        return replace(self.stored(sequence, group).snapshot(), counts_as=self._counts_as)

    def latest(self, group: str | None) -> Snapshot:
        """Return the latest boundary's snapshot or, before any, a recent one of the window."""
        with self._latest_lock:
            history = self.runner.history()
            if not history:
                return of_group(self._recent_open_window(), group)
            sequence = history[-1].sequence
            if sequence != self._latest_sequence:
                self._latest, self._latest_sequence = {}, sequence
            if group not in self._latest:
                self._latest[group] = self.snapshot_at(sequence, group)
            return self._latest[group]

    def _recent_open_window(self) -> dict[str | None, Snapshot]:
        """Return the open window's snapshots, mining them again if they are stale.

        A failure is cached too, or every call would mine the window again.
        """
        if monotonic() >= self._stale_at:
            try:
                self._latest, self._failure = self.mine_now({"findings": False}), None
            except RuletideError as error:
                self._failure = str(error)
            self._stale_at = monotonic() + tuning.recommend_max_age_s
        if self._failure:
            raise ServiceUnavailableException(f"the window has no rules: {self._failure}")
        return self._latest

    def fraction_at(self, entry: HistoryEntry, sides: Sides) -> tuple[int, int] | None:
        """Return a rule's or an itemset's count at a boundary, and the baskets that it is among."""
        key = entry.boundary.sequence, entry.boundary.group, sides
        if len(self._fractions) >= _MAX_FRACTIONS:
            self._fractions = {}
        if key not in (known := self._fractions):
            known[key] = fraction_in(entry.stored.snapshot(), *sides)
        return known[key]


#: The type of a route's parameter `cache`, which the application supplies.
Cache = NamedDependency[SnapshotCache]


def of_group(groups: Mapping[str | None, T], group: str | None) -> T:
    """Return a group's value, or raise an error that says which groups there are."""
    if group in groups:
        return groups[group]
    names = sorted(filter(None, groups))
    if group is None and names:
        raise OptionError(f"there is a snapshot for each group; set group to one of {names}")
    if group is None or not names:
        raise NotFoundException("that snapshot has no groups")
    raise NotFoundException(unknown_name_message("group", group, names))

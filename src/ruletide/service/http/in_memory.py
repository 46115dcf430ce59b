"""Serves a bare miner over HTTP, for a stream that has no source and no state."""

from __future__ import annotations

from collections import deque
from contextlib import suppress

from ruletide.miner import Miner
from ruletide.results.packed import StoredSnapshot, pack_snapshot
from ruletide.results.snapshot import Snapshot
from ruletide.service.history import scope_of
from ruletide.service.status import Boundary, HistoryEntry, Status


class InMemoryRunner:
    """Implements `RunnerStatusView` for a miner, keeping its latest `keep` snapshots."""

    def __init__(self, miner: Miner, keep: int = 100) -> None:
        self.miner = miner
        self._kept: deque[HistoryEntry] = deque(maxlen=keep)
        self._status = Status.of(miner.window, miner.window_status())
        miner.subscribe(self._keep)

    def status(self) -> Status:
        """Return the status now, or the previous one while a boundary is being mined."""
        with suppress(TimeoutError):
            counts, seconds = self.miner.window_status(timeout=0.05), self.miner.mining_seconds
            self._status = Status.of(self.miner.window, counts, mining_seconds=seconds)
        return self._status

    def history(self) -> list[Boundary]:
        return [entry.boundary for entry in self._kept.copy()]

    def stored_history(self) -> list[HistoryEntry]:
        return list(self._kept.copy())

    def stored_snapshot(self, sequence: int, group: str | None = None) -> StoredSnapshot | None:
        by_key = {(entry.sequence, entry.group): kept for entry, kept, _ in self._kept.copy()}
        return by_key.get((sequence, group))

    def _keep(self, snapshot: Snapshot) -> None:
        scope = scope_of(self.miner.query)
        self._kept.append(HistoryEntry(Boundary.of(snapshot), pack_snapshot(snapshot), scope))

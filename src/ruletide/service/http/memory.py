"""A feed over a bare miner, for a stream that has no broker and no state."""

from __future__ import annotations

from collections import deque

from ruletide.miner import Miner
from ruletide.results.packed import StoredSnapshot, pack_snapshot
from ruletide.results.snapshot import Snapshot
from ruletide.service.status import Boundary, Status


class InMemoryRunner:
    """Keeps the miner's latest `keep` snapshots."""

    def __init__(self, miner: Miner, keep: int = 100) -> None:
        self.miner = miner
        self._kept: deque[tuple[Boundary, StoredSnapshot]] = deque(maxlen=keep)
        self._status = self._read_status()
        miner.subscribe(self._keep)

    def status(self) -> Status:
        """While a boundary is being mined, the one from before."""
        if self.miner.intake.lock.acquire(timeout=0.05):
            try:
                self._status = self._read_status()
            finally:
                self.miner.intake.lock.release()
        return self._status

    def history(self) -> list[Boundary]:
        return [entry for entry, _ in self._kept.copy()]

    def kept(self, sequence: int, group: str | None = None) -> StoredSnapshot | None:
        marked = {(entry.sequence, entry.group): kept for entry, kept in self._kept.copy()}
        return marked.get((sequence, group))

    def _read_status(self) -> Status:
        return Status(
            events=self.miner.stats,
            window=repr(self.miner.window),
            window_baskets=self.miner.count([]),
            mining_seconds=self.miner.mining_seconds,
        )

    def _keep(self, snapshot: Snapshot) -> None:
        self._kept.append((Boundary.of(snapshot), pack_snapshot(snapshot)))

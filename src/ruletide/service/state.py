"""The one transaction that holds the baskets, the position, the snapshots and the rejections."""

from __future__ import annotations

import os

from ruletide.miner import Miner
from ruletide.service import rejections
from ruletide.service.outbox import Outbox
from ruletide.service.progress import read_progress
from ruletide.state.database import StateDatabase


class ServiceState:
    """Locks a folder, and restores the miner and the outbox from it."""

    def __init__(
        self, folder: str | os.PathLike[str], miner: Miner, outbox: Outbox, max_rejected_bytes: int
    ) -> None:
        self._outbox, self._max_rejected_bytes = outbox, max_rejected_bytes
        self._database = database = StateDatabase(folder, write=True)
        self.folder = database.folder
        try:
            self._journal = miner.journal(database)
            with database.transaction():
                self._journal.restore()
                #: The saved baskets that the miner's window is too short to hold.
                self.n_dropped = self._journal.n_dropped
                self.progress = read_progress(database)
                outbox.restore(database, self.progress.sent, self.progress.n_entries)
        except BaseException:
            database.close()
            raise

    def checkpoint(self, rejected: list[rejections.Rejection]) -> None:
        progress, outbox = self.progress, self._outbox
        with self._journal.checkpoint() as connection:
            outbox.write(self._database)
            progress.sent = dict(outbox.sent)
            progress.n_entries = outbox.n_released + len(outbox.waiting)
            if rejected:
                progress.rejected_bytes = rejections.store(
                    connection, rejected, progress.rejected_bytes, self._max_rejected_bytes
                )
            self._database.delete("service")
            self._database.put("service", progress)

    def reconfigure(self, miner: Miner) -> None:
        """Have the next checkpoint save the miner's new options."""
        miner.update_journal(self._journal)

    def close(self) -> None:
        self._database.close()

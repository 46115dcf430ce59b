"""The one transaction that holds the baskets, the position, the snapshots and the rejections."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import msgspec

from ruletide.miner import Miner
from ruletide.service import rejections
from ruletide.service.outbox import Outbox
from ruletide.store.database import Database

#: A state may be fed from one file after another. It remembers its place in this many.
_MOST_SOURCES = 100


class Progress(msgspec.Struct):
    """Stored, as the one record of kind `service`."""

    positions: dict[str, Any] = {}  # by the source's label
    sent: dict[str, int] = {}  # by the sink's label, the last entry that it is known to have
    n_entries: int = 0
    rejected_bytes: int = 0
    delay: int | None = None  # how far the event clock was behind the latest message's stamp
    layout: Any = None  # in a cluster, how the source is shared among the shards

    def move(self, positions: Mapping[str, Any]) -> None:
        for label, position in positions.items():
            self.positions.pop(label, None)
            self.positions[label] = position
        while len(self.positions) >= len(positions) + _MOST_SOURCES:
            del self.positions[next(iter(self.positions))]


def read_progress(database: Database) -> Progress:
    return next((progress for _, progress in database.get("service", Progress)), Progress())


class State:
    """Locks a folder, and restores the miner and the outbox from it."""

    def __init__(
        self, folder: str | os.PathLike[str], miner: Miner, outbox: Outbox, max_rejected_bytes: int
    ) -> None:
        self._outbox, self._max_rejected_bytes = outbox, max_rejected_bytes
        self._database = database = Database(folder, write=True)
        self.folder = database.folder
        try:
            self._journal = miner.journal(database)
            with database.transaction():
                self._journal.restore()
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

    def close(self) -> None:
        self._database.close()

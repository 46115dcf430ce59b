"""How far a service has got with its source and its sinks."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import msgspec

from ruletide.state.database import StateDatabase

#: A state may be fed from one file after another. It remembers its place in this many.
_MOST_SOURCES = 100


class StoredProgress(msgspec.Struct):
    """Stored, as the one record of kind `service`."""

    source: str | None = None  # the label of the source that last ran on it
    positions: dict[str, Any] = {}  # by the source's label
    last_moved: list[str] = []  # the labels among those that the latest source to read has
    sent: dict[str, int] = {}  # by the sink's label, the last entry that it is known to have
    n_entries: int = 0
    rejected_bytes: int = 0
    delay: int | None = None  # how far the event clock was behind the latest message's stamp
    n_in_doubt: int = 0  # messages that were applied, and may have been applied before
    failure: str | None = None  # why the latest boundary has no rules
    totals: dict[str, int] = {}  # of the events, when their health was last judged
    layout: Any = None  # a coordinator's: how the source is shared among the shards
    shard: tuple[str, int] | None = None  # a shard's: that layout's id, and its own number
    repeat_ids: list[int | str] = []  # a shard's: the latest baskets that it dropped as repeats
    unknown_ids: list[int | str] = []  # a shard's: to look for in the others at the next boundary

    def move(self, positions: Mapping[str, Any]) -> None:
        self.last_moved = list(positions)
        for label, position in positions.items():
            self.positions.pop(label, None)
            self.positions[label] = position
        while len(self.positions) >= len(positions) + _MOST_SOURCES:
            del self.positions[next(iter(self.positions))]


def read_progress(database: StateDatabase) -> StoredProgress:
    return next(
        (progress for _, progress in database.get("service", StoredProgress)), StoredProgress()
    )

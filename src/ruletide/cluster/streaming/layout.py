"""Which parts of a source each shard reads, and where each shard's state is.

A *part* is a Kafka partition or one of several Redis streams. The layout is fixed at first start.
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from ruletide.cluster.actors import ClusterError
from ruletide.hooks.parted_source import PartName
from ruletide.model.errors import OptionError, StateError
from ruletide.service.state_folder import read_progress
from ruletide.state.database import DATABASE_FILENAME, StateDatabase
from ruletide.windows.window import window_of


class ShardStateMissing(ClusterError):
    """A shard's state folder is on no worker. The shard must not start empty."""

    def __str__(self) -> str:
        return (
            f"no worker has the shard's state in {self.args[0]}; start a worker where that folder "
            "is, or restore it"
        )


class RequiredProgress(NamedTuple):
    """How far one shard had got at the latest window boundary. Its state must not be older."""

    last_boundary: int  # when the latest window ended
    n_handled: int  # events that were applied, duplicates or rejected


class ShardLayout(msgspec.Struct):
    """The assignment of parts to shards, stored in the coordinator's `StoredProgress`."""

    id: str  # each shard's state has it too
    source: str
    parts: list[PartName]
    window: dict[str, Any]
    n_shards: int
    #: Empty until every shard has made its state. Format 1 stored it under the other name.
    required_progress: list[RequiredProgress] = msgspec.field(default_factory=list, name="floors")

    def parts_of(self, number: int) -> list[PartName]:
        """Return a shard's parts. They are contiguous, so equal times sort as in one process."""
        n_parts, n_shards = len(self.parts), self.n_shards
        return self.parts[number * n_parts // n_shards : (number + 1) * n_parts // n_shards]

    def require_unchanged(self, source: str, window: dict[str, Any], n_shards: int | None) -> None:
        """Raise `OptionError` if the source, the window or the number of shards has changed."""
        for what, was, now in (
            ("source", self.source, source),
            ("window", window_of(self.window), window_of(window)),
            ("number of shards", self.n_shards, n_shards or self.n_shards),
        ):
            if was != now:
                raise OptionError(
                    f"a cluster's state keeps its {what}: it has {was}, not {now}. Go on with "
                    "that, or start from fresh state."
                )


def decode_layout(stored: Any) -> ShardLayout | None:
    """Decode the layout in a `StoredProgress`, or return None if it has none."""
    return msgspec.convert(stored, ShardLayout | None)


def shard_folder(state: Path, number: int) -> Path:
    return state.absolute() / f"shard-{number}"


def has_state(folder: Path) -> bool:
    return os.path.isfile(folder / DATABASE_FILENAME)  # noqa: PTH113 (Path.is_file raises if access is denied)


def local_shard_folders(state: str | Path) -> list[Path]:
    """Return the shards' folders of a cluster's state, or an empty list for any other state.

    Raises `StateError` if one of them is not on this machine.
    """
    with StateDatabase(state, write=False) as database, database.transaction():
        layout = decode_layout(read_progress(database).layout)
    n_shards = len(layout.required_progress) if layout else 0  # 0 until all have made their state
    folders = [shard_folder(Path(state), number) for number in range(n_shards)]
    for folder in folders:
        if not has_state(folder):
            raise StateError(
                f"the state in {state} is a cluster's, and {folder} is not on this machine; copy "
                "it here from the worker that has it"
            )
    return folders

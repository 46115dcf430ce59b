"""How a source is shared among the shards. It is settled at the first start, and kept."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from ruletide.cluster.errors import ClusterError
from ruletide.hooks.parts import PartName
from ruletide.model.errors import OptionError, StateError
from ruletide.service.progress import read_progress
from ruletide.state.database import FILE, StateDatabase
from ruletide.windows.window import window_of


class ShardStateMissing(ClusterError):
    """A shard's state is not to be found, and it must never start empty."""

    def __str__(self) -> str:
        return (
            f"no worker has the shard's state in {self.args[0]}; start a worker where that folder "
            "is, or restore it"
        )


class MinCheckpoint(NamedTuple):
    """How far a shard's state had got by the latest boundary."""

    passed: int
    n_handled: int


class ShardLayout(msgspec.Struct):
    """Stored, in the coordinator's `Progress`."""

    id: str  # which its shards' states have too
    source: str
    parts: list[PartName]
    window: dict[str, Any]
    n_shards: int
    floors: list[MinCheckpoint] = []  # none until every shard has made its state

    def share(self, number: int) -> list[PartName]:
        """A run of the parts, so that a tie in time goes to the same one as in one process."""
        n_parts, n_shards = len(self.parts), self.n_shards
        return self.parts[number * n_parts // n_shards : (number + 1) * n_parts // n_shards]

    def check(self, source: str, window: dict[str, Any], n_shards: int | None) -> None:
        """A basket can't move to another shard, nor all the shards' windows change as one."""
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


def layout_of(stored: Any) -> ShardLayout | None:
    return msgspec.convert(stored, ShardLayout | None)


def shard_folder(state: Path, number: int) -> Path:
    return state.absolute() / f"shard-{number}"


def has_state(folder: Path) -> bool:
    return os.path.isfile(folder / FILE)  # noqa: PTH113 (Path raises, if barred)


def shard_folders(state: str | Path) -> list[Path]:
    """Those of a cluster's state, which must all be on this machine; none for any other state."""
    with StateDatabase(state, write=False) as database, database.transaction():
        layout = layout_of(read_progress(database).layout)
    folders = [shard_folder(Path(state), n) for n in range(len(layout.floors) if layout else 0)]
    for folder in folders:
        if not has_state(folder):
            raise StateError(
                f"the state in {state} is a cluster's, and {folder} is not on this machine; copy "
                "it here from the worker that has it"
            )
    return folders

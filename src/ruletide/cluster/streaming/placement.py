"""Places each shard on a worker that has its state, for workers that share no disk."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from ruletide.cluster.actors import Arguments
from ruletide.cluster.connection import Client, DaskActorPool
from ruletide.cluster.streaming.layout import ShardStateMissing, has_state
from ruletide.cluster.streaming.shard import StreamShard


class PlacedActorPool(DaskActorPool):
    """A pool of `StreamShard`s. `folder` returns a shard's state, or None if it has none yet."""

    def __init__(
        self,
        client: Client,
        arguments: Callable[[int], Arguments],
        folder: Callable[[int], Path | None],
        size: int | None,
    ) -> None:
        super().__init__(client, StreamShard, arguments, size)
        self._folder = folder

    def _eligible_workers(self, number: int, workers: list[str]) -> list[str]:
        if (folder := self._folder(number)) is None:
            return workers
        found = self._run_on_workers(workers, has_state, folder)
        if homes := [worker for worker in workers if found[worker] is True]:
            return homes
        raise ShardStateMissing(folder)

"""Loads a cluster's saved window into this process, with no cluster."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from ruletide.cluster.actors import ActorPool, ActorProxy
from ruletide.cluster.streaming.miner import CoordinatorMiner
from ruletide.cluster.streaming.supervisor import ShardSupervisor
from ruletide.cluster.streaming.window import WindowShard
from ruletide.hooks.registry import Registry
from ruletide.miner import Miner
from ruletide.model.errors import StateError
from ruletide.state.checkpointer import read_header
from ruletide.state.database import StateDatabase
from ruletide.windows.window import window_of


class _InProcessPool(ActorPool):
    """A pool whose actors are shards in this process."""

    def __init__(self, shards: Sequence[WindowShard]) -> None:
        super().__init__(len(shards))
        self._proxies = [ActorProxy() for _ in shards]
        for proxy, shard in zip(self._proxies, shards, strict=True):
            proxy.make(lambda made: made, shard)

    def _send(self, questions: Mapping[int, bytes]) -> dict[int, bytes]:
        return {at: self._proxies[at].answer(question) for at, question in questions.items()}


def load(state: str, shards: Sequence[Path], plugins: Iterable[object], **arguments: Any) -> Miner:
    """Return a miner over the saved shards, at the latest stream time that any has reached."""
    supervisor = ShardSupervisor()
    with ExitStack() as stack:
        own, *others = [stack.enter_context(_open_now(each)) for each in (Path(state), *shards)]
        miner = CoordinatorMiner.from_database(
            own, supervisor=supervisor, plugins=plugins, **arguments
        )
        loaded = [_load_shard(database, Registry(plugins)) for database in others]
    times, frontiers = zip(*(shard.progress() for shard in loaded), strict=True)
    miner.observe(frontiers, max(times))
    supervisor.pool, supervisor.problem = _InProcessPool(loaded), None
    return miner  # type: ignore[return-value]


def _load_shard(database: StateDatabase, registry: Registry) -> WindowShard:
    if (header := read_header(database)) is None:
        raise StateError(f"there is no saved state in {database.folder}")
    shard = WindowShard(window_of(header.window), header.changes, registry)
    shard.checkpointer(database).restore()
    return shard


@contextmanager
def _open_now(folder: Path) -> Iterator[StateDatabase]:
    """Open a state and pin what it holds now, since a running cluster may soon move on."""
    with StateDatabase(folder, write=False) as database, database.transaction():
        read_header(database)  # a transaction sees the state as of its first read
        yield database

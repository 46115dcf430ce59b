"""A cluster's window from its saved state, with no cluster: each shard is loaded here."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from ruletide.cluster.actors import ActorPool, ActorProxy
from ruletide.cluster.streaming.miner import ClusterMiner
from ruletide.cluster.streaming.window import ShardMiner, WindowShard
from ruletide.miner import Miner, restored
from ruletide.state.checkpointer import read_header
from ruletide.state.database import StateDatabase


class _Here(ActorPool):
    def __init__(self, miners: Sequence[ShardMiner]) -> None:
        super().__init__(len(miners))
        self._hosts = [ActorProxy() for _ in miners]
        for host, miner in zip(self._hosts, miners, strict=True):
            host.make(WindowShard, miner)

    def _send(self, questions: Mapping[int, bytes]) -> dict[int, bytes]:
        return {at: self._hosts[at].answer(question) for at, question in questions.items()}


def load(state: str, shards: Sequence[Path], plugins: Iterable[object], **arguments: Any) -> Miner:
    """Each shard is as of its own last checkpoint, so the window is that of the latest clock."""
    with ExitStack() as stack:
        own, *theirs = [stack.enter_context(_as_it_is_now(each)) for each in (Path(state), *shards)]
        miner = restored(ClusterMiner, own, plugins=plugins, **arguments)
        miners = [restored(ShardMiner, database, plugins=plugins) for database in theirs]
    miner.operator.jump_to(max(each.operator.place.clock for each in miners))
    miner.operator.take_frontiers([each.operator.frontier() for each in miners])
    miner.crew.team, miner.crew.problem = _Here(miners), None
    return miner


@contextmanager
def _as_it_is_now(folder: Path) -> Iterator[StateDatabase]:
    """Loading one shard takes long enough for a run to take the next past some boundaries."""
    with StateDatabase(folder, write=False) as database, database.transaction():
        read_header(database)  # a transaction sees the state as of its first read
        yield database

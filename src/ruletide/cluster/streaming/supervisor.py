"""Calls the shards for the coordinator, and respawns those that are lost."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ruletide.cluster.actors import ActorPool, Arguments, ClusterError
from ruletide.model.errors import RuletideError
from ruletide.service.status import Unavailable


class ShardFailed(ClusterError):
    """A shard's source or state has a fault, which respawning it would not cure."""

    def __init__(self, error: RuletideError) -> None:
        super().__init__(error.message)
        self.error = error


class ShardSupervisor:
    """Owns the pool of shards. The runner's thread drives it, and any thread may query."""

    pool: ActorPool

    def __init__(self) -> None:
        #: Why some shards can't be called; None if all can.
        self.problem: str | None = "the shards have not started"
        self._queries: set[object] = set()
        self._is_outdated = False

    def call(self, method: str, *arguments: Any) -> list[Any]:
        with _as_shard_failure():
            return self.pool.call(method, *arguments)

    def call_each(self, method: str, arguments: Mapping[int, Arguments]) -> dict[int, Any]:
        with _as_shard_failure():
            return self.pool.call_each(method, arguments)

    def invalidate(self) -> None:
        """Make the next `respawn` rebuild every shard from its state, with new arguments."""
        self.problem, self._is_outdated = "the shards are being made again", True

    def respawn(self) -> list[int] | None:
        """Rebuild the missing shards and return their numbers, or None while a query runs."""
        if self._queries:
            return None
        if self._is_outdated:
            self.pool.close()
            self._is_outdated = False
        with _as_shard_failure():
            return self.pool.respawn()

    @contextmanager
    def querying(self) -> Iterator[ActorPool]:
        """Yield the pool, with no shard replaced meanwhile. Raises `Unavailable` if one is lost."""
        self._queries.add(query := object())
        try:
            if self.problem:
                raise ClusterError(self.problem)
            yield self.pool
        except ClusterError as error:
            raise Unavailable(f"a snapshot needs every shard, and {error}") from None
        finally:
            self._queries.remove(query)


@contextmanager
def _as_shard_failure() -> Iterator[None]:
    try:
        yield
    except ClusterError:
        raise
    except RuletideError as error:
        raise ShardFailed(error) from None

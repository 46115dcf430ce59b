"""The coordinator's hold on its shards: calling them, and making again those that are lost."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ruletide.cluster.actors import ActorPool, Arguments
from ruletide.cluster.errors import ClusterError
from ruletide.model.errors import RuletideError
from ruletide.service.status import Unavailable


class ShardFailed(ClusterError):
    """A shard's source or state has a fault, which making it again would not cure."""

    def __init__(self, error: RuletideError) -> None:
        super().__init__(str(error))
        self.error = error


class ShardSupervisor:
    """One thread leads it, while any may ask it for a snapshot."""

    team: ActorPool

    def __init__(self) -> None:
        #: Why some shards can't be called; None if all can.
        self.problem: str | None = "the shards have not started"
        self._askers: set[object] = set()
        self._is_outdated = False

    def call(self, method: str, *arguments: Any) -> list[Any]:
        with _as_shards():
            return self.team.call(method, *arguments)

    def call_each(self, method: str, arguments: Mapping[int, Arguments]) -> dict[int, Any]:
        with _as_shards():
            return self.team.call_each(method, arguments)

    def make_again(self) -> None:
        """Have the next `respawn` make every shard again from its state, with new arguments."""
        self.problem, self._is_outdated = "the shards are being made again", True

    def respawn(self) -> list[int] | None:
        """The shards that were made; None while a query may yet put its questions to them."""
        if self._askers:
            return None
        if self._is_outdated:
            self.team.close()
            self._is_outdated = False
        with _as_shards():
            return self.team.respawn()

    @contextmanager
    def asking(self) -> Iterator[ActorPool]:
        """All the shards, none of which will be swapped for another meanwhile."""
        self._askers.add(asker := object())
        try:
            if self.problem:
                raise ClusterError(self.problem)
            yield self.team
        except ClusterError as error:
            raise Unavailable(f"a snapshot needs every shard, and {error}") from None
        finally:
            self._askers.remove(asker)


@contextmanager
def _as_shards() -> Iterator[None]:
    try:
        yield
    except ClusterError:
        raise
    except RuletideError as error:
        raise ShardFailed(error) from None

"""Reaching a Dask cluster, and keeping an actor on each of its workers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from importlib.metadata import version
from time import monotonic, sleep
from typing import Any
from uuid import uuid4

from ruletide.cluster.actors import ActorPool, ActorProxy, Arguments
from ruletide.cluster.errors import ClusterError, WorkerLost
from ruletide.cluster.local import local_cluster
from ruletide.model.errors import OptionError
from ruletide.model.tuning import tuning

try:
    import distributed
except ImportError:
    raise OptionError("a cluster needs ruletide's dask extra: pip install distributed") from None

Client = Any
#: Seconds to wait for a scheduler, for a first worker, or for a sign of life from a busy one.
PATIENCE = 30
_POLL = 0.5
#: Seconds to wait for a lost worker to be replaced, before another takes on its actors.
_RESTART = 8


@contextmanager
def connect(cluster: str | int | Client) -> Iterator[Client]:
    """A client for a scheduler's address, or for that many new workers on this machine.

    A client is passed through, and left open.
    """
    if isinstance(cluster, distributed.Client):
        yield cluster
    elif isinstance(cluster, str):
        with closing(_client_at(cluster)) as client:
            yield client
    elif type(cluster) is int and cluster > 0:
        with local_cluster(cluster) as local:
            client = _Client(local, direct_to_workers=True, set_as_default=False)
            with closing(client):
                yield client
    else:
        raise OptionError(
            f"a cluster is an address, a Dask client or 1 or more processes, not {cluster!r}"
        )


class _Client(distributed.Client):  # type: ignore[misc]
    """Dask's waits for ever on a port that is silent, and hangs at exit if it failed to start."""

    def start(self, **options: Any) -> None:
        try:
            super().start(callback_timeout=1.2 * tuning.cluster_connect_timeout_s, **options)
        except BaseException:
            self.close()
            raise


def _client_at(address: str) -> Client:
    try:
        distributed.comm.get_address_host_port(address)
    except ValueError as error:
        raise OptionError(f"a scheduler's address is tcp://HOST:PORT: {error}") from None
    try:
        return _Client(address, timeout=tuning.cluster_connect_timeout_s, set_as_default=False)
    except Exception as error:  # what answers may be a worker, a web server, or anything
        raise ClusterError(f"no Dask scheduler answers at {address}: {error}") from None


class DaskActorPool(ActorPool):
    """`size` actors, spread over the workers: by default one on each.

    Actor `i` is `factory(*arguments(i))`, made on its worker. After `WorkerLost`, `respawn` makes
    the lost ones again in the same way. A worker runs one call at a time, for all its actors.
    """

    def __init__(
        self,
        client: Client,
        factory: Callable[..., object],
        arguments: Callable[[int], Arguments],
        size: int | None = None,
    ) -> None:
        self._client, self._factory, self._arguments = client, factory, arguments
        self._actors: dict[int, _Actor] = {}
        self._beats: dict[tuple[str, float], float] = {}
        super().__init__(size or len(self._workers()))

    def respawn(self) -> list[int]:
        """Make the actors that are missing, as all are at first. Returns their numbers.

        If it raises `WorkerLost`, call it again.
        """
        workers = self._workers(len({actor.worker for actor in self._actors.values()}) or 1)
        self._let_go(
            [
                number
                for number, actor in self._actors.items()
                if not actor.is_made or actor.worker not in workers or actor.is_lost
            ]
        )
        load = Counter(actor.worker for actor in self._actors.values())
        missing = [number for number in range(self.size) if number not in self._actors]
        if missing:
            self._check_versions(workers)
        for number in missing:
            worker = min(self._homes(number, workers), key=load.__getitem__)
            self._actors[number] = _Actor(self._client, worker)
            load[worker] += 1
        self._make(self._factory, {number: self._arguments(number) for number in missing})
        for number in missing:
            self._actors[number].is_made = True
        return missing

    def close(self) -> None:
        """Let the actors go. Dask does the same if this process dies."""
        self._let_go([*self._actors])

    def _let_go(self, numbers: Sequence[int]) -> None:
        """Releasing them is not enough: a handle that is garbage would keep one, and its locks."""
        futures = [self._actors.pop(number).future for number in numbers]
        with suppress(Exception):  # the scheduler may have gone
            self._client.cancel(futures, force=True)

    def _homes(self, number: int, workers: list[str]) -> list[str]:
        """The workers on which an actor may be made."""
        return workers

    def _send(self, questions: Mapping[int, bytes]) -> dict[int, bytes]:
        calls, replies, lost = {}, {}, list[str]()
        for number, question in questions.items():
            actor = self._actors[number]
            with self._noting_loss(actor, lost):
                calls[number] = self._wait(actor, actor.handle).answer(question)
        for number, call in calls.items():
            with self._noting_loss(self._actors[number], lost):
                replies[number] = self._wait(self._actors[number], call.result)
        if lost:
            self._heard()  # which fails if it is the scheduler that has gone
            raise WorkerLost(f"lost the worker at {', '.join(dict.fromkeys(lost))}")
        return replies

    @contextmanager
    def _noting_loss(self, actor: _Actor, lost: list[str]) -> Iterator[None]:
        try:
            yield
        except Exception:  # an actor's own errors come back as answers
            actor.has_failed = True
            lost.append(actor.worker)

    def _wait(self, actor: _Actor, result: Callable[[float], Any]) -> Any:
        """Work may take any time, so it is the worker's heartbeat that has a time limit."""
        while not actor.is_lost:
            with suppress(TimeoutError):
                return result(_POLL)
            if actor.worker not in self._heard():
                break
        raise WorkerLost

    def _heard(self) -> list[str]:
        """The workers whose heartbeat has not been seen to stop."""
        try:
            ask = self._client.scheduler.identity
            workers = self._client.sync(ask, n_workers=-1, callback_timeout=PATIENCE)["workers"]
        except Exception:
            raise ClusterError("lost the cluster's scheduler") from None
        now, beats = monotonic(), [(name, each["last_seen"]) for name, each in workers.items()]
        self._beats = first_seen = {beat: self._beats.get(beat, now) for beat in beats}
        return sorted(name for (name, _), seen in first_seen.items() if seen > now - PATIENCE)

    def _workers(self, wanted: int = 1) -> list[str]:
        """Wait a little for as many as are wanted, and longer for one."""
        started = monotonic()
        failed = {actor.worker for actor in self._actors.values() if actor.has_failed}
        while True:
            waited = monotonic() - started
            # The scheduler may not know yet, so a worker that has just failed is a last resort.
            workers = [name for name in self._heard() if name not in failed or waited > _RESTART]
            if len(workers) >= (1 if waited > _RESTART else wanted):
                return workers
            if waited > PATIENCE:
                raise ClusterError(f"the cluster has had no worker for {PATIENCE} seconds")
            sleep(_POLL / 10)

    def _run(self, workers: Sequence[str], *call: Any) -> dict[str, Any]:
        """What a function returns or raises on each of some workers."""
        try:
            answers: dict[str, Any] = self._client.run(
                *call, workers=workers, on_error="return", callback_timeout=PATIENCE
            )
        except TimeoutError:
            raise WorkerLost(f"not all of the workers at {', '.join(workers)} answer") from None
        for worker, answer in answers.items():
            if isinstance(answer, OSError):
                raise WorkerLost(f"lost the worker at {worker}")
        return answers

    def _check_versions(self, workers: Sequence[str]) -> None:
        ours = version("ruletide")
        for worker, theirs in self._run(workers, version, "ruletide").items():
            if theirs != ours:
                has = f"ruletide {theirs}" if isinstance(theirs, str) else "no ruletide"
                raise ClusterError(f"the worker at {worker} has {has}; it needs ruletide {ours}")


class _Actor:
    def __init__(self, client: Client, worker: str) -> None:
        self.worker, self.is_made, self.has_failed = worker, False, False
        self.future = client.submit(
            ActorProxy, actor=True, workers=[worker], key=f"ruletide-{uuid4()}"
        )
        self._handle: Any = None

    @property
    def is_lost(self) -> bool:
        expected = ("finished",) if self._handle else ("finished", "pending")
        return self.has_failed or self.future.status not in expected

    def handle(self, timeout: float) -> Any:
        if self._handle is None:
            with self.future.client.as_current():  # or it would call through the default client
                distributed.wait(self.future, timeout)
                self._handle = distributed.Actor(ActorProxy, self.worker, self.future.key)
        return self._handle

"""Connecting to a Dask cluster or starting a local one, and keeping actors on its workers."""

from __future__ import annotations

import logging
import signal
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from importlib.metadata import version
from multiprocessing import resource_tracker
from tempfile import TemporaryDirectory
from time import monotonic, sleep
from typing import Any
from uuid import uuid4

from ruletide.cluster.actors import ActorHost, ActorPool, Arguments, ClusterError, WorkerLost
from ruletide.model.errors import OptionError
from ruletide.model.tuning import tuning
from ruletide.windows.interrupt_guard import InterruptGuard

try:
    import dask
    import distributed
except ImportError:
    raise OptionError("a cluster needs ruletide's dask extra: pip install distributed") from None

Client = Any
#: How long to wait for a scheduler, for a first worker, or for a heartbeat from a busy one.
_TIMEOUT_S = 30
_POLL_INTERVAL_S = 0.5
#: How long to wait for a lost worker to be replaced, before another takes on its actors.
_RESTART_TIMEOUT_S = 8
#: Runs in each local worker. The coordinator handles Ctrl-C, and removes a killed worker's files.
#: A normal exit aborts if a reader is inside DuckDB, so `os._exit` follows the shards' finalizers.
WORKER_PRELOAD = """import os, signal, tempfile, weakref
signal.signal(signal.SIGINT, signal.SIG_IGN)
tempfile.tempdir = {folder!r}
weakref.finalize(os, os._exit, 0)
"""
#: By default, Dask gives up on a worker that is down 15 s after it died, even if it ran between.
_KEEP_RESTARTING = {"distributed.deploy.lost-worker-timeout": "3650 days"}


@contextmanager
def connect(cluster: str | int | Client) -> Iterator[Client]:
    """Yield a client for a scheduler's address, or for that many new workers on this machine.

    A client is passed through, and left open.
    """
    with ExitStack() as stack:
        if isinstance(cluster, distributed.Client):
            yield cluster
        elif isinstance(cluster, str):
            yield stack.enter_context(closing(_connect_to_address(cluster)))
        elif type(cluster) is int and cluster > 0:
            folder = stack.enter_context(TemporaryDirectory(prefix="ruletide-"))
            stack.enter_context(dask.config.set({"temporary-directory": folder} | _KEEP_RESTARTING))
            # Ctrl-C is put off, since a cluster that is half started can't be closed.
            local = InterruptGuard().run(lambda: stack.enter_context(_start_local(cluster, folder)))
            client = _DaskClient(local, direct_to_workers=True, set_as_default=False)
            yield stack.enter_context(closing(client))
        else:
            raise OptionError(
                f"a cluster is an address, a Dask client or 1 or more processes, not {cluster!r}"
            )


def _start_local(n_workers: int, folder: str) -> Any:
    """Start worker processes on this machine.

    By default Dask would listen on every interface, and kill a worker that used much memory.
    """
    with ExitStack() as stack:
        # Workers inherit the signal mask, which covers the seconds before their preload runs.
        if sys.platform != "win32":
            resource_tracker.ensure_running()  # Starting it later would lift the mask.
            old_mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, old_mask)
        try:
            return distributed.LocalCluster(
                n_workers=n_workers,
                threads_per_worker=1,
                processes=True,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                worker_dashboard_address="127.0.0.1:0",
                memory_limit=0,
                preload=[WORKER_PRELOAD.format(folder=folder)],
                silence_logs=logging.CRITICAL,
            )
        except RuntimeError as error:
            raise ClusterError(
                f"the workers did not start: {error.__cause__ or error}\n"
                'A script must start them under `if __name__ == "__main__":`, as each imports it.'
            ) from None


class _DaskClient(distributed.Client):  # type: ignore[misc]
    """A client that times out on a silent port, and does not hang at exit if it failed to start."""

    def start(self, **options: Any) -> None:
        try:
            super().start(callback_timeout=1.2 * tuning.cluster_connect_timeout_s, **options)
        except BaseException:
            self.close()
            raise


def _connect_to_address(address: str) -> Client:
    try:
        distributed.comm.get_address_host_port(address)
    except ValueError as error:
        raise OptionError(f"a scheduler's address is tcp://HOST:PORT: {error}") from None
    try:
        return _DaskClient(address, timeout=tuning.cluster_connect_timeout_s, set_as_default=False)
    except Exception as error:  # what answers may be a worker, a web server, or anything
        raise ClusterError(f"no Dask scheduler answers at {address}: {error}") from None


class DaskActorPool(ActorPool):
    """A pool of `size` actors, spread over a Dask cluster's workers: by default, one on each.

    Actor `i` is `factory(*arguments(i))`, created on its worker. After `WorkerLost`, `respawn`
    creates the lost ones in the same way. A worker runs one call at a time, for all its actors.
    `placement(pool, i, workers)` returns those of the live workers that may hold actor `i`.
    """

    def __init__(
        self,
        client: Client,
        factory: Callable[..., object],
        arguments: Callable[[int], Arguments],
        size: int | None = None,
        placement: Callable[[DaskActorPool, int, list[str]], list[str]] | None = None,
    ) -> None:
        self._client, self._factory, self._arguments = client, factory, arguments
        self._placement = placement
        self._actors: dict[int, _RemoteActor] = {}
        #: When each worker's latest heartbeat was first seen here, by worker and heartbeat.
        self._first_seen: dict[tuple[str, float], float] = {}
        super().__init__(size or len(self._wait_for_workers()))

    def respawn(self) -> list[int]:
        """Create the actors that are missing, as all are at first, and return their numbers.

        If it raises `WorkerLost`, call it again.
        """
        workers = self._wait_for_workers(len({each.worker for each in self._actors.values()}) or 1)
        self._release([n for n, actor in self._actors.items() if not actor.is_usable(workers)])
        load = Counter(actor.worker for actor in self._actors.values())
        missing = [number for number in range(self.size) if number not in self._actors]
        if missing:
            self._check_versions(workers)
        for number in missing:
            eligible = self._placement(self, number, workers) if self._placement else workers
            worker = min(eligible, key=load.__getitem__)
            self._actors[number] = _RemoteActor(self._client, worker)
            load[worker] += 1
        self._make(self._factory, {number: self._arguments(number) for number in missing})
        for number in missing:
            self._actors[number].is_created = True
        return missing

    def close(self) -> None:
        """Release the actors. Dask does the same if this process dies."""
        self._release([*self._actors])

    def _release(self, numbers: Sequence[int]) -> None:
        """Cancel some actors, or an uncollected handle could keep one alive, with its locks."""
        futures = [self._actors.pop(number).future for number in numbers]
        with suppress(Exception):  # the scheduler may have gone
            self._client.cancel(futures, force=True)

    def _send(self, requests: Mapping[int, bytes]) -> dict[int, bytes]:
        calls, replies, lost = {}, {}, list[str]()
        for number, request in requests.items():
            actor = self._actors[number]
            with self._record_loss(actor, lost):
                calls[number] = self._wait(actor, actor.handle).handle_request(request)
        for number, call in calls.items():
            with self._record_loss(self._actors[number], lost):
                replies[number] = self._wait(self._actors[number], call.result)
        if lost:
            self._live_workers()  # Raises `ClusterError` if it is the scheduler that was lost.
            raise WorkerLost(f"lost the worker at {', '.join(dict.fromkeys(lost))}")
        return replies

    @contextmanager
    def _record_loss(self, actor: _RemoteActor, lost: list[str]) -> Iterator[None]:
        """Swallow a failure to reach an actor, and add its worker to `lost`."""
        try:
            yield
        except Exception:  # an actor's own errors come back as replies
            actor.has_failed = True
            lost.append(actor.worker)

    def _wait(self, actor: _RemoteActor, result: Callable[[float], Any]) -> Any:
        """Poll for a result for as long as the worker's heartbeat goes on, as work has no limit."""
        while not actor.is_lost:
            with suppress(TimeoutError):
                return result(_POLL_INTERVAL_S)
            if actor.worker not in self._live_workers():
                break
        raise WorkerLost

    def _live_workers(self) -> list[str]:
        """Return the workers whose heartbeat has not been seen to stop."""
        try:
            identity = self._client.scheduler.identity
            info = self._client.sync(identity, n_workers=-1, callback_timeout=_TIMEOUT_S)
        except Exception:
            raise ClusterError("lost the cluster's scheduler") from None
        now, beats = monotonic(), [(name, w["last_seen"]) for name, w in info["workers"].items()]
        self._first_seen = {beat: self._first_seen.get(beat, now) for beat in beats}
        return sorted(name for (name, _), at in self._first_seen.items() if at > now - _TIMEOUT_S)

    def _wait_for_workers(self, n_wanted: int = 1) -> list[str]:
        """Return the live workers. Wait briefly for `n_wanted` of them, and longer for one."""
        started = monotonic()
        failed = {actor.worker for actor in self._actors.values() if actor.has_failed}
        while True:
            waited = monotonic() - started
            is_overdue = waited > _RESTART_TIMEOUT_S
            # The scheduler may not know yet, so a worker that has just failed is a last resort.
            workers = [name for name in self._live_workers() if name not in failed or is_overdue]
            if len(workers) >= (1 if is_overdue else n_wanted):
                return workers
            if waited > _TIMEOUT_S:
                raise ClusterError(f"the cluster has had no worker for {_TIMEOUT_S} seconds")
            sleep(_POLL_INTERVAL_S / 10)

    def run_on_workers(self, workers: Sequence[str], *call: Any) -> dict[str, Any]:
        """Run a function on some workers, and return what it returned or raised on each."""
        try:
            results: dict[str, Any] = self._client.run(
                *call, workers=workers, on_error="return", callback_timeout=_TIMEOUT_S
            )
        except TimeoutError:
            raise WorkerLost(f"not all of the workers at {', '.join(workers)} answer") from None
        for worker, result in results.items():
            if isinstance(result, OSError):
                raise WorkerLost(f"lost the worker at {worker}")
        return results

    def _check_versions(self, workers: Sequence[str]) -> None:
        needed = version("ruletide")
        for worker, found in self.run_on_workers(workers, version, "ruletide").items():
            if found != needed:
                has = f"ruletide {found}" if isinstance(found, str) else "no ruletide"
                raise ClusterError(f"the worker at {worker} has {has}; it needs ruletide {needed}")


class _RemoteActor:
    """The coordinator's handle on one `ActorHost`, which Dask creates in the background."""

    def __init__(self, client: Client, worker: str) -> None:
        self.worker, self.is_created, self.has_failed = worker, False, False
        key = f"ruletide-{uuid4()}"
        self.future = client.submit(ActorHost, actor=True, workers=[worker], key=key)
        self._handle: Any = None

    @property
    def is_lost(self) -> bool:
        expected = ("finished",) if self._handle else ("finished", "pending")
        return self.has_failed or self.future.status not in expected

    def is_usable(self, live_workers: list[str]) -> bool:
        return self.is_created and self.worker in live_workers and not self.is_lost

    def handle(self, timeout: float) -> Any:
        """Return Dask's handle for calls. Raises `TimeoutError` if the host is not ready yet."""
        if self._handle is None:
            with self.future.client.as_current():  # Dask would use its default client.
                distributed.wait(self.future, timeout)
                self._handle = distributed.Actor(ActorHost, self.worker, self.future.key)
        return self._handle

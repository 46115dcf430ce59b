"""A Dask cluster of processes on this machine."""

from __future__ import annotations

import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing import resource_tracker
from tempfile import TemporaryDirectory
from typing import Any

from ruletide.cluster.errors import ClusterError
from ruletide.windows.interrupts import InterruptGuard

#: Ctrl-C is the coordinator's to act on, and so are the files that a killed worker leaves.
#: Python's own exit aborts if a reader is inside DuckDB, so it ends after the shards' finalizers.
_PREPARE = """import os, signal, tempfile, weakref
signal.signal(signal.SIGINT, signal.SIG_IGN)
tempfile.tempdir = {folder!r}
weakref.finalize(os, os._exit, 0)
"""
#: Or a worker that is down 15 seconds after it last died, even if it came back between, stays down.
_KEEP_RESTARTING = {"distributed.deploy.lost-worker-timeout": "3650 days"}


@contextmanager
def local_cluster(n_workers: int) -> Iterator[Any]:
    import dask

    with ExitStack() as stack:
        folder = stack.enter_context(TemporaryDirectory(prefix="ruletide-"))
        stack.enter_context(dask.config.set({"temporary-directory": folder, **_KEEP_RESTARTING}))
        # Ctrl-C waits, since a cluster that is half started can't be closed.
        yield InterruptGuard().run(lambda: stack.enter_context(_start(n_workers, folder)))


def _start(n_workers: int, folder: str) -> Any:
    """Dask would listen on every interface, and kill a worker for using more than its share."""
    from distributed import LocalCluster

    try:
        with _children_deaf_to_ctrl_c():
            return LocalCluster(
                n_workers=n_workers,
                threads_per_worker=1,
                processes=True,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                worker_dashboard_address="127.0.0.1:0",
                memory_limit=0,
                preload=[_PREPARE.format(folder=folder)],
                silence_logs=logging.CRITICAL,
            )
    except RuntimeError as error:
        raise ClusterError(
            f"the workers did not start: {error.__cause__ or error}\n"
            'A script must start them under `if __name__ == "__main__":`, as each imports it.'
        ) from None


@contextmanager
def _children_deaf_to_ctrl_c() -> Iterator[None]:
    """They inherit the mask, which covers the seconds before they run `_PREPARE`."""
    with ExitStack() as stack:
        if sys.platform != "win32":
            resource_tracker.ensure_running()  # which would lift the mask
            usual = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, usual)
        yield

"""Files whose baskets are shared among a cluster's workers."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path
from threading import Lock
from typing import Any, Self, TypeVar

from ruletide.cluster.errors import ClusterError, WorkerLost
from ruletide.cluster.mining.reading import FileShard, Job, Question
from ruletide.cluster.mining.view import Exchange
from ruletide.cluster.plugins import packed
from ruletide.engine.views.view import BaseView
from ruletide.hooks.registry import Registry, as_plugins, name_of
from ruletide.ingest.formats import list_sources
from ruletide.ingest.options import ReadOptions
from ruletide.ingest.table import Report
from ruletide.model.bounds import WindowBounds
from ruletide.model.errors import OptionError
from ruletide.model.event import Item, item_order
from ruletide.query.execute import execute_on_demand
from ruletide.query.plan import QueryPlan, Settings
from ruletide.query.run import ProgressCallback
from ruletide.results.snapshot import Snapshot

T = TypeVar("T")
_log = logging.getLogger(__name__)
#: Work that kills its worker, as by using too much memory, would kill the next one too.
_MOST_LOSSES = 3


class ClusterTable:
    """The baskets of some files, read and held by a Dask cluster until this is closed.

    `cluster` is a scheduler's address, a Dask client, or a number of processes to start here.
    `options` are those of `read`; `plugins` and `settings` are as for a `Miner`.
    """

    #: What was read, left out and guessed, as one process would say it.
    report: Report
    #: The items that the baskets hold.
    labels: list[Item]

    def __init__(
        self,
        files: Any,
        cluster: Any,
        *,
        plugins: Iterable[object] = (),
        settings: Settings | None = None,
        **options: Any,
    ) -> None:
        from ruletide.cluster.connection import DaskActorPool, connect

        files, reading, plugins = _paths(files), ReadOptions.parse(options), as_plugins(plugins)
        self._plan = QueryPlan.of(Registry(plugins), settings, {})
        needed = {offer.plugin for offer in self._plan.algorithms.values()}  # metrics run here
        parcels = packed(plugin for plugin in plugins if name_of(plugin) in needed)
        self._agreed: list[Any] = []
        self._premises: dict[str, object] = {}
        self._lock, self._is_whole = Lock(), False
        with ExitStack() as stack:
            client = stack.enter_context(connect(cluster))
            self._team = DaskActorPool(
                client, FileShard, lambda number: (self._job, number, self._agreed)
            )
            stack.callback(self._team.close)
            self._job = Job(files, Path.cwd(), reading, self._team.size, parcels)
            self.labels = self._with_view(lambda view: view.labels(view.header().items))
            self.labels.sort(key=item_order)
            self._open: ExitStack | None = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Let the baskets go, and stop the cluster if it was started for them."""
        if self._open:
            self._open.close()
        self._open = None

    @property
    def n_bytes(self) -> int:
        """How many have gone to and from the workers so far."""
        return self._team.n_bytes

    def snapshot(self, *, progress: ProgressCallback | None = None, **options: Any) -> Snapshot:
        """The rules, for the query options that `mine` takes."""
        if options.get("by") is not None:
            raise OptionError("by gives a snapshot for each value: use ClusterTable.snapshots")
        return self.snapshots(progress=progress, **options)[0]

    def snapshots(
        self, *, progress: ProgressCallback | None = None, **options: Any
    ) -> list[Snapshot]:
        """The same, with a snapshot for each value of the tag `by`."""
        return self.answer(self._plan.override(options), progress)

    def answer(self, plan: QueryPlan, progress: ProgressCallback | None = None) -> list[Snapshot]:
        """The same, for a query that has been checked already."""
        if not self._open:
            raise ClusterError("this table is closed")
        return self._with_view(lambda view: execute_on_demand(plan, view, WindowBounds(), progress))

    def _with_view(self, work: Callable[[BaseView], T]) -> T:
        """If a worker is lost, its share is read again and the work starts afresh."""
        with self._lock:
            for losses in range(1, _MOST_LOSSES + 1):
                try:
                    if not self._is_whole:
                        self._read()
                    with Exchange(self._team) as exchange:
                        return work(exchange.view(self._team.call("open")))
                except WorkerLost as error:
                    self._is_whole, loss = False, error
                    if losses < _MOST_LOSSES:
                        _log.warning("The cluster %s. Its share is being read again.", loss)
        raise ClusterError(f"gave up after {_MOST_LOSSES} tries: {loss}. Is it short of memory?")

    def _read(self) -> None:
        self._team.respawn()
        for premises in self._team.call("premises"):
            self._premises = self._premises or premises
            for name, premise in premises.items():
                if premise is None and (path := self._job.folder / name).is_file():
                    raise ClusterError(f"every worker must be able to read {path}, and one can't")
                if premise != self._premises[name]:
                    raise ClusterError(f"{name} is not the same on every worker, or has changed")
        states = self._team.call("state")
        while isinstance(states[0], Question):
            self._agreed.append(states[0].combine([state.value for state in states]))
            states = self._team.call("hear", self._agreed[-1])
        self.report, self._is_whole = states[0], True


def _paths(files: Any) -> list[str]:
    each = list_sources(files)
    for file in each:
        if not isinstance(file, str | os.PathLike):
            raise OptionError(f"a cluster's workers read files, not a {type(file).__name__}")
        if (
            os.fspath(file).startswith(("/dev/stdin", "/dev/fd/"))
            or file == "-"
            or Path(file).is_fifo()
        ):
            raise OptionError(
                "a cluster's workers can't read standard input or a pipe. Save it as a file"
            )
    return list(map(os.fspath, each))

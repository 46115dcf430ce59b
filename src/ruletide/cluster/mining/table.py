"""`ClusterTable`, and the shards that hold its baskets.

Every worker reads all the files, and keeps only the baskets that hash to its shard.
"""

from __future__ import annotations

import logging
import os
import weakref
import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from importlib.metadata import version
from pathlib import Path
from queue import SimpleQueue
from threading import Lock, Thread
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, Unpack

from ruletide.cluster.actors import ClusterError, WorkerLost
from ruletide.cluster.mining.shard import Shard, ViewSummary
from ruletide.cluster.mining.sharded_view import ShardSession
from ruletide.cluster.plugin_transfer import (
    SerializedPlugin,
    deserialize_plugins,
    serialize_plugins,
)
from ruletide.engine.views.view import BaseView
from ruletide.hooks.registry import Registry, as_plugin_list, plugin_display_name
from ruletide.ingest.formats import list_sources
from ruletide.ingest.options import ReadOptions
from ruletide.ingest.reader import read_shard
from ruletide.ingest.reader_group import ReaderGroup, Reducer
from ruletide.ingest.table import Report
from ruletide.miner import CompareKeywords
from ruletide.model.errors import InputError, OptionError
from ruletide.model.event import Item, item_order
from ruletide.model.keywords import QueryKeywords, ReadKeywords
from ruletide.model.option_text import OptionText
from ruletide.model.window_bounds import WindowBounds
from ruletide.query.batch import batch_view
from ruletide.query.build_snapshot import ProgressCallback
from ruletide.query.execute import execute_on_demand
from ruletide.query.plan import QueryPlan, Settings
from ruletide.results.snapshot import Snapshot
from ruletide.results.story_list import StoryList

if TYPE_CHECKING:
    from distributed import Client

T = TypeVar("T")
_log = logging.getLogger(__name__)
#: Work that kills its worker, as by using too much memory, would kill the next one too.
_MAX_ATTEMPTS = 3
_CANCELLED = object()


class ClusterTable(AbstractContextManager["ClusterTable"]):
    r"""The baskets of some files, read and held by a Dask cluster until the table is closed.

    `cluster` is a scheduler's address, a Dask client, or a number of processes to start here.
    `options` are those of `read`; `plugins` and `settings` are as for a `Miner`.

    Raises `InputError` and `OptionError` as `read` does. Raises `ClusterError` if the cluster
    can't be reached, or its workers don't all have the same files and versions.

    >>> import ruletide
    >>> from pathlib import Path
    >>> _ = Path("sales.csv").write_text("Order,Item\n1,tea\n1,bun\n2,tea\n")
    >>> with ruletide.ClusterTable("sales.csv", cluster=1) as table:
    ...     table.labels, len(table.snapshot(min_count=1).itemsets)
    (['bun', 'tea'], 3)
    """

    #: What was read, left out and guessed, just as `read` would report it.
    report: Report
    #: The items that the baskets hold.
    labels: list[Item]

    def __init__(
        self,
        files: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
        cluster: str | int | Client,
        *,
        plugins: Iterable[object] = (),
        settings: Settings | None = None,
        **options: Unpack[ReadKeywords],
    ) -> None:
        from ruletide.cluster.connection import DaskActorPool, connect

        paths = list(map(_shared_path, list_sources(files)))
        read_options, plugins = ReadOptions.parse(options), as_plugin_list(plugins)
        registry = Registry(plugins)
        self._plan = QueryPlan.of(registry, settings, {})
        on_workers = *registry.algorithms.values(), *registry.readers.values()  # Metrics run here.
        needed = {each.plugin for each in on_workers}
        serialized = serialize_plugins(p for p in plugins if plugin_display_name(p) in needed)
        self._reduced: list[Any] = []
        self._fingerprints: dict[str, object] = {}
        self._lock, self._is_loaded = Lock(), False
        with ExitStack() as stack:
            self._resources: ExitStack | None = stack
            client = stack.enter_context(connect(cluster))
            self._pool = DaskActorPool(
                client, FileShard, lambda rank: (self._config, rank, self._reduced)
            )
            stack.callback(self._pool.close)
            self._config = _ReadConfig(paths, Path.cwd(), read_options, self._pool.size, serialized)
            labels = self._with_view(lambda view: view.labels(view.header().items))
            self.labels = sorted(labels, key=item_order)
            self._resources = stack.pop_all()

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Free the baskets, and stop the cluster if it was started for them."""
        if self._resources:
            self._resources.close()
        self._resources = None

    @property
    def n_bytes(self) -> int:
        """The number of bytes sent to and from the workers so far."""
        return self._pool.n_bytes

    def snapshot(
        self, *, progress: ProgressCallback | None = None, **options: Unpack[QueryKeywords]
    ) -> Snapshot:
        """Return the rules and itemsets, for the query options that `mine` takes.

        Raises `OptionError` for a bad option or for `by`, and `TooManyPatterns` if the answer is
        too large. Raises `ClusterError` if the table is closed, or workers are lost three times.
        """
        if options.get("by") is not None:
            problem = "{by} gives a snapshot for each value: use ClusterTable.snapshots"
            raise OptionError(OptionText(problem))
        return self.snapshots(progress=progress, **options)[0]

    def snapshots(
        self, *, progress: ProgressCallback | None = None, **options: Unpack[QueryKeywords]
    ) -> list[Snapshot]:
        """Return one snapshot for each value of the tag `by`. Raises as `snapshot` does."""
        return self.answer(self._plan.override(options), progress)

    def compare(
        self, *, progress: ProgressCallback | None = None, **keywords: Unpack[CompareKeywords]
    ) -> StoryList:
        """Return the stories that set the baskets with `given` apart from the others.

        Raises `ClusterError` as `snapshot` does, and otherwise what `Miner.compare` raises.
        """
        from ruletide.query.compare import ComparisonPlan  # here, since it loads kernels

        comparison = ComparisonPlan.of(self._plan, keywords)
        return self._with_view(lambda view: comparison.run(view, WindowBounds(), progress))

    def answer(self, plan: QueryPlan, progress: ProgressCallback | None = None) -> list[Snapshot]:
        """Internal: return a snapshot for each group of a query that is already planned."""
        return self._with_view(lambda view: execute_on_demand(plan, view, WindowBounds(), progress))

    def _with_view(self, work: Callable[[BaseView], T]) -> T:
        """Return `work(view)`. If a worker is lost, read its shard again and start afresh."""
        if not self._resources:
            raise ClusterError("this table is closed")
        with self._lock:
            for attempt in range(1, _MAX_ATTEMPTS + 1):
                try:
                    if not self._is_loaded:
                        self._load()
                    with ShardSession(self._pool) as session:
                        return work(session.view(self._pool.call("open")))
                except WorkerLost as error:
                    self._is_loaded, loss = False, error
                    if attempt < _MAX_ATTEMPTS:
                        _log.warning("The cluster %s. Its share is being read again.", loss)
        raise ClusterError(f"gave up after {_MAX_ATTEMPTS} tries: {loss}. Is it short of memory?")

    def _load(self) -> None:
        """Create the missing shards, and serve their all-reduce steps until all have read."""
        self._pool.respawn()
        for fingerprints in self._pool.call("fingerprints"):
            self._fingerprints = self._fingerprints or fingerprints
            for name, fingerprint in fingerprints.items():
                if fingerprint is None and (path := self._config.folder / name).is_file():
                    raise ClusterError(f"every worker must be able to read {path}, and one can't")
                if fingerprint != self._fingerprints[name]:
                    raise ClusterError(f"{name} is not the same on every worker, or has changed")
        states = self._pool.call("state")
        while isinstance(states[0], _ReduceRequest):
            self._reduced.append(states[0].reducer([state.value for state in states]))
            states = self._pool.call("resume", self._reduced[-1])
        self.report, self._is_loaded = states[0], True


class _ReadConfig(NamedTuple):
    """What every shard needs to read the files. Relative paths start at `folder`."""

    files: list[str]
    folder: Path
    options: ReadOptions
    n_shards: int
    plugins: list[SerializedPlugin]


class _ReduceRequest(NamedTuple):
    """One reader's call of `ReaderGroup.all_reduce`, which waits for the coordinator's result."""

    reducer: Reducer
    value: Any


class FileShard(Shard):
    """A shard that reads its baskets from files, on a thread that pauses at each all-reduce.

    `reduced` has the results of the all-reduce steps so far. A shard that replaces a lost one
    replays them, and so catches up without the others.
    """

    def __init__(self, config: _ReadConfig, rank: int, reduced: Sequence[Any]) -> None:
        registry = Registry(deserialize_plugins(config.plugins))
        super().__init__(registry.algorithms)
        self._config, self._checksums = config, _checksums(config)
        self._to_reader, self._from_reader = queues = SimpleQueue[Any](), SimpleQueue[Any]()
        weakref.finalize(self, self._to_reader.put, _CANCELLED)
        Thread(target=_run_reader, args=(config, registry, rank, *queues), daemon=True).start()
        self._state = self._from_reader.get()
        for result in reduced:
            if isinstance(self._state, _ReduceRequest):
                self._advance(result)

    def fingerprints(self) -> dict[str, object]:
        """Return what must be equal on all workers. DuckDB's hash assigns baskets to shards."""
        return {**self._checksums, "DuckDB's version": version("duckdb")}

    def state(self) -> _ReduceRequest | Report:
        """Return the reader's pending request, or its report if it is done; or raise its error."""
        if isinstance(self._state, Exception):
            raise self._state
        return self._state  # type: ignore[no-any-return]

    def resume(self, result: Any) -> _ReduceRequest | Report:
        """Give the reader the result of its request, and return its next `state`."""
        self._advance(result)
        return self.state()

    def open(self) -> ViewSummary:
        return self.open_view(self.view)

    def _advance(self, result: Any) -> None:
        self._to_reader.put(result)
        self._state = self._from_reader.get()
        if isinstance(self._state, Report):
            self.view: BaseView = self._from_reader.get()
            for name, _ in _checksums(self._config).items() - self._checksums.items():
                self._state = InputError(f"{name} changed while it was being read.")


def _run_reader(
    config: _ReadConfig,
    registry: Registry,
    rank: int,
    inbox: SimpleQueue[Any],
    outbox: SimpleQueue[Any],
) -> None:
    """Read a shard. `outbox` gets each request, and then the report and the view, or an error."""

    def all_reduce(reducer: Reducer, value: Any) -> Any:
        outbox.put(_ReduceRequest(reducer, value))
        if (result := inbox.get()) is _CANCELLED:
            raise ClusterError("the coordinator has gone")
        return result

    try:
        readers = ReaderGroup(rank, config.n_shards, all_reduce, config.folder)
        table = read_shard(config.files, config.options, readers, plugins=registry)
        view = batch_view(table)
        outbox.put(table.report)
        outbox.put(view)
    except Exception as error:
        outbox.put(error)


def _checksums(config: _ReadConfig) -> dict[str, int | None]:
    """Return each file's checksum, or None if it can't be read. The reader then says why."""
    checksums: dict[str, int | None] = dict.fromkeys(config.files)
    for name in checksums:
        with suppress(OSError), (config.folder / name).open("rb") as file:
            checksum = 0
            while chunk := file.read(1 << 20):
                checksum = zlib.crc32(chunk, checksum)
            checksums[name] = checksum
    return checksums


def _shared_path(source: object) -> str:
    """Return a source's path. Raises `OptionError` if it is not a file that workers can open."""
    if not isinstance(source, str | os.PathLike):
        raise OptionError(f"a cluster's workers read files, not a {type(source).__name__}")
    path: str = os.fspath(source)
    if source == "-" or path.startswith(("/dev/stdin", "/dev/fd/")) or Path(path).is_fifo():
        raise OptionError(
            "a cluster's workers can't read standard input or a pipe. Save it as a file"
        )
    return path

"""A cluster's coordinator, which keeps stream time and sends the snapshots, but sees no event."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from time import sleep
from typing import TYPE_CHECKING, Any, Unpack
from uuid import uuid4

from msgspec.structs import replace

from ruletide.cluster.actors import ActorPool, Arguments, ClusterError, WorkerLost
from ruletide.cluster.plugin_transfer import serialize_plugins
from ruletide.cluster.streaming.coordinator import CoordinatorMiner, ShardFailed, ShardSupervisor
from ruletide.cluster.streaming.layout import (
    ShardLayout,
    ShardStateMissing,
    decode_layout,
    has_state,
    shard_folder,
)
from ruletide.cluster.streaming.partition_check import check_partitioned_by_id
from ruletide.cluster.streaming.shard import BarrierAck, ShardConfig, ShardReport, StreamShard
from ruletide.hooks.parted_source import PartedSource, PartName
from ruletide.ingest.mapping import Fields
from ruletide.miner import MinerKeywords
from ruletide.model.errors import OptionError, RuletideError
from ruletide.model.option_text import OptionText
from ruletide.model.times import NEVER, now
from ruletide.model.tuning import tuning
from ruletide.service.base_runner import BaseRunner, RunnerKeywords, Sinks, StateFolder
from ruletide.service.ingestor import MAPPING_UNVERIFIED
from ruletide.service.retry import ReconnectingClient, log
from ruletide.service.state_folder import default_folder
from ruletide.service.status import Status
from ruletide.service.table_source import file_options, refuse_file_options
from ruletide.windows.processor import Stats
from ruletide.windows.window import Size, Window, window_from

if TYPE_CHECKING:
    from ruletide.cluster.connection import DaskActorPool


class ClusterRunner(BaseRunner):
    """A `Runner` whose events are read and kept by shards, on the workers of a Dask cluster.

    `cluster` is a scheduler's address, a client, or a number of processes to start here. `source`
    is the address of a Kafka topic or of several Redis streams, partitioned by basket id. `shards`
    is fixed at the first start: by default one for each worker, and at most one for each part.
    Its `miner` only answers queries.

    Raises what `Runner` does. `run` also raises `ClusterError` if the cluster can't be used.

    >>> import ruletide
    >>> streams = "redis://localhost/0?stream=north&stream=south"
    >>> window = ruletide.Sliding("7d", every="1d")
    >>> with ruletide.ClusterRunner(streams, cluster=2, state="state", window=window) as runner:
    ...     runner.status().problems  # until `runner.run()` starts them
    ('the shards have not started',)
    """

    _miner: CoordinatorMiner
    _source: PartedSource
    _layout: ShardLayout

    def __init__(
        self,
        source: str,
        sinks: Sinks = (),
        *,
        cluster: Any,
        shards: int | None = None,
        state: StateFolder = None,
        fields: Fields | None = None,
        window: Window | Size | None = None,
        every: Size | None = None,
        **keywords: Unpack[RunnerKeywords],
    ) -> None:
        if not isinstance(source, str):
            raise OptionError("a cluster's source is an address, which each shard opens for itself")
        if state is False:
            raise OptionError("a cluster needs state, from which a lost shard is made again")
        if shards is not None and not (type(shards) is int and shards > 0):
            raise OptionError(OptionText("{shards} is a whole number from 1 up, not {!r}", shards))
        if "backfill" in keywords:
            text = (
                "a cluster can't {backfill}, since it can't tell to which part of the source the "
                "producer would have sent each past sale. Publish the history to the source."
            )
            raise OptionError(OptionText(text))
        refuse_file_options(file_options(fields or Fields()))
        super().__init__(source, sinks, keywords)
        if not isinstance(self._source, PartedSource):
            raise OptionError(
                f"{self._source.label} can't be shared among shards; a cluster reads a Kafka "
                "topic, or several Redis streams"
            )
        self._cluster, self._n_shards, self._supervisor = cluster, shards, ShardSupervisor()
        fields = fields or Fields()
        miner = CoordinatorMiner(
            self._supervisor,
            window_from(window, every, {}),
            fields.exact_labels,
            **self._miner_keywords,
        )
        self._new_config = partial(ShardConfig, source, fields, self._options)
        self._config = self._shard_config(self._miner_keywords, miner.keeps_past)
        self._source_client = ReconnectingClient(self._source, lambda: None)
        self._status = Status(events=miner.stats, window=repr(miner.window), window_baskets=0)
        self._earliest_head: tuple[int, int] | None = None  # the next message's time, and its shard
        self._ingestion_time = NEVER  # the latest that any shard has reported
        self._has_started = self._mapping_unverified = False
        self._folder = Path(state or default_folder(self._source))
        self._restore(miner, self._folder)
        self._saved_position = miner.position  # shards are told only of a saved position
        try:
            if layout := self._settled_layout():
                layout.require_unchanged(self._source.label, miner.window.spec, shards)
        except OptionError:
            self.close()
            raise

    def status(self) -> Status:
        status, problem = super().status(), self._supervisor.problem
        if problem is None:
            return status
        return replace(status.without_lag(), problems=(problem, *status.problems))

    @contextmanager
    def open_pool(
        self, arguments: Callable[[int], Arguments], size: int | None
    ) -> Iterator[ActorPool]:
        """Internal: yield a pool whose shard `i` is `StreamShard(*arguments(i))`, on the cluster.

        A subclass may run the shards elsewhere. With no `size`, there is one for each worker.
        """
        from ruletide.cluster.connection import DaskActorPool, connect

        with connect(self._cluster) as client:
            yield DaskActorPool(client, StreamShard, arguments, size, self._workers_for)

    def _shard_config(self, keywords: MinerKeywords, keeps_past: bool) -> ShardConfig:
        plugins = serialize_plugins(keywords["plugins"])
        return self._new_config(plugins, keywords["changes"], keeps_past)

    @contextmanager
    def _reconfiguring(self, keywords: MinerKeywords) -> Iterator[None]:
        with self.miner.reconfiguring(**keywords) as checked:
            config = self._shard_config(keywords, checked.keeps_past)
            yield
        if config != self._config:
            self._config, self._earliest_head = config, None
            self._supervisor.invalidate()

    def _settled_layout(self) -> ShardLayout | None:
        """Return the saved layout, unless some shard has yet to make its state."""
        layout = decode_layout(self._progress.layout)
        return layout if layout and layout.required_progress else None

    def _consume(self) -> RuletideError | None:
        failures: list[ClusterError] = []
        with ExitStack() as stack:
            if (parts := self._list_parts()) is None:
                return None
            self._plan_layout(stack, parts)
            with _collecting_failures(failures):
                while self._should_continue() and not self._step():
                    pass
            if self._mapping_unverified:
                log.warning(MAPPING_UNVERIFIED)
            self._commit()
            if not self._supervisor.problem:
                # A shard that is lost now reads its unsaved messages again at the next start.
                with _collecting_failures(failures), suppress(WorkerLost):
                    self._checkpoint_shards("checkpoint")
        first = next(iter(failures), None)
        return first.error if isinstance(first, ShardFailed) else first

    def _list_parts(self) -> list[PartName] | None:
        """Return the source's parts, retrying while it is down; or None if told to stop."""
        while self._should_continue():
            if self._source_client.is_due:
                with self._source_client.attempt():
                    return self._source.list_parts()
            sleep(tuning.cluster_idle_wait_s)
        return None

    def _plan_layout(self, stack: ExitStack, parts: list[PartName]) -> None:
        """Start the pool, and assign the parts to shards unless a saved layout already does."""
        layout, size = self._settled_layout(), self._n_shards
        if layout:
            self._source.all_parts, size = layout.parts, layout.n_shards
            self._source.choose(parts)
        elif size and size > len(parts):
            text = "{shards} can't be {}, as each needs a part of the source, and {} has {}"
            raise OptionError(OptionText(text, size, self._source.label, len(parts)))
        self._supervisor.pool = pool = stack.enter_context(self.open_pool(self._arguments_of, size))
        stack.callback(pool.close)
        stack.callback(setattr, self._supervisor, "problem", "the shards have stopped")
        if not layout:
            unfinished = decode_layout(self._progress.layout)  # shards may already have its id
            pool.size, id = min(pool.size, len(parts)), unfinished.id if unfinished else uuid4().hex
            layout = ShardLayout(id, self._source.label, parts, self.miner.window.spec, pool.size)
        self._layout = self._progress.layout = layout
        self._commit()  # before the shards save, as new options may have dropped the baseline
        log.info("Its %d parts are shared among %d shards", len(parts), pool.size)

    def _step(self) -> bool:
        """Do one round, or recover from a loss. Return whether the run is over."""
        try:
            if self._supervisor.problem:
                self._respawn_shards()
                return False
            is_drained = self._round()
            if self._is_checkpoint_due:
                self._save()
                self._checkpoint_shards("checkpoint")
        except (WorkerLost, ShardStateMissing) as loss:
            if isinstance(loss, ShardStateMissing) and not self._has_started:
                raise
            if str(loss) != self._supervisor.problem:
                log.warning("%s; nothing is read until every shard is back", loss)
            self._supervisor.problem, self._earliest_head = str(loss), None
            sleep(tuning.cluster_idle_wait_s)
            return False
        if is_drained and not self._options.until_idle:
            sleep(tuning.cluster_idle_wait_s)
        return is_drained and self._options.until_idle

    def _respawn_shards(self) -> None:
        """Start the shards that are missing, unless a query on demand is still using the pool."""
        if (respawned := self._supervisor.respawn()) is None:
            sleep(tuning.cluster_idle_wait_s)
            return
        self._supervisor.call("forget_all")  # drop the views of a search that the loss cut short
        if not self._layout.required_progress:
            self._layout.required_progress = self._supervisor.call("progress_so_far")
            self._commit()
        self._read()
        if self._has_started:
            log.info("Made again from their state: the shards %s", respawned)
        self._supervisor.problem, self._has_started = None, True

    def _round(self) -> bool:
        """Let the shards read, and fire a boundary if one is due. Return whether all is drained."""
        read_at, reports = now(), self._read()
        earlier, self._earliest_head = self._earliest_head, None
        if not all(report.is_settled for report in reports):
            return False
        heads = [(r.next_time, at) for at, r in enumerate(reports) if r.next_time is not None]
        if not heads:
            time = self._idle_stream_time(read_at)
        elif min(heads) != earlier:
            # Read once more, in case an earlier message reached another shard meanwhile.
            self._earliest_head = min(heads)
            return False
        else:
            [time] = self._supervisor.call_selected("try_next", {min(heads)[1]: ()}).values()
        if time is not None and self._miner.is_due(time):
            self._fire(time)
            return False
        if time is not None:
            self._miner.advance_stream_time(time)
        return not heads

    def _read(self) -> list[ShardReport]:
        """Have every shard read up to its next message that may be due, and take their reports."""
        reports: list[ShardReport] = self._supervisor.call("read", self._saved_position)
        self._miner.advance_stream_time(max(report.stream_time for report in reports))
        self._miner.observe([report.frontier for report in reports])
        # The latest of all, as a busy shard may end on an earlier message than a quiet one did.
        self._ingestion_time = max(self._ingestion_time, *(r.ingestion_time for r in reports))
        before = self._miner.shard_stats
        self._sum_statuses([report.status for report in reports])
        if self._ingestion_time != NEVER and self._miner.shard_stats != before:
            self._note_messages(self._ingestion_time)
            self._is_dirty = True
        for level, message, arguments in (line for report in reports for line in report.logged):
            log.log(level, message, *arguments)
        self._mapping_unverified = any(report.mapping_unverified for report in reports)
        return reports

    def _fire(self, time: int) -> None:
        """Checkpoint the shards, mine one boundary over them, and checkpoint the coordinator."""
        acks: list[BarrierAck] = self._checkpoint_shards("close_window")
        self._layout.required_progress = [ack.progress_so_far for ack in acks]
        with self._warn.suppress_plugin_errors():
            self._miner.advance_stream_time(time, [ack.summary for ack in acks])
        self._commit()
        self._status = replace(self._status, events=self.miner.stats)

    def _checkpoint_shards(self, method: str) -> list[Any]:
        """Call a method that checkpoints, after checking new ids against the other shards."""
        if check_partitioned_by_id(self._supervisor, self._layout):
            self._sum_statuses(self._supervisor.call("status"))
        return self._supervisor.call(method)

    def _commit(self) -> None:
        """Checkpoint the coordinator, after which the shards may be told of its position."""
        self._is_dirty = True
        self._save()
        self._saved_position = self._miner.position

    def _sum_statuses(self, shards: Sequence[Status]) -> None:
        """Combine the shards' statuses into the runner's status and the miner's counts."""
        events = [shard.events for shard in shards]
        reasons = sum((Counter(each.rejected_by_reason) for each in events), Counter())
        applied, duplicates = sum(e.applied for e in events), sum(e.duplicates for e in events)
        counts = applied, duplicates, reasons.total(), reasons["late"], dict(reasons)
        others = [(each.untimed, each.reused_ids, each.distant_lines) for each in events]
        self._miner.shard_stats = Stats(*counts, 0, *map(sum, zip(*others, strict=True)))
        backlogs = [shard.lag_messages for shard in shards if shard.lag_messages is not None]
        lags = [shard.lag_seconds for shard in shards if shard.lag_seconds is not None]
        self._status = replace(
            self._status,
            events=self.miner.stats,
            window_baskets=sum(shard.window_baskets for shard in shards),
            waiting_baskets=sum(shard.waiting_baskets for shard in shards),
            in_doubt=sum(shard.in_doubt for shard in shards),
            left_out=dict(sum((Counter(shard.left_out) for shard in shards), Counter())),
            problems=tuple(dict.fromkeys(each for shard in shards for each in shard.problems)),
            lag_messages=sum(backlogs) if len(backlogs) == len(shards) else None,
            lag_seconds=max(lags) if len(lags) == len(shards) else None,
        )

    def _arguments_of(self, number: int) -> Arguments:
        folder = shard_folder(self._folder, number)
        return self._config, self._layout, number, folder, self._saved_position

    def _workers_for(self, pool: DaskActorPool, number: int, workers: list[str]) -> list[str]:
        """Return the workers that have a shard's state, since workers may share no disk."""
        if not self._layout.required_progress:  # the shard has no state yet
            return workers
        folder = shard_folder(self._folder, number)
        found = pool.run_on_workers(workers, has_state, folder)
        if with_state := [worker for worker in workers if found[worker] is True]:
            return with_state
        raise ShardStateMissing(folder)


@contextmanager
def _collecting_failures(failures: list[ClusterError]) -> Iterator[None]:
    """Collect a `ClusterError`, after which the coordinator can still save and send."""
    try:
        yield
    except ClusterError as failure:
        failures.append(failure)

"""The coordinator: it has the clock, the snapshots and the sinks, and never sees an event."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from time import sleep
from typing import Any
from uuid import uuid4

from msgspec.structs import replace

from ruletide.cluster.actors import ActorPool, Arguments
from ruletide.cluster.errors import ClusterError, WorkerLost
from ruletide.cluster.plugins import packed
from ruletide.cluster.streaming.layout import (
    ShardLayout,
    ShardStateMissing,
    layout_of,
    shard_folder,
)
from ruletide.cluster.streaming.miner import ClusterMiner
from ruletide.cluster.streaming.partition_check import check_partitioned_by_id
from ruletide.cluster.streaming.shard import BarrierAck, ShardConfig, ShardReport
from ruletide.cluster.streaming.supervisor import ShardFailed
from ruletide.hooks.parts import PartedSource, PartName
from ruletide.hooks.registry import as_plugins
from ruletide.ingest.messages import Fields
from ruletide.miner import Miner
from ruletide.model.errors import OptionError, RuletideError
from ruletide.model.tuning import tuning
from ruletide.service.base_runner import BaseRunner, Folder
from ruletide.service.default_state import default_folder
from ruletide.service.ingestor import ON_TRIAL
from ruletide.service.retry import ReconnectingClient, log
from ruletide.service.status import Status
from ruletide.windows.intake import Stats
from ruletide.windows.times import NEVER, now


class ClusterRunner(BaseRunner):
    """A `Runner` whose events are read and kept by shards, on the workers of a Dask cluster.

    `cluster` is a scheduler's address, a client, or a number of processes to start here. `source`
    is the address of a Kafka topic or of several Redis streams, partitioned by basket id. `shards`
    is settled at the first start: by default one for each worker, and at most one for each part.
    """

    _miner: ClusterMiner
    _source: PartedSource
    _layout: ShardLayout

    def __init__(
        self,
        source: str,
        sinks: Any = (),
        *,
        cluster: Any,
        shards: int | None = None,
        state: Folder = None,
        fields: Fields | None = None,
        plugins: Iterable[object] = (),
        **options: Any,
    ) -> None:
        if not isinstance(source, str):
            raise OptionError("a cluster's source is an address, which each shard opens for itself")
        if state is False:
            raise OptionError("a cluster needs state, from which a lost shard is made again")
        if shards is not None and not (type(shards) is int and shards > 0):
            raise OptionError(f"shards is a whole number from 1 up, not {shards!r}")
        plugins = as_plugins(plugins)
        super().__init__(source, sinks, plugins, options)
        if not isinstance(self._source, PartedSource):
            raise OptionError(
                f"{self._source.label} can't be shared among shards; a cluster reads a Kafka "
                "topic, or several Redis streams"
            )
        miner = ClusterMiner(plugins=plugins, **options)
        changes = bool(options.get("changes"))
        self._orders = ShardConfig(
            source, fields or Fields(), packed(plugins), self._options, changes
        )
        self._cluster, self._n_shards, self._crew = cluster, shards, miner.crew
        self._link = ReconnectingClient(self._source, lambda: None)
        self._status = Status(events=miner.stats, window=repr(miner.window), window_baskets=0)
        self._earliest: tuple[int, int] | None = None  # the next message's time, and its shard
        self._stamp = NEVER  # the latest that a shard has reported
        self._has_begun = self._is_on_trial = False
        self._folder = Path(state or default_folder(self._source))
        self._restore(miner, self._folder)

    def status(self) -> Status:
        status, problem = super().status(), self._crew.problem
        return replace(status, problems=(problem, *status.problems)) if problem else status

    def _restore(self, miner: Miner, state: Folder) -> None:
        super()._restore(miner, state)
        self._place = (
            self._miner.operator.place
        )  # as it is saved, which is all that shards may know
        try:
            if layout := self._settled_layout():
                layout.check(self._source.label, miner.window.spec, self._n_shards)
        except OptionError:
            self.close()
            raise

    @contextmanager
    def _reconfiguring(self, **arguments: Any) -> Iterator[None]:
        plugins, changes, old = packed(arguments["plugins"]), arguments["changes"], self._orders
        with super()._reconfiguring(**arguments):
            yield
        self._orders = ShardConfig(old.address, old.fields, plugins, old.options, changes)
        if self._orders != old:
            self._crew.make_again()
            self._earliest = None

    def _settled_layout(self) -> ShardLayout | None:
        layout = layout_of(self._progress.layout)
        return layout if layout and layout.floors else None

    def _team(self, stack: ExitStack, size: int | None) -> ActorPool:
        from ruletide.cluster.connection import connect
        from ruletide.cluster.streaming.placement import PlacedActorPool

        client = stack.enter_context(connect(self._cluster))
        return PlacedActorPool(client, self._arguments, self._needed_folder, size)

    def _consume(self) -> RuletideError | None:
        failures: list[ClusterError] = []
        with ExitStack() as stack:
            if (parts := self._list_parts()) is None:
                return None
            self._lay_out(stack, parts)
            with _noting(failures):
                while self._goes_on() and not self._step():
                    pass
            if self._is_on_trial:
                log.warning(ON_TRIAL)
            self._commit()
            if not self._crew.problem:
                with _noting(failures), suppress(WorkerLost):  # its shards will read that again
                    self._checkpoint_shards("checkpoint")
        first = next(iter(failures), None)
        return first.error if isinstance(first, ShardFailed) else first

    def _list_parts(self) -> list[PartName] | None:
        while self._goes_on():
            if self._link.is_due:
                with self._link.attempt():
                    return self._source.list_parts()
            sleep(tuning.cluster_idle_wait_s)
        return None

    def _lay_out(self, stack: ExitStack, parts: list[PartName]) -> None:
        layout, size = self._settled_layout(), self._n_shards
        if layout:
            self._source.whole, size = layout.parts, layout.n_shards
            self._source.choose(parts)
        elif size and size > len(parts):
            raise OptionError(
                f"shards can't be {size}, as each needs a part of the source, and "
                f"{self._source.label} has {len(parts)}"
            )
        self._crew.team = team = self._team(stack, size)
        stack.callback(team.close)
        stack.callback(setattr, self._crew, "problem", "the shards have stopped")
        if not layout:
            begun = layout_of(self._progress.layout)  # some of its shards may have made their state
            team.size, id = min(team.size, len(parts)), begun.id if begun else uuid4().hex
            layout = ShardLayout(id, self._source.label, parts, self.miner.window.spec, team.size)
        self._layout = self._progress.layout = layout
        self._commit()  # before the shards save: other options drop the snapshots to compare with
        log.info("Its %d parts are shared among %d shards", len(parts), team.size)

    def _step(self) -> bool:
        """Returns whether the run is over."""
        try:
            if self._crew.problem:
                self._mend()
                return False
            is_drained = self._round()
            if self._is_checkpoint_due:
                self._save()
                self._checkpoint_shards("checkpoint")
        except (WorkerLost, ShardStateMissing) as loss:
            if isinstance(loss, ShardStateMissing) and not self._has_begun:
                raise
            if str(loss) != self._crew.problem:
                log.warning("%s; nothing is read until every shard is back", loss)
            self._crew.problem, self._earliest = str(loss), None
            sleep(tuning.cluster_idle_wait_s)
            return False
        if is_drained and not self._options.until_idle:
            sleep(tuning.cluster_idle_wait_s)
        return is_drained and self._options.until_idle

    def _mend(self) -> None:
        if (made := self._crew.respawn()) is None:
            sleep(tuning.cluster_idle_wait_s)
            return
        self._crew.call("forget_all")  # what was offered in a call that the loss cut short
        if not self._layout.floors:
            self._layout.floors = self._crew.call("floor")
            self._commit()
        self._read()
        if self._has_begun:
            log.info("Made again from their state: the shards %s", made)
        self._crew.problem, self._has_begun = None, True

    def _round(self) -> bool:
        """Returns whether the source is drained, with no boundary left to fire."""
        asked, reports = now(), self._read()
        earlier, self._earliest = self._earliest, None
        if not all(report.is_settled for report in reports):
            return False
        heads = [(r.next_time, at) for at, r in enumerate(reports) if r.next_time is not None]
        if not heads:
            time = self._idle_clock(asked)
        elif min(heads) != earlier:
            # The others look again, for whatever reached the broker before that message did.
            self._earliest = min(heads)
            return False
        else:
            [time] = self._crew.call_each("try_next", {min(heads)[1]: ()}).values()
        if time is not None and self._miner.operator.is_trigger(time):
            self._fire(time)
            return False
        if time is not None:
            self._miner.move_clock(time)
        return not heads

    def _read(self) -> list[ShardReport]:
        reports: list[ShardReport] = self._crew.call("read", self._place)
        self._miner.move_clock(max(report.clock for report in reports))
        self._miner.operator.take_frontiers([report.frontier for report in reports])
        # The latest of all, as a busy shard may end on an earlier message than a quiet one did.
        self._stamp = max(self._stamp, *(report.stamp for report in reports))
        before = self._miner.events
        self._measure([report.status for report in reports])
        if self._stamp != NEVER and self._miner.events != before:
            self._hear(self._stamp)
            self._is_dirty = True
        for level, message in (line for report in reports for line in report.logged):
            log.log(level, "%s", message)
        self._is_on_trial = any(report.is_on_trial for report in reports)
        return reports

    def _fire(self, time: int) -> None:
        closings: list[BarrierAck] = self._checkpoint_shards("close_window")
        self._miner.operator.take([closing.census for closing in closings])
        self._layout.floors = [closing.floor for closing in closings]
        with self._warn.surviving_plugins():
            self._miner.move_clock(time)
        self._commit()
        self._status = replace(self._status, events=self.miner.stats)

    def _checkpoint_shards(self, method: str) -> list[Any]:
        """No state ever holds an id that the other shards were not asked about."""
        if check_partitioned_by_id(self._crew, self._layout):
            self._measure(self._crew.call("status"))
        return self._crew.call(method)

    def _commit(self) -> None:
        self._is_dirty = True
        self._save()
        self._place = self._miner.operator.place

    def _measure(self, shards: Sequence[Status]) -> None:
        events = [shard.events for shard in shards]
        reasons = sum((Counter(each.rejected_by_reason) for each in events), Counter())
        applied, duplicates = sum(e.applied for e in events), sum(e.duplicates for e in events)
        counts = applied, duplicates, reasons.total(), reasons["late"], dict(reasons)
        self._miner.events = Stats(*counts, boundaries=0, untimed=sum(e.untimed for e in events))
        backlogs = [shard.lag_messages for shard in shards if shard.lag_messages is not None]
        lags = [shard.lag_seconds for shard in shards if shard.lag_seconds is not None]
        self._status = replace(
            self._status,
            events=self.miner.stats,
            window_baskets=sum(shard.window_baskets for shard in shards),
            waiting_baskets=sum(shard.waiting_baskets for shard in shards),
            in_doubt=sum(shard.in_doubt for shard in shards),
            problems=tuple(dict.fromkeys(each for shard in shards for each in shard.problems)),
            lag_messages=sum(backlogs) if backlogs else None,
            lag_seconds=max(lags, default=None),
            mining_seconds=self.miner.mining_seconds,
        )

    def _arguments(self, number: int) -> Arguments:
        return self._orders, self._layout, number, shard_folder(self._folder, number), self._place

    def _needed_folder(self, number: int) -> Path | None:
        return shard_folder(self._folder, number) if self._layout.floors else None


@contextmanager
def _noting(failures: list[ClusterError]) -> Iterator[None]:
    """The coordinator is still whole after these, so it can save and send what it has."""
    try:
        yield
    except ClusterError as failure:
        failures.append(failure)

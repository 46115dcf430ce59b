"""Reading a source into a miner, and keeping the position that goes with what was applied."""

from __future__ import annotations

from contextlib import nullcontext
from time import monotonic, sleep
from typing import Any

from ruletide.hooks.parts import PartedSource
from ruletide.hooks.source import Batch, Gap, Source
from ruletide.service.ingestor import Ingestor, collector_paused
from ruletide.service.progress import StoredProgress
from ruletide.service.retry import POLL_INTERVAL_S, ReconnectingClient
from ruletide.service.status import Status
from ruletide.windows.times import NEVER, SECOND, now

#: A batch's fair share of time, in seconds.
_BATCH = 0.5
_MOST_MESSAGES = 4096


class SourceConsumer:
    def __init__(
        self, source: Source, feeder: Ingestor, progress: StoredProgress, skip_gaps: bool
    ) -> None:
        source.times_of, source.ids_of = feeder.times_of, feeder.ids_of
        if isinstance(source, PartedSource) and feeder.miner.window.timed:
            source.read_clock = lambda part, state, batch: feeder.read_clock(
                part, state, batch, trusts_stamps=not source.has_producer_stamps
            )
        self.link = ReconnectingClient(source, lambda: source.open(self.position), feeder.warn.log)
        self.is_dirty = False  #: something was read that no checkpoint holds
        self.stamp = NEVER  #: of the latest message
        self._backlog: int | None = None
        self._lag: float | None = None
        self._source, self._feeder, self._progress = source, feeder, progress
        self._skip_gaps = skip_gaps
        self._limit = 64
        self._logged_problem: str | None = None

    @property
    def position(self) -> Any:
        return self._source.load_position(self._progress.positions)

    def read(self, timeout: float) -> Batch:
        """Nothing, while the source is down. If it raises, what came before may still be saved."""
        if not self.link.is_due:
            sleep(POLL_INTERVAL_S)
            return Batch()
        try:
            with self.link.attempt(), collector_paused() if self._backlog else nullcontext():
                self.link.connect()
                return self._source.read(self._limit, timeout)
        except BaseException as failure:
            self.link.close()  # it may have read more than it gave, so must not acknowledge
            if not isinstance(failure, Gap):
                raise
            self._skip(failure)
        return Batch()

    def apply(self, batch: Batch) -> None:
        if batch.messages:
            started = monotonic()
            self.stamp = self._feeder.apply(batch, not self._source.has_producer_stamps)
            # Batches shrink where boundaries are many or slow, since only between them can we stop.
            fair = len(batch.messages) * _BATCH / (monotonic() - started + 1e-6)
            self._limit = max(1, int(min(fair, 2 * self._limit, _MOST_MESSAGES)))
            self._backlog, self._lag = batch.backlog, max(0, now() - self.stamp) / SECOND
            self.is_dirty = True
        elif batch.drained:
            self._backlog, self._lag = batch.backlog, 0.0
        if (problem := self._source.problem) and problem != self._logged_problem:
            self._feeder.warn.log.warning("%s", problem)
        self._logged_problem = problem
        if batch.n_in_doubt:
            self._progress.n_in_doubt += batch.n_in_doubt
            self._feeder.warn(
                f"{self._source.label} delivered {batch.n_in_doubt:,} messages again that can't be "
                "told from new sales, so they were counted, perhaps twice; give each sale an id"
            )
        if batch.position is not None:
            self.move(batch.position)

    def acknowledge(self) -> bool:
        """Call it once a checkpoint holds all that was read. Returns whether the position moved."""
        position = None
        if self.is_dirty and self.link.is_open:
            with self.link.attempt():
                position = self._source.acknowledge()
        if position is not None:
            self.move(position)
        self.is_dirty = False
        return position is not None

    def move(self, position: Any) -> None:
        self._progress.move(self._source.dump_position(position))
        self.is_dirty = True

    def status(self) -> Status:
        """Call it on the feeding thread."""
        miner = self._feeder.miner
        with miner.intake.lock:
            miner.intake.operator.commit()
        store = miner.intake.operator.store
        return Status(
            events=miner.stats,
            window=repr(miner.window),
            window_baskets=store.counted.n_baskets + store.n_waiting,
            waiting_baskets=store.n_waiting,
            problems=tuple(filter(None, [self._source.problem])),
            in_doubt=self._progress.n_in_doubt,
            lag_messages=self._backlog,
            lag_seconds=self._lag,
            mining_seconds=miner.mining_seconds,
        )

    def _skip(self, gap: Gap) -> None:
        if not self._skip_gaps:
            raise Gap(
                f"{gap}. To go on without what is missing, start once with --skip-gaps. If "
                "these are another shop's sales, or to start afresh, give another --state.",
                gap.position,
            ) from None
        self._feeder.warn.log.warning("%s; going on without what is missing", gap)
        self.move(gap.position)

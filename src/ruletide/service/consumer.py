"""Reads a source, and keeps the position that goes with the messages applied so far."""

from __future__ import annotations

from contextlib import nullcontext
from time import monotonic, sleep
from typing import Any

from ruletide.hooks.parted_source import PartedSource
from ruletide.hooks.source import Batch, Gap, Source
from ruletide.model.errors import RuletideError
from ruletide.model.option_text import OptionText
from ruletide.model.times import NEVER, SECOND, now
from ruletide.service.decoding import BatchDecoder
from ruletide.service.ingestor import Ingestor, gc_paused
from ruletide.service.retry import POLL_INTERVAL_S, ReconnectingClient
from ruletide.service.state_folder import StoredProgress
from ruletide.service.status import Status

#: How long applying one batch should take.
_TARGET_BATCH_S = 0.5
_MAX_BATCH_MESSAGES = 8192


class SourceConsumer:
    """Reads batches from a source, reconnecting when it fails, and hands them to an ingestor."""

    def __init__(
        self,
        source: Source,
        ingestor: Ingestor,
        progress: StoredProgress,
        skip_gaps: bool,
        decoder: BatchDecoder,
    ) -> None:
        source.times_of = lambda batch: ingestor.times_of(decoder.decode(batch))
        source.ids_of = lambda batch: ingestor.ids_of(decoder.decode(batch))
        if isinstance(source, PartedSource) and ingestor.miner.window.timed:
            source.read_clock = lambda part, state, batch: ingestor.read_clock(
                part, state, decoder.decode(batch), trusts_stamps=not source.has_producer_stamps
            )
        self.client = ReconnectingClient(
            source, lambda: source.open(self.position), ingestor.warn.log
        )
        self.is_dirty = False  #: something was read that no checkpoint holds
        self.ingestion_time = NEVER  #: of the latest message
        self._backlog: int | None = None
        self._lag: float | None = None
        self._source, self._ingestor, self._progress = source, ingestor, progress
        self._decoder, self._skip_gaps = decoder, skip_gaps
        self._undecoded: Batch | None = None  # it was read, and then the decoder failed
        self._last_read = Batch(), Batch()  # as it came, and decoded
        self._batch_size = 64
        self._logged_problem: str | None = None

    @property
    def position(self) -> Any:
        """The source's position after the last applied message, or None before the first."""
        return self._source.load_position(self._progress.positions)

    def read(self, timeout: float) -> Batch:
        """Return the next batch, which is empty while the source or its decoder is down.

        If it raises, everything applied before is consistent and may still be saved.
        """
        if not self.client.is_due:
            sleep(POLL_INTERVAL_S)
            return Batch()
        try:
            with self.client.attempt(), gc_paused() if self._backlog else nullcontext():
                return self._read_and_decode(timeout)
        except BaseException as failure:
            self.client.close()  # it may have read more than it returned, so must not acknowledge
            if not isinstance(failure, Gap):
                raise
            self._handle_gap(failure)
        return Batch()

    def read_remaining(self) -> Batch:
        """Return, at a stop, the messages that were taken from a source that can't replay them.

        If the decoder fails on them they will be rejected, so that they are at least kept.
        """
        held, self._undecoded = self._undecoded, None
        batch = self._source.read_remaining()
        if held and not self._can_replay(held):
            batch = Batch([*held.messages, *batch.messages])
        try:
            self._last_read = batch, self._decoder.decode(batch)
        except (ConnectionError, RuletideError) as error:
            self._last_read = batch, Batch([error] * len(batch.messages))
        return batch

    def apply(self, batch: Batch) -> None:
        """Feed a batch to the miner, and move the position past it."""
        if batch.messages:
            started = monotonic()
            # A shard also applies messages that it only peeked at.
            read, decoded = self._last_read
            decoded = decoded if batch is read else self._decoder.decode(batch)
            trusts_stamps = not self._source.has_producer_stamps
            self.ingestion_time = self._ingestor.apply(decoded, trusts_stamps, batch.messages)
            # A stop waits for the batch, so batches shrink when boundaries are many or slow.
            fitting = len(batch.messages) * _TARGET_BATCH_S / (monotonic() - started + 1e-6)
            self._batch_size = max(1, int(min(fitting, 2 * self._batch_size, _MAX_BATCH_MESSAGES)))
            self._backlog, self._lag = batch.backlog, max(0, now() - self.ingestion_time) / SECOND
            self.is_dirty = True
        elif batch.drained:
            self._backlog, self._lag = batch.backlog, 0.0
        if self.client.problem or self._source.problem:  # what can't be read can't be counted
            self._backlog = self._lag = None
        if (problem := self._source.problem) and problem != self._logged_problem:
            self._ingestor.warn.log.warning("%s", problem)
        self._logged_problem = problem
        if batch.n_in_doubt:
            self._progress.n_in_doubt += batch.n_in_doubt
            self._ingestor.warn(
                f"{self._source.label} delivered {batch.n_in_doubt:,} messages again that can't be "
                "told from new sales, so they were counted, perhaps twice; give each sale an id"
            )
        if batch.position is not None:
            self.move(batch.position)

    def acknowledge(self) -> bool:
        """Acknowledge what a checkpoint now holds. Return whether that moved the position."""
        position = None
        if self.is_dirty and self.client.is_open:
            with self.client.attempt():
                position = self._source.acknowledge()
        if position is not None:
            self.move(position)
        self.is_dirty = False
        return position is not None

    def move(self, position: Any) -> None:
        self._progress.move(self._source.dump_position(position))
        self.is_dirty = True

    def status(self) -> Status:
        """Return the status of the window and the source. Call it on the feeding thread."""
        miner = self._ingestor.miner
        return Status.of(
            miner.window,
            miner.window_status(),
            problems=tuple(filter(None, [self._source.problem])),
            in_doubt=self._progress.n_in_doubt,
            left_out=dict(self._progress.left_out),
            lag_messages=self._backlog,
            lag_seconds=self._lag,
        )

    def _read_and_decode(self, timeout: float) -> Batch:
        """Return the next batch, once it is decoded.

        A failing decoder closes the source, as any failure does, so nothing is acknowledged. The
        decoder is then tried on the same batch, so that a broker need deliver it only once more.
        """
        if self._undecoded and self._can_replay(self._undecoded):
            self._decoder.decode(self._undecoded)
            self._undecoded = None
        if not self._undecoded:
            self.client.connect()
            self._undecoded = self._source.read(self._batch_size, timeout)
        batch = self._undecoded
        self._last_read, self._undecoded = (batch, self._decoder.decode(batch)), None
        return batch

    def _can_replay(self, batch: Batch) -> bool:
        """Return whether the source will give a batch again when it is opened anew."""
        return self._source.is_broker or batch.position is not None

    def _handle_gap(self, gap: Gap) -> None:
        """Go on past missing messages if `skip_gaps` allows it, or else raise `Gap` with advice."""
        if not self._skip_gaps:
            advice = (
                "{}. To go on without what is missing, start once with {skip_gaps}. If these are "
                "another shop's sales, or to start afresh, give another {state}."
            )
            raise Gap(OptionText(advice, gap.message, skip_gaps=True), gap.position) from None
        self._ingestor.warn.log.warning("%s; going on without what is missing", gap)
        self.move(gap.position)

"""The service in one process: read, apply, checkpoint, and only then acknowledge and send."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any

from ruletide.hooks.registry import as_plugins
from ruletide.hooks.source import Batch
from ruletide.ingest.messages import Fields
from ruletide.miner import Miner
from ruletide.model.errors import RuletideError
from ruletide.service.base_runner import POLL, BaseRunner, Folder
from ruletide.service.consumer import SourceConsumer
from ruletide.service.ingestor import ON_TRIAL, Ingestor
from ruletide.service.retry import log
from ruletide.windows.times import now


class Runner(BaseRunner):
    """Feeds a miner from a source, and sends each boundary's snapshot to the sinks.

    `source` is an address, a `Source`, a `queue.Queue` or an iterable, and `sinks` are addresses
    or `Sink`s. `state` is a folder, which is locked and restored at once; a broker or a followed
    file has one unless it is False. `options` are the other flags of `ruletide run`, and the
    arguments of `Miner`.
    """

    def __init__(
        self,
        source: Any,
        sinks: Any = (),
        *,
        state: Folder = None,
        fields: Fields | None = None,
        plugins: Iterable[object] = (),
        **options: Any,
    ) -> None:
        plugins = as_plugins(plugins)
        super().__init__(source, sinks, plugins, options)
        self._feeder = feeder = Ingestor(
            lambda itself: Miner(plugins=[*plugins, itself], **options),
            fields or Fields(),
            self._options.check_mapping,
            self._warn,
        )
        self._restore(feeder.miner, state)
        self._source.has_state = bool(self._state)
        self._reader = SourceConsumer(self._source, feeder, self._progress, self._options.skip_gaps)
        self._link, self._status = self._reader.link, self._reader.status()

    def _consume(self) -> RuletideError | None:
        until_idle, failure = self._options.until_idle and not self._source.finite, None
        has_ended = False
        while self._goes_on():
            asked = now()
            try:
                batch = self._reader.read(POLL)
            except RuletideError as error:
                failure = error
                break
            self._apply(batch, asked)
            if (has_ended := batch.ended) or (until_idle and batch.drained):
                break
            if batch.blocked or self._is_checkpoint_due:
                self._checkpoint()
        if (remaining := self._source.read_remaining()).messages:
            self._apply(remaining, now())
        has_position = self._reader.position is not None
        if not self._state and (has_ended or not has_position or self._source.is_destructive):
            self._flush()
        if self._feeder.is_on_trial and has_position and (self._state or self._source.is_broker):
            log.warning(ON_TRIAL)
            self._is_dirty = self._reader.is_dirty = False
        self._save_and_acknowledge()
        return failure

    def _flush(self) -> None:
        """Send the open window, whose baskets no later run would have."""
        with self._warn.surviving_plugins():
            self.miner.flush()
        self._status = self._reader.status()

    def _reconfiguring(self, **arguments: Any) -> AbstractContextManager[None]:
        plugins = [*arguments.pop("plugins"), self._feeder]
        return super()._reconfiguring(plugins=plugins, **arguments)

    def _apply(self, batch: Batch, asked: int) -> None:
        self._reader.apply(batch)
        with self._warn.surviving_plugins():
            if batch.messages:
                self._hear(self._reader.stamp)
            elif batch.drained and (clock := self._idle_clock(asked)) is not None:
                self.miner.intake.advance(clock)
        if batch.messages or batch.drained or batch.ended or self._source.problem:
            self._status = self._reader.status()

    def _checkpoint(self) -> None:
        if not self._feeder.is_on_trial:
            self._save_and_acknowledge()

    def _save_and_acknowledge(self) -> None:
        self._is_dirty |= self._reader.is_dirty
        self._save(self._feeder.rejected)
        self._feeder.rejected.clear()
        if self._reader.acknowledge():
            self._is_dirty = True
            self._save()

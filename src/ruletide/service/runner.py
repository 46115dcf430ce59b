"""The service in one process: read, apply, checkpoint, and only then acknowledge and send."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ruletide.miner import Miner
from ruletide.model.errors import RuletideError
from ruletide.protocols.source import Batch
from ruletide.registry import as_plugins
from ruletide.service.base import POLL, Folder, Service
from ruletide.service.feeder import ON_TRIAL, Feeder
from ruletide.service.mapping import Fields
from ruletide.service.reader import Reader
from ruletide.service.retry import log
from ruletide.windows.times import now


class Runner(Service):
    """Feeds a miner from a source, and sends each boundary's snapshot to the sinks.

    `source` is an address, a `Source`, a `queue.Queue` or an iterable, and `sinks` are addresses
    or `Sink`s. `state` is a folder, which is locked and restored at once; a broker has one unless
    it is False. `options` are the other flags of `ruletide run`, and the arguments of `Miner`.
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
        self._feeder = feeder = Feeder(
            lambda itself: Miner(plugins=[*plugins, itself], **options),
            fields or Fields(),
            self._options.check_mapping,
            self._warn,
        )
        self._restore(feeder.miner, state)
        self._reader = Reader(self._source, feeder, self._progress, self._options.skip_gaps)
        self._link, self._status = self._reader.link, self._reader.status()

    def _consume(self) -> RuletideError | None:
        until_idle, failure = self._options.until_idle and not self._source.finite, None
        while self._goes_on():
            asked = now()
            try:
                batch = self._reader.read(POLL)
            except RuletideError as error:
                failure = error
                break
            self._apply(batch, asked)
            if batch.ended or (until_idle and batch.drained):
                break
            if (batch.blocked or self._is_checkpoint_due) and not self._feeder.is_on_trial:
                self._checkpoint()
        can_replay = (self._state or self._source.is_broker) and self._reader.position is not None
        if self._feeder.is_on_trial and can_replay:
            log.warning(ON_TRIAL)
            self._is_dirty = self._reader.is_dirty = False
        self._checkpoint()
        return failure

    def _apply(self, batch: Batch, asked: int) -> None:
        self._reader.apply(batch)
        with self._warn.surviving_plugins():
            if batch.messages:
                self._hear(self._reader.stamp)
            elif batch.drained and (clock := self._idle_clock(asked)) is not None:
                self.miner.intake.advance(clock)
            if batch.ended and not self._state:
                self.miner.flush()
        if batch.messages or batch.drained or batch.ended:
            self._status = self._reader.status()

    def _checkpoint(self) -> None:
        self._is_dirty |= self._reader.is_dirty
        self._save(self._feeder.rejected)
        self._feeder.rejected.clear()
        if self._reader.acknowledge():
            self._is_dirty = True
            self._save()

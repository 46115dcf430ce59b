"""The service in one process: read, apply, checkpoint, and only then acknowledge and send."""

from __future__ import annotations

import os
from collections.abc import Iterable
from datetime import UTC
from queue import Queue
from typing import Any, Unpack, cast

from ruletide.hooks.source import Batch, Source
from ruletide.ingest.mapping import Fields
from ruletide.miner import Miner
from ruletide.model.errors import RuletideError
from ruletide.model.times import datetime_of, now
from ruletide.service.base_runner import BaseRunner, RunnerKeywords, Sinks, StateFolder
from ruletide.service.consumer import SourceConsumer
from ruletide.service.ingestor import MAPPING_UNVERIFIED, Ingestor
from ruletide.service.retry import log
from ruletide.windows.window import Window

#: How long a read waits for messages.
_READ_TIMEOUT_S = 0.2


class Runner(BaseRunner):
    """Feeds a miner from a source, and sends each boundary's snapshot to the sinks.

    `source` is an address, a `Source`, a `queue.Queue` or an iterable, and `sinks` are addresses
    or `Sink`s. `state` is a folder, which is locked and restored at once; a broker or a followed
    file has one unless it is False. `fields` says where a message's fields are. The other keywords
    are those of `Miner`, and the remaining flags of `ruletide run`.

    Raises `OptionError` for a bad argument, and `StateError` if the state is in use or damaged.

    >>> import ruletide
    >>> sales = [["bread", "jam"]] * 6
    >>> runner = ruletide.Runner(sales, window=ruletide.Tumbling(3), min_count=2)
    >>> runner.subscribe(lambda snapshot: print(snapshot.sequence, len(snapshot.rules)))
    >>> runner.run()
    1 2
    2 2
    """

    def __init__(
        self,
        source: str | os.PathLike[str] | Source | Queue[Any] | Iterable[Any],
        sinks: Sinks = (),
        *,
        state: StateFolder = None,
        fields: Fields | None = None,
        window: Window | None = None,
        **keywords: Unpack[RunnerKeywords],
    ) -> None:
        super().__init__(source, sinks, keywords)
        miner, options = Miner(window=window, **self._miner_keywords), self._options
        self._restore(miner, state)
        ingestor = Ingestor(
            miner, fields or Fields(), options.check_mapping, self._warn, self._progress
        )
        self._source.has_state = bool(self._state)
        self._consumer = SourceConsumer(self._source, ingestor, self._progress, options.skip_gaps)
        self._ingestor, self._source_client = ingestor, self._consumer.client
        self._status = self._consumer.status()

    @property
    def miner(self) -> Miner:
        """The runner's miner, for queries from any thread. Only the runner may feed it."""
        return cast(Miner, self._miner)

    def _consume(self) -> RuletideError | None:
        until_idle, failure = self._options.until_idle and not self._source.finite, None
        has_ended = False
        while self._should_continue():
            read_at = now()
            try:
                batch = self._consumer.read(_READ_TIMEOUT_S)
            except RuletideError as error:
                failure = error
                break
            self._apply(batch, read_at)
            if (has_ended := batch.ended) or (until_idle and batch.drained):
                break
            if batch.blocked or self._is_checkpoint_due:
                self._checkpoint()
        if (remaining := self._source.read_remaining()).messages:
            self._apply(remaining, now())
        has_position = self._consumer.position is not None
        if not self._state and (has_ended or not has_position or self._source.is_destructive):
            self._flush()
        would_consume = has_position and (self._state or self._source.is_broker)
        if would_consume and self._ingestor.mapping_unverified:
            log.warning(MAPPING_UNVERIFIED)
            self._is_dirty = self._consumer.is_dirty = False
        self._save_and_acknowledge()
        return failure

    def _flush(self) -> None:
        """Send the open window, since with no state no later run would have its baskets."""
        with self._warn.suppress_plugin_errors():
            self.miner.flush()
        self._status = self._consumer.status()

    def _apply(self, batch: Batch, read_at: int) -> None:
        self._consumer.apply(batch)
        with self._warn.suppress_plugin_errors():
            if batch.messages:
                self._note_messages(self._consumer.ingestion_time)
            elif batch.drained and (time := self._idle_stream_time(read_at)) is not None:
                self.miner.advance(datetime_of(time, UTC))
        if batch.messages or batch.drained or batch.ended or self._source.problem:
            self._status = self._consumer.status()

    def _checkpoint(self) -> None:
        if not self._ingestor.mapping_unverified:
            self._save_and_acknowledge()

    def _save_and_acknowledge(self) -> None:
        self._is_dirty |= self._consumer.is_dirty
        self._save(self._ingestor.rejected)
        self._ingestor.rejected.clear()
        if self._consumer.acknowledge():
            self._is_dirty = True
            self._save()

"""The service in one process: read, apply, checkpoint, and only then acknowledge and send."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from datetime import UTC
from functools import partial
from queue import Queue
from typing import TYPE_CHECKING, Any, Unpack, cast

from ruletide.hooks.source import Batch, Source
from ruletide.ingest.mapping import Fields
from ruletide.miner import Miner
from ruletide.model.baskets import Baskets
from ruletide.model.errors import InputError, OptionError, RuletideError
from ruletide.model.option_text import OptionText
from ruletide.model.times import datetime_of, now
from ruletide.service.backfill.filling import fill
from ruletide.service.backfill.overlap import Overlap
from ruletide.service.base_runner import BaseRunner, RunnerKeywords, Sinks, StateFolder
from ruletide.service.consumer import SourceConsumer
from ruletide.service.ingestor import MAPPING_UNVERIFIED, Ingestor
from ruletide.service.retry import log
from ruletide.service.table_source import (
    TableRowSource,
    check_is_json_lines,
    file_options,
    is_table,
    refuse_file_options,
)
from ruletide.windows.processor import Stats
from ruletide.windows.window import Size, Window, window_from

if TYPE_CHECKING:
    from ruletide.service.backfill.reading import HistorySource

#: How long a read waits for messages.
_READ_TIMEOUT_S = 0.2


class Runner(BaseRunner):
    """Feeds a miner from a source, and sends each boundary's snapshot to the sinks.

    `source` is an address, a `Source`, a `queue.Queue`, an iterable or a `Table`, and `sinks` are
    addresses or `Sink`s. `state` is a folder, which is locked and restored at once; a broker or a
    followed file has one unless it is False. `fields` says where a message's fields are.

    `backfill` is history to fill a fresh window with: files, data frames or what `read` returned.
    `backfill_options` has any options of `read` that are for it alone. The other keywords are
    those of `Miner`, and the remaining flags of `ruletide run`.

    Raises `OptionError` for a bad argument, `StateError` if the state is in use or damaged, and
    `InputError` if the history can't be used.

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
        window: Window | Size | None = None,
        every: Size | None = None,
        backfill: HistorySource | None = None,
        backfill_options: Mapping[str, Any] | None = None,
        **keywords: Unpack[RunnerKeywords],
    ) -> None:
        super().__init__(source, sinks, keywords)
        window = window_from(window, every, {})
        miner, options = Miner(window=window, **self._miner_keywords), self._options
        fields, has_history = fields or Fields(), backfill is not None
        if backfill_options and not has_history:
            raise OptionError(OptionText("{backfill_options} needs {backfill}"))
        self._is_file = isinstance(source, str | os.PathLike) and not self._source.address.scheme
        self._reads_json = options.decoder == "json"
        self._use_any_table(source, fields, miner.window, has_history)
        self._restore(miner, state)
        ingestor = Ingestor(miner, fields, options.check_mapping, self._warn, self._progress)
        self._source.has_state = bool(self._state)
        self._consumer = SourceConsumer(
            self._source, ingestor, self._progress, options.skip_gaps, self._decoder
        )
        self._ingestor, self._source_client = ingestor, self._consumer.client
        try:
            self._restore_overlap()
            if backfill is not None:
                self._backfill(backfill, fields, backfill_options or {})
        except BaseException:
            self.close()
            raise
        self._status = self._consumer.status()

    @property
    def miner(self) -> Miner:
        """The runner's miner, for queries from any thread. Only the runner may feed it."""
        return cast(Miner, self._miner)

    def _use_any_table(self, given: Any, fields: Fields, window: Window, has_history: bool) -> None:
        """Put a `TableRowSource` in the source's place, if that is a table and not a stream."""
        path, named = self._source.address.path, [] if has_history else file_options(fields)
        if isinstance(given, Baskets):
            self._source = TableRowSource(given, fields, window, self._registry, has_history)
        elif not self._is_file:
            refuse_file_options(named)
        elif named or (self._reads_json and is_table(path, fields, self._registry)):
            if self._options.follow:
                text = (
                    "only JSON Lines can be followed, and {} is read as a table; leave out {follow}"
                )
                raise OptionError(OptionText(text, path))
            self._source = TableRowSource(path, fields, window, self._registry, has_history)

    def _restore_overlap(self) -> None:
        if self._state:
            read = partial(Overlap.read, miner=self.miner, left_out=self._progress.left_out)
            self._use_overlap(self._state.read(read))
        if self._ingestor.overlap and not self._options.check_overlap:
            self._ingestor.overlap.end()
            self._is_dirty = True

    def _backfill(self, source: HistorySource, fields: Fields, own: Mapping[str, Any]) -> None:
        """Fill the window if it is fresh. The next checkpoint saves all of that, or none of it."""
        from ruletide.service.backfill.reading import read_history

        miner, progress = self.miner, self._progress
        if progress.n_backfilled is not None:
            log.info("The state was backfilled before, so the history is not read again")
        elif miner.stats.applied:
            log.warning("The state has sales already, so it is not backfilled")
        else:
            history = read_history(source, fields, own, miner.window, self._registry)
            n_before = miner.stats.handled
            self._use_overlap(fill(miner, history, self._options.check_overlap, progress.left_out))
            progress.n_backfilled = miner.stats.handled - n_before
            self._ingestor.take_spellings_from_window()
            self._is_dirty, self._saved_at = True, -float("inf")

    def _use_overlap(self, overlap: Overlap | None) -> None:
        """Feed the stream through a backfill's overlap, and save that with each checkpoint."""
        if overlap:
            self._ingestor.use_overlap(overlap)
        if overlap and self._state:
            self._state.write_more = overlap.write

    def _consume(self) -> RuletideError | None:
        until_idle, failure = self._options.until_idle and not self._source.finite, None
        has_ended, before = False, self.miner.stats
        checks_file = (
            self._is_file and self._options.check_mapping and self._consumer.position is None
        )
        checks_format = checks_file and self._reads_json and self._source.name == "stdin"
        while self._should_continue():
            read_at = now()
            try:
                batch = self._consumer.read(_READ_TIMEOUT_S)
            except RuletideError as error:
                failure = error
                break
            if checks_format and batch.messages:
                check_is_json_lines(batch.messages, self._registry)
                checks_format = False
            self._apply(batch, read_at)
            if (has_ended := batch.ended) or (until_idle and batch.drained):
                break
            if batch.blocked or self._is_checkpoint_due:
                self._checkpoint()
        if (remaining := self._consumer.read_remaining()).messages:
            self._apply(remaining, now())
        has_position = self._consumer.position is not None
        is_final = not self._state and (
            has_ended or not has_position or self._source.is_destructive
        )
        if overlap := self._ingestor.overlap:
            overlap.note_stop(is_final)
        if is_final:
            self._flush()
        would_consume = has_position and (self._state or self._source.is_broker)
        if would_consume and self._ingestor.mapping_unverified:
            log.warning(MAPPING_UNVERIFIED)
            self._is_dirty = self._consumer.is_dirty = False
        self._save_and_acknowledge()
        return self._error_if_all_rejected(before) if has_ended and checks_file else failure

    def _error_if_all_rejected(self, before: Stats) -> InputError | None:
        stats = self.miner.stats
        n_rejected = stats.rejected - before.rejected
        if not n_rejected or n_rejected < stats.handled - before.handled:
            return None
        text = "every message of {} was rejected, {:,} in all. The last: {}"
        return InputError(
            OptionText(text, self._source.label, n_rejected, self._ingestor.last_detail)
        )

    def _flush(self) -> None:
        """Send the open window, since with no state no later run would have its baskets."""
        with self._warn.suppress_plugin_errors():
            self.miner.flush()
        self._status = self._consumer.status()

    def _apply(self, batch: Batch, read_at: int) -> None:
        self._consumer.apply(batch)
        if (overlap := self._ingestor.overlap) and (batch.drained or batch.ended):
            self._is_dirty |= overlap.note_idle()
        with self._warn.suppress_plugin_errors():
            if batch.messages:
                self._note_messages(self._consumer.ingestion_time)
            elif batch.drained and (time := self._idle_stream_time(read_at)) is not None:
                self.miner.advance(datetime_of(time, UTC))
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

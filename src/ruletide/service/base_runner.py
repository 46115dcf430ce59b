"""What `Runner` and `ClusterRunner` share: state, sinks, reloads, status and stopping.

The thread that calls `run` is "the feeding thread" throughout the service. Only it adds sales.
"""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import AbstractContextManager
from datetime import UTC
from time import monotonic, sleep
from typing import Any, Literal, Self, Unpack, cast

from msgspec.structs import replace

from ruletide.hooks.dispatch import wrap_errors
from ruletide.hooks.registry import Registry, as_plugin_list
from ruletide.hooks.sink import Sink
from ruletide.ingest.times import instant_of
from ruletide.miner import BaseMiner, MinerKeywords
from ruletide.model.errors import OptionError, RuletideError
from ruletide.model.keywords import RunKeywords
from ruletide.model.option_text import Option, OptionText
from ruletide.model.times import Span, now, span_of
from ruletide.model.tuning import tuning
from ruletide.query.empty_result_hints import BoundaryHints
from ruletide.results.packed import StoredSnapshot
from ruletide.results.snapshot import Snapshot
from ruletide.service.boundary_log import failure_of, log_boundary
from ruletide.service.connectors import make_sinks, make_source
from ruletide.service.decoding import BatchDecoder
from ruletide.service.history import scope_of
from ruletide.service.options import ArgumentLoader, ReloadQueue, RunOptions
from ruletide.service.outbox import Outbox
from ruletide.service.retry import POLL_INTERVAL_S, RateLimitedLogger, ReconnectingClient, log
from ruletide.service.sink_workers import SinkWorkers
from ruletide.service.state_folder import Rejection, ServiceState, StoredProgress, default_folder
from ruletide.service.status import Boundary, HistoryEntry, RecentMessages, Status

StateFolder = str | os.PathLike[str] | Literal[False] | None
#: A sink's address or a `Sink`, or several of them.
Sinks = str | os.PathLike[str] | Sink | Iterable[str | os.PathLike[str] | Sink]


class RunnerKeywords(MinerKeywords, RunKeywords, total=False):
    """The keywords of a runner: its own options, and those of its miner."""


class ReloadKeywords(MinerKeywords, total=False):
    """The keywords of `Runner.reload`: those of its miner, and `sinks`."""

    sinks: Sinks


class BaseRunner(ABC):
    """The base of runners. A subclass makes a miner from `_miner_keywords` for `_restore`."""

    _source_client: ReconnectingClient
    _status: Status  # made on the feeding thread, so that `status` never waits for a lock

    def __init__(self, source: Any, sinks: Sinks, keywords: RunnerKeywords) -> None:
        given: dict[str, Any] = dict(keywords)
        self._options = run_options = RunOptions.take(given)
        given["plugins"] = plugins = as_plugin_list(given.get("plugins", ()))
        self._registry = registry = Registry(plugins)
        self._source = make_source(source, registry, run_options.follow)
        self._decoder = BatchDecoder(run_options.decoder, registry)
        self._sinks = self._checked_sinks(sinks, registry)
        self._arguments_given = given  # a reload starts from these
        self._miner_keywords = _with_changes_for(self._sinks, given)
        self._reload_queue = ReloadQueue(ReloadKeywords.__optional_keys__)
        idle = run_options.idle
        self._idle_micros = None if idle is None else span_of(idle, Option("idle")).micros
        self._outbox = Outbox(self._sinks, run_options.history, run_options.max_unsent)
        self._warn = RateLimitedLogger(log)
        self._is_stopping = self._is_closed = self._is_dirty = self._is_paused = False

    @property
    def miner(self) -> BaseMiner:
        """The runner's miner, for queries from any thread. Only the runner may feed it."""
        return self._miner

    def subscribe(self, subscriber: Callable[[Snapshot], object]) -> None:
        """Call `subscriber` with each snapshot, before the checkpoint. Its errors are logged."""

        def call(snapshot: Snapshot) -> None:
            with wrap_errors(f"the subscriber {getattr(subscriber, '__name__', subscriber)!r}"):
                subscriber(snapshot)

        self.miner.subscribe(call)

    def run(self) -> None:
        """Consume until `stop`, the end of the source or, with `until_idle`, until it is drained.

        A runner runs once. Raises a `RuletideError`, after a last checkpoint, if the source or a
        sink fails in a way that no retry can cure, or if unsent snapshots have no state to wait in.
        """
        if self._is_closed:
            raise RuletideError("this runner has finished; make another, on the same state")
        with self:
            folder = str(self._state.folder) if self._state else None
            kept = f"state in {folder}" if folder else "no state"
            fields = {"event": "start", "source": self._source.label, "state": folder}
            log.info("Reading %s, with %s", self._source.label, kept, extra={"fields": fields})
            if self._options.renumber:  # not earlier, since the start might have been refused
                self._outbox.renumber()
                self._is_dirty = True
            self._sink_workers.start()
            failure = self._consume()
            self._source_client.close()
            loss = self._finish_sending(is_failing=failure is not None)
            if failure := failure or self._sink_workers.failure or loss:
                raise failure

    def stop(self) -> None:
        """Ask `run` to checkpoint and return. Any thread or signal handler may call it."""
        self._is_stopping = True

    def reload(self, **arguments: Unpack[ReloadKeywords]) -> Future[None]:
        """Ask `run` to change `sinks`, or any keyword of its miner but the window.

        An option that is left out keeps its value, and None restores a query option's default. Any
        thread or signal handler may call it. The change is made between two batches, and the future
        is done once it is saved; if it is refused, nothing changes and the future has the error.
        """
        return self.reload_from(lambda: arguments)

    def reload_from(self, load: ArgumentLoader) -> Future[None]:
        """Do as `reload` does, with the arguments that `load` returns on the feeding thread."""
        return self._reload_queue.request(load)

    def close(self) -> None:
        """Release the source, the sinks and the state, with no checkpoint. `run` calls it."""
        self._is_closed = True
        self._reload_queue.close()
        self._source_client.close()
        self._sink_workers.stop()
        if self._state:
            self._state.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def status(self) -> Status:
        """Return the stream's health. Any thread may call it, and it never waits for mining."""
        source_problem, is_paused = self._source_client.problem, self._is_paused
        is_stuck = monotonic() >= self._last_progress + tuning.stuck_after_s
        status = self._status
        if source_problem or is_paused or is_stuck:
            status = status.without_lag()
        connections = [source_problem, *self._sink_workers.problems]
        problems = [*connections, self._recent_messages.problem, self._progress.failure]
        return replace(
            status,
            problems=(*status.problems, *filter(None, problems)),
            alive=not (self._is_closed or is_stuck),
            unsent_snapshots=self._outbox.n_unsent,
            paused=is_paused,
            mining_seconds=self._miner.mining_seconds,
        )

    def history(self) -> list[Boundary]:
        """Return a summary of each snapshot in the bounded history, oldest first."""
        return [entry.boundary for entry in self.stored_history()]

    def stored_history(self) -> list[HistoryEntry]:
        """Internal: return each summary in the history with its snapshot, oldest first."""
        return [
            HistoryEntry(e.boundary, e.whole, e.scope) for e in self._outbox.history() if e.whole
        ]

    def stored_snapshot(self, sequence: int, group: str | None = None) -> StoredSnapshot | None:
        """Return a boundary's snapshot in its stored form, or None if it has left the history."""
        entries = (entry for entry in self._outbox.history() if entry.sequence == sequence)
        return next((entry.whole for entry in entries if entry.boundary.group == group), None)

    @abstractmethod
    def _consume(self) -> RuletideError | None:
        """Read while `_should_continue`, and take a last checkpoint. Return the source's error."""

    def _restore(self, miner: BaseMiner, state: StateFolder) -> None:
        """Adopt a new miner, and fill it and the outbox from the state folder, if any."""
        if self._idle_micros is not None and not isinstance(miner.window.step, Span):
            raise OptionError(OptionText("{idle} needs a window with boundaries in time"))
        self._miner = miner
        miner.subscribe(self._on_boundary)
        miner.hints = self._hints = BoundaryHints()
        miner.on_progress, miner.on_mined = self._note_progress, self._on_mined
        if state is None and (self._source.is_broker or self._options.follow):
            state = default_folder(self._source)
        max_bytes = self._options.max_rejected_bytes
        self._state = ServiceState(state, miner, self._outbox, max_bytes) if state else None
        self._progress = self._state.progress if self._state else StoredProgress()
        self._progress.source = self._source.label
        self._recent_messages = RecentMessages(self._progress.totals)
        self._sink_workers = SinkWorkers(self._sinks, self._outbox)
        self._saved_at, self._saved_sent = monotonic(), dict(self._outbox.sent)
        self._last_message_at = now()
        self._note_progress()
        try:
            self._check_start()
        except BaseException:
            if self._state:
                self._state.close()
            raise

    def _check_start(self) -> None:
        """Refuse, before anything is saved, a start that would destroy what an earlier run made."""
        if self._state and self._state.n_dropped:
            loss = (
                f"this window is too short for {self._state.n_dropped:,} of the baskets "
                f"saved in {self._state.folder}"
            )
            if not self._options.drop_baskets:
                advice = (
                    "{}. To try it, give it a {state} of its own; to drop them for good, "
                    "start once with {drop_baskets}."
                )
                raise OptionError(OptionText(advice, loss, drop_baskets=True))
            log.warning("%s; dropping them", loss)
            self._is_dirty = True
        if not self._options.renumber:
            self._outbox.check_sequences()

    def _checked_sinks(self, given: Any, registry: Registry) -> list[Sink]:
        sinks = make_sinks(given, registry)
        if any(map(self._source.is_fed_by, sinks)):
            raise OptionError(f"{self._source.label} can't be both the source and a sink")
        return sinks

    def _reload(self, changed: dict[str, Any]) -> None:
        """Apply a reload. Everything that can fail is done before anything is changed."""
        given = self._arguments_given | changed
        given["plugins"] = plugins = as_plugin_list(given["plugins"])
        sinks = self._checked_sinks(given.pop("sinks", self._sinks), Registry(plugins))
        with self._reconfiguring(_with_changes_for(sinks, given)):
            self._sinks = self._sink_workers.replace(sinks)
        self._arguments_given, self._is_dirty = given, True

    def _reconfiguring(self, keywords: MinerKeywords) -> AbstractContextManager[object]:
        """Call `Miner.reconfiguring`. A subclass may add to it."""
        return self.miner.reconfiguring(**keywords)

    def _should_continue(self) -> bool:
        """Between batches: apply reloads, wait out a full outbox, and check for a stop."""
        close_source_at = monotonic() + tuning.paused_source_timeout_s
        self._recent_messages.observe(self._status.events)
        while should_continue := not (self._is_stopping or self._sink_workers.failure):
            self._note_progress()
            self._reload_queue.apply(self._reload, self._checkpoint)
            if not self._outbox.is_full:
                break
            self._is_paused = True
            sleep(POLL_INTERVAL_S)
            if self._source_client.is_open and monotonic() > close_source_at:
                log.warning("intake is paused: %d snapshots are unsent", self._outbox.n_unsent)
                self._source_client.close()  # or a broker would time out what it sent ahead
        self._is_paused = False
        return should_continue

    def _note_messages(self, ingestion_time: int) -> None:
        """Record that messages were applied, and how far event time lags the last of them."""
        present = self.miner.present
        delay = max(0, ingestion_time - instant_of(present, UTC)) if present else None
        self._progress.delay = delay
        self._last_message_at = now()

    def _idle_stream_time(self, until: int) -> int | None:
        """Return the stream time to advance to after a silence of `idle`, or None before that.

        Event time keeps its lag behind the wall clock, so a pause in a replay makes nothing late.
        """
        delay, silence = self._progress.delay, until - self._last_message_at
        if self._idle_micros is None or delay is None or silence < self._idle_micros:
            return None
        return until - delay

    def _note_progress(self, share: float = 0) -> None:
        """Record that the loop is alive. It takes `share` so that it can be a progress callback."""
        self._last_progress = monotonic()

    def _on_mined(self, snapshots: list[Snapshot], seconds: float) -> None:
        failure = failure_of(snapshots)
        self._progress.failure = failure and str(failure)
        log_boundary(snapshots, seconds, self._hints.latest)

    def _on_boundary(self, snapshot: Snapshot) -> None:
        self._note_progress()
        self._outbox.add(snapshot, scope_of(self._miner.query))
        self._is_dirty = True

    @property
    def _is_checkpoint_due(self) -> bool:
        is_overdue = monotonic() > self._saved_at + tuning.checkpoint_interval_s
        return is_overdue or bool(self._outbox.waiting)

    def _checkpoint(self) -> None:
        """Take a checkpoint between two batches."""
        self._save()

    def _save(self, rejected: list[Rejection] | None = None) -> None:
        """Write the state if anything changed, and then release new snapshots to the sinks."""
        self._recent_messages.observe(self._status.events)
        self._outbox.drop_expired()
        sent = dict(self._outbox.sent)
        if self._state and (self._is_dirty or sent != self._saved_sent):
            self._state.checkpoint(rejected or [])
        self._outbox.publish()
        self._is_dirty, self._saved_at, self._saved_sent = False, monotonic(), sent

    def _finish_sending(self, is_failing: bool) -> RuletideError | None:
        """Wait for the sinks, and save their progress. Return an error if snapshots are lost."""
        deadline = float("inf")
        while self._sink_workers.is_sending and monotonic() < deadline:
            if is_failing or self._is_stopping or self._sink_workers.failure:
                deadline = min(deadline, monotonic() + tuning.shutdown_timeout_s)
            else:
                self._reload_queue.apply(self._reload, self._save)
            self._note_progress()
            sleep(POLL_INTERVAL_S)
        self._sink_workers.stop()
        self._save()
        if not (n_unsent := self._outbox.n_unsent):
            return None
        if not self._state:
            return RuletideError(f"{n_unsent:,} snapshots were not sent, and no state keeps them")
        log.warning("%d snapshots were not sent; they will go at the next start", n_unsent)
        return None


def _with_changes_for(sinks: list[Sink], given: dict[str, Any]) -> MinerKeywords:
    """Return a miner's keywords, with `changes` switched on if a sink takes only changes."""
    changes = bool(given.get("changes")) or any(sink.changes_only for sink in sinks)
    return cast(MinerKeywords, given | {"changes": changes})

"""What a long-running process does wherever its events are read: keep state, and send snapshots."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager
from time import monotonic, sleep
from typing import Any, Literal, Self

from msgspec.structs import replace

from ruletide.hooks.registry import Registry, as_plugins, wrap_errors
from ruletide.hooks.sink import Sink
from ruletide.miner import Miner
from ruletide.model.errors import OptionError, RuletideError
from ruletide.model.tuning import tuning
from ruletide.results.packed import StoredSnapshot
from ruletide.results.snapshot import Snapshot
from ruletide.service.boundary_log import failure_of, log_boundary
from ruletide.service.connectors import sinks_of, source_of
from ruletide.service.default_state import default_folder
from ruletide.service.health import RecentMessages
from ruletide.service.options import RunOptions
from ruletide.service.outbox import Outbox
from ruletide.service.progress import StoredProgress
from ruletide.service.rejections import Rejection
from ruletide.service.reload import Load, Reloads
from ruletide.service.retry import POLL_INTERVAL_S, RateLimitedLogger, ReconnectingClient, log
from ruletide.service.sink_workers import SinkWorkers
from ruletide.service.state import ServiceState
from ruletide.service.status import Boundary, Status
from ruletide.windows.times import NEVER, Span, now, span_of

Folder = str | os.PathLike[str] | Literal[False] | None

#: In seconds: a wait for messages, and the time between checkpoints.
POLL = 0.2


class BaseRunner(ABC):
    """A subclass makes a miner from the `options` that are left, and then calls `_restore`."""

    _link: ReconnectingClient  # to the source
    _status: Status  # made on the feeding thread, so that `status` never waits for a lock

    def __init__(
        self, source: Any, sinks: Any, plugins: list[object], options: dict[str, Any]
    ) -> None:
        self._options = own = RunOptions.take(options)
        registry = Registry(plugins)
        self._source = source_of(source, registry, own.follow)
        self._sinks = self._checked_sinks(sinks, registry)
        self._arguments_given = {**options, "plugins": plugins}  # which a reload starts from
        self._arguments_given.pop("window", None)
        if any(sink.changes_only for sink in self._sinks):
            options["changes"] = True
        self._reloads = Reloads()
        self._idle = None if own.idle is None else span_of(own.idle, "idle").micros
        self._outbox = Outbox(self._sinks, own.history, own.max_unsent)
        self._warn = RateLimitedLogger(log)
        self._is_stopping = self._is_closed = self._is_dirty = self._is_paused = False

    @property
    def miner(self) -> Miner:
        """For queries, from any thread. Only the runner feeds it."""
        return self._miner

    def subscribe(self, subscriber: Callable[[Snapshot], object]) -> None:
        """Call a function at each boundary, before the checkpoint. If it fails, that is logged."""

        def call(snapshot: Snapshot) -> None:
            with wrap_errors(f"the subscriber {getattr(subscriber, '__name__', subscriber)!r}"):
                subscriber(snapshot)

        self.miner.subscribe(call)

    def run(self) -> None:
        """Go on until `stop`, the end of the source or, with `until_idle`, its being drained."""
        if self._is_closed:
            raise RuletideError("this runner has finished; make another, on the same state")
        with self:
            folder = str(self._state.folder) if self._state else None
            kept = f"state in {folder}" if folder else "no state"
            fields = {"event": "start", "source": self._source.label, "state": folder}
            log.info("Reading %s, with %s", self._source.label, kept, extra={"fields": fields})
            if self._options.renumber:  # only now, as the start may be refused until here
                self._outbox.renumber()
                self._is_dirty = True
            self._couriers.start()
            failure = self._consume()
            self._link.close()
            loss = self._finish_sending(is_hurried=failure is not None)
            if failure := failure or self._couriers.failure or loss:
                raise failure

    def stop(self) -> None:
        """Ask `run` to checkpoint and return. Any thread or signal handler may call it."""
        self._is_stopping = True

    def reload(self, **arguments: Any) -> Future[None]:
        """Ask `run` to change query options, `sinks`, `plugins`, `settings`, `changes` or `fdr`.

        Any that is not named stays, and None restores a query option's default. Any thread or
        signal handler may call it. The change is made between two batches, and the future is done
        once it is saved; if it is refused, nothing changes and the future has the error.
        """
        return self.reload_from(lambda: arguments)

    def reload_from(self, load: Load) -> Future[None]:
        """Like `reload`, with the arguments that `load` returns, on the feeding thread."""
        return self._reloads.request(load)

    def close(self) -> None:
        """Let go of the source, the sinks and the state, with no checkpoint."""
        self._is_closed = True
        self._reloads.close()
        self._link.close()
        self._couriers.stop(POLL)
        if self._state:
            self._state.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def status(self) -> Status:
        status, of_sinks = self._status, self._couriers.problems
        problems = [self._link.problem, *of_sinks, self._recent.problem, self._progress.failure]
        return replace(
            status,
            problems=(*status.problems, *filter(None, problems)),
            alive=not self._is_closed and monotonic() < self._last_progress + tuning.stuck_after_s,
            unsent_snapshots=self._outbox.n_unsent,
            paused=self._is_paused,
        )

    def history(self) -> list[Boundary]:
        return self._outbox.boundaries()

    def kept(self, sequence: int, group: str | None = None) -> StoredSnapshot | None:
        return self._outbox.kept(sequence, group)

    def stored(self, sequence: int, group: str | None = None) -> bytes | None:
        """A boundary's snapshot as JSON, if it is still in the history."""
        kept = self.kept(sequence, group)
        return None if kept is None else b"".join(kept.pieces())

    @abstractmethod
    def _consume(self) -> RuletideError | None:
        """Read while it `_goes_on`, and take a last checkpoint. Returns the source's failure."""

    def _restore(self, miner: Miner, state: Folder) -> None:
        if self._idle is not None and not isinstance(miner.window.step, Span):
            raise OptionError("idle needs a window with boundaries in time")
        self._miner = miner
        miner.subscribe(self._on_boundary)
        miner.on_progress, miner.on_mined = self._note_progress, self._on_mined
        if state is None and (self._source.is_broker or self._options.follow):
            state = default_folder(self._source)
        cap = self._options.max_rejected_bytes
        self._state = ServiceState(state, miner, self._outbox, cap) if state else None
        self._progress = self._state.progress if self._state else StoredProgress()
        self._progress.source = self._source.label
        self._recent = RecentMessages(self._progress.totals)
        self._couriers = SinkWorkers(self._sinks, self._outbox)
        self._saved, self._heard, self._saved_sent = monotonic(), now(), dict(self._outbox.sent)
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
                raise OptionError(
                    f"{loss}. To try it, give it a --state of its own; to drop them for good, "
                    "start once with --drop-baskets."
                )
            log.warning("%s; dropping them", loss)
            self._is_dirty = True
        if not self._options.renumber:
            self._outbox.check_numbering()

    def _checked_sinks(self, given: Any, registry: Registry) -> list[Sink]:
        sinks = sinks_of(given, registry)
        if any(map(self._source.is_fed_by, sinks)):
            raise OptionError(f"{self._source.label} can't be both the source and a sink")
        return sinks

    def _reload(self, named: dict[str, Any]) -> None:
        """All that may fail comes before anything is changed."""
        given = self._arguments_given | named
        given["plugins"] = plugins = as_plugins(given["plugins"])
        sinks = self._checked_sinks(given.pop("sinks", self._sinks), Registry(plugins))
        changes = bool(given.get("changes")) or any(sink.changes_only for sink in sinks)
        with self._reconfiguring(**given | {"changes": changes}):
            self._sinks = self._couriers.replace(sinks)
        self._arguments_given, self._is_dirty = given, True
        if self._state:
            self._state.reconfigure(self.miner)

    def _reconfiguring(self, **arguments: Any) -> AbstractContextManager[None]:
        """As `Miner.reconfiguring`, with whatever else a subclass must do."""
        return self.miner.reconfiguring(**arguments)

    def _goes_on(self) -> bool:
        """Call it between batches. It applies reloads, and waits while too much is unsent."""
        began = monotonic()
        self._recent.observe(self._status.events)
        while goes_on := not (self._is_stopping or self._couriers.failure):
            self._note_progress()
            self._reloads.apply(self._reload, self._checkpoint)
            if not self._outbox.is_full:
                break
            self._is_paused = True
            sleep(POLL_INTERVAL_S)
            if self._link.is_open and monotonic() > began + tuning.paused_source_timeout_s:
                log.warning("intake is paused: %d snapshots are unsent", self._outbox.n_unsent)
                self._link.close()  # a broker would time out the messages that it sent ahead
        self._is_paused = False
        return goes_on

    def _hear(self, stamp: int) -> None:
        """Messages were applied, and this is the stamp of the last."""
        clock = self.miner.intake.operator.present
        self._progress.delay = None if clock == NEVER else max(0, stamp - clock)
        self._heard = now()

    def _idle_clock(self, until: int) -> int | None:
        """The event clock runs on from where it was, so a lull in a replay makes nothing late."""
        delay = self._progress.delay
        if self._idle is None or delay is None or until - self._heard < self._idle:
            return None
        return until - delay

    def _note_progress(self, share: float = 0) -> None:
        self._last_progress = monotonic()

    def _on_mined(self, snapshots: list[Snapshot], seconds: float) -> None:
        self._progress.failure = failure_of(snapshots)
        log_boundary(snapshots, seconds)

    def _on_boundary(self, snapshot: Snapshot) -> None:
        self._note_progress()
        self._outbox.add(snapshot)
        self._is_dirty = True

    @property
    def _is_checkpoint_due(self) -> bool:
        return (
            bool(self._outbox.waiting) or monotonic() > self._saved + tuning.checkpoint_interval_s
        )

    def _checkpoint(self) -> None:
        """Save, between two batches."""
        self._save()

    def _save(self, rejected: list[Rejection] | None = None) -> None:
        self._recent.observe(self._status.events)
        self._outbox.forget()
        sent = dict(self._outbox.sent)
        if self._state and (self._is_dirty or sent != self._saved_sent):
            self._state.checkpoint(rejected or [])
        self._outbox.release()
        self._is_dirty, self._saved, self._saved_sent = False, monotonic(), sent

    def _finish_sending(self, is_hurried: bool) -> RuletideError | None:
        """Returns an error if snapshots are lost."""
        deadline = float("inf")
        while self._couriers.is_sending and monotonic() < deadline:
            if is_hurried or self._is_stopping or self._couriers.failure:
                deadline = min(deadline, monotonic() + tuning.shutdown_timeout_s)
            else:
                self._reloads.apply(self._reload, self._save)
            self._note_progress()
            sleep(POLL_INTERVAL_S)
        self._couriers.stop(POLL)
        self._save()
        if not (n_unsent := self._outbox.n_unsent):
            return None
        if not self._state:
            return RuletideError(f"{n_unsent:,} snapshots were not sent, and no state keeps them")
        log.warning("%d snapshots were not sent; they will go at the next start", n_unsent)
        return None

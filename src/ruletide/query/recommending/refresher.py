"""Keeps a miner's recommendations fresh, on a thread that neither intake nor answers wait for."""

from __future__ import annotations

import logging
import weakref
from collections.abc import Callable
from contextlib import suppress
from threading import Lock, Thread, get_ident, main_thread
from time import monotonic

from ruletide.model.errors import RuletideError
from ruletide.model.rule import Recommendation
from ruletide.model.times import FOREVER
from ruletide.model.tuning import tuning
from ruletide.query.miner_config import MinerConfig
from ruletide.query.recommending.fitted import FittedWindow
from ruletide.query.recommending.request import RecommendRequest
from ruletide.windows.processor import EventProcessor

_log = logging.getLogger("ruletide")


class Refresher:
    """Answers from the latest `FittedWindow`, and replaces that as the window moves on."""

    def __init__(self, processor: EventProcessor, config: Callable[[], MinerConfig]) -> None:
        self._processor, self._config = processor, config
        self._fitted: FittedWindow | None = None
        # A subscriber may wait for this under the processor's lock, so the reverse must not happen.
        self._fitting = Lock()
        self._starting = Lock()
        self._thread: Thread | None = None
        self._rests_until = 0.0

    def recommend(self, request: RecommendRequest) -> list[list[Recommendation]]:
        if (fitted := self._fitted) is None or request.refit:
            fitted = self._refit(must_be_new=request.refit)
        self._catch_up(fitted, timeout=0)
        self._keep_running()
        return fitted.recommend(request)

    def refresh(self) -> None:
        """Bring the counts up to date, and fit the model again if that is due."""
        if (fitted := self._fitted) is None:
            return
        self._catch_up(fitted, tuning.refresh_interval_s)
        is_due = fitted.is_outdated or fitted.config is not self._config()
        if is_due and monotonic() >= self._rests_until:
            self._refit(must_be_new=False)

    def _catch_up(self, fitted: FittedWindow, timeout: float, is_new: bool = False) -> None:
        """Count the window's changes, unless feeding holds its lock for `timeout` seconds."""
        processor = self._processor
        try:
            if processor.lock.acquire(timeout=timeout):
                try:
                    # Counting a burst holds answers up, unless they don't use this fit yet.
                    # The thread that fed it still counts it, and others leave it to the next fit.
                    is_feeding = processor.feeding_thread in (None, get_ident())
                    counts_all = is_feeding or is_new
                    fitted.read_changes(FOREVER if counts_all else tuning.max_catch_up_baskets)
                finally:
                    processor.lock.release()
            fitted.apply_changes()
        except BaseException:  # such as Ctrl-C, which may leave the counts half changed
            self._fitted = None
            raise

    def _refit(self, must_be_new: bool) -> FittedWindow:
        """Return a model of the window as it is now, and fit one unless that has been done.

        Unless it `must_be_new`, a fit that was already under way will do.
        """
        with self._processor.lock:
            if (old := self._fitted) and old.config is self._config():
                old.read_changes(0)
                if not old.has_changed:
                    return old
            new = FittedWindow(self._processor.operator, self._config())
        with self._fitting:
            latest = self._fitted
            if (
                latest
                and latest is not old
                and (latest.copied_at > new.copied_at or not must_be_new)
            ):
                return latest
            started = monotonic()
            try:
                new.fit()
            finally:
                self._rests_until = monotonic() + (monotonic() - started) * tuning.rest_per_fit
            self._catch_up(new, tuning.refresh_interval_s, is_new=True)
            self._fitted = new
            return new

    def _keep_running(self) -> None:
        """Start the thread, if this is the first call or the process has forked."""
        with self._starting, suppress(RuntimeError):  # no thread starts while the program exits
            if not (self._thread and self._thread.is_alive()):
                arguments = (weakref.ref(self),)
                self._thread = Thread(None, _run, "ruletide-recommender", arguments, daemon=False)
                self._thread.start()


def _run(reference: weakref.ref[Refresher]) -> None:
    """Refresh until the miner is gone or the program ends.

    It is no daemon, since a process that exits in the middle of linear algebra can crash.
    """
    last_error = None
    while refresher := reference():
        try:
            refresher.refresh()
        except (RuletideError, MemoryError) as error:
            if last_error != (last_error := str(error)):
                _log.error("the recommender keeps its last model: %s", error)
        del refresher
        main_thread().join(tuning.refresh_interval_s)
        if not main_thread().is_alive():
            return

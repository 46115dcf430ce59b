"""Staying connected to a source or a sink that may be down, and saying what goes wrong."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from time import monotonic
from traceback import extract_tb

from ruletide.hooks.sink import RetryAfter, Sink
from ruletide.hooks.source import Source
from ruletide.model.errors import PluginError, RuletideError
from ruletide.model.tuning import tuning

POLL_INTERVAL_S, _FIRST_WAIT = 0.01, 0.1
_LONGEST_ASKED_WAIT = 300.0
_WARNINGS_A_MINUTE = 20
#: Faults in code. They get a few tries, since a client whose connection broke may raise one.
_BUGS, _TRIES_OF_A_BUG = (AttributeError, ImportError, NameError, NotImplementedError, TypeError), 5

log = logging.getLogger("ruletide")


class RateLimitedLogger:
    """Logs what may happen to every event, without flooding the log."""

    def __init__(self, log: logging.Logger) -> None:
        self.log = log
        self._minute = self._n_warnings = 0

    def __call__(self, message: str) -> None:
        if (minute := int(monotonic() // 60)) != self._minute:
            self._minute, self._n_warnings = minute, 0
        self._n_warnings += 1
        if self._n_warnings <= _WARNINGS_A_MINUTE:
            is_last = self._n_warnings == _WARNINGS_A_MINUTE
            self.log.warning("%s%s", message, " (and no more warnings this minute)" * is_last)

    @contextmanager
    def surviving_plugins(self) -> Iterator[None]:
        try:
            yield
        except PluginError as error:
            self(str(error))


class ReconnectingClient:
    """Opens on demand, and after each failure waits twice as long. It never sleeps itself."""

    def __init__(
        self, end: Source | Sink, open: Callable[[], None], log: logging.Logger = log
    ) -> None:
        self.problem: str | None = None
        self.is_open = False
        self._end, self._open, self._log = end, open, log
        self._wait = self._next_try = 0.0
        self._n_bugs = 0  # in a row

    @property
    def is_due(self) -> bool:
        return monotonic() >= self._next_try

    def connect(self) -> None:
        if not self.is_open:
            self.is_open = True  # so that half an opening is closed too
            self._open()

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Swallows a failure that trying again may cure."""
        try:
            yield
        except RuletideError:
            raise
        except Exception as error:
            self.close()
            cause = f"{type(error).__name__}: {error}" if str(error) else repr(error)
            label, cause = self._end.label, self._end.address.scrub(cause)
            # A client may stay None for as long as its server is down.
            is_bug = isinstance(error, _BUGS) and "NoneType" not in str(error)
            self._n_bugs = self._n_bugs + 1 if is_bug else 0
            if self._n_bugs >= _TRIES_OF_A_BUG:
                place = extract_tb(error.__traceback__)[-1]
                raise RuletideError(
                    f"{label} has a fault in its code, which no retry can cure: {cause} "
                    f"({place.filename}, line {place.lineno})"
                ) from None
            self._wait = wait = min(2 * self._wait or _FIRST_WAIT, tuning.max_retry_wait_s)
            if isinstance(error, RetryAfter):
                wait = max(wait, min(error.seconds, _LONGEST_ASKED_WAIT))
            self._next_try = monotonic() + wait
            self.problem = f"{label} is failing: {cause}"
            self._log.warning("%s (next try in %g s)", self.problem, round(wait, 1))
        else:
            if self.problem:
                self._log.info("%s is working again", self._end.label)
            self.problem, self._wait, self._n_bugs = None, 0, 0

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            with suppress(Exception):  # it is often broken already
                self._end.close()

"""Reconnecting to a source or a sink that is down, and logging failures at a limited rate."""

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

POLL_INTERVAL_S = 0.01
_FIRST_WAIT_S = 0.1
_MAX_RETRY_AFTER_S = 300.0
_MAX_WARNINGS_PER_MINUTE = 20
#: Faults in code. They get a few tries, since a client whose connection broke may raise one.
_BUG_ERRORS = (AttributeError, ImportError, NameError, NotImplementedError, TypeError)
_MAX_BUG_ATTEMPTS = 5

log = logging.getLogger("ruletide")


class RateLimitedLogger:
    """A callable that logs a warning, unless too many were logged this minute."""

    def __init__(self, log: logging.Logger) -> None:
        self.log = log
        self._minute = self._n_warnings = 0

    def __call__(self, message: str) -> None:
        if (minute := int(monotonic() // 60)) != self._minute:
            self._minute, self._n_warnings = minute, 0
        self._n_warnings += 1
        if self._n_warnings <= _MAX_WARNINGS_PER_MINUTE:
            is_last = self._n_warnings == _MAX_WARNINGS_PER_MINUTE
            self.log.warning("%s%s", message, " (and no more warnings this minute)" * is_last)

    @contextmanager
    def suppress_plugin_errors(self) -> Iterator[None]:
        """Log a `PluginError` from the block as a warning, and suppress it."""
        try:
            yield
        except PluginError as error:
            self(str(error))


class ReconnectingClient:
    """Tracks the connection to a source or a sink, with exponential backoff.

    It never sleeps. A caller checks `is_due`, and then calls `connect` and does its work within
    `attempt`. `problem` describes the latest failure until an attempt succeeds.
    """

    def __init__(
        self, connector: Source | Sink, open: Callable[[], None], log: logging.Logger = log
    ) -> None:
        self.problem: str | None = None
        self.is_open = False
        self._connector, self._open, self._log = connector, open, log
        self._backoff_s = self._next_attempt = 0.0
        self._n_bugs = 0  # in a row

    @property
    def is_due(self) -> bool:
        """Whether the wait after the latest failure is over."""
        return monotonic() >= self._next_attempt

    def connect(self) -> None:
        """Open the connection, unless it is open."""
        if not self.is_open:
            self.is_open = True  # first, so that `close` cleans up after a failed open
            self._open()

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Suppress a failure that a retry may cure: close the connection, log, and back off.

        A `RuletideError` is passed on. One is also raised if a fault in code keeps recurring.
        """
        try:
            yield
        except RuletideError:
            raise
        except Exception as error:
            self.close()
            cause = f"{type(error).__name__}: {error}" if str(error) else repr(error)
            label, cause = self._connector.label, self._connector.address.scrub(cause)
            # A client may stay None for as long as its server is down.
            is_bug = isinstance(error, _BUG_ERRORS) and "NoneType" not in str(error)
            self._n_bugs = self._n_bugs + 1 if is_bug else 0
            if self._n_bugs >= _MAX_BUG_ATTEMPTS:
                frame = extract_tb(error.__traceback__)[-1]
                raise RuletideError(
                    f"{label} has a fault in its code, which no retry can cure: {cause} "
                    f"({frame.filename}, line {frame.lineno})"
                ) from None
            doubled = 2 * self._backoff_s or _FIRST_WAIT_S
            self._backoff_s = wait = min(doubled, tuning.max_retry_wait_s)
            if isinstance(error, RetryAfter):
                wait = max(wait, min(error.seconds, _MAX_RETRY_AFTER_S))
            self._next_attempt = monotonic() + wait
            self.problem = f"{label} is failing: {cause}"
            self._log.warning("%s (next try in %g s)", self.problem, round(wait, 1))
        else:
            if self.problem:
                self._log.info("%s is working again", self._connector.label)
            self.problem, self._backoff_s, self._n_bugs = None, 0, 0

    def close(self) -> None:
        """Close the connection if it is open, ignoring any error."""
        if self.is_open:
            self.is_open = False
            with suppress(Exception):  # it is often broken already
                self._connector.close()

"""Staying connected to a source or a sink that may be down, and saying what goes wrong."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from time import monotonic

from ruletide.model.errors import PluginError, RuletideError
from ruletide.protocols.sink import Sink
from ruletide.protocols.source import Source

NAP, _FIRST_WAIT, _LONGEST_WAIT = 0.01, 0.1, 30.0
_WARNINGS_A_MINUTE = 20

log = logging.getLogger("ruletide")


class Warner:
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


class Link:
    """Opens on demand, and after each failure waits twice as long. It never sleeps itself."""

    def __init__(
        self, end: Source | Sink, open: Callable[[], None], log: logging.Logger = log
    ) -> None:
        self.problem: str | None = None
        self.is_open = False
        self._end, self._open, self._log = end, open, log
        self._wait = self._next_try = 0.0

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
            self._wait = min(2 * self._wait or _FIRST_WAIT, _LONGEST_WAIT)
            self._next_try = monotonic() + self._wait
            cause = f"{type(error).__name__}: {error}" if str(error) else repr(error)
            self.problem = f"{self._end.label} is failing: {self._end.address.scrub(cause)}"
            self._log.warning("%s (next try in %g s)", self.problem, self._wait)
        else:
            if self.problem:
                self._log.info("%s is working again", self._end.label)
            self.problem, self._wait = None, 0

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            with suppress(Exception):  # it is often broken already
                self._end.close()

"""Staying connected to a source or a sink that may be down."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from time import monotonic

from ruletide.model.errors import RuletideError
from ruletide.protocols.sink import Sink
from ruletide.protocols.source import Source

_FIRST_WAIT, _LONGEST_WAIT = 0.1, 30.0

log = logging.getLogger("ruletide")


class Link:
    """Opens on demand, and after each failure waits twice as long. It never sleeps itself."""

    def __init__(self, end: Source | Sink, open: Callable[[], None]) -> None:
        self.problem: str | None = None
        self.is_open = False
        self._end, self._open = end, open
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
            log.warning("%s (next try in %g s)", self.problem, self._wait)
        else:
            if self.problem:
                log.info("%s is working again", self._end.label)
            self.problem, self._wait = None, 0

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            with suppress(Exception):  # it is often broken already
                self._end.close()

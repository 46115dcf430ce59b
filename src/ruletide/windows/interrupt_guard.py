"""Defers Ctrl-C while a window is half changed."""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable
from types import FrameType
from typing import TypeVar

from ruletide.model.errors import RuletideError

T = TypeVar("T")


class InterruptGuard:
    """Runs changes that must not be interrupted, and remembers if one failed half way."""

    def __init__(self) -> None:
        #: While it is set, Ctrl-C is deferred. Clear it only while the window is consistent.
        self.is_active = False
        self._broken_by: BaseException | None = None

    def check(self) -> None:
        """Raise `RuletideError` if an earlier change failed half way."""
        if self._broken_by:
            raise RuletideError(
                f"this miner was stopped by {self._broken_by!r} in the middle of a change, and "
                "could give wrong results; make a new one, or load it from where it was saved"
            )

    def run(self, change: Callable[[], T]) -> T:
        """Call `change` with SIGINT deferred until it returns. Calls may nest."""
        self.check()
        if self.is_active:
            return change()
        deferred: list[tuple[int, FrameType | None]] = []
        on_main = threading.current_thread() is threading.main_thread()
        previous = signal.getsignal(signal.SIGINT) if on_main else None
        if not callable(previous):
            return self._run_active(change)

        def handle(number: int, frame: FrameType | None) -> None:
            if self.is_active:
                deferred.append((number, frame))
            else:
                previous(number, frame)

        try:
            signal.signal(signal.SIGINT, handle)
            return self._run_active(change)
        finally:
            signal.signal(signal.SIGINT, previous)
            if deferred:
                previous(*deferred[0])

    def _run_active(self, change: Callable[[], T]) -> T:
        self.is_active = True
        try:
            return change()
        except BaseException as error:  # such as running out of memory
            self._broken_by = error
            raise
        finally:
            self.is_active = False

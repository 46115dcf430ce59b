"""Holding Ctrl-C back while a window is half changed."""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable
from types import FrameType
from typing import TypeVar

from ruletide.model.errors import RuletideError

T = TypeVar("T")


class InterruptGuard:
    """Runs changes that must be made whole. They may nest."""

    def __init__(self) -> None:
        #: While it is set, Ctrl-C waits. Clear it where the window is whole, and catch it there.
        self.is_up = False
        self._broken_by: BaseException | None = None

    def check(self) -> None:
        if self._broken_by:
            raise RuletideError(
                f"this miner was stopped by {self._broken_by!r} in the middle of a change, and "
                "could give wrong results; make a new one, or load it from where it was saved"
            )

    def run(self, change: Callable[[], T]) -> T:
        self.check()
        if self.is_up:
            return change()
        held: list[tuple[int, FrameType | None]] = []
        on_main = threading.current_thread() is threading.main_thread()
        usual = signal.getsignal(signal.SIGINT) if on_main else None
        if not callable(usual):
            return self._raised(change)

        def handle(number: int, frame: FrameType | None) -> None:
            if self.is_up:
                held.append((number, frame))
            else:
                usual(number, frame)

        try:
            signal.signal(signal.SIGINT, handle)
            return self._raised(change)
        finally:
            signal.signal(signal.SIGINT, usual)
            if held:
                usual(*held[0])

    def _raised(self, change: Callable[[], T]) -> T:
        self.is_up = True
        try:
            return change()
        except BaseException as error:  # such as running out of memory
            self._broken_by = error
            raise
        finally:
            self.is_up = False

"""Consoles, and all that goes to stderr: notes, the log and progress."""

from __future__ import annotations

import logging
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from typing import TextIO

from rich.console import Console, RenderableType

_LONG_WORK = 0.5  # seconds
_NO_EDGE = 1 << 24
_LEVELS = {"red": logging.ERROR, "yellow": logging.WARNING}

#: While a service runs, this takes all that is said or logged.
_redirect: logging.Handler | None = None


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError


@lru_cache(maxsize=4)
def console_on(out: TextIO) -> Console:
    """The stream's one console. Only a terminal has a width to wrap at."""
    width = None if out.isatty() else _NO_EDGE
    return _Console(file=out, width=width, markup=False, emoji=False, highlight=False)


def is_live(out: TextIO) -> bool:
    """Whether it is a terminal that can be redrawn."""
    return out.isatty() and console_on(out).is_interactive


def show(table: RenderableType, out: TextIO) -> None:
    """A line that is too wide for the terminal runs over, and is never cut."""
    console_on(out).print(table, crop=False)


def say(message: object, style: str | None = None) -> None:
    """Write to stderr, above any progress bar or live view."""
    from ruletide.results.display import printable

    if _redirect:
        level, text = _LEVELS.get(style or "", logging.INFO), str(message).removeprefix("Error: ")
        _redirect.handle(logging.LogRecord("ruletide", level, "", 0, text, None, None))
        return
    text = "\n".join(map(printable, str(message).split("\n")))
    console = console_on(sys.stderr)
    with console.capture() as styled:  # a console would bypass the stderr that a live view sets
        console.print(text, style=style, soft_wrap=True)
    sys.stderr.write(styled.get())


class _Saying(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if _redirect:
            _redirect.handle(record)
        else:
            say(self.format(record), "yellow")


@contextmanager
def redirected_to(handler: logging.Handler) -> Iterator[None]:
    """Send what is said or logged to a handler. The style of what is said gives its level."""
    global _redirect
    before, _redirect = _redirect, handler
    try:
        yield
    finally:
        _redirect = before


@contextmanager
def logging_to_stderr() -> Iterator[None]:
    logger, handler = logging.getLogger("ruletide"), _Saying()
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


@contextmanager
def progress(doing: str, wanted: bool = True) -> Iterator[Callable[[float], None] | None]:
    """A callback for the share that is done, if on a terminal. Long work gets a bar."""
    if not (wanted and is_live(sys.stderr)):
        yield None
        return
    from rich.progress import Progress, TimeElapsedColumn

    columns = *Progress.get_default_columns()[:-1], TimeElapsedColumn()
    bar = Progress(*columns, console=console_on(sys.stderr), transient=True, redirect_stdout=False)
    task = bar.add_task(doing, total=None)
    with ExitStack() as shown:
        timer = threading.Timer(_LONG_WORK, shown.enter_context, [bar])
        timer.start()
        try:
            # Short of the end, where the clock would stop though other steps may follow.
            yield lambda done: bar.update(task, completed=min(done, 0.99), total=1)
        finally:
            timer.cancel()
            timer.join()

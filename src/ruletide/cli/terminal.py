"""What the command line prints: tables, and on stderr its notes, progress bars and service log."""

from __future__ import annotations

import json
import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from copy import copy
from datetime import UTC, datetime
from functools import lru_cache
from threading import Thread, Timer
from typing import Literal, TextIO
from uuid import uuid4

from rich.console import Console, RenderableType

from ruletide.model.errors import RuletideError
from ruletide.model.option_text import Option, OptionText

LogFormat = Literal["text", "json"]

_PROGRESS_DELAY_S = 0.5
_STDERR_FD = 2
_UNLIMITED_WIDTH = 1 << 24
_LEVEL_OF_STYLE = {"red": logging.ERROR, "yellow": logging.WARNING}

#: The running command's flag for each option that it has one for.
option_flags: dict[str, str] = {}
#: While a service runs, this takes every note and log record.
_service_handler: logging.Handler | None = None


class _Console(Console):
    """A console that leaves a closed pipe for the command to handle."""

    def on_broken_pipe(self) -> None:
        raise BrokenPipeError


@lru_cache(maxsize=4)
def console_on(out: TextIO) -> Console:
    """Return the stream's one console. Only a terminal has a width to wrap at."""
    width = None if out.isatty() else _UNLIMITED_WIDTH
    return _Console(file=out, width=width, markup=False, emoji=False, highlight=False)


def is_live(out: TextIO) -> bool:
    """Return whether the stream is a terminal that can be redrawn."""
    return out.isatty() and console_on(out).is_interactive


def show(table: RenderableType, out: TextIO) -> None:
    """Print a renderable. A line that is too wide for the terminal runs over, and is never cut."""
    console_on(out).print(table, crop=False)


def with_flags(message: object) -> str:
    """Return a text or an error as a string, with its options as the running command's flags."""
    text = message.message if isinstance(message, RuletideError) else message
    return text.render(_as_flag) if isinstance(text, OptionText) else str(text)


def _as_flag(option: Option) -> str:
    # A repeatable flag is singular, as `--setting` is for `settings`.
    flag = option_flags.get(option.name) or option_flags.get(option.name.removesuffix("s"))
    value = option.value
    if flag is None:
        return str(option)
    if value is None or isinstance(value, bool):
        return f"--no-{flag[2:]}" if value is False else flag
    values = value if isinstance(value, list | tuple) else [value]
    return " ".join(f"{flag} {_shell_word(each)}" for each in values)


def _shell_word(value: object) -> str:
    """Return a value as it is typed in a shell. Unlike `shlex.quote`, it quotes punctuation."""
    if not isinstance(value, str) or value.isalnum():
        return str(value)
    if value.isprintable():
        return "'" + value.replace("'", r"'\''") + "'"
    return "$'" + value.encode("unicode_escape").decode().replace("'", r"\'") + "'"


def notify(message: object, style: str | None = None) -> None:
    """Write a note to stderr, above any progress bar or live view, with its options as flags.

    While a service runs it becomes a log line: an error if red, and a warning if yellow.
    """
    from ruletide.results.text_table import printable

    text = with_flags(message)
    if _service_handler:
        level, text = _LEVEL_OF_STYLE.get(style or "", logging.INFO), text.removeprefix("Error: ")
        _service_handler.handle(logging.LogRecord("ruletide", level, "", 0, text, None, None))
        return
    text = "\n".join(map(printable, text.split("\n")))
    console = console_on(sys.stderr)
    with console.capture() as styled:  # a console would bypass the stderr that a live view sets
        console.print(text, style=style, soft_wrap=True)
    sys.stderr.write(styled.get())


class _NotifyHandler(logging.Handler):
    """Sends log records to the service's log, or else to `notify`, with their options as flags."""

    def emit(self, record: logging.LogRecord) -> None:
        record = copy(record)  # other handlers share it
        record.msg = with_flags(record.msg)
        if isinstance(record.args, tuple):
            marked = OptionText | RuletideError
            record.args = tuple(with_flags(a) if isinstance(a, marked) else a for a in record.args)
        if _service_handler:
            _service_handler.handle(record)
        else:
            notify(self.format(record), "yellow")


@contextmanager
def logging_to_stderr() -> Iterator[None]:
    """Show the library's log on stderr until the block ends."""
    logger, handler = logging.getLogger("ruletide"), _NotifyHandler()
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


@contextmanager
def progress(label: str, enabled: bool = True) -> Iterator[Callable[[float], None] | None]:
    """Yield a callback for the share that is done, or None if stderr is not a terminal.

    A bar appears only if the work lasts.
    """
    if not (enabled and is_live(sys.stderr)):
        yield None
        return
    from rich.progress import Progress, TimeElapsedColumn

    columns = *Progress.get_default_columns()[:-1], TimeElapsedColumn()
    bar = Progress(*columns, console=console_on(sys.stderr), transient=True, redirect_stdout=False)
    task = bar.add_task(label, total=None)
    with ExitStack() as stack:
        timer = Timer(_PROGRESS_DELAY_S, stack.enter_context, [bar])
        timer.start()
        try:
            # At 1 the bar's clock would stop, though other steps may follow.
            yield lambda done: bar.update(task, completed=min(done, 0.99), total=1)
        finally:
            timer.cancel()
            timer.join()


class _TextFormatter(logging.Formatter):
    """Formats a record as its time, level and message, with control characters escaped."""

    def format(self, record: logging.LogRecord) -> str:
        from ruletide.results.text_table import printable

        lines = [f"{_timestamp(record)} {record.levelname:7} {record.getMessage()}"]
        if record.exc_info:  # indented, so that none of its lines can pass for a record
            lines += [f"  {line}" for line in self.formatException(record.exc_info).split("\n")]
        return "\n".join(map(printable, lines))


class _JsonFormatter(logging.Formatter):
    """Formats a record as one JSON object, with any `fields` that it carries as further keys."""

    def format(self, record: logging.LogRecord) -> str:
        level, message = record.levelname.lower(), record.getMessage()
        entry = {"time": _timestamp(record), "level": level, "message": message}
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return json.dumps(entry | getattr(record, "fields", {}))  # always printable ASCII


@contextmanager
def service_log(format: LogFormat) -> Iterator[None]:
    """Write every note and log record as a log line on stderr, until the block ends."""
    global _service_handler
    logger, handler = logging.getLogger("ruletide"), logging.StreamHandler(sys.stderr)
    handler.setFormatter(_JsonFormatter() if format == "json" else _TextFormatter())
    level, previous = logger.level, _service_handler
    with _capturing_stderr(handler) if format == "json" else nullcontext():
        logger.setLevel(logging.INFO)
        _service_handler = handler
        try:
            yield
        finally:
            logger.setLevel(level)
            _service_handler = previous


@contextmanager
def _capturing_stderr(handler: logging.StreamHandler[TextIO]) -> Iterator[None]:
    """Log what bypasses the logger: a client's C library, a worker process, a plugin's `print`."""
    read_fd, write_fd = os.pipe()
    end_marker = uuid4().hex.encode()  # no EOF comes while a child process holds the pipe open

    def relay() -> None:
        with os.fdopen(read_fd, "rb") as lines:
            for line in lines:
                if (line := line.rstrip()) == end_marker:
                    return
                if line:
                    text = line.decode(errors="backslashreplace")
                    record = logging.LogRecord("stderr", logging.WARNING, "", 0, text, None, None)
                    record.fields = {"event": "stderr"}
                    handler.handle(record)

    with os.fdopen(os.dup(_STDERR_FD), "w") as original:
        handler.setStream(original)
        thread = Thread(target=relay, name="ruletide stderr", daemon=True)
        thread.start()
        os.dup2(write_fd, _STDERR_FD)
        try:
            yield
        finally:
            sys.stderr.flush()
            os.dup2(original.fileno(), _STDERR_FD)
            os.write(write_fd, b"\n%b\n" % end_marker)
            os.close(write_fd)
            thread.join()


def _timestamp(record: logging.LogRecord) -> str:
    moment = datetime.fromtimestamp(record.created, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")

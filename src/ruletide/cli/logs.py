"""The log of `ruletide run`: a line for each record, as text or as JSON."""

from __future__ import annotations

import json
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from threading import Thread
from typing import Literal, TextIO
from uuid import uuid4

from ruletide.cli.terminal import redirected_to

LogFormat = Literal["text", "json"]
_STDERR = 2


class _TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        from ruletide.results.display import printable

        lines = [f"{_time(record)} {record.levelname:7} {record.getMessage()}"]
        if record.exc_info:  # indented, so that none of its lines can pass for a record
            lines += [f"  {line}" for line in self.formatException(record.exc_info).split("\n")]
        return "\n".join(map(printable, lines))


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        level, message = record.levelname.lower(), record.getMessage()
        entry = {"time": _time(record), "level": level, "message": message}
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return json.dumps(entry | getattr(record, "fields", {}))  # which is printable ASCII


@contextmanager
def service_log(format: LogFormat) -> Iterator[None]:
    """Turn whatever a command says or logs into log lines on stderr."""
    logger, handler = logging.getLogger("ruletide"), logging.StreamHandler(sys.stderr)
    handler.setFormatter(_JsonFormatter() if format == "json" else _TextFormatter())
    with ExitStack() as stack:
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.INFO)
        if format == "json":
            stack.enter_context(_capturing_stderr(handler))
        stack.enter_context(redirected_to(handler))
        yield


@contextmanager
def _capturing_stderr(handler: logging.StreamHandler[TextIO]) -> Iterator[None]:
    """Log what bypasses our logger: a client's C library, a worker process, a plugin's `print`."""
    reading, writing = os.pipe()
    end = uuid4().hex.encode()  # a child process may hold the pipe open, so there may be no EOF

    def relay() -> None:
        with os.fdopen(reading, "rb") as lines:
            for line in lines:
                if (line := line.rstrip()) == end:
                    return
                if line:
                    text = line.decode(errors="backslashreplace")
                    record = logging.LogRecord("stderr", logging.WARNING, "", 0, text, None, None)
                    record.fields = {"event": "stderr"}
                    handler.handle(record)

    with os.fdopen(os.dup(_STDERR), "w") as original:
        handler.setStream(original)
        thread = Thread(target=relay, name="ruletide stderr", daemon=True)
        thread.start()
        os.dup2(writing, _STDERR)
        try:
            yield
        finally:
            sys.stderr.flush()
            os.dup2(original.fileno(), _STDERR)
            os.write(writing, b"\n%b\n" % end)
            os.close(writing)
            thread.join()


def _time(record: logging.LogRecord) -> str:
    moment = datetime.fromtimestamp(record.created, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")

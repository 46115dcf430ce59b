"""The rejected messages, kept in a table of the state whose size is capped."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from ruletide.hooks.source import MAX_MESSAGE_BYTES

_SCHEMA = """CREATE TABLE IF NOT EXISTS rejections (
    number INTEGER PRIMARY KEY, received INTEGER NOT NULL, reason TEXT NOT NULL,
    detail TEXT NOT NULL, raw BLOB NOT NULL
)"""
#: A row's size, including about what SQLite adds.
_ROW_BYTES_SQL = "length(raw) + length(detail) + 32"


class Rejection(NamedTuple):
    """One rejected message, as it is stored."""

    received: int  #: microseconds since 1970
    reason: str
    detail: str
    raw: bytes


def raw_bytes(message: Any) -> bytes:
    """Return a message as it came, or as JSON if it was a Python object. A huge one is cut."""
    if isinstance(message, str):
        message = message.encode(errors="backslashreplace")
    elif not isinstance(message, bytes):
        try:
            message = msgspec.json.encode(message, enc_hook=repr)
        except (TypeError, ValueError, RecursionError):
            message = ascii(type(message)).encode()
    return bytes(message[: 2 * MAX_MESSAGE_BYTES])


def store_rejections(
    connection: sqlite3.Connection, new: list[Rejection], n_bytes: int, max_bytes: int
) -> int:
    """Add rows to a table of `n_bytes`, evict the oldest past `max_bytes`, and return its size."""
    execute = connection.execute
    execute(_SCHEMA)
    [(last,)] = execute("SELECT coalesce(max(number), 0) FROM rejections")
    connection.executemany("INSERT INTO rejections VALUES (NULL, ?, ?, ?, ?)", new)
    [(added,)] = execute(f"SELECT total({_ROW_BYTES_SQL}) FROM rejections WHERE number > ?", [last])
    n_bytes += int(added)
    # The newest row always stays, so numbering continues and shows how many were evicted.
    oldest = execute(
        f"SELECT number, {_ROW_BYTES_SQL} FROM rejections WHERE number < ?", [last + len(new)]
    )
    evicted = 0
    while n_bytes > max_bytes and (row := oldest.fetchone()):
        evicted, n_bytes = row[0], n_bytes - row[1]
    oldest.close()
    execute("DELETE FROM rejections WHERE number <= ?", [evicted])
    return n_bytes


def read_rejections(connection: sqlite3.Connection) -> Iterator[tuple[int, Rejection]]:
    """Yield each kept rejection with its number, oldest first. Numbers start at 1."""
    if connection.execute("SELECT 1 FROM sqlite_schema WHERE name = 'rejections'").fetchall():
        for number, *row in connection.execute("SELECT * FROM rejections ORDER BY number"):
            yield number, Rejection(*row)

"""The messages that were refused, in a table of the state that is capped in bytes."""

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
#: A row's bytes, with about what SQLite adds.
_SIZE = "length(raw) + length(detail) + 32"


class Rejection(NamedTuple):
    received: int  #: microseconds since 1970
    reason: str
    detail: str
    raw: bytes


def raw_bytes(message: Any) -> bytes:
    """A message as it came, or as JSON if it was a Python object. A huge one is cut short."""
    if isinstance(message, str):
        message = message.encode(errors="backslashreplace")
    elif not isinstance(message, bytes):
        try:
            message = msgspec.json.encode(message, enc_hook=repr)
        except (TypeError, ValueError, RecursionError):
            message = ascii(type(message)).encode()
    return bytes(message[: 2 * MAX_MESSAGE_BYTES])


def store(connection: sqlite3.Connection, new: list[Rejection], n_bytes: int, cap: int) -> int:
    """Add to a table that holds `n_bytes`, and evict the oldest. Returns what it then holds."""
    execute = connection.execute
    execute(_SCHEMA)
    [(last,)] = execute("SELECT coalesce(max(number), 0) FROM rejections")
    connection.executemany("INSERT INTO rejections VALUES (NULL, ?, ?, ?, ?)", new)
    [(added,)] = execute(f"SELECT total({_SIZE}) FROM rejections WHERE number > ?", [last])
    n_bytes += int(added)
    # The newest always stays, so the numbers go on, and tell how many were evicted.
    oldest = execute(f"SELECT number, {_SIZE} FROM rejections WHERE number < ?", [last + len(new)])
    evicted = 0
    while n_bytes > cap and (row := oldest.fetchone()):
        evicted, n_bytes = row[0], n_bytes - row[1]
    oldest.close()
    execute("DELETE FROM rejections WHERE number <= ?", [evicted])
    return n_bytes


def stored(connection: sqlite3.Connection) -> Iterator[tuple[int, Rejection]]:
    """Each with its number, from 1, the oldest first. Any before the first were evicted."""
    if connection.execute("SELECT 1 FROM sqlite_schema WHERE name = 'rejections'").fetchall():
        for number, *row in connection.execute("SELECT * FROM rejections ORDER BY number"):
            yield number, Rejection(*row)

"""Redis Streams, read with XREAD, which leaves nothing on the server.

Reading past trimmed entries gives no error. So a position holds the last id and how many entries
had been added up to it: if the stream has lost more than that, some were never read.
"""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import msgspec

from ruletide.builtin.sources.clients import redis_client
from ruletide.model.errors import OptionError
from ruletide.protocols.address import Address
from ruletide.protocols.source import Batch, Gap, Source

_START = b"0-0"
_NO_STREAM: dict[str, Any] = {"length": 0, "entries-added": 0, "last-generated-id": _START}
#: A smaller id, in milliseconds, was chosen by the producer and is no time.
_YEAR_2000, _YEAR_3000 = 946_684_800_000, 32_503_680_000_000


class RedisSource(Source):
    """`redis://HOST:PORT/DB?stream=NAME`: JSON in the field `data`, or flat fields."""

    name = "redis"
    aliases = ("rediss",)
    is_broker = True
    _id: bytes
    _n_passed: Any  # None until the stream is first seen

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._stream, self._field = address.take("stream"), address.take("field", "data").encode()
        self.label = f"Redis stream {self._stream!r}"
        self._client = redis_client(address)
        # The client would make a dict of each entry, which takes longer than reading it.
        self._client.set_response_callback("XREAD", lambda reply, **_: reply)

    def open(self, position: Any) -> None:
        self._id, self._n_passed = position or (_START, None)

    def read(self, limit: int, timeout: float) -> Batch:
        before = self._id, self._n_passed
        entries, n_added = self._fetch(limit)
        if not entries:
            self._client.xread({self._stream: self._id}, 1, block=max(1, round(timeout * 1000)))
            entries, n_added = self._fetch(limit)
        # Reaching the end puts the count right, whatever XDEL did to it.
        self._n_passed = self._n_passed + len(entries) if len(entries) == limit else n_added
        self._id = entries[-1][0] if entries else self._id
        position, field = (self._id, self._n_passed), self._field
        times = [int(id.partition(b"-")[0]) for id, _ in entries]
        return Batch(
            [each[1] if each[0] == field else self._message(each) for _, each in entries],
            position if position != before else None,
            [time * 1000 if _YEAR_2000 < time < _YEAR_3000 else 0 for time in times],
            backlog=max(0, n_added - self._n_passed),
            drained=len(entries) < limit,
        )

    def close(self) -> None:
        self._client.connection_pool.disconnect()

    def _fetch(self, limit: int) -> tuple[list[Any], int]:
        """The next entries and how many were ever added, as they were at one instant."""
        both = self._client.pipeline().xinfo_stream(self._stream)
        info, reply = both.xread({self._stream: self._id}, limit).execute(raise_on_error=False)
        if isinstance(reply, Exception):
            raise OptionError(f"{self.label} can't be read: {reply}")
        info = _NO_STREAM if isinstance(info, Exception) else info
        if "entries-added" not in info:
            raise OptionError("ruletide needs Redis 7 or later, to tell when entries were trimmed")
        self._check(info)
        return reply[0][1] if reply else [], info["entries-added"]

    def _check(self, info: dict[str, Any]) -> None:
        n_gone, last = info["entries-added"] - info["length"], info["last-generated-id"]
        if self._n_passed is None:
            self._n_passed = n_gone
        if info["entries-added"] < self._n_passed or _order(last) < _order(self._id):
            resume = min(last, self._id, key=_order), None
            raise Gap(f"{self.label} was deleted or rolled back since it was last read", resume)
        first = info.get("first-entry")
        if n_gone > self._n_passed and not (first and _order(first[0]) <= _order(self._id)):
            n_lost = n_gone - self._n_passed
            cause = f"{self.label} lost {n_lost:,} entries to trimming before they were read"
            raise Gap(cause, (self._id, None))

    def _message(self, entry: list[bytes]) -> bytes:
        fields = dict(zip(entry[::2], entry[1::2], strict=True))
        if self._field in fields:
            return fields[self._field]
        try:
            return msgspec.json.encode({k.decode(): _value(v) for k, v in fields.items()})
        except UnicodeError:
            return b" ".join(entry)  # to be rejected


def _value(field: bytes) -> Any:
    """A flat field is text, unless it holds a JSON list or object."""
    if field[:1] in (b"[", b"{"):
        with suppress(msgspec.DecodeError, RecursionError):
            return msgspec.json.decode(field)
    return field.decode()


def _order(id: bytes) -> list[int]:
    return [int(part) for part in id.split(b"-")]

"""Redis Streams, read with XREAD, which leaves nothing on the server.

Reading past trimmed entries gives no error. So a mark holds the last id and how many entries
had been added up to it: if the stream has lost more than that, some were never read.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from itertools import count
from typing import Any

import msgspec

from ruletide.builtin.sources.clients import redis_client, share_a_server
from ruletide.model.errors import OptionError
from ruletide.protocols.address import Address
from ruletide.protocols.parts import Part, PartedSource, PartName
from ruletide.protocols.sink import Sink
from ruletide.protocols.source import Gap

_START = b"0-0"
_NO_STREAM: dict[str, Any] = {"length": 0, "entries-added": 0, "last-generated-id": _START}
#: A smaller id, in milliseconds, was chosen by the producer and is no time.
_YEAR_2000, _YEAR_3000 = 946_684_800_000, 32_503_680_000_000


class RedisSource(PartedSource):
    """`redis://HOST:PORT/DB?stream=NAME`, once or more: JSON in the field `data`, or flat."""

    name = "redis"
    aliases = ("rediss",)
    is_broker = True

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._streams = sorted(set(address.take_all("stream")))
        self._field = address.take("field", "data").encode()
        self.label = _label(*self._streams)
        self._client = redis_client(address)
        # The client would make a dict of each entry, which takes longer than reading it.
        self._client.set_response_callback("XREAD", lambda reply, **_: reply)

    def list_parts(self) -> list[PartName]:
        return [*self._streams]

    def open(self, position: Any) -> None:
        marks = {name: tuple(mark) for name, mark in (position or {}).items()}
        names = self.choose(self._streams)
        self.parts = {name: Part(marks.get(name, (_START, None))) for name in names}

    def fetch(self, limit: int, timeout: float) -> None:
        if not self._fetch(limit) and timeout:
            ids = {name: part.fetched[0] for name, part in self.parts.items()}
            self._client.xread(ids, 1, block=max(1, round(timeout * 1000)))
            self._fetch(limit)

    def close(self) -> None:
        self._client.connection_pool.disconnect()

    def is_fed_by(self, sink: Sink) -> bool:
        return (
            any(sink.label.startswith(f"{_label(name)} at ") for name in self._streams)
            and share_a_server(self.address, sink.address, 6379)
            and _database(self.address) == _database(sink.address)
        )

    def file(self, position: Any) -> Mapping[str, Any]:
        """Apart, so that a stream keeps its place whichever others are read with it."""
        return {_label(name): mark for name, mark in position.items()}

    def find(self, filed: Mapping[str, Any]) -> Any:
        marks = {name: filed[_label(name)] for name in self._streams if _label(name) in filed}
        return marks or None

    def _fetch(self, limit: int) -> bool:
        """From the streams as they all were at one instant. Returns whether anything is held."""
        wanted = {name: part.fetched[0] for name, part in self.parts.items() if not part.n_held}
        if not wanted:
            return True
        together = self._client.pipeline()
        for name in self.parts:
            together.xinfo_stream(name)
        *infos, reply = together.xread(wanted, limit).execute(raise_on_error=False)
        if isinstance(reply, Exception):
            raise OptionError(f"{self.label} can't be read: {reply}")
        entries = {name.decode(): each for name, each in reply or ()}
        infos = [_NO_STREAM if isinstance(info, Exception) else info for info in infos]
        if any("entries-added" not in info for info in infos):
            raise OptionError("ruletide needs Redis 7 or later, to tell when entries were trimmed")
        for (name, part), info in zip(self.parts.items(), infos, strict=True):
            if name in wanted:
                self._take(part, self._check(name, info), entries.get(name, []))
                if part.n_held < limit:  # the end puts the count right, whatever XDEL did to it
                    part.fetched = part.fetched[0], info["entries-added"]
            part.n_unfetched = max(0, info["entries-added"] - part.fetched[1])
        return any(part.n_held for part in self.parts.values())

    def _take(self, part: Part, n_passed: int, entries: list[Any]) -> None:
        ids, field = [id for id, _ in entries], self._field
        times = [int(id.partition(b"-")[0]) for id in ids]
        *marks, part.fetched = zip([part.fetched[0], *ids], count(n_passed), strict=False)
        self.hold(
            part,
            [each[1] if each[0] == field else self._message(each) for _, each in entries],
            [time * 1000 if _YEAR_2000 < time < _YEAR_3000 else 0 for time in times],
            marks,
        )

    def _check(self, name: str, info: dict[str, Any]) -> int:
        """Returns how many entries have been passed, which is unknown until it is first seen."""
        id, n_passed = self.parts[name].fetched
        n_gone, last = info["entries-added"] - info["length"], info["last-generated-id"]
        n_passed = n_gone if n_passed is None else n_passed
        if info["entries-added"] < n_passed or _order(last) < _order(id):
            cause = f"{_label(name)} was deleted or rolled back since it was last read"
            raise Gap(cause, self.position | {name: (min(last, id, key=_order), None)})
        first = info.get("first-entry")
        if n_gone > n_passed and not (first and _order(first[0]) <= _order(id)):
            n_lost = n_gone - n_passed
            cause = f"{_label(name)} lost {n_lost:,} entries to trimming before they were read"
            raise Gap(cause, self.position | {name: (id, None)})
        return int(n_passed)

    def _message(self, entry: list[bytes]) -> bytes:
        fields = dict(zip(entry[::2], entry[1::2], strict=True))
        if self._field in fields:
            return fields[self._field]
        try:
            return msgspec.json.encode({k.decode(): _value(v) for k, v in fields.items()})
        except UnicodeError:
            return b" ".join(entry)  # to be rejected


def _label(*streams: str) -> str:
    return f"Redis stream{' set' * (len(streams) > 1)} {', '.join(map(repr, streams))}"


def _database(address: Address) -> str:
    return address.options.get("db", address.path.strip("/")) or "0"


def _value(field: bytes) -> Any:
    """A flat field is text, unless it holds a JSON list or object."""
    if field[:1] in (b"[", b"{"):
        with suppress(msgspec.DecodeError, RecursionError):
            return msgspec.json.decode(field)
    return field.decode()


def _order(id: bytes) -> list[int]:
    return [int(part) for part in id.split(b"-")]

"""Redis Streams, read with XINFO and XREAD, which leave nothing on the server.

The two are not sent in MULTI, which a server at `maxmemory` refuses. So entries newer than the
XINFO wait for the next fetch, and any that go between the two are missed by the count.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Mapping
from contextlib import suppress
from itertools import repeat, takewhile
from typing import Any

import msgspec

from ruletide.builtin.sources import clients
from ruletide.builtin.sources.redis_marks import (
    OVERLAP,
    YEAR_2000,
    YEAR_3000,
    Entry,
    Mark,
    StreamInfo,
    before,
    order,
)
from ruletide.hooks.address import Address
from ruletide.hooks.parts import Part, PartedSource, PartName
from ruletide.hooks.sink import Sink
from ruletide.hooks.source import Gap


class _Stream(Part):
    """Its `marks` are the arguments of `Mark.after`, which is too slow to call for every entry."""

    _latest: tuple[Any, Any] = None, None

    @property
    def mark(self) -> Any:
        if not self.n_held:
            return self.fetched
        if (arguments := self.marks[self.first]) is not self._latest[0]:
            self._latest = arguments, Mark.after(*arguments)
        return self._latest[1]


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
        self._client = clients.redis_client(address)
        # The client would make a dict of each entry, which takes longer than reading it.
        self._client.set_response_callback("XREAD", lambda reply, **_: reply)

    def list_parts(self) -> list[PartName]:
        return [*self._streams]

    def open(self, position: Any) -> None:
        marks = {name: Mark.load(mark) for name, mark in (position or {}).items()}
        names = self.choose(self._streams)
        self.parts = {name: _Stream(marks.get(name, Mark())) for name in names}

    def fetch(self, limit: int, timeout: float) -> None:
        with clients.stopping_on_permanent_redis_errors(self.label, self.address):
            if not self._fetch(limit) and timeout:
                ids = {name: part.fetched.id for name, part in self.parts.items()}
                if self._client.xread(ids, 1, block=max(1, round(timeout * 1000))):
                    self._fetch(limit)

    def close(self) -> None:
        self._client.connection_pool.disconnect()

    def is_fed_by(self, sink: Sink) -> bool:
        return (
            any(sink.label.startswith(f"{_label(name)} at ") for name in self._streams)
            and clients.share_a_server(self.address, sink.address, 6379)
            and _database(self.address) == _database(sink.address)
        )

    def dump_position(self, position: Any) -> Mapping[str, Any]:
        """Apart, so that a stream keeps its place whichever others are read with it."""
        return {_label(name): mark for name, mark in position.items()}

    def load_position(self, filed: Mapping[str, Any]) -> Any:
        marks = {name: filed[_label(name)] for name in self._streams if _label(name) in filed}
        return marks or None

    def _fetch(self, limit: int) -> bool:
        """Returns whether anything is held."""
        starts = {name: p.fetched.overlap_start for name, p in self.parts.items() if not p.n_held}
        if not starts:
            return True
        commands = self._client.pipeline(transaction=False)
        for name in self.parts:
            commands.xinfo_stream(name)
        *replies, read = commands.xread(starts, limit + OVERLAP).execute(raise_on_error=False)
        entries = _by_stream(read)
        for (name, part), info in zip(self.parts.items(), map(_info, replies), strict=True):
            if name in starts:
                found = entries.get(name, [])
                self._take(name, info, found, reached_end=len(found) < limit + OVERLAP)
            has_more = order(part.fetched.id) < order(info.newest)
            part.n_unfetched = max(int(has_more), info.n_added - (part.fetched.n_passed or 0))
        return any(part.n_held for part in self.parts.values())

    def _take(self, name: str, info: StreamInfo, found: list[Entry], reached_end: bool) -> None:
        part, field = self.parts[name], self._field
        start, stop = (
            bisect_right(found, order(id), key=lambda entry: order(entry[0]))
            for id in (part.fetched.id, info.last)
        )
        self._check_identity(name, info, dict(found[:start]))
        entries, reached_end = found[start:stop], reached_end or stop < len(found)
        mark = self._check_count(name, info, len(entries) if reached_end else None)
        part.fetched = mark.after(entries, len(entries))
        times = [int(id.partition(b"-")[0]) for id, _ in entries]
        self.hold(
            part,
            [each[1] if each[0] == field else self._message(each) for _, each in entries],
            [time * 1000 if YEAR_2000 < time < YEAR_3000 else 0 for time in times],
            list(zip(repeat(mark), repeat(entries), range(len(entries)))),
        )

    def _check_identity(self, name: str, info: StreamInfo, overlap: dict[bytes, Any]) -> None:
        """Raise a `Gap` unless this is the stream that was read up to the mark."""
        mark: Mark = self.parts[name].fetched
        is_foreign = mark.is_foreign_to(info)
        is_suspect = any(sample.contradicts(overlap, info) for sample in mark.recent)
        if not (is_foreign or is_suspect or mark.has_deletions_ahead(info)):
            return
        # XINFO comes last here, so that it explains any entry that went since the first XINFO.
        commands = self._client.pipeline(transaction=False)
        for sample in mark.samples:
            commands.xread({name: before(sample.id)}, 1)
        *reads, reply = commands.xinfo_stream(name).execute(raise_on_error=False)
        found = {id: fields for read in reads for id, fields in _by_stream(read).get(name, [])}
        info = _info(reply)
        agreeing = list(takewhile(lambda each: not each.contradicts(found, info), mark.samples))
        shared = [sample for sample in agreeing if sample.is_in(found)]
        if not is_foreign and len(agreeing) == len(mark.samples):
            is_unknown = mark.samples and not shared and not info.starts_after(mark.id)
            if not (is_unknown and mark.has_deletions_ahead(info)):
                return
        if not shared:
            cause = (
                "is not the stream that was last read: that one was deleted, or is on another "
                "server or database (going on reads this one from its start)"
            )
            raise self._gap(name, cause, Mark())
        resumed = mark.rolled_back(info, shared)
        cause = (
            "was rolled back, as by an old backup or a replica that was behind: it lacks entries "
            f"that were read (going on reads what follows {resumed.id.decode()})"
        )
        raise self._gap(name, cause, resumed)

    def _check_count(self, name: str, info: StreamInfo, n_left: int | None) -> Mark:
        """Raise a `Gap` if unread entries are gone. Returns the mark, with its count put right.

        `n_left` is how many entries follow the mark, if the fetch reached the end.
        """
        mark: Mark = self.parts[name].fetched
        if n_left is None and info.starts_after(mark.id):
            n_left = info.n_added - info.n_gone
        n_passed = info.n_gone if n_left is None else info.n_added - n_left
        if mark.n_passed is None:
            return mark._replace(
                n_passed=n_passed, is_exact=n_left is not None, last_deleted=info.last_deleted
            )
        n_lost = 0 if n_left is None else n_passed - mark.n_passed
        n_entries = f"{'' if mark.is_exact else 'up to '}{n_lost:,} " * (n_lost > 0) + "entries"
        if mark.has_deletions_ahead(info):
            means = "XDEL"
        elif n_lost > 0 and info.starts_after(mark.id):
            means = "trimming"
        elif n_lost > 0 and mark.is_exact:
            means = "XDEL or trimming"
        else:
            return mark if n_left is None else mark._replace(n_passed=n_passed, is_exact=True)
        cause = f"lost {n_entries} to {means} before they were read"
        raise self._gap(name, cause, mark.accepting_losses())

    def _gap(self, name: str, cause: str, mark: Mark) -> Gap:
        return Gap(f"{_label(name)} {cause}", self.position | {name: mark})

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


def _by_stream(reply: Any) -> dict[str, list[Entry]]:
    """XREAD's reply, which is pairs in RESP2 and a map in RESP3."""
    if isinstance(reply, Exception):
        raise reply
    return {name.decode(): entries for name, entries in dict(reply or ()).items()}


def _info(reply: Any) -> StreamInfo:
    if not isinstance(reply, Exception):
        return StreamInfo.of(reply)
    if str(reply) != "no such key":
        raise reply
    return StreamInfo()

"""The source for Redis Streams. It uses XINFO and XREAD, which leave nothing on the server.

The two are not sent in MULTI, which a server at `maxmemory` refuses. So entries newer than the
XINFO wait for the next fetch, and any that are removed between the two are missed by the count.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import Any, NamedTuple

import msgspec

from ruletide.builtin import brokers
from ruletide.builtin.sources.redis_marks import (
    N_REREAD,
    Entry,
    StreamInfo,
    StreamMark,
    id_before,
    parse_id,
    stamps_of,
)
from ruletide.hooks.address import Address
from ruletide.hooks.parted_source import Part, PartedSource, PartName
from ruletide.hooks.sink import Sink
from ruletide.hooks.source import Batch, Gap


class _StreamPart(Part):
    """The buffer of one stream, which holds the entries of one reply.

    Its `marks` are only indices of those, since `StreamMark.after` is too slow for every entry.
    """

    start = StreamMark()  # the mark before `entries`
    entries: Sequence[Entry] = ()

    @property
    def mark(self) -> Any:
        return self.start.after(self.entries, self.first) if self.n_held else self.fetched


class _Request(NamedTuple):
    """XINFO and XREAD commands that were sent, and whose replies are yet to be read."""

    connection: Any
    names: list[str]  # of the streams that are read
    n_entries: int  # the most that the reply has of each


class RedisSource(PartedSource):
    """`redis://HOST:PORT/DB?stream=NAME`: reads one or more streams, merged by time.

    A message is the JSON in an entry's field `data`, or else all the entry's fields.
    """

    name = "redis"
    aliases = ("rediss",)
    is_broker = True

    parts: dict[Any, _StreamPart]  # type: ignore[assignment]

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._streams = sorted(set(address.take_all("stream")))
        self._field = address.take("field", "data").encode()
        self.label = _label(*self._streams)
        self._client = brokers.redis_client(address)
        # The client would make a dict of each entry, which takes longer than reading it.
        self._client.set_response_callback("XREAD", lambda reply, **_: reply)
        self._ahead: _Request | None = None

    def list_parts(self) -> list[PartName]:
        return [*self._streams]

    def open(self, position: Any) -> None:
        self._drop_ahead()
        marks = {name: StreamMark.load(mark) for name, mark in (position or {}).items()}
        names = self.choose(self._streams)
        self.parts = {name: _StreamPart(marks.get(name, StreamMark())) for name in names}

    def fetch(self, limit: int, timeout: float) -> None:
        with brokers.stopping_on_permanent_redis_errors(self.label, self.address):
            if not self._fetch(limit) and timeout:
                ids = {name: part.fetched.id for name, part in self.parts.items()}
                if self._client.xread(ids, 1, block=max(1, round(timeout * 1000))):
                    self._fetch(limit)

    def read(self, limit: int, timeout: float) -> Batch:
        batch = super().read(limit, timeout)
        for part in self.parts.values():
            if not part.n_held:  # or the cycle collector would go through two lists for each entry
                part.entries = ()
        return batch

    def close(self) -> None:
        self._drop_ahead()
        self._client.connection_pool.disconnect()

    def is_fed_by(self, sink: Sink) -> bool:
        return (
            any(sink.label.startswith(f"{_label(name)} at ") for name in self._streams)
            and brokers.share_a_server(self.address, sink.address, 6379)
            and _database(self.address) == _database(sink.address)
        )

    def dump_position(self, position: Any) -> Mapping[str, Any]:
        """Save each stream's mark under its own key, so it survives a change of the others."""
        return {_label(name): mark for name, mark in position.items()}

    def load_position(self, positions: Mapping[str, Any]) -> Any:
        saved = [name for name in self._streams if _label(name) in positions]
        return {name: positions[_label(name)] for name in saved} or None

    def _fetch(self, limit: int) -> bool:
        """Fetch, without blocking, for streams that hold nothing. Return whether any holds some."""
        if not (names := [name for name, part in self.parts.items() if not part.n_held]):
            return True
        request, self._ahead = self._ahead or self._send(names, limit), None
        infos, entries = self._receive(request)
        for (name, part), reply in zip(self.parts.items(), infos, strict=True):
            info = StreamInfo.parse(reply)
            if name in request.names:
                found = entries.get(name, [])
                self._buffer(name, info, found, reached_end=len(found) < request.n_entries)
            has_more = parse_id(part.fetched.id) < parse_id(info.newest)
            part.n_unfetched = max(int(has_more), info.n_added - (part.fetched.n_passed or 0))
        # The server prepares the next reply while this one is applied. That reply will be old when
        # it is read, so it must not be one that tells where any stream ends.
        if len(self.parts) == 1 and part.fetched.is_exact and part.n_unfetched > limit + N_REREAD:
            self._ahead = self._send(names, limit)
        return any(part.n_held for part in self.parts.values())

    def _send(self, names: list[str], limit: int) -> _Request:
        """Ask for every stream's totals, and for `limit` new entries of the named ones."""
        marks = [self.parts[name].fetched for name in names]
        n_entries = limit + max(mark.n_overlapping for mark in marks)
        starts = [mark.overlap_start for mark in marks]
        commands: list[tuple[Any, ...]] = [("XINFO STREAM", name) for name in self.parts]
        commands.append(("XREAD", "COUNT", n_entries, "STREAMS", *names, *starts))
        # A pipeline can't send now and read later.
        connection = self._client.connection_pool.get_connection()
        try:
            connection.send_packed_command(connection.pack_commands(commands))
        except BaseException:
            self._release(connection)
            raise
        return _Request(connection, names, n_entries)

    def _receive(self, request: _Request) -> tuple[list[Any], dict[str, list[Entry]]]:
        """Return each stream's reply to XINFO, which may be an error, and the entries."""
        replies = []
        try:
            for command in *["XINFO STREAM"] * len(self.parts), "XREAD":
                try:
                    replies.append(self._client.parse_response(request.connection, command))
                except brokers.library("redis").ResponseError as error:
                    replies.append(error)
        finally:
            self._release(request.connection)
        return replies[:-1], _parse_xread(replies[-1])

    def _drop_ahead(self) -> None:
        """Abandon the request that was sent ahead, with the connection that its reply is on."""
        request, self._ahead = self._ahead, None
        if request:
            request.connection.disconnect()
            self._release(request.connection)

    def _release(self, connection: Any) -> None:
        self._client.connection_pool.release(connection)

    def _buffer(self, name: str, info: StreamInfo, found: list[Entry], reached_end: bool) -> None:
        """Check one stream's reply against its mark, and buffer the new entries."""
        part, field = self.parts[name], self._field
        start, stop = (
            bisect_right(found, parse_id(id), key=lambda entry: parse_id(entry[0]))
            for id in (part.fetched.id, info.last)
        )
        self._check_identity(name, info, dict(found[:start]))
        entries, reached_end = found[start:stop], reached_end or stop < len(found)
        part.start = self._check_count(name, info, len(entries) if reached_end else None)
        part.entries, part.fetched = entries, part.start.after(entries, len(entries))
        messages = [each[1] if each[0] == field else self._message(each) for _, each in entries]
        self.hold(part, messages, stamps_of([id for id, _ in entries]), range(len(entries)))

    def _check_identity(self, name: str, info: StreamInfo, overlap: dict[bytes, Any]) -> None:
        """Raise a `Gap` unless this is the stream that was read up to the mark."""
        mark: StreamMark = self.parts[name].fetched
        is_foreign = mark.is_foreign_to(info)
        is_suspect = any(sample.contradicts(overlap, info) for sample in mark.recent)
        if not (is_foreign or is_suspect or mark.has_deletions_ahead(info)):
            return
        # XINFO comes last here, so that it explains any entry removed since the first XINFO.
        commands = self._client.pipeline(transaction=False)
        for sample in mark.samples:
            commands.xread({name: id_before(sample.id)}, 1)
        *reads, reply = commands.xinfo_stream(name).execute(raise_on_error=False)
        found = {id: fields for read in reads for id, fields in _parse_xread(read).get(name, [])}
        info = StreamInfo.parse(reply)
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
            raise self._gap(name, cause, StreamMark())
        resumed = mark.rolled_back(info, shared)
        cause = (
            "was rolled back, as by an old backup or a replica that was behind: it lacks entries "
            f"that were read (going on reads what follows {resumed.id.decode()})"
        )
        raise self._gap(name, cause, resumed)

    def _check_count(self, name: str, info: StreamInfo, n_left: int | None) -> StreamMark:
        """Return the mark with its count corrected. Raises `Gap` if unread entries are gone.

        `n_left` is how many entries follow the mark, if the fetch reached the end.
        """
        mark: StreamMark = self.parts[name].fetched
        if n_left is None and info.starts_after(mark.id):
            n_left = info.n_added - info.n_removed
        n_passed = info.n_removed if n_left is None else info.n_added - n_left
        recounted = mark._replace(n_passed=n_passed, is_exact=n_left is not None)
        if mark.n_passed is None:
            return recounted._replace(last_deleted=info.last_deleted)
        n_lost = 0 if n_left is None else n_passed - mark.n_passed
        n_entries = f"{'' if mark.is_exact else 'up to '}{n_lost:,} " * (n_lost > 0) + "entries"
        if mark.has_deletions_ahead(info):
            lost_to = "XDEL"
        elif n_lost > 0 and info.starts_after(mark.id):
            lost_to = "trimming"
        elif n_lost > 0 and mark.is_exact:
            lost_to = "XDEL or trimming"
        else:
            return mark if n_left is None else recounted
        cause = f"lost {n_entries} to {lost_to} before they were read"
        raise self._gap(name, cause, StreamMark(mark.id, samples=mark.samples))  # with no count

    def _gap(self, name: str, cause: str, mark: StreamMark) -> Gap:
        return Gap(f"{_label(name)} {cause}", self.position | {name: mark})

    def _message(self, entry: list[bytes]) -> bytes:
        """Return an entry's message field, or else all its fields as a JSON object."""
        fields = dict(zip(entry[::2], entry[1::2], strict=True))
        if self._field in fields:
            return fields[self._field]
        try:
            return msgspec.json.encode({k.decode(): _parse_field(v) for k, v in fields.items()})
        except UnicodeError:
            return b" ".join(entry)  # to be rejected


def _label(*streams: str) -> str:
    return f"Redis stream{' set' * (len(streams) > 1)} {', '.join(map(repr, streams))}"


def _database(address: Address) -> str:
    return address.options.get("db", address.path.strip("/")) or "0"


def _parse_field(field: bytes) -> Any:
    """Return a field's value as text, unless it holds a JSON list or object."""
    if field[:1] in (b"[", b"{"):
        with suppress(msgspec.DecodeError, RecursionError):
            return msgspec.json.decode(field)
    return field.decode()


def _parse_xread(reply: Any) -> dict[str, list[Entry]]:
    """Return each stream's entries from XREAD's reply: pairs in RESP2, and a map in RESP3."""
    if isinstance(reply, Exception):
        raise reply
    return {name.decode(): entries for name, entries in dict(reply or ()).items()}

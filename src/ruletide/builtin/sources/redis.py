"""The source for Redis Streams. It uses XINFO and XREAD, which leave nothing on the server.

The two are not sent in MULTI, which a server at `maxmemory` refuses. So entries newer than the
XINFO wait for the next fetch, and any that are removed between the two are missed by the count.

Redis gives a stream no identity, and reading past missing entries gives no error. So a `StreamMark`
holds checksums of some entries that were read, which any true copy of the stream shares, and a
count of the entries added up to it, which shows how many must follow.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import repeat, takewhile
from typing import Any, NamedTuple
from zlib import crc32

import msgspec

from ruletide.builtin import brokers
from ruletide.hooks.address import Address
from ruletide.hooks.parted_source import Part, PartedSource, PartName
from ruletide.hooks.sink import Sink
from ruletide.hooks.source import Gap
from ruletide.model.errors import OptionError

#: A stream entry: its id, and its fields' names and values in one list.
_Entry = tuple[bytes, list[bytes]]

_START_ID = b"0-0"
#: Every fetch reads up to this many entries again, to compare them with their checksums.
_N_REREAD = 8
#: An id outside these years was chosen by the producer, and is not a time.
_YEAR_2000_MS = 946_684_800_000
_YEAR_3000_MS = 32_503_680_000_000
_MAX_ID_SEQUENCE = 2**64 - 1


class StreamInfo(NamedTuple):
    """The reply to XINFO STREAM. The defaults are for a stream that does not exist."""

    n_added: int = 0
    n_removed: int = 0
    first: bytes | None = None
    newest: bytes = _START_ID  # of the entries that are still there
    last: bytes = _START_ID
    last_deleted: bytes = _START_ID  # by XDEL; trimming does not move it

    @staticmethod
    def parse(reply: Any) -> StreamInfo:
        """Return the info in a pipeline's reply, which may be an error."""
        if isinstance(reply, Exception):
            if str(reply) == "no such key":
                return StreamInfo()
            raise reply
        if "entries-added" not in reply:
            raise OptionError("ruletide needs Redis 7 or later, to tell when entries were trimmed")
        return StreamInfo(
            reply["entries-added"],
            reply["entries-added"] - reply["length"],
            reply["first-entry"][0] if reply.get("first-entry") else None,
            reply["last-entry"][0] if reply.get("last-entry") else _START_ID,
            reply["last-generated-id"],
            reply["max-deleted-entry-id"],
        )

    def starts_after(self, id: bytes) -> bool:
        return self.first is None or _parse_id(self.first) > _parse_id(id)


class EntrySample(NamedTuple):
    """The id and checksum of an entry that was read."""

    age: int  # how many were read after it
    id: bytes
    checksum: int | None

    def is_in(self, entries: Mapping[bytes, list[bytes]]) -> bool:
        return self.id in entries and self.checksum in (None, _checksum(entries[self.id]))

    def contradicts(self, entries: Mapping[bytes, list[bytes]], info: StreamInfo) -> bool:
        """Return whether this entry differs in the stream, or is missing without explanation."""
        if self.id in entries:
            return not self.is_in(entries)
        return not info.starts_after(self.id) and _parse_id(self.id) > _parse_id(info.last_deleted)


class StreamMark(NamedTuple):
    """A position in one stream, as the state stores it. Format 1 has the first two fields."""

    id: bytes = _START_ID
    #: How many entries had been added up to here. None accepts whatever is missing when next seen.
    n_passed: int | None = None
    is_exact: bool = False  # or else `n_passed` is a lower bound, until the end is reached
    last_deleted: bytes = _START_ID  # deletions up to this id were accepted
    samples: tuple[EntrySample, ...] = ()  # the oldest first, with ages that about halve

    @staticmethod
    def load(stored: Sequence[Any]) -> StreamMark:
        """Return the mark for a stored list of either format."""
        mark = StreamMark(*stored)
        if len(stored) == 2 and mark.id != _START_ID and mark.n_passed is not None:
            return mark._replace(samples=(EntrySample(0, mark.id, None),))
        return mark._replace(samples=tuple(EntrySample(*each) for each in mark.samples))

    @property
    def recent(self) -> list[EntrySample]:
        """The samples that every fetch reads again."""
        return [sample for sample in self.samples if sample.age < _N_REREAD]

    @property
    def overlap_start(self) -> bytes:
        """The id to read after, so that the reply includes the `recent` samples."""
        return _id_before(recent[0].id) if (recent := self.recent) else self.id

    def after(self, entries: Sequence[_Entry], n: int) -> StreamMark:
        """Return the mark after the first `n` of the entries that follow this mark."""
        if not n:
            return self
        ages = [0, *(1 << power for power in range((n - 1).bit_length()))]
        ages += [] if self.samples else [n - 1]
        chosen = {age: entries[n - 1 - age] for age in ages}
        new = [EntrySample(age, id, _checksum(fields)) for age, (id, fields) in chosen.items()]
        old = [EntrySample(age + n, id, checksum) for age, id, checksum in reversed(self.samples)]
        oldest = {sample.age.bit_length(): sample for sample in (*new, *old)}
        n_passed, samples = (self.n_passed or 0) + n, tuple(reversed(oldest.values()))
        return self._replace(id=entries[n - 1][0], n_passed=n_passed, samples=samples)

    def is_foreign_to(self, info: StreamInfo) -> bool:
        """Return whether the stream's totals alone show that it never reached this mark."""
        if _parse_id(info.last) < _parse_id(self.id):
            return True
        has_too_few = info.starts_after(self.id) and info.n_removed < (self.n_passed or 0)
        return self.is_exact and has_too_few

    def has_deletions_ahead(self, info: StreamInfo) -> bool:
        """Return whether XDEL has removed an unread entry since losses were last accepted."""
        latest = max(_parse_id(self.id), _parse_id(self.last_deleted))
        return self.n_passed is not None and _parse_id(info.last_deleted) > latest

    def rolled_back(self, info: StreamInfo, shared: Sequence[EntrySample]) -> StreamMark:
        """Return the mark to resume from in a stream that has only the `shared`, older samples."""
        # Ids that are times are not given out again, but a producer's own numbers may be.
        is_timed = _YEAR_2000_MS < _parse_id(self.id)[0] < _YEAR_3000_MS
        id = min(info.last, self.id, key=_parse_id) if is_timed else shared[-1].id
        # No sample stays recent, since any number of entries may now lie between it and that id.
        samples = tuple(each._replace(age=each.age + _N_REREAD) for each in shared)
        return StreamMark(id, samples=samples)


def _parse_id(id: bytes) -> tuple[int, int]:
    """Return an entry id's milliseconds and sequence number, which sort as ids do."""
    time, _, sequence = id.partition(b"-")
    return int(time), int(sequence)


def _id_before(id: bytes) -> bytes:
    """Return the greatest id below `id`, since XREAD starts after the id that it is given."""
    time, sequence = _parse_id(id)
    return b"%d-%d" % ((time, sequence - 1) if sequence else (time - 1, _MAX_ID_SEQUENCE))


def _checksum(fields: list[bytes]) -> int:
    return crc32(b"\0".join(fields))


class _StreamPart(Part):
    """The buffer of one stream.

    Its `marks` hold the arguments for `StreamMark.after`, which is too slow to call for every
    entry.
    """

    _cached: tuple[Any, Any] = None, None

    @property
    def mark(self) -> Any:
        if not self.n_held:
            return self.fetched
        if (arguments := self.marks[self.first]) is not self._cached[0]:
            self._cached = arguments, StreamMark.after(*arguments)
        return self._cached[1]


class RedisSource(PartedSource):
    """`redis://HOST:PORT/DB?stream=NAME`: reads one or more streams, merged by time.

    A message is the JSON in an entry's field `data`, or else all the entry's fields.
    """

    name = "redis"
    aliases = ("rediss",)
    is_broker = True

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._streams = sorted(set(address.take_all("stream")))
        self._field = address.take("field", "data").encode()
        self.label = _label(*self._streams)
        self._client = brokers.redis_client(address)
        # The client would make a dict of each entry, which takes longer than reading it.
        self._client.set_response_callback("XREAD", lambda reply, **_: reply)

    def list_parts(self) -> list[PartName]:
        return [*self._streams]

    def open(self, position: Any) -> None:
        marks = {name: StreamMark.load(mark) for name, mark in (position or {}).items()}
        names = self.choose(self._streams)
        self.parts = {name: _StreamPart(marks.get(name, StreamMark())) for name in names}

    def fetch(self, limit: int, timeout: float) -> None:
        with brokers.stopping_on_permanent_redis_errors(self.label, self.address):
            if not self._fetch(limit) and timeout:
                ids = {name: part.fetched.id for name, part in self.parts.items()}
                if self._client.xread(ids, 1, block=max(1, round(timeout * 1000))):
                    self._fetch(limit)

    def close(self) -> None:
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
        starts = {name: p.fetched.overlap_start for name, p in self.parts.items() if not p.n_held}
        if not starts:
            return True
        commands = self._client.pipeline(transaction=False)
        for name in self.parts:
            commands.xinfo_stream(name)
        *replies, read = commands.xread(starts, limit + _N_REREAD).execute(raise_on_error=False)
        entries = _parse_xread(read)
        for (name, part), reply in zip(self.parts.items(), replies, strict=True):
            info = StreamInfo.parse(reply)
            if name in starts:
                found = entries.get(name, [])
                self._buffer(name, info, found, reached_end=len(found) < limit + _N_REREAD)
            has_more = _parse_id(part.fetched.id) < _parse_id(info.newest)
            part.n_unfetched = max(int(has_more), info.n_added - (part.fetched.n_passed or 0))
        return any(part.n_held for part in self.parts.values())

    def _buffer(self, name: str, info: StreamInfo, found: list[_Entry], reached_end: bool) -> None:
        """Check one stream's reply against its mark, and buffer the new entries."""
        part, field = self.parts[name], self._field
        start, stop = (
            bisect_right(found, _parse_id(id), key=lambda entry: _parse_id(entry[0]))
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
            [time * 1000 if _YEAR_2000_MS < time < _YEAR_3000_MS else 0 for time in times],
            list(zip(repeat(mark), repeat(entries), range(len(entries)))),
        )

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
            commands.xread({name: _id_before(sample.id)}, 1)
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


def _parse_xread(reply: Any) -> dict[str, list[_Entry]]:
    """Return each stream's entries from XREAD's reply: pairs in RESP2, and a map in RESP3."""
    if isinstance(reply, Exception):
        raise reply
    return {name.decode(): entries for name, entries in dict(reply or ()).items()}

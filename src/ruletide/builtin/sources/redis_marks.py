"""Positions in a Redis stream, and what they show about the stream that is there now.

Redis gives a stream no identity, and reading past missing entries gives no error. So a `StreamMark`
holds checksums of some entries that were read, which any true copy of the stream shares, and a
count of the entries added up to it, which shows how many must follow.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from ruletide.model.arrays import Longs
from ruletide.model.errors import OptionError

#: A stream entry: its id, and its fields' names and values in one list.
Entry = tuple[bytes, list[bytes]]

_START_ID = b"0-0"
#: Every fetch reads up to this many entries again, to compare them with their checksums.
N_REREAD = 8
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
        return self.first is None or parse_id(self.first) > parse_id(id)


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
        return not info.starts_after(self.id) and parse_id(self.id) > parse_id(info.last_deleted)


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
        return [sample for sample in self.samples if sample.age < N_REREAD]

    @property
    def n_overlapping(self) -> int:
        """How many of the entries that follow `overlap_start` were read already."""
        return recent[0].age + 1 if (recent := self.recent) else 0

    @property
    def overlap_start(self) -> bytes:
        """The id to read after, so that the reply includes the `recent` samples."""
        return id_before(recent[0].id) if (recent := self.recent) else self.id

    def after(self, entries: Sequence[Entry], n: int) -> StreamMark:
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
        if parse_id(info.last) < parse_id(self.id):
            return True
        has_too_few = info.starts_after(self.id) and info.n_removed < (self.n_passed or 0)
        return self.is_exact and has_too_few

    def has_deletions_ahead(self, info: StreamInfo) -> bool:
        """Return whether XDEL has removed an unread entry since losses were last accepted."""
        latest = max(parse_id(self.id), parse_id(self.last_deleted))
        return self.n_passed is not None and parse_id(info.last_deleted) > latest

    def rolled_back(self, info: StreamInfo, shared: Sequence[EntrySample]) -> StreamMark:
        """Return the mark to resume from in a stream that has only the `shared`, older samples."""
        # Ids that are times are not given out again, but a producer's own numbers may be.
        is_timed = _YEAR_2000_MS < parse_id(self.id)[0] < _YEAR_3000_MS
        id = min(info.last, self.id, key=parse_id) if is_timed else shared[-1].id
        # No sample stays recent, since any number of entries may now lie between it and that id.
        samples = tuple(each._replace(age=each.age + N_REREAD) for each in shared)
        return StreamMark(id, samples=samples)


def parse_id(id: bytes) -> tuple[int, int]:
    """Return an entry id's milliseconds and sequence number, which sort as ids do."""
    time, _, sequence = id.partition(b"-")
    return int(time), int(sequence)


def id_before(id: bytes) -> bytes:
    """Return the greatest id below `id`, since XREAD starts after the id that it is given."""
    time, sequence = parse_id(id)
    return b"%d-%d" % ((time, sequence - 1) if sequence else (time - 1, _MAX_ID_SEQUENCE))


def _checksum(fields: list[bytes]) -> int:
    return crc32(b"\0".join(fields))


def stamps_of(ids: Sequence[bytes]) -> Longs:
    """Return the times in entries' ids as microseconds, with 0 for an id that is not a time."""
    times = np.fromstring(b"-".join(ids), np.uint64, sep="-")[::2]
    is_time = (times > _YEAR_2000_MS) & (times < _YEAR_3000_MS)
    return np.where(is_time, times, 0).astype(np.int64) * 1000

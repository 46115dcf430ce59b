"""A place in a Redis stream, and telling whether a stream still goes on from it.

Redis gives a stream no identity, and reading past missing entries gives no error. So a mark holds
checksums of some entries that were read, which any true copy of the stream shares, and a count of
the entries added up to it, which shows how many must follow.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple
from zlib import crc32

from ruletide.model.errors import OptionError

#: An id, and a list of names and values.
Entry = tuple[bytes, list[bytes]]

START = b"0-0"
#: Every fetch reads up to this many entries again, to compare them with their checksums.
OVERLAP = 8
#: A smaller id, in milliseconds, was chosen by the producer and is no time.
YEAR_2000, YEAR_3000 = 946_684_800_000, 32_503_680_000_000
_LAST_SEQUENCE = 2**64 - 1


class StreamInfo(NamedTuple):
    """What XINFO STREAM says. The defaults are for a stream that does not exist."""

    n_added: int = 0
    n_gone: int = 0
    first: bytes | None = None
    newest: bytes = START  # of the entries that are still there
    last: bytes = START
    last_deleted: bytes = START  # by XDEL; trimming does not move it

    @staticmethod
    def of(reply: Mapping[str, Any]) -> StreamInfo:
        if "entries-added" not in reply:
            raise OptionError("ruletide needs Redis 7 or later, to tell when entries were trimmed")
        return StreamInfo(
            reply["entries-added"],
            reply["entries-added"] - reply["length"],
            reply["first-entry"][0] if reply.get("first-entry") else None,
            reply["last-entry"][0] if reply.get("last-entry") else START,
            reply["last-generated-id"],
            reply["max-deleted-entry-id"],
        )

    def starts_after(self, id: bytes) -> bool:
        return self.first is None or order(self.first) > order(id)

    def may_have_removed(self, id: bytes) -> bool:
        return self.starts_after(id) or order(id) <= order(self.last_deleted)


class Sample(NamedTuple):
    """An entry that was read."""

    age: int  # how many were read after it
    id: bytes
    checksum: int | None

    def is_in(self, entries: Mapping[bytes, list[bytes]]) -> bool:
        return self.id in entries and self.checksum in (None, _checksum(entries[self.id]))

    def contradicts(self, entries: Mapping[bytes, list[bytes]], info: StreamInfo) -> bool:
        if self.id in entries:
            return not self.is_in(entries)
        return not info.may_have_removed(self.id)


class Mark(NamedTuple):
    """Stored. Format 1 has the first two fields."""

    id: bytes = START
    #: How many entries had been added up to here. None accepts whatever is missing when next seen.
    n_passed: int | None = None
    is_exact: bool = False  # or else `n_passed` is a lower bound, until the end is reached
    last_deleted: bytes = START  # deletions up to this id were accepted
    samples: tuple[Sample, ...] = ()  # the oldest first, each about half as old as the one before

    @staticmethod
    def load(stored: Sequence[Any]) -> Mark:
        mark = Mark(*stored)
        if len(stored) == 2 and mark.id != START and mark.n_passed is not None:
            return mark._replace(samples=(Sample(0, mark.id, None),))
        return mark._replace(samples=tuple(Sample(*each) for each in mark.samples))

    @property
    def recent(self) -> list[Sample]:
        return [sample for sample in self.samples if sample.age < OVERLAP]

    @property
    def overlap_start(self) -> bytes:
        """The id to read after, so as to get the recent samples too."""
        return before(recent[0].id) if (recent := self.recent) else self.id

    def after(self, entries: Sequence[Entry], n: int) -> Mark:
        """The mark after the first `n` of the entries that follow this one."""
        if not n:
            return self
        ages = [0, *(1 << power for power in range((n - 1).bit_length()))]
        ages += [] if self.samples else [n - 1]
        chosen = {age: entries[n - 1 - age] for age in ages}
        new = [Sample(age, id, _checksum(fields)) for age, (id, fields) in chosen.items()]
        old = [Sample(age + n, id, checksum) for age, id, checksum in reversed(self.samples)]
        oldest = {sample.age.bit_length(): sample for sample in (*new, *old)}
        n_passed, samples = (self.n_passed or 0) + n, tuple(reversed(oldest.values()))
        return self._replace(id=entries[n - 1][0], n_passed=n_passed, samples=samples)

    def is_foreign_to(self, info: StreamInfo) -> bool:
        """Whether the stream's totals alone show that it never reached this mark."""
        if order(info.last) < order(self.id):
            return True
        return self.is_exact and info.starts_after(self.id) and info.n_gone < (self.n_passed or 0)

    def has_deletions_ahead(self, info: StreamInfo) -> bool:
        latest = max(order(self.id), order(self.last_deleted))
        return self.n_passed is not None and order(info.last_deleted) > latest

    def accepting_losses(self) -> Mark:
        return Mark(self.id, samples=self.samples)

    def rolled_back(self, info: StreamInfo, shared: Sequence[Sample]) -> Mark:
        """Where to go on in a stream that has only the older samples."""
        # Ids that are times are not given out again, but a producer's own numbers may be.
        is_timed = YEAR_2000 < order(self.id)[0] < YEAR_3000
        id = min(info.last, self.id, key=order) if is_timed else shared[-1].id
        # None counts as recent, since any number of entries may now lie between it and that id.
        return Mark(id, samples=tuple(each._replace(age=each.age + OVERLAP) for each in shared))


def order(id: bytes) -> tuple[int, int]:
    time, _, sequence = id.partition(b"-")
    return int(time), int(sequence)


def before(id: bytes) -> bytes:
    time, sequence = order(id)
    return b"%d-%d" % ((time, sequence - 1) if sequence else (time - 1, _LAST_SEQUENCE))


def _checksum(fields: list[bytes]) -> int:
    return crc32(b"\0".join(fields))

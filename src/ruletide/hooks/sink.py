"""Where a running stream's snapshots go."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import ClassVar

from ruletide.hooks.address import Address
from ruletide.model.errors import RuletideError

#: Small enough that a timeout on writing one piece measures progress.
PIECE_BYTES = 1 << 16
#: A body up to this size is made only once for a delivery, and a larger one each time it is read.
_MOST_CACHED_BYTES = 8 << 20


class Refused(RuletideError):
    """Raised by `Sink.send` if it can never take this body. It is sent a short notice instead.

    If it refuses the notice as well, the run stops, unless the body was only `too_large`.
    """

    def __init__(self, reason: str, *, too_large: bool = False) -> None:
        super().__init__(reason)
        self.too_large = too_large


class RetryAfter(ConnectionError):
    """A passing failure, after which the next try waits at least `seconds`, up to five minutes."""

    def __init__(self, reason: str, seconds: float) -> None:
        super().__init__(reason)
        self.seconds = seconds


class Delivery:
    """One snapshot. If it is sent again, it has the same `sequence`, `group` and `body`.

    It is made from a body, or from a function that gives the body in pieces at each call.
    """

    def __init__(
        self, sequence: int, group: str | None, body: bytes | Callable[[], Iterable[bytes]]
    ) -> None:
        self.sequence, self.group, self._body = sequence, group, body

    def __repr__(self) -> str:
        return f"<Delivery of {snapshot_name(self.sequence, self.group)}>"

    @property
    def body(self) -> bytes:
        """One line of JSON, with no newline. It may be gigabytes, which `pieces` never holds."""
        if callable(self._body):
            self._body = b"".join(self._body())
        return self._body

    def pieces(self) -> Iterator[bytes]:
        """The body in pieces of at most 64 KiB, which may end within a character."""
        return split_into_pieces(self._body() if callable(self._body) else [self._body])

    @cached_property
    def size(self) -> int:
        """The body's length in bytes."""
        size, pieces = 0, []
        for piece in self.pieces():
            if (size := size + len(piece)) <= _MOST_CACHED_BYTES:
                pieces.append(piece)
        if size <= _MOST_CACHED_BYTES:
            self._body = b"".join(pieces)
        return size


class Sink(ABC):
    """The runner calls these from a thread of the sink's own, and does all the retrying.

    A `RuletideError` other than `Refused` stops the run. After any other exception it calls
    `close`, waits, calls `open`, and sends that snapshot again. The constructor only checks the
    address.
    """

    name: ClassVar[str]  #: the scheme of its addresses
    aliases: ClassVar[tuple[str, ...]] = ()
    #: Other runs may write to it too, so only a state that is new to it is held to `last_sequence`.
    may_be_shared: ClassVar[bool] = False
    changes_only: bool = False  #: it is sent the changes, without the rules and itemsets

    def __init__(self, address: Address) -> None:
        self.address = address
        #: Names it in logs and files its progress in the state, so it is stable and no secret.
        self.label = f"{self.name} {address.host}{address.path}".strip()

    def open(self) -> bytes | Iterator[bytes] | None:
        """Connect. A sink that returns the last body that it holds is never sent one twice.

        It may return that body whole, or as an iterator of pieces.
        """
        return None

    @abstractmethod
    def send(self, delivery: Delivery) -> None:
        """Return only once the snapshot is safe."""

    def last_sequence(self) -> int | None:
        """The `sequence` of the last snapshot that it holds, if it can tell at once.

        It is called before `open`. A run that would repeat that sequence is refused.
        """
        return None

    def set_aside(self) -> None:  # noqa: B027
        """With `--renumber`, move an earlier run's snapshots where this run's won't mix in."""

    def close(self) -> None:  # noqa: B027
        """Let go of whatever `open` took, even if it failed half way."""


def split_into_pieces(parts: Iterable[bytes]) -> Iterator[bytes]:
    """The same bytes, in pieces that all have `PIECE_BYTES` but the last."""
    rest = b""
    for part in parts:
        rest += part
        end = len(rest) - len(rest) % PIECE_BYTES
        for start in range(0, end, PIECE_BYTES):
            yield rest[start : start + PIECE_BYTES]
        rest = rest[end:]
    if rest:
        yield rest


def last_body(opened: object) -> Iterator[bytes]:
    """What `Sink.open` returned, in the pieces that a `Delivery` of that body would give."""
    if isinstance(opened, bytes | bytearray | memoryview):
        return split_into_pieces([bytes(opened)])
    return split_into_pieces(opened if isinstance(opened, Iterator) else [])


def sequence_in(start: bytes) -> int | None:
    """The sequence of the body that starts with these bytes."""
    found = re.match(rb'\{"sequence":(\d+)[,}]', start)
    return int(found[1]) if found else None


def snapshot_name(sequence: int, group: str | None) -> str:
    return f"snapshot {sequence}" + (f" of the group {group!r}" if group else "")

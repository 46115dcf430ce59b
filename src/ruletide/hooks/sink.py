"""The contract of a sink, which receives a running stream's snapshots."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

from ruletide.hooks.address import Address
from ruletide.model.errors import RuletideError

if TYPE_CHECKING:
    from ruletide.results.snapshot import Snapshot

#: Small enough that a timeout on writing one piece measures progress.
PIECE_BYTES = 1 << 16
#: A body up to this size is made only once for a delivery, and a larger one each time it is read.
_MAX_CACHED_BYTES = 8 << 20


class Refused(RuletideError):
    """Raised by `Sink.send` if the sink can never accept this delivery.

    The runner then sends it a short notice in the delivery's place. If the sink refuses the notice
    too, the run stops, unless the first refusal had `too_large=True`: then the snapshot is skipped.

    >>> import ruletide
    >>> ruletide.Refused("it is over 1 MB", too_large=True).too_large
    True
    """

    def __init__(self, reason: str, *, too_large: bool = False) -> None:
        super().__init__(reason)
        self.too_large = too_large


class RetryAfter(ConnectionError):
    """Raised by a source or a sink for a temporary failure that needs a longer wait.

    The runner waits at least `seconds`, up to five minutes, before it tries again.

    >>> import ruletide
    >>> ruletide.RetryAfter("too many requests", seconds=30).seconds
    30
    """

    def __init__(self, reason: str, seconds: float) -> None:
        super().__init__(reason)
        self.seconds = seconds


class Delivery:
    """One snapshot on its way to a sink, as a `Snapshot` and as JSON. Each is made on demand.

    A delivery that is sent again has the same `sequence`, `group` and `body`. The constructor's
    `body` is bytes, or a function that returns them in pieces at each call, and its `load_snapshot`
    is a function that returns the `Snapshot`.

    >>> import ruletide
    >>> mined = ruletide.mine([["tea", "jam"]] * 3, min_count=2)
    >>> delivery = ruletide.Delivery(1, None, mined.to_json().encode(), lambda: mined)
    >>> delivery.body[:14]
    b'{"sequence":1,'
    >>> len(delivery.snapshot.rules)
    2
    """

    def __init__(
        self,
        sequence: int,
        group: str | None,
        body: bytes | Callable[[], Iterable[bytes]],
        load_snapshot: Callable[[], Snapshot] | None = None,
    ) -> None:
        self.sequence, self.group = sequence, group
        self._body, self._load_snapshot = body, load_snapshot

    def __repr__(self) -> str:
        return f"<Delivery of {snapshot_name(self.sequence, self.group)}>"

    @cached_property
    def snapshot(self) -> Snapshot:
        """The `Snapshot`, equal to the one that subscribers got. The runner makes no JSON for it.

        It has its rules even for a sink with `changes_only`. A notice has the snapshot that was
        refused.

        Raises `RuletideError` if the snapshot is not available, as when an earlier run saved only
        its changes.
        """
        if self._load_snapshot is None:
            raise RuletideError(f"{self!r} was made without a snapshot")
        return self._load_snapshot()

    @property
    def body(self) -> bytes:
        """One line of JSON, with no newline. It may be gigabytes; `pieces` avoids holding it."""
        if callable(self._body):
            self._body = b"".join(self._body())
        return self._body

    def pieces(self) -> Iterator[bytes]:
        """Return the body in pieces of at most 64 KiB, which may end within a character."""
        return split_into_pieces(self._body() if callable(self._body) else [self._body])

    @cached_property
    def size(self) -> int:
        """The body's length in bytes. Finding it makes the JSON."""
        size, pieces = 0, []
        for piece in self.pieces():
            if (size := size + len(piece)) <= _MAX_CACHED_BYTES:
                pieces.append(piece)
        if size <= _MAX_CACHED_BYTES:
            self._body = b"".join(pieces)
        return size


class Sink(ABC):
    """The base class of sinks. A subclass sets `name`, and implements `send`.

    The runner calls `open`, `send` and `close` from a thread of the sink's own, and does all the
    retrying. A `RuletideError` other than `Refused` stops the run. After any other exception the
    runner calls `close`, waits, calls `open`, and sends the same snapshot again. The constructor
    should only check the address, and raise `OptionError` if it is wrong.

    A subclass may set these attributes:

    - `name`, `aliases`: the URL schemes of its addresses.
    - `label`: its name in logs and the key of its saved progress, so stable and free of secrets.
    - `may_be_shared`: other runs may write to the same destination, so `last_sequence` is checked
      only when the sink is new to the state.
    - `changes_only`: its bodies hold the news and the changes, without the rules and itemsets.
      `changes:` in front of its address sets this.
    - `news_only`: as `changes_only`, but it is not sent a snapshot that has neither news nor an
      error. `news:` in front of its address sets this.
    - `reads_snapshot`: false promises that it never reads `Delivery.snapshot`. With `changes_only`,
      the runner then need not keep the rules for it.

    >>> import ruletide
    >>> class Printer(ruletide.Sink):
    ...     name = "printer"
    ...     def send(self, delivery):
    ...         print(delivery.sequence, len(delivery.snapshot.rules))
    >>> sink, sales = Printer(ruletide.Address("printer://")), [["tea", "jam"]] * 10
    >>> ruletide.Runner(sales, sink, window=ruletide.Tumbling(10), min_count=2).run()
    1 2
    """

    name: ClassVar[str]
    aliases: ClassVar[tuple[str, ...]] = ()
    may_be_shared: ClassVar[bool] = False
    changes_only: bool = False
    news_only: bool = False
    reads_snapshot: bool = True

    def __init__(self, address: Address) -> None:
        self.address = address
        self.label = f"{self.name} {address.host}{address.path}".strip()

    def open(self) -> bytes | Iterator[bytes] | None:
        """Connect, and optionally return the last body that the destination holds.

        The runner calls this before the first `send`, and again after each failure. A sink that
        returns its last body, whole or as an iterator of pieces, is never sent a snapshot twice.
        """
        return None

    @abstractmethod
    def send(self, delivery: Delivery) -> None:
        """Write one delivery, and return only once it is stored safely.

        The runner calls this for each snapshot, in order. Raise `Refused` if it can never be
        written, or `RetryAfter` to delay the next attempt.
        """

    def last_sequence(self) -> int | None:
        """Return the `sequence` of the destination's last snapshot, if that is quick to find.

        The runner calls this before `open`, at a start or a reload, and refuses to go on if it
        would repeat that sequence. An `OSError` skips the check, and any other exception is passed
        on.
        """
        return None

    def set_aside(self) -> None:  # noqa: B027
        """Move an earlier run's snapshots away, so that this run's don't mix with them.

        The runner calls this before `open`, if it has `renumber=True` and would otherwise refuse
        the sink. An exception stops the run.
        """

    def close(self) -> None:  # noqa: B027
        """Release whatever `open` acquired, even if `open` failed half way.

        The runner calls this after a failure and at the end. It ignores any exception.
        """


def split_prefix(address: str) -> tuple[str, str]:
    """Return the `changes:` or `news:` that a sink's address starts with, or "", and the rest."""
    match = re.match(r"changes:|news:(?!//)", address)  # news:// would be a plugin's scheme
    return (match[0], address[match.end() :]) if match else ("", address)


def split_into_pieces(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield the bytes of `chunks` in pieces of `PIECE_BYTES`. The last may be shorter."""
    rest = b""
    for chunk in chunks:
        rest += chunk
        end = len(rest) - len(rest) % PIECE_BYTES
        for start in range(0, end, PIECE_BYTES):
            yield rest[start : start + PIECE_BYTES]
        rest = rest[end:]
    if rest:
        yield rest


def last_body_pieces(opened: object) -> Iterator[bytes]:
    """Return the result of `Sink.open` in the pieces that a `Delivery` of that body would give."""
    if isinstance(opened, bytes | bytearray | memoryview):
        return split_into_pieces([bytes(opened)])
    return split_into_pieces(opened if isinstance(opened, Iterator) else [])


def parse_sequence(start: bytes) -> int | None:
    """Return the sequence in a body that starts with these bytes, or None if it has none."""
    match = re.match(rb'\{"sequence":(\d+)[,}]', start)
    return int(match[1]) if match else None


def snapshot_name(sequence: int, group: str | None) -> str:
    """Return the words by which messages refer to a snapshot."""
    return f"snapshot {sequence}" + (f" of the group {group!r}" if group else "")

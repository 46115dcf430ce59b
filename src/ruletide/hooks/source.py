"""Where a running stream's messages come from."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import msgspec

from ruletide.hooks.address import Address
from ruletide.hooks.sink import Sink
from ruletide.model.arrays import Longs
from ruletide.model.errors import RuletideError

#: A longer message is rejected, so a source need keep no more than twice this much of one.
MAX_MESSAGE_BYTES = 1 << 20


class Clocks(NamedTuple):
    """The event clocks of a source's parts, as rows of numbers that only the runner reads."""

    each: Longs  # after each message, that of its part
    last: Mapping[int | str, Longs]  # by part, after the last of its messages


class Batch(msgspec.Struct, frozen=True):
    """What one `read` gave."""

    #: Each is JSON in bytes or text, or else a dict, a list of items or an `Event`.
    messages: Sequence[Any] = ()
    #: What `open` needs to go on after these: plain values, never changed later. None if unmoved.
    position: Any = None
    #: When each reached the broker, in microseconds since 1970; 0 where that is unknown.
    stamps: Sequence[int] | None = None
    #: How many more are waiting, if the source can tell.
    backlog: int | None = None
    drained: bool = False  #: nothing more is waiting now
    ended: bool = False  #: nothing more will ever come
    blocked: bool = False  #: nothing more will come before `acknowledge`
    #: How many of the messages may have been given before, where the source can't tell.
    n_in_doubt: int = 0
    clocks: Clocks | None = None  #: set by `PartedSource`


class Gap(RuletideError):
    """Messages went before they were read. Reading could go on from `position`."""

    def __init__(self, cause: str, position: Any = None) -> None:
        super().__init__(cause)
        self.position = position


class Source(ABC):
    """The runner calls these from one thread, and does all the retrying.

    A `RuletideError` stops the run. After any other exception it calls `close`, waits, and calls
    `open` with the latest position. The constructor only checks the address.
    """

    name: ClassVar[str]  #: the scheme of its addresses
    aliases: ClassVar[tuple[str, ...]] = ()
    is_broker: ClassVar[bool] = False  #: so state is kept unless the user says not to
    #: Set it if what was acknowledged can never be read again, though the source has positions.
    is_destructive: bool = False
    finite: bool = False  #: it will say when it has `ended`, so a lull is not the end
    #: Set it if a batch's stamps come from the producers' clocks, which may be wrong.
    has_producer_stamps: bool = False
    #: Set it while a part of the stream can't be read and the rest can. It shows in health.
    problem: str | None = None

    #: Set by the runner: whether a later run will go on from the position.
    has_state: bool = True
    #: Set by the runner, for a source that merges several streams: when each message happened.
    times_of: Callable[[Batch], Sequence[int]]
    #: Set by the runner, for a source that sends messages again: each one's basket id, or None.
    ids_of: Callable[[Batch], Sequence[Any]]

    def __init__(self, address: Address) -> None:
        self.address = address
        #: Names it in logs and files its position in the state, so it is stable and no secret.
        self.label = f"{self.name} {address.path}".strip()

    @abstractmethod
    def open(self, position: Any) -> None:
        """Connect, to read what follows `position`; with None, from the oldest message."""

    @abstractmethod
    def read(self, limit: int, timeout: float) -> Batch:
        """Up to about `limit` messages, waiting at most about `timeout` seconds for the first."""

    def read_remaining(self) -> Batch:
        """At a stop: messages that it has taken and not yet given, and could never read again."""
        return Batch()

    def acknowledge(self) -> Any:
        """All that was read is safe. Returns a new position, if that changes it."""
        return None

    def close(self) -> None:  # noqa: B027
        """Let go of whatever `open` took, even if it failed half way."""

    def is_fed_by(self, sink: Sink) -> bool:
        """Whether it would read what that sink writes."""
        return sink.label == self.label

    def dump_position(self, position: Any) -> Mapping[str, Any]:
        """A position as the state keeps it: by the label of each stream that it is a place in."""
        return {self.label: position}

    def load_position(self, filed: Mapping[str, Any]) -> Any:
        """The reverse. `filed` may hold other sources' positions too."""
        return filed.get(self.label)

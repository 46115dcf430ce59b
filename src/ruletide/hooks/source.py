"""The contract of a source, which supplies a running stream's messages."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import msgspec

from ruletide.hooks.address import Address
from ruletide.hooks.sink import Sink
from ruletide.model.arrays import Longs
from ruletide.model.errors import RuletideError

#: A longer message is rejected, so a source may cut one off at twice this length.
MAX_MESSAGE_BYTES = 1 << 20


class Clocks(NamedTuple):
    """Internal: the stream clocks of a source's parts, as rows that only the runner reads."""

    per_message: Longs  # a row for each message: its part's clock after that message
    per_part: Mapping[int | str, Longs]  # by part name: the clock after that part's last message


class Batch(msgspec.Struct, frozen=True):
    """The result of one `Source.read`.

    - `messages`: each is JSON in bytes or text, or else a dict, a list of items or an `Event`.
    - `position`: what `Source.open` needs to resume after these messages, or None if that has not
      changed. It is made of plain values, and the source must not change it later.
    - `stamps`: when each message reached the broker, in microseconds since 1970; 0 if unknown.
    - `backlog`: how many more messages are waiting, if the source can tell.
    - `drained`: no more messages are waiting now.
    - `ended`: no more messages will ever come.
    - `blocked`: no more messages will come until `Source.acknowledge` is called.
    - `n_in_doubt`: how many of the messages may be redeliveries, where the source can't tell.
    - `clocks`: set only by `PartedSource`.

    >>> import ruletide
    >>> batch = ruletide.Batch([b'["tea", "jam"]'], position=1, drained=True)
    >>> len(batch.messages), batch.ended
    (1, False)
    """

    messages: Sequence[Any] = ()
    position: Any = None
    stamps: Sequence[int] | None = None
    backlog: int | None = None
    drained: bool = False
    ended: bool = False
    blocked: bool = False
    n_in_doubt: int = 0
    clocks: Clocks | None = None


class Gap(RuletideError):
    """Raised by a source when messages were lost before it could read them.

    The run stops, unless it has `skip_gaps=True`. The runner then opens the source again at
    `position`, where None means the oldest message.

    >>> import ruletide
    >>> ruletide.Gap("offsets 10 to 19 have expired", position=20).position
    20
    """

    def __init__(self, cause: str, position: Any = None) -> None:
        super().__init__(cause)
        self.position = position


class Source(ABC):
    """The base class of sources. A subclass sets `name`, and implements `open` and `read`.

    The runner calls every method from one thread, and does all the retrying. A `RuletideError`
    stops the run. After any other exception the runner calls `close`, waits, and calls `open` with
    the latest position. The constructor should only check the address, and raise `OptionError` if
    it is wrong.

    A subclass may set these attributes:

    - `name`, `aliases`: the URL schemes of its addresses.
    - `label`: its name in logs and the key of its saved position, so stable and free of secrets.
    - `is_broker`: true makes a run keep state by default.
    - `is_destructive`: acknowledged messages can't be read again, although it gives positions.
    - `finite`: it will return a batch that has `ended`, so a drained batch is not the end.
    - `has_producer_stamps`: its stamps come from the producers' clocks, which may be wrong.
    - `problem`: a text for health checks, while only a part of the stream can be read.

    The runner sets these before `open`:

    - `has_state`: whether a later run will resume from the position.
    - `times_of(batch)`: each message's event time, for a source that merges several streams.
    - `ids_of(batch)`: each message's basket id or None, for a source that gets redeliveries.

    >>> import ruletide
    >>> class Till(ruletide.Source):
    ...     name, finite = "till", True
    ...     def open(self, position):
    ...         self.n_read = position or 0
    ...     def read(self, limit, timeout):
    ...         sales = [["tea", "jam"], ["tea"]][self.n_read : self.n_read + limit]
    ...         self.n_read += len(sales)
    ...         return ruletide.Batch(sales, position=self.n_read, ended=not sales)
    >>> runner = ruletide.Runner(Till(ruletide.Address("till://")))
    >>> runner.run()
    >>> runner.miner.stats.applied
    2
    """

    name: ClassVar[str]
    aliases: ClassVar[tuple[str, ...]] = ()
    is_broker: ClassVar[bool] = False
    is_destructive: bool = False
    finite: bool = False
    has_producer_stamps: bool = False
    problem: str | None = None

    has_state: bool = True
    times_of: Callable[[Batch], Sequence[int]]
    ids_of: Callable[[Batch], Sequence[Any]]

    def __init__(self, address: Address) -> None:
        self.address = address
        self.label = f"{self.name} {address.path}".strip()

    @abstractmethod
    def open(self, position: Any) -> None:
        """Connect, so as to read what follows `position`. None means the oldest message.

        The runner calls this before the first `read`, and again after each failure. Raise `Gap` if
        messages after `position` are gone.
        """

    @abstractmethod
    def read(self, limit: int, timeout: float) -> Batch:
        """Return up to about `limit` messages, waiting about `timeout` seconds for the first.

        The runner calls this in a loop. Raise `Gap` if messages were lost. After any exception,
        what this call had read is not acknowledged.
        """

    def read_remaining(self) -> Batch:
        """Return the messages that were taken from the stream but not yet returned by `read`.

        The runner calls this once, at a stop, and does not retry it. Only a source that can't
        replay its messages needs it.
        """
        return Batch()

    def acknowledge(self) -> Any:
        """Confirm all that was read, and return the new position if that changes it.

        The runner calls this after a checkpoint. It handles a failure as it does one of `read`.
        """
        return None

    def close(self) -> None:  # noqa: B027
        """Release whatever `open` acquired, even if `open` failed half way.

        The runner calls this after a failure, during a long pause, and at the end. It ignores any
        exception.
        """

    def is_fed_by(self, sink: Sink) -> bool:
        """Return whether this source reads what `sink` writes. The runner refuses such a sink."""
        return sink.label == self.label

    def dump_position(self, position: Any) -> Mapping[str, Any]:
        """Return a position as the runner saves it: keyed by the label of each stream in it."""
        return {self.label: position}

    def load_position(self, positions: Mapping[str, Any]) -> Any:
        """Return this source's position, given saved entries from `dump_position`.

        `positions` may hold other sources' entries too. The result is None if it has none of this
        source's.
        """
        return positions.get(self.label)

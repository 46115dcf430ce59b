"""Where a running stream's snapshots go."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from typing import ClassVar

import msgspec

from ruletide.protocols.address import Address


class Delivery(msgspec.Struct, frozen=True):
    """One snapshot. If it is sent again, it has the same `sequence`, `group` and `body`."""

    sequence: int
    group: str | None
    body: bytes  #: one line of JSON, with no newline


def sequence_in(start: bytes) -> int | None:
    """The sequence of the body that starts with these bytes."""
    found = re.match(rb'\{"sequence":(\d+)[,}]', start)
    return int(found[1]) if found else None


class Sink(ABC):
    """The runner calls these from a thread of the sink's own, and does all the retrying.

    A `RuletideError` stops the run. After any other exception it calls `close`, waits, calls
    `open`, and sends that snapshot again. The constructor only checks the address.
    """

    name: ClassVar[str]  #: the scheme of its addresses
    aliases: ClassVar[tuple[str, ...]] = ()
    changes_only: bool = False  #: it is sent the changes, without the rules and itemsets

    def __init__(self, address: Address) -> None:
        self.address = address
        #: Names it in logs and files its progress in the state, so it is stable and no secret.
        self.label = f"{self.name} {address.host}{address.path}".strip()

    def open(self) -> bytes | None:
        """Connect. A sink that returns the last body that it holds is never sent one twice."""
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

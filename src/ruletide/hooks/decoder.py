"""The contract of a decoder, which turns a stream's bytes into JSON or plain records."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

from ruletide.hooks.address import Address


class Decoder(ABC):
    """The base class of message decoders. A subclass sets `name`, and implements `decode`.

    `name` and `aliases` are the schemes of its addresses, and a bare name is an address too. The
    constructor should only check the address, and raise `OptionError` if it is wrong.

    >>> import ruletide
    >>> class Plus(ruletide.Decoder):
    ...     name = "plus"
    ...     def decode(self, messages):
    ...         return [each.decode("latin-1").split("+") for each in messages]
    >>> Plus(ruletide.Address("plus")).decode([b"tea+jam"])
    [['tea', 'jam']]
    """

    name: ClassVar[str]
    aliases: ClassVar[tuple[str, ...]] = ()

    def __init__(self, address: Address) -> None:
        self.address = address

    @abstractmethod
    def decode(self, messages: Sequence[bytes]) -> Sequence[Any]:
        """Return for each message JSON in bytes, a dict, a list of items, or an exception.

        An exception that is returned rejects its message as malformed. Raise an `OSError`, such as
        `ConnectionError`, if a service that is needed is down: the runner waits and tries again.
        Anything else that is raised stops the run. A message may be decoded more than once.
        """

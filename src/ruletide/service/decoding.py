"""Makes the decoder that a run was given, and passes a batch's bytes through it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from ruletide.hooks.address import Address
from ruletide.hooks.registry import Registry, find_registration
from ruletide.hooks.source import MAX_MESSAGE_BYTES, Batch
from ruletide.model.baskets import Baskets
from ruletide.model.errors import PluginError, RuletideError


class BatchDecoder:
    """Decodes batches with the decoder at an address. No error of its own shows a secret.

    Raises `OptionError` if no plugin has that decoder, or if the address is wrong.
    """

    def __init__(self, written: str, registry: Registry) -> None:
        self._address = address = Address(written)
        # Only the name, since the rest of a mistyped address may hold a password.
        name = address.scheme or re.split(r"[:/@?]", address.path)[0]
        found = find_registration(registry.decoders, "decoder", name)
        with found.wrap_unexpected_errors("decoder"):
            self._decoder = found.obj(address)
        self._description = f"the decoder {name!r} of the plugin {found.plugin!r}"

    def decode(self, batch: Batch) -> Batch:
        """Return a batch with its bytes decoded. Other messages stay as they are.

        Raises `ConnectionError` if a retry may help, and otherwise a `RuletideError`.
        """
        messages = batch.messages
        if isinstance(messages, Baskets):  # a table's rows, which are slow to go through
            return batch
        if set(map(type, messages)) == {bytes}:
            decoded = self._decode_all(messages)
            return batch if decoded is messages else replace(batch, messages=decoded)
        if not (encoded := [each for each in messages if isinstance(each, bytes)]):
            return batch
        results = iter(self._decode_all(encoded))
        merged = [next(results) if isinstance(each, bytes) else each for each in messages]
        return replace(batch, messages=merged)

    def _decode_all(self, messages: Sequence[bytes]) -> Sequence[Any]:
        try:
            decoded = self._decoder.decode(messages)
            if decoded is messages:
                return messages
            if len(decoded := list(decoded)) != len(messages):
                raise ValueError(f"it gave {len(decoded)} results for {len(messages)} messages")
        except RuletideError as error:
            raise RuletideError(self._address.scrub(f"{self._description}: {error}")) from None
        except Exception as error:
            cause = self._address.scrub(f"{type(error).__name__}: {error}")
            error_type = ConnectionError if isinstance(error, OSError) else PluginError
            raise error_type(f"{self._description} failed: {cause}") from None
        return list(map(self._checked, messages, decoded))

    def _checked(self, message: bytes, decoded: Any) -> Any:
        if len(message) > MAX_MESSAGE_BYTES:  # its source may have cut it short
            return message  # to be rejected as oversized
        if isinstance(decoded, Exception):
            return ValueError(self._address.scrub(str(decoded) or repr(decoded)))
        return decoded

"""The built-in decoder."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from operator import itemgetter

from ruletide.hooks.decoder import Decoder
from ruletide.hooks.registry import hookimpl

#: Schema Registry's prefix: a zero and a schema's id, or a one and a schema's GUID.
_PREFIX = re.compile(rb"\x00.{4}|\x01.{16}", re.DOTALL)
_JSON_START = re.compile(rb"\s*(\xef\xbb\xbf)?\s*[\[{]")
#: JSON has no control characters but white space.
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_AVRO_ADVICE = "For Avro, install the plugin ruletide-avro, and give its address as the decoder"


class JsonDecoder(Decoder):
    """`json`: JSON, plain or behind Schema Registry's prefix."""

    name = "json"

    def decode(self, messages: Sequence[bytes]) -> Sequence[bytes | ValueError]:
        # A batch that is all of one usual kind takes no Python for each message.
        with suppress(IndexError):  # an empty message
            if _all_start_with(b"{[", messages):
                return messages
            bodies = list(map(itemgetter(slice(5, None)), messages))
            if _all_start_with(b"\0", messages) and _all_start_with(b"{[", bodies):
                return bodies
        return list(map(_json_in, messages))


def _all_start_with(allowed: bytes, messages: Sequence[bytes]) -> bool:
    return not bytes(map(itemgetter(0), messages)).translate(None, allowed)


def _json_in(message: bytes) -> bytes | ValueError:
    prefix = _PREFIX.match(message)
    body = message[prefix.end() :] if prefix else message
    if not _CONTROL.search(body, 0, 64) and (not prefix or _JSON_START.match(body)):
        return body
    where = " behind Schema Registry's prefix" if prefix else ""
    return ValueError(f"it is binary{where}, and not JSON in UTF-8. {_AVRO_ADVICE}")


@hookimpl
def ruletide_decoders() -> list[type[Decoder]]:
    return [JsonDecoder]

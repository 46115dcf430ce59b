"""The built-in decoder."""

from __future__ import annotations

import re
from collections.abc import Sequence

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
        # Whether all start with `[` or `{`, or a byte between, with no Python for each message.
        if min(messages, default=b"[") >= b"[" and max(messages, default=b"{") < b"|":
            return messages
        return list(map(_json_in, messages))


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

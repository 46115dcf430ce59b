"""A ruletide decoder for Avro with Schema Registry, on confluent-kafka's deserializer."""

from __future__ import annotations

import re
import weakref
from collections.abc import Sequence
from typing import Any
from uuid import UUID

import ruletide

#: A zero and a schema's id, or a one and a schema's GUID.
_PREFIX = re.compile(rb"\x00.{4}|\x01.{16}", re.DOTALL)
_SCHEMA_NOT_FOUND = 40403
_TRANSIENT_STATUSES = {408, 429, *range(500, 600)}
#: The runner does the retrying, and can be stopped between its tries.
_DEFAULTS = {"max.retries": 0, "timeout": 10}
_NUMERIC_OPTION = re.compile(r"timeout|cache\..*|.*retries.*")


class AvroDecoder(ruletide.Decoder):
    """`avro://REGISTRY:8081`, or `avro+https://`: Avro, with its schemas from Schema Registry."""

    name, aliases = "avro", ("avro+http", "avro+https")

    def __init__(self, address: ruletide.Address) -> None:
        # These are slow to import, and every miner loads this module.
        from confluent_kafka.schema_registry import SchemaRegistryClient
        from confluent_kafka.schema_registry.avro import AvroDeserializer

        super().__init__(address)
        if not address.host:
            raise ruletide.OptionError("the decoder avro needs its registry, as avro://HOST:8081")
        try:
            self._client = SchemaRegistryClient(_client_settings(address))
        except (OSError, TypeError, ValueError) as error:
            raise ruletide.OptionError(address.scrub(f"the decoder avro: {error}")) from None
        weakref.finalize(self, self._client.__exit__, None, None, None)
        self._deserialize = AvroDeserializer(self._client)
        self._known_prefixes: set[bytes] = set()

    def decode(self, messages: Sequence[bytes]) -> list[Any]:
        # A missing schema is asked for once in a batch, and again in the next, as it may be new.
        faults = {b"": ValueError("it lacks Schema Registry's prefix, so its schema is unknown")}
        decoded = []
        for message in messages:
            prefix = match[0] if (match := _PREFIX.match(message)) else b""
            is_new = prefix not in self._known_prefixes and prefix not in faults
            if is_new and (fault := self._load_schema(prefix)):
                faults[prefix] = fault
            decoded.append(faults.get(prefix) or self._record(message))
        return decoded

    def _record(self, message: bytes) -> Any:
        try:
            return self._deserialize(message)
        except Exception as error:  # fastavro has many, and by now the registry is not needed
            return ValueError(f"it is not Avro of its schema ({type(error).__name__}: {error})")

    def _load_schema(self, prefix: bytes) -> ValueError | None:
        """Have the client cache a schema. Return why its messages can't be read, if they can't."""
        from confluent_kafka.schema_registry.error import SchemaRegistryError

        id = UUID(bytes=prefix[1:]) if prefix[0] else int.from_bytes(prefix[1:])
        try:
            schema = self._fetch(id)
        except SchemaRegistryError as error:
            if error.error_code == _SCHEMA_NOT_FOUND:
                return ValueError(f"the registry has no schema {id}")
            if error.http_status_code in _TRANSIENT_STATUSES:
                raise ConnectionError(f"the registry {self.address.host}: {error}") from None
            refused = "the login" if error.http_status_code in (401, 403) else "the request"
            problem = f"the registry {self.address.host} refused {refused}: {error}"
            raise ruletide.InputError(problem) from None
        except Exception as error:  # the HTTP library depends on the client's version
            problem = f"the registry {self.address.host} can't be reached: {error!r}"
            is_lasting = "CERTIFICATE_VERIFY_FAILED" in problem
            raise (ruletide.InputError if is_lasting else ConnectionError)(problem) from None
        if schema.schema_type not in (None, "AVRO"):
            return ValueError(f"its schema {id} is {schema.schema_type}, and not Avro")
        self._known_prefixes.add(prefix)
        return None

    def _fetch(self, id: int | UUID) -> Any:
        """Return a schema, once it and all those that it refers to are in the client's cache."""
        client = self._client
        schema = (
            client.get_schema(id) if isinstance(id, int) else client.get_schema_by_guid(str(id))
        )
        references: list[Any] = list(schema.references or ())
        seen = set()
        while references:
            reference = references.pop()
            if (key := (reference.subject, reference.version)) not in seen:
                seen.add(key)
                references += client.get_version(*key, True).schema.references or ()
        return schema


def _client_settings(address: ruletide.Address) -> dict[str, Any]:
    """Return the settings of a `SchemaRegistryClient`. The address's options are among them."""
    scheme = "https" if address.scheme.endswith("https") else "http"
    urls = ",".join(f"{scheme}://{host}{address.path}" for host in address.host.split(","))
    settings: dict[str, Any] = {**_DEFAULTS, "url": urls}
    for name, value in address.options.items():
        settings[name] = float(value) if _NUMERIC_OPTION.fullmatch(name) else value
    if address.user:
        settings["basic.auth.user.info"] = f"{address.user}:{address.password}"
    address.secrets.add(address.options.get("basic.auth.user.info", ""))
    return settings


@ruletide.hookimpl
def ruletide_decoders() -> list[type[ruletide.Decoder]]:
    return [AvroDecoder]

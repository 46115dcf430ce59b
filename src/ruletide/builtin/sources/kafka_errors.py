"""The errors of a Kafka client, and which no retry can cure, for the source and the sink."""

from __future__ import annotations

from typing import Any

_REFUSALS = (
    *("TOPIC_AUTHORIZATION_FAILED", "CLUSTER_AUTHORIZATION_FAILED"),
    *("TOPIC_EXCEPTION", "UNSUPPORTED_COMPRESSION_TYPE"),
)
#: These come to `error_cb`, and say why a call then times out.
CONNECTION_ERRORS = ("_TRANSPORT", "_RESOLVE", "_SSL", "_AUTHENTICATION")
#: A connection that breaks during the login has the code of a refused login, and one of these.
_BROKEN_CONNECTION = ("Local: Broker transport failure", "Local: Timed out")


def is_permanent_kafka_error(error: Any) -> bool:
    """Whether a `KafkaError` would come again until someone changes a setting."""
    if error.name() == "_AUTHENTICATION":
        return not any(cause in error.str() for cause in _BROKEN_CONNECTION)
    if error.name() == "_SSL":
        return "certificate verify failed" in error.str()
    return error.name() in _REFUSALS


def with_detail(error: Any, connection_error: str | None) -> str:
    """A `KafkaError` in words, with the latest of the `CONNECTION_ERRORS` if there was one."""
    return f"{error.str()} ({connection_error})" if connection_error else str(error.str())

"""The brokers' client libraries, which are extras, set up from an address."""

from __future__ import annotations

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from time import time_ns
from typing import Any
from urllib.parse import urlsplit

from ruletide.model.errors import OptionError
from ruletide.protocols.address import Address

#: Seconds after which a broker that has not answered counts as down.
PATIENCE = 5

_HERE = (None, "127.0.0.1", "::1")
_EXTRAS = {
    "redis": ("redis", "redis[hiredis]"),
    "kafka": ("confluent_kafka", "confluent-kafka"),
    "amqp": ("pika", "pika"),
}


def library(extra: str) -> Any:
    module, package = _EXTRAS[extra]
    try:
        return importlib.import_module(module)
    except ImportError:
        raise OptionError(f"this needs ruletide's {extra} extra: pip install '{package}'") from None


@contextmanager
def configuring(address: Address) -> Iterator[None]:
    """A client that refuses its settings will refuse them again, so that is not retried."""
    try:
        yield
    except OptionError:
        raise
    except Exception as error:
        raise OptionError(f"the address {address}: {address.scrub(str(error))}") from None


def redis_client(address: Address) -> Any:
    """Not yet connected. It never retries, which could write an entry twice."""
    redis = library("redis")
    with configuring(address):
        client = redis.Redis.from_url(
            address.url,
            protocol=2,
            retry=redis.retry.Retry(redis.backoff.NoBackoff(), 0),
            socket_timeout=PATIENCE,
            socket_connect_timeout=PATIENCE,
        )
        pool = client.connection_pool
        pool.connection_class(**pool.connection_kwargs)  # only this checks the options' names
        return client


def kafka_topic(address: Address) -> str:
    library("kafka")
    if not address.host or not address.path.strip("/"):
        raise OptionError("a Kafka address is kafka://HOST:PORT/TOPIC")
    return address.path.strip("/")


def kafka_settings(address: Address) -> dict[str, Any]:
    settings = {"bootstrap.servers": address.host, "log_level": 3}
    if address.user:
        settings |= {"sasl.username": address.user, "sasl.password": address.password}
    return settings | address.options


def share_a_server(one: Address, other: Address, usual_port: int) -> bool:
    """As far as their spelling shows."""

    def servers(address: Address) -> set[tuple[str, int]]:
        urls = [urlsplit(f"//{host}") for host in address.host.split(",")]
        return {
            ("localhost" if url.hostname in _HERE else url.hostname or "", url.port or usual_port)
            for url in urls
        }

    return not servers(one).isdisjoint(servers(other))


def producers_stamp(microseconds: int) -> int:
    """A producer's clock may be fast, but its message was sent no later than now."""
    return max(0, min(microseconds, time_ns() // 1000))

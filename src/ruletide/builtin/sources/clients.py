"""The brokers' client libraries, which are extras, set up from an address."""

from __future__ import annotations

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from ssl import SSLCertVerificationError
from time import time_ns
from typing import Any
from urllib.parse import urlsplit

from ruletide.hooks.address import Address
from ruletide.model.errors import OptionError
from ruletide.model.tuning import tuning

_HERE = (None, "127.0.0.1", "::1")
#: Replies of a Redis server that is busy or failing over, for which the client has no class.
_PASSING_REDIS_CODES = ("BUSY", "MISCONF", "NOREPLICAS", "UNBLOCKED")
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


def redis_client(address: Address, **settings: Any) -> Any:
    """Not yet connected. It never retries, which could write an entry twice.

    `settings` override the defaults here, and the address's options override both.
    """
    redis = library("redis")
    defaults = {
        "protocol": 2,
        "retry": redis.retry.Retry(redis.backoff.NoBackoff(), 0),
        "socket_timeout": tuning.broker_timeout_s,
        "socket_connect_timeout": tuning.broker_timeout_s,
    }
    address.options.pop("decode_responses", None)  # replies are read as bytes
    with configuring(address):
        client = redis.Redis.from_url(address.url, **defaults | settings)
        pool = client.connection_pool
        pool.connection_class(**pool.connection_kwargs)  # only this checks the options' names
        return client


def is_permanent_redis_error(error: BaseException) -> bool:
    """Whether the same call would fail again until someone changes a setting or a key."""
    errors = library("redis").exceptions
    if isinstance(error, errors.AuthenticationError | errors.InvalidResponse | errors.MovedError):
        return True
    if isinstance(error, errors.ConnectionError):
        return isinstance(error.__context__, SSLCertVerificationError | FileNotFoundError)
    passing = errors.AskError, errors.ClusterDownError, errors.TryAgainError
    if isinstance(error, (*passing, errors.OutOfMemoryError, errors.ReadOnlyError)):
        return False
    code = str(error).partition(" ")[0]
    return isinstance(error, errors.ResponseError) and code not in _PASSING_REDIS_CODES


@contextmanager
def stopping_on_permanent_redis_errors(label: str, address: Address) -> Iterator[None]:
    """Turn a permanent error into one that stops the run. Any other is left to be retried."""
    try:
        yield
    except Exception as error:
        if not is_permanent_redis_error(error):
            raise
        errors, cause = library("redis").exceptions, f"{type(error).__name__}: {error}"
        if isinstance(error, errors.ClusterCrossSlotError):
            cause = "on Redis Cluster, their names must share a hash tag, as in {sales}1, {sales}2"
        elif isinstance(error, errors.MovedError):
            cause = f"Redis Cluster keeps it on {error.host}:{error.port}, so give that address"
        raise OptionError(f"{label} can't be used: {address.scrub(cause)}") from None


def kafka_topic(address: Address) -> str:
    library("kafka")
    if not address.host or not address.path.strip("/"):
        raise OptionError("a Kafka address is kafka://HOST:PORT/TOPIC")
    return address.path.strip("/")


def kafka_settings(address: Address) -> dict[str, Any]:
    # At the next level it writes dozens of lines a second while a broker is down.
    settings = {"bootstrap.servers": address.host, "log_level": 2}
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

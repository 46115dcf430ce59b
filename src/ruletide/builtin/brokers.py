"""What the brokers' sources and sinks share: making clients, and classifying their errors."""

from __future__ import annotations

import importlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from ssl import SSLCertVerificationError
from time import time_ns
from typing import Any
from urllib.parse import urlsplit

from ruletide.hooks.address import Address
from ruletide.hooks.sink import Delivery
from ruletide.model.errors import OptionError
from ruletide.model.tuning import tuning

_HOST_ALIASES = dict.fromkeys([None, "127.0.0.1", "::1"], "localhost")
#: Replies of a Redis server that is busy or failing over, for which the client has no class.
_TRANSIENT_REDIS_CODES = ("BUSY", "MISCONF", "NOREPLICAS", "UNBLOCKED")
#: For each extra: the module to import, and the package to install.
_EXTRAS = {
    "redis": ("redis", "redis[hiredis]"),
    "kafka": ("confluent_kafka", "confluent-kafka"),
    "amqp": ("pika", "pika"),
}

_PERMANENT_KAFKA_ERRORS = (
    *("TOPIC_AUTHORIZATION_FAILED", "CLUSTER_AUTHORIZATION_FAILED"),
    *("TOPIC_EXCEPTION", "UNSUPPORTED_COMPRESSION_TYPE"),
)
#: A Kafka client passes these to `error_cb`. They explain why a call then times out.
KAFKA_CONNECTION_ERRORS = ("_TRANSPORT", "_RESOLVE", "_SSL", "_AUTHENTICATION")
#: A connection that breaks during the login has the code of a refused login, and one of these.
_BROKEN_KAFKA_LOGIN = ("Local: Broker transport failure", "Local: Timed out")
#: Matches RabbitMQ's own words, since pika also blames the login when a connection just breaks.
_AMQP_REFUSAL = re.compile(
    r"(?:ACCESS_REFUSED|NOT_ALLOWED) - (?:Login|access|\w+ access|vhost)[^\"]*"
)


def library(extra: str) -> Any:
    """Import an extra's client library. Raises `OptionError` if it is not installed."""
    module, package = _EXTRAS[extra]
    try:
        return importlib.import_module(module)
    except ImportError:
        raise OptionError(f"this needs ruletide's {extra} extra: pip install '{package}'") from None


@contextmanager
def configuring(address: Address) -> Iterator[None]:
    """Turn any error in the block into an `OptionError`, since bad settings stay bad."""
    try:
        yield
    except OptionError:
        raise
    except Exception as error:
        raise OptionError(f"the address {address}: {address.scrub(str(error))}") from None


def redis_client(address: Address, timeout: float | None = None) -> Any:
    """Return an unconnected Redis client that never retries, as a retry may write twice.

    The address's options override `timeout` and the other defaults here.
    """
    redis = library("redis")
    defaults = {
        "protocol": 2,
        "retry": redis.retry.Retry(redis.backoff.NoBackoff(), 0),
        "socket_timeout": timeout or tuning.broker_timeout_s,
        "socket_connect_timeout": timeout or tuning.broker_timeout_s,
    }
    address.options.pop("decode_responses", None)  # replies are read as bytes
    with configuring(address):
        client = redis.Redis.from_url(address.url, **defaults)
        pool = client.connection_pool
        pool.connection_class(**pool.connection_kwargs)  # only this checks the options' names
        return client


def _is_permanent_redis_error(error: BaseException) -> bool:
    """Return whether a call would fail again until someone changes a setting or a key."""
    errors = library("redis").exceptions
    if isinstance(error, errors.AuthenticationError | errors.InvalidResponse | errors.MovedError):
        return True
    if isinstance(error, errors.ConnectionError):
        return isinstance(error.__context__, SSLCertVerificationError | FileNotFoundError)
    transient = errors.AskError, errors.ClusterDownError, errors.TryAgainError
    if isinstance(error, (*transient, errors.OutOfMemoryError, errors.ReadOnlyError)):
        return False
    code = str(error).partition(" ")[0]
    return isinstance(error, errors.ResponseError) and code not in _TRANSIENT_REDIS_CODES


@contextmanager
def stopping_on_permanent_redis_errors(label: str, address: Address) -> Iterator[None]:
    """Turn a permanent Redis error into an `OptionError`, which stops the run."""
    try:
        yield
    except Exception as error:
        if not _is_permanent_redis_error(error):
            raise
        errors, cause = library("redis").exceptions, f"{type(error).__name__}: {error}"
        if isinstance(error, errors.ClusterCrossSlotError):
            cause = "on Redis Cluster, their names must share a hash tag, as in {sales}1, {sales}2"
        elif isinstance(error, errors.MovedError):
            cause = f"Redis Cluster keeps it on {error.host}:{error.port}, so give that address"
        raise OptionError(f"{label} can't be used: {address.scrub(cause)}") from None


def kafka_topic(address: Address) -> str:
    """Return an address's topic. Raises `OptionError` if it has none."""
    if not address.host or not address.path.strip("/"):
        raise OptionError("a Kafka address is kafka://HOST:PORT/TOPIC")
    return address.path.strip("/")


def kafka_settings(address: Address) -> dict[str, Any]:
    """Return librdkafka's settings for an address."""
    # At the next level it writes dozens of lines a second while a broker is down.
    settings = {"bootstrap.servers": address.host, "log_level": 2}
    if address.user:
        settings |= {"sasl.username": address.user, "sasl.password": address.password}
    return settings | address.options


def is_permanent_kafka_error(error: Any) -> bool:
    """Return whether a `KafkaError` would recur until someone changes a setting."""
    if error.name() == "_AUTHENTICATION":
        return not any(cause in error.str() for cause in _BROKEN_KAFKA_LOGIN)
    if error.name() == "_SSL":
        return "certificate verify failed" in error.str()
    return error.name() in _PERMANENT_KAFKA_ERRORS


def with_detail(error: Any, connection_error: str | None) -> str:
    """Return a `KafkaError`'s text, followed by the latest connection error if there is one."""
    return f"{error.str()} ({connection_error})" if connection_error else str(error.str())


@contextmanager
def stopping_on_permanent_amqp_errors(label: str, address: Address) -> Iterator[None]:
    """Turn a refused login or certificate into an `OptionError`, which stops the run."""
    try:
        yield
    except SSLCertVerificationError as error:
        raise OptionError(f"{label} can't be read: {error}. Check ssl_options.") from None
    except library("amqp").exceptions.AMQPError as error:
        refusal = _AMQP_REFUSAL.search(str(error))
        if not refusal or "limit" in refusal[0] or "is down" in refusal[0]:
            raise
        cause = address.scrub(refusal[0].partition("' (host=")[0].rstrip("\\."))
        checks = "the address's user, password and vhost, and that the user may read the queue"
        raise OptionError(f"{label} can't be read: {cause}. Check {checks}.") from None


def delivery_headers(delivery: Delivery) -> dict[str, bytes]:
    """Return the Kafka headers or Redis fields that identify a delivery."""
    group = {} if delivery.group is None else {"group": delivery.group.encode()}
    return {"sequence": b"%d" % delivery.sequence, **group}


def share_a_server(one: Address, other: Address, port: int) -> bool:
    """Return whether two addresses name a common server. `port` is the default port."""

    def servers(address: Address) -> set[tuple[str | None, int]]:
        urls = [urlsplit(f"//{host}") for host in address.host.split(",")]
        return {(_HOST_ALIASES.get(url.hostname, url.hostname), url.port or port) for url in urls}

    return not servers(one).isdisjoint(servers(other))


def capped_at_now(microseconds: int) -> int:
    """Return a producer's timestamp, capped at now, since its clock may be fast."""
    return max(0, min(microseconds, time_ns() // 1000))

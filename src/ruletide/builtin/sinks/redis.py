"""The sink on a Redis stream. After a crash it may be sent a snapshot again."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, takewhile
from typing import Any

from ruletide.builtin.sinks.marks import marks
from ruletide.builtin.sources import clients
from ruletide.hooks.address import Address
from ruletide.hooks.sink import Delivery, Refused, Sink, split_into_pieces
from ruletide.hooks.timeouts import drain_seconds

#: Seconds for which a silent Redis may hold up the start.
_NUMBERING_TIMEOUT = 1
#: The settings that bound a value, with their defaults. 0 is no bound.
_LIMITS = {"proto-max-bulk-len": 512 << 20, "client-query-buffer-limit": 1 << 30, "maxmemory": 0}
_LEAST_LIMIT = 1 << 19
_TOO_LARGE = ("invalid bulk length", "too large to be stored")


class RedisSink(Sink):
    """`redis://HOST:PORT/DB?stream=NAME`: entries with `sequence`, `data` and any `group`."""

    name = "redis"
    aliases = ("rediss",)
    may_be_shared = True

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._stream = address.take("stream")
        with clients.configuring(address):
            maxlen = int(address.take("maxlen", "0"))
        self._trimming = ["MAXLEN", str(maxlen)] if maxlen else []
        self.label = f"Redis stream {self._stream!r} at {address.host}{address.path}"
        self._client, self._redis = clients.redis_client(address), clients.library("redis")

    def last_sequence(self) -> int | None:
        timeouts = dict.fromkeys(["socket_timeout", "socket_connect_timeout"], _NUMBERING_TIMEOUT)
        client = clients.redis_client(self.address, **timeouts)
        try:
            [(_, fields)] = client.xrevrange(self._stream, count=1)
            return int(fields[b"sequence"])
        except (self._redis.RedisError, KeyError, ValueError):
            return None
        finally:
            client.connection_pool.disconnect()

    def send(self, delivery: Delivery) -> None:
        with clients.stopping_on_permanent_redis_errors(self.label, self.address):
            if delivery.size > _LEAST_LIMIT:
                self._check_size(delivery.size)
            connection = self._client.connection_pool.get_connection()
            try:
                self._add(connection, delivery)
            finally:
                self._client.connection_pool.release(connection)

    def close(self) -> None:
        self._client.connection_pool.disconnect()

    def _check_size(self, size: int) -> None:
        """Ask first, since Redis drops a client that passes a limit, often with no reply."""
        limits = dict(_LIMITS)
        with suppress(self._redis.ResponseError):  # a managed Redis has no CONFIG
            for name in _LIMITS:
                limits |= self._client.config_get(name)
        for name, limit in limits.items():
            if 0 < int(limit) < size:
                reason = f"it has {size:,} bytes, and Redis's {name} is {int(limit):,}"
                raise Refused(reason, too_large=True)

    def _add(self, connection: Any, delivery: Delivery) -> None:
        """XADD in pieces. The client would need it whole, and put one timeout on all of it."""
        # A reply before the end is a refusal, which a write to the closed socket would hide.
        pieces = takewhile(
            lambda _: not connection.can_read(), split_into_pieces(self._command(delivery))
        )
        connection.send_packed_command(pieces)
        connection.can_read(timeout=drain_seconds(delivery.size))
        try:
            connection.read_response()
        except self._redis.ResponseError as error:
            connection.disconnect()
            if any(words in str(error) for words in _TOO_LARGE):
                reason = f"it has {delivery.size:,} bytes, and Redis answered: {error}"
                raise Refused(reason, too_large=True) from None
            raise

    def _command(self, delivery: Delivery) -> Iterator[bytes]:
        words = [word.encode() for word in ("XADD", self._stream, *self._trimming, "*")]
        words += [
            *chain(*((name.encode(), mark) for name, mark in marks(delivery).items())),
            b"data",
        ]
        yield b"*%d\r\n" % (len(words) + 1)
        yield from (b"$%d\r\n%b\r\n" % (len(word), word) for word in words)
        yield b"$%d\r\n" % delivery.size
        yield from delivery.pieces()
        yield b"\r\n"

"""The sink for a Redis stream. After a crash it may be sent a snapshot again."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from typing import Any

from ruletide.builtin import brokers
from ruletide.hooks.address import Address
from ruletide.hooks.sink import Delivery, Refused, Sink, split_into_pieces
from ruletide.write_timeouts import drain_timeout_s

#: How long a silent Redis may hold up the start.
_LAST_SEQUENCE_TIMEOUT_S = 1
#: Redis's settings that limit a value's size, with their defaults. 0 is no limit.
_SIZE_LIMITS = {
    "proto-max-bulk-len": 512 << 20,
    "client-query-buffer-limit": 1 << 30,
    "maxmemory": 0,
}
_MIN_LIMIT_BYTES = 1 << 19
_TOO_LARGE_REPLIES = ("invalid bulk length", "too large to be stored")


class RedisSink(Sink):
    """`redis://HOST:PORT/DB?stream=NAME`: adds entries with `sequence`, `data` and any `group`."""

    name = "redis"
    aliases = ("rediss",)
    may_be_shared = True
    reads_snapshot = False

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._stream = address.take("stream")
        with brokers.configuring(address):
            maxlen = int(address.take("maxlen", "0"))
        self._trimming = ["MAXLEN", str(maxlen)] if maxlen else []
        self.label = f"Redis stream {self._stream!r} at {address.host}{address.path}"
        self._client, self._redis = brokers.redis_client(address), brokers.library("redis")

    def last_sequence(self) -> int | None:
        client = brokers.redis_client(self.address, _LAST_SEQUENCE_TIMEOUT_S)
        with client, suppress(self._redis.RedisError, KeyError, ValueError):
            [(_, fields)] = client.xrevrange(self._stream, count=1)
            return int(fields[b"sequence"])
        return None

    def send(self, delivery: Delivery) -> None:
        with brokers.stopping_on_permanent_redis_errors(self.label, self.address):
            if delivery.size > _MIN_LIMIT_BYTES:
                self._check_size(delivery.size)
            connection = self._client.connection_pool.get_connection()
            try:
                self._xadd(connection, delivery)
            finally:
                self._client.connection_pool.release(connection)

    def close(self) -> None:
        self._client.connection_pool.disconnect()

    def _check_size(self, size: int) -> None:
        """Raise `Refused` if `size` passes a limit. Redis would drop the client, often silently."""
        limits = dict(_SIZE_LIMITS)
        with suppress(self._redis.ResponseError):  # a managed Redis has no CONFIG
            for name in _SIZE_LIMITS:
                limits |= self._client.config_get(name)
        for name, limit in limits.items():
            if 0 < int(limit) < size:
                reason = f"it has {size:,} bytes, and Redis's {name} is {int(limit):,}"
                raise Refused(reason, too_large=True)

    def _xadd(self, connection: Any, delivery: Delivery) -> None:
        """Send XADD in pieces. The client's `xadd` needs the whole body, under one timeout."""
        # A reply before the end is a refusal, which a write to the closed socket would hide.
        pieces = split_into_pieces(self._xadd_command(delivery))
        connection.send_packed_command(takewhile(lambda _: not connection.can_read(), pieces))
        connection.can_read(timeout=drain_timeout_s(delivery.size))
        try:
            connection.read_response()
        except self._redis.ResponseError as error:
            connection.disconnect()
            if any(words in str(error) for words in _TOO_LARGE_REPLIES):
                reason = f"it has {delivery.size:,} bytes, and Redis answered: {error}"
                raise Refused(reason, too_large=True) from None
            raise

    def _xadd_command(self, delivery: Delivery) -> Iterator[bytes]:
        """Yield the command in Redis's wire protocol."""
        words = [word.encode() for word in ("XADD", self._stream, *self._trimming, "*")]
        for name, value in brokers.delivery_headers(delivery).items():
            words += name.encode(), value
        words.append(b"data")
        yield b"*%d\r\n" % (len(words) + 1)
        yield from (b"$%d\r\n%b\r\n" % (len(word), word) for word in words)
        yield b"$%d\r\n" % delivery.size
        yield from delivery.pieces()
        yield b"\r\n"

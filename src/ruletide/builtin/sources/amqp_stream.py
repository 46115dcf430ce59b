"""Reading a stream queue, whose messages have offsets and stay after they are read.

A position holds the offsets and digests of the last few messages. They are read again at each
start, which shows whether it is still the same stream.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from contextlib import closing
from time import monotonic
from typing import Any

from ruletide.builtin.sources.amqp_subscription import AmqpMessage, Subscription
from ruletide.hooks.source import Batch, Gap
from ruletide.model.tuning import tuning

#: Enough to tell two streams apart, even if they have only a few kinds of basket.
_N_REMEMBERED = 32
#: AMQP doesn't tell where a stream ends, so this many seconds of silence are taken for its end.
_SILENCE_S = 2


def recent_of(position: Any) -> list[tuple[int, bytes]]:
    """Empty unless it is a position in a stream."""
    pairs = position.get("recent", ()) if isinstance(position, dict) else ()
    return [(offset, digest) for offset, digest in pairs]


class StreamReader:
    """Its batches hold `AmqpMessage`s. The subscription is from `start_of` the position."""

    problem = None

    def __init__(
        self,
        subscription: Subscription,
        label: str,
        position: Any,
        connect: Callable[[], Subscription],
    ) -> None:
        self._subscription, self._label, self._connect = subscription, label, connect
        self._recent = deque(recent_of(position), _N_REMEMBERED)
        self._unchecked = dict(self._recent)
        self._silence = 0.0
        if position is not None and not self._recent:
            raise Gap(f"{label} is a stream, and the state doesn't say how far it was read")

    def read(self, limit: int, timeout: float) -> Batch:
        started = monotonic()
        if not (arrivals := self._subscription.take(limit, timeout)):
            self._silence += min(timeout, monotonic() - started)
            n_counted, _ = self._subscription.count()  # some seconds old
            if self._unchecked and self._silence > 2 * tuning.broker_timeout_s:
                self._check_empty()
            is_awaited = self._unchecked or (n_counted and not self._recent)
            is_drained = self._silence > (2 * tuning.broker_timeout_s if is_awaited else _SILENCE_S)
            return Batch(backlog=0 if is_drained else None, drained=is_drained)
        self._silence = 0
        self._subscription.acknowledge(arrivals[-1])  # on a stream, this only asks for more
        new = [each for each in arrivals if self._is_new(each)]
        return Batch(new, {"recent": list(self._recent)} if new else None)

    def acknowledge(self) -> None:
        return None

    def _is_new(self, delivery: AmqpMessage) -> bool:
        offset = _offset(delivery)
        last = self._recent[-1][0] if self._recent else -1
        if offset <= last:
            if self._unchecked.get(offset) != delivery.digest:
                raise Gap(f"{self._label} was made again: it has another message at {offset}")
            if offset == last:
                self._unchecked = {}
            return False
        # The offsets that other consumers store take up offsets too, so a jump may be no loss.
        if self._recent and offset > last + 1:
            self._check_retained(last)
        self._unchecked = {}
        self._recent.append((offset, delivery.digest))
        return True

    def _check_empty(self) -> None:
        """The last messages did not come. If retention left none, the next one's offset tells."""
        if (first := first_offset(self._connect)) is None:
            self._unchecked = {}
        elif first <= (last := self._recent[-1][0]):
            raise Gap(f"{self._label} was made again: it ends before offset {last}")

    def _check_retained(self, last: int) -> None:
        if (first := first_offset(self._connect)) is None:
            raise TimeoutError("the stream's first message did not come")
        if first > last + 1:
            raise Gap(f"{self._label} was read up to offset {last}, but now starts at {first}")
        if self._unchecked:  # the broker moved our offset, past messages that it has
            raise ConnectionError("the stream was truncated while we connected")


def start_of(position: Any, connect: Callable[[], Subscription]) -> int | str:
    """Where to subscribe. The broker would silently move an offset that has expired."""
    if not (recent := recent_of(position)):
        return "first"
    return max(recent[0][0], first_offset(connect) or 0)


def first_offset(connect: Callable[[], Subscription]) -> int | None:
    """None if the queue is empty, or is no stream."""
    with closing(connect()) as probe:
        arrivals = probe.take(1, tuning.broker_timeout_s) if probe.consume("first") else []
        return _offset(arrivals[0]) if arrivals else None


def _offset(delivery: AmqpMessage) -> int:
    return int(delivery.properties.headers["x-stream-offset"])

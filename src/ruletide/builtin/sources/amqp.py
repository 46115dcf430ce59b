"""The source for a RabbitMQ queue of any type: classic, quorum or stream."""

from __future__ import annotations

import logging
from collections import Counter, deque
from collections.abc import Sequence
from time import monotonic
from typing import Any

from msgspec.structs import replace

from ruletide.builtin import brokers
from ruletide.builtin.sources.amqp_acknowledgements import Acknowledgements
from ruletide.builtin.sources.amqp_subscription import AmqpMessage, Subscription
from ruletide.hooks.address import Address
from ruletide.hooks.source import Batch, Gap, Source
from ruletide.model.tuning import tuning

#: With these arguments, a queue drops messages and leaves no sign of it.
_SILENT_LIMITS = ("x-message-ttl", "x-max-length-bytes")

#: In a backlog, this many messages are held back, so that the position can say what comes next.
_LOOKAHEAD_MESSAGES = 32
#: A loss shows in health for this long, since its cause may pass in a moment.
_PROBLEM_SHOWN_S = 60

#: Enough to tell two streams apart, even if they have only a few kinds of basket.
_N_RECENT_MESSAGES = 32
#: AMQP doesn't tell where a stream ends, so this much silence is taken for its end.
_END_OF_STREAM_SILENCE_S = 2


class AmqpSource(Source):
    """`amqp://USER:PASSWORD@HOST:PORT/VHOST?queue=NAME`: reads a RabbitMQ queue."""

    name = "amqp"
    aliases = ("amqps",)
    is_broker = True

    _reader: _QueueReader | _StreamReader

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._queue, pika = address.take("queue"), brokers.library("amqp")
        self.label = f"RabbitMQ queue {self._queue!r}"
        with brokers.configuring(address):
            self._parameters = pika.URLParameters(address.url)
        self._subscription: Subscription | None = None
        self._arguments: dict[str, Any] | None = None

    def open(self, position: Any) -> None:
        recent = position.get("recent", ()) if isinstance(position, dict) else ()
        with brokers.stopping_on_permanent_amqp_errors(self.label, self.address):
            subscription = Subscription(self._parameters, self._queue, self.label)
            self._subscription = subscription
            # The broker would silently move an offset that has expired.
            start = max(recent[0][0], subscription.first_offset() or 0) if recent else "first"
            if subscription.consume(start):
                if position is not None and not recent:
                    cause = "is a stream, and the state doesn't say how far it was read"
                    raise Gap(f"{self.label} {cause}")
                self._reader = _StreamReader(subscription, recent)
            elif recent:
                raise Gap(f"{self.label} was made again, and is no longer a stream")
            else:
                self.is_destructive, arguments = True, self._learn_arguments(subscription)
                self._reader = _QueueReader(subscription, arguments, position, self)

    def read(self, limit: int, timeout: float) -> Batch:
        batch = self._reader.read(limit, timeout)
        self.problem = self._reader.problem
        stamps = [self._stamp(each.properties) for each in batch.messages]
        return replace(batch, messages=[each.body for each in batch.messages], stamps=stamps)

    def acknowledge(self) -> Any:
        return self._reader.acknowledge()

    def close(self) -> None:
        self.problem = None
        if self._subscription:
            self._subscription.close()
            self._subscription = None

    def _learn_arguments(self, subscription: Subscription) -> dict[str, Any]:
        """Return the queue's arguments. They are found only once, as the broker logs each probe."""
        if self._arguments is None:
            self._arguments = subscription.arguments()
            for name in self._arguments.keys() & _SILENT_LIMITS:
                risk = "what it drops for that can't be noticed; a stream queue's can"
                logging.getLogger("ruletide").warning("%s has %s, and %s", self.label, name, risk)
        return self._arguments

    def _stamp(self, properties: Any) -> int:
        """Return a message's stamp: the broker's, if it adds one, or else the producer's."""
        milliseconds = (properties.headers or {}).get("timestamp_in_ms")
        if not isinstance(milliseconds, int):
            milliseconds = (properties.timestamp or 0) * 1000
            self.has_producer_stamps |= milliseconds > 0
        return brokers.capped_at_now(milliseconds * 1000)


class _QueueReader:
    """Reads a classic or quorum queue, which redelivers whatever was not acknowledged.

    A position holds the digests of the messages that were applied but perhaps not acknowledged, and
    of a few that followed them. One acknowledgement covers all of the former, and a queue keeps its
    order. So after a crash the queue starts with one list or the other, which shows whether the
    acknowledgement arrived.

    Its batches hold `AmqpMessage`s.
    """

    def __init__(
        self, subscription: Subscription, arguments: dict[str, Any], position: Any, source: Source
    ) -> None:
        self._subscription, self._label, self._source = subscription, subscription.label, source
        saved = position if isinstance(position, dict) else {"applied": position or []}  # format 1
        old, new = saved.get("home", subscription.location), subscription.location
        if old != new:
            raise Gap(f"{self._label} was last read on {old}, and this is another, on {new}")
        self._saved_applied: list[bytes] = saved["applied"]
        self._saved_next: list[bytes] = saved.get("next", [])
        expected = self._saved_applied[:1] + self._saved_next[:1]
        self._acknowledged = Acknowledgements(
            saved.get("acknowledged", []), expected, lambda batch: source.ids_of(batch)
        )
        self._unacknowledged: list[AmqpMessage] = []
        self._pending: list[AmqpMessage] = []
        self._repeat_tags: set[int] = set()  # of redeliveries that were already applied
        self._allows_standby = arguments.get("x-single-active-consumer", False)
        is_dropping = arguments.get("x-overflow", "drop-head") == "drop-head"
        self._max_length = arguments.get("x-max-length") if is_dropping else None
        self._n_taken = self._n_expected = 0
        self._last_arrival = monotonic()
        self.problem: str | None = None
        self._problem_until = 0.0

        # A dead connection counts as a consumer until the broker has taken back its messages.
        n_consumers = self._poll_queue()
        if self._is_full and position is not None and not saved.get("skips_gap"):
            raise Gap(self._overflow_problem, saved | {"skips_gap": True})
        if not n_consumers:
            # A queue with a single active consumer refuses `exclusive`. A quorum queue ignores it.
            is_consuming = subscription.consume(exclusive=True) or subscription.consume()
            n_consumers = subscription.count()[1] - is_consuming
        if n_consumers > 0:
            raise ConnectionError(
                "it has another consumer, or the broker has yet to notice that an earlier "
                "connection died; nothing is read until that has gone"
            )

    def read(self, limit: int, timeout: float) -> Batch:
        if not self._n_ready and not self._subscription.n_arrived:
            self._poll_queue()
        messages = self._subscription.take(tuning.amqp_prefetch, 0 if self._n_ready else timeout)
        self._pending += messages
        self._n_taken += len(messages)
        if messages:
            self._last_arrival = monotonic()
        elif monotonic() > self._last_arrival + tuning.broker_timeout_s and not self._n_waiting:
            self._n_expected = 0  # counted messages that never came have expired or been purged
        has_more = self._n_taken < self._n_expected
        is_full = len(self._unacknowledged) + len(self._pending) >= tuning.amqp_prefetch

        n_in_doubt, has_moved = 0, False
        if self._saved_applied and (is_full or not has_more or self._is_past_redeliveries):
            n_in_doubt, has_moved = self._find_repeats(), True
        n_given = min(limit, self._n_ready)
        if self._repeat_tags:  # all at once, so that no position leaves one out
            first_tag = self._pending[0].method.delivery_tag
            n_given = max(n_given, max(self._repeat_tags) - first_tag + 1)
        given, self._pending = self._pending[:n_given], self._pending[n_given:]
        self._unacknowledged += given
        n_in_doubt += self._acknowledged.count_in_doubt(given)
        new = [each for each in given if each.method.delivery_tag not in self._repeat_tags]
        self._repeat_tags = set()
        backlog = len(self._pending) + max(0, self._n_expected - self._n_taken)
        return Batch(
            new,
            self._position() if given or has_moved else None,
            backlog=backlog,
            drained=not (messages or given or backlog),
            blocked=is_full and not self._n_ready,
            n_in_doubt=n_in_doubt,
        )

    def acknowledge(self) -> Any:
        if not self._unacknowledged:
            return None
        if self._max_length is not None:
            self._poll_queue()  # a queue that overflowed stays full until this acknowledgement
        self._subscription.acknowledge(self._unacknowledged[-1])
        self._subscription.count()  # its answer shows that the queue has the acknowledgement
        self._acknowledged.digests.extend(each.digest for each in self._unacknowledged)
        self._unacknowledged = []
        self._poll_queue()
        return self._position()

    @property
    def _n_ready(self) -> int:
        """The number of pending messages that `read` may return now."""
        if self._saved_applied:
            return 0
        n_held_back = _LOOKAHEAD_MESSAGES if self._n_taken < self._n_expected else 0
        return max(0, len(self._pending) - n_held_back)

    @property
    def _is_past_redeliveries(self) -> bool:
        """Whether a new message has come in order, so that no more redeliveries will."""
        last = self._pending[-1] if self._pending else None
        return last is not None and not last.method.redelivered and not last.properties.priority

    @property
    def _is_full(self) -> bool:
        return self._max_length is not None and self._n_waiting >= self._max_length

    @property
    def _overflow_problem(self) -> str:
        cause = f"{self._label} is full at its x-max-length of {self._max_length:,}"
        return f"{cause}, so it has probably dropped messages unread"

    def _poll_queue(self) -> int:
        """Update the backlog and `problem` from the broker, and return the number of consumers."""
        n_delivered = self._n_taken + self._subscription.n_arrived
        self._n_waiting, n_consumers = self._subscription.count()
        self._n_expected = max(self._n_expected, n_delivered + self._n_waiting)
        if self._is_full:
            self._report(self._overflow_problem)
        if n_consumers > 1 and not self._allows_standby:
            self._report(f"{self._label} has another consumer, and what that takes is not counted")
        if monotonic() > self._problem_until:
            self.problem = None
        return n_consumers

    def _report(self, problem: str) -> None:
        self.problem, self._problem_until = problem, monotonic() + _PROBLEM_SHOWN_S

    def _position(self) -> dict[str, Any]:
        return {
            "home": self._subscription.location,
            "applied": [each.digest for each in self._unacknowledged],
            "acknowledged": list(self._acknowledged.digests),
            "next": [each.digest for each in self._pending[:_LOOKAHEAD_MESSAGES]],
        }

    def _find_repeats(self) -> int:
        """Note the redeliveries that were surely applied, and return how many more may be."""
        applied, following, self._saved_applied = self._saved_applied, self._saved_next, []
        redelivered = [each for each in self._pending if each.method.redelivered]
        digests = [each.digest for each in redelivered]
        is_ordered = not any(each.properties.priority for each in self._pending)
        may_be_unacknowledged = digests[: len(applied)] == applied
        may_be_acknowledged = digests[: len(following)] == following
        was_acknowledged = is_ordered and may_be_acknowledged and not may_be_unacknowledged
        if was_acknowledged and following:
            return 0

        remaining, suspects = Counter(applied), []
        for each in redelivered:
            if remaining[each.digest]:
                remaining[each.digest] -= 1
                suspects.append(each)
        ids = self._source.ids_of(Batch([each.body for each in suspects]))
        identified = {
            each.method.delivery_tag
            for id, each in zip(ids, suspects, strict=True)
            if id is not None or each.properties.message_id
        }
        if is_ordered and may_be_unacknowledged and (identified or not may_be_acknowledged):
            self._repeat_tags = {each.method.delivery_tag for each in suspects}
            return 0
        self._repeat_tags = identified
        return 0 if was_acknowledged else len(suspects) - len(identified)


class _StreamReader:
    """Reads a stream queue, whose messages have offsets and stay after they are read.

    A position holds the offsets and digests of the last few messages. They are read again at each
    start, which shows whether it is still the same stream.

    Its batches hold `AmqpMessage`s. `recent` is the position's list of offsets and digests.
    """

    problem = None

    def __init__(self, subscription: Subscription, recent: Sequence[Sequence[Any]]) -> None:
        self._subscription, self._label = subscription, subscription.label
        self._recent = deque(((offset, digest) for offset, digest in recent), _N_RECENT_MESSAGES)
        self._unchecked = dict(self._recent)
        self._silence_s = 0.0

    def read(self, limit: int, timeout: float) -> Batch:
        started = monotonic()
        if not (messages := self._subscription.take(limit, timeout)):
            self._silence_s += min(timeout, monotonic() - started)
            n_counted, _ = self._subscription.count()  # the count is some seconds old
            if self._unchecked and self._silence_s > 2 * tuning.broker_timeout_s:
                self._check_empty()
            is_awaited = self._unchecked or (n_counted and not self._recent)
            limit_s = 2 * tuning.broker_timeout_s if is_awaited else _END_OF_STREAM_SILENCE_S
            is_drained = self._silence_s > limit_s
            return Batch(backlog=0 if is_drained else None, drained=is_drained)
        self._silence_s = 0
        self._subscription.acknowledge(messages[-1])  # on a stream, this only asks for more
        new = [each for each in messages if self._is_new(each)]
        return Batch(new, {"recent": list(self._recent)} if new else None)

    def acknowledge(self) -> None:
        """Do nothing, since a stream keeps its messages."""

    def _is_new(self, message: AmqpMessage) -> bool:
        """Return whether a message is unread, and remember it. Raises `Gap` if it shows a loss."""
        offset = message.offset
        last = self._recent[-1][0] if self._recent else -1
        if offset <= last:
            if self._unchecked.get(offset) != message.digest:
                raise Gap(f"{self._label} was made again: it has another message at {offset}")
            if offset == last:
                self._unchecked = {}
            return False
        # The offsets that other consumers store take up offsets too, so a jump may be no loss.
        if self._recent and offset > last + 1:
            self._check_retained(last)
        self._unchecked = {}
        self._recent.append((offset, message.digest))
        return True

    def _check_empty(self) -> None:
        """Raise `Gap` if the recent messages never came because the stream was recreated.

        If retention has emptied the stream, the next message's offset will show any loss.
        """
        if (first := self._subscription.first_offset()) is None:
            self._unchecked = {}
        elif first <= (last := self._recent[-1][0]):
            raise Gap(f"{self._label} was made again: it ends before offset {last}")

    def _check_retained(self, last: int) -> None:
        """Raise `Gap` if retention has removed unread messages after the offset `last`."""
        if (first := self._subscription.first_offset()) is None:
            raise TimeoutError("the stream's first message did not come")
        if first > last + 1:
            raise Gap(f"{self._label} was read up to offset {last}, but now starts at {first}")
        if self._unchecked:  # the broker moved our offset, past messages that it has
            raise ConnectionError("the stream was truncated while we connected")

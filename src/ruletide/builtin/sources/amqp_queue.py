"""Reading a classic or quorum queue, which sends again whatever was not acknowledged.

A position holds the digests of the messages that were applied but perhaps not acknowledged, and of
a few that followed them. One acknowledgement covers all of the former, and a queue keeps its
order. So after a crash it begins with the one run or the other, and that tells which happened.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from time import monotonic
from typing import Any

from ruletide.builtin.sources.amqp_subscription import AmqpMessage, Subscription
from ruletide.hooks.source import Batch, Gap
from ruletide.model.tuning import tuning

#: In a backlog, this many deliveries are kept back, for the position to say what comes next.
_LOOKAHEAD = 32
#: A loss shows in health for this long, since its cause may pass in a moment.
_PROBLEM_SHOWN_S = 60


class QueueReader:
    """Its batches hold `AmqpMessage`s. `have_ids` says which deliveries have an id of any kind."""

    def __init__(
        self,
        subscription: Subscription,
        label: str,
        arguments: dict[str, Any],
        position: Any,
        have_ids: Callable[[list[AmqpMessage]], list[bool]],
    ) -> None:
        self._subscription, self._label, self._have_ids = subscription, label, have_ids
        saved = position if isinstance(position, dict) else {"applied": position or []}  # format 1
        if (home := saved.get("home", subscription.home)) != subscription.home:
            raise Gap(
                f"{label} was last read on {home}, and this is another, on {subscription.home}"
            )
        self._expected: list[bytes] = saved["applied"]
        self._expected_next: list[bytes] = saved.get("next", [])
        self._unacknowledged: list[AmqpMessage] = []
        self._pending: list[AmqpMessage] = []
        self._repeats: set[int] = set()  # the tags of those that were applied before
        self._allows_standby = arguments.get("x-single-active-consumer", False)
        is_dropping = arguments.get("x-overflow", "drop-head") == "drop-head"
        self._max_length = arguments.get("x-max-length") if is_dropping else None
        self._n_taken = self._n_due = 0
        self._last_arrival = monotonic()
        self.problem: str | None = None
        self._problem_until = 0.0

        # A dead connection counts as a consumer until the broker has taken back its messages.
        n_consumers = self._count()
        if self._is_full and position is not None and not saved.get("skips_gap"):
            raise Gap(self._overflow, saved | {"skips_gap": True})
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
            self._count()
        arrivals = self._subscription.take(tuning.amqp_prefetch, 0 if self._n_ready else timeout)
        self._pending += arrivals
        self._n_taken += len(arrivals)
        if arrivals:
            self._last_arrival = monotonic()
        elif monotonic() > self._last_arrival + tuning.broker_timeout_s and not self._n_waiting:
            self._n_due = 0  # those that were counted, and never came, expired or were purged
        has_more = self._n_taken < self._n_due
        is_full = len(self._unacknowledged) + len(self._pending) >= tuning.amqp_prefetch

        n_in_doubt, is_moved = 0, False
        if self._expected and (is_full or not has_more or self._is_past_redeliveries):
            n_in_doubt, is_moved = self._find_repeats(), True
        n_given = min(limit, self._n_ready)
        if self._repeats:  # all at once, so that no position leaves one out
            n_given = max(n_given, max(self._repeats) - self._pending[0].method.delivery_tag + 1)
        given, self._pending = self._pending[:n_given], self._pending[n_given:]
        self._unacknowledged += given
        new = [each for each in given if each.method.delivery_tag not in self._repeats]
        self._repeats = set()
        backlog = len(self._pending) + max(0, self._n_due - self._n_taken)
        return Batch(
            new,
            self._position() if given or is_moved else None,
            backlog=backlog,
            drained=not (arrivals or given or backlog),
            blocked=is_full and not self._n_ready,
            n_in_doubt=n_in_doubt,
        )

    def acknowledge(self) -> Any:
        if not self._unacknowledged:
            return None
        if self._max_length is not None:
            self._count()  # a queue that overflowed stays full until this acknowledgement
        self._subscription.acknowledge(self._unacknowledged[-1])
        self._subscription.count()  # its answer shows that the queue has the acknowledgement
        self._unacknowledged = []
        self._count()
        return self._position()

    @property
    def _n_ready(self) -> int:
        """How many of the pending deliveries may be given now."""
        if self._expected:
            return 0
        return max(0, len(self._pending) - (_LOOKAHEAD if self._n_taken < self._n_due else 0))

    @property
    def _is_past_redeliveries(self) -> bool:
        last = self._pending[-1] if self._pending else None
        return last is not None and not last.method.redelivered and not last.properties.priority

    @property
    def _is_full(self) -> bool:
        return self._max_length is not None and self._n_waiting >= self._max_length

    @property
    def _overflow(self) -> str:
        return (
            f"{self._label} is full at its x-max-length of {self._max_length:,}, so it has "
            "probably dropped messages unread"
        )

    def _count(self) -> int:
        """Learn the backlog, and what is wrong with the queue. Returns its number of consumers."""
        n_delivered = self._n_taken + self._subscription.n_arrived
        self._n_waiting, n_consumers = self._subscription.count()
        self._n_due = max(self._n_due, n_delivered + self._n_waiting)
        if self._is_full:
            self._report(self._overflow)
        if n_consumers > 1 and not self._allows_standby:
            self._report(f"{self._label} has another consumer, and what that takes is not counted")
        if monotonic() > self._problem_until:
            self.problem = None
        return n_consumers

    def _report(self, problem: str) -> None:
        self.problem, self._problem_until = problem, monotonic() + _PROBLEM_SHOWN_S

    def _position(self) -> dict[str, Any]:
        return {
            "home": self._subscription.home,
            "applied": [each.digest for each in self._unacknowledged],
            "next": [each.digest for each in self._pending[:_LOOKAHEAD]],
        }

    def _find_repeats(self) -> int:
        """Note which deliveries were surely applied before. Returns how many more may have been."""
        applied, following, self._expected = self._expected, self._expected_next, []
        again = [each for each in self._pending if each.method.redelivered]
        digests = [each.digest for each in again]
        is_ordered = not any(each.properties.priority for each in self._pending)
        may_be_unacknowledged = digests[: len(applied)] == applied
        may_be_acknowledged = digests[: len(following)] == following
        if is_ordered and following and may_be_acknowledged and not may_be_unacknowledged:
            return 0

        remaining, suspects = Counter(applied), []
        for each in again:
            if remaining[each.digest]:
                remaining[each.digest] -= 1
                suspects.append(each)
        have_ids = self._have_ids(suspects)
        if is_ordered and may_be_unacknowledged and (any(have_ids) or not may_be_acknowledged):
            self._repeats = {each.method.delivery_tag for each in suspects}
            return 0
        pairs = zip(suspects, have_ids, strict=True)
        self._repeats = {each.method.delivery_tag for each, has_id in pairs if has_id}
        if is_ordered and may_be_acknowledged and not may_be_unacknowledged:
            return 0
        return len(suspects) - len(self._repeats)

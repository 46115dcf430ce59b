"""The baskets that were voided, so that a producer's retry of a sale can't bring it back."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from itertools import islice

import msgspec

from ruletide.model.event import BasketId, Item, Op
from ruletide.windows.times import NEVER

#: Under a landmark none expires, so only this many of the latest are kept.
_MOST = 10_000


class BasketRecord(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """One basket as plain values. A voided one is stored in this form."""

    id: BasketId | None
    key: int
    time: int
    items: list[Item]

    def has_event(self, items: Iterable[Item], time: int, op: Op = "sale") -> bool:
        """Whether a sale or an append with its id is one that this basket was made from."""
        if op == "sale":
            return time in (self.time, NEVER) and set(items) == set(self.items)
        return time == self.time != NEVER and set(items) <= set(self.items)


class Tombstones:
    """Each lasts for as long as the window would have held its basket."""

    def __init__(self) -> None:
        self.by_id: dict[BasketId | None, BasketRecord] = {}
        self.n_added = 0
        self._queue: deque[BasketRecord] = deque()

    def __len__(self) -> int:
        return len(self._queue)

    def add(self, basket: BasketRecord) -> None:
        self.by_id[basket.id] = basket
        self._queue.append(basket)
        self.n_added += 1
        if len(self._queue) > _MOST:
            self._drop_oldest()

    def since(self, n_added: int) -> list[BasketRecord]:
        """Those that are still kept, but for the first `n_added` ever."""
        return [*islice(reversed(self._queue), self.n_added - n_added)][::-1]

    def expire(self, low: int) -> None:
        while self._queue and self._queue[0].key < low:
            self._drop_oldest()

    def _drop_oldest(self) -> None:
        oldest = self._queue.popleft()
        if self.by_id.get(oldest.id) is oldest:
            del self.by_id[oldest.id]

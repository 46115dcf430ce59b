"""Records of baskets that a window may no longer hold, by which it knows their resends."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, pairwise

import msgspec
import numpy as np

from ruletide.engine.tree.dictionary import Dictionary
from ruletide.model.arrays import Longs
from ruletide.model.event import BasketId, Item, Op
from ruletide.model.times import NEVER
from ruletide.windows.basket_columns import BasketColumns
from ruletide.windows.id_index import NewId


class BasketRecord(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """One basket as plain values. A tombstone is stored in this form."""

    id: BasketId | None
    key: int
    time: int
    items: list[Item] | None  # None if it sold nothing

    def has_event(
        self,
        items: Iterable[Item] | None,
        time: int,
        op: Op = "sale",
        ignored: tuple[str, ...] = (),
    ) -> bool:
        """Return whether a sale or an append with this basket's id was already applied to it.

        Items that start with one of `ignored` are not compared.
        """
        given, held = (
            {item for item in each or () if not (type(item) is str and item.startswith(ignored))}
            for each in (items, self.items)
        )
        if op == "sale":
            is_alike = given == held and (items is None) == (self.items is None)
            return is_alike and time in (self.time, NEVER)
        return time == self.time != NEVER and given <= held


class RecordQueue:
    """The latest `capacity` records. `by_id` has the newest of them for each id."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.by_id: dict[BasketId | None, BasketRecord] = {}
        self.n_added = 0
        self._queue: deque[BasketRecord] = deque()

    def __len__(self) -> int:
        return len(self._queue)

    def __iter__(self) -> Iterator[BasketRecord]:
        return iter(self._queue)

    def add(self, basket: BasketRecord) -> None:
        self.by_id[basket.id] = basket
        self._queue.append(basket)
        self.n_added += 1
        if len(self._queue) > self.capacity:
            self._drop_oldest()

    def since(self, n_added: int) -> list[BasketRecord]:
        """Return the records that were added after the first `n_added`, and are still kept."""
        return [*islice(reversed(self._queue), self.n_added - n_added)][::-1]

    def rekey(self, new_id: NewId) -> None:
        """Replace each record's id. They then count as newly added, and so are saved again."""
        records, self._queue, self.by_id = self._queue, deque(), {}
        for basket in records:
            if basket.id is not None and (id := new_id(basket.id)) is not None:
                self.add(msgspec.structs.replace(basket, id=id))

    def expire(self, low: int) -> None:
        while self._queue and self._queue[0].key < low:
            self._drop_oldest()

    def _drop_oldest(self) -> None:
        oldest = self._queue.popleft()
        if self.by_id.get(oldest.id) is oldest:
            del self.by_id[oldest.id]


class RecentSales(RecordQueue):
    """A stream's latest sales that have ids, so that a short count window knows their resends."""

    def __init__(self) -> None:
        super().__init__(capacity=100)

    def has(self, sale: BasketRecord, time_tags: tuple[str, ...]) -> bool:
        return sale.id in self.by_id and any(
            each.id == sale.id and each.has_event(sale.items, sale.time, "sale", time_tags)
            for each in self
        )

    def add_columns(
        self, sales: BasketColumns, ids: Sequence[BasketId | None], times: Longs, labels: Dictionary
    ) -> None:
        named = (row for row in reversed(range(len(ids))) if ids[row] is not None)
        rows = [*islice(named, self.capacity)][::-1]
        sold = sales.rows.take(np.array(rows, np.int64))
        items, ends = labels.labels(sold.values), pairwise(sold.offsets.tolist())
        for row, (start, stop) in zip(rows, ends, strict=True):
            is_counted = sales.is_counted is None or sales.is_counted[row]
            its_items = items[start:stop] if is_counted else None
            self.add(BasketRecord(ids[row], NEVER, times.item(row), its_items))

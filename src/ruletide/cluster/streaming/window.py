"""A shard's window, and its answers to the coordinator's search."""

from __future__ import annotations

import math

import numpy as np

from ruletide.cluster.mining.shard import Shard, ViewSummary
from ruletide.cluster.streaming.operators import CoordinatorPosition, ShardOperator
from ruletide.hooks.registry import Registry
from ruletide.model.arrays import Ints
from ruletide.model.itemsets import Itemsets
from ruletide.model.query import Query
from ruletide.results.change_tracker import ChangeTracker
from ruletide.state.checkpointer import Checkpointer
from ruletide.state.database import StateDatabase
from ruletide.windows.processor import EventProcessor
from ruletide.windows.time_operators import Frontier
from ruletide.windows.window import Window


class WindowShard(Shard):
    """Holds a shard's part of the window, and offers views of it to the coordinator's search."""

    def __init__(self, window: Window, changes: bool, registry: Registry) -> None:
        super().__init__(registry.algorithms)
        self._operator = operator = ShardOperator(window)
        self._processor = EventProcessor(operator, bool, registry.notify_rejected)
        # Only the baskets that were added and removed are tracked; the coordinator compares.
        self._tracker = ChangeTracker(operator, None) if changes else None
        self._carried = np.empty(0, np.int32)

    def checkpointer(self, database: StateDatabase) -> Checkpointer:
        current = Query(), self._tracker
        return Checkpointer(database, self._processor, "shard", lambda: current)

    def progress(self) -> tuple[int, Frontier]:
        """Return the shard's stream time and its frontier."""
        return self._operator.position.stream_time, self._operator.frontier()

    def follow(self, position: CoordinatorPosition) -> None:
        """Move on past the boundaries that the coordinator has fired."""
        if self._tracker and position.n_emitted != self._operator.n_emitted:
            self._tracker.set_baseline(position.n_emitted, [])
        self._operator.follow(position)

    def open_window(self) -> ViewSummary:
        """Offer the live window, so that an algorithm can carry its counts between boundaries."""
        return self.open_view(self._operator.store.live_view())

    def open_net_change(self) -> list[ViewSummary]:
        """Offer the baskets that were added since the last boundary, and those removed."""
        assert self._tracker
        return list(map(self.open_view, self._tracker.net_change()))

    def open_copy(self, low: int, high: int) -> ViewSummary:
        """Offer a copy of the baskets with keys in `[low, high)`, for a query on demand."""
        self._operator.commit()
        return self.open_view(self._operator.store.table_view(low, high, detached=True))

    def forget_all(self) -> None:
        self.forget([*self.views])

    def propose(
        self, handle: int, items: Ints, algorithm: str, limits: tuple[int, int, int], follow: bool
    ) -> int | None:
        """Propose itemsets. At a boundary, mine below the threshold, which saves counting later."""
        view, min_count = self.views[handle], limits[0]
        if not (follow and view.live):
            return super().propose(handle, items, algorithm, limits, follow)
        # A set that only another shard proposes has to be counted here, over the whole window.
        min_count = max(math.ceil(0.8 * min_count), min_count - 4 * math.isqrt(min_count))
        # Carried counts are thrown away if an item that is frequent here is suddenly left out.
        is_still_common = view.item_counts[self._carried] >= min_count / 2
        self._carried = np.union1d(items, self._carried[is_still_common])
        if (
            super().propose(handle, self._carried, algorithm, (min_count, *limits[1:]), follow)
            is None
        ):
            return None
        found = self.proposals[handle] = _restricted_to(self.proposals[handle], items)
        return int(np.count_nonzero(found.count))


def _restricted_to(found: Itemsets, items: Ints) -> Itemsets:
    """Return the itemsets, with a count of 0 for each that holds an item outside `items`."""
    is_kept = np.append(np.isin(found.item, items), True)  # the last is for the parent -1
    while (orphans := is_kept[:-1] & ~is_kept[found.parent]).any():
        is_kept[:-1] &= ~orphans
    return found._replace(count=found.count * is_kept[:-1])

"""A shard's window, and its answers to the coordinator's questions."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np

from ruletide.cluster.mining.shard import Shard, Summary
from ruletide.cluster.streaming.operators import CoordinatorPosition, ShardOperator
from ruletide.engine.views.view import BaseView
from ruletide.hooks.algorithm import Algorithm
from ruletide.hooks.registry import Registration
from ruletide.miner import Miner
from ruletide.model.arrays import Ints
from ruletide.model.itemsets import Itemsets


class ShardMiner(Miner):
    _role, _stepped = "shard", ShardOperator

    @property
    def operator(self) -> ShardOperator:
        return cast(ShardOperator, self.intake.operator)

    @property
    def algorithms(self) -> Mapping[str, Registration[Algorithm]]:
        return self._plan.algorithms

    def follow(self, place: CoordinatorPosition) -> None:
        if self._changes and place.n_emitted != self.operator.n_emitted:
            self._changes.turn(place.n_emitted, [])
        self.operator.follow(place)

    def unshared(self) -> Sequence[BaseView]:
        assert self._changes
        return self._changes.unshared()


class WindowShard(Shard):
    """Offers a miner's baskets to the coordinator."""

    def __init__(self, miner: ShardMiner) -> None:
        super().__init__(miner.algorithms)
        self._miner = miner
        self._carried = np.empty(0, np.int32)

    def offer_window(self) -> Summary:
        """The live one, so that an algorithm can carry its counts from boundary to boundary."""
        return self.offer(self._miner.operator.store.live_view())

    def offer_unshared(self) -> list[Summary]:
        return list(map(self.offer, self._miner.unshared()))

    def offer_copy(self, low: int, high: int) -> Summary:
        self._miner.operator.commit()
        return self.offer(self._miner.operator.store.table_view(low, high, detached=True))

    def forget_all(self) -> None:
        self.forget([*self._views])

    def propose(
        self, handle: int, items: Ints, algorithm: str, limits: tuple[int, int, int], follow: bool
    ) -> int | None:
        """At a boundary it mines more than it is asked to, which saves more than it costs."""
        view, least = self._views[handle], limits[0]
        if not (follow and view.live):
            return super().propose(handle, items, algorithm, limits, follow)
        # A set that only another shard proposes has to be counted here, over the whole window.
        least = max(math.ceil(0.8 * least), least - 4 * math.isqrt(least))
        # Carried counts are thrown away if an item that is frequent here is suddenly left out.
        still_common = view.item_counts[self._carried] >= least / 2
        self._carried = np.union1d(items, self._carried[still_common])
        if super().propose(handle, self._carried, algorithm, (least, *limits[1:]), follow) is None:
            return None
        found = self._proposals[handle] = _only_of(self._proposals[handle], items)
        return int(np.count_nonzero(found.count))


def _only_of(found: Itemsets, items: Ints) -> Itemsets:
    is_kept = np.append(np.isin(found.item, items), True)  # the last is for the parent -1
    while (orphans := is_kept[:-1] & ~is_kept[found.parent]).any():
        is_kept[:-1] &= ~orphans
    return found._replace(count=found.count * is_kept[:-1])

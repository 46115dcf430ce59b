"""Finds basket ids that are in two shards: a sale that was resent, or a wrong partitioning."""

from __future__ import annotations

import reprlib
from collections import defaultdict
from itertools import combinations
from typing import NamedTuple

from ruletide.cluster.streaming.coordinator import ShardFailed, ShardSupervisor
from ruletide.cluster.streaming.layout import ShardLayout
from ruletide.model.errors import InputError
from ruletide.model.event import BasketId
from ruletide.model.option_text import OptionText
from ruletide.windows.basket_records import BasketRecord


class IdStatus(NamedTuple):
    """What one shard knows of an id. With no `basket`, a void or a replace failed to find it."""

    id: BasketId
    basket: BasketRecord | None = None
    is_held: bool = False  # it is in the window, and not voided
    is_new: bool = True  # it changed since the shard's last checkpoint
    low: int = 0  # a basket with a lesser key had left the window by this one's time
    voids_repeat: bool = False  # it was a void, of a basket that this shard had dropped as a repeat


def check_partitioned_by_id(supervisor: ShardSupervisor, layout: ShardLayout) -> bool:
    """Drop the baskets that repeat another shard's, and return whether there were any.

    Raises `ShardFailed` if different events of one basket went to different shards.
    """
    if layout.n_shards == 1:
        return False
    packed = supervisor.call("new_ids")
    others = {shard: (packed[:shard] + packed[shard + 1 :],) for shard in range(len(packed))}
    shared = {
        id: None for ids in supervisor.call_selected("known_ids", others).values() for id in ids
    }
    if not shared:
        return False
    by_id: dict[BasketId, dict[int, IdStatus]] = defaultdict(dict)
    for shard, statuses in enumerate(supervisor.call("id_statuses", list(shared))):
        for status in statuses:
            by_id[status.id][shard] = status
    drops: dict[int, tuple[list[BasketId], list[BasketId]]] = defaultdict(lambda: ([], []))
    for id, statuses in by_id.items():
        if any(status.voids_repeat for status in statuses.values()):
            for shard in (at for at, status in statuses.items() if status.is_held):
                drops[shard][1].append(id)
        else:
            for shard in _shards_with_repeats(statuses, layout):
                drops[shard][0].append(id)
    supervisor.call_selected("drop", drops)
    return bool(drops)


def _shards_with_repeats(statuses: dict[int, IdStatus], layout: ShardLayout) -> set[int]:
    """Return the shards whose basket repeats another's. A voided or an older one is kept."""
    repeats = set()
    in_order = sorted(statuses, key=lambda at: (statuses[at].is_held, statuses[at].is_new))
    for first, second in combinations(in_order, 2):
        kept, other = statuses[first], statuses[second]
        if not other.is_held or other.basket is None:
            continue
        if kept.basket is not None:
            if kept.basket.key < other.low or other.basket.key < kept.low:
                continue  # the id was used again, in a later window
            if kept.basket.has_event(other.basket.items, other.basket.time):
                repeats.add(second)
                continue
            if not kept.is_held:
                continue  # the void freed the id
        parts = " and in ".join(str(layout.parts_of(n)) for n in sorted((first, second)))
        text = (
            "{} is not partitioned by basket id: events of the basket {} came in {}, so the "
            "shards' counts would be wrong. Send all of a basket's events to one part; or, if "
            "these are two baskets, tell them apart with more {basket} fields. Then start from "
            "fresh state."
        )
        raise ShardFailed(InputError(OptionText(text, layout.source, reprlib.repr(kept.id), parts)))
    return repeats

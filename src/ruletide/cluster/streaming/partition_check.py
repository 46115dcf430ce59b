"""Finding the ids that are in two shards: a sale that was sent again, or a wrong partitioning."""

from __future__ import annotations

import reprlib
from collections import defaultdict
from itertools import combinations
from typing import NamedTuple

from ruletide.cluster.streaming.layout import ShardLayout
from ruletide.cluster.streaming.supervisor import ShardFailed, ShardSupervisor
from ruletide.model.errors import InputError
from ruletide.model.event import BasketId
from ruletide.windows.tombstones import BasketRecord


class Sighting(NamedTuple):
    """What one shard knows of an id. With no basket, a void or a replace did not find it."""

    id: BasketId
    basket: BasketRecord | None = None
    is_held: bool = False  # and not voided
    is_new: bool = True
    low: int = 0  # a basket with a lesser key had left the window by this one's time
    voids_repeat: bool = False  # it was a void, of a basket that this shard had dropped as a repeat


def check_partitioned_by_id(crew: ShardSupervisor, layout: ShardLayout) -> bool:
    """Leave each basket in one shard, or raise `ShardFailed`. Returns whether any was dropped."""
    if layout.n_shards == 1:
        return False
    packed = crew.call("new_ids")
    others = {shard: (packed[:shard] + packed[shard + 1 :],) for shard in range(len(packed))}
    shared = {id: None for ids in crew.call_each("known", others).values() for id in ids}
    if not shared:
        return False
    by_id: dict[BasketId, dict[int, Sighting]] = defaultdict(dict)
    for shard, sightings in enumerate(crew.call("sightings", list(shared))):
        for sighting in sightings:
            by_id[sighting.id][shard] = sighting
    drops: dict[int, tuple[list[BasketId], list[BasketId]]] = defaultdict(lambda: ([], []))
    for id, sightings in by_id.items():
        if any(sighting.voids_repeat for sighting in sightings.values()):
            for shard in (at for at, sighting in sightings.items() if sighting.is_held):
                drops[shard][1].append(id)
        else:
            for shard in _repeats(sightings, layout):
                drops[shard][0].append(id)
    crew.call_each("drop", drops)
    return bool(drops)


def _repeats(sightings: dict[int, Sighting], layout: ShardLayout) -> set[int]:
    """The shards whose basket repeats another shard's. A voided one stays, or else the oldest."""
    repeats = set()
    in_order = sorted(sightings, key=lambda at: (sightings[at].is_held, sightings[at].is_new))
    for first, second in combinations(in_order, 2):
        kept, other = sightings[first], sightings[second]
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
        shares = " and in ".join(str(layout.share(n)) for n in sorted((first, second)))
        cause = (
            f"{layout.source} is not partitioned by basket id: events of the basket "
            f"{reprlib.repr(kept.id)} came in {shares}, so the shards' counts would be wrong. "
            "Send all of a basket's events to one part; or, if these are two baskets, tell "
            "them apart with more --basket fields. Then start from fresh state."
        )
        raise ShardFailed(InputError(cause))
    return repeats

"""Finds basket ids that are in two shards: a sale that was resent, or a wrong partitioning."""

from __future__ import annotations

import reprlib
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from msgspec.structs import replace

from ruletide.cluster.streaming.coordinator import ShardFailed, ShardSupervisor
from ruletide.cluster.streaming.layout import ShardLayout
from ruletide.model.errors import InputError
from ruletide.model.event import BasketId
from ruletide.model.event_table import DEFAULT_RULES, BasketRules
from ruletide.model.name_matching import fold
from ruletide.model.option_text import OptionText
from ruletide.model.times import NEVER, are_apart
from ruletide.windows.basket_records import BasketRecord
from ruletide.windows.id_index import FormerId, Name
from ruletide.windows.processor import EventProcessor


class IdStatus(NamedTuple):
    """One basket that a shard has with an id. With none, a void or a replace failed to find it."""

    id: BasketId
    basket: BasketRecord | None = None
    is_held: bool = False  # it is in the window, and not voided
    is_new: bool = True  # it changed since the shard's last checkpoint
    low: int = 0  # a basket with a lesser key had left the window by this one's time
    voids_repeat: bool = False  # it was a void, of a basket that this shard had dropped as a repeat
    name: Name | None = None  # if it is held
    has_formers: bool = False  # the shard holds other baskets that have had this id
    rules: BasketRules = DEFAULT_RULES

    @property
    def time(self) -> int:
        return self.basket.time if self.basket else NEVER


def id_statuses(
    processor: EventProcessor,
    times: Mapping[BasketId, Sequence[int]],
    changed: Collection[Name | None],
) -> Iterator[IdStatus]:
    """Yield a shard's baskets with these ids. The names in `changed` are not yet checkpointed.

    An id may have had many. Of the former ones, it yields those that are changed or near `times`.
    """
    operator, rules = processor.operator, processor.rules._replace(other_ids=None)
    staging, low = operator.staging, operator.store.low
    changed_formers: dict[BasketId, list[Name]] = defaultdict(list)
    for each in changed:
        if isinstance(each, FormerId):
            changed_formers[each.id].append(each)
    for id, near in times.items():
        formers = [
            each for time in near for each in staging.index.formers_near(id, time, rules.span)
        ]
        names = dict.fromkeys([id, *changed_formers[id], *formers])
        handles = {name: staging.find(name, low) for name in names}
        baskets: dict[Name | None, BasketRecord] = {
            name: staging.record(name, handle)
            for name, handle in handles.items()
            if handle is not None
        }
        voided = operator.tombstones.by_id.get(id)
        if (
            voided
            and voided.key >= low
            and (id not in baskets or are_apart(voided.time, baskets[id].time, rules.span))
        ):
            baskets[None] = voided
        has_formers = id in staging.index.former_times
        for name, basket in baskets.items():
            is_new, its_low = (id if name is None else name) in changed, operator.low_at(basket.key)
            yield IdStatus(
                id, basket, name is not None, is_new, its_low, False, name, has_formers, rules
            )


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
    by_id = _ask_for_statuses(supervisor, dict.fromkeys(shared, ()))
    if any(status.has_formers for found in by_id.values() for _, status in found):
        times = {
            id: [status.time for _, status in found if status.is_new] for id, found in by_id.items()
        }
        by_id = _ask_for_statuses(supervisor, times)
    drops: dict[int, tuple[list[Name | None], list[BasketId]]] = defaultdict(lambda: ([], []))
    for id, found in by_id.items():
        if any(status.voids_repeat for _, status in found):
            latest = max(status.time for _, status in found if status.is_held or not status.basket)
            for shard, status in found:
                if status.name == id and not are_apart(status.time, latest, status.rules.span):
                    drops[shard][1].append(id)
        else:
            for shard, name in _repeats(found, layout):
                drops[shard][0].append(name)
    supervisor.call_selected("drop", drops)
    return bool(drops)


def _ask_for_statuses(
    supervisor: ShardSupervisor, times: Mapping[BasketId, Sequence[int]]
) -> dict[BasketId, list[tuple[int, IdStatus]]]:
    """Return each id's statuses, each with the number of its shard."""
    by_id = defaultdict(list)
    for shard, statuses in enumerate(supervisor.call("id_statuses", times)):
        for status in statuses:
            by_id[status.id].append((shard, status))
    return by_id


def _repeats(
    found: list[tuple[int, IdStatus]], layout: ShardLayout
) -> set[tuple[int, Name | None]]:
    """Return the shard and name of each repeat of another basket. A voided or older one stays."""
    repeats = set()
    in_order = sorted(found, key=lambda each: (each[1].is_held, each[1].is_new))
    for (first, kept), (second, other) in combinations(in_order, 2):
        if first == second or not other.is_held or other.basket is None:
            continue
        if kept.basket is not None:
            # A shard that has been fed nothing since it was made has only the default rules.
            rules = other.rules if other.is_new else kept.rules
            if not (kept.is_new or other.is_new) or are_apart(kept.time, other.time, rules.span):
                continue  # they were compared before, or the id was used again
            if kept.basket.key < other.low or other.basket.key < kept.low:
                continue  # the id was used again, in a later window
            one, two, ignored = (
                _folded(kept.basket),
                _folded(other.basket),
                map(fold, rules.time_tags),
            )
            if one.has_event(two.items, two.time, "sale", tuple(ignored)):
                repeats.add((second, other.name))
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


def _folded(basket: BasketRecord) -> BasketRecord:
    """Return a basket in one spelling, since each shard keeps the first that it saw of a label."""
    return replace(basket, items=basket.items and [fold(str(item)) for item in basket.items])

"""What the history of boundaries knows of an itemset's or a rule's counts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any
from zlib import crc32

import msgspec

from ruletide.model.event import Item, item_order
from ruletide.model.query import Query
from ruletide.model.times import EPOCH, MICROSECOND
from ruletide.model.trend_point import shares_of
from ruletide.query.names import tags_by_value
from ruletide.query.trends.count import names_among
from ruletide.results.columns import LabelledTrie
from ruletide.results.snapshot import Snapshot
from ruletide.results.trend import Trend
from ruletide.service.status import HistoryEntry


class PastPoint(msgspec.Struct, frozen=True):
    """The counts in the whole window of a past boundary. None is what the history can't know."""

    sequence: int
    start: datetime | int
    end: datetime | int
    partial: bool
    n_baskets: int | None = None
    count: int | None = None
    support: float | None = None
    antecedent_count: int | None = None
    consequent_count: int | None = None
    confidence: float | None = None
    lift: float | None = None


def scope_of(query: Query) -> int:
    """Return a checksum of the options that settle what an itemset's count in a group is.

    A reload or a restart may change them, and the history then has counts of other baskets.
    """
    choosing = [name for names in _chosen_groups(query).values() for name in names]
    given = sorted({str(name) for name in query.given if name not in choosing})
    groups = query.taxonomy and (query.taxonomy.checksum, sorted(set(map(str, query.exclude))))
    return crc32(msgspec.msgpack.encode([given, query.by, groups]))


def past_points(
    entries: Sequence[HistoryEntry], own: Query, asked: Query, trend: Trend
) -> list[PastPoint]:
    """Return a point for each boundary whose window starts before a trend's, the oldest first.

    `own` is the process's query, and `asked` is the trend's, with its items as `antecedent`.
    """
    scope, own_scope, chosen = scope_of(asked), scope_of(own), _chosen_groups(asked)
    groups = [None] if asked.by is None else [*chosen] if len(chosen) == 1 else []
    any_entries = {entry.boundary.sequence: entry for entry in entries}
    same_baskets = {
        entry.boundary.sequence: entry
        for entry in entries
        if entry.boundary.group in groups
        and scope == (own_scope if entry.scope is None else entry.scope)
    }
    points = {}
    for sequence, entry in (any_entries | same_baskets).items():
        snapshot = entry.stored.snapshot()
        first, last = snapshot.bounds.places or (snapshot.start, snapshot.end)
        if first is not None and last is not None and (low := _key_of(first)) < trend.low:
            counts = _counts(snapshot, asked, trend.spellings) if sequence in same_baskets else ()
            # A window that was flushed while it was open gives way to its whole self.
            points[low] = PastPoint(sequence, first, last, snapshot.partial, *counts)
    return list(points.values())


def fraction_in(
    snapshot: Snapshot, left: Sequence[Item], right: Sequence[Item]
) -> tuple[int, int] | None:
    """Return a rule's count and its left side's, if it is one of a snapshot's rules.

    With no right side, return the itemset's count, if that is known, and the number of baskets.
    """
    sets, nodes = snapshot.rules.sets, snapshot.rules.nodes
    if not right:
        count = _count_in(sets, left)
        return None if count is None else (count, snapshot.n_baskets)
    first, second = (sets.find(sorted(side, key=item_order)) for side in (left, right))
    for whole in nodes.whole[(nodes.antecedent == first) & (nodes.consequent == second)]:
        return int(sets.trie.count[whole]), int(sets.trie.count[first])
    return None


def _chosen_groups(query: Query) -> dict[str, list[Item]]:
    return {} if query.by is None else tags_by_value(query.by, query.given)


def _key_of(edge: datetime | int) -> int:
    return (edge - EPOCH) // MICROSECOND if isinstance(edge, datetime) else edge


def _counts(snapshot: Snapshot, query: Query, spellings: Mapping[Item, Item]) -> tuple[Any, ...]:
    """Return a `PastPoint`'s numbers. A name with no label in `spellings` is matched afresh."""
    sets, n_baskets = snapshot.rules.sets, snapshot.n_baskets
    names = names_among(query, sets.labels, spellings)

    def count(named: Sequence[Item]) -> int | None:
        return _count_in(sets, names.labels(named)) if n_baskets else 0

    sides = query.antecedent, query.consequent
    whole = count(query.antecedent + query.consequent)
    left, right = map(count, sides) if query.consequent else (None, None)
    support, confidence, lift = shares_of(n_baskets, whole, left, right)
    return n_baskets, whole, support, left, right, confidence, lift


def _count_in(sets: LabelledTrie, labels: Sequence[Item]) -> int | None:
    """Return an itemset's count, if the trie has it and it is more than a prefix of others."""
    node = sets.find(sorted(set(labels), key=item_order))
    return int(sets.trie.count[node]) if node >= 0 and sets.trie.count[node] > 0 else None

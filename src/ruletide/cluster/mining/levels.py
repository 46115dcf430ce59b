"""Growing itemsets an item at a time from their total counts alone.

It takes more rounds than proposals do, but no shard's share of the baskets can mislead it. Sets
grow as in Eclat, many at once. Closed ones are each reached once, as in LCM (Uno et al., 2004).
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ruletide.cluster.mining.ragged import joined, kept, owners_of, singly
from ruletide.model.arrays import Indices, Longs, Rows, offsets_of, places_of
from ruletide.model.itemsets import Itemsets, Task
from ruletide.model.tuning import tuning

if TYPE_CHECKING:
    from ruletide.cluster.mining.view import ShardedView


class _Level(NamedTuple):
    """Frequent sets, each with a tail of the items that it is still frequent with, ascending."""

    sets: Rows
    entries: Indices  # among those found
    tails: Rows
    counts: Longs  # for each item of a tail, with its set

    @property
    def owners(self) -> Indices:
        return owners_of(self.tails)


def by_levels(view: ShardedView, task: Task, pairs: Itemsets | None) -> Itemsets:
    """`pairs` are the frequent sets of up to two items, if those are known."""
    return _Growth(view, task).run(pairs)


class _Growth:
    """Items are numbered from the rarest up, which keeps the tails short."""

    def __init__(self, view: ShardedView, task: Task) -> None:
        self._view, self._task = view, task
        items, counts = view.header(task.min_count)
        self._ids, self._item_counts = items[::-1].copy(), counts[::-1].copy()
        self._closing = task.kind in ("closed", "maximal")
        self._found: list[Itemsets] = []
        self._n_entries = self._n_sets = 0
        self._waiting: list[tuple[_Level, Indices]] = []

    def run(self, pairs: Itemsets | None) -> Itemsets:
        items = np.arange(len(self._ids), dtype=np.int32)
        tails = Rows(np.array([0, len(items)]), items)
        root = _Level(Rows.of([[]]), np.array([-1]), tails, self._item_counts)
        if pairs is None:
            self._schedule(root, items)
        else:
            self._settle(root, items, *self._tails_of(pairs))
        while self._waiting:  # the deepest first, so that few levels are held at once
            self._grow(*self._waiting.pop())
        if not self._found:
            return Itemsets.empty()
        return Itemsets(*map(np.concatenate, zip(*self._found, strict=True))).renumber(self._ids)

    def _tails_of(self, pairs: Itemsets) -> tuple[Rows, Longs]:
        places, two = places_of(self._ids, self._view.n_ids), pairs.parent >= 0
        ends = np.sort(places[[pairs.item[pairs.parent[two]], pairs.item[two]]], axis=0)
        counts = pairs.count[two]
        if self._closing:
            ends, counts = np.hstack((ends, ends[::-1])), np.tile(counts, 2)
        order = np.lexsort(ends[::-1])
        offsets = offsets_of(np.bincount(ends[0], minlength=len(self._ids)))
        return Rows(offsets, ends[1, order]), counts[order]

    def _schedule(self, level: _Level, cells: Indices) -> None:
        """`cells` are the places in the tails of the items to grow by."""
        cost = (level.tails.lengths * (level.sets.lengths + 2))[level.owners[cells]]
        batches = np.split(
            cells, np.flatnonzero(np.diff(cost.cumsum() // tuning.cluster_candidate_items)) + 1
        )
        self._waiting += [(level, batch) for batch in batches if len(batch)]

    def _grow(self, level: _Level, cells: Indices) -> None:
        owners, offsets = level.owners[cells], level.tails.offsets
        # A closed set needs the earlier items too, to tell whether another branch has it.
        starts = offsets[owners] if self._closing else cells + 1
        room = level.sets.lengths[owners] + 2 <= self._task.max_length
        places = np.arange(len(level.counts), dtype=np.int32)
        others = Rows.gather(places, starts, (offsets[owners + 1] - starts) * room)
        others = kept(others, others.values != cells[owners_of(others)])
        tails = others.renumber(level.tails.values)
        sets = joined(level.sets.take(owners), singly(level.tails.values[cells]))
        counts = self._view.count_extended(sets.renumber(self._ids), tails.renumber(self._ids))
        wanted = counts >= self._task.min_count
        if self._task.kind == "generators":
            wanted &= counts < level.counts[others.values]
        self._settle(level, cells, kept(tails, wanted), counts[wanted])

    def _settle(self, level: _Level, cells: Indices, tails: Rows, counts: Longs) -> None:
        """Record the sets at those cells, whose frequent extensions are now known."""
        task, owners, items = self._task, owners_of(tails), level.tails.values[cells]
        parents, totals = level.owners[cells], level.counts[cells]
        perfect = (counts == totals[owners]) & (task.kind != "all")
        later = tails.values > items[owners]
        fresh = np.bincount(owners[perfect & ~later], minlength=len(cells)) == 0
        added = joined(singly(items), kept(tails, perfect & self._closing))
        onward = later & ~perfect & fresh[owners]
        if task.kind == "maximal":  # look ahead: all that is left may be frequent as one set
            trying = np.flatnonzero(np.bincount(owners[onward], minlength=len(cells)))
            whole = joined(joined(level.sets.take(parents), added), kept(tails, onward))
            together = np.zeros(len(cells), np.int64)
            together[trying] = self._view.count_many(whole.take(trying).renumber(self._ids))
            leaps = together >= task.min_count
            added = joined(added, kept(tails, onward & leaps[owners]))
            onward &= ~leaps[owners]
            ended = np.bincount(owners[~perfect], minlength=len(cells)) == 0
            totals = np.where(leaps, together, totals * ended)
            fresh &= (totals > 0) | (np.bincount(owners[onward], minlength=len(cells)) > 0)

        rows, left = np.flatnonzero(fresh), ~perfect & fresh[owners]
        added, parents = added.take(rows), parents[rows]
        entries = self._record(level.entries[parents], added, totals[rows])
        sets = joined(level.sets.take(parents), added)
        grown = _Level(sets, entries, kept(tails, left).take(rows), counts[left])
        self._schedule(grown, np.flatnonzero(onward[left]))

    def _record(self, parents: Indices, added: Rows, counts: Longs) -> Indices:
        found, first = Itemsets.from_rows(added, counts), self._n_entries
        found.parent[:] += first
        found.parent[added.offsets[:-1]] = parents
        self._found.append(found)
        self._n_entries += found.size
        self._n_sets += int(np.count_nonzero(counts))
        self._task.check(self._n_sets)
        return first + added.offsets[1:] - 1

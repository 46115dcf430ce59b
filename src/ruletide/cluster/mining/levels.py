"""Level-wise search on the coordinator: growing itemsets an item at a time, from total counts.

It is the fallback for `search`. It takes more rounds, but no skewed shard can make it blow up.
Sets grow as in Eclat, many at once. Each closed set is reached once, as in LCM (Uno et al., 2004).
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ruletide.engine.views.view import BaseView
from ruletide.model.arrays import Bools, Indices, Ints, Longs, Rows, offsets_of, positions_of
from ruletide.model.itemsets import Itemsets, Task
from ruletide.model.tuning import tuning

#: Given sets and a tail of items for each, returns the count of each of their `extensions`.
CountExtensions = Callable[[Rows, Rows], Longs]


class _Level(NamedTuple):
    """Frequent sets, each with a tail of the items that it is still frequent with, ascending.

    A cell is an index into `tails.values`, and so stands for one set extended by one item.
    """

    sets: Rows
    entries: Indices  # each set's entry in the result
    tails: Rows
    counts: Longs  # each cell's count


class LevelwiseSearch:
    """One search. Items are renumbered from the rarest up, which keeps the tails short."""

    def __init__(self, view: BaseView, count_extensions: CountExtensions, task: Task) -> None:
        self._view, self._count_extensions, self._task = view, count_extensions, task
        items, counts = view.header(task.min_count)
        self._ids, self._item_counts = items[::-1].copy(), counts[::-1].copy()
        self._needs_closure = task.kind in ("closed", "maximal")
        self._found: list[Itemsets] = []
        self._n_entries = self._n_sets = 0
        self._pending: list[tuple[_Level, Indices]] = []

    def run(self, pairs: Itemsets | None) -> Itemsets:
        """Return the task's itemsets. `pairs` are the frequent sets of up to two, if known."""
        items = np.arange(len(self._ids), dtype=np.int32)
        tails = Rows(np.array([0, len(items)]), items)
        root = _Level(Rows.of([[]]), np.array([-1]), tails, self._item_counts)
        if pairs is None:
            self._schedule(root, items)
        else:
            self._add_level(root, items, *self._tails_from_pairs(pairs))
        while self._pending:  # the deepest first, so that few levels are held at once
            self._expand(*self._pending.pop())
        if not self._found:
            return Itemsets.empty()
        return Itemsets(*map(np.concatenate, zip(*self._found, strict=True))).renumber(self._ids)

    def _tails_from_pairs(self, pairs: Itemsets) -> tuple[Rows, Longs]:
        """Return each single item's tail and the counts of its cells, with no further counting."""
        ranks, is_pair = positions_of(self._ids, self._view.n_ids), pairs.parent >= 0
        ends = np.sort(ranks[[pairs.item[pairs.parent[is_pair]], pairs.item[is_pair]]], axis=0)
        counts = pairs.count[is_pair]
        if self._needs_closure:
            ends, counts = np.hstack((ends, ends[::-1])), np.tile(counts, 2)
        order = np.lexsort(ends[::-1])
        offsets = offsets_of(np.bincount(ends[0], minlength=len(self._ids)))
        return Rows(offsets, ends[1, order]), counts[order]

    def _schedule(self, level: _Level, cells: Indices) -> None:
        """Queue some cells for expansion, in batches that each fit one round of counting."""
        cost = (level.tails.lengths * (level.sets.lengths + 2))[_row_indices(level.tails)[cells]]
        cuts = np.flatnonzero(np.diff(cost.cumsum() // tuning.cluster_candidate_items)) + 1
        self._pending += [(level, batch) for batch in np.split(cells, cuts) if len(batch)]

    def _expand(self, level: _Level, cells: Indices) -> None:
        """Count the set at each cell with the other items of its tail, and keep the frequent."""
        parents, offsets = _row_indices(level.tails)[cells], level.tails.offsets
        # A closed set needs the earlier items too, to tell whether another branch has it.
        starts = offsets[parents] if self._needs_closure else cells + 1
        can_grow = level.sets.lengths[parents] + 2 <= self._task.max_length
        all_cells = np.arange(len(level.counts), dtype=np.int32)
        siblings = Rows.gather(all_cells, starts, (offsets[parents + 1] - starts) * can_grow)
        siblings = _filter(siblings, siblings.values != cells[_row_indices(siblings)])
        tails = siblings.renumber(level.tails.values)
        sets = _hstack(level.sets.take(parents), _singletons(level.tails.values[cells]))
        counts = self._count_extensions(sets.renumber(self._ids), tails.renumber(self._ids))
        is_kept = counts >= self._task.min_count
        if self._task.kind == "generators":
            is_kept &= counts < level.counts[siblings.values]
        self._add_level(level, cells, _filter(tails, is_kept), counts[is_kept])

    def _add_level(self, level: _Level, cells: Indices, tails: Rows, counts: Longs) -> None:
        """Record the sets at some cells, given their `tails`, and queue their extensions."""
        task, tail_rows, items = self._task, _row_indices(tails), level.tails.values[cells]
        parents, totals = _row_indices(level.tails)[cells], level.counts[cells]

        def has_any(tail_mask: Bools) -> Bools:
            return np.bincount(tail_rows[tail_mask], minlength=len(cells)) > 0

        # A perfect extension is in every basket of its set. If it is earlier in the order of
        # items, another branch reaches the same closure.
        is_perfect = (counts == totals[tail_rows]) & (task.kind != "all")
        is_later = tails.values > items[tail_rows]
        is_new = ~has_any(is_perfect & ~is_later)
        added = _hstack(_singletons(items), _filter(tails, is_perfect & self._needs_closure))
        to_expand = is_later & ~is_perfect & is_new[tail_rows]
        if task.kind == "maximal":  # Look ahead: a set may be frequent with all that is left.
            tried = np.flatnonzero(has_any(to_expand))
            unions = _hstack(_hstack(level.sets.take(parents), added), _filter(tails, to_expand))
            union_counts = np.zeros(len(cells), np.int64)
            union_counts[tried] = self._view.count_many(unions.take(tried).renumber(self._ids))
            is_frequent_union = union_counts >= task.min_count
            added = _hstack(added, _filter(tails, to_expand & is_frequent_union[tail_rows]))
            to_expand &= ~is_frequent_union[tail_rows]
            totals = np.where(is_frequent_union, union_counts, totals * ~has_any(~is_perfect))
            is_new &= (totals > 0) | has_any(to_expand)

        rows, in_tail = np.flatnonzero(is_new), ~is_perfect & is_new[tail_rows]
        added, parents = added.take(rows), parents[rows]
        entries = self._record(level.entries[parents], added, totals[rows])
        if task.kind == "self-sufficient":  # a perfect extension may be the last item added
            ends = _singletons(tails.values[is_perfect])
            self._record(entries[tail_rows[is_perfect]], ends, counts[is_perfect])
        sets = _hstack(level.sets.take(parents), added)
        next_level = _Level(sets, entries, _filter(tails, in_tail).take(rows), counts[in_tail])
        self._schedule(next_level, np.flatnonzero(to_expand[in_tail]))

    def _record(self, parents: Indices, added: Rows, counts: Longs) -> Indices:
        """Append sets to the result, each a parent entry with items added. Return their entries."""
        found, first = Itemsets.from_rows(added, counts), self._n_entries
        found.parent[:] += first
        found.parent[added.offsets[:-1]] = parents
        self._found.append(found)
        self._n_entries += found.size
        self._n_sets += int(np.count_nonzero(counts))
        self._task.check(self._n_sets)
        return first + added.offsets[1:] - 1


def extensions(sets: Rows, tails: Rows) -> Rows:
    """Return each set extended by each item of its tail in turn."""
    return _hstack(sets.take(_row_indices(tails)), _singletons(tails.values))


def _row_indices(rows: Rows) -> Indices:
    """Return the row of each value."""
    return np.repeat(np.arange(rows.n), rows.lengths)


def _singletons(items: Ints) -> Rows:
    return Rows(np.arange(len(items) + 1), items)


def _filter(rows: Rows, mask: Bools) -> Rows:
    """Return the same rows, with only the values in `mask`."""
    return Rows(offsets_of(mask)[rows.offsets], rows.values[mask])


def _hstack(left: Rows, right: Rows) -> Rows:
    """Return each row of `left`, followed by the same row of `right`."""
    ends = np.repeat(left.offsets[1:], right.lengths)
    return Rows(left.offsets + right.offsets, np.insert(left.values, ends, right.values))

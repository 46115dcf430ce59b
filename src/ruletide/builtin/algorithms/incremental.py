"""The incremental algorithm, which updates counts from only the baskets that changed.

It carries the counts of the frequent itemsets and of their negative border. An itemset is
*expanded* when it is first found frequent. Every itemset whose subsets are all expanded is carried,
so one that is not carried can't be frequent. An itemset that falls below the threshold stays
expanded until the next compaction, so one that keeps crossing the threshold costs nothing.
"""

from __future__ import annotations

import math
from functools import partial
from operator import call

import numpy as np

from ruletide import Itemsets, Rows, Task, View
from ruletide import algorithm_api as api
from ruletide.algorithm_api import Delta, ItemsetTrie, Live, Nodes, kernel, tuning
from ruletide.builtin.algorithms import candidates, item_index
from ruletide.builtin.algorithms.fpgrowth import FPGrowth
from ruletide.builtin.algorithms.item_index import MAX_ROWS, IndexArrays, ItemIndex, StateTooLarge

_MAX_FREQUENT_SETS = 1_000_000
_MAX_CARRIED_SETS = 4_000_000
_TRACK_FROM = 0.9  # an item is indexed once its count reaches this fraction of `min_count`
_TRACK_UNTIL = 0.75  # and until it falls below this fraction
#: Compact the carried itemsets when their number has grown by this factor.
_MAX_GROWTH = 1.3


class Backoff:
    """Skips some attempts after a failure, and four times as many after each further failure."""

    def __init__(self) -> None:
        self._wait, self._next_wait = 0, 4

    def ready(self) -> bool:
        """Count an attempt, and return whether it should go ahead."""
        self._wait -= 1
        return self._wait < 0

    def failed(self) -> None:
        self._wait, self._next_wait = self._next_wait, min(4 * self._next_wait, 1024)


class Incremental:
    """Carries counts from one snapshot to the next, and updates them by what changed.

    FP-growth gives the answer if no counts are carried yet, or if they would take too much memory.
    """

    name = "incremental"

    def __init__(self) -> None:
        self._border: Border | None = None
        self._backoff = Backoff()

    def mine(self, view: View, task: Task) -> Itemsets:
        found = self.update(view, task)
        if found is None:
            found = FPGrowth().mine(view, task)
            self.start(view, task, found.size)
        return found

    def start(self, view: View, task: Task, n_itemsets: int) -> None:
        """Start carrying counts, unless the view is not live or the state would be too large."""
        if view.live is not None and n_itemsets <= _MAX_FREQUENT_SETS and self._backoff.ready():
            try:
                self._border = Border(view, view.live, task, n_itemsets)
            except StateTooLarge:
                self._backoff.failed()

    def stop(self) -> None:
        """Drop the carried counts."""
        self._border = None

    def update(self, view: View, task: Task) -> Itemsets | None:
        """Return the answer from the carried counts, or None if they can't give it."""
        if view.live is None or self._border is None:
            return None
        border, self._border = self._border, None  # restored only if the update succeeds
        try:
            found = border.update(view, task)
        except StateTooLarge:
            return None
        self._border = border
        return found


class Border:
    """The carried counts of one window. After any error, such as `StateTooLarge`, discard it."""

    def __init__(self, view: View, live: Live, task: Task, n_itemsets: int) -> None:
        self._live, self._cursor = live, live.cursor()
        self._index = ItemIndex(max_bytes=(128 << 20) + 32 * int(view.header().counts.sum()))
        self._trie = ItemsetTrie(MAX_ROWS)  # its items are the index's rows
        self._is_expanded = np.zeros(0, np.bool_)  # for each node
        self._bloom_filter = candidates.empty_bloom_filter(n_itemsets)
        self._pair_threshold = task.min_count  # every pair that reaches this is carried
        self._index.reserve_ids(view.n_ids)
        self._extend(view, task, max_sets=50 * n_itemsets + 100_000)
        self._compact(task.min_count)

    def update(self, view: View, task: Task) -> Itemsets:
        """Apply the window's changes, and return the frequent itemsets."""
        if (deltas := self._cursor.read()) is None:
            raise StateTooLarge
        self._index.reserve_ids(view.n_ids)
        if deltas:
            self._apply(deltas)
        n_items = self._extend(view, task, max_sets=2 * len(self._trie) + 100_000)

        self._n_updates += 1
        has_grown = len(self._trie) > _MAX_GROWTH * self._compacted_size
        if has_grown or self._n_updates >= tuning.updates_per_compaction:
            self._compact(task.min_count)
        trie = self._trie
        frequent = (trie.count >= task.min_count).nonzero()[0]
        if task.max_length < len(self._index.ids):
            frequent = frequent[trie.length.take(frequent) <= task.max_length]
        found = trie.itemsets(frequent)
        if np.count_nonzero(found.parent < 0) > n_items:
            raise StateTooLarge  # this query hides an item that an earlier one had
        return found.renumber(self._index.ids)

    def _apply(self, deltas: list[Delta]) -> None:
        """Update the index, and every carried count, from only the changed baskets."""
        index, trie = self._index, self._trie
        baskets = Rows.concatenate([delta.baskets for delta in deltas])
        signs = np.array([d.sign for d in deltas]).repeat([len(d.slots) for d in deltas])
        tracked = api.renumber(baskets, index.arrays.row)
        changes = api.DeltaBitmaps.of(tracked, signs, len(index.ids))
        index.reserve(0, max(int(delta.slots.max()) for delta in deltas) + 1)
        step = tuning.recount_batch
        jobs = [
            partial(index.count_pairs, baskets, signs, self._pair_threshold),
            *(partial(changes.recount, trie, at, at + step) for at in range(1, len(trie), step)),
            partial(index.set_bits, deltas),
        ]
        api.map_on_cores(call, jobs, 2 * len(baskets.values))

    def _extend(self, view: View, task: Task, max_sets: int) -> int:
        """Start carrying whatever may have turned frequent: items, then pairs, then longer sets.

        Return the number of frequent items.
        """
        index, trie = self._index, self._trie
        if task.min_count < self._pair_threshold:
            self._pair_threshold = task.min_count
            index.arrays.is_dirty[:] = True

        frequent = view.header(task.min_count).items
        if (index.arrays.row.take(frequent) < 0).any() or not index.n_shared_rows:
            # Finding an item's baskets is slow, so also track those that are nearly frequent.
            items, counts = view.header(math.ceil(_TRACK_FROM * task.min_count))
            new = (index.arrays.row.take(items) < 0).nonzero()[0]
            # Rules are made from sets in the order of their labels, so that order saves sorting.
            new = new[api.label_order(view.labels(items[new]))]
            rows = index.track(items[new], self._live, self._pair_threshold)
            trie.add(Itemsets(np.full(len(rows), -1, np.int32), rows, counts[new]))

        done = 0
        while done < len(index.ids):
            self._reserve(max_sets)
            done = _carry_pairs(trie.nodes, done, index.arrays, self._pair_threshold)
        self._expand_frequent(task, max_sets)
        return len(frequent)

    def _expand_frequent(self, task: Task, max_sets: int) -> None:
        """Expand the newly frequent itemsets, and count their candidates over the whole window."""
        trie, bitmaps, start = self._trie, self._index.arrays.bitmaps, 0
        scratch = np.empty((2, len(bitmaps) + 1), np.int32)
        while start < (stop := len(trie)):
            is_due = (trie.count[start:] >= task.min_count) > self._is_expanded[start:stop]
            due, start = is_due.nonzero()[0] + start, stop
            while len(due):
                first, joins = len(trie), np.empty((2, self._reserve(max_sets)), np.int32)
                expanded = self._expanded
                done = candidates.expand(trie.nodes, due, task.max_length, expanded, scratch, joins)
                due, n_new = due[done:], len(trie) - first
                if n_new:
                    bases, items = joins[:, :n_new]
                    trie.count[first:] = api.count_extensions(trie, bases, items, bitmaps)

    @property
    def _expanded(self) -> candidates.ExpandedSets:
        pairs = self._index.arrays.expanded_pairs
        return candidates.ExpandedSets(self._is_expanded, pairs, self._bloom_filter)

    def _reserve(self, max_sets: int) -> int:
        """Reserve space for a batch of candidates, and return its size."""
        if len(self._trie) > min(max_sets, _MAX_CARRIED_SETS):
            raise StateTooLarge
        n_spare = tuning.candidate_batch + len(self._index.ids)
        self._trie.reserve(n_spare)
        self._is_expanded = api.with_capacity(self._is_expanded, len(self._trie.nodes.parent))
        return n_spare

    def _compact(self, min_count: int) -> None:
        """Unexpand the infrequent itemsets, drop what only they needed, and sort the rest."""
        old = self._trie
        frequent = old.count >= min_count
        is_expanded = api.with_capacity(self._is_expanded, len(old))[: len(old)] & frequent
        is_tracked = old.count >= _TRACK_UNTIL * min_count
        needed = np.where(old.length == 1, is_tracked, frequent & (old.length == 2))
        candidates.mark_candidates(old.nodes, is_expanded, needed)
        self._index.untrack(old.item[(old.length == 1) & ~needed].astype(np.int64))

        # The quickest order to count in has siblings together, and their parents in preorder.
        kept = np.flatnonzero(needed)
        kept = kept[np.argsort(old.ranks()[old.parent[kept]] * np.int64(MAX_ROWS) + old.item[kept])]
        capacity = len(kept) * 4 // 3 + tuning.candidate_batch + len(self._index.ids)
        self._trie = ItemsetTrie(MAX_ROWS, capacity)
        self._trie.add(old.itemsets(kept)._replace(count=np.full(len(kept), api.UNCOUNTED)))
        self._trie.count[1:] = old.count[kept]

        expanded = np.flatnonzero(is_expanded[kept]) + 1
        self._is_expanded = np.zeros(len(self._trie), np.bool_)
        self._bloom_filter = candidates.empty_bloom_filter(len(expanded))
        self._index.arrays.expanded_pairs[:] = 0
        candidates.mark_expanded(self._trie.nodes, expanded, self._expanded)
        self._pair_threshold, self._compacted_size, self._n_updates = min_count, len(self._trie), 0


@kernel
def _carry_pairs(trie: Nodes, done: int, index: IndexArrays, threshold: int) -> int:
    """Add the dirty rows' pairs that reach `threshold` to the trie. Return the row to resume at."""
    for high in range(done, len(index.is_dirty)):
        if index.is_dirty[high]:
            if not api.has_capacity(trie, high):
                return high
            index.is_dirty[high] = False
            for low in range(high):
                count = index.pairs[item_index.pair_cell(high, low)]
                if count >= threshold and not item_index.is_expanded_pair(index, high, low):
                    trie.count[api.intern(trie, api.child(trie, api.EMPTY, low), high)] = count
    return len(index.is_dirty)

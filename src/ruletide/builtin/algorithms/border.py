"""For the incremental algorithm: the frequent itemsets and their negative border, kept counted.

A set is *open* from when it is first seen to be frequent. Every longer set whose subsets are all
open is carried, so no set that is not carried can be frequent. A set stays open when it falls
below the threshold, until the next tidying, so one that wobbles across it costs nothing.
"""

from __future__ import annotations

import math
from functools import partial
from operator import call

import numpy as np

from ruletide.builtin.algorithms.candidates import (
    CandidateGenerator,
    empty_sieve,
    mark_candidates,
    open_sets,
    reopen,
)
from ruletide.builtin.algorithms.item_index import (
    MAX_ROWS,
    Arrays,
    ItemIndex,
    StateTooLarge,
    are_partners,
    pair_cell,
)
from ruletide.engine.kernels.jit import kernel
from ruletide.engine.kernels.rows import renumber, take
from ruletide.engine.kernels.threads import map_on_cores
from ruletide.engine.rules.rank import lexical_order
from ruletide.engine.views.bitmaps import Turnover, count_extensions
from ruletide.engine.views.trie import (
    EMPTY,
    UNCOUNTED,
    ItemsetTrie,
    Nodes,
    child,
    has_room,
    intern,
)
from ruletide.hooks.view import Delta, Live, View
from ruletide.model.arrays import Rows, with_room
from ruletide.model.event import label_order
from ruletide.model.itemsets import Itemsets, Task
from ruletide.model.tuning import tuning

_MAX_SETS = 4_000_000
#: As shares of the threshold: where an item's pairs start to be counted, and where they stop.
_TRACK_FROM, _TRACK_UNTIL = 0.9, 0.75
#: Tidy when the carried sets have grown by this factor, or after this many updates.
_TIDY_GROWTH = 1.3


class Border:
    """Counts that follow one window. After any error, such as `StateTooLarge`, drop it."""

    def __init__(self, view: View, live: Live, task: Task, n_itemsets: int) -> None:
        self.cursor = live.cursor()
        self._index = ItemIndex(max_bytes=(128 << 20) + 32 * int(view.header().counts.sum()))
        self._trie = ItemsetTrie(MAX_ROWS)  # its items are the index's rows
        self._open, self._sieve = np.zeros(0, np.bool_), empty_sieve(n_itemsets)
        self._floor = task.min_count  # every pair that reaches this is carried
        self._index.reserve_ids(view.n_ids)
        self._widen(view, live, task, min(_MAX_SETS, 50 * n_itemsets + 100_000))
        self._tidy(task.min_count)

    def update(self, deltas: list[Delta], view: View, live: Live, task: Task) -> Itemsets:
        """Take in what changed, and give the frequent itemsets."""
        self._index.reserve_ids(view.n_ids)
        if deltas:
            self._take_in(deltas)
        n_items = self._widen(view, live, task, min(_MAX_SETS, 2 * len(self._trie) + 100_000))

        self._age += 1
        if (
            len(self._trie) > _TIDY_GROWTH * self._tidy_size
            or self._age >= tuning.updates_per_compaction
        ):
            self._tidy(task.min_count)
        trie = self._trie
        frequent = (trie.count >= task.min_count).nonzero()[0]
        if task.max_length < len(self._index.ids):
            frequent = frequent[trie.length.take(frequent) <= task.max_length]
        parents, rows, counts = trie.itemsets(frequent)
        if np.count_nonzero(parents < 0) > n_items:
            raise StateTooLarge  # this query leaves out an item that another didn't
        return Itemsets(parents, take(self._index.ids, rows), counts)

    def _take_in(self, deltas: list[Delta]) -> None:
        """Update the index, and every carried count from bitmaps of only these baskets."""
        index, trie = self._index, self._trie
        baskets = Rows.concatenate([delta.baskets for delta in deltas])
        signs = np.array([d.sign for d in deltas]).repeat([len(d.slots) for d in deltas])
        turnover = Turnover.of(renumber(baskets, index.arrays.row), signs, len(index.ids))
        index.reserve_slots(max(int(delta.slots.max()) for delta in deltas) + 1)
        jobs = [
            partial(index.count_pairs, baskets, signs, self._floor),
            *(
                partial(turnover.recount, trie, at, at + tuning.recount_batch)
                for at in range(1, len(trie), tuning.recount_batch)
            ),
            partial(index.mark, deltas),
        ]
        map_on_cores(call, jobs, 2 * len(baskets.values))

    def _widen(self, view: View, live: Live, task: Task, max_sets: int) -> int:
        """Carry whatever may have turned frequent: items, then pairs, then longer sets.

        Returns how many items are frequent.
        """
        index, trie = self._index, self._trie
        if task.min_count < self._floor:
            self._floor = task.min_count
            index.arrays.crossed[:] = True

        frequent = view.header(task.min_count).items
        if (index.arrays.row.take(frequent) < 0).any() or not index.arrays.shared.size:
            # Finding an item's baskets is dear, so take in those that are nearly frequent too.
            items, counts = view.header(math.ceil(_TRACK_FROM * task.min_count))
            new = (index.arrays.row.take(items) < 0).nonzero()[0]
            # Rules are made from sets in the order of their labels, so that order saves sorting.
            new = new[label_order(view.labels(items[new]))]
            rows = index.track(items[new], live, self._floor)
            trie.add(Itemsets(np.full(len(rows), -1, np.int32), rows, counts[new]))

        done = 0
        while done < len(index.ids):
            self._reserve(max_sets)
            done = _carry_pairs(trie.nodes, done, index.arrays, self._floor)
        self._open_sets(task, max_sets)
        return len(frequent)

    def _open_sets(self, task: Task, max_sets: int) -> None:
        """Open the frequent sets, and count over the whole window the candidates they complete."""
        trie, bitmaps, start = self._trie, self._index.arrays.bitmaps, 0
        scratch = np.empty((2, len(bitmaps) + 1), np.int32)
        while start < (stop := len(trie)):
            is_due = (trie.count[start:] >= task.min_count) > self._open[start:stop]
            due, start = is_due.nonzero()[0] + start, stop
            while len(due):
                first, joins = len(trie), np.empty((2, self._reserve(max_sets)), np.int32)
                done = open_sets(trie.nodes, due, task.max_length, self._openings, scratch, joins)
                due, n_new = due[done:], len(trie) - first
                if n_new:
                    bases, items = joins[0, :n_new], joins[1, :n_new]
                    trie.count[first:] = count_extensions(trie, bases, items, bitmaps)

    @property
    def _openings(self) -> CandidateGenerator:
        return CandidateGenerator(self._open, self._index.arrays.partners, self._sieve)

    def _reserve(self, max_sets: int) -> int:
        if len(self._trie) > max_sets:
            raise StateTooLarge
        room = tuning.candidate_batch + len(self._index.ids)
        self._trie.reserve(room)
        self._open = with_room(self._open, len(self._trie.nodes.parent))
        return room

    def _tidy(self, min_count: int) -> None:
        """Close the sets that are not frequent, drop what only they needed, and sort the rest."""
        old = self._trie
        frequent = old.count >= min_count
        is_open = with_room(self._open, len(old))[: len(old)] & frequent
        needed = np.where(
            old.length == 1, old.count >= _TRACK_UNTIL * min_count, frequent & (old.length == 2)
        )
        mark_candidates(old.nodes, is_open, needed)
        self._index.untrack(old.item[(old.length == 1) & ~needed].astype(np.int64))

        # The quickest order to count in has siblings together, and their parents in preorder.
        kept = np.flatnonzero(needed)
        kept = kept[lexical_order([old.ranks()[old.parent[kept]], old.item[kept]])]
        self._trie = ItemsetTrie(
            MAX_ROWS, len(kept) * 4 // 3 + tuning.candidate_batch + len(self._index.ids)
        )
        self._trie.add(old.itemsets(kept)._replace(count=np.full(len(kept), UNCOUNTED)))
        self._trie.count[1:] = old.count[kept]

        reopened = np.flatnonzero(is_open[kept]) + 1
        self._open, self._sieve = np.zeros(len(self._trie), np.bool_), empty_sieve(len(reopened))
        self._index.arrays.partners[:] = 0
        reopen(self._trie.nodes, reopened, self._openings)
        self._floor, self._tidy_size, self._age = min_count, len(self._trie), 0


@kernel
def _carry_pairs(trie: Nodes, done: int, index: Arrays, floor: int) -> int:
    for high in range(done, len(index.crossed)):
        if index.crossed[high]:
            if not has_room(trie, high):
                return high
            index.crossed[high] = False
            for low in range(high):
                count = index.pairs[pair_cell(high, low)]
                if count >= floor and not are_partners(index, high, low):
                    trie.count[intern(trie, child(trie, EMPTY, low), high)] = count
    return len(index.crossed)

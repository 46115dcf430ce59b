"""FP-growth (Han, Pei and Yin, 2000), with pattern bases held as bit masks where they fit."""

from __future__ import annotations

from dataclasses import replace
from itertools import chain
from threading import Lock
from typing import NamedTuple

import numpy as np

from ruletide import Itemsets, Rows, Task, View
from ruletide import algorithm_api as api
from ruletide.algorithm_api import Header, Ints, Longs, Paths, inline_kernel, kernel
from ruletide.builtin.algorithms import bitmask_growth as masks
from ruletide.builtin.algorithms.bitmask_growth import ALL, CLOSED, MAXIMAL, NON_REDUNDANT

_KINDS = {
    "all": ALL,
    "generators": masks.GENERATORS,
    "self-sufficient": NON_REDUNDANT,  # the statistical tests come afterwards
    "closed": CLOSED,
    "maximal": MAXIMAL,
}
_TOO_WIDE = -3
_JOBS_PER_CORE = 4
#: An item's paths are scattered in memory, so each is prefetched this many iterations early.
_PREFETCH_DISTANCE = 4


class FPGrowth:
    """Grows each itemset from its conditional pattern base, on all cores."""

    name = "fpgrowth"
    kinds = tuple(_KINDS)

    def mine(self, view: View, task: Task) -> Itemsets:
        paths = view.paths(task.min_count)
        is_small = len(paths.rows.values) < api.MIN_PARALLEL_CELLS
        n_jobs = 1 if is_small else _JOBS_PER_CORE * api.n_cores()
        return _Search(paths, task, _Budget(task)).run(len(paths.header.items), n_jobs)


class _Problem(NamedTuple):
    """The inputs of one search, as kernels take them."""

    paths: Paths
    tidlists: Rows  # for each item, the paths through it
    goal: masks.Goal


class ItemCounter(NamedTuple):
    """Scratch space for the counts of one pattern base, and the list of the items that it has."""

    counts: Longs  # for each item; all 0 between uses
    items: Ints


def empty_counter(n_items: int) -> ItemCounter:
    return ItemCounter(np.zeros(n_items, np.int64), np.empty(n_items + 1, np.int32))


class _Budget:
    """Counts the itemsets that all threads have found, and checks them against the budget."""

    def __init__(self, task: Task) -> None:
        self.n_found, self._task, self._lock = 0, task, Lock()

    def add(self, n_itemsets: int) -> None:
        with self._lock:
            self.n_found += n_itemsets
        self._task.check(self.n_found)


class _Search:
    """Mines one set of paths, one header item at a time. Different items can run in parallel.

    `depth` is the length of the itemset on which the paths are conditional.
    """

    def __init__(self, paths: Paths, task: Task, budget: _Budget, depth: int = 0) -> None:
        tidlists = api.transpose(paths.rows, len(paths.header.items))
        goal = masks.Goal(_KINDS[task.kind], task.min_count, task.max_length - depth)
        self._problem = _Problem(paths, tidlists, goal)
        self._task, self._budget, self._depth = task, budget, depth
        self._entries_per_set = 1 if goal.kind < CLOSED else 4  # prefixes take entries too

    def run(self, n_items: int, n_jobs: int = 1) -> Itemsets:
        """Return the itemsets whose last item is among the first `n_items` of the header."""
        items = self._problem.paths.header.items[:n_items]
        jobs = [np.arange(first, n_items, n_jobs, dtype=np.int32) for first in range(n_jobs)]
        n_cells = len(self._problem.paths.rows.values)
        found = api.map_on_cores(self._mine_items, jobs, n_cells, self._task.progress)
        return Itemsets.concatenate(list(chain(*found))).renumber(items)

    def _mine_items(self, items: Ints) -> list[Itemsets]:
        """Find the itemsets that end in these items, enlarging the kernel's arrays as they fill."""
        counter, stack = empty_counter(self._problem.tidlists.n), masks.empty_stack(1 << 14)
        max_entries = (self._task.budget + 1) * self._entries_per_set + masks.MAX_ITEMS
        found, parts, wide = Itemsets.empty(1 << 14), [], []
        while len(items):
            done, size, status = _mine(self._problem, items, counter, stack, found)
            items = items[done:]
            if status == masks.FOUND_FULL:
                n_entries = self._budget.n_found + found.size - masks.MAX_ITEMS
                self._task.check(n_entries // self._entries_per_set)
            if size:
                parts.append(found.head(size))
                self._budget.add(int(np.count_nonzero(parts[-1].count)))
            if status == masks.FOUND_FULL:
                found = Itemsets.empty(min(4 * found.size, max_entries))
            elif status == masks.STACK_FULL:
                stack = masks.empty_stack(4 * len(stack.bits))
            elif status == _TOO_WIDE:
                wide.append(int(items[0]))
                items = items[1:]
        return parts + [self._mine_wide(item) for item in wide]

    def _mine_wide(self, item: int) -> Itemsets:
        """Recursively mine an item whose pattern base has too many frequent items for bit masks."""
        paths, tidlists, (kind, min_count, _) = self._problem
        self._budget.add(1)
        if kind == ALL:
            self._task.check(2**self._depth)  # the subsets of the set that led here
        tids, count = tidlists.row(item), paths.header.counts[item]
        rows, weights = paths.rows.take(tids), paths.weights[tids]
        api.add_counts(rows, weights, counts := np.zeros(tidlists.n, np.int64))
        frequent = np.flatnonzero(counts >= min_count).astype(np.int32)
        frequent = frequent[np.argsort(-counts[frequent], kind="stable")]
        is_perfect = (counts[frequent] == count) & (frequent < item) & (kind != ALL)
        to_try = frequent[(frequent < item) & ~is_perfect]
        # Later items are never tried, but they show which branches have no closed set.
        items = np.concatenate((to_try, frequent[(frequent > item) & (kind >= CLOSED)]))
        rows = api.sorted_rows(rows, api.positions_of(items, tidlists.n), len(items))

        prefix = [item, *frequent[is_perfect & (kind >= CLOSED)]]
        if kind == MAXIMAL:
            has_all = rows.sums(np.arange(len(items)) < len(to_try)) == len(to_try)
            if (joint_count := weights[has_all].sum()) >= min_count:
                return Itemsets.empty().with_prefix([*prefix, *to_try], joint_count)
        base = Paths(Header(items, counts[items]), rows, weights)
        task = replace(self._task, progress=lambda fraction: None)
        search = _Search(base, task, self._budget, self._depth + 1)
        found = search.run(len(to_try))
        if kind == NON_REDUNDANT:
            perfect = frequent[is_perfect]
            self._budget.add(len(perfect))
            leaves = Itemsets.from_rows(Rows(np.arange(len(perfect) + 1), perfect), count)
            found = Itemsets.concatenate([found, leaves])
        return found.with_prefix(prefix, count)


@kernel
def _mine(
    problem: _Problem, items: Ints, counter: ItemCounter, stack: masks.MaskStack, found: Itemsets
) -> tuple[int, int, int]:
    """Find the itemsets that end in each of `items`.

    Return the number of items done, the number of entries in `found`, and a status, which is
    negative if it had to stop.
    """
    paths, tidlists, goal = problem
    size = 0
    for done in range(len(items)):
        item, n_frequent = items[done], 0
        if goal.kind >= CLOSED and _implies_later_item(problem, item):
            continue
        if goal.max_length > 1:
            n_frequent = count_base(paths, tidlists, item, goal.min_count, counter)
        only_pairs = n_frequent < 2 or goal.max_length == 2
        stop = size + 1 + n_frequent * only_pairs
        if stop > len(found.item):
            stop = masks.FOUND_FULL
        else:
            found.parent[size], found.item[size] = -1, item
            found.count[size] = paths.header.counts[item]
            if only_pairs:
                for at in range(n_frequent):
                    pair, other = size + 1 + at, counter.items[at]
                    found.parent[pair], found.item[pair] = size, other
                    found.count[pair] = counter.counts[other]
            elif n_frequent > masks.MAX_ITEMS:
                stop = _TOO_WIDE
            elif tidlists.offsets[item + 1] - tidlists.offsets[item] > len(stack.bits):
                stop = masks.STACK_FULL
            else:
                n_paths = _push_base(problem, item, n_frequent, counter, stack)
                stop = masks.grow(stack, n_paths, found, size + 1, goal)
        for at in range(n_frequent):
            counter.counts[counter.items[at]] = 0
        if stop < 0:
            return done, size, stop
        size = stop
    return len(items), size, 0


@inline_kernel
def count_base(
    paths: Paths, tidlists: Rows, item: int, min_count: int, counter: ItemCounter
) -> int:
    """Count the items of `item`'s conditional pattern base. Return how many are frequent.

    The base is what comes before `item` in the paths through it, which `tidlists` lists. The
    frequent items are left at the start of `counter.items`, and the caller must set their counts
    back to 0.
    """
    offsets, values = paths.rows
    tids, n_seen = tidlists.values, 0
    for tid_at in range(tidlists.offsets[item], tidlists.offsets[item + 1]):
        path = tids[tid_at]
        if tid_at + 2 * _PREFETCH_DISTANCE < len(tids):
            soon, later = tids[tid_at + _PREFETCH_DISTANCE], tids[tid_at + 2 * _PREFETCH_DISTANCE]
            api.prefetch(offsets, later)
            api.prefetch(paths.weights, soon)
            api.prefetch(values, offsets[soon])
        at, weight = offsets[path], paths.weights[path]
        while values[at] != item:
            other = values[at]
            counter.items[n_seen] = other
            n_seen += counter.counts[other] == 0
            counter.counts[other] += weight
            at += 1
    n_frequent = 0
    for seen in range(n_seen):
        other = counter.items[seen]
        if counter.counts[other] >= min_count:
            counter.items[n_frequent] = other
            n_frequent += 1
        else:
            counter.counts[other] = 0
    return n_frequent


@inline_kernel
def _implies_later_item(problem: _Problem, item: int) -> bool:
    """Return whether a later item is in all this item's paths, so none of its sets is closed."""
    (header, rows, _), (offsets, tids), _ = problem
    at = rows.offsets[tids[offsets[item]] + 1] - 1
    while rows.values[at] != item:
        other, own_at = rows.values[at], offsets[item]
        if header.counts[other] >= header.counts[item]:
            for other_at in range(offsets[other], offsets[other + 1]):
                if tids[other_at] > tids[own_at]:
                    break
                own_at += tids[other_at] == tids[own_at]
                if own_at == offsets[item + 1]:
                    return True
        at -= 1
    return False


@inline_kernel
def _push_base(
    problem: _Problem, item: int, n_frequent: int, counter: ItemCounter, stack: masks.MaskStack
) -> int:
    """Put a counted pattern base on the stack as bit masks. Return its number of paths."""
    # The more frequent an item is here, the lower its bit.
    for at in range(n_frequent):
        other, bit = counter.items[at], at
        while bit and counter.counts[stack.items[bit - 1]] < counter.counts[other]:
            stack.items[bit], bit = stack.items[bit - 1], bit - 1
        stack.items[bit] = other
    bits = counter.counts  # reused: it is 0 for other items, and these counts are no longer needed
    for bit in range(n_frequent):
        bits[stack.items[bit]] = 1 << bit

    (_, (offsets, values), weights), tidlists, n_paths = problem.paths, problem.tidlists, 0
    for tid_at in range(tidlists.offsets[item], tidlists.offsets[item + 1]):
        path = tidlists.values[tid_at]
        at, mask = offsets[path], 0
        while values[at] != item:
            mask |= bits[values[at]]
            at += 1
        n_paths = masks.push_path(stack, 0, n_paths, mask, weights[path], mask)
    return n_paths

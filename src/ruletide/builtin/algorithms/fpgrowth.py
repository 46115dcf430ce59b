"""FP-growth (Han, Pei and Yin, 2000), with pattern bases held as bit masks where they fit."""

from __future__ import annotations

from dataclasses import replace
from threading import Lock
from typing import NamedTuple

import numpy as np

from ruletide.builtin.algorithms.bases import Tallies, empty_tallies, tally_base
from ruletide.builtin.algorithms.masks import (
    FOUND_FULL,
    MAX_ITEMS,
    STACK_FULL,
    Masks,
    empty_stack,
    grow,
    push,
)
from ruletide.kernels.jit import kernel, step
from ruletide.kernels.rows import transpose
from ruletide.kernels.threads import map_on_cores, n_cores
from ruletide.model.arrays import Ints, Rows
from ruletide.model.itemsets import Itemsets, Task
from ruletide.protocols.view import Paths, View
from ruletide.views.base import TableView, pattern_base

_TOO_WIDE = -3
#: Starting threads takes about as long as mining paths with this many items in all.
_CELLS_FOR_THREADS = 20_000
_SHARES_PER_CORE = 4


class FPGrowth:
    """Grows each itemset from its conditional pattern base, on all cores."""

    name = "fpgrowth"

    def mine(self, view: View, task: Task) -> Itemsets:
        paths = view.paths(task.min_count)
        small = len(paths.rows.values) < _CELLS_FOR_THREADS
        return _Search(paths, task, _Spent(task)).run(1 if small else _SHARES_PER_CORE * n_cores())


class _Problem(NamedTuple):
    paths: Paths
    holders: Rows  # for each item, the paths through it
    min_count: int
    max_length: int


class _Spent:
    """The itemsets found so far, on all threads."""

    def __init__(self, task: Task) -> None:
        self.total, self._task, self._lock = 0, task, Lock()

    def add(self, n_itemsets: int) -> None:
        with self._lock:
            self.total += n_itemsets
        self._task.check(self.total)


class _Search:
    """Mines one set of paths. The itemsets that end in each header item are independent."""

    def __init__(self, paths: Paths, task: Task, spent: _Spent, depth: int = 0) -> None:
        holders = transpose(paths.rows, len(paths.header.items))
        self._problem = _Problem(paths, holders, task.min_count, task.max_length - depth)
        self._task, self._spent, self._depth = task, spent, depth

    def run(self, n_shares: int = 1) -> Itemsets:
        items = self._problem.paths.header.items
        shares = [
            np.arange(len(items), dtype=np.int32)[first::n_shares].copy()
            for first in range(n_shares)
        ]
        parts = []
        for done, found in enumerate(map_on_cores(self._mine_share, shares), 1):
            parts += found
            self._task.progress(done / n_shares)
        return Itemsets.concatenate(parts).renumber(items)

    def _mine_share(self, items: Ints) -> list[Itemsets]:
        tallies, stack = empty_tallies(self._problem.holders.n), empty_stack(1 << 14)
        found, parts, wide = Itemsets.empty(1 << 14), [], []
        while len(items):
            done, size, trouble = _mine(self._problem, items, tallies, stack, found)
            items = items[done:]
            if trouble == FOUND_FULL:
                self._task.check(self._spent.total + found.size + 1)
            if size:
                parts.append(found.head(size))
                self._spent.add(size)
            if trouble == FOUND_FULL:
                found = Itemsets.empty(min(4 * found.size, self._task.budget))
            elif trouble == STACK_FULL:
                stack = empty_stack(4 * len(stack.bits))
            elif trouble == _TOO_WIDE:
                wide.append(int(items[0]))
                items = items[1:]
        return parts + [self._mine_wide(item) for item in wide]

    def _mine_wide(self, item: int) -> Itemsets:
        """A pattern base with too many frequent items for masks is a problem like the first."""
        paths, holders, min_count, _ = self._problem
        self._spent.add(1)
        self._task.check(2**self._depth)  # the subsets of the set that led here
        rows, weights = pattern_base(paths, holders, item)
        base = TableView(rows, weights=weights, n_ids=item).paths(min_count)
        task = replace(self._task, progress=lambda share: None)
        below = _Search(base, task, self._spent, self._depth + 1).run()
        return below.under(item, paths.header.counts[item])


@kernel
def _mine(
    problem: _Problem, items: Ints, tallies: Tallies, stack: Masks, found: Itemsets
) -> tuple[int, int, int]:
    """Find the sets that end in each item. Returns items done, sets found, and what stopped it."""
    paths, holders, min_count, max_length = problem
    size = 0
    for done in range(len(items)):
        item = items[done]
        n_frequent = tally_base(paths, holders, item, min_count, tallies) if max_length > 1 else 0
        stop = size + 1 + n_frequent
        if stop > len(found.item):
            stop = FOUND_FULL
        else:
            found.parent[size], found.item[size] = -1, item
            found.count[size] = paths.header.counts[item]
            if n_frequent < 2 or max_length == 2:
                for at in range(n_frequent):
                    pair, other = size + 1 + at, tallies.items[at]
                    found.parent[pair], found.item[pair] = size, other
                    found.count[pair] = tallies.counts[other]
            elif n_frequent > MAX_ITEMS:
                stop = _TOO_WIDE
            elif holders.offsets[item + 1] - holders.offsets[item] > len(stack.bits):
                stop = STACK_FULL
            else:
                n_paths = _stack_base(problem, item, n_frequent, tallies, stack)
                stop = grow(stack, n_paths, found, size + 1, min_count, max_length - 1)
        for at in range(n_frequent):
            tallies.counts[tallies.items[at]] = 0
        if stop < 0:
            return done, size, stop
        size = stop
    return len(items), size, 0


@step
def _stack_base(
    problem: _Problem, item: int, n_frequent: int, tallies: Tallies, stack: Masks
) -> int:
    """Put a tallied pattern base on the stack, as masks. Returns how many."""
    # The more frequent an item is here, the lower its bit.
    for at in range(n_frequent):
        other, bit = tallies.items[at], at
        while bit and tallies.counts[stack.items[bit - 1]] < tallies.counts[other]:
            stack.items[bit], bit = stack.items[bit - 1], bit - 1
        stack.items[bit] = other
    flags = tallies.counts  # it is 0 for every other item, and these counts are done with
    for bit in range(n_frequent):
        flags[stack.items[bit]] = 1 << bit

    (_, (offsets, values), weights), holders, n_paths = problem.paths, problem.holders, 0
    for holder in range(holders.offsets[item], holders.offsets[item + 1]):
        path = holders.values[holder]
        at, mask = offsets[path], 0
        while values[at] != item:
            mask |= flags[values[at]]
            at += 1
        n_paths = push(stack, 0, n_paths, mask, weights[path])
    return n_paths

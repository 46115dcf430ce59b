"""FP-growth (Han, Pei and Yin, 2000), with pattern bases held as bit masks where they fit."""

from __future__ import annotations

from dataclasses import replace
from itertools import chain
from threading import Lock
from typing import NamedTuple

import numpy as np

from ruletide.builtin.algorithms.masks import (
    ALL,
    CLOSED,
    FOUND_FULL,
    GENERATORS,
    MAX_ITEMS,
    MAXIMAL,
    STACK_FULL,
    Goal,
    Masks,
    empty_stack,
    grow,
    push,
)
from ruletide.builtin.algorithms.pattern_base import Tallies, empty_tallies, tally_base
from ruletide.engine.kernels.jit import inline_kernel, kernel
from ruletide.engine.kernels.rows import transpose
from ruletide.engine.kernels.threads import CELLS_FOR_THREADS, map_on_cores, n_cores
from ruletide.engine.views.view import TableView
from ruletide.hooks.view import Header, Paths, View
from ruletide.model.arrays import Ints, Rows
from ruletide.model.itemsets import Itemsets, Task

_KINDS = {"all": ALL, "generators": GENERATORS, "closed": CLOSED, "maximal": MAXIMAL}
_TOO_WIDE = -3
_SHARES_PER_CORE = 4


class FPGrowth:
    """Grows each itemset from its conditional pattern base, on all cores."""

    name = "fpgrowth"
    kinds = tuple(_KINDS)

    def mine(self, view: View, task: Task) -> Itemsets:
        paths = view.paths(task.min_count)
        small = len(paths.rows.values) < CELLS_FOR_THREADS
        return _Search(paths, task, _Spent(task)).run(
            len(paths.header.items), 1 if small else _SHARES_PER_CORE * n_cores()
        )


class _Problem(NamedTuple):
    paths: Paths
    tidlists: Rows  # for each item, the paths through it
    goal: Goal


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
        tidlists = transpose(paths.rows, len(paths.header.items))
        goal = Goal(_KINDS[task.kind], task.min_count, task.max_length - depth)
        self._problem = _Problem(paths, tidlists, goal)
        self._task, self._spent, self._depth = task, spent, depth
        self._entries_per_set = 1 if goal.kind < CLOSED else 4  # with those that are only prefixes

    def run(self, n_items: int, n_shares: int = 1) -> Itemsets:
        """The sets of the header's first `n_items`."""
        items = self._problem.paths.header.items[:n_items]
        shares = [
            np.arange(len(items), dtype=np.int32)[first::n_shares].copy()
            for first in range(n_shares)
        ]
        found = map_on_cores(self._mine_share, shares, CELLS_FOR_THREADS, self._task.progress)
        return Itemsets.concatenate(list(chain(*found))).renumber(items)

    def _mine_share(self, items: Ints) -> list[Itemsets]:
        tallies, stack = empty_tallies(self._problem.tidlists.n), empty_stack(1 << 14)
        most = (self._task.budget + 1) * self._entries_per_set + MAX_ITEMS
        found, parts, wide = Itemsets.empty(1 << 14), [], []
        while len(items):
            done, size, trouble = _mine(self._problem, items, tallies, stack, found)
            items = items[done:]
            if trouble == FOUND_FULL:
                self._task.check(
                    (self._spent.total + found.size - MAX_ITEMS) // self._entries_per_set
                )
            if size:
                parts.append(found.head(size))
                self._spent.add(int(np.count_nonzero(parts[-1].count)))
            if trouble == FOUND_FULL:
                found = Itemsets.empty(min(4 * found.size, most))
            elif trouble == STACK_FULL:
                stack = empty_stack(4 * len(stack.bits))
            elif trouble == _TOO_WIDE:
                wide.append(int(items[0]))
                items = items[1:]
        return parts + [self._mine_wide(item) for item in wide]

    def _mine_wide(self, item: int) -> Itemsets:
        """A pattern base with too many frequent items for masks is a problem like the first."""
        paths, tidlists, (kind, min_count, _) = self._problem
        self._spent.add(1)
        if kind == ALL:
            self._task.check(2**self._depth)  # the subsets of the set that led here
        through, count = tidlists.row(item), paths.header.counts[item]
        view = TableView(paths.rows.take(through), weights=paths.weights[through], n_ids=tidlists.n)
        frequent, places = view.item_counts >= min_count, np.arange(tidlists.n)
        is_perfect = (view.item_counts == count) & (places < item) & (kind != ALL)
        to_try = view.in_order(frequent & (places < item) & ~is_perfect)
        # Later items are never tried, but they show which branches have no closed set.
        later = view.in_order(frequent & (places > item) & (kind >= CLOSED))
        items = np.concatenate((to_try, later))
        base = Paths(Header(items, view.item_counts[items]), *view.project(items))

        taken_in = [item, *np.flatnonzero(is_perfect & (kind >= CLOSED))]
        if kind == MAXIMAL:
            has_all = base.rows.sums(np.arange(len(items)) < len(to_try)) == len(to_try)
            if (together := base.weights[has_all].sum()) >= min_count:
                return Itemsets.empty().under([*taken_in, *to_try], together)
        task = replace(self._task, progress=lambda share: None)
        return (
            _Search(base, task, self._spent, self._depth + 1)
            .run(len(to_try))
            .under(taken_in, count)
        )


@kernel
def _mine(
    problem: _Problem, items: Ints, tallies: Tallies, stack: Masks, found: Itemsets
) -> tuple[int, int, int]:
    """Find the sets that end in each item. Returns items done, sets found, and what stopped it."""
    paths, tidlists, goal = problem
    size = 0
    for done in range(len(items)):
        item, n_frequent = items[done], 0
        if goal.kind >= CLOSED and _comes_with_later_item(problem, item):
            continue
        if goal.max_length > 1:
            n_frequent = tally_base(paths, tidlists, item, goal.min_count, tallies)
        only_pairs = n_frequent < 2 or goal.max_length == 2
        stop = size + 1 + n_frequent * only_pairs
        if stop > len(found.item):
            stop = FOUND_FULL
        else:
            found.parent[size], found.item[size] = -1, item
            found.count[size] = paths.header.counts[item]
            if only_pairs:
                for at in range(n_frequent):
                    pair, other = size + 1 + at, tallies.items[at]
                    found.parent[pair], found.item[pair] = size, other
                    found.count[pair] = tallies.counts[other]
            elif n_frequent > MAX_ITEMS:
                stop = _TOO_WIDE
            elif tidlists.offsets[item + 1] - tidlists.offsets[item] > len(stack.bits):
                stop = STACK_FULL
            else:
                n_paths = _stack_base(problem, item, n_frequent, tallies, stack)
                stop = grow(stack, n_paths, found, size + 1, goal)
        for at in range(n_frequent):
            tallies.counts[tallies.items[at]] = 0
        if stop < 0:
            return done, size, stop
        size = stop
    return len(items), size, 0


@inline_kernel
def _comes_with_later_item(problem: _Problem, item: int) -> bool:
    """Whether a later item is in all of this one's paths, so that no set ending here is closed."""
    (header, rows, _), (offsets, through), _ = problem
    at = rows.offsets[through[offsets[item]] + 1] - 1
    while rows.values[at] != item:
        other, own = rows.values[at], offsets[item]
        if header.counts[other] >= header.counts[item]:
            for theirs in range(offsets[other], offsets[other + 1]):
                if through[theirs] > through[own]:
                    break
                own += through[theirs] == through[own]
                if own == offsets[item + 1]:
                    return True
        at -= 1
    return False


@inline_kernel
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

    (_, (offsets, values), weights), tidlists, n_paths = problem.paths, problem.tidlists, 0
    for holder in range(tidlists.offsets[item], tidlists.offsets[item + 1]):
        path = tidlists.values[holder]
        at, mask = offsets[path], 0
        while values[at] != item:
            mask |= flags[values[at]]
            at += 1
        n_paths = push(stack, 0, n_paths, mask, weights[path], mask)
    return n_paths

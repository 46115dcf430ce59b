"""Finds a query's itemsets: runs its algorithm on as few baskets as the options allow."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import numpy as np

from ruletide.engine.kernels.jit import kernel
from ruletide.engine.rules.filters import of_kind, without_ancestor_pairs
from ruletide.engine.rules.lattice import Lattice
from ruletide.engine.rules.self_sufficient import self_sufficient
from ruletide.engine.views.view import BaseView
from ruletide.hooks.algorithm import Algorithm
from ruletide.hooks.dispatch import Registration
from ruletide.model.arrays import Bools, Ints, Longs
from ruletide.model.errors import SearchTooLarge, TooManyPatterns
from ruletide.model.itemsets import Itemsets, Task
from ruletide.model.query import DEFAULT_ALPHA, DEFAULT_MAX_PATTERNS
from ruletide.model.tuning import tuning
from ruletide.query.plan import QueryPlan
from ruletide.query.scope import Scope

#: Candidates for maximal sets are slow to find and filter, so each counts as this many patterns.
_MAXIMAL_COST = 10
#: Unlike closed and maximal sets, these kinds don't depend on the items that a set leaves out.
_SELF_CONTAINED_KINDS = ("all", "generators")
#: Whether a set is a candidate for these kinds depends only on its own subsets.
_PRUNED_BY_SUBSETS = (*_SELF_CONTAINED_KINDS, "self-sufficient")

_BAD_PARENT, _BAD_ITEM, _BAD_COUNT = range(1, 4)
_FAULTS = {
    _BAD_PARENT: "it lists a set before that set's parent",
    _BAD_ITEM: "it gives an id that is not a frequent item's",
    _BAD_COUNT: "it gives a count outside {} to {}",
}


def find_itemsets(plan: QueryPlan, scope: Scope, task: Task) -> tuple[Lattice, Ints]:
    """Return the lattice of what was mined, and the nodes of the itemsets that qualify.

    Raises `TooManyPatterns` if more than the task's budget qualify, and `SearchTooLarge` if it
    takes too many others to find them.
    """
    query = scope.query
    across_levels = len(query.levels) > 1
    is_narrowed = task.kind != "all" or query.has_sides or query.min_length
    if across_levels or is_narrowed:
        kind = "all" if across_levels and task.kind not in _PRUNED_BY_SUBSETS else task.kind
        allowance = 2 * task.budget
        if kind == "maximal" and not query.max_length:
            allowance = min(allowance, max(tuning.search_slack, task.budget // _MAXIMAL_COST))
        wider_task = replace(task, budget=allowance + tuning.search_slack, kind=kind)
        try:
            found = _mine_candidates(plan, scope, wider_task)
        except TooManyPatterns:
            raise SearchTooLarge from None
        if across_levels:
            found = without_ancestor_pairs(found, scope.ancestor_pairs(task.min_count))
        if not is_narrowed:  # refuse before the lattice, which takes far more memory
            task.check(int(np.count_nonzero(found.count)))
    else:
        found = _mine(plan, scope.view, task)
    # The count that the default thresholds come to must not depend on `max_patterns`.
    budget = DEFAULT_MAX_PATTERNS if query.has_default_support else query.max_patterns
    lattice = Lattice(found, scope.view, budget)

    if task.kind == "self-sufficient":
        nodes = self_sufficient(lattice, lattice.members, query.alpha or DEFAULT_ALPHA)
    else:
        nodes = of_kind(lattice, lattice.members, task.kind)
    nodes = fitting_itemsets(lattice, nodes, scope)
    task.check(len(nodes))
    return lattice, nodes


def fitting_itemsets(lattice: Lattice, nodes: Ints, scope: Scope) -> Ints:
    """Return the nodes that meet the query's sides, `containing` and `min_length`."""
    if scope.query.has_sides:
        nodes = nodes[_fits_sides(lattice, nodes, scope)]
    if scope.query.min_length:
        nodes = nodes[lattice.trie.length[nodes] >= scope.query.min_length]
    return nodes


def _mine_candidates(plan: QueryPlan, scope: Scope, task: Task) -> Itemsets:
    """Return a family of itemsets that includes all those that qualify."""
    if task.kind in ("closed", "maximal") and scope.query.max_length:
        # Every set of `max_length` is closed and maximal, so find all, unless none is that long.
        with suppress(TooManyPatterns):
            return _mine_for_sides(plan, scope, replace(task, kind="all"))
        found = _mine_for_sides(plan, scope, replace(task, max_length=scope.view.n_ids))
        if Lattice(found, scope.view).trie.length.max() > task.max_length:
            raise TooManyPatterns
        return found
    return _mine_for_sides(plan, scope, task)


def _mine_for_sides(plan: QueryPlan, scope: Scope, task: Task) -> Itemsets:
    """Mine only the baskets that hold an item of a named side, or one of `containing`.

    A rule needs one of each. The rarest option's items are the targets, and each target's baskets
    are mined in turn.
    """
    view, (left, right), sides = scope.view, scope.side_masks, scope.needed_masks
    if not sides:
        return _mine(plan, view, task)
    if left is not None and right is not None and scope.query.itemsets in _SELF_CONTAINED_KINDS:
        view = view.without(~(left | right))
    side = min(sides, key=lambda side: view.item_counts[side].sum())
    targets = view.in_order(side & (view.item_counts >= min(task.min_count, view.n + 1)))[::-1]
    if len(targets) > tuning.max_targeted_items:
        with suppress(TooManyPatterns):
            return _mine(plan, view, task)

    view, parts, subtask = view.as_table(), [], replace(task, progress=lambda share: None)
    for done, target in enumerate(targets.tolist()):
        target_view = view.containing([target])
        if task.kind in _PRUNED_BY_SUBSETS:
            target_view = target_view.without(targets[:done])
        rest = _mine(plan, target_view, replace(subtask, max_length=task.max_length - 1))
        parts.append(rest.with_prefix([target], target_view.n))
        subtask = replace(subtask, budget=subtask.budget - int(np.count_nonzero(rest.count)))
        task.progress((done + 1) / len(targets))
    return Itemsets.concatenate(parts)


def _fits_sides(lattice: Lattice, nodes: Ints, scope: Scope) -> Bools:
    """Return which sets have an item of each needed mask, and no item that fits neither side."""
    rows, fits = lattice.trie.rows(nodes), np.ones(len(nodes), np.bool_)
    for mask in scope.needed_masks:
        fits &= rows.sums(mask[lattice.ids]) > 0
    left, right = scope.side_masks
    if left is not None and right is not None:
        fits &= rows.sums(~(left | right)[lattice.ids]) == 0
    return fits


def _mine(plan: QueryPlan, view: BaseView, task: Task) -> Itemsets:
    """Run the query's algorithm, or let a view that is spread over a cluster search itself."""
    if task.min_count > view.n or not task.max_length:
        return Itemsets.empty()
    if view.search:
        return view.search(plan.query.algorithm, task)
    return run_algorithm(plan.algorithm_for(task.kind), view, task)


def run_algorithm(algorithm: Registration[Algorithm], view: BaseView, task: Task) -> Itemsets:
    """Return what an algorithm finds. Raises `PluginError` if it fails or its result is invalid."""
    with algorithm.wrap_errors("algorithm"):
        found = _validated(algorithm.obj.mine(view, task), view, task)
    task.check(int(np.count_nonzero(found.count)))
    return found


def _validated(found: object, view: BaseView, task: Task) -> Itemsets:
    """Check an algorithm's result before kernels, which don't check bounds, read it."""
    if not isinstance(found, Itemsets):
        raise TypeError(f"it must return ruletide.Itemsets, not {type(found).__name__}")
    parent = np.ascontiguousarray(found.parent, np.int32)
    item = np.ascontiguousarray(found.item, np.int32)
    count = np.ascontiguousarray(found.count, np.int64)
    if not parent.shape == item.shape == count.shape == (len(parent),):
        raise ValueError("its three arrays differ in shape")
    found = Itemsets(parent, item, count)
    if fault := _first_fault(found, view.item_counts, task.min_count, view.n):
        raise ValueError(_FAULTS[fault].format(task.min_count, view.n))
    return found


@kernel
def _first_fault(found: Itemsets, item_counts: Longs, min_count: int, n_baskets: int) -> int:
    """Return the key in `_FAULTS` for the first invalid entry, or 0 if all are valid."""
    for entry in range(len(found.item)):
        item, count = found.item[entry], found.count[entry]
        if found.parent[entry] >= entry:
            return _BAD_PARENT
        if not 0 <= item < len(item_counts) or item_counts[item] < min_count:
            return _BAD_ITEM
        if count and not min_count <= count <= n_baskets:
            return _BAD_COUNT
    return 0

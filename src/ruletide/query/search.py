"""Finding a query's itemsets, with as much as can be pushed into the search."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import numpy as np

from ruletide.engine.rules.ancestry import without_ancestor_pairs
from ruletide.engine.rules.kinds import of_kind
from ruletide.engine.rules.lattice import Lattice
from ruletide.engine.views.view import BaseView
from ruletide.hooks.algorithm import Algorithm
from ruletide.hooks.registry import Registration
from ruletide.model.arrays import Bools, Ints
from ruletide.model.errors import SearchTooLarge, TooManyPatterns
from ruletide.model.itemsets import Itemsets, Task
from ruletide.model.query import DEFAULT_MAX_PATTERNS
from ruletide.model.tuning import tuning
from ruletide.query.plan import QueryPlan
from ruletide.query.scope import Scope
from ruletide.query.validate import checked

#: Candidates for maximal sets are slow to find and to weed, so each counts as this many patterns.
_MAXIMAL_COST = 10
#: Whether a set is closed or maximal depends on the items that it leaves out, too.
_SELF_CONTAINED = ("all", "generators")


def find(plan: QueryPlan, scope: Scope, task: Task) -> tuple[Lattice, Ints]:
    """The lattice, and the nodes of the sets that qualify."""
    query = scope.query
    across_levels = len(query.levels) > 1
    is_narrowed = task.kind != "all" or query.antecedent or query.consequent or query.min_length
    if across_levels or is_narrowed:
        kind = "all" if across_levels else task.kind
        allowance = 2 * task.budget
        if kind == "maximal" and not query.max_length:
            allowance = min(allowance, max(tuning.search_slack, task.budget // _MAXIMAL_COST))
        try:
            found = _search(
                plan, scope, replace(task, budget=allowance + tuning.search_slack, kind=kind)
            )
        except TooManyPatterns:
            raise SearchTooLarge from None
        if across_levels:
            found = without_ancestor_pairs(found, scope.ancestors(task.min_count))
        if not is_narrowed:  # refuse before the lattice, which takes far more memory
            task.check(int(np.count_nonzero(found.count)))
    else:
        found = _mine(plan, scope.view, task)
    # The count that the default thresholds come to must not depend on `max_patterns`.
    budget = DEFAULT_MAX_PATTERNS if query.has_default_support else query.max_patterns
    lattice = Lattice(found, scope.view, budget)

    nodes = of_kind(lattice, lattice.members, task.kind)
    if query.antecedent or query.consequent:
        nodes = nodes[_fit_sides(lattice, nodes, scope)]
    if query.min_length:
        nodes = nodes[lattice.trie.length[nodes] >= query.min_length]
    task.check(len(nodes))
    return lattice, nodes


def _search(plan: QueryPlan, scope: Scope, task: Task) -> Itemsets:
    if task.kind in ("closed", "maximal") and scope.query.max_length:
        # Every set at the limit is closed and maximal, so all must be found: unless none reach it.
        with suppress(TooManyPatterns):
            return _by_sides(plan, scope, replace(task, kind="all"))
        found = _by_sides(plan, scope, replace(task, max_length=scope.view.n_ids))
        if Lattice(found, scope.view).trie.length.max() > task.max_length:
            raise TooManyPatterns
        return found
    return _by_sides(plan, scope, task)


def _by_sides(plan: QueryPlan, scope: Scope, task: Task) -> Itemsets:
    """A set needs an item from each side that is named, so look only in those items' baskets."""
    view, (left, right) = scope.view, scope.sides
    sides = [side for side in (left, right) if side is not None]
    if not sides:
        return _mine(plan, view, task)
    if left is not None and right is not None and scope.query.itemsets in _SELF_CONTAINED:
        view = view.without(~(left | right))
    side = min(sides, key=lambda side: view.item_counts[side].sum())
    targets = view.in_order(side & (view.item_counts >= min(task.min_count, view.n + 1)))[::-1]
    if len(targets) > tuning.max_targeted_items:
        with suppress(TooManyPatterns):
            return _mine(plan, view, task)

    view, parts, quiet = view.as_table(), [], replace(task, progress=lambda share: None)
    for done, target in enumerate(targets.tolist()):
        holders = view.containing([target])
        if task.kind in _SELF_CONTAINED:
            holders = holders.without(targets[:done])
        rest = _mine(plan, holders, replace(quiet, max_length=task.max_length - 1))
        parts.append(rest.under([target], holders.n))
        quiet = replace(quiet, budget=quiet.budget - int(np.count_nonzero(rest.count)))
        task.progress((done + 1) / len(targets))
    return Itemsets.concatenate(parts)


def _fit_sides(lattice: Lattice, nodes: Ints, scope: Scope) -> Bools:
    """The sets that have an item for each side that is named, and none that fits neither."""
    rows, fits = lattice.trie.rows(nodes), np.ones(len(nodes), np.bool_)
    anywhere = np.zeros(len(lattice.ids), np.bool_)
    for side in scope.sides:
        anywhere |= True if side is None else side[lattice.ids]
        if side is not None:
            fits &= rows.sums(side[lattice.ids]) > 0
    fits &= rows.sums(~anywhere) == 0
    return fits


def _mine(plan: QueryPlan, view: BaseView, task: Task) -> Itemsets:
    if task.min_count > view.n or not task.max_length:
        return Itemsets.empty()
    if view.search:
        return view.search(plan.query.algorithm, task)
    return run_algorithm(plan.algorithm_for(task.kind), view, task)


def run_algorithm(algorithm: Registration[Algorithm], view: BaseView, task: Task) -> Itemsets:
    """What an algorithm finds, checked."""
    with algorithm.wrap_errors("algorithm"):
        found = checked(algorithm.obj.mine(view, task), view, task)
    task.check(int(np.count_nonzero(found.count)))
    return found

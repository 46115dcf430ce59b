"""Answering a query."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ruletide.engine.kernels.memory import keep_freed_memory
from ruletide.engine.rules.lattice import Lattice
from ruletide.model.bounds import WindowBounds
from ruletide.model.errors import SearchTooLarge, TooManyPatterns
from ruletide.model.itemsets import Itemsets, Task
from ruletide.model.tuning import tuning
from ruletide.query.defaults import answer_if_it_fits, least_that_fits, why_raised
from ruletide.query.errors import refusal
from ruletide.query.plan import QueryPlan
from ruletide.query.scope import Scope
from ruletide.query.search import find
from ruletide.query.select import Found, finish, rank, select
from ruletide.results import columns
from ruletide.results.snapshot import Snapshot

ProgressCallback = Callable[[float], None]


def run(
    plan: QueryPlan, scope: Scope, extent: WindowBounds, progress: ProgressCallback | None = None
) -> Snapshot:
    keep_freed_memory()
    query, view = plan.query, scope.view
    max_length = min(query.max_length or view.n_ids, view.n_ids)
    task = Task(query.threshold(view.n), max_length, query.max_patterns, query.itemsets)
    task = replace(task, progress=progress) if progress else task
    if query.has_default_support:
        return _on_defaults(plan, scope, extent, task)
    answer = _descend if query.top_k and query.is_monotone else _answer
    return _snapshot(plan, scope, extent, answer(plan, scope, task))


def failed(plan: QueryPlan, scope: Scope, extent: WindowBounds, error: Exception) -> Snapshot:
    """A snapshot with no rules, that says why."""
    lattice = Lattice(Itemsets.empty(), scope.view)
    rules = select(plan, scope, lattice, lattice.members, 0)
    found = Found(plan.query.threshold(scope.view.n), lattice, lattice.members, rules)
    return replace(_snapshot(plan, scope, extent, found), error=str(error))


def _answer(plan: QueryPlan, scope: Scope, task: Task) -> Found:
    counting = "itemsets"
    try:
        lattice, itemsets = find(plan, scope, task)
        counting = "rules"
        rules = select(plan, scope, lattice, itemsets, plan.query.max_patterns)
        return Found(task.min_count, lattice, itemsets, rules)
    except TooManyPatterns as error:
        is_certain = not isinstance(error, SearchTooLarge)
    # Raised out here, to let go of the traceback, which holds the arrays.
    raise TooManyPatterns(refusal(counting, is_certain, scope, task))


def _on_defaults(plan: QueryPlan, scope: Scope, extent: WindowBounds, task: Task) -> Snapshot:
    """The snapshot at the default count, or at the least above it whose answer fits."""
    query, raised = plan.query, None
    found = answer_if_it_fits(plan, scope, task, task.min_count)
    if found is None:
        scope = scope.not_live()
        answer_at = partial(answer_if_it_fits, plan, scope, task)
        found = least_that_fits(query, task.min_count, answer_at)
        raised = why_raised(plan, scope, task, found)
    for counting, size in ("itemsets", len(found.itemsets)), ("rules", found.n_results(query)):
        if size > query.max_patterns:
            task = replace(task, min_count=found.min_count)
            raise TooManyPatterns(refusal(counting, True, scope, task))
    return _snapshot(plan, scope, extent, found, raised)


def _descend(plan: QueryPlan, scope: Scope, task: Task) -> Found:
    """Lower the threshold until k rules meet the other options.

    A threshold that is too low can cost far more than the answer, so each try has a small budget,
    which grows only when the answer is known to need it.
    """
    k, floor = plan.query.top_k or 0, task.min_count
    budget, too_few_at = (
        min(task.budget, tuning.top_k_probe_budget + 4 * k),
        int(scope.view.item_counts.max(initial=0)) + 1,
    )
    too_many_at = 0
    while True:
        count = max(floor, (too_many_at + too_few_at) // 2)
        try:
            found = _answer(plan, scope, replace(task, min_count=count, budget=budget))
        except TooManyPatterns:
            too_many_at = count
            if count + 1 >= too_few_at:  # there is no threshold in between
                if budget == task.budget:
                    raise
                budget = min(task.budget, 8 * budget)
            continue
        if found.n_results(plan.query) >= k or count == floor:
            return found
        too_few_at, budget = count, min(task.budget, max(budget, 16 * len(found.itemsets)))
        too_many_at = too_many_at if too_many_at < count else 0


def _snapshot(
    plan: QueryPlan, scope: Scope, extent: WindowBounds, found: Found, raised: str | None = None
) -> Snapshot:
    query, (min_count, lattice, itemsets, rules) = plan.query, found
    order, counts = rank(plan, lattice, rules), lattice.trie.count
    ranked = counts[rules.splits.whole[order] if query.rules else itemsets] if query.top_k else ()
    if query.top_k and len(ranked) >= query.top_k:
        min_count = int(np.sort(ranked)[-query.top_k])
        itemsets = itemsets[counts[itemsets] >= min_count]
    limits = [n for n in (query.limit, query.top_k) if n is not None and not query.rules]
    sets = columns.Sets(lattice.labels, lattice.trie)
    return Snapshot(
        rules=columns.RuleList(sets, *finish(plan, lattice, rules, order[: query.limit])),
        itemsets=columns.ItemsetList(sets, itemsets, scope.view.n, min(limits, default=None)),
        n_baskets=scope.view.n,
        min_count=min_count,
        min_confidence=float(query.min_confidence) if query.rules else None,
        extent=extent,
        group=scope.group,
        unmapped=scope.unmapped,
        raised=raised,
        counts_as=query.taxonomy and partial(query.taxonomy.labels_at, levels=query.levels),
    )

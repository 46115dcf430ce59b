"""Raising the default thresholds' count until the answer is small enough to use."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from ruletide.model.errors import TooManyPatterns
from ruletide.model.itemsets import Task
from ruletide.model.query import Query
from ruletide.model.tuning import tuning
from ruletide.query.plan import QueryPlan
from ruletide.query.scope import Scope
from ruletide.query.search import find
from ruletide.query.select import Found, select

T = TypeVar("T")

#: The most rules that `alpha`, `where` and `prune` choose those from.
MAX_CANDIDATES = 1_000_000
#: Where a higher count can give a larger answer, every count up to this is tried in turn.
_IN_TURN_UNTIL = 20
#: A set of this many items is named as the cause, by its first few.
_LONG, _NAMED = 8, 3


def answer_if_it_fits(plan: QueryPlan, scope: Scope, task: Task, count: int) -> Found | None:
    """The answer at that count, or None as soon as it is known to be too large."""
    query = plan.query
    is_filtered = query.alpha or query.where or query.prune
    try:
        lattice, itemsets = find(
            plan, scope, replace(task, min_count=count, budget=tuning.max_default_results)
        )
        budget = MAX_CANDIDATES if is_filtered else tuning.max_default_results
        found = Found(count, lattice, itemsets, select(plan, scope, lattice, itemsets, budget))
    except TooManyPatterns:
        return None
    return found if found.n_results(query) <= tuning.max_default_results else None


def least_that_fits(query: Query, default: int, answer_at: Callable[[int], T | None]) -> T:
    """The answer at the least count above `default` that has one.

    The step doubles until a count fits, and the last step is then bisected. The counts that are
    tried depend on nothing else, so neither does the result.
    """
    too_low, step = default, 1 if default < _IN_TURN_UNTIL else default // 4
    while (best := answer_at(count := too_low + step)) is None:
        too_low = count
        if query.is_monotone or count >= _IN_TURN_UNTIL:
            step *= 2
    while count - too_low > 1:
        middle = (too_low + count) // 2
        if (answer := answer_at(middle)) is None:
            too_low = middle
        else:
            count, best = middle, answer
    return best


def why_raised(plan: QueryPlan, scope: Scope, task: Task, found: Found) -> str:
    """The text of `Snapshot.raised`. `task` has the default count."""
    query, count = plan.query, found.min_count
    things = "rules" if query.rules else "itemsets"
    sentences = [
        f"The minimum count was raised from {task.min_count:,} to {count:,} baskets, because a "
        f"lower one gives too many {'rules or ' * query.rules}itemsets "
        f"(the limit is {tuning.max_default_results:,})."
    ]
    if not found.n_results(query):
        sentences.append(f"That leaves no {things}.")
    if cause := _longest_shared(plan, scope, replace(task, min_count=count - 1)):
        sentences.append(
            f"Here, {cause}, as when a long order repeats, and each combination counts."
        )
    if not query.max_length and (query.min_length or 1) <= 2:
        sentences.append(f"To see rarer {things}, keep them short with max_length=2.")
    else:
        sentences.append(f"To see rarer {things}, set min_count.")
    return " ".join(sentences)


def _longest_shared(plan: QueryPlan, scope: Scope, task: Task) -> str | None:
    """The longest frequent set in words, if it is long and is quick to find."""
    if plan.query.max_length or len(plan.query.levels) > 1:
        return None
    plan = plan.override({"itemsets": "maximal", "min_length": _LONG})
    task = replace(task, kind="maximal", budget=tuning.max_default_results)
    try:
        lattice, nodes = find(plan, replace(scope, query=plan.query), task)
    except TooManyPatterns:
        return None
    if not len(nodes):
        return None
    trie = lattice.trie
    longest = nodes[trie.length[nodes] == trie.length[nodes].max()]
    first = longest[[trie.ranks()[longest].argmin()]]
    (items,) = trie.rows(first).decode(lattice.labels)
    return (
        f"{trie.count[first[0]]:,} baskets share the same {len(items):,} items "
        f"({', '.join(map(repr, items[:_NAMED]))} and others)"
    )

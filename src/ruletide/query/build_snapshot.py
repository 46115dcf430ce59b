"""Runs a query on one scope: chooses the minimum count, mines at it, and builds the snapshot.

The count is the one that the query gives, or a default that is raised until the answer is small
enough to use, or with `top_k` one that is lowered until there are enough results.
"""

from __future__ import annotations

import reprlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from ruletide.engine.kernels.memory import keep_freed_memory
from ruletide.engine.rules.lattice import Lattice
from ruletide.model.arrays import Ints
from ruletide.model.errors import RuletideError, SearchTooLarge, TooManyPatterns
from ruletide.model.itemsets import Itemsets, Task
from ruletide.model.option_text import OptionText
from ruletide.model.query import Query
from ruletide.model.tuning import tuning
from ruletide.query.find_itemsets import find_itemsets
from ruletide.query.plan import QueryPlan
from ruletide.query.scope import Scope
from ruletide.query.select_rules import MeasuredRules, rank_rules, select_rules, with_all_metrics
from ruletide.results import columns
from ruletide.results.finding_list import FindingList
from ruletide.results.snapshot import Snapshot

ProgressCallback = Callable[[float], None]
T = TypeVar("T")

#: With the default thresholds, the most rules that filters such as `where` may choose from.
_MAX_CANDIDATE_RULES = 1_000_000
#: Where a higher count can give a larger answer, every count up to this is tried in turn.
_MAX_LINEAR_SEARCH_COUNT = 20
#: A frequent itemset of at least this many items is named as the reason for a raised count.
_MIN_LONG_ITEMSET = 8


class Answer(NamedTuple):
    """The itemsets and rules at one minimum count, before `top_k`, sorting and `limit`."""

    min_count: int
    lattice: Lattice
    itemsets: Ints
    rules: MeasuredRules

    def n_results(self, query: Query) -> int:
        return len(self.rules.nodes.whole if query.rules else self.itemsets)


def run_query(plan: QueryPlan, scope: Scope, progress: ProgressCallback | None = None) -> Snapshot:
    """Return a query's snapshot. Raises `TooManyPatterns`, `PluginError` or `OptionError`."""
    keep_freed_memory()
    query, view = plan.query, scope.view
    max_length = min(query.max_length or view.n_ids, view.n_ids)
    task = Task(query.threshold(view.n), max_length, query.max_patterns, query.itemsets)
    task = replace(task, progress=progress) if progress else task
    if query.has_default_support:
        return _run_with_default_count(plan, scope, task)
    answer = _answer_top_k if query.top_k and query.is_monotone else _answer_or_refuse
    if query.itemsets == "self-sufficient" and not query.has_stated_support:
        answer = _answer_top_k_in_steps
    return snapshot_of(plan, scope, answer(plan, scope, task))


def failed_snapshot(plan: QueryPlan, scope: Scope, error: RuletideError) -> Snapshot:
    """Return a snapshot that has no rules or findings, and carries the error's message."""
    lattice = Lattice(Itemsets.empty(), scope.view)
    rules = select_rules(plan, scope, lattice, lattice.members, 0)
    answer = Answer(plan.query.threshold(scope.view.n), lattice, lattice.members, rules)
    findings = FindingList(()) if plan.query.findings else None
    return replace(snapshot_of(plan, scope, answer), error=error.message, findings=findings)


def _answer_or_refuse(plan: QueryPlan, scope: Scope, task: Task) -> Answer:
    """Return the answer at the task's count, or raise a `TooManyPatterns` that gives advice."""
    pattern_kind = "itemsets"
    try:
        lattice, itemsets = find_itemsets(plan, scope, task)
        pattern_kind = "rules"
        rules = select_rules(plan, scope, lattice, itemsets, plan.query.max_patterns)
        return Answer(task.min_count, lattice, itemsets, rules)
    except TooManyPatterns as error:
        is_certain = not isinstance(error, SearchTooLarge)
    # Raised outside the handler, to let go of the traceback, which holds the arrays.
    raise _refusal(pattern_kind, is_certain, scope, task.min_count)


def _refusal(pattern_kind: str, is_certain: bool, scope: Scope, min_count: int) -> TooManyPatterns:
    """Return the error for too many "itemsets" or "rules", with the options that would help.

    Without `is_certain` the search was too large, and the answer itself might not have been.
    """
    view, query = scope.view, scope.query
    size, first_items = view.longest(reprlib.aRepr.maxlist + 1)
    advice = "Lower {top_k}" if query.top_k else "Raise {min_support} or {min_count}"
    advice += ", set {max_length}"
    if pattern_kind == "rules":
        advice += ", set {max_consequent}"
        advice += ", raise {min_confidence}" * (not query.adjusts_for_mined_rules)
    if len(query.levels) > 1:
        advice += ", choose one level"
    elif query.itemsets == "all":
        advice += ", ask for {itemsets} with {rules}"
    elif pattern_kind == "rules":
        advice += ", set {rules}"
    cause = f"more than {query.max_patterns:,} {pattern_kind} qualify"
    if not is_certain:
        template = "finding the {} takes more than {max_patterns} allows"
        cause = OptionText(template, pattern_kind, max_patterns=query.max_patterns)
    return TooManyPatterns(
        cause + f". The support came to a count of {min_count:,} among {view.n:,} baskets, "
        f"and the longest basket has {size:,} items{' and groups' * bool(query.taxonomy)}: "
        f"{reprlib.repr(first_items)}. "
        + OptionText(advice + ", or raise {max_patterns}.", itemsets="closed", rules=False)
    )


def _answer_top_k(plan: QueryPlan, scope: Scope, task: Task) -> Answer:
    """Lower the minimum count until `top_k` results meet the other options.

    A count that is too low can cost far more than the answer, so each try has a small budget,
    which grows only when the answer is known to need it.
    """
    k = plan.query.top_k or 0
    budget = min(task.budget, tuning.top_k_probe_budget + 4 * k)
    too_many_at, too_few_at = 0, int(scope.view.item_counts.max(initial=0)) + 1
    while True:
        count = max(task.min_count, (too_many_at + too_few_at) // 2)
        try:
            answer = _answer_or_refuse(plan, scope, replace(task, min_count=count, budget=budget))
        except TooManyPatterns:
            too_many_at = count
            if count + 1 >= too_few_at:  # there is no count in between
                if budget == task.budget:
                    raise
                budget = min(task.budget, 8 * budget)
            continue
        if answer.n_results(plan.query) >= k or count == task.min_count:
            return answer
        too_few_at, budget = count, min(task.budget, max(budget, 16 * len(answer.itemsets)))
        too_many_at = too_many_at if too_many_at < count else 0


def _answer_top_k_in_steps(plan: QueryPlan, scope: Scope, task: Task) -> Answer:
    """Lower the minimum count by a quarter at a time, until there are `top_k` results.

    This is for results that depend on the count, so the counts that are tried depend on no budget.
    """
    count, k = int(scope.view.item_counts.max(initial=0)), plan.query.top_k or 0
    while True:
        count = max(task.min_count, count * 3 // 4)
        answer = _answer_or_refuse(plan, scope, replace(task, min_count=count))
        if answer.n_results(plan.query) >= k or count == task.min_count:
            return answer


def _run_with_default_count(plan: QueryPlan, scope: Scope, task: Task) -> Snapshot:
    """Return the snapshot at the default count, or at the least higher one whose answer fits."""
    query, raised = plan.query, None
    answer = _answer_if_it_fits(plan, scope, task, task.min_count)
    if answer is None:
        scope = scope.not_live()
        answer_at = partial(_answer_if_it_fits, plan, scope, task)
        answer = least_that_fits(query, task.min_count, answer_at)
        raised = _explain_raised_count(plan, scope, task, answer)
    for kind, size in ("itemsets", len(answer.itemsets)), ("rules", answer.n_results(query)):
        if size > query.max_patterns:
            raise _refusal(kind, True, scope, answer.min_count)
    return snapshot_of(plan, scope, answer, raised)


def _answer_if_it_fits(plan: QueryPlan, scope: Scope, task: Task, count: int) -> Answer | None:
    """Return the answer at a count, or None as soon as it is too large for the defaults."""
    query, limit = plan.query, tuning.max_default_results
    is_filtered = query.alpha or query.across or query.where or query.prune
    rule_budget = _MAX_CANDIDATE_RULES if is_filtered else limit
    try:
        lattice, itemsets = find_itemsets(plan, scope, replace(task, min_count=count, budget=limit))
        rules = select_rules(plan, scope, lattice, itemsets, rule_budget)
    except TooManyPatterns:
        return None
    answer = Answer(count, lattice, itemsets, rules)
    return answer if answer.n_results(query) <= limit else None


def least_that_fits(query: Query, default: int, answer_at: Callable[[int], T | None]) -> T:
    """Return the answer at the least count above `default` for which `answer_at` gives one.

    The step doubles until a count fits, and the last step is then bisected. The counts that are
    tried depend on nothing else, so neither does the result.
    """
    too_low, step = default, 1 if default < _MAX_LINEAR_SEARCH_COUNT else default // 4
    while (best := answer_at(count := too_low + step)) is None:
        too_low = count
        if query.is_monotone or count >= _MAX_LINEAR_SEARCH_COUNT:
            step *= 2
    while count - too_low > 1:
        middle = (too_low + count) // 2
        if (answer := answer_at(middle)) is None:
            too_low = middle
        else:
            count, best = middle, answer
    return best


def _explain_raised_count(plan: QueryPlan, scope: Scope, task: Task, answer: Answer) -> OptionText:
    """Return the text of `Snapshot.raised`. `task` has the default count."""
    query, count = plan.query, answer.min_count
    kind = "rules" if query.rules else "itemsets"
    text = (
        f"The minimum count was raised from {task.min_count:,} to {count:,} baskets, because a "
        f"lower one gives too many {'rules or ' * query.rules}itemsets "
        f"(the limit is {tuning.max_default_results:,}). "
    )
    if not answer.n_results(query):
        text += f"That leaves no {kind}. "
    if cause := _describe_longest_itemset(plan, scope, replace(task, min_count=count - 1)):
        text += f"Here, {cause}, as when a long order repeats, and each combination counts. "
    can_shorten = not query.max_length and (query.min_length or 1) <= 2
    advice = "keep them short with {max_length}." if can_shorten else "set {min_count}."
    return f"{text}To see rarer {kind}, " + OptionText(advice, max_length=2)


def _describe_longest_itemset(plan: QueryPlan, scope: Scope, task: Task) -> str | None:
    """Describe the longest frequent itemset, if it is long and is quick to find."""
    if plan.query.max_length or len(plan.query.levels) > 1:
        return None
    plan = plan.override({"itemsets": "maximal", "min_length": _MIN_LONG_ITEMSET})
    task = replace(task, kind="maximal", budget=tuning.max_default_results)
    try:
        lattice, nodes = find_itemsets(plan, replace(scope, query=plan.query), task)
    except TooManyPatterns:
        return None
    if not len(nodes):
        return None
    trie = lattice.trie
    longest = nodes[trie.length[nodes] == trie.length[nodes].max()]
    first = longest[[trie.ranks()[longest].argmin()]]
    (items,) = trie.rows(first).decode(lattice.labels)
    count, shown = trie.count[first[0]], ", ".join(map(repr, items[:3]))
    return f"{count:,} baskets share the same {len(items):,} items ({shown} and others)"


def snapshot_of(
    plan: QueryPlan, scope: Scope, answer: Answer, raised: str | None = None
) -> Snapshot:
    """Apply `top_k`, sorting and `limit` to an answer, and build its snapshot."""
    query, (min_count, lattice, itemsets, rules) = plan.query, answer
    order, counts = rank_rules(plan, lattice, rules), lattice.trie.count
    ranked = counts[rules.nodes.whole[order] if query.rules else itemsets] if query.top_k else ()
    if query.top_k and len(ranked) >= query.top_k:
        min_count = int(np.sort(ranked)[-query.top_k])
        itemsets = itemsets[counts[itemsets] >= min_count]
    limits = [n for n in (query.limit, query.top_k) if n is not None and not query.rules]
    sets = columns.LabelledTrie(lattice.labels, lattice.trie)
    total = len(order) if query.rules else len(itemsets[: query.top_k])
    kept = with_all_metrics(plan, scope, lattice, rules, order[: query.limit])
    return Snapshot(
        rules=columns.RuleList(sets, *kept),
        itemsets=columns.ItemsetList(sets, itemsets, scope.view.n, min(limits, default=None)),
        item_counts=scope.view.item_counts[lattice.ids],
        n_baskets=scope.view.n,
        min_count=min_count,
        min_confidence=float(query.min_confidence) if query.rules else None,
        bounds=scope.bounds,
        group=scope.group,
        groups_left_out=scope.groups_left_out or None,
        narrowed=scope.narrowing,
        unmapped=scope.unmapped,
        raised=raised,
        total=total if query.limit is not None and query.limit < total else None,
        counts_as=query.taxonomy and partial(query.taxonomy.labels_at, levels=query.levels),
    )

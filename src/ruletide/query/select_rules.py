"""Makes rules from a query's itemsets, then measures, filters and ranks them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ruletide.engine.kernels.ragged_rows import take
from ruletide.engine.rules.across import sides_share_no_group
from ruletide.engine.rules.generate import RuleNodes, generate_rules, is_confident
from ruletide.engine.rules.lattice import Lattice
from ruletide.engine.rules.measure import MetricContext, RuleArrays
from ruletide.engine.rules.rank import best_first
from ruletide.engine.rules.rule_amounts import NoAmounts
from ruletide.engine.rules.significance import (
    ADJUSTMENTS,
    is_significant,
    layered_rule_log_levels,
    upper_tail,
)
from ruletide.engine.rules.subrules import best_subrule_confidence
from ruletide.engine.views.counts_view import NeedsBaskets
from ruletide.model.arrays import Bools, Floats, Indices, Ints
from ruletide.model.errors import OptionError, PluginError
from ruletide.model.option_text import OptionText
from ruletide.model.query import Query
from ruletide.model.rule import CORE_METRICS
from ruletide.query.plan import QueryPlan
from ruletide.query.scope import Scope
from ruletide.windows.stretches import WindowNotKept


class MeasuredRules(NamedTuple):
    """Rules, with a column of values for each metric that has been computed."""

    nodes: RuleNodes
    metrics: dict[str, Floats]

    def take(self, rows: Indices) -> MeasuredRules:
        metrics = {name: take(values, rows) for name, values in self.metrics.items()}
        return MeasuredRules(self.nodes.take(rows), metrics)


def select_rules(
    plan: QueryPlan, scope: Scope, lattice: Lattice, itemsets: Ints, budget: int
) -> MeasuredRules:
    """Return the rules that pass the sides, `alpha`, confidence, `across`, `where` and `prune`.

    Raises `TooManyPatterns` if there are more than `budget` rules to choose from, and `OptionError`
    if a metric needs amounts that the baskets lack, or a window that was not kept.
    """
    return filter_rules(plan, scope, lattice, candidate_rules(scope, lattice, itemsets, budget))


def candidate_rules(scope: Scope, lattice: Lattice, itemsets: Ints, budget: int) -> RuleNodes:
    """Return the rules of some itemsets that pass the sides, `alpha`, confidence and `across`."""
    query = scope.query
    itemsets = itemsets if query.rules else itemsets[:0]
    sides = [None if side is None else side[lattice.ids] for side in scope.side_masks]
    # Adjusting for only the confident rules would let noise through.
    tested = query.override({"min_confidence": 0}) if query.adjusts_for_mined_rules else query
    nodes = generate_rules(lattice, itemsets, tested, budget, sides)
    if query.alpha and len(nodes.whole):
        nodes = nodes.take(np.flatnonzero(_passes_alpha(query, query.alpha, lattice, nodes)))
    if query.across:
        groups = [query.taxonomy.groups_at(label, query.across) for label in lattice.labels]
        nodes = nodes.take(np.flatnonzero(sides_share_no_group(lattice, nodes, groups)))
    return nodes


def filter_rules(
    plan: QueryPlan, scope: Scope, lattice: Lattice, nodes: RuleNodes
) -> MeasuredRules:
    """Measure some rules, and return those that pass `where` and `prune`."""
    query, trie = scope.query, lattice.trie
    # The core metrics are cheaper to compute once the rules are sorted than to reorder.
    deferred = set(CORE_METRICS) - {query.sort_by, *(c.metric for c in query.conditions)}
    if query.prune:
        deferred.discard("confidence")
    names = [name for name in query.columns if name not in deferred]
    rules = MeasuredRules(nodes, _compute_metrics(plan, scope, lattice, nodes, names))
    if query.conditions:
        values = rules.metrics | {"count": take(trie.count, nodes.whole, np.float64)}
        passed = np.logical_and.reduce([c.holds(values[c.metric]) for c in query.conditions])
        rules = rules.take(np.flatnonzero(passed))
    if query.prune:
        passed = rules.metrics["confidence"] > best_subrule_confidence(lattice, rules.nodes)
        rules = rules.take(np.flatnonzero(passed))
    return rules


def _passes_alpha(query: Query, alpha: float, lattice: Lattice, nodes: RuleNodes) -> Bools:
    """Return which rules are significant and confident."""
    trie, n = lattice.trie, lattice.view.n
    both, left, right = map(trie.count.take, nodes)
    if query.adjusts_for_mined_rules:
        p_values = ADJUSTMENTS[query.adjust](upper_tail(both, left, right, n))
        return (p_values <= alpha) & is_confident(lattice, nodes, query.min_confidence)
    if query.itemsets == "self-sufficient":  # every split of these has passed already
        return np.ones(len(both), np.bool_)
    lengths = trie.length.take(nodes.whole)
    levels = layered_rule_log_levels(alpha, lattice.view.n_items, int(lengths.max()))
    return is_significant(both, left, right, n, levels.take(lengths))


def rank_rules(plan: QueryPlan, lattice: Lattice, rules: MeasuredRules) -> Indices:
    """Return the rows of the rules that `top_k` keeps, in the order of `sort_by`."""
    query, counts = plan.query, take(lattice.trie.count, rules.nodes.whole, np.int32)
    if not len(counts):
        return counts
    _, antecedent, consequent = rules.nodes
    # One-item consequents are generated in order, and the sort is stable.
    sides = [antecedent] if query.max_consequent == 1 else [antecedent, consequent]
    ties: list[Indices] = [counts.max() - counts, *(take(lattice.trie.ranks(), s) for s in sides)]
    if query.sort_by == "count":
        order = best_first(counts.astype(np.float64), "higher", ties)
    else:
        better = plan.metrics[query.sort_by].obj.better
        order = best_first(rules.metrics[query.sort_by], better, ties)
    if query.top_k:
        order = order[np.sort(np.argsort(-counts[order], kind="stable")[: query.top_k])]
    return order


def with_all_metrics(
    plan: QueryPlan, scope: Scope, lattice: Lattice, rules: MeasuredRules, rows: Indices
) -> MeasuredRules:
    """Return the rules in `rows`, with every column of the query."""
    others = {name: values for name, values in rules.metrics.items() if name not in CORE_METRICS}
    nodes, metrics = MeasuredRules(rules.nodes, others).take(rows)
    metrics |= _compute_metrics(plan, scope, lattice, nodes, CORE_METRICS)
    return MeasuredRules(nodes, {name: metrics[name] for name in plan.query.columns})


def _compute_metrics(
    plan: QueryPlan, scope: Scope, lattice: Lattice, nodes: RuleNodes, names: Iterable[str]
) -> dict[str, Floats]:
    known = scope.group, scope.bounds, scope.stretches, scope.stored_metric
    context = MetricContext(plan.metrics, plan.settings, *known)
    counts, metrics = RuleArrays(lattice, nodes, context), {}
    for name in names:
        try:
            metrics[name] = counts.metric(name)
        except PluginError as error:
            cause = error.__cause__
            while isinstance(cause, PluginError):  # of a metric that this one uses
                cause = cause.__cause__
            if isinstance(cause, NeedsBaskets):
                text = "the metric {!r} needs the baskets, and this snapshot lacks its values for "
                text += "these rules. Mine again with {metrics}."
                raise NeedsBaskets(OptionText(text, name, metrics=name)) from None
            if not isinstance(cause, NoAmounts | WindowNotKept):
                raise
            need = "money" if isinstance(cause, NoAmounts) else "the window before"
            problem = OptionText("the metric {!r} needs {}, and {}", name, need, cause.message)
            raise OptionError(problem) from None
    return metrics

"""From itemsets to the rules that a query keeps, in the order in which its options apply."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ruletide.engine.kernels.rows import take
from ruletide.engine.rules.generate import RuleNodes, confident, generate
from ruletide.engine.rules.lattice import Lattice
from ruletide.engine.rules.measure import RuleArrays, measure
from ruletide.engine.rules.rank import best_first
from ruletide.engine.rules.significance import ADJUSTMENTS, upper_tail
from ruletide.engine.rules.subrules import best_subrule
from ruletide.model.arrays import Floats, Indices, Ints
from ruletide.model.query import Query
from ruletide.model.rule import CORE_METRICS
from ruletide.query.plan import QueryPlan
from ruletide.query.scope import Scope


class Measured(NamedTuple):
    splits: RuleNodes
    metrics: dict[str, Floats]

    def take(self, rows: Indices) -> Measured:
        metrics = {name: take(values, rows) for name, values in self.metrics.items()}
        return Measured(self.splits.take(rows), metrics)


class Found(NamedTuple):
    """The answer at one count, before `top_k`, sorting and `limit`."""

    min_count: int
    lattice: Lattice
    itemsets: Ints
    rules: Measured

    def n_results(self, query: Query) -> int:
        return len(self.rules.splits.whole if query.rules else self.itemsets)


def select(
    plan: QueryPlan, scope: Scope, lattice: Lattice, itemsets: Ints, budget: int
) -> Measured:
    """All that comes before `top_k`. It gives up on more than `budget` rules to choose from."""
    query, trie = scope.query, lattice.trie
    itemsets = itemsets if query.rules else itemsets[:0]
    sides = [None if side is None else side[lattice.ids] for side in scope.sides]
    if query.alpha is None:
        splits = generate(lattice, itemsets, query, budget, *sides)
    else:
        # The family is every rule tested: adjusting for only the confident lets noise through.
        splits = generate(lattice, itemsets, query.override({"min_confidence": 0}), budget, *sides)
        both, left, right = map(trie.count.take, splits)
        p_values = ADJUSTMENTS[query.adjust](upper_tail(both, left, right, lattice.view.n))
        passed = (p_values <= query.alpha) & confident(lattice, splits, query.min_confidence)
        splits = splits.take(np.flatnonzero(passed))

    # The core three are cheaper to work out once the rules are sorted than to move about.
    deciding = {
        query.sort_by,
        *(c.metric for c in query.conditions),
        *["confidence"] * bool(query.prune),
    }
    now = [name for name in query.columns if name in deciding or name not in CORE_METRICS]
    rules = Measured(splits, _measure(plan, lattice, splits, now))
    if query.conditions:
        values = rules.metrics | {"count": take(trie.count, splits.whole, np.float64)}
        passed = np.logical_and.reduce([c.holds(values[c.metric]) for c in query.conditions])
        rules = rules.take(np.flatnonzero(passed))
    if query.prune:
        better = rules.metrics["confidence"] > best_subrule(lattice, rules.splits)
        rules = rules.take(np.flatnonzero(better))
    return rules


def rank(plan: QueryPlan, lattice: Lattice, rules: Measured) -> Indices:
    """The rows that `top_k` keeps, sorted."""
    query, counts = plan.query, take(lattice.trie.count, rules.splits.whole, np.int32)
    if not len(counts):
        return counts
    _, antecedent, consequent = rules.splits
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


def finish(plan: QueryPlan, lattice: Lattice, rules: Measured, rows: Indices) -> Measured:
    """Those rows, with every column."""
    others = {name: values for name, values in rules.metrics.items() if name not in CORE_METRICS}
    splits, metrics = Measured(rules.splits, others).take(rows)
    metrics |= _measure(plan, lattice, splits, CORE_METRICS)
    return Measured(splits, {name: metrics[name] for name in plan.query.columns})


def _measure(
    plan: QueryPlan, lattice: Lattice, splits: RuleNodes, names: Iterable[str]
) -> dict[str, Floats]:
    counts, metrics = RuleArrays(lattice, splits), {}
    for name in names:
        with plan.metrics[name].wrap_errors("metric"):
            metrics[name] = measure(plan.metrics[name].obj, counts, plan.settings.get(name, {}))
    return metrics

"""Saying why a query found nothing, and what would find something."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ruletide.model.bounds import WindowBounds
from ruletide.model.errors import PluginError, TooManyPatterns
from ruletide.model.rule import Rule
from ruletide.query.plan import QueryPlan
from ruletide.query.run import run
from ruletide.query.scope import Scope
from ruletide.results.snapshot import Snapshot

#: A hint is not worth a large search.
_BUDGET = 200_000


def with_hint(plan: QueryPlan, scope: Scope, snapshot: Snapshot) -> Snapshot:
    if snapshot.table or plan.query.limit == 0:
        return snapshot
    try:
        hint = _missing_item(scope) or EmptyResultAdvisor(plan, scope, snapshot).hint()
    except (TooManyPatterns, PluginError):
        hint = None
    return replace(snapshot, hint=hint)


def _missing_item(scope: Scope) -> str | None:
    if not scope.whole.n:
        return "There are no baskets."
    for option in "given", "antecedent", "consequent":
        notes = scope.unheld(option)
        if notes and (option == "given" or len(notes) == len(getattr(scope.query, option))):
            return notes[0]
    return None if scope.view.n else "No basket holds all of the given items."


class EmptyResultAdvisor:
    """Undoes the options from the last that applied to the first, until something is found."""

    def __init__(self, plan: QueryPlan, scope: Scope, snapshot: Snapshot) -> None:
        self._query, self._min_count = plan.query, snapshot.min_count
        self._plan = plan.override({"metrics": plan.query.columns, "limit": None, "top_k": None})
        self._scope, self._was_raised = scope.not_live(), snapshot.raised is not None
        self._undo(min_support=None, min_count=snapshot.min_count, max_patterns=_BUDGET)

    def hint(self) -> str | None:
        query = self._query
        if query.rules and query.prune and self._try(prune=None).rules:
            return "Every rule is redundant. Leave out prune to see them."
        if query.rules and query.where and (rules := self._try(where=None).rules):
            ranges = (_range(c.metric, rules.column(c.metric)) for c in query.conditions)
            return (
                f"No rule passes where. Among the {len(rules):,} before it, {' and '.join(ranges)}."
            )
        if query.rules and query.alpha and (rules := self._try(alpha=None).rules):
            return (
                f"None of the {len(rules):,} confident rules is significant at alpha={query.alpha}."
            )

        self._undo(alpha=None, where=None, prune=None, sort_by=None, metrics=None)
        self._undo(min_confidence=0, max_consequent=1, limit=1)
        for rule in self._try().rules:
            return (
                f"No rule reaches min_confidence={float(query.min_confidence):g}; "
                f"min_confidence={_round_down(rule.confidence)} would give some."
            )
        return None if self._was_raised else self._lower_support()

    def _lower_support(self) -> str:
        query, count = self._query, self._min_count
        shortest = max(query.min_length or 1, 1 + query.rules)
        if shortest > (query.max_length or shortest):
            return "No threshold would give any: a rule needs a max_length of 2 or more."
        if query.itemsets == "all":  # the most frequent of any length is among the shortest
            self._undo(max_length=shortest)
        while count := min(count // 2, self._scope.view.n):
            for best in self._try(min_count=count, sort_by="count").table:
                also = ""
                if isinstance(best, Rule) and best.confidence < query.min_confidence:
                    also = f" with min_confidence={_round_down(best.confidence)}"
                return (
                    f"Nothing reaches a count of {self._min_count:,}; min_support="
                    f"{_round_down(best.support)} (min_count={best.count}){also} would give some."
                )
        return "No threshold would give any: no basket holds enough of the items allowed."

    def _undo(self, **options: Any) -> None:
        self._plan = self._plan.override(options)

    def _try(self, **options: Any) -> Snapshot:
        self._undo(**options)
        return run(self._plan, replace(self._scope, query=self._plan.query), WindowBounds())


def _range(metric: str, values: Any) -> str:
    defined = values[values == values]
    if not len(defined):
        return f"{metric} is undefined"
    return f"{metric} runs from {defined.min():.4g} to {defined.max():.4g}"


def _round_down(share: float) -> str:
    places = 1 - math.floor(math.log10(share))
    return np.format_float_positional(math.floor(share * 10**places) / 10**places, trim="-")

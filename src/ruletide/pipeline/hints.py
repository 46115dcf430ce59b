"""Saying why a query found nothing, and what would find something."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ruletide.model.errors import TooManyPatterns
from ruletide.model.extent import Extent
from ruletide.pipeline.plan import Plan
from ruletide.pipeline.run import run
from ruletide.pipeline.scope import Scope
from ruletide.snapshot import Snapshot
from ruletide.views.derived import Without

#: A hint is not worth a large search.
_BUDGET = 200_000


def with_hint(plan: Plan, scope: Scope, snapshot: Snapshot) -> Snapshot:
    if len(snapshot.rules if plan.query.rules else snapshot.itemsets) or plan.query.limit == 0:
        return snapshot
    try:
        hint = _missing_item(scope) or _Loosener(plan, scope, snapshot).hint()
    except TooManyPatterns:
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


class _Loosener:
    """Undoes the options from the last that applied to the first, until something is found."""

    def __init__(self, plan: Plan, scope: Scope, snapshot: Snapshot) -> None:
        self._query, self._min_count = plan.query, snapshot.min_count
        self._plan = plan.override({"metrics": plan.query.columns, "limit": None, "top_k": None})
        # Not live, so that these odd queries don't disturb an algorithm's state.
        self._scope = replace(scope, view=Without(scope.view, np.empty(0, np.int32), follow=False))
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

        self._undo(alpha=None, where=None, prune=None, sort_by=None, max_consequent=1, limit=1)
        for rule in self._try(min_confidence=0).rules:
            return (
                f"No rule reaches min_confidence={float(query.min_confidence):g}; "
                f"min_confidence={_round_down(rule.confidence)} would give some."
            )

        shortest = max(query.min_length or 1, 1 + query.rules) if query.itemsets == "all" else None
        found = self._try(top_k=1, min_count=1, max_length=shortest or query.max_length)
        if not (found.rules if query.rules else found.itemsets) or (
            shortest and shortest > (query.max_length or shortest)
        ):
            return "No threshold would give any: no basket holds enough of the items allowed."
        also = [
            f" with min_confidence={_round_down(r.confidence)}"
            for r in found.rules
            if r.confidence < query.min_confidence
        ]
        return (
            f"Nothing reaches a count of {self._min_count:,}; "
            f"min_support={_round_down(found.min_count / found.n_baskets)} "
            f"(min_count={found.min_count}){''.join(also)} would give some."
        )

    def _undo(self, **options: Any) -> None:
        self._plan = self._plan.override(options)

    def _try(self, **options: Any) -> Snapshot:
        self._undo(**options)
        return run(self._plan, replace(self._scope, query=self._plan.query), Extent())


def _range(metric: str, values: Any) -> str:
    defined = values[values == values]
    if not len(defined):
        return f"{metric} is undefined"
    return f"{metric} runs from {defined.min():.4g} to {defined.max():.4g}"


def _round_down(share: float) -> str:
    places = 1 - math.floor(math.log10(share))
    return np.format_float_positional(math.floor(share * 10**places) / 10**places, trim="-")

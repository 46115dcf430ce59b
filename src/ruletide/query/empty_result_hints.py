"""The hint on an empty snapshot: why the query found nothing, and what would find something."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ruletide.model.errors import OptionError, PluginError, TooManyPatterns
from ruletide.model.option_text import Option, OptionText
from ruletide.model.query import DEFAULT_ALPHA, SIDE_OPTIONS
from ruletide.model.rule import Rule
from ruletide.query.build_snapshot import run_query
from ruletide.query.name_notes import name_notes
from ruletide.query.plan import QueryPlan
from ruletide.query.scope import Scope
from ruletide.results.snapshot import Snapshot

#: A hint is not worth a large search.
_MAX_HINT_PATTERNS = 200_000
_NO_THRESHOLD = "No threshold would give any: no basket holds enough of the items allowed."


def with_hint(plan: QueryPlan, scope: Scope, snapshot: Snapshot) -> Snapshot:
    """Return the snapshot, with a `hint` if it is empty and the reason is quick to find."""
    if snapshot.table or snapshot.error or plan.query.limit == 0:
        return snapshot
    try:
        hint = _no_baskets_hint(scope) or EmptyResultAdvisor(plan, scope, snapshot).hint()
    except (TooManyPatterns, PluginError, OptionError):
        return snapshot
    return replace(snapshot, hint=hint)


class BoundaryHints:
    """Internal: finds hints for the empty snapshots of boundaries, to show to people.

    They are kept apart from the snapshots, so what is stored and sent is the same without them. A
    hint takes several searches. So unless `for_each`, only the first of a run of boundaries that
    found nothing at all gets one.
    """

    def __init__(self, for_each: bool = False) -> None:
        self._for_each, self._was_empty = for_each, False
        #: The latest boundary's hints, by group.
        self.latest: dict[str | None, str] = {}

    def update(
        self, plan: QueryPlan, scopes: Sequence[Scope], snapshots: Sequence[Snapshot]
    ) -> None:
        """Set `latest` from a boundary's snapshots, and the scopes that they were mined from."""
        self.latest, pairs = {}, list(zip(scopes, snapshots, strict=True))
        if not scopes[0].whole_view.n:  # no option would help
            return
        if not self._for_each:
            was_empty, self._was_empty = self._was_empty, not any(s.table for s in snapshots)
            is_first = self._was_empty and not was_empty
            pairs = [max(pairs, key=lambda pair: pair[1].n_baskets)] * is_first
        for scope, snapshot in pairs:
            if not snapshot.error and (hinted := with_hint(plan, scope, snapshot)).hint:
                self.latest[snapshot.group] = hinted.marked(hinted.hint)


def _no_baskets_hint(scope: Scope) -> str | None:
    """Return a hint if there are no baskets, or none with the items that the query requires."""
    if not scope.whole_view.n:
        return "There are no baskets."
    if not scope.view.n and scope.groups_left_out:
        return OptionText("No group reaches {min_baskets}.", min_baskets=scope.query.min_baskets)
    if not scope.view.n and (notes := name_notes(scope.query, scope.names, "given")):
        return notes[0]
    for option in SIDE_OPTIONS:
        notes = name_notes(scope.query, scope.names, option)
        if notes and len(notes) == len(getattr(scope.query, option)):
            return notes[0]
    return None if scope.view.n else "No basket holds all of the given items."


class EmptyResultAdvisor:
    """Relaxes a query's options, from the last applied to the first, until it finds something."""

    def __init__(
        self,
        plan: QueryPlan,
        scope: Scope,
        snapshot: Snapshot,
        run: Callable[[QueryPlan, Scope], Snapshot] = run_query,
    ) -> None:
        self._query, self._min_count, self._run = plan.query, snapshot.min_count, run
        self._plan = plan.override({"metrics": plan.query.columns, "limit": None, "top_k": None})
        self._scope, self._was_raised = scope.not_live(), snapshot.raised is not None
        self._relax(min_support=None, min_count=snapshot.min_count, max_patterns=_MAX_HINT_PATTERNS)

    def hint(self) -> str | None:
        """Return a hint that names the option which left nothing, and a value that would help."""
        query = self._query
        if query.rules and query.prune and self._rerun(prune=None).rules:
            return OptionText("Every rule is redundant. Leave out {prune} to see them.")
        if query.rules and query.where and (rules := self._rerun(where=None).rules):
            ranges = (_describe_range(c.metric, rules.column(c.metric)) for c in query.conditions)
            template = "No rule passes {where}. Among the {:,} before it, {}."
            return OptionText(template, len(rules), " and ".join(ranges))
        if query.rules and query.across and (rules := self._rerun(across=None).rules):
            template = "None of the {:,} rules joins different groups, as {across} asks."
            return OptionText(template, len(rules), across=query.across)
        self._relax(across=query.across)  # an advised threshold must give rules that it keeps
        if query.rules and query.alpha and (rules := self._rerun(alpha=None).rules):
            template = "None of the {:,} confident rules is significant at {alpha}."
            return OptionText(template, len(rules), alpha=query.alpha)

        # Self-sufficient sets are always tested, so advice must hold at the query's own level.
        alpha = query.alpha if query.itemsets == "self-sufficient" else None
        self._relax(alpha=alpha, where=None, prune=None, sort_by=None, metrics=None)
        for best in self._rerun(min_confidence=0, max_consequent=1, limit=1).rules:
            asked = Option("min_confidence", _Share(f"{float(query.min_confidence):g}"))
            template = "No rule reaches {}; {min_confidence} would give some."
            return OptionText(template, asked, min_confidence=_round_down(best.confidence))
        if self._was_raised:
            return None
        if query.itemsets != "self-sufficient":
            return self._support_hint() or _NO_THRESHOLD
        with suppress(TooManyPatterns):
            if hint := self._support_hint():
                return hint
        template = "No itemset that meets the other options is self-sufficient at {alpha}."
        return OptionText(template, alpha=alpha or DEFAULT_ALPHA)

    def _support_hint(self) -> str | None:
        """Halve the minimum count until something is found, and advise that result's support."""
        query, count = self._query, self._min_count
        shortest = max(query.min_length or 1, 1 + query.rules)
        if shortest > (query.max_length or shortest):
            template = "No threshold would give any: a rule needs a {max_length} of 2 or more."
            return OptionText(template)
        if query.itemsets == "all":  # the most frequent of any length is among the shortest
            self._relax(max_length=shortest)
        while count := min(count // 2, self._scope.view.n):
            for best in self._rerun(min_count=count, sort_by="count").table:
                template = "Nothing reaches a count of {:,}; {min_support} ({min_count})"
                advised = {"min_support": _round_down(best.support), "min_count": best.count}
                if isinstance(best, Rule) and best.confidence < query.min_confidence:
                    template += " with {min_confidence}"
                    advised["min_confidence"] = _round_down(best.confidence)
                return OptionText(template + " would give some.", self._min_count, **advised)
        return None

    def _relax(self, **options: Any) -> None:
        self._plan = self._plan.override(options)

    def _rerun(self, **options: Any) -> Snapshot:
        """Relax more options, for this and all later runs, and run the query."""
        self._relax(**options)
        return self._run(self._plan, replace(self._scope, query=self._plan.query))


def _describe_range(metric: str, values: Any) -> str:
    defined = values[~np.isnan(values)]
    if not len(defined):
        return f"{metric} is undefined"
    return f"{metric} runs from {defined.min():.4g} to {defined.max():.4g}"


class _Share(float):
    """A share that prints as people type it: 0.00001 and not 1e-05, 1 and not 1.0."""

    def __repr__(self) -> str:
        return np.format_float_positional(self, trim="-")


def _round_down(share: float) -> _Share:
    """Round down to two significant digits, so that the result is still met as a threshold."""
    places = 1 - math.floor(math.log10(share))
    return _Share(math.floor(share * 10**places) / 10**places)

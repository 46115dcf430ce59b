"""The entry points for running a query: on demand, and at a window boundary."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from traceback import clear_frames

from ruletide.engine.kernels.memory import release_freed_memory
from ruletide.engine.rules.measure import GroupStretches
from ruletide.engine.views.view import BaseView
from ruletide.model.errors import OptionError, PluginError, RuletideError, TooManyPatterns
from ruletide.model.event import Item
from ruletide.model.option_text import OptionText
from ruletide.model.query import SIDE_OPTIONS
from ruletide.model.tuning import tuning
from ruletide.model.window_bounds import WindowBounds
from ruletide.query.build_snapshot import ProgressCallback, failed_snapshot, run_query
from ruletide.query.empty_result_hints import BoundaryHints, with_hint
from ruletide.query.plan import QueryPlan
from ruletide.query.refine import Refiner
from ruletide.query.scope import Scope
from ruletide.results.finding_list import FindingList
from ruletide.results.snapshot import Snapshot
from ruletide.windows.stretches import Stretches


def execute_on_demand(
    plan: QueryPlan,
    view: BaseView,
    bounds: WindowBounds,
    progress: ProgressCallback | None,
    stretches: Callable[[], Stretches] | None = None,
) -> list[Snapshot]:
    """Return a snapshot for each group, with a hint in any that is empty. A failure is raised.

    With no `stretches`, the baskets are a batch.
    """
    scopes, runner = _scope(plan, view, bounds, stretches).groups(), _GroupRunner(plan, progress)
    with release_memory_if_refused():
        return [with_hint(plan, scope, runner.run(scope)) for scope in scopes]


def execute_at_boundary(
    plan: QueryPlan,
    view: BaseView,
    bounds: WindowBounds,
    progress: ProgressCallback | None = None,
    hints: BoundaryHints | None = None,
    stretches: Callable[[], Stretches] | None = None,
) -> list[Snapshot]:
    """Return a snapshot for each group. A failure goes in its `error`, so the stream goes on."""
    ungrouped = _scope(plan, view, bounds, stretches)
    try:
        scopes = ungrouped.groups()
    except OptionError as error:
        scopes, snapshots = [ungrouped], [failed_snapshot(plan, ungrouped, error)]
    else:
        snapshots = list(map(_GroupRunner(plan, progress).run_or_fail, scopes))
    if hints:
        hints.update(plan, scopes, snapshots)
    return snapshots


def scoped_view(
    plan: QueryPlan, view: BaseView, spellings: Mapping[Item, Item]
) -> Callable[[str | None], BaseView]:
    """Return a function from a group to the baskets of `view` as that group's query sees them.

    `view` is a part of a window, and `spellings` has the labels that names stand for in the whole.
    """
    scope = Scope.of(plan.query.override(dict.fromkeys(SIDE_OPTIONS)), view, spellings)
    return lambda group: scope.in_group(group).view


def _scope(
    plan: QueryPlan, view: BaseView, bounds: WindowBounds, stretches: Callable[[], Stretches] | None
) -> Scope:
    """Return the query's scope in a window, whose stretches are narrowed only if a metric asks."""
    scope = replace(Scope.of(plan.query, view), bounds=bounds)
    return replace(scope, stretches_of=stretches and _ScopedStretches(plan, scope, stretches))


class _ScopedStretches:
    """Gives a group's stretches, and keeps the latest group's, since a query may run many times."""

    def __init__(self, plan: QueryPlan, scope: Scope, stretches: Callable[[], Stretches]) -> None:
        self._plan, self._scope, self._stretches = plan, scope, stretches
        self._latest: dict[str | None, GroupStretches] = {}

    def __call__(self, group: str | None) -> GroupStretches:
        if group not in self._latest:
            before, recent = (view_of(group) for view_of in self._scoped_views)
            self._latest = {group: GroupStretches(before, recent, self._stretches().bounds.since)}
        return self._latest[group]

    @cached_property
    def _scoped_views(self) -> list[Callable[[str | None], BaseView]]:
        (before, recent, _), spellings = self._stretches(), dict(self._scope.spellings)
        return [scoped_view(self._plan, view, spellings) for view in (before, recent)]


class _GroupRunner:
    """Runs a query for one group after another, until together they hold too many patterns."""

    def __init__(self, plan: QueryPlan, progress: ProgressCallback | None) -> None:
        self._plan, self._progress = plan, progress
        self._limit, self._n_patterns = max(2 * plan.query.max_patterns, tuning.min_group_budget), 0

    def run(self, scope: Scope) -> Snapshot:
        """Return one group's snapshot. With findings, a refusal of its rules is its `error`."""
        if scope.query.findings:
            return self._with_findings(scope, self._run_or_fail(scope, TooManyPatterns))
        return self._run(scope)

    def run_or_fail(self, scope: Scope) -> Snapshot:
        """Return one group's snapshot. If its rules or its findings fail, it has an `error`."""
        if self._progress:
            self._progress(0)
        snapshot = self._run_or_fail(scope, TooManyPatterns, PluginError, OptionError)
        try:
            return self._with_findings(scope, snapshot) if scope.query.findings else snapshot
        except (TooManyPatterns, PluginError, OptionError) as error:
            return failed_snapshot(self._plan, scope, error)

    def _run_or_fail(self, scope: Scope, *errors: type[RuletideError]) -> Snapshot:
        try:
            with release_memory_if_refused():
                return self._run(scope)
        except errors as error:
            return failed_snapshot(self._plan, scope, error)

    def _run(self, scope: Scope) -> Snapshot:
        """Return one group's rules. Raises `TooManyPatterns` if earlier groups hold too much."""
        if self._n_patterns > self._limit:
            template = (
                "the groups before {!r} already have over {:,} rules and itemsets in all. "
                "Raise {min_support} or {min_count}, set {max_length}, or raise {max_patterns}."
            )
            raise TooManyPatterns(OptionText(template, scope.group, self._limit))
        snapshot = run_query(self._plan, scope, self._progress)
        self._n_patterns += len(snapshot.rules) + len(snapshot.rules.sets.trie)
        plan = self._plan
        refiner = Refiner(plan.query, scope.view.n_items, plan.settings, plan.metrics)
        return replace(snapshot, spellings=scope.spellings, refiner=refiner)

    def _with_findings(self, scope: Scope, snapshot: Snapshot) -> Snapshot:
        from ruletide.query.findings.find import find_findings  # here, since it loads kernels

        findings, hint = find_findings(self._plan, scope)
        return replace(snapshot, findings=FindingList(findings), findings_hint=hint)


@contextmanager
def release_memory_if_refused() -> Iterator[None]:
    try:
        yield
    except TooManyPatterns as error:
        clear_frames(error.__traceback__)  # whoever keeps the error must not keep the arrays
        release_freed_memory()
        raise

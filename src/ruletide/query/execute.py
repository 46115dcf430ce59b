"""The two occasions for a query: someone asks, or a boundary fires."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from traceback import clear_frames

from ruletide.engine.kernels.memory import release_freed_memory
from ruletide.engine.views.view import BaseView
from ruletide.model.bounds import WindowBounds
from ruletide.model.errors import OptionError, PluginError, TooManyPatterns
from ruletide.model.tuning import tuning
from ruletide.query.hints import with_hint
from ruletide.query.plan import QueryPlan
from ruletide.query.run import ProgressCallback, failed, run
from ruletide.query.scope import Scope
from ruletide.results.snapshot import Snapshot


def execute_on_demand(
    plan: QueryPlan, view: BaseView, extent: WindowBounds, progress: ProgressCallback | None
) -> list[Snapshot]:
    """A snapshot for each group. A failure is raised."""
    scopes, answer = Scope.of(plan.query, view).groups(), _GroupRunner(plan, extent, progress)
    with _releasing_on_refusal():
        return [with_hint(plan, scope, answer(scope)) for scope in scopes]


def execute_at_boundary(
    plan: QueryPlan,
    view: BaseView,
    extent: WindowBounds,
    progress: ProgressCallback = lambda share: None,
) -> list[Snapshot]:
    """A snapshot for each group. A failure is carried in it, so that the stream goes on."""
    whole, snapshots = Scope.of(plan.query, view), []
    try:
        scopes = whole.groups()
    except OptionError as error:
        return [failed(plan, whole, extent, error)]
    answer = _GroupRunner(plan, extent, progress)
    for scope in scopes:
        progress(0)
        try:
            with _releasing_on_refusal():
                snapshots.append(answer(scope))
        except (TooManyPatterns, PluginError) as error:
            snapshots.append(failed(plan, scope, extent, error))
    return snapshots


def scoped_view(plan: QueryPlan, view: BaseView) -> Callable[[str | None], BaseView]:
    """Some baskets, as the snapshot of each group would see them."""
    scope = Scope.of(plan.query, view)
    return lambda group: scope.in_group(group).view


class _GroupRunner:
    """Answers a query for one group after another, until together they hold too much."""

    def __init__(
        self, plan: QueryPlan, extent: WindowBounds, progress: ProgressCallback | None
    ) -> None:
        self._plan, self._extent, self._progress = plan, extent, progress
        self._limit, self._total = max(2 * plan.query.max_patterns, tuning.min_group_budget), 0

    def __call__(self, scope: Scope) -> Snapshot:
        if self._total > self._limit:
            raise TooManyPatterns(
                f"the groups before {scope.group!r} already have over {self._limit:,} rules and "
                f"itemsets in all. Raise min_support or min_count, set max_length, "
                f"or raise max_patterns."
            )
        snapshot = run(self._plan, scope, self._extent, self._progress)
        self._total += len(snapshot.rules) + len(snapshot.rules.sets.trie)
        return snapshot


@contextmanager
def _releasing_on_refusal() -> Iterator[None]:
    try:
        yield
    except TooManyPatterns as error:
        clear_frames(error.__traceback__)  # whoever keeps the error must not keep the arrays
        release_freed_memory()
        raise

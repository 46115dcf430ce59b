"""The two occasions for a query: someone asks, or a boundary fires."""

from __future__ import annotations

from collections.abc import Callable

from ruletide.model.errors import OptionError, PluginError, TooManyPatterns
from ruletide.model.extent import Extent
from ruletide.pipeline.hints import with_hint
from ruletide.pipeline.plan import Plan
from ruletide.pipeline.run import Progress, failed, run
from ruletide.pipeline.scope import Scope
from ruletide.snapshot import Snapshot
from ruletide.views.base import BaseView


def on_demand(
    plan: Plan, view: BaseView, extent: Extent, progress: Progress | None
) -> list[Snapshot]:
    """A snapshot for each group. A failure is raised."""
    scopes = Scope.of(plan.query, view).groups()
    return [with_hint(plan, scope, run(plan, scope, extent, progress)) for scope in scopes]


def at_boundary(
    plan: Plan, view: BaseView, extent: Extent, progress: Progress = lambda share: None
) -> list[Snapshot]:
    """A snapshot for each group. A failure is carried in it, so that the stream goes on."""
    whole, snapshots = Scope.of(plan.query, view), []
    try:
        scopes = whole.groups()
    except OptionError as error:
        return [failed(plan, whole, extent, error)]
    for scope in scopes:
        progress(0)
        try:
            snapshots.append(run(plan, scope, extent, progress))
        except (TooManyPatterns, PluginError) as error:
            snapshots.append(failed(plan, scope, extent, error))
    return snapshots


def as_scoped(plan: Plan, view: BaseView) -> Callable[[str | None], BaseView]:
    """Some baskets, as the snapshot of each group would see them."""
    scope = Scope.of(plan.query, view)
    return lambda group: scope.in_group(group).view

"""Compares each of a boundary's snapshots with its group's at the boundary before."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial

from ruletide.engine.views.view import BaseView
from ruletide.model.story import Episode
from ruletide.query.changes import GroupBaskets, changes_at_boundary
from ruletide.query.execute import scoped_view
from ruletide.query.plan import QueryPlan
from ruletide.results.change_tracker import ChangeTracker
from ruletide.results.columns import ChangeList
from ruletide.results.snapshot import Snapshot
from ruletide.windows.stretches import WindowViews

#: Returns views of the baskets that were added since the last boundary, and of those removed.
NetViews = Callable[[], Sequence[BaseView]]


def with_rule_changes(
    plan: QueryPlan,
    snapshots: Sequence[Snapshot],
    views: WindowViews,
    net_change: NetViews,
    tracker: ChangeTracker,
) -> list[Snapshot]:
    """Return the snapshots with `changes` set, and with `not_compared` where that can't be done."""
    baseline = {s.group: s for s in tracker.baseline}
    pairs = {pair for each in (*tracker.baseline, *snapshots) for pair in each.spellings}
    # If a name now stands for another label, the two boundaries answer different queries.
    is_respelt = len(spellings := dict(pairs)) < len(pairs)
    compared = [
        replace(s, changes=_no_changes(), not_compared=_why_not(baseline, s, is_respelt))
        for s in snapshots
    ]
    if all(each.not_compared for each in compared):
        return compared
    scoped = partial(scoped_view, plan, spellings=spellings)
    added, removed = map(scoped, net_change())
    between = cache(lambda low, high: scoped(views.between(low, high)))
    episodes = defaultdict[str | None, list[Episode]](list)
    for told in tracker.told:
        episodes[told.group] += told.episodes

    def baskets_of(group: str | None) -> GroupBaskets:
        in_group = cache(lambda low, high: between(low, high)(group))
        return GroupBaskets(views.stretches().bounds, in_group, added(group), removed(group))

    for at, newer in enumerate(snapshots):
        if not compared[at].not_compared:
            older = baseline[group := newer.group]
            changes = changes_at_boundary(
                older, newer, baskets_of(group), episodes[group], tracker.fdr
            )
            compared[at] = replace(newer, changes=changes)
    return compared


def _why_not(
    baseline: Mapping[str | None, Snapshot], newer: Snapshot, is_respelt: bool
) -> str | None:
    """Return why a snapshot can't be compared with the boundary before, or None if it can."""
    if newer.error:
        return "this window's rules could not be mined"
    if not baseline:
        return "no earlier window was mined with the same options"
    if (older := baseline.get(newer.group)) is None:
        return "the window before did not have this group"
    if older.error:
        return "the rules of the window before could not be mined"
    return "a name in the options now stands for another item" if is_respelt else None


@cache
def _no_changes() -> ChangeList:
    return ChangeList.of(())

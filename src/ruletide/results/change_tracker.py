"""Comparing each boundary's snapshots with those of the boundary before."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from ruletide.engine.views.view import BaseView
from ruletide.model.event import Item
from ruletide.results.diff import changes_between
from ruletide.results.snapshot import Snapshot
from ruletide.windows.operator import WindowOperator

#: Takes some baskets and `Snapshot.spellings`, and returns a function that restricts those baskets
#: as a group's query does.
Scoper = Callable[[BaseView, Mapping[Item, Item]], Callable[[str | None], BaseView]]
#: Returns views of the baskets that were added since the last boundary, and of those removed.
NetViews = Callable[[], Sequence[BaseView]]


class ChangeTracker:
    """Keeps the last boundary's snapshots, and the net change of the window's baskets since."""

    def __init__(self, operator: WindowOperator, fdr: float | None) -> None:
        self.fdr = fdr
        self.net = operator.store.follow_net_change()
        self.baseline: list[Snapshot] = []
        self.sequence = 0  #: of the boundary that `net` is measured from
        self._only_grows = operator.window.size is None

    def compare(
        self, snapshots: list[Snapshot], net_change: NetViews, scope: Scoper
    ) -> list[Snapshot]:
        """Return the snapshots with `changes` set. They are empty where there is no earlier one.

        `net_change` gives the added and the removed baskets, and is called only if they are needed.
        """
        baseline = {s.group: s for s in self.baseline if not s.error}
        compared = [replace(s, changes=()) for s in snapshots]
        pairs = {pair for each in (*self.baseline, *snapshots) for pair in each.spellings}
        # If a name now stands for another label, the two boundaries answer different queries.
        if not baseline or len(spellings := dict(pairs)) < len(pairs):
            return compared
        added, removed = (scope(view, spellings) for view in net_change())
        for at, newer in enumerate(snapshots):
            if newer.group in baseline and not newer.error:
                older, views = baseline[newer.group], (added(newer.group), removed(newer.group))
                changes = changes_between(older, newer, *views, self._only_grows, self.fdr)
                compared[at] = replace(newer, changes=changes)
        return compared

    def set_baseline(self, sequence: int, snapshots: list[Snapshot]) -> None:
        """Measure the next changes from this boundary."""
        self.sequence, self.baseline = sequence, snapshots
        self.net.reset()

"""Comparing each boundary's snapshots with those of the boundary before."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from ruletide.engine.views.view import BaseView, TableView
from ruletide.results.diff import changes_between, check_fdr
from ruletide.results.snapshot import Snapshot
from ruletide.windows.operator import WindowOperator

#: Takes some baskets, and returns a function that restricts them as a group's query does.
Narrow = Callable[[BaseView], Callable[[str | None], BaseView]]


class ChangeTracker:
    """Keeps the last boundary's snapshots, and the net change of the window's baskets since."""

    def __init__(self, operator: WindowOperator, fdr: float | None, narrow: Narrow) -> None:
        check_fdr(fdr)
        self.fdr = fdr
        self.net = operator.store.follow_net_change()
        self.older: list[Snapshot] = []
        self.sequence = 0  #: of the boundary that `net` is measured from
        self._store, self._narrow = operator.store, narrow
        self._only_grows = operator.window.size is None

    def with_changes(self, snapshots: list[Snapshot]) -> list[Snapshot]:
        """Return a boundary's snapshots with their changes, and make it the new baseline.

        Call it while the basket store holds that boundary's window.
        """
        try:
            return self.compare(snapshots, self.unshared)
        finally:
            self.turn(snapshots[0].sequence, snapshots)

    def unshared(self) -> Sequence[BaseView]:
        """Return views of the baskets added, and of those removed, since the last boundary."""
        both = self._store.read(self.net.came), self.net.went
        return [TableView(baskets, self._store.dictionary) for baskets in both]

    def compare(
        self, snapshots: list[Snapshot], unshared: Callable[[], Sequence[BaseView]]
    ) -> list[Snapshot]:
        """Return the snapshots with `changes` set. They are empty where there is no older one.

        `unshared` gives the added and the removed baskets, and is called only if they are needed.
        """
        older = {s.group: s for s in self.older if not s.error}
        compared = [replace(s, changes=()) for s in snapshots]
        if older:
            added, removed = map(self._narrow, unshared())
        for at, newer in enumerate(snapshots):
            if newer.group in older and not newer.error:
                views = added(newer.group), removed(newer.group)
                changes = changes_between(
                    older[newer.group], newer, *views, self._only_grows, self.fdr
                )
                compared[at] = replace(newer, changes=changes)
        return compared

    def turn(self, sequence: int, snapshots: list[Snapshot]) -> None:
        """Measure the next changes from this boundary."""
        self.sequence, self.older = sequence, snapshots
        self.net.reset()

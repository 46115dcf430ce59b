"""Comparing each boundary's snapshots with those of the one before."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from ruletide.engine.views.view import BaseView, TableView
from ruletide.results.diff import changes_between, check_fdr
from ruletide.results.snapshot import Snapshot
from ruletide.windows.operator import WindowOperator

#: Given some baskets, a way to see them as the snapshot of each group does.
Narrow = Callable[[BaseView], Callable[[str | None], BaseView]]


class ChangeTracker:
    def __init__(self, ledger: WindowOperator, fdr: float | None, narrow: Narrow) -> None:
        check_fdr(fdr)
        self.fdr = fdr
        self.net = ledger.store.follow_net_change()
        self.older: list[Snapshot] = []
        self.sequence = 0  #: of the boundary that `net` is measured from
        self._store, self._narrow = ledger.store, narrow
        self._only_grows = ledger.window.size is None

    def with_changes(self, snapshots: list[Snapshot]) -> list[Snapshot]:
        """Call it while the store counts that window."""
        try:
            return self.compare(snapshots, self.unshared)
        finally:
            self.turn(snapshots[0].sequence, snapshots)

    def unshared(self) -> Sequence[BaseView]:
        """The baskets that came, and those that went."""
        both = self._store.read(self.net.came), self.net.went
        return [TableView(baskets, self._store.dictionary) for baskets in both]

    def compare(
        self, snapshots: list[Snapshot], unshared: Callable[[], Sequence[BaseView]]
    ) -> list[Snapshot]:
        """With nothing to compare, there are no changes."""
        older = {s.group: s for s in self.older if not s.error}
        compared = [replace(s, changes=()) for s in snapshots]
        if older:
            came, went = map(self._narrow, unshared())
        for at, newer in enumerate(snapshots):
            if newer.group in older and not newer.error:
                views = came(newer.group), went(newer.group)
                changes = changes_between(
                    older[newer.group], newer, *views, self._only_grows, self.fdr
                )
                compared[at] = replace(newer, changes=changes)
        return compared

    def turn(self, sequence: int, snapshots: list[Snapshot]) -> None:
        """Measure the next changes from this boundary."""
        self.sequence, self.older = sequence, snapshots
        self.net.reset()

"""Comparing each boundary's snapshots with those of the one before."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from ruletide.snapshot import Snapshot
from ruletide.snapshot.diff import changes_between, check_fdr
from ruletide.views.base import BaseView, TableView
from ruletide.windows.ledger import Ledger

#: Given some baskets, a way to see them as the snapshot of each group does.
Narrow = Callable[[BaseView], Callable[[str | None], BaseView]]


class ChangeTracker:
    def __init__(self, ledger: Ledger, fdr: float | None, narrow: Narrow) -> None:
        check_fdr(fdr)
        self.fdr = fdr
        self.net = ledger.store.follow_net_change()
        self.older: list[Snapshot] = []
        self._store, self._narrow = ledger.store, narrow
        self._only_grows = ledger.window.size is None

    def with_changes(self, snapshots: list[Snapshot]) -> list[Snapshot]:
        """Call it while the store counts that window. With nothing to compare, there are none."""
        store, older = self._store, {s.group: s for s in self.older if not s.error}
        self.older, compared = snapshots, [replace(s, changes=()) for s in snapshots]
        try:
            if older:
                came = self._narrow(TableView(store.read(self.net.came), store.dictionary))
                went = self._narrow(TableView(self.net.went, store.dictionary))
            for at, newer in enumerate(snapshots):
                if newer.group in older and not newer.error:
                    unshared = came(newer.group), went(newer.group)
                    changes = changes_between(
                        older[newer.group], newer, *unshared, self._only_grows, self.fdr
                    )
                    compared[at] = replace(newer, changes=changes)
        finally:
            self.net.reset()
        return compared

"""Comparing each boundary's snapshot with the one before."""

from __future__ import annotations

from collections.abc import Sequence

from ruletide.model.rule import Change
from ruletide.snapshot import Snapshot
from ruletide.snapshot.diff import changes_between, check_fdr
from ruletide.views.base import TableView
from ruletide.windows.ledger import Ledger


class ChangeTracker:
    def __init__(self, ledger: Ledger, fdr: float | None) -> None:
        check_fdr(fdr)
        self._store, self.fdr = ledger.store, fdr
        self._only_grows = ledger.window.size is None
        self.net = ledger.store.follow_net_change()
        self.older: Snapshot | None = None

    def since_last(self, snapshot: Snapshot) -> Sequence[Change]:
        """Call it while the store counts that window. One with an error is passed over."""
        if snapshot.error:
            return ()
        store, older, changes = self._store, self.older, None
        if older is not None:
            came = TableView(store.read(self.net.came), store.dictionary)
            went = TableView(self.net.went, store.dictionary)
            changes = changes_between(older, snapshot, came, went, self._only_grows, self.fdr)
        self.older = snapshot
        self.net.reset()
        return () if changes is None else changes

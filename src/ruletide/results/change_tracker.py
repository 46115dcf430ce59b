"""What a stream remembers from one boundary to the next, for its changes and its news."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ruletide.model.story import ToldStory
from ruletide.results.snapshot import Snapshot
from ruletide.windows.operator import WindowOperator

#: The query options that choose the baskets and the items.
_SCOPE_OPTIONS = "given", "exclude", "loose_items", "by", "taxonomy", "level"


class ChangeTracker:
    """Keeps the last boundary's snapshots, the net change of the baskets since, and past news."""

    def __init__(self, operator: WindowOperator, fdr: float | None) -> None:
        self.fdr = fdr
        self.net = operator.store.follow_net_change()
        self.baseline: list[Snapshot] = []
        self.sequence = 0  #: of the boundary that `net` is measured from
        self.told: Sequence[ToldStory] = []

    def set_baseline(self, sequence: int, snapshots: list[Snapshot]) -> None:
        """Measure the next changes from this boundary."""
        self.sequence, self.baseline = sequence, snapshots
        self.net.reset()


def have_same_news(options: Mapping[str, Any], others: Mapping[str, Any]) -> bool:
    """Return whether two queries, given as `Query.options`, find the same stories."""
    return all(options.get(name) == others.get(name) for name in _SCOPE_OPTIONS)

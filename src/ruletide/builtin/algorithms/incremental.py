"""Mining that costs only the change."""

from __future__ import annotations

from ruletide.builtin.algorithms.border import Border
from ruletide.builtin.algorithms.fpgrowth import FPGrowth
from ruletide.builtin.algorithms.item_index import StateTooLarge
from ruletide.hooks.view import View
from ruletide.model.itemsets import Itemsets, Task

_MAX_ITEMSETS = 1_000_000


class Backoff:
    """Says no for a while after a failure, and for four times as long after each further one."""

    def __init__(self) -> None:
        self._wait, self._next_wait = 0, 4

    def ready(self) -> bool:
        self._wait -= 1
        return self._wait < 0

    def failed(self) -> None:
        self._wait, self._next_wait = self._next_wait, min(4 * self._next_wait, 1024)


class Incremental:
    """Carries counts from one snapshot to the next, and updates them by what changed.

    Where there is nothing to carry on from, or too much to carry, FP-growth gives the answer.
    """

    name = "incremental"

    def __init__(self) -> None:
        self._border: Border | None = None
        self._retry = Backoff()

    def mine(self, view: View, task: Task) -> Itemsets:
        found = self.update(view, task)
        if found is None:
            found = FPGrowth().mine(view, task)
            self.start(view, task, found.size)
        return found

    def start(self, view: View, task: Task, n_itemsets: int) -> None:
        if view.live is not None and n_itemsets <= _MAX_ITEMSETS and self._retry.ready():
            try:
                self._border = Border(view, view.live, task, n_itemsets)
            except StateTooLarge:
                self._retry.failed()

    def stop(self) -> None:
        self._border = None

    def update(self, view: View, task: Task) -> Itemsets | None:
        """The answer from the carried counts, if there are any that will serve."""
        if view.live is None or self._border is None:
            return None
        border, self._border = self._border, None  # put back only if it comes through whole
        deltas = border.cursor.read()
        if deltas is None:
            return None
        try:
            found = border.update(deltas, view, view.live, task)
        except StateTooLarge:
            return None
        self._border = border
        return found

"""The default algorithm: whichever of FP-growth and incremental is measured to be quicker."""

from __future__ import annotations

from time import perf_counter

from ruletide.builtin.algorithms.fpgrowth import FPGrowth
from ruletide.builtin.algorithms.incremental import Backoff, Incremental
from ruletide.hooks.view import View
from ruletide.model.itemsets import Itemsets, Task
from ruletide.model.tuning import tuning

#: Guesses that only keep hopeless trials from starting, in seconds: the least that an update takes
#: for each basket that changed, and a tenth of counting one itemset over one basket at the start.
_UPDATING, _COUNTING = 5e-7, 1e-12
#: Time FP-growth again when updates have taken this many times as long as it last did.
_RETIME = 100
#: Updates are given up after this many more losses than wins, at most.
_PATIENCE = 3


class Auto:
    """Chooses between FP-growth and incremental by their measured cost."""

    name = "auto"
    kinds = FPGrowth.kinds

    def __init__(self) -> None:
        self._incremental, self._retry = Incremental(), Backoff()
        self._turnover = 0
        self._scratch_seconds = self._update_seconds = 0.0
        self._patience = 0  # above 0 while counts are carried

    def mine(self, view: View, task: Task) -> Itemsets:
        if view.live is None or task.kind != "all":
            return FPGrowth().mine(view, task)
        changed, self._turnover = view.live.turnover - self._turnover, view.live.turnover
        if changed > view.n // 2:
            self._stop()
        if self._patience and self._update_seconds < _RETIME * self._scratch_seconds:
            found = self._update(view, task)
            if found is not None:
                return found

        started = perf_counter()
        found = FPGrowth().mine(view, task)
        self._scratch_seconds, self._update_seconds = perf_counter() - started, 0.0
        worth_a_trial = 0 < changed <= view.n // 2 and self._scratch_seconds > max(
            tuning.min_update_s + _UPDATING * changed, _COUNTING * found.size * view.n
        )
        if not self._patience and worth_a_trial and self._retry.ready():
            self._incremental.start(view, task, found.size)
            self._patience = _PATIENCE
        return found

    def _update(self, view: View, task: Task) -> Itemsets | None:
        started = perf_counter()
        found = self._incremental.update(view, task)
        seconds = perf_counter() - started
        self._update_seconds += seconds
        won = seconds < self._scratch_seconds
        self._patience = min(self._patience + 1, _PATIENCE) if won else self._patience - 1
        if found is None or not self._patience:
            self._stop()
            self._retry.failed()
        return found

    def _stop(self) -> None:
        self._incremental.stop()
        self._patience = 0

"""The default algorithm: whichever of FP-growth and incremental is measured to be quicker."""

from __future__ import annotations

from time import perf_counter

from ruletide import Itemsets, Task, View
from ruletide.algorithm_api import tuning
from ruletide.builtin.algorithms.fpgrowth import FPGrowth
from ruletide.builtin.algorithms.incremental import Backoff, Incremental

# These two estimates only keep hopeless trials of the incremental algorithm from starting.
_UPDATE_PER_BASKET_S = 5e-7  # the least that an update takes for each basket that changed
_START_PER_COUNT_S = 1e-12  # a tenth of what a start takes, for each itemset and basket
#: Time FP-growth again when updates have taken this many times as long as it last did.
_RETIME_FACTOR = 100
#: An update earns a credit if it beats FP-growth, and else loses one. At 0, updating stops.
_MAX_CREDITS = 3


class Auto:
    """Chooses between FP-growth and incremental by their measured cost."""

    name = "auto"
    kinds = FPGrowth.kinds

    def __init__(self) -> None:
        self._incremental, self._backoff = Incremental(), Backoff()
        self._turnover = 0
        self._fpgrowth_s = self._updates_s = 0.0
        self._credits = 0  # above 0 while counts are carried

    def mine(self, view: View, task: Task) -> Itemsets:
        if view.live is None or task.kind != "all":
            return FPGrowth().mine(view, task)
        n_changed, self._turnover = view.live.turnover - self._turnover, view.live.turnover
        if n_changed > view.n // 2:
            self._stop()
        if self._credits and self._updates_s < _RETIME_FACTOR * self._fpgrowth_s:
            found = self._update(view, task)
            if found is not None:
                return found

        started = perf_counter()
        found = FPGrowth().mine(view, task)
        self._fpgrowth_s, self._updates_s = perf_counter() - started, 0.0
        update_s = tuning.min_update_s + _UPDATE_PER_BASKET_S * n_changed
        start_s = _START_PER_COUNT_S * found.size * view.n
        worth_a_trial = 0 < n_changed <= view.n // 2 and self._fpgrowth_s > max(update_s, start_s)
        if not self._credits and worth_a_trial and self._backoff.ready():
            self._incremental.start(view, task, found.size)
            self._credits = _MAX_CREDITS
        return found

    def _update(self, view: View, task: Task) -> Itemsets | None:
        """Answer from the carried counts, and stop carrying them if that is not paying off."""
        started = perf_counter()
        found = self._incremental.update(view, task)
        seconds = perf_counter() - started
        self._updates_s += seconds
        was_quicker = seconds < self._fpgrowth_s
        self._credits = min(self._credits + 1, _MAX_CREDITS) if was_quicker else self._credits - 1
        if found is None or not self._credits:
            self._stop()
            self._backoff.failed()
        return found

    def _stop(self) -> None:
        self._incremental.stop()
        self._credits = 0

"""The coordinator's miner, which answers queries from the baskets that the shards hold."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Unpack

from msgspec.structs import replace

from ruletide.cluster.errors import ClusterError
from ruletide.cluster.mining.view import Exchange
from ruletide.cluster.streaming.operators import (
    CoordinatorOperator,
    CoordinatorPosition,
    WindowSummary,
)
from ruletide.cluster.streaming.supervisor import ShardSupervisor
from ruletide.engine.views.view import BaseView
from ruletide.miner import BaseMiner, MinerKeywords, checked_window
from ruletide.model.bounds import WindowBounds
from ruletide.model.errors import OptionError
from ruletide.query.execute import execute_at_boundary, scoped_view
from ruletide.results.snapshot import Snapshot
from ruletide.windows.intake import Stats
from ruletide.windows.time_operators import Frontier
from ruletide.windows.window import Window


class CoordinatorMiner(BaseMiner):
    """Holds stream time and fires the boundaries, and mines by asking the shards."""

    _role = "coordinator"
    _operator: CoordinatorOperator

    def __init__(
        self, supervisor: ShardSupervisor, window: Window | None, **keywords: Unpack[MinerKeywords]
    ) -> None:
        window = checked_window(window)
        if not (window.timed and window.step):
            raise OptionError(
                f"a cluster needs a window with boundaries in time, and {window} has none: "
                "its shards have no one order of arrival, and only boundaries keep them in step"
            )
        super().__init__(CoordinatorOperator(window), keywords)
        self._supervisor = supervisor
        self.shard_stats = super().stats  #: the sum of the shards' latest

    @property
    def stats(self) -> Stats:
        return replace(self.shard_stats, boundaries=self._operator.n_emitted)

    @property
    def position(self) -> CoordinatorPosition:
        return self._operator.position

    def is_due(self, time: int) -> bool:
        """Return whether moving stream time to `time` would start it or fire a boundary."""
        return time >= self._operator.due

    def observe(self, frontiers: Sequence[Frontier], time: int | None = None) -> None:
        """Note how far the shards have got. With `time`, jump to it and fire no boundary."""
        self._operator.observe(frontiers, time)

    def advance_stream_time(self, time: int, summaries: Sequence[WindowSummary] = ()) -> None:
        """Move on to `time`. If that `is_due`, fire one boundary, from the shards' `summaries`.

        If the shards raise `ClusterError`, nothing has changed.
        """
        with self._processor.lock:
            if summaries:
                self._operator.summarize(summaries)
            before = self._operator.dump()
            try:
                self._processor.advance(time)
            except ClusterError:
                self._operator.restore(before, self.window.spec)
                raise

    @contextmanager
    def _current_view(self, is_brief: bool) -> Iterator[tuple[WindowBounds, BaseView]]:
        with self._supervisor.querying() as pool, Exchange(pool) as exchange:
            with self._processor.lock:  # so that no boundary passes before each shard has its copy
                bounds, low, high = self._operator.current_window()
                summaries = pool.call("offer_copy", low, high)
            yield bounds, exchange.view(summaries)

    def _mine_boundary(self, bounds: WindowBounds) -> list[Snapshot]:
        shards, tracker, plan = self._supervisor, self._tracker, self._config.plan
        with Exchange(shards.pool) as exchange:

            def net_change() -> list[BaseView]:
                return list(map(exchange.view, zip(*shards.call("offer_net_change"), strict=True)))

            view = exchange.view(shards.call("offer_window"))
            snapshots = execute_at_boundary(plan, view, bounds, self.on_progress)
            if not tracker:
                return snapshots
            compared = tracker.compare(snapshots, net_change, partial(scoped_view, plan))
        tracker.set_baseline(bounds.sequence, snapshots)
        return compared

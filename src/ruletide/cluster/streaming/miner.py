"""The coordinator's miner, whose baskets are all with the shards."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from msgspec.structs import replace

from ruletide.cluster.errors import ClusterError
from ruletide.cluster.mining.view import Exchange
from ruletide.cluster.streaming.operators import CoordinatorOperator
from ruletide.cluster.streaming.supervisor import ShardSupervisor
from ruletide.engine.views.view import BaseView
from ruletide.miner import Miner
from ruletide.model.bounds import WindowBounds
from ruletide.model.errors import OptionError
from ruletide.query.execute import execute_at_boundary
from ruletide.results.snapshot import Snapshot
from ruletide.windows.intake import Stats


class ClusterMiner(Miner):
    _role, _stepped = "coordinator", CoordinatorOperator

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        if not isinstance(self.intake.operator, CoordinatorOperator):
            raise OptionError(
                f"a cluster needs a window with boundaries in time, and {self.window} has none: "
                "its shards have no one order of arrival, and only boundaries keep them in step"
            )
        self.operator: CoordinatorOperator = self.intake.operator
        self.crew = ShardSupervisor()
        self.events = super().stats  #: the shards', as last reported

    @property
    def stats(self) -> Stats:
        return replace(self.events, boundaries=self.operator.n_emitted)

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise OptionError("a cluster's miner only answers queries: its shards have the baskets")

    add = add_many = remove = flush = advance = save = _refuse

    def move_clock(self, time: int) -> None:
        """Fires one boundary at most. If the shards fail it, nothing has changed."""
        with self.intake.lock:
            before = self.operator.state()
            try:
                self.intake.advance(time)
            except ClusterError:
                self.operator.resume(before, self.window.spec)
                raise

    @contextmanager
    def _window_now(self, is_brief: bool) -> Iterator[tuple[WindowBounds, BaseView]]:
        with self.crew.asking() as team, Exchange(team) as exchange:
            with self.intake.lock:  # so that no boundary passes before each shard has its copy
                extent, low, high = self.operator.now()
                summaries = team.call("offer_copy", low, high)
            yield extent, exchange.view(summaries)

    def _at_boundary(self, extent: WindowBounds) -> list[Snapshot]:
        crew, tracker = self.crew, self._changes
        with Exchange(crew.team) as exchange:

            def unshared() -> list[BaseView]:
                return list(map(exchange.view, zip(*crew.call("offer_unshared"), strict=True)))

            view = exchange.view(crew.call("offer_window"))
            snapshots = execute_at_boundary(self._plan, view, extent, self.on_progress)
            compared = tracker.compare(snapshots, unshared) if tracker else snapshots
        if tracker:
            tracker.turn(extent.sequence, snapshots)
        return compared

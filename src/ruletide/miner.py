"""The miner: a window that events are fed to, and the queries that are put to it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from threading import get_ident
from time import perf_counter
from typing import Any, ClassVar, Self, TypeVar

from ruletide.engine.views.view import BaseView
from ruletide.hooks.registry import Registry
from ruletide.model.arrays import Rows
from ruletide.model.bounds import WindowBounds
from ruletide.model.errors import OptionError, Rejected, StateError
from ruletide.model.event import BasketId, Event, Item, Op, Time
from ruletide.model.query import Query
from ruletide.query.batch import batch_view
from ruletide.query.execute import execute_at_boundary, execute_on_demand, scoped_view
from ruletide.query.plan import QueryPlan, Settings
from ruletide.query.run import ProgressCallback
from ruletide.results.change_tracker import ChangeTracker
from ruletide.results.diff import check_fdr
from ruletide.results.snapshot import Snapshot
from ruletide.state.checkpointer import Checkpointer, read_header
from ruletide.state.database import StateDatabase
from ruletide.state.records import Role
from ruletide.windows.intake import Intake, Stats
from ruletide.windows.time_operators import HoppingTimeOperator
from ruletide.windows.times import instant_of
from ruletide.windows.window import Landmark, Window, window_of

Subscriber = TypeVar("Subscriber", bound=Callable[[Snapshot], object])
AnyMiner = TypeVar("AnyMiner", bound="Miner")


class Miner:
    """Keeps a window of baskets, and gives its exact rules on demand or at each boundary.

    `options` are the query options, such as `min_support`. `plugins` are modules, objects or paths
    of Python files, and `settings` holds each metric's own, under its name. With `changes`, each
    boundary's snapshot says what changed, at a false discovery rate of `fdr`.

    One thread may feed it while others take snapshots.
    """

    # A cluster's coordinator and shards are miners with other kinds of these.
    _role: ClassVar[Role] = "alone"
    _stepped: ClassVar[type[HoppingTimeOperator]] = HoppingTimeOperator

    def __init__(
        self,
        *,
        window: Window | None = None,
        plugins: Iterable[object] = (),
        settings: Settings | None = None,
        changes: bool = False,
        fdr: float | None = 0.05,
        **options: Any,
    ) -> None:
        self.window = Landmark() if window is None else window
        if not isinstance(self.window, Window):
            raise OptionError(f"window is a Landmark, Tumbling or Sliding, not {window!r}")
        registry = Registry(plugins)
        self._use(registry, QueryPlan.of(registry, settings, options))
        self._subscribers: list[Callable[[Snapshot], object]] = []
        self.intake = Intake(self.window, self._publish, self._reject, self._stepped)
        self._changes = self._new_tracker(fdr) if changes else None
        #: How long the latest boundary's snapshot took.
        self.mining_seconds: float | None = None
        #: For a service: called as a boundary's search goes on, and then with all its snapshots.
        self.on_progress: ProgressCallback = lambda share: None
        self.on_mined: Callable[[list[Snapshot], float], None] = lambda snapshots, seconds: None

    def add(
        self,
        items: Iterable[Item] | Event,
        id: BasketId | None = None,
        time: Time | None = None,
        op: Op = "sale",
    ) -> None:
        """Feed one basket or `Event`. In a time window, one with no time takes the present."""
        if type(items) is not list and isinstance(items, Event):  # the first test is quicker
            self.intake.add(items.items, items.id, items.time, items.op)
        else:
            self.intake.add(items, id, time, op)

    def add_many(self, baskets: Iterable[Iterable[Item] | Event]) -> None:
        """Feed baskets in order. A list of lists, or what `read` returns, is the quickest."""
        self.intake.add_many(baskets)

    def remove(self, id: BasketId) -> None:
        """Void the basket with that id."""
        self.intake.add(None, id, None, "void")

    def flush(self) -> None:
        """At the end of the input: fire the boundaries that have passed, then the open window."""
        self.intake.flush()

    def advance(self, time: Time) -> None:
        """Move a time window's clock on with no event, so that a quiet stream's windows close."""
        self.intake.advance(instant_of(time, self.window.zone))

    def subscribe(self, subscriber: Subscriber) -> Subscriber:
        """Call a function with each boundary's snapshot, on the feeding thread."""
        if not callable(subscriber):
            raise OptionError(f"a subscriber is a function of a snapshot, not {subscriber!r}")
        self._subscribers = [*self._subscribers, subscriber]
        return subscriber

    def unsubscribe(self, subscriber: Callable[[Snapshot], object]) -> None:
        self._subscribers = [other for other in self._subscribers if other != subscriber]

    @property
    def query(self) -> Query:
        """The options that its snapshots have, unless they are overridden."""
        return self._plan.query

    @property
    def stats(self) -> Stats:
        return self.intake.stats()

    def count(self, items: Iterable[Item]) -> int:
        """The baskets of the window that hold all these items, be they frequent or not."""
        with self._window_now(is_brief=True) as (_, view):
            return int(view.count_many(Rows.of([view.ids(items).tolist()]))[0])  # type: ignore[arg-type]

    def snapshot(self, *, progress: ProgressCallback | None = None, **options: Any) -> Snapshot:
        """The rules now, with any query options overridden.

        `progress` is called with the share of the search that is done.
        """
        return self._on_demand(_ungrouped(self._plan.override(options)), progress)[0]

    def snapshots(
        self, *, progress: ProgressCallback | None = None, **options: Any
    ) -> list[Snapshot]:
        """The same, with a snapshot for each value of the tag `by`."""
        return self._on_demand(self._plan.override(options), progress)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the window, its baskets and the query options to a state folder, atomically."""
        with StateDatabase(folder, write=True) as database, self.journal(database).checkpoint():
            pass

    @classmethod
    def load(cls, folder: str | os.PathLike[str], **arguments: Any) -> Self:
        """The miner in a state folder. Any argument given here replaces the saved one.

        Plugins, their settings and subscribers are not saved.
        """
        with StateDatabase(folder, write=False) as database, database.transaction():
            return restored(cls, database, **arguments)

    def journal(self, database: StateDatabase) -> Checkpointer:
        """For a process that takes checkpoints as it goes."""
        return Checkpointer(database, self.intake, self._changes, self.query.options(), self._role)

    def update_journal(self, journal: Checkpointer) -> None:
        """Tell this miner's journal of the options that `reconfiguring` has set."""
        journal.reconfigure(self._changes, self.query.options())

    @contextmanager
    def reconfiguring(
        self,
        *,
        plugins: Iterable[object] = (),
        settings: Settings | None = None,
        changes: bool = False,
        fdr: float | None = 0.05,
        **options: Any,
    ) -> Iterator[None]:
        """For a service: replace all the constructor's arguments but the window.

        They are checked on entry, and take effect only if the block ends with no error.
        """
        registry = Registry(plugins)
        plan = QueryPlan.of(registry, settings, options)
        check_fdr(fdr)
        yield
        with self.intake.lock:
            if not changes:
                self._changes = None
                self.intake.operator.store.unfollow_net_change()
            elif self._changes and plan.query.options() == self.query.options():
                self._changes.fdr = fdr
            else:  # another query's snapshots are no ground for a comparison
                self._changes = self._new_tracker(fdr)
            self._use(registry, plan)

    def _use(self, registry: Registry, plan: QueryPlan) -> None:
        self._plan, self._registry = plan, registry

    def _new_tracker(self, fdr: float | None) -> ChangeTracker:
        return ChangeTracker(self.intake.operator, fdr, lambda view: scoped_view(self._plan, view))

    def _on_demand(self, plan: QueryPlan, progress: ProgressCallback | None) -> list[Snapshot]:
        with self._window_now(is_brief=False) as (extent, view):
            return execute_on_demand(plan, view, extent, progress)

    @contextmanager
    def _window_now(self, is_brief: bool) -> Iterator[tuple[WindowBounds, BaseView]]:
        with self.intake.lock:
            # Any thread but the feeding one mines a copy, so as not to hold the stream up.
            detached = not is_brief and self.intake.feeder != get_ident()
            found = self.intake.operator.view_now(detached)
            if not detached:
                yield found
                return
        yield found

    def _at_boundary(self, extent: WindowBounds) -> list[Snapshot]:
        view = self.intake.operator.store.live_view()
        snapshots = execute_at_boundary(self._plan, view, extent, self.on_progress)
        return self._changes.with_changes(snapshots) if self._changes else snapshots

    def _publish(self, extent: WindowBounds) -> bool:
        if not (self._subscribers or self._registry.wants_snapshots):
            return False
        started = perf_counter()
        snapshots = self._at_boundary(extent)
        self.mining_seconds = perf_counter() - started
        self.on_mined(snapshots, self.mining_seconds)
        with ExitStack() as calls:  # so that each is called, whichever of them raise
            for snapshot in reversed(snapshots):
                if self._registry.wants_snapshots:
                    calls.callback(self._registry.notify_snapshot, snapshot)
                for subscriber in reversed(self._subscribers):
                    calls.callback(subscriber, snapshot)
        return True

    def _reject(self, error: Rejected) -> bool:
        return self._registry.notify_rejected(error)


def mine(
    baskets: Iterable[Iterable[Item] | Event],
    *,
    plugins: Iterable[object] = (),
    settings: Settings | None = None,
    progress: ProgressCallback | None = None,
    **options: Any,
) -> Snapshot:
    """The rules of some baskets, in one shot. It takes the query options that `Miner` takes."""
    for name in options.keys() & {"window", "changes", "fdr"}:
        raise OptionError(f"mine gives one snapshot of all the baskets; for {name}, use a Miner")
    view: BaseView | None = batch_view(baskets)
    if view is not None:
        plan = _ungrouped(QueryPlan.of(Registry(plugins), settings, options))
    else:
        miner = Miner(plugins=plugins, settings=settings, **options)
        plan = _ungrouped(miner._plan)
        miner.add_many(baskets)
        _, view = miner.intake.operator.view_now(detached=False)
    return execute_on_demand(plan, view, WindowBounds(), progress)[0]


def restored(kind: type[AnyMiner], database: StateDatabase, /, **arguments: Any) -> AnyMiner:
    """`Miner.load`, within a transaction."""
    header = read_header(database)
    if header is None:
        raise StateError(f"there is no saved state in {database.folder}")
    saved: dict[str, Any] = {"window": window_of(header.window), "changes": header.changes}
    saved |= {"fdr": header.fdr} if header.changes else {}
    miner = kind(**saved | header.options | arguments)
    miner.journal(database).restore()
    return miner


def _ungrouped(plan: QueryPlan) -> QueryPlan:
    if plan.query.by is not None:
        raise OptionError("by gives a snapshot for each value: use Miner.snapshots")
    return plan

"""The miner: a window that events are fed to, and the queries that are answered from it."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from datetime import datetime
from functools import partial
from threading import Lock, get_ident
from time import perf_counter
from types import ModuleType
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar, Unpack

from msgspec.structs import astuple

from ruletide.engine.rules.measure import GroupStretches
from ruletide.engine.views.view import BaseView
from ruletide.hooks.registry import Registry
from ruletide.ingest.times import instant_of
from ruletide.model.arrays import Rows
from ruletide.model.errors import OptionError, PluginError, Rejected
from ruletide.model.event import Amount, BasketId, Event, Item, Op, Time
from ruletide.model.keywords import QueryKeywords, ReadKeywords
from ruletide.model.option_text import OptionText
from ruletide.model.query import Query
from ruletide.model.rule import Recommendation
from ruletide.model.times import NEVER, Span, datetime_of
from ruletide.model.window_bounds import WindowBounds
from ruletide.query.batch import batch_view
from ruletide.query.boundary import NetViews, with_rule_changes
from ruletide.query.build_snapshot import ProgressCallback
from ruletide.query.empty_result_hints import BoundaryHints
from ruletide.query.execute import execute_at_boundary, execute_on_demand
from ruletide.query.miner_config import MinerConfig
from ruletide.query.plan import QueryPlan, Settings
from ruletide.query.recommending.request import Customer, RecommendKeywords, RecommendRequest
from ruletide.query.table_input import read_if_table, split_keywords
from ruletide.query.trends.count import count_trend, match_names
from ruletide.query.trends.request import Named, Subject, TrendKeywords, TrendRequest
from ruletide.results.change_tracker import ChangeTracker, have_same_news
from ruletide.results.receipt_list import ReceiptList
from ruletide.results.snapshot import Snapshot
from ruletide.results.story_list import StoryList
from ruletide.results.trend import Trend
from ruletide.state.checkpointer import Checkpointer, require_header
from ruletide.state.database import StateDatabase
from ruletide.state.records import Role
from ruletide.windows.batches import EventBatch
from ruletide.windows.clock import StreamClock
from ruletide.windows.history import History
from ruletide.windows.id_index import NewId
from ruletide.windows.operator import WindowOperator
from ruletide.windows.processor import EventProcessor, Outcome, Stats, WindowStatus
from ruletide.windows.receipts import copy_receipts
from ruletide.windows.recent import compares_windows, recent_length
from ruletide.windows.steps import copy_window
from ruletide.windows.stretches import WindowViews, refuse_stretches
from ruletide.windows.time_operators import operator_for
from ruletide.windows.window import Landmark, Size, Timing, Window, window_from, window_of

if TYPE_CHECKING:
    from ruletide.ingest.formats import TableSource
    from ruletide.query.exploration import Exploration
    from ruletide.query.recommending.refresher import Refresher

Subscriber = TypeVar("Subscriber", bound=Callable[[Snapshot], object])


class MineKeywords(QueryKeywords, total=False):
    """The keywords of `mine`: the query options, and the plugins that they may use."""

    #: Modules, objects or paths of Python files, beyond those that are installed.
    plugins: Iterable[object] | ModuleType | os.PathLike[str]
    #: Each metric's own settings, under its name.
    settings: Settings | None


class MinerKeywords(MineKeywords, total=False):
    """The keywords of `Miner`, apart from `window`."""

    #: Whether each boundary's snapshot says what changed since the one before.
    changes: bool
    #: The false discovery rate for those changes: 0.05 by default, or None for no test.
    fdr: float | None
    #: The stretch that is tested against the rest of the window, of the same kind as its size. By
    #: default it is a quarter of the window, or the step if that is longer.
    recent: Size | None


class WindowMinerKeywords(MinerKeywords, Timing, total=False):
    """The keywords of `Miner`, with those that go with a `window` that is a size."""

    #: The step between boundaries.
    every: Size | None


class TableMineKeywords(MineKeywords, ReadKeywords, total=False):
    """The keywords of `mine`, with those of `read` for a data frame or a file."""


class CompareKeywords(QueryKeywords, total=False):
    """The keywords of `Miner.compare`: the query options, of which `given` is needed, and `fdr`."""

    #: The error rate of the tests: the miner's by default, and otherwise 0.05.
    fdr: float | None


class BatchCompareKeywords(CompareKeywords, TableMineKeywords, total=False):
    """The keywords of `compare`: those of `Miner.compare` and of `read`, and the plugins."""


class BaseMiner(ABC):
    """Answers queries about a window. It can't be fed, so it is also a cluster's `runner.miner`.

    `Miner` adds feeding and saving. Any thread may ask for a snapshot or a count.

    >>> import ruletide
    >>> isinstance(ruletide.Miner(), ruletide.BaseMiner)
    True
    """

    _role: ClassVar[Role]

    def __init__(self, operator: WindowOperator, keywords: MinerKeywords) -> None:
        """Internal: users make a `Miner`."""
        self.window = operator.window
        self._subscribers: list[Callable[[Snapshot], object]] = []
        self._operator = operator
        self._configure(config := MinerConfig.of(self.window, keywords))
        self._processor = EventProcessor(
            operator, self._publish, lambda error: self._config.registry.notify_rejected(error)
        )
        self._tracker = ChangeTracker(operator, config.fdr) if config.changes else None
        #: How long the latest boundary's snapshots took to mine.
        self.mining_seconds: float | None = None
        #: Internal: whether the stream has been long enough, at any boundary, to test for news.
        self.has_tested = False
        #: Called with the share that is done, as a boundary is mined.
        self.on_progress: ProgressCallback = lambda share: None
        #: Called with all of a boundary's snapshots and `mining_seconds`, before the subscribers.
        self.on_mined: Callable[[list[Snapshot], float], None] = lambda snapshots, seconds: None
        #: Internal: if set, it gets the hints for each boundary's empty snapshots.
        self.hints: BoundaryHints | None = None

    @property
    def query(self) -> Query:
        """The query options that snapshots have, unless a call overrides them."""
        return self._config.plan.query

    @property
    def keeps_past(self) -> bool:
        """Internal: whether each window is kept until the next has been tested against it."""
        return self._config.keeps_past

    @property
    def tracks_changes(self) -> bool:
        """Whether each boundary's snapshot has `news` and `changes`."""
        return self._config.changes

    @property
    def recent_length(self) -> int | Span | None:
        """Internal: the length of the recent stretch, or None if it grows with the stream."""
        return recent_length(self.window, self._config.recent)

    @property
    def finding_kinds(self) -> list[str]:
        """The names of the kinds of finding that the plugins give."""
        return list(self._config.plan.finding_kinds)

    @property
    def stats(self) -> Stats:
        """Counts of what became of the events so far."""
        return self._processor.stats

    @property
    def present(self) -> datetime | None:
        """The stream's present in event time, or None for a count window or too few sales."""
        present = self._operator.present
        return None if present == NEVER else datetime_of(present, self.window.zone)

    def subscribe(self, subscriber: Subscriber) -> Subscriber:
        """Call `subscriber` with each boundary's snapshot, on the feeding thread, and return it.

        Raises `OptionError` if it is not callable.
        """
        if not callable(subscriber):
            raise OptionError(f"a subscriber is a function of a snapshot, not {subscriber!r}")
        self._subscribers = [*self._subscribers, subscriber]
        return subscriber

    def unsubscribe(self, subscriber: Callable[[Snapshot], object]) -> None:
        """Stop calling a subscriber. One that is not subscribed is ignored."""
        self._subscribers = [other for other in self._subscribers if other != subscriber]

    def count(self, items: Iterable[Item]) -> int:
        """Return how many of the window's baskets hold all these items, frequent or not."""
        with self._current_view(is_brief=True) as (_, view):
            return int(view.count_many(Rows.of([view.ids(items).tolist()]))[0])  # type: ignore[arg-type]

    def snapshot(
        self, *, progress: ProgressCallback | None = None, **options: Unpack[QueryKeywords]
    ) -> Snapshot:
        """Return the rules of the window now, with any query options overridden for this call.

        `progress` is called with the share of the search that is done. Raises `OptionError` for a
        bad option or for `by`, `TooManyPatterns` if the answer would pass `max_patterns`, and
        `PluginError` if a plugin fails. With `findings`, too many patterns give an `error` instead.
        """
        return self._execute(_ungrouped(self._config.plan.override(options)), progress)[0]

    def snapshots(
        self, *, progress: ProgressCallback | None = None, **options: Unpack[QueryKeywords]
    ) -> list[Snapshot]:
        """Return one snapshot for each value of the tag `by`. It raises what `snapshot` does."""
        return self._execute(self._config.plan.override(options), progress)

    def compare(
        self, *, progress: ProgressCallback | None = None, **keywords: Unpack[CompareKeywords]
    ) -> StoryList:
        """Return the stories that set the baskets with `given` apart from the rest of the window.

        In each, `before` is the rest and `after` the given baskets. Several values of one tag mean
        any of them. Raises `OptionError` for a bad option, for a name that no basket holds, and if
        either side has no baskets; and `PluginError` if a plugin fails.

        >>> import ruletide
        >>> miner = ruletide.Miner()
        >>> miner.add_many([["store=a", "tea"], ["store=b", "jam"], ["store=c", "jam"]] * 50)
        >>> [str(story) for story in miner.compare(given="store=a") if story.kind == "rose"]
        ['rose: tea (0 of 100 baskets, then 50 of 50)']
        """
        from ruletide.query.compare import ComparisonPlan  # here, since it loads kernels

        comparison = ComparisonPlan.of(self._config.plan, keywords, self._config.fdr)
        with self._current_view(is_brief=False) as (bounds, view):
            return comparison.run(view, bounds, progress)

    def trend(
        self,
        items: Subject,
        step: Size | None = None,
        *,
        consequent: Named | None = None,
        **options: Unpack[TrendKeywords],
    ) -> Trend:
        """Return an itemset's exact count in each step of the window now, frequent or not.

        With `consequent` it is the trend of the rule from `items`, which may also be a rule or a
        finding itself. `step` is a span or a number of baskets: by default the window's own, or one
        that suits its length. Raises `OptionError` for a bad argument, or for too many steps.

        >>> import ruletide
        >>> miner = ruletide.Miner(window=ruletide.Sliding(4, every=2))
        >>> miner.add_many([["tea"], ["tea"], ["tea", "jam"], ["tea"], ["jam"], ["bun"]])
        >>> [(point.start, point.end, point.count) for point in miner.trend(["Tea"])]
        [(2, 4, 2), (4, 6, 0)]
        """
        return self._trend(TrendRequest.of(self._config.plan, items, step, consequent, options))

    def recommend(
        self,
        cart: Iterable[Item],
        k: int | None = 5,
        customer: Customer = None,
        **options: Unpack[RecommendKeywords],
    ) -> list[Recommendation]:
        """Return the `k` best items to offer a cart, each with a rule of the window as its reason.

        It needs no thresholds, uses the `customer`'s own baskets, and never offers a substitute for
        something in the cart. The first call fits a model, which a thread then keeps fresh.

        Raises `InputError` for a bad cart or customer, `OptionError` for a bad option or on a
        cluster, and `PluginError` if a plugin fails.

        >>> import ruletide
        >>> miner = ruletide.Miner()
        >>> miner.add_many([["tea", "jam"], ["tea", "jam"], ["bun"]])
        >>> [(o.item, o.rule.antecedent, o.rule.count) for o in miner.recommend(["tea"])]
        [('jam', ('tea',), 2), ('bun', (), 1)]
        """
        return self.answer_carts(RecommendRequest.of([cart], k, [customer], options))[0]

    def recommend_many(
        self,
        carts: Iterable[Iterable[Item]],
        k: int | None = 5,
        customers: Iterable[Customer] | None = None,
        **options: Unpack[RecommendKeywords],
    ) -> list[list[Recommendation]]:
        """Return each cart's offers, as `recommend` does. `customers` has one or None for each."""
        return self.answer_carts(RecommendRequest.of(carts, k, customers, options))

    def baskets(self, items: Subject, **options: Unpack[TrendKeywords]) -> ReceiptList:
        """Return the receipts in the window now that hold all these items, the oldest first.

        `items` may also be a rule or a finding, which gives the receipts that its `count` counts.
        The options are those of `trend`. Raises `OptionError` for a bad argument.

        >>> import ruletide
        >>> miner = ruletide.Miner(min_count=1)
        >>> miner.add(["tea", "jam", "bun"], id="r1")
        >>> miner.add(["tea"], id="r2")
        >>> [receipt.id for receipt in miner.baskets(miner.snapshot().rules[0])]
        ['r1']
        """
        return self._baskets(TrendRequest.of(self._config.plan, items, None, None, options))

    @contextmanager
    def exploring(self) -> Iterator[Exploration]:
        """Internal: hold the window now steady, for the dashboard's questions."""
        with self._current_views(is_brief=False) as (bounds, views):

            def stretches() -> GroupStretches:
                before, recent, cut = views.stretches()
                return GroupStretches(before, recent, cut.since)

            yield self.exploration(views.whole, bounds, stretches)

    def exploration(
        self, view: BaseView, bounds: WindowBounds, stretches: Callable[[], GroupStretches] | None
    ) -> Exploration:
        """Internal: return some baskets as this miner's query narrows them."""
        from ruletide.query.exploration import Exploration  # here, since it loads kernels

        return Exploration(self._config.plan, view, bounds, stretches, self._config.fdr)

    def checkpointer(self, database: StateDatabase) -> Checkpointer:
        """Internal: return what saves this miner to `database` as it goes, and restores it."""
        return Checkpointer(
            database, self._processor, self._role, lambda: (self.query, self._tracker)
        )

    @classmethod
    def from_database(cls, database: StateDatabase, /, **arguments: Any) -> Self:
        """Internal: return the miner that is saved in `database`, within a transaction."""
        header = require_header(database)
        saved: dict[str, Any] = {"window": window_of(header.window), "changes": header.changes}
        saved |= {"recent": header.recent} | ({"fdr": header.fdr} if header.changes else {})
        miner = cls(**saved | header.options | arguments)
        miner.checkpointer(database).restore()
        return miner

    @contextmanager
    def reconfiguring(self, **keywords: Unpack[MinerKeywords]) -> Iterator[MinerConfig]:
        """Internal, for a reload: replace all the miner's keywords, keeping its window and baskets.

        They are checked on entry, and take effect only if the block ends with no error.
        """
        config = MinerConfig.of(self.window, keywords)
        yield config
        with self._processor.lock:
            was, tracker = self._config, self._tracker
            options = config.plan.query.options(), was.plan.query.options()
            self._configure(config)
            if not config.changes:
                self._tracker = None
                self._operator.store.unfollow_net_change()
                return
            told = tracker.told if tracker else []
            # The snapshots of another query can't be compared with the new ones.
            if not tracker or options[0] != options[1]:
                tracker = self._tracker = ChangeTracker(self._operator, config.fdr)
            has_same_news = config.recent == was.recent and have_same_news(*options)
            tracker.fdr, tracker.told = config.fdr, told if has_same_news else []

    def _configure(self, config: MinerConfig) -> None:
        self._config, self._operator.recent = config, config.recent
        self._operator.past.set_kept(config.keeps_past)

    @abstractmethod
    def _current_views(
        self, is_brief: bool
    ) -> AbstractContextManager[tuple[WindowBounds, WindowViews]]:
        """Hold the window on demand steady. If `is_brief`, the stream may be made to wait."""

    @abstractmethod
    def _boundary_views(self) -> AbstractContextManager[tuple[WindowViews, NetViews]]:
        """Offer the window that is firing. What is mined from it is void if the exit raises."""

    @contextmanager
    def _current_view(self, is_brief: bool) -> Iterator[tuple[WindowBounds, BaseView]]:
        with self._current_views(is_brief) as (bounds, views):
            yield bounds, views.whole

    def answer_carts(self, request: RecommendRequest) -> list[list[Recommendation]]:
        """Internal: implement `recommend_many`, for a request that has been checked."""
        raise OptionError(
            "recommend is not available on a cluster, since its model needs all the baskets in one "
            "process; a snapshot's recommend reads the rules instead"
        )

    def _trend(self, request: TrendRequest) -> Trend:
        with self._processor.lock:
            extent, baskets = copy_window(self._operator)
        return count_trend(request, extent, baskets)

    def _baskets(self, request: TrendRequest) -> ReceiptList:
        with self._processor.lock:
            _, baskets = copy_window(self._operator)
            matched = match_names(request.query, baskets.contents().labels)
            columns = copy_receipts(self._operator, baskets, matched.all_terms)
        notes = matched.notes
        if columns.ids and columns.ids.count(None) == len(columns.ids):
            notes.append(
                "These baskets have no ids. To keep a table's, read it with keep_ids=True."
            )
        return ReceiptList(columns.receipts(self.window.zone), matched.all_terms, notes)

    def _execute(self, plan: QueryPlan, progress: ProgressCallback | None) -> list[Snapshot]:
        is_lost = not self.keeps_past and compares_windows(self.window, self._config.recent)
        with self._current_views(is_brief=False) as (bounds, views):
            stretches = refuse_stretches if is_lost else views.stretches
            return execute_on_demand(plan, views.whole, bounds, progress, stretches)

    def _mine_boundary(self, bounds: WindowBounds, is_heard: bool = True) -> list[Snapshot]:
        """Return the firing boundary's snapshots, with changes and news if it `is_heard`."""
        plan, tracker = self._config.plan, self._tracker
        with self._boundary_views() as (views, net_change):
            snapshots = execute_at_boundary(
                plan, views.whole, bounds, self.on_progress, self.hints, views.stretches
            )
            if not tracker:
                return snapshots
            compared, told = snapshots, tracker.told
            if is_heard:
                from ruletide.query.news.tell import with_news  # here, since it loads kernels

                self.has_tested |= views.stretches().bounds.is_complete
                compared = with_rule_changes(plan, snapshots, views, net_change, tracker)
                compared, told = with_news(plan, compared, views.stretches(), told, tracker.fdr)
        tracker.set_baseline(bounds.sequence, snapshots)
        tracker.told = told
        return compared

    def _publish(self, bounds: WindowBounds) -> bool:
        """Mine a boundary for the subscribers and hooks. Return False if there are none."""
        receivers, registry = self._subscribers, self._config.registry
        if registry.wants_snapshots:
            receivers = [*receivers, registry.notify_snapshot]
        if not receivers:
            return False
        started = perf_counter()
        snapshots = self._mine_boundary(bounds)
        self.mining_seconds = perf_counter() - started
        self.on_mined(snapshots, self.mining_seconds)
        with ExitStack() as calls:  # it makes every call, last added first, even if some raise
            for snapshot in reversed(snapshots):
                for receiver in reversed(receivers):
                    calls.callback(receiver, snapshot)
        return True


class Miner(BaseMiner):
    """Keeps a window of baskets, and gives its exact rules on demand or at each boundary.

    `window` is a `Landmark` (the default), `Tumbling` or `Sliding`. Or it is a size, as in
    `window="7d", every="1d"`, which slides by `every` and without that tumbles; it may then have
    `timezone`, `grace` and `origin` beside it. The other keywords are the query options, such as
    `min_support`, and `plugins`, `settings`, `changes`, `fdr` and `recent`.
    Raises `OptionError` for a bad one, and `PluginError` if a plugin can't be loaded.

    One thread may feed it while others take snapshots.

    >>> import ruletide
    >>> miner = ruletide.Miner(window=ruletide.Sliding(1000), min_count=2)
    >>> miner.add_many([["bread", "jam"], ["bread", "jam", "tea"], ["bread"]])
    >>> [(rule.antecedent, rule.consequent, rule.count) for rule in miner.snapshot().rules]
    [(('jam',), ('bread',), 2), (('bread',), ('jam',), 2)]
    """

    _role = "alone"

    def __init__(
        self, *, window: Window | Size | None = None, **keywords: Unpack[WindowMinerKeywords]
    ) -> None:
        options: Any = dict(keywords)
        timing: Any = {name: options.pop(name) for name in options.keys() & Timing.__annotations__}
        window = window_from(window, options.pop("every", None), timing)
        super().__init__(operator_for(window), options)
        self._refresher: Refresher | None = None
        self._refresher_lock = Lock()

    def add(
        self,
        items: Iterable[Item] | Event,
        id: BasketId | None = None,
        time: Time | None = None,
        op: Op = "sale",
        amounts: Sequence[Amount] | None = None,
        customer: str | int | None = None,
        quantities: Sequence[float] | None = None,
    ) -> None:
        """Feed an `Event`, or its fields. In a time window, one with no time takes the present.

        Raises `Rejected` if it is refused, unless a plugin implements `ruletide_rejected`. If a
        subscriber raises at a boundary, the event is still applied, and then that error is raised.
        """
        if type(items) is not list and isinstance(items, Event):  # the first test is quicker
            items, id, time, op, amounts, customer, quantities = astuple(items)
        if amounts is None and customer is None and quantities is None:
            self._processor.add(items, id, time, op)
        else:
            self._processor.add(items, id, time, op, (amounts, customer, quantities))

    def add_many(
        self,
        baskets: Iterable[Iterable[Item] | Event] | TableSource,
        **options: Unpack[ReadKeywords],
    ) -> None:
        """Feed baskets in order. A list of lists, or what `read` returns, is the quickest.

        A data frame or a path is read first, with `read`'s options, and keeps its ids and times.
        It stops at the first error that `add` would raise. A `Rejected` then has its `index`.
        Raises `InputError` if `baskets` can't be read, and `OptionError` for a bad option.
        """
        self._processor.add_many(
            read_if_table(baskets, options, self._config.registry, self.window)
        )

    def feed(
        self,
        events: Iterable[Iterable[Item] | Event] | EventBatch,
        on_error: Callable[[PluginError], None] | None = None,
    ) -> list[Outcome]:
        """Feed a whole batch, and return each event's outcome, in order.

        An outcome is `"applied"`, `"duplicate"`, or the `Rejected` that `add` would have raised.
        If a hook fails, its `PluginError` is passed to `on_error` and the batch goes on; with no
        `on_error` it is raised, as a subscriber's error is, with a note of how far the batch got.
        Raises `InputError` if `events` is not an iterable of baskets.

        >>> import ruletide
        >>> sale = ruletide.Event(["tea"], id="r1")
        >>> ruletide.Miner().feed([sale, sale, ruletide.Event(id="r2", op="void")])
        ['applied', 'duplicate', Rejected('unknown_id', "the window has no basket 'r2' to void")]
        """
        return self._processor.feed(events, on_error)

    def remove(self, id: BasketId) -> None:
        """Void the basket with that id. Raises `Rejected` if the window has no such basket."""
        self._processor.add(None, id, None, "void")

    def flush(self) -> None:
        """At the end of the input, fire the boundaries that have passed and then the open window.

        Raises whatever a subscriber raises.
        """
        self._processor.flush()

    def advance(self, time: Time) -> None:
        """Move a time window's clock on with no event, so that a quiet stream's windows close.

        Raises `Rejected` if `time` is not a time, and whatever a subscriber raises.
        """
        self._processor.advance(instant_of(time, self.window.zone))

    def window_status(self, timeout: float = -1) -> WindowStatus:
        """Return `stats` and the number of baskets held, as of one moment.

        It waits while a boundary is mined, and raises `TimeoutError` after `timeout` seconds.
        """
        return self._processor.window_status(timeout)

    def report_strays_to(self, callback: Callable[[Rejected], None]) -> None:
        """Call `callback` with the `Rejected` of each stray basket, in place of logging it."""
        self._processor.report_strays_to(callback)

    def part_clock(self, part: int | str) -> StreamClock:
        """Internal: return a copy of the clock of one part of a runner's source."""
        return self._processor.part_clock(part)

    def backfill(self, history: History) -> None:
        """Internal: fill a fresh window. Of the past boundaries, only `changes` keep a trace."""
        mine = partial(self._mine_boundary, is_heard=False)
        history.feed_to(self._processor, mine if self._tracker else None)

    def count_duplicates(self, n_events: int) -> None:
        """Internal: count events that were not fed, since the window has them already."""
        self._processor.count_duplicates(n_events)

    def rekey(self, new_id: NewId) -> None:
        """Internal: replace each id that the window knows with what `new_id` returns for it."""
        self._processor.rekey(new_id)

    def label_counts(self) -> dict[Item, int]:
        """Internal: return how many held baskets have each label; 0 if it is only remembered."""
        return self._processor.label_counts()

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the window, its baskets and the query options to a state folder, atomically.

        Raises `StateError` if the folder is in use or can't be written.
        """
        with StateDatabase(folder, write=True) as state, self.checkpointer(state).checkpoint():
            pass

    @classmethod
    def load(
        cls,
        folder: str | os.PathLike[str],
        *,
        window: Window | Size | None = None,
        **keywords: Unpack[WindowMinerKeywords],
    ) -> Self:
        """Return the miner in a state folder. Any argument given here replaces the saved one.

        Plugins, their settings and subscribers are not saved. Raises `StateError` if the state is
        missing or damaged, and `OptionError` if `window` needs baskets that it has dropped.
        """
        with StateDatabase(folder, write=False) as database, database.transaction():
            return cls.from_database(database, **keywords, **({"window": window} if window else {}))

    def answer_carts(self, request: RecommendRequest) -> list[list[Recommendation]]:
        with self._refresher_lock:
            if self._refresher is None:
                from ruletide.query.recommending.refresher import Refresher  # it loads kernels

                self._refresher = Refresher(self._processor, lambda: self._config)
        return self._refresher.recommend(request)

    @contextmanager
    def _current_views(self, is_brief: bool) -> Iterator[tuple[WindowBounds, WindowViews]]:
        with self._processor.lock:
            # Any thread but the feeding one mines a copy, so as not to hold the stream up.
            detached = not is_brief and self._processor.feeding_thread != get_ident()
            found = self._operator.current_views(detached)
            if not detached:
                yield found
                return
        yield found

    def copy_firing_window(self) -> BaseView:
        """Internal, for a subscriber: return a lasting copy of the boundary's baskets."""
        return self._operator.read(*self._operator.next_keys, detached=True)[0]

    @contextmanager
    def _boundary_views(self) -> Iterator[tuple[WindowViews, NetViews]]:
        operator, keys = self._operator, self._operator.next_keys
        views = WindowViews.of(*operator.read(*keys, detached=False), operator.cutter(*keys))
        yield views, operator.store.net_views


def mine(
    baskets: Iterable[Iterable[Item] | Event] | TableSource,
    *,
    progress: ProgressCallback | None = None,
    **keywords: Unpack[TableMineKeywords],
) -> Snapshot:
    """Return the rules of some baskets. The keywords are the query options, as for `Miner`.

    A data frame or a path is first given to `read`, with any of its options, such as `basket` and
    `item`. Raises `InputError` if it can't be read or a basket is malformed, and otherwise what
    `Miner.snapshot` raises.

    >>> import ruletide
    >>> snapshot = ruletide.mine([["bread", "jam"], ["bread", "jam"], ["bread"]], min_count=2)
    >>> snapshot.rules[0].antecedent, snapshot.rules[0].consequent, snapshot.rules[0].confidence
    (('jam',), ('bread',), 1.0)
    """
    for name in keywords.keys() & {"window", "every", "changes", "fdr", "recent"}:
        raise OptionError(f"mine gives one snapshot of all the baskets; for {name}, use a Miner")
    reading, options = split_keywords(baskets, keywords, TableMineKeywords.__annotations__)
    config = MinerConfig.of(Landmark(), options)
    plan = _ungrouped(config.plan)
    view = view_of(read_if_table(baskets, reading, config.registry), config.registry)
    return execute_on_demand(plan, view, WindowBounds(), progress)[0]


def compare(
    baskets: Iterable[Iterable[Item] | Event] | TableSource,
    *,
    progress: ProgressCallback | None = None,
    **keywords: Unpack[BatchCompareKeywords],
) -> StoryList:
    """Return the stories that set the baskets with `given` apart from the others.

    It takes a data frame or a path as `mine` does. Raises `InputError` if a basket is malformed,
    and otherwise what `Miner.compare` raises.

    >>> import ruletide
    >>> baskets = [["store=a", "tea"], ["store=b", "jam"], ["store=c", "jam"]] * 50
    >>> sorted((story.kind, story.items) for story in ruletide.compare(baskets, given="store=a"))
    [('fell', ('jam',)), ('rose', ('tea',))]
    """
    from ruletide.query.compare import ComparisonPlan

    reading, options = split_keywords(baskets, keywords, BatchCompareKeywords.__annotations__)
    registry = Registry(options.pop("plugins", ()))
    plan = QueryPlan.of(registry, options.pop("settings", None), {})
    comparison = ComparisonPlan.of(plan, options)
    view = view_of(read_if_table(baskets, reading, registry), registry)
    return comparison.run(view, WindowBounds(), progress)


def view_of(baskets: Iterable[Iterable[Item] | Event], registry: Registry) -> BaseView:
    """Return a view of a batch. Raises `InputError` if a basket is malformed."""
    view: BaseView | None = batch_view(baskets)
    if view is None:  # they are events, or some are malformed
        operator = operator_for(Landmark())
        EventProcessor(operator, bool, registry.notify_rejected).add_many(baskets)
        view = operator.current_views(detached=False)[1].whole
    return view


def _ungrouped(plan: QueryPlan) -> QueryPlan:
    if plan.query.by is not None:
        raise OptionError(OptionText("{by} gives a snapshot for each value: use Miner.snapshots"))
    return plan

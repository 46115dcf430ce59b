"""How the coordinator calls its shards, and mines their baskets, whether live or saved."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Unpack

from msgspec.structs import replace

from ruletide.cluster.actors import ActorHost, ActorPool, Arguments, ClusterError
from ruletide.cluster.mining.shard import ViewSummary
from ruletide.cluster.mining.sharded_view import ShardSession
from ruletide.cluster.mining.spellings import Spellings
from ruletide.cluster.streaming.trend import ShardedStepCounter
from ruletide.cluster.streaming.window import (
    CoordinatorOperator,
    CoordinatorPosition,
    WindowShard,
    WindowSummary,
)
from ruletide.engine.views.view import BaseView
from ruletide.hooks.registry import Registry
from ruletide.miner import BaseMiner, MinerKeywords
from ruletide.model.arrays import Rows
from ruletide.model.basket_packing import pack, unpack
from ruletide.model.errors import OptionError, RuletideError
from ruletide.model.event import Item
from ruletide.model.window_bounds import WindowBounds
from ruletide.query.boundary import NetViews
from ruletide.query.trends.count import count_trend, match_names
from ruletide.query.trends.request import TrendRequest
from ruletide.results.receipt_list import ReceiptList
from ruletide.results.trend import Trend
from ruletide.service.status import Unavailable
from ruletide.state.checkpointer import Checkpointer, read_header, require_header
from ruletide.state.database import StateDatabase
from ruletide.windows.processor import Stats
from ruletide.windows.steps import Extent
from ruletide.windows.stretches import StretchBounds, WindowViews, empty_view
from ruletide.windows.time_operators import Frontier
from ruletide.windows.window import Window, window_of

_SPELLINGS = "spellings"  # the kind of their record in the state


class ShardFailed(ClusterError):
    """A shard's source or state has a fault, which respawning it would not cure."""

    def __init__(self, error: RuletideError) -> None:
        super().__init__(error.message)
        self.error = error


class ShardSupervisor:
    """Owns the pool of shards. The runner's thread drives it, and any thread may query."""

    pool: ActorPool

    def __init__(self) -> None:
        #: Why some shards can't be called; None if all can.
        self.problem: str | None = "the shards have not started"
        self._queries: set[object] = set()
        self._is_outdated = False

    def call(self, method: str, *arguments: Any) -> list[Any]:
        with _as_shard_failure():
            return self.pool.call(method, *arguments)

    def call_selected(self, method: str, arguments: Mapping[int, Arguments]) -> dict[int, Any]:
        with _as_shard_failure():
            return self.pool.call_selected(method, arguments)

    def invalidate(self) -> None:
        """Make the next `respawn` rebuild every shard from its state, with new arguments."""
        self.problem, self._is_outdated = "the shards are being made again", True

    def respawn(self) -> list[int] | None:
        """Rebuild the missing shards and return their numbers, or None while a query runs."""
        if self._queries:
            return None
        if self._is_outdated:
            self.pool.close()
            self._is_outdated = False
        with _as_shard_failure():
            return self.pool.respawn()

    @contextmanager
    def querying(self) -> Iterator[ActorPool]:
        """Yield the pool, with no shard replaced meanwhile. Raises `Unavailable` if one is lost."""
        self._queries.add(query := object())
        try:
            if self.problem:
                raise ClusterError(self.problem)
            yield self.pool
        except ClusterError as error:
            raise Unavailable(f"a snapshot needs every shard, and {error}") from None
        finally:
            self._queries.remove(query)


@contextmanager
def _as_shard_failure() -> Iterator[None]:
    """Wrap a shard's own error in `ShardFailed`, to tell it from one of the coordinator's."""
    try:
        yield
    except ClusterError:
        raise
    except RuletideError as error:
        raise ShardFailed(error) from None


class CoordinatorMiner(BaseMiner):
    """Holds stream time and fires the boundaries, and mines by asking the shards."""

    _role = "coordinator"
    _operator: CoordinatorOperator

    def __init__(
        self,
        supervisor: ShardSupervisor,
        window: Window,
        exact_labels: bool = False,
        **keywords: Unpack[MinerKeywords],
    ) -> None:
        if not (window.timed and window.step):
            raise OptionError(
                f"a cluster needs a window with boundaries in time, and {window} has none: "
                "its shards have no one order of arrival, and only boundaries keep them in step"
            )
        super().__init__(CoordinatorOperator(window), keywords)
        self._supervisor = supervisor
        #: Those of the last boundary, or None if labels that are spelt differently are kept apart.
        self.spellings = None if exact_labels else Spellings()
        self.shard_stats = super().stats  #: the sum of the shards' latest counts

    @property
    def stats(self) -> Stats:
        return replace(self.shard_stats, boundaries=self._operator.n_emitted)

    @property
    def position(self) -> CoordinatorPosition:
        return self._operator.position

    def count(self, items: Iterable[Item]) -> int:
        """Count as a `Miner` does, but in any spelling, as the shards may each have their own."""
        labels = unpack(pack(items))
        with self._current_view(is_brief=True) as (_, view):
            if self.spellings:
                labels = list(map(Spellings(view.labels(view.header().items)).shown, labels))
            return int(view.count_many(Rows.of([view.ids(labels).tolist()]))[0])

    def checkpointer(self, database: StateDatabase) -> Checkpointer:
        return _SpellingsCheckpointer(
            self, database, self._processor, self._role, lambda: (self.query, self._tracker)
        )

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
    def _current_views(self, is_brief: bool) -> Iterator[tuple[WindowBounds, WindowViews]]:
        with self._supervisor.querying() as pool, ShardSession(pool) as session:
            with self._processor.lock:  # so that no boundary passes before each shard has its copy
                bounds, low, high = self._operator.current_window()
                cut = self._operator.cutter(low, high)
                opened = pool.call("open_window", (low, high))
            yield bounds, self._views_of(session, opened, cut)[0]

    def _trend(self, request: TrendRequest) -> Trend:
        with self._keyed_copies(request) as (request, extent, baskets, _):
            return count_trend(request, extent, baskets)

    def _baskets(self, request: TrendRequest) -> ReceiptList:
        with self._keyed_copies(request) as (request, extent, baskets, pool):
            matched = match_names(request.query, baskets.contents().labels)
            terms = baskets.in_every_spelling(matched.all_terms)
            parts = pool.call("copy_receipts", extent.low, extent.high, terms)
        shown = (part._replace(labels=tuple(map(baskets.shown, part.labels))) for part in parts)
        receipts = (each for part in shown for each in part.receipts(self.window.zone))
        in_order = sorted(receipts, key=lambda each: each.time.timestamp() if each.time else 0)
        return ReceiptList(in_order, matched.all_terms, matched.notes)

    @contextmanager
    def _keyed_copies(
        self, request: TrendRequest
    ) -> Iterator[tuple[TrendRequest, Extent, ShardedStepCounter, ActorPool]]:
        """Offer the shards' copies of the window on demand, and the request as it suits them."""
        if self.spellings:  # by which 1 and "1" are one item
            request = request._replace(query=replace(request.query, loose_items=True))
        with self._supervisor.querying() as pool, ShardSession(pool) as session:
            with self._processor.lock:
                extent = Extent.of(self._operator)
                opened = pool.call("open_keyed_copy", extent.low, extent.high)
            yield request, extent, ShardedStepCounter(session, opened, self.spellings), pool

    @contextmanager
    def _boundary_views(self) -> Iterator[tuple[WindowViews, NetViews]]:
        shards, operator = self._supervisor, self._operator
        with ShardSession(shards.pool) as session:
            opened, cut = shards.call("open_window", None), operator.cutter(*operator.next_keys)
            views, spellings = self._views_of(session, opened, cut)

            def net_change() -> list[BaseView]:
                added, removed = zip(*shards.call("open_net_change"), strict=True)
                earlier = _carried(self.spellings, removed)
                return [session.view(added, spellings), session.view(removed, earlier)]

            yield views, net_change
        self.spellings = spellings

    def _views_of(
        self,
        session: ShardSession,
        opened: Sequence[tuple[ViewSummary, int]],
        cut: Callable[[], StretchBounds],
    ) -> tuple[WindowViews, Spellings | None]:
        """Return the views and the spellings of a window, given each shard's `open_window`."""
        summaries, handles = zip(*opened, strict=True)
        for shard, handle in enumerate(handles):
            session.forget_on_exit(shard, handle)
        earlier = self.spellings
        spellings = _carried(earlier, summaries)
        # A shard that a reload restarts closes its last window again, and may keep it this time.
        past, next_low = self._operator.past, self._operator.next_keys[0]
        is_past_lost = past.is_kept and not past.copies

        def between(low: int, high: int) -> BaseView:
            if is_past_lost and high <= next_low:
                return empty_view()
            requests = {shard: (handle, low, high) for shard, handle in enumerate(handles)}
            replies = session.call_selected("open_between", requests)
            parts = [replies[shard] for shard in requests]
            # The window before may have items that this one lacks.
            known = spellings and earlier and Spellings([*earlier.labels, *spellings.labels])
            return session.view(parts, _carried(known, parts))

        return WindowViews.of(session.view(summaries, spellings), between, cut), spellings


def _carried(spellings: Spellings | None, summaries: Sequence[ViewSummary]) -> Spellings | None:
    return spellings and spellings.carried_to(summaries)


class _SpellingsCheckpointer(Checkpointer):
    """Also saves a coordinator's spellings, so that a restart renames no item."""

    def __init__(self, miner: CoordinatorMiner, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._miner = miner
        self._saved: object = object()

    @contextmanager
    def checkpoint(self) -> Iterator[sqlite3.Connection]:
        spellings = self._miner.spellings
        with super().checkpoint() as connection:
            if spellings is not self._saved:
                self.database.delete(_SPELLINGS)
                if spellings:
                    self.database.put(_SPELLINGS, spellings.labels)
            yield connection
        self._saved = spellings

    def restore(self) -> bool:
        if self._miner.spellings:
            self._miner.spellings = Spellings(_read_spellings(self.database) or ())
        return super().restore()


def _read_spellings(database: StateDatabase) -> list[Item] | None:
    """Return the saved spellings, or None if the labels were kept exact."""
    return next((labels for _, labels in database.get(_SPELLINGS, list[Item])), None)


class _InProcessPool(ActorPool):
    """A pool whose actors are shards in this process."""

    def __init__(self, shards: Sequence[WindowShard]) -> None:
        super().__init__(len(shards))
        self._hosts = [ActorHost() for _ in shards]
        for host, shard in zip(self._hosts, shards, strict=True):
            host.actor = shard

    def _send(self, requests: Mapping[int, bytes]) -> dict[int, bytes]:
        return {at: self._hosts[at].handle_request(request) for at, request in requests.items()}


def load_saved_cluster(
    state: str, shards: Sequence[Path], plugins: Iterable[object], **arguments: Any
) -> BaseMiner:
    """Return a miner over the saved shards, at the latest stream time that any has reached."""
    supervisor = ShardSupervisor()
    with ExitStack() as stack:
        own, *others = [stack.enter_context(_open_pinned(each)) for each in (Path(state), *shards)]
        arguments |= {"supervisor": supervisor, "exact_labels": _read_spellings(own) is None}
        miner = CoordinatorMiner.from_database(own, plugins=plugins, **arguments)
        loaded = [_load_shard(database, miner.keeps_past, Registry(plugins)) for database in others]
    times, frontiers = zip(*(shard.progress() for shard in loaded), strict=True)
    miner.observe(frontiers, max(times))
    supervisor.pool, supervisor.problem = _InProcessPool(loaded), None
    return miner


def _load_shard(database: StateDatabase, keeps_past: bool, registry: Registry) -> WindowShard:
    header = require_header(database)
    shard = WindowShard(window_of(header.window), header.changes, keeps_past, registry)
    shard.checkpointer(database).restore()
    return shard


@contextmanager
def _open_pinned(folder: Path) -> Iterator[StateDatabase]:
    """Open a state and pin what it holds now, since a running cluster may soon move on."""
    with StateDatabase(folder, write=False) as database, database.transaction():
        read_header(database)  # a transaction sees the state as of its first read
        yield database

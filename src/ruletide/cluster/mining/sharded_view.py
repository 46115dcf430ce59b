"""The coordinator's view of all the shards' baskets, which forwards its calls to the shards."""

from __future__ import annotations

import itertools
import weakref
from bisect import bisect
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ruletide.cluster.actors import ActorPool, Arguments, ClusterError
from ruletide.cluster.mining.pair_counter import ShardedPairCounter
from ruletide.cluster.mining.search import PartitionSearch
from ruletide.cluster.mining.shard import RemoteView, ViewSummary
from ruletide.cluster.mining.spellings import Spellings
from ruletide.engine.tree.dictionary import Dictionary
from ruletide.engine.views.subset_counts import SubsetRequest
from ruletide.engine.views.value_counts import check_total
from ruletide.engine.views.view import BaseView
from ruletide.model.arrays import Bools, Indices, Ints, Longs, Rows
from ruletide.model.errors import InputError, OptionError
from ruletide.model.event import Item, item_order
from ruletide.model.itemsets import Itemsets, Task
from ruletide.model.tuning import tuning

#: Rules are sorted by counts of 32 bits, and confidence multiplies two counts.
_MAX_BASKETS = 2**31 - 1
_counter_keys = itertools.count()


class ShardSession(AbstractContextManager["ShardSession"]):
    """A context manager for one query's calls to a pool of `Shard`s, which frees their views.

    If a worker is lost while a metric is counting, the query blames the metric's plugin and may go
    on. So the loss is raised again on exit, and no snapshot may be used before then.
    """

    def __init__(self, pool: ActorPool) -> None:
        self._pool = pool
        self._failure: ClusterError | None = None
        self._finalizers: list[weakref.finalize[Any, Any]] = []
        self._unused: deque[tuple[int, int]] = deque()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None or issubclass(kind, Exception):
            for finalizer in self._finalizers:
                finalizer()
            with suppress(ClusterError):  # a worker that is lost only now had given all its counts
                self._forget_unused()
        if self._failure:
            raise self._failure from None

    def view(
        self, summaries: Sequence[ViewSummary], spellings: Spellings | None = None
    ) -> ShardedView:
        """Return the union of the shards' views, given the result of `open_view` on each.

        With `spellings`, the labels that are shown alike are one item.
        """
        if (n := sum(summary.n for summary in summaries)) > _MAX_BASKETS:
            raise InputError(f"a cluster can mine {_MAX_BASKETS:,} baskets at once, not {n:,}")
        if spellings:
            summaries = [self._respelled(*each, spellings) for each in enumerate(summaries)]
        return ShardedView.from_summaries(self, dict(enumerate(summaries)))

    def call_selected(self, method: str, arguments: Mapping[int, Arguments]) -> dict[int, Any]:
        """Call some shards through the pool. After one failure, every later call fails too."""
        if self._failure:
            raise self._failure
        try:
            self._forget_unused()
            return self._pool.call_selected(method, arguments)
        except ClusterError as failure:
            self._failure = failure
            raise

    def track(self, part: RemoteView) -> None:
        """Have a shard forget its view, once the coordinator no longer refers to it."""
        key = part.shard, part.handle
        self._finalizers.append(weakref.finalize(part, self._unused.append, key))

    def forget_on_exit(self, shard: int, handle: int) -> None:
        """Have a shard forget what it holds under a handle, once the session is over."""
        self._finalizers.append(weakref.finalize(self, self._unused.append, (shard, handle)))

    def _respelled(self, shard: int, summary: ViewSummary, spellings: Spellings) -> ViewSummary:
        labels = list(map(spellings.shown, summary.labels or ()))
        if len(set(labels)) == len(labels):
            return summary._replace(labels=labels)
        # One shard has two spellings, as after a run with `exact_labels`, and a basket may too.
        new = {item: [label] for item, label in zip(summary.items.tolist(), labels, strict=True)}
        merged: ViewSummary = self.call_selected("relabelled", {shard: (summary.handle, new)})[
            shard
        ]
        self._unused.append((shard, summary.handle))
        return merged

    def _forget_unused(self) -> None:
        handles = defaultdict(list)
        while self._unused:
            shard, handle = self._unused.popleft()
            handles[shard].append(handle)
        self._pool.call_selected("forget", {shard: (own,) for shard, own in handles.items()})


class ShardedView(BaseView):
    """A view that holds only the items' counts, and asks the shards for everything else."""

    def __init__(
        self,
        session: ShardSession,
        dictionary: Dictionary,
        summarized: Sequence[tuple[RemoteView, ViewSummary]],
        is_incremental: bool = False,
    ) -> None:
        self._session, self.dictionary = session, dictionary
        #: Whether an algorithm may carry its state on, where a shard's view is live.
        self.is_incremental = is_incremental
        self.parts = [part for part, _ in summarized if part.n]
        self.n = sum(part.n for part in self.parts)
        self.item_counts = np.zeros(dictionary.capacity, np.int64)
        for part, summary in summarized:
            session.track(part)
            self.item_counts[part.to_global[summary.items]] += summary.counts

    @staticmethod
    def from_summaries(session: ShardSession, summaries: Mapping[int, ViewSummary]) -> ShardedView:
        """Return the union of some shards' views, with a new global id for each label."""
        dictionary, summarized = Dictionary(), []
        ids = [dictionary.ids(each.labels or [], learn=True) for each in summaries.values()]
        for (shard, summary), global_ids in zip(summaries.items(), ids, strict=True):
            to_global = np.empty(summary.items.max(initial=0) + 1, np.int32)
            to_local = np.full(dictionary.capacity + 1, -1, np.int32)
            to_global[summary.items], to_local[global_ids] = global_ids, summary.items
            part = RemoteView(shard, summary.handle, summary.n, to_global, to_local)
            summarized.append((part, summary))
        return ShardedView(session, dictionary, summarized, is_incremental=True)

    def search(self, algorithm: str, task: Task) -> Itemsets:
        return PartitionSearch(
            self, self.parts, self._call, self._count_extensions, algorithm, self.is_incremental
        ).run(task)

    def count_many(self, itemsets: Rows) -> Longs:
        return self._sum_counts("count_many", itemsets.n, itemsets)

    def pair_counter(self, items: Ints, cuts: Sequence[int]) -> ShardedPairCounter:
        key = next(_counter_keys)

        def call(*arguments: object) -> list[Any]:
            return list(self._call("count_pairs", lambda part: (key, *arguments)).values())

        bands = self._call("open_pair_counter", lambda part: (key, part.to_local[items], cuts))
        return ShardedPairCounter(list(bands.values()), call)

    def count_subsets(self, request: SubsetRequest) -> Longs:
        visible = request.renumber(self._blank_hidden(np.arange(self.n_ids, dtype=np.int32)))
        counts = self._call("count_subsets", lambda part: (visible.renumber(part.to_local),))
        return np.add.reduce(list(counts.values()))  # type: ignore[no-any-return]

    @property
    def has_amounts(self) -> bool:
        return any(self._call("has_amounts").values())

    @property
    def has_customers(self) -> bool:
        return any(self._call("has_customers").values())

    def sum_amounts(self, itemsets: Rows) -> Longs:
        parts = self._count_on_shards("sum_amounts", len(itemsets.values), itemsets)
        longest = int(itemsets.lengths.max(initial=0))
        check_total(longest * sum(int(np.abs(part).max()) for part in parts))
        return sum(parts, np.zeros(len(itemsets.values), np.int64))

    def _customer_baskets(self, items: Ints, min_size: int) -> Iterator[tuple[Rows, Longs]]:
        """Fetch the baskets, since one customer's may be on several shards."""
        n_batches = int(self.item_counts[items[1:]].sum()) // tuning.cluster_customer_items + 1

        def arguments(batch: int, part: RemoteView) -> Arguments:
            return part.to_local[items], min_size, batch, n_batches

        for batch in range(n_batches):
            replies = self._call("customer_baskets", partial(arguments, batch)).values()
            baskets, customers = zip(*filter(None, replies), strict=True)
            yield Rows.concatenate(baskets), np.concatenate(customers)

    def project(self, items: Ints) -> tuple[Rows, Longs]:
        raise OptionError("on a cluster the baskets stay with the workers, so there are no paths")

    def as_table(self) -> ShardedView:
        return self.without(np.empty(0, np.int32), follow=False)

    def without(self, hidden: Indices | Bools, follow: bool = True) -> ShardedView:
        view = copy(self)
        view.item_counts, view._header = self.item_counts.copy(), None
        view.item_counts[hidden], view.is_incremental = 0, self.is_incremental and follow
        return view

    def selected(self, items: Sequence[int], holding: bool) -> BaseView:
        ids = self._blank_hidden(np.array(items, np.int32))
        summaries = self._call("selected", lambda part: (part.to_local[ids].tolist(), holding))
        return self._subview(summaries)

    def without_customers(self, customers: Longs) -> BaseView:
        return self._subview(self._call("without_customers", lambda part: (customers,)))

    def relabelled(self, items: Ints, labels: Sequence[Sequence[Item]]) -> BaseView:
        def arguments(part: RemoteView) -> Arguments:
            pairs = zip(part.to_local[items].tolist(), labels, strict=True)
            return ({item: new for item, new in pairs if item >= 0},)

        summaries = {part.shard: each for part, each in self._call("relabelled", arguments).items()}
        return self.from_summaries(self._session, summaries)

    def by_size(self, cuts: Sequence[int]) -> Iterator[tuple[range, BaseView]]:
        cuts, ends = sorted(cuts), defaultdict[int, list[int]](list)
        summaries = defaultdict[int, dict[RemoteView, ViewSummary]](dict)
        replies = self._call("by_size", lambda part: (part.local_ids(self.item_counts > 0), cuts))
        for part, bands in replies.items():
            for sizes, summary in bands:
                band = bisect(cuts, sizes.start)
                ends[band] += sizes.start, sizes.stop
                summaries[band][part] = summary
        views = {band: self._subview(summaries[band]) for band in sorted(summaries)}
        return ((range(min(ends[band]), max(ends[band])), view) for band, view in views.items())

    def longest(self, n_shown: int) -> tuple[int, list[Item]]:
        found = self._call("longest", lambda part: (part.local_ids(self.item_counts > 0), n_shown))
        size, items = min(found.values(), key=lambda each: (-each[0], [*map(item_order, each[1])]))
        return size, items

    def _call(
        self,
        method: str,
        arguments: Callable[[RemoteView], Arguments] = lambda part: (),
        parts: Sequence[RemoteView] | None = None,
    ) -> dict[RemoteView, Any]:
        """Call a method of `Shard` for some parts, by default all, and return each one's result."""
        parts = self.parts if parts is None else parts
        requests = {part.shard: (part.handle, *arguments(part)) for part in parts}
        results = self._session.call_selected(method, requests)
        return {part: results[part.shard] for part in parts}

    def _count_extensions(self, sets: Rows, tails: Rows) -> Longs:
        """Count each set with each item of its tail, which sends far less than `count_many`."""
        return self._sum_counts("count_extensions", len(tails.values), sets, tails)

    def _sum_counts(self, method: str, n_counts: int, *arguments: Rows) -> Longs:
        counts = self._count_on_shards(method, n_counts, *arguments)
        return sum(counts, np.zeros(n_counts, np.int64))

    def _count_on_shards(self, method: str, n_counts: int, *arguments: Rows) -> list[Longs]:
        """Call a counting method of every shard, with rows of global ids, and list the results."""
        visible = [Rows(rows.offsets, self._blank_hidden(rows.values)) for rows in arguments]
        counts = self._call(
            method,
            lambda part: tuple(rows.renumber(part.to_local) for rows in visible),
            self.parts if n_counts else [],
        )
        return list(counts.values())

    def _blank_hidden(self, ids: Ints) -> Ints:
        """Replace the ids that this view hides with -1, which no basket holds."""
        return np.where(self.item_counts[ids] > 0, ids, np.int32(-1))

    def _subview(self, summaries: Mapping[RemoteView, ViewSummary]) -> ShardedView:
        """Return the union of views that the shards made from this one, with the same ids."""
        summarized = [(replace(p, handle=s.handle, n=s.n), s) for p, s in summaries.items()]
        union = ShardedView(self._session, self.dictionary, summarized)
        return union.without(self.item_counts == 0)

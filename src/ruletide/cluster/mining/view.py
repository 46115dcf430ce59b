"""The coordinator's side of the exchange: all the shards' baskets, as one view."""

from __future__ import annotations

import weakref
from bisect import bisect
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from typing import Any, Self

import numpy as np

from ruletide.cluster.actors import ActorPool, Arguments
from ruletide.cluster.errors import ClusterError
from ruletide.cluster.mining.search import search
from ruletide.cluster.mining.shard import Summary
from ruletide.engine.tree.dictionary import Dictionary
from ruletide.engine.views.view import BaseView
from ruletide.model.arrays import Bools, Indices, Ints, Longs, Rows
from ruletide.model.errors import InputError, OptionError
from ruletide.model.event import Item, item_order
from ruletide.model.itemsets import Itemsets, Task

#: Rules are sorted by counts of 32 bits, and confidence multiplies two counts.
_MOST_BASKETS = 2**31 - 1


class Exchange:
    """One occasion's questions to a team of `Shard`s, as a context manager.

    The pipeline takes a failure inside a metric for the plugin's, and may go on. So if a worker
    was lost, that is raised again at the end: use no snapshot until then.
    """

    def __init__(self, team: ActorPool) -> None:
        self._team = team
        self._failure: ClusterError | None = None
        self._releases: list[weakref.finalize[Any, Any]] = []
        self._unused: deque[tuple[int, int]] = deque()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None or issubclass(kind, Exception):
            for release in self._releases:
                release()
            with suppress(ClusterError):  # a worker that is lost only now had given all its counts
                self._forget()
        if self._failure:
            raise self._failure from None

    def view(self, summaries: Sequence[Summary]) -> ShardedView:
        """From what each shard's `offer` gave, in their order."""
        if (n := sum(summary.n for summary in summaries)) > _MOST_BASKETS:
            raise InputError(f"a cluster can mine {_MOST_BASKETS:,} baskets at once, not {n:,}")
        return ShardedView.labelled(self, dict(enumerate(summaries)))

    def ask(self, method: str, arguments: Mapping[int, Arguments]) -> dict[int, Any]:
        if self._failure:
            raise self._failure
        try:
            self._forget()
            return self._team.call_each(method, arguments)
        except ClusterError as failure:
            self._failure = failure
            raise

    def track(self, part: ShardPart) -> None:
        """Have the shard forget its view, once no view here stands on it."""
        self._releases.append(
            weakref.finalize(part, self._unused.append, (part.shard, part.handle))
        )

    def _forget(self) -> None:
        handles = defaultdict(list)
        while self._unused:
            shard, handle = self._unused.popleft()
            handles[shard].append(handle)
        self._team.call_each("forget", {shard: (own,) for shard, own in handles.items()})


class ShardPart:
    """One shard's share of a view, and the translation between its ids and the coordinator's."""

    def __init__(self, shard: int, summary: Summary, ours: Ints, theirs: Ints) -> None:
        self.shard, self.handle, self.n = shard, summary.handle, summary.n
        self.ours, self.theirs = ours, theirs


class ShardedView(BaseView):
    """It knows each item's count, and asks the shards for all else. No basket comes here."""

    def __init__(
        self,
        exchange: Exchange,
        dictionary: Dictionary,
        shares: Sequence[tuple[ShardPart, Summary]],
        follows: bool = False,
    ) -> None:
        self._exchange, self.dictionary = exchange, dictionary
        #: Whether an algorithm may carry its state on, where a shard's view is live.
        self.follows = follows
        self.parts = [part for part, _ in shares if part.n]
        self.n = sum(part.n for part in self.parts)
        self.item_counts = np.zeros(dictionary.capacity, np.int64)
        for part, summary in shares:
            exchange.track(part)
            self.item_counts[part.ours[summary.items]] += summary.counts

    @staticmethod
    def labelled(exchange: Exchange, summaries: Mapping[int, Summary]) -> ShardedView:
        dictionary, shares = Dictionary(), []
        ids = [dictionary.ids(each.labels or [], learn=True) for each in summaries.values()]
        for (shard, summary), known in zip(summaries.items(), ids, strict=True):
            ours = np.empty(summary.items.max(initial=0) + 1, np.int32)
            theirs = np.full(dictionary.capacity + 1, -1, np.int32)  # the last is for the id -1
            ours[summary.items], theirs[known] = known, summary.items
            shares.append((ShardPart(shard, summary, ours, theirs), summary))
        return ShardedView(exchange, dictionary, shares, follows=True)

    def ask(
        self,
        method: str,
        arguments: Callable[[ShardPart], Arguments] = lambda part: (),
        parts: Sequence[ShardPart] | None = None,
    ) -> dict[ShardPart, Any]:
        """The answers of a `Shard`'s method, for all of this view's parts or for some."""
        parts = self.parts if parts is None else parts
        questions = {part.shard: (part.handle, *arguments(part)) for part in parts}
        answers = self._exchange.ask(method, questions)
        return {part: answers[part.shard] for part in parts}

    def frequent(self, part: ShardPart, min_count: int = 1) -> Ints:
        """A shard's ids for those of its items that are frequent over all the shards."""
        items = part.theirs[:-1][self.item_counts >= min_count]
        return items[items >= 0]

    def search(self, algorithm: str, task: Task) -> Itemsets:
        return search(self, algorithm, task)

    def count_many(self, itemsets: Rows) -> Longs:
        return self._total("count_many", itemsets.n, itemsets)

    def count_extended(self, sets: Rows, tails: Rows) -> Longs:
        """The count of each set with each item of its tail, which is far less to send."""
        return self._total("count_extended", len(tails.values), sets, tails)

    def project(self, items: Ints) -> tuple[Rows, Longs]:
        raise OptionError("on a cluster the baskets stay with the workers, so there are no paths")

    def as_table(self) -> ShardedView:
        return self.without(np.empty(0, np.int32), follow=False)

    def without(self, hidden: Indices | Bools, follow: bool = True) -> ShardedView:
        view = copy(self)
        view.item_counts, view._header = self.item_counts.copy(), None
        view.item_counts[hidden], view.follows = 0, self.follows and follow
        return view

    def containing(self, items: Sequence[int]) -> BaseView:
        ids = self._visible(np.array(items, np.int32))
        return self._narrowed(self.ask("holding", lambda part: (part.theirs[ids].tolist(),)))

    def relabelled(self, items: Ints, labels: Sequence[Sequence[Item]]) -> BaseView:
        def own(part: ShardPart) -> Arguments:
            pairs = zip(part.theirs[items].tolist(), labels, strict=True)
            return ({item: new for item, new in pairs if item >= 0},)

        summaries = self.ask("relabelled", own)
        return self.labelled(self._exchange, {p.shard: each for p, each in summaries.items()})

    def by_size(self, cuts: Sequence[int]) -> Iterator[tuple[range, BaseView]]:
        cuts, ends = sorted(cuts), defaultdict[int, list[int]](list)
        summaries = defaultdict[int, dict[ShardPart, Summary]](dict)
        for part, bands in self.ask("by_size", lambda part: (self.frequent(part), cuts)).items():
            for sizes, summary in bands:
                band = bisect(cuts, sizes.start)
                ends[band] += sizes.start, sizes.stop
                summaries[band][part] = summary
        views = {band: self._narrowed(summaries[band]) for band in sorted(summaries)}
        return ((range(min(ends[band]), max(ends[band])), view) for band, view in views.items())

    def longest(self, n_shown: int) -> tuple[int, list[Item]]:
        each = self.ask("longest", lambda part: (self.frequent(part), n_shown)).values()
        size, first = min(each, key=lambda basket: (-basket[0], [*map(item_order, basket[1])]))
        return size, first

    def _total(self, method: str, n_counts: int, *asked: Rows) -> Longs:
        visible = [Rows(rows.offsets, self._visible(rows.values)) for rows in asked]
        counts = self.ask(
            method,
            lambda part: tuple(rows.renumber(part.theirs) for rows in visible),
            self.parts if n_counts else [],
        )
        return sum(counts.values(), np.zeros(n_counts, np.int64))

    def _visible(self, ids: Ints) -> Ints:
        return np.where(self.item_counts[ids] > 0, ids, np.int32(-1))

    def _narrowed(self, summaries: Mapping[ShardPart, Summary]) -> ShardedView:
        shares = [
            (ShardPart(p.shard, each, p.ours, p.theirs), each) for p, each in summaries.items()
        ]
        return ShardedView(self._exchange, self.dictionary, shares).without(self.item_counts == 0)

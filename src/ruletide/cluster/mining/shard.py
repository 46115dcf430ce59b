"""The workers' side of the exchange: answering questions about some of the baskets."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ruletide.cluster.mining.ragged import extended
from ruletide.engine.kernels.memory import keep_freed_memory
from ruletide.engine.views.view import BaseView
from ruletide.hooks.algorithm import Algorithm
from ruletide.hooks.registry import Registration, find_registration
from ruletide.model.arrays import Ints, Longs, Rows
from ruletide.model.errors import TooManyPatterns
from ruletide.model.event import Item
from ruletide.model.itemsets import Itemsets, Task
from ruletide.query.search import run_algorithm


class Summary(NamedTuple):
    """What the coordinator knows of a shard's view. Ids are the shard's own."""

    handle: int
    n: int
    items: Ints
    counts: Longs
    labels: list[Item] | None


class Shard:
    """Holds views by handle, until it is told to forget them.

    An actor derives from this, and has a method that returns `offer` of its baskets. A question
    names the `items` that it is about, and the others are hidden.
    """

    def __init__(self, algorithms: Mapping[str, Registration[Algorithm]]) -> None:
        self._algorithms, self._handles = algorithms, itertools.count()
        self._views: dict[int, BaseView] = {}
        self._proposals: dict[int, Itemsets] = {}

    def offer(self, view: BaseView, labelled: bool = True) -> Summary:
        """Open a view to questions. It must not change until the exchange is over."""
        handle, (items, counts) = next(self._handles), view.header()
        if view.n:
            self._views[handle] = view
        return Summary(handle, view.n, items, counts, view.labels(items) if labelled else None)

    def forget(self, handles: Iterable[int]) -> None:
        for handle in handles:
            self._views.pop(handle, None)
            self._proposals.pop(handle, None)

    def containing(self, handle: int, items: list[int]) -> Summary:
        return self.offer(self._views[handle].containing(items), labelled=False)

    def relabelled(self, handle: int, labels: Mapping[int, Sequence[Item]]) -> Summary:
        view = self._only(handle, np.fromiter(labels, np.int32))
        items = view.header().items
        return self.offer(view.relabelled(items, [labels[item] for item in items.tolist()]))

    def by_size(self, handle: int, items: Ints, cuts: Sequence[int]) -> list[tuple[range, Summary]]:
        bands = self._only(handle, items).by_size(cuts)
        return [(sizes, self.offer(band, labelled=False)) for sizes, band in bands]

    def longest(self, handle: int, items: Ints, n_shown: int) -> tuple[int, list[Item]]:
        return self._only(handle, items).longest(n_shown)

    def count_many(self, handle: int, itemsets: Rows) -> Longs:
        return self._views[handle].count_many(itemsets)

    def count_extended(self, handle: int, sets: Rows, tails: Rows) -> Longs:
        return self.count_many(handle, extended(sets, tails))

    def propose(
        self, handle: int, items: Ints, algorithm: str, limits: tuple[int, int, int], follow: bool
    ) -> int | None:
        """Mine, and say how many sets there are to fetch: None if they overran the budget."""
        keep_freed_memory()
        offer = find_registration(self._algorithms, "algorithm", algorithm)
        try:
            found = run_algorithm(offer, self._only(handle, items, follow), Task(*limits))
        except TooManyPatterns:
            return None
        self._proposals[handle] = found
        return int(np.count_nonzero(found.count))

    def proposals(self, handle: int) -> Itemsets:
        return self._proposals.pop(handle)

    def _only(self, handle: int, items: Ints, follow: bool = False) -> BaseView:
        view = self._views[handle]
        hidden = np.ones(view.n_ids, np.bool_)
        hidden[items] = False
        return view.without(hidden, follow)

"""A shard, which mines and counts one worker's baskets, and the coordinator's handle on it."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ruletide.cluster.mining.levels import extensions
from ruletide.engine.kernels.memory import keep_freed_memory
from ruletide.engine.views.pair_counter import PairCounter, SizeBands
from ruletide.engine.views.subset_counts import SubsetRequest
from ruletide.engine.views.view import BaseView
from ruletide.hooks.algorithm import Algorithm
from ruletide.hooks.dispatch import Registration
from ruletide.hooks.registry import find_registration
from ruletide.model.arrays import Bools, Ints, Longs, Rows
from ruletide.model.errors import TooManyPatterns
from ruletide.model.event import Item
from ruletide.model.itemsets import Itemsets, Task
from ruletide.query.find_itemsets import run_algorithm


class ViewSummary(NamedTuple):
    """A shard's description of one of its views: the number of baskets and the items' counts.

    `items` are the shard's own ids. `labels` is None where the coordinator knows them already.
    """

    handle: int
    n: int
    items: Ints
    counts: Longs
    labels: list[Item] | None


@dataclass(frozen=True, eq=False)
class RemoteView:
    """The coordinator's handle on a shard's view, with maps between their two sets of item ids."""

    shard: int
    handle: int
    n: int
    to_global: Ints
    to_local: Ints  # -1 for an item that the shard lacks; the extra last entry maps -1 to itself

    def local_ids(self, mask: Bools) -> Ints:
        """Return the shard's ids for the items in a mask of global ids, where it has them."""
        items = self.to_local[:-1][mask]
        return items[items >= 0]


class Shard:
    """The base of an actor that holds views of its baskets by handle, until told to forget them.

    A subclass adds a method that returns `open_view` of a view. Most other methods are those of
    `BaseView`, for the view with a `handle`. Where one takes `items`, all other items are hidden.
    """

    def __init__(self, algorithms: Mapping[str, Registration[Algorithm]]) -> None:
        self._algorithms, self._handles = algorithms, itertools.count()
        self.views: dict[int, BaseView] = {}
        self.proposals: dict[int, Itemsets] = {}
        self.pair_counters: dict[tuple[int, int], PairCounter] = {}

    def open_view(self, view: BaseView, labelled: bool = True) -> ViewSummary:
        """Give a view a handle, and describe it. The view must not change until it is forgotten."""
        handle, (items, counts) = next(self._handles), view.header()
        if view.n:
            self.views[handle] = view
        return ViewSummary(handle, view.n, items, counts, view.labels(items) if labelled else None)

    def forget(self, handles: Iterable[int]) -> None:
        for handle in handles:
            self.views.pop(handle, None)
            self.proposals.pop(handle, None)
        counters = self.pair_counters.items()
        self.pair_counters = {key: each for key, each in counters if key[0] in self.views}

    def selected(self, handle: int, items: list[int], holding: bool) -> ViewSummary:
        return self.open_view(self.views[handle].selected(items, holding), labelled=False)

    def without_customers(self, handle: int, customers: Longs) -> ViewSummary:
        return self.open_view(self.views[handle].without_customers(customers), labelled=False)

    def relabelled(self, handle: int, labels: Mapping[int, Sequence[Item]]) -> ViewSummary:
        view = self._restricted(handle, np.fromiter(labels, np.int32))
        items = view.header().items
        return self.open_view(view.relabelled(items, [labels[item] for item in items.tolist()]))

    def by_size(
        self, handle: int, items: Ints, cuts: Sequence[int]
    ) -> list[tuple[range, ViewSummary]]:
        bands = self._restricted(handle, items).by_size(cuts)
        return [(sizes, self.open_view(band, labelled=False)) for sizes, band in bands]

    def longest(self, handle: int, items: Ints, n_shown: int) -> tuple[int, list[Item]]:
        return self._restricted(handle, items).longest(n_shown)

    def count_many(self, handle: int, itemsets: Rows) -> Longs:
        return self.views[handle].count_many(itemsets)

    def open_pair_counter(
        self, handle: int, key: int, items: Ints, cuts: Sequence[int]
    ) -> SizeBands:
        """Keep a counter of the pairs of `items` under `key`, until its view is forgotten."""
        counter = self._restricted(handle, items[items >= 0]).pair_counter(items, cuts)
        self.pair_counters[handle, key] = counter
        return counter.bands

    def count_pairs(self, handle: int, key: int, method: str, *arguments: object) -> object:
        """Call a method of a counter from `open_pair_counter`."""
        return getattr(self.pair_counters[handle, key], method)(*arguments)

    def count_subsets(self, handle: int, request: SubsetRequest) -> Longs:
        return self.views[handle].count_subsets(request)

    def has_amounts(self, handle: int) -> bool:
        return self.views[handle].has_amounts

    def has_customers(self, handle: int) -> bool:
        return self.views[handle].has_customers

    def sum_amounts(self, handle: int, itemsets: Rows) -> Longs:
        return self.views[handle].sum_amounts(itemsets)

    def customer_baskets(
        self, handle: int, items: Ints, min_size: int, part: int, n_parts: int
    ) -> tuple[Rows, Longs] | None:
        values = self.views[handle].values
        return values.customer_baskets(items, min_size, part, n_parts) if values else None

    def count_extensions(self, handle: int, sets: Rows, tails: Rows) -> Longs:
        return self.count_many(handle, extensions(sets, tails))

    def propose(
        self, handle: int, items: Ints, algorithm: str, limits: tuple[int, int, int], follow: bool
    ) -> int | None:
        """Mine a view, and keep the sets for `take_proposals`.

        `limits` are the minimum count, the maximum length and the budget. With `follow`, the
        algorithm may carry its state on. Returns the number of sets, or None if over budget.
        """
        keep_freed_memory()
        registration = find_registration(self._algorithms, "algorithm", algorithm)
        view = self._restricted(handle, items, follow)
        try:
            found = run_algorithm(registration, view, Task(*limits))
        except TooManyPatterns:
            return None
        self.proposals[handle] = found
        return int(np.count_nonzero(found.count))

    def take_proposals(self, handle: int) -> Itemsets:
        """Return the sets that `propose` found, and forget them."""
        return self.proposals.pop(handle)

    def _restricted(self, handle: int, items: Ints, follow: bool = False) -> BaseView:
        """Return a view with all but `items` hidden."""
        view = self.views[handle]
        hidden = np.ones(view.n_ids, np.bool_)
        hidden[items] = False
        return view.without(hidden, follow)

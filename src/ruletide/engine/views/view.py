"""Views of baskets: the base class, a table of plain rows, and a live FP-tree."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial, reduce
from itertools import accumulate, chain

import numpy as np

from ruletide.engine.kernels import ragged_rows as row_kernels
from ruletide.engine.kernels.threads import map_on_cores, n_cores
from ruletide.engine.tree.dictionary import Dictionary
from ruletide.engine.tree.fptree import FPTree
from ruletide.engine.views.bitmaps import bitmaps_of, count_extensions
from ruletide.engine.views.pair_counter import LocalPairCounter, PairCounter
from ruletide.engine.views.subset_counts import SubsetRequest, add_subset_counts
from ruletide.engine.views.trie import EMPTY, ItemsetTrie
from ruletide.engine.views.value_counts import count_repeats, sum_amounts
from ruletide.engine.views.value_table import ValuesProvider, ValueTable, selected_rows
from ruletide.hooks.algorithm import Header, Live, Paths
from ruletide.model.arrays import Bools, Indices, Ints, Longs, Rows, offsets_of, positions_of
from ruletide.model.event import Item
from ruletide.model.itemsets import Itemsets, Task
from ruletide.model.tuning import tuning


class BaseView(ABC):
    """Implements `ruletide.View` from `item_counts` and `project`, which subclasses provide.

    It also has the operations that queries need and plugins don't, such as `containing` and
    `without`.
    """

    n: int
    item_counts: Longs
    dictionary: Dictionary
    live: Live | None = None
    #: Set if the baskets have amounts or customers. It may hold items that the view hides.
    values: ValueTable | None = None
    #: Set if the baskets are in other processes. It runs the named algorithm there.
    search: Callable[[str, Task], Itemsets] | None = None
    _header: tuple[int, Header] | None = None  # cached, since one query asks several times

    def in_order(self, wanted: Bools) -> Ints:
        """Return the ids for which `wanted` is true, in the order of the header table."""
        items = np.flatnonzero(wanted).astype(np.int32)
        return items[np.argsort(-self.item_counts[items], kind="stable")]

    @abstractmethod
    def project(self, items: Ints) -> tuple[Rows, Longs]:
        """Return the baskets restricted to `items`, as rows of positions in it, and their weights.

        `items` must be in the order that `in_order` gives.
        """

    @abstractmethod
    def as_table(self) -> BaseView:
        """Return a view of the same baskets on which repeated calls of `containing` are quick."""

    def containing(self, items: Sequence[int]) -> BaseView:
        """Return a view of the baskets that hold all of `items`, with those items removed."""
        return self.selected(items, holding=True)

    def selected(self, items: Sequence[int], holding: bool) -> BaseView:
        """Return `containing(items)`, or if not `holding` the other baskets, also without them."""
        return self.as_table().selected(items, holding)

    def without(self, hidden: Indices | Bools, follow: bool = True) -> BaseView:
        """Return a view with the `hidden` items removed. It keeps `live` only if `follow`."""
        return _FilteredView(self, hidden, follow)

    def relabelled(self, items: Ints, labels: Sequence[Sequence[Item]]) -> BaseView:
        """Return a view in which `items[i]` is replaced by all of `labels[i]`, and others dropped.

        `items` must be in the order that `in_order` gives.
        """
        dictionary = Dictionary()
        ids = dictionary.ids(list(chain.from_iterable(labels)), learn=True)
        replacements = Rows(offsets_of(np.fromiter(map(len, labels), np.int64)), ids)
        rows, weights = self.project(items)
        new = replacements.take(rows.values)
        view = TableView(Rows(new.offsets[rows.offsets], new.values), dictionary, weights)
        view.values = self.values and self.values.relabelled(items, replacements, view.n_ids)
        return view

    def by_size(self, cuts: Sequence[int]) -> Iterator[tuple[range, BaseView]]:
        """Split the baskets into bands by size, and yield each band's range of sizes and view.

        A band starts at each of `cuts`. Bands without baskets are left out.
        """
        header, rows, weights = self.paths()
        sizes = rows.lengths
        bands = np.digitize(sizes, sorted(cuts))
        for band in np.unique(bands):
            in_band = np.flatnonzero(bands == band)
            baskets = rows.take(in_band).renumber(header.items)
            span = range(sizes[in_band].min(), sizes[in_band].max() + 1)
            view = TableView(baskets, self.dictionary, weights[in_band], self.n_ids)
            view.values = self.values and self.values.of_sizes(header.items, span)
            yield span, view

    def longest(self, n_shown: int) -> tuple[int, list[Item]]:
        """Return the size of the longest basket, and its first `n_shown` labels in sorted order.

        Of several equally long baskets, it takes the one whose labels sort first.
        """
        header, rows, _ = self.paths()
        ids, labels = self.dictionary.in_label_order(header.items)
        ranks, size = positions_of(ids, self.n_ids)[header.items], int(rows.lengths.max())
        tied = rows.take(np.flatnonzero(rows.lengths == size)).renumber(ranks)
        prefixes = np.sort(tied.values.reshape(tied.n, size))[:, :n_shown]
        for column in range(prefixes.shape[1]):
            prefixes = prefixes[prefixes[:, column] == prefixes[:, column].min()]
        return size, [labels[rank] for rank in prefixes[0]]

    @property
    def n_ids(self) -> int:
        return len(self.item_counts)

    @property
    def n_items(self) -> int:
        """The number of different items in the baskets, frequent or not."""
        return int(np.count_nonzero(self.item_counts))

    def header(self, min_count: int = 1) -> Header:
        if self._header is None or self._header[0] != min_count:
            items = self.in_order(self.item_counts >= min(max(min_count, 1), self.n + 1))
            self._header = min_count, Header(items, self.item_counts[items])
        items, counts = self._header[1]
        return Header(items.copy(), counts.copy())

    def paths(self, min_count: int = 1) -> Paths:
        header = self.header(min_count)
        return Paths(header, *self.project(header.items))

    def pattern_bases(self, min_count: int = 1) -> Iterator[tuple[int, int, TableView]]:
        (items, counts), rows, weights = self.paths(min_count)
        tidlists = row_kernels.transpose(rows, len(items))
        for at, (item, count) in enumerate(zip(items.tolist(), counts.tolist(), strict=True)):
            tids, earlier = tidlists.row(at), np.where(np.arange(len(items)) < at, items, -1)
            base = row_kernels.renumber(rows.take(tids), earlier)
            yield item, count, TableView(base, self.dictionary, weights[tids])

    def labels(self, ids: Ints) -> list[Item]:
        ids = np.asarray(ids, np.int32)
        if len(ids) and (ids.min() < 0 or not self.item_counts[ids].all()):
            raise KeyError("no basket of this view holds one of those ids")
        return self.dictionary.labels(ids)

    def ids(self, labels: Sequence[Item]) -> Ints:
        return self.dictionary.ids(labels)

    def count_many(self, itemsets: Rows) -> Longs:
        items, numbers = self._numbers(itemsets)
        trie = ItemsetTrie(len(items) + 1, itemsets.n)
        nodes = trie.add_rows(itemsets.renumber(numbers))
        requested = trie.distinct(nodes[nodes != EMPTY])
        trie.count[requested], trie.count[EMPTY] = 0, self.n
        bases, last_items = trie.parent[requested], trie.item[requested]
        rows, weights = self.project(items)
        baskets = row_kernels.renumber(rows, numbers[items])
        for bitmaps in bitmaps_of(baskets, weights, len(items) + 1):
            trie.count[requested] += count_extensions(trie, bases, last_items, bitmaps)
        return trie.count[nodes]

    def pair_counter(self, items: Ints, cuts: Sequence[int]) -> PairCounter:
        """Return a counter of pairs of positions in `items`, with size bands as `by_size` has.

        `items` must have every id that a basket holds, and may have -1.
        """
        header, rows, weights = self.paths()
        positions = positions_of(items, self.n_ids + 1)[header.items]
        return LocalPairCounter(row_kernels.renumber(rows, positions), weights, len(items), cuts)

    def count_subsets(self, request: SubsetRequest) -> Longs:
        """Count each itemset's subsets, in the baskets that hold none of its excluded sets.

        There is a row for each itemset. The bits of a column's number choose the subset's items.
        """
        items, numbers = self._numbers(Rows.concatenate([request.itemsets, request.excluded]))
        request, length = request.renumber(numbers), len(request.itemsets.row(0))
        counts = np.zeros((request.itemsets.n, 1 << length), np.int64)
        counts[:, 0] = self.n
        rows, weights = self.project(items)
        baskets = row_kernels.renumber(rows, numbers[items])
        for bitmaps in bitmaps_of(baskets, weights, len(items) + 1):
            words = np.empty((length + 1, bitmaps.shape[1]), np.int64)
            add_subset_counts(request, bitmaps, words, counts)
        return counts

    @property
    def has_amounts(self) -> bool:
        return self.values is not None and self.values.sales.amounts is not None

    @property
    def has_customers(self) -> bool:
        return self.values is not None and self.values.sales.customers is not None

    def sum_amounts(self, itemsets: Rows) -> Longs:
        """Return, for each of `itemsets.values`, the money on its lines in its set's baskets.

        It is in ten-thousandths, and 0 where there are no amounts. A row may not repeat an item.
        A line that counts as several of a row's items, which a taxonomy allows, goes to the first.
        Raises `InputError` if the sums might not fit in an int64.
        """
        if not (self.values and self.has_amounts and itemsets.n):
            return np.zeros(len(itemsets.values), np.int64)
        items, itemsets = self._numbered(itemsets)
        return sum_amounts(self.values.project(items, itemsets.lengths.min()), itemsets, len(items))

    def count_customers(self, itemsets: Rows) -> Longs:
        """Return the number of customers among each itemset's baskets.

        A basket without a customer counts as one. A row may not repeat an item.
        """
        return self.count_visits(itemsets)[0]

    def count_visits(self, itemsets: Rows) -> tuple[Longs, Longs]:
        """Return `count_customers`, and the sum of the squares of each one's number of baskets."""
        counts, repeats = self.count_many(itemsets), np.zeros((2, itemsets.n), np.int64)
        if itemsets.n and self.has_customers:
            items, itemsets = self._numbered(itemsets)
            for baskets, customers in self._customer_baskets(items, int(itemsets.lengths.min())):
                repeats += count_repeats(baskets, customers, itemsets, len(items))
        return counts - repeats[0], counts + 2 * repeats[1]

    def busiest_customers(self, min_baskets: int) -> tuple[Longs, Longs]:
        """Return the customers who have at least `min_baskets`, and how many each has."""
        found = [np.empty((2, 0), np.int64)]
        for _, customers in self._customer_baskets(np.array([-1], np.int32), 0):
            totals = np.array(np.unique(customers, return_counts=True))
            found.append(totals[:, totals[1] >= min_baskets])
        customers, n_baskets = np.concatenate(found, axis=1)
        return customers, n_baskets

    def without_customers(self, customers: Longs) -> BaseView:
        """Return a view of the baskets that are not those customers'."""
        if not self.values:
            return self
        values = self.values.without_customers(customers)
        view = TableView(values.sales.rows, self.dictionary, n_ids=self.n_ids)
        view.values = values
        return view.without(self.item_counts == 0)

    def _customer_baskets(self, items: Ints, min_size: int) -> Iterator[tuple[Rows, Longs]]:
        """Yield `ValueTable.customer_baskets` in batches. A customer is in only one batch."""
        if self.values:
            yield self.values.customer_baskets(items, min_size)

    def _numbers(self, itemsets: Rows) -> tuple[Ints, Ints]:
        """Return the itemsets' items `in_order`, and a number for every id, from the rarest up.

        Ids that no basket holds get 0, as does -1, which is the last entry.
        """
        wanted = np.zeros(self.n_ids + 1, np.bool_)
        wanted[itemsets.values] = True
        items = self.in_order(wanted[:-1] & (self.item_counts > 0))
        numbers = np.zeros(len(wanted), np.int32)
        numbers[items] = np.arange(len(items), 0, -1)
        return items, numbers

    def _numbered(self, itemsets: Rows) -> tuple[Ints, Rows]:
        """Return the id that each of `_numbers` stands for, and the itemsets in those numbers."""
        items, numbers = self._numbers(itemsets)
        return np.append(np.int32(-1), items[::-1]), itemsets.renumber(numbers)


class TableView(BaseView):
    """A view of baskets that are in no tree: those of a one-shot run, or a copy of a window's.

    The rows are processed in blocks, which fit the processor's cache and can run on any core.
    """

    def __init__(
        self,
        baskets: Rows | list[Rows],
        dictionary: Dictionary,
        weights: Longs | None = None,
        n_ids: int | None = None,
        *,
        values: ValuesProvider | None = None,
    ) -> None:
        if isinstance(baskets, Rows):
            baskets = [baskets.between(block.start, block.stop) for block in blocks_of(baskets.n)]
        self.dictionary, self._blocks = dictionary, baskets
        self._n_ids = dictionary.capacity if n_ids is None else n_ids
        self.values = ValueTable.of(values, self._n_ids) if values else None
        self._n_cells = sum(len(block.values) for block in baskets)
        self._starts = [0, *accumulate(block.n for block in baskets)]
        self._weights = np.ones(self._starts[-1], np.int64) if weights is None else weights
        self.n, self._n_scans = int(self._weights.sum()), 0

    @cached_property
    def item_counts(self) -> Longs:  # type: ignore[override]
        def count(job: range) -> Longs:
            counts = np.zeros(self._n_ids, np.int64)
            for at in job:
                weights = self._weights[self._starts[at] : self._starts[at + 1]]
                row_kernels.add_counts(self._blocks[at], weights, counts)
            return counts

        n_jobs = min(n_cores(), len(self._blocks))
        jobs = [range(first, len(self._blocks), n_jobs) for first in range(n_jobs)]
        return reduce(np.add, map_on_cores(count, jobs, self._n_cells // 8))

    def as_table(self) -> BaseView:
        return self

    def selected(self, items: Sequence[int], holding: bool) -> BaseView:
        baskets, others = self._baskets, np.arange(self._n_ids, dtype=np.int32)
        others[[item for item in items if item >= 0]] = -1
        rows = selected_rows(map(self._rows_containing, items), baskets.n, holding)
        part = row_kernels.renumber(baskets.take(rows), others)
        view = TableView(part, self.dictionary, self._weights[rows], self._n_ids)
        view.values = self.values and self.values.selected(items, holding)
        return view

    def _rows_containing(self, item: int) -> Indices:
        """Return the rows that hold an item: by a scan, until an index would be cheaper."""
        self._n_scans += 1
        if self._n_scans <= tuning.scans_before_index or item < 0:
            return np.flatnonzero(self._baskets.containing(item))
        return self._tidlists.row(item)

    @cached_property
    def _baskets(self) -> Rows:
        return Rows.concatenate(self._blocks)

    @cached_property
    def _tidlists(self) -> Rows:
        """For each item, the rows that hold it."""
        return row_kernels.transpose(self._baskets, self._n_ids)

    def project(self, items: Ints) -> tuple[Rows, Longs]:
        if len(items) > tuning.max_mask_items:
            positions = positions_of(items, self._n_ids)
            project = partial(self._project_block, positions=positions, n_items=len(items))
            parts = map_on_cores(project, self._blocks, self._n_cells // 4)
            return Rows.concatenate(parts), self._weights
        bits = np.zeros(self._n_ids, np.int64)
        bits[items] = 1 << np.arange(len(items))
        as_masks = partial(row_kernels.as_masks, bits=bits)
        masks = np.concatenate(map_on_cores(as_masks, self._blocks, self._n_cells // 16))
        if self.n == len(masks):
            distinct, weights = np.unique(masks, return_counts=True)
        else:
            distinct, inverse = np.unique(masks, return_inverse=True)
            weights = np.bincount(inverse, self._weights).astype(np.int64)
        return row_kernels.from_masks(distinct), weights

    def _project_block(self, block: Rows, positions: Ints, n_items: int) -> Rows:
        return row_kernels.sorted_rows(block, positions, n_items)


class _FilteredView(BaseView):
    """Another view, with some items hidden."""

    def __init__(self, view: BaseView, hidden: Indices | Bools, follow: bool) -> None:
        self._view, self.n, self.dictionary = view, view.n, view.dictionary
        self.live, self.values = view.live if follow else None, view.values
        self.item_counts = view.item_counts.copy()
        self.item_counts[hidden] = 0

    def in_order(self, wanted: Bools) -> Ints:
        return self._view.in_order(wanted)

    def project(self, items: Ints) -> tuple[Rows, Longs]:
        return self._view.project(items)

    def as_table(self) -> BaseView:
        return self._view.as_table().without(self.item_counts == 0)

    def selected(self, items: Sequence[int], holding: bool) -> BaseView:
        hidden = self.item_counts == 0
        visible_items = [-1 if hidden[item] else item for item in items]
        return self._view.selected(visible_items, holding).without(hidden)


def blocks_of(n_baskets: int) -> list[slice]:
    """Split `n_baskets` into the slices that threads work on. There is always at least one."""
    return [slice(at, at + tuning.view_block) for at in range(0, n_baskets or 1, tuning.view_block)]


class TreeView(BaseView):
    """A view of an FP-tree. It is valid until the tree next changes."""

    def __init__(
        self,
        tree: FPTree,
        dictionary: Dictionary,
        live: Live | None = None,
        *,
        values: ValuesProvider | None = None,
    ) -> None:
        self._tree = tree
        self.n, self.item_counts = tree.n_baskets, tree.item_counts
        self.dictionary, self.live = dictionary, live
        self.values = ValueTable.of(values, self.n_ids) if values else None

    def in_order(self, wanted: Bools) -> Ints:
        return self._tree.in_order(wanted)

    def as_table(self) -> BaseView:
        return self._table

    def project(self, items: Ints) -> tuple[Rows, Longs]:
        # Node links jump about in memory: with many, it is quicker to walk up from each basket.
        if self._tree.n_nodes(items) <= self.n // 2:
            return self._tree.project(items)
        return self._table.project(items)

    @cached_property
    def _table(self) -> TableView:
        """All the tree's baskets, each read by walking up from its end node."""
        slots = self._tree.slots()
        slot_blocks = [slots[block] for block in blocks_of(len(slots))]
        blocks = map_on_cores(self._tree.read, slot_blocks, self._tree.n_cells)
        return _TreeTableView(blocks, self)


class _TreeTableView(TableView):
    """The baskets of an FP-tree as a table. Their items are already counted and in order."""

    def __init__(self, blocks: list[Rows], view: TreeView) -> None:
        super().__init__(blocks, view.dictionary, n_ids=view.n_ids)
        self.item_counts, self.values, self._tree = view.item_counts, view.values, view._tree

    def in_order(self, wanted: Bools) -> Ints:
        return self._tree.in_order(wanted)

    def _project_block(self, block: Rows, positions: Ints, n_items: int) -> Rows:
        return row_kernels.renumber(block, positions)

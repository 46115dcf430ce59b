"""The amounts and customers of a view's baskets, which are loaded only if something asks."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial, reduce
from typing import NamedTuple

import numpy as np

from ruletide.engine.kernels.ragged_rows import sorted_rows, take, transpose
from ruletide.model.amounts import NO_CUSTOMER, BasketValues
from ruletide.model.arrays import Indices, Ints, Longs, Rows, offsets_of, positions_of

#: Returns a view's baskets with their values. The rows may be in any order, and may repeat an id.
ValuesProvider = Callable[[], BasketValues]


def selected_rows(tidlists: Iterable[Indices], n_rows: int, holding: bool) -> Indices:
    """Return the rows that are in all the tidlists if `holding`, and otherwise the other rows."""
    rows = reduce(partial(np.intersect1d, assume_unique=True), tidlists)
    return rows if holding else np.delete(np.arange(n_rows), rows)


class ValuedRows(NamedTuple):
    """Baskets with their customers, whose items each point to a line's amount.

    A line that counts as several items, such as a product and its groups, is in adjacent cells.
    """

    rows: Rows
    lines: Ints  # for each of `rows.values`, its place in `amounts`
    amounts: Longs | None
    customers: Longs | None  # for each row

    def take(self, indices: Indices) -> ValuedRows:
        """Return the baskets at `indices`, in that order."""
        lines = Rows(self.rows.offsets, self.lines).take(indices).values
        customers = None if self.customers is None else self.customers[indices]
        return ValuedRows(self.rows.take(indices), lines, self.amounts, customers)

    def renumber(self, numbers: Ints) -> ValuedRows:
        """Return the baskets with each id replaced by `numbers[id]`, or dropped if that is < 0."""
        ids = take(numbers, self.rows.values)
        kept = ids >= 0
        rows = Rows(offsets_of(kept)[self.rows.offsets], ids[kept])
        return self._replace(rows=rows, lines=self.lines[kept])


class ValueTable:
    """Loads `ValuedRows` at most once, and makes lazy tables for derived views.

    It has rows of its own, since a view merges equal baskets, whose values differ.
    """

    def __init__(self, load: Callable[[], ValuedRows], n_ids: int) -> None:
        self._load, self._n_ids = load, n_ids

    @staticmethod
    def of(provider: ValuesProvider, n_ids: int) -> ValueTable:
        def load() -> ValuedRows:
            rows, amounts, customers = provider()
            return ValuedRows(rows, np.arange(len(rows.values), dtype=np.int32), amounts, customers)

        return ValueTable(load, n_ids)

    @cached_property
    def sales(self) -> ValuedRows:
        return self._load()

    def selected(self, items: Sequence[int], holding: bool) -> ValueTable:
        """Return the baskets that hold all of `items`, or else the others, less those items."""

        def load() -> ValuedRows:
            tidlists = [self._tidlists.row(item if item >= 0 else self._n_ids) for item in items]
            rows = selected_rows(tidlists, self.sales.rows.n, holding)
            others = np.arange(self._n_ids + 1, dtype=np.int32)
            others[list(items)] = -1
            return self.sales.take(rows).renumber(others)

        return ValueTable(load, self._n_ids)

    def relabelled(self, items: Ints, replacements: Rows, n_ids: int) -> ValueTable:
        """Return the baskets with `items[i]` replaced by the ids in row `i`, and others dropped."""

        def load() -> ValuedRows:
            old = self.sales.renumber(self._positions(items))
            new = replacements.take(old.rows.values)
            rows = Rows(new.offsets[old.rows.offsets], new.values)
            return old._replace(rows=rows, lines=old.lines.repeat(new.lengths))

        return ValueTable(load, n_ids)

    def of_sizes(self, items: Ints, sizes: range) -> ValueTable:
        """Return the baskets in which the number of distinct `items` is in `sizes`."""

        def load() -> ValuedRows:
            held = sorted_rows(self.sales.rows, self._positions(items), len(items)).lengths
            return self.sales.take(np.flatnonzero((sizes.start <= held) & (held < sizes.stop)))

        return ValueTable(load, self._n_ids)

    def without_customers(self, customers: Longs) -> ValueTable:
        """Return the baskets that are not those customers'."""

        def load() -> ValuedRows:
            keys = self.sales.customers
            if keys is None:
                return self.sales
            return self.sales.take(np.flatnonzero(~np.isin(keys, customers)))

        return ValueTable(load, self._n_ids)

    def project(self, items: Ints, min_size: int, sales: ValuedRows | None = None) -> ValuedRows:
        """Return the baskets restricted to `items`, as positions in it, less those too short."""
        kept = (sales or self.sales).renumber(self._positions(items))
        return kept.take(np.flatnonzero(kept.rows.lengths >= min_size))

    def customer_baskets(
        self, items: Ints, min_size: int, part: int = 0, n_parts: int = 1
    ) -> tuple[Rows, Longs]:
        """Return, as `project` does, the baskets of one part of the customers, and whose they are.

        A customer's part depends only on their key. Baskets without a customer are in none.
        """
        keys = self.sales.customers
        if keys is None:
            return Rows.of([]), np.empty(0, np.int64)
        in_part = np.flatnonzero((keys != NO_CUSTOMER) & (keys % n_parts == part))
        rows, _, _, customers = self.project(items, min_size, self.sales.take(in_part))
        assert customers is not None
        return rows, customers

    def _positions(self, items: Ints) -> Ints:
        return positions_of(items, self._n_ids + 1)  # the extra cell takes the id -1

    @cached_property
    def _tidlists(self) -> Rows:
        """For each item, the rows that hold it. An empty row follows the last."""
        return transpose(self.sales.rows, self._n_ids + 1)

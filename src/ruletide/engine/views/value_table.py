"""The amounts and customers of a view's baskets, which are loaded only if something asks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial, reduce

import numpy as np

from ruletide.engine.kernels.ragged_rows import sorted_rows, take, transpose
from ruletide.model.amounts import BasketValues
from ruletide.model.arrays import Indices, Ints, Rows, offsets_of, positions_of

#: Returns a view's baskets with their values. The rows may be in any order, and may repeat an id.
ValuesProvider = Callable[[], BasketValues]


class ValueTable:
    """Calls a provider at most once, and selects from its baskets for derived views.

    It has rows of its own, since a view merges equal baskets, whose values differ.
    """

    def __init__(self, provider: ValuesProvider, n_ids: int) -> None:
        self._provider, self._n_ids = provider, n_ids

    @cached_property
    def baskets(self) -> BasketValues:
        return self._provider()

    def containing(self, items: Sequence[int]) -> BasketValues:
        """Return the baskets that hold all of `items`, without those items' lines."""
        if min(items) < 0:
            return take_baskets(self.baskets, np.empty(0, np.int64))
        rows = reduce(partial(np.intersect1d, assume_unique=True), map(self._tidlists.row, items))
        others = np.arange(self._n_ids, dtype=np.int32)
        others[list(items)] = -1
        return renumber_lines(take_baskets(self.baskets, rows), others)

    def relabelled(self, items: Ints, replacements: Rows) -> BasketValues:
        """Return the baskets with a copy of each line of `items[i]` for each of row `i`'s ids."""
        rows, amounts, customers = renumber_lines(self.baskets, positions_of(items, self._n_ids))
        new = replacements.take(rows.values)
        amounts = None if amounts is None else amounts.repeat(new.lengths)
        return BasketValues(Rows(new.offsets[rows.offsets], new.values), amounts, customers)

    def of_sizes(self, items: Ints, sizes: range) -> BasketValues:
        """Return the baskets in which the number of distinct `items` is in `sizes`."""
        held = sorted_rows(self.baskets.rows, positions_of(items, self._n_ids), len(items)).lengths
        in_band = np.flatnonzero((sizes.start <= held) & (held < sizes.stop))
        return take_baskets(self.baskets, in_band)

    @cached_property
    def _tidlists(self) -> Rows:
        return transpose(self.baskets.rows, self._n_ids)


def take_baskets(baskets: BasketValues, indices: Indices) -> BasketValues:
    """Return the baskets at `indices`, in that order."""
    rows, amounts, customers = baskets
    if amounts is not None:
        amounts = Rows(rows.offsets, amounts).take(indices).values  # type: ignore[arg-type, assignment]
    customers = None if customers is None else customers[indices]
    return BasketValues(rows.take(indices), amounts, customers)


def renumber_lines(baskets: BasketValues, numbers: Ints) -> BasketValues:
    """Return the baskets with each id replaced by `numbers[id]`, or dropped if that is < 0."""
    rows, amounts, customers = baskets
    ids = take(numbers, rows.values)
    kept = ids >= 0
    amounts = None if amounts is None else amounts[kept]
    return BasketValues(Rows(offsets_of(kept)[rows.offsets], ids[kept]), amounts, customers)

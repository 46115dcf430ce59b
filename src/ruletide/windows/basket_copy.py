"""A copy of some of a store's baskets, which can be split by their keys."""

from __future__ import annotations

from functools import cache
from itertools import accumulate

from ruletide.engine.tree.dictionary import Dictionary
from ruletide.engine.views.value_table import ValuesProvider
from ruletide.engine.views.view import TableView
from ruletide.model.amounts import BasketValues
from ruletide.model.arrays import Longs, Rows


class BasketCopy:
    """Baskets in the order of their `keys`. The rows of `values` are in the same order."""

    def __init__(
        self, keys: Longs, blocks: list[Rows], dictionary: Dictionary, values: ValuesProvider | None
    ) -> None:
        self.keys, self.dictionary, self._blocks = keys, dictionary, blocks
        self._values = values and cache(values)

    def view(self) -> TableView:
        return TableView(self._blocks, self.dictionary, values=self._values)

    def between(self, low: int, high: int) -> TableView:
        """Return a view of the baskets with keys in `[low, high)`."""
        start, stop = self.keys.searchsorted([low, high]).tolist()
        values = self._values and (lambda: self.columns(start, stop))
        return TableView(self._blocks_between(start, stop), self.dictionary, values=values)

    def columns(self, start: int, stop: int) -> BasketValues:
        """Return the rows from `start` up to `stop`, with their amounts and customers."""
        if not self._values:
            return BasketValues(Rows.concatenate(self._blocks_between(start, stop)), None, None)
        rows, amounts, customers = self._values()
        return BasketValues(
            rows.between(start, stop),
            None if amounts is None else Rows(rows.offsets, amounts).between(start, stop).values,  # type: ignore[arg-type]
            None if customers is None else customers[start:stop],
        )

    def _blocks_between(self, start: int, stop: int) -> list[Rows]:
        firsts = accumulate((block.n for block in self._blocks), initial=0)
        return [
            block.between(max(start - first, 0), stop - first)
            for first, block in zip(firsts, self._blocks, strict=False)
            if first < stop and start < first + block.n
        ] or [Rows.of([])]

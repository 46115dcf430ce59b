"""The cells of items that a stream has had, so that each is judged once."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ruletide.engine.tree.dictionary import Dictionary
from ruletide.ingest.labels import ItemCodes, ItemRules, LabelCodes
from ruletide.model.arrays import Ints, with_capacity
from ruletide.model.event import Item


class KnownItems(ItemCodes):
    """Remembers its answers, by the cells' ids in a `Dictionary`. A dict is much slower."""

    def __init__(self, spellings: LabelCodes, rules: ItemRules) -> None:
        super().__init__(spellings, rules)
        self._cells, self._n_judged = Dictionary(), 0
        self._codes, self._reasons = np.empty(0, np.int32), np.empty(0, np.int32)

    def __len__(self) -> int:
        return self._n_judged

    def encode(self, cells: Sequence[Item]) -> tuple[Ints, Ints]:
        ids = self._cells.ids(cells, learn=True)
        if (n_cells := len(self._cells)) > self._n_judged:
            new = np.arange(self._n_judged, n_cells, dtype=np.int32)  # as none is ever removed
            self._codes = with_capacity(self._codes, n_cells)
            self._reasons = with_capacity(self._reasons, n_cells)
            self._codes[new], self._reasons[new] = super().encode(self._cells.labels(new))
            self._n_judged = n_cells
        return self._codes.take(ids), self._reasons.take(ids)

"""Labels in their order, kept from one query to the next, which mostly asks for the same."""

from __future__ import annotations

from array import array
from bisect import bisect
from collections.abc import Callable
from itertools import compress

import numpy as np

from ruletide.engine.kernels.jit import kernel
from ruletide.engine.kernels.rows import take
from ruletide.model.arrays import Bools, Ints
from ruletide.model.event import Item, item_order, label_order
from ruletide.model.tuning import tuning


class SortedLabels:
    def __init__(self) -> None:
        self._sorted: tuple[array[int], list[Item]] = array("i"), []

    def select(
        self, ids: Ints, n_ids: int, spell: Callable[[Ints], list[Item]]
    ) -> tuple[Ints, tuple[Item, ...]]:
        """The different ones among `ids`, and their labels. `decode` gives those that are new."""
        known, labels = self._sorted
        self._sorted = array("i"), []  # or Ctrl-C could leave the two out of step
        wanted = np.zeros(n_ids, np.bool_)
        _put(wanted, ids, True)
        is_new = wanted.copy()
        _put(is_new, np.array(known), False)
        new = is_new.nonzero()[0].astype(np.int32)
        n_kept = np.count_nonzero(wanted) - len(new)
        if len(new) > n_kept // tuning.labels_per_insert or len(known) > 2 * n_kept:
            new = wanted.nonzero()[0].astype(np.int32)
            spelled = spell(new)
            order = label_order(spelled)
            known, labels = array("i", new[order].tobytes()), [spelled[at] for at in order]
        elif len(new):
            for item, label in zip(new.tolist(), spell(new), strict=True):
                place = bisect(labels, item_order(label), key=item_order)
                known.insert(place, item)
                labels.insert(place, label)
        self._sorted, ids = (known, labels), np.array(known)
        kept = take(wanted, ids)
        return ids.compress(kept), tuple(compress(labels, kept.tobytes()))


@kernel
def _put(flags: Bools, ids: Ints, value: bool) -> None:
    for item in ids:
        flags[item] = value

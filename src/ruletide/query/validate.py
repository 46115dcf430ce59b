"""Kernels don't check bounds, so what an algorithm returns is checked before they see it."""

from __future__ import annotations

import numpy as np

from ruletide.engine.kernels.jit import kernel
from ruletide.engine.views.view import BaseView
from ruletide.model.arrays import Longs
from ruletide.model.itemsets import Itemsets, Task

_SOUND, _BAD_PARENT, _BAD_ITEM, _BAD_COUNT = range(4)
_FAULTS = {
    _BAD_PARENT: "it lists a set before that set's parent",
    _BAD_ITEM: "it gives an id that is not a frequent item's",
    _BAD_COUNT: "it gives a count outside {} to {}",
}


def checked(found: object, view: BaseView, task: Task) -> Itemsets:
    if not isinstance(found, Itemsets):
        raise TypeError(f"it must return ruletide.Itemsets, not {type(found).__name__}")
    parent = np.ascontiguousarray(found.parent, np.int32)
    item = np.ascontiguousarray(found.item, np.int32)
    count = np.ascontiguousarray(found.count, np.int64)
    if not parent.shape == item.shape == count.shape == (len(parent),):
        raise ValueError("its three arrays differ in shape")
    found = Itemsets(parent, item, count)
    if fault := _first_fault(found, view.item_counts, task.min_count, view.n):
        raise ValueError(_FAULTS[fault].format(task.min_count, view.n))
    return found


@kernel
def _first_fault(found: Itemsets, item_counts: Longs, min_count: int, n_baskets: int) -> int:
    for entry in range(len(found.item)):
        item, count = found.item[entry], found.count[entry]
        if found.parent[entry] >= entry:
            return _BAD_PARENT
        if not 0 <= item < len(item_counts) or item_counts[item] < min_count:
            return _BAD_ITEM
        if count and not min_count <= count <= n_baskets:
            return _BAD_COUNT
    return _SOUND

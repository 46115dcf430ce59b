"""Fisher's exact test, and the adjustments of p-values for multiple testing."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from ruletide.engine.kernels.jit import inline_kernel, kernel
from ruletide.model.arrays import Floats


def upper_tail(hits: ArrayLike, drawn: ArrayLike, marked: ArrayLike, total: ArrayLike) -> Floats:
    """Return the hypergeometric chance of `hits` or more marked baskets among those drawn.

    `drawn` baskets are picked at random from `total`, of which `marked` are marked. The arguments
    broadcast to one dimension.

    SciPy's `hypergeom.sf` gives the same, but takes too long for a snapshot's worth of rules.

    >>> import ruletide
    >>> ruletide.upper_tail(hits=[2], drawn=2, marked=2, total=4).round(4).tolist()
    [0.1667]
    """
    tables = np.array(np.broadcast_arrays(hits, drawn, marked, total), np.float64)
    chances = np.empty(tables.shape[1])
    _upper_tails(tables, chances)
    return chances


def holm(p_values: Floats) -> Floats:
    """Return the p-values adjusted by Holm's method, which bounds the family-wise error rate."""
    order = np.argsort(p_values)
    adjusted = np.empty_like(p_values)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


def benjamini_hochberg(p_values: Floats) -> Floats:
    """Return, for each test, the least false discovery rate at which it would be reported."""
    order = np.argsort(p_values)[::-1]
    scaled = p_values[order] * len(order) / np.arange(len(order), 0, -1)
    q_values = np.empty_like(p_values)
    q_values[order] = np.minimum.accumulate(scaled)
    return q_values


ADJUSTMENTS: dict[str, Callable[[Floats], Floats]] = {
    "holm": holm,
    "bonferroni": lambda p_values: np.minimum(p_values * len(p_values), 1),
    "bh": benjamini_hochberg,
    "none": lambda p_values: p_values,
}


@inline_kernel
def _log_choose(n: float, k: float) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


@kernel
def _upper_tails(tables: Floats, chances: Floats) -> None:
    """Fill `chances` with `upper_tail` of each column of `tables`."""
    for row in range(len(chances)):
        hits, drawn, marked, total = tables[0, row], tables[1, row], tables[2, row], tables[3, row]
        # Always sum away from the mean, where the terms soon vanish.
        below_mean = hits * total <= drawn * marked
        if below_mean:
            hits, marked = drawn - hits + 1, total - marked
        tail = 0.0
        if hits <= drawn and hits <= marked:
            unmarked = total - marked
            ways = _log_choose(marked, hits) + _log_choose(unmarked, drawn - hits)
            term = math.exp(ways - _log_choose(total, drawn))
            while term > tail * 1e-17:
                tail += term
                growth = (marked - hits) * (drawn - hits) / (hits + 1)
                term *= growth / (unmarked - drawn + hits + 1)
                hits += 1
        chances[row] = 1 - tail if below_mean else tail

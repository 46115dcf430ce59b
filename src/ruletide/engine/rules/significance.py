"""Fisher's exact test, and the adjustments of p-values for multiple testing."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from ruletide.engine.kernels.jit import inline_kernel, kernel
from ruletide.model.arrays import Bools, Floats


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


def is_significant(
    hits: ArrayLike, drawn: ArrayLike, marked: ArrayLike, total: ArrayLike, log_levels: ArrayLike
) -> Bools:
    """Return whether the log of `upper_tail` is at most each level, however small both are.

    The arguments broadcast to any shape. The levels must be below the log of a half.
    """
    tests = np.array(np.broadcast_arrays(hits, drawn, marked, total, log_levels), np.float64)
    passed = np.empty(tests.shape[1:], np.bool_)
    _test_upper_tails(tests.reshape(len(tests), -1), passed.reshape(-1))
    return passed


def layered_log_levels(alpha: float, n_items: int, longest: int) -> Floats:
    """Return the log of the level for an itemset of each length, from 0 to `longest`.

    These are Webb's layered critical values (2008). Pairs get half of `alpha`, triples a quarter,
    and so on. Each part is shared among all the sets of that length that `n_items` could make. No
    length has a higher level than the one before.
    """
    lengths = np.arange(2, longest + 1)
    log_n_sets = np.array([_log_choose(n_items, length) for length in lengths.tolist()])
    levels = math.log(alpha) - (lengths - 1) * math.log(2) - log_n_sets
    return np.append([-np.inf, -np.inf], np.minimum.accumulate(levels))


def layered_rule_log_levels(alpha: float, n_items: int, longest: int) -> Floats:
    """Return `layered_log_levels` shared among the 2^k - 2 rules of a set of k items."""
    levels, lengths = layered_log_levels(alpha, n_items, longest), np.arange(2, longest + 1)
    levels[2:] -= lengths * math.log(2) + np.log1p(-(0.5 ** (lengths - 1)))
    return levels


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


#: The adjustments that need the p-value of every rule that was mined.
ADJUSTMENTS: dict[str, Callable[[Floats], Floats]] = {
    "holm": holm,
    "bonferroni": lambda p_values: np.minimum(p_values * len(p_values), 1),
    "bh": benjamini_hochberg,
    "none": lambda p_values: p_values,
}


@inline_kernel
def _log_choose(n: float, k: float) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


@inline_kernel
def _log_chance(hits: float, drawn: float, marked: float, total: float) -> float:
    """Return the log of the chance of exactly `hits`."""
    ways = _log_choose(marked, hits) + _log_choose(total - marked, drawn - hits)
    return ways - _log_choose(total, drawn)


@inline_kernel
def _sum_tail(term: float, hits: float, drawn: float, marked: float, total: float) -> float:
    """Sum the chances of `hits` and more, which is above the mean, if the first is `term`."""
    tail = 0.0
    while term > tail * 1e-17:
        tail += term
        growth = (marked - hits) * (drawn - hits) / (hits + 1)
        term *= growth / (total - marked - drawn + hits + 1)
        hits += 1
    return tail


@kernel
def _test_upper_tails(tests: Floats, passed: Bools) -> None:
    """Fill `passed` with `is_significant` of each column of `tests`."""
    for row in range(len(passed)):
        hits, drawn, marked, total = tests[0, row], tests[1, row], tests[2, row], tests[3, row]
        level, passed[row] = tests[4, row], False
        if hits * total > drawn * marked:  # or else the chance is a half or more
            first = _log_chance(hits, drawn, marked, total)
            if first <= level:
                passed[row] = first + math.log(_sum_tail(1.0, hits, drawn, marked, total)) <= level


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
            first = math.exp(_log_chance(hits, drawn, marked, total))
            tail = _sum_tail(first, hits, drawn, marked, total)
        chances[row] = 1 - tail if below_mean else tail

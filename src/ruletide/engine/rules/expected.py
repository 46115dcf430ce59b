"""The count that basket sizes alone would give a rule."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from ruletide.hooks.metric import RuleCounts, RuleTables
from ruletide.model.arrays import Floats, Longs

#: Each size up to 8 has a band to itself. From there on, each band starts about 15% higher.
SIZE_BAND_STARTS = sorted({round(1.15**step) for step in range(120)})


def expected_count(r: RuleCounts) -> Floats:
    """Return how often each rule's sides would meet by chance, in baskets of the same sizes."""
    n_left, n_right = r.antecedent_sum({}, 1).astype(int), r.consequent_sum({}, 1).astype(int)
    expected, lengths = np.zeros_like(r.count), n_left + n_right
    for sizes, band in r.by_size(SIZE_BAND_STARTS):
        fits = lengths <= sizes[-1]
        if fits.any():
            independent = band.antecedent_count * band.consequent_count / band.n
            expected += np.where(fits, independent * _chance_lift(band, n_left, n_right), 0)
    return expected


def _chance_lift(band: RuleTables, n_left: Longs, n_right: Longs) -> Floats:
    """Return the lift that chance gives to each rule, among baskets of one size."""
    n, counts = int(band.n.max()), band.item_counts
    # In whole numbers, so that the order of the items can't change the last digit.
    total, squares = int(sum(counts.values())), sum(int(count) ** 2 for count in counts.values())
    log_lift = log_chance_lifts(n, total, squares, n_left.max(), n_right.max())[..., 0]
    left_absent = 1 - band.antecedent_sum(counts, 0) / (n * n_left)
    right_absent = 1 - band.consequent_sum(counts, 0) / (n * n_right)
    return np.exp(log_lift[n_left, n_right] * (left_absent * right_absent))


def log_chance_lifts(
    baskets: ArrayLike, totals: ArrayLike, squares: ArrayLike, max_left: int, max_right: int
) -> Floats:
    """Return the log of the lift that chance gives to rare items, by the sides' lengths and band.

    Each band has `baskets` of one size, and the sum of its items' counts and of their squares.

    The lift is below 1, as each side takes places in a basket that the other can't have. For rare
    items it is the share of the ways to place one side that leave the other's places free. Items
    that many baskets hold anyway matter less, so the log is to be multiplied by the share of the
    baskets that lack each side's items. To first order that gives Hájek's approximation for samples
    of a fixed size, 1 - (1 - p)(1 - q) / Σ p(1 - p), and to second order what equally common items
    give.
    """
    n, total, square = (np.array(each, float, ndmin=1) for each in (baskets, totals, squares))
    size, mean_share = total / n, square / (total * n)
    left, right = np.arange(max_left + 1)[:, None], np.arange(max_right + 1)
    log_ways = np.zeros((max_left + max_right + 1, len(n)))
    places = np.maximum(size - np.arange(max_left + max_right)[:, None], 1)
    np.cumsum(np.log(places), axis=0, out=log_ways[1:])
    if_rare = log_ways[left + right] - (log_ways[left] + log_ways[right])
    beyond_first_order = if_rare + (left * right)[..., None] / size
    spread = np.where(mean_share < 1, 1 - mean_share, np.inf)  # or else the baskets are all alike
    log_lifts: Floats = (if_rare + mean_share * beyond_first_order) / spread
    return log_lifts

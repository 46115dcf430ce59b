"""The count that basket sizes alone would give a rule."""

from __future__ import annotations

import numpy as np

from ruletide.hooks.metric import RuleCounts, RuleTables
from ruletide.model.arrays import Floats, Longs

#: Each size up to 8 has a band to itself. From there on, each band starts about 15% higher.
_SIZE_BAND_STARTS = sorted({round(1.15**step) for step in range(120)})


def expected_count(r: RuleCounts) -> Floats:
    """Return how often each rule's sides would meet by chance, in baskets of the same sizes."""
    n_left, n_right = r.antecedent_sum({}, 1).astype(int), r.consequent_sum({}, 1).astype(int)
    expected, lengths = np.zeros_like(r.count), n_left + n_right
    for sizes, band in r.by_size(_SIZE_BAND_STARTS):
        fits = lengths <= sizes[-1]
        if fits.any():
            independent = band.antecedent_count * band.consequent_count / band.n
            expected += np.where(fits, independent * _chance_lift(band, n_left, n_right), 0)
    return expected


def _chance_lift(band: RuleTables, n_left: Longs, n_right: Longs) -> Floats:
    """Return the lift that chance gives among baskets of one size.

    The lift is below 1, as each side takes places in a basket that the other can't have. For rare
    items it is the share of the ways to place one side that leave the other's places free. Items
    that many baskets hold anyway matter less. To first order that gives Hájek's approximation for
    samples of a fixed size, 1 - (1 - p)(1 - q) / Σ p(1 - p), and to second order what equally
    common items give.
    """
    n, counts = int(band.n.max()), band.item_counts
    # In whole numbers, so that the order of the items can't change the last digit.
    total, squares = int(sum(counts.values())), sum(int(count) ** 2 for count in counts.values())
    if squares == total * n:  # the baskets are all alike
        return np.ones_like(band.n)
    size, mean_share = total / n, squares / (total * n)
    left, right = np.ogrid[: n_left.max() + 1, : n_right.max() + 1]  # all lengths of the sides
    places = np.maximum(size - np.arange((left + right).max()), 1)
    log_ways = np.append(0, np.log(places).cumsum())
    if_rare = log_ways[left + right] - (log_ways[left] + log_ways[right])
    beyond_first_order = if_rare + left * right / size
    log_lift: Floats = (if_rare + mean_share * beyond_first_order) / (1 - mean_share)
    left_absent = 1 - band.antecedent_sum(counts, 0) / (n * n_left)
    right_absent = 1 - band.consequent_sum(counts, 0) / (n * n_right)
    return np.exp(log_lift[n_left, n_right] * (left_absent * right_absent))

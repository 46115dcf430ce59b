"""Against basket size: big baskets hold everything together, which plain lift takes for a link."""

from __future__ import annotations

from math import inf

import numpy as np

from ruletide.hooks.metric import RuleCounts, RuleTables, metric
from ruletide.model.arrays import Floats, Longs

#: Each size up to 8 has a band to itself. From there on, each band starts about 15% higher.
_CUTS = sorted({round(1.15**step) for step in range(120)})


@metric(range=(0, inf))
def adjusted_lift(r: RuleCounts) -> Floats:
    """How many times as often the sides meet as they would from basket sizes alone."""
    n_left, n_right = r.antecedent_sum({}, 1).astype(int), r.consequent_sum({}, 1).astype(int)
    expected, lengths = np.zeros_like(r.count), n_left + n_right
    for sizes, band in r.by_size(_CUTS):
        fits = lengths <= sizes[-1]
        if fits.any():
            independent = band.antecedent_count * band.consequent_count / band.n
            expected += np.where(fits, independent * _room(band, n_left, n_right), 0)
    return r.count / expected


def _room(band: RuleTables, n_left: Longs, n_right: Longs) -> Floats:
    """The lift that chance gives among baskets of one size.

    It is below 1, as each side takes places that the other can't have. For rare items it is the
    share of the ways to place one side that leave the other's places free. Items that many baskets
    hold anyway take less room. To first order that gives Hájek's approximation for samples of a
    fixed size, 1 - (1 - p)(1 - q) / Σ p(1 - p), and to second order what equally common items give.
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
    log_room: Floats = (if_rare + mean_share * beyond_first_order) / (1 - mean_share)
    left_absent = 1 - band.antecedent_sum(counts, 0) / (n * n_left)
    right_absent = 1 - band.consequent_sum(counts, 0) / (n * n_right)
    return np.exp(log_room[n_left, n_right] * (left_absent * right_absent))

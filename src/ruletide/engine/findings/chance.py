"""The counts that chance gives to pairs of items, and the test of a count against them."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ruletide.engine.kernels.jit import inline_kernel, kernel
from ruletide.engine.rules.expected import log_chance_lifts
from ruletide.engine.rules.significance import upper_tail
from ruletide.engine.views.pair_counter import CountedPairs, SizeBands
from ruletide.model.arrays import Bools, Floats, Ints

#: A pair is worth testing if its count is this many standard deviations from chance, and worth
#: telling if its odds differ from chance by this factor.
_MIN_DEVIATIONS, _MIN_ODDS_RATIO = 3, 4 / 3
#: Items cause a band's size if they make up half of it, and each is in this share of its baskets,
#: and this many times as often as size alone gives. Very small or very long bands are left alone.
_MIN_CAUSE_SHARE, _MIN_CAUSE_EXCESS, _MIN_BAND, _MAX_CAUSED_SIZE = 0.2, 3, 10, 32
#: Draws from this many are as good as independent, which makes `upper_tail` a binomial's.
_POPULATION = 2.0**34


class ChanceModel(NamedTuple):
    """What `expected_count` needs for two items, in each band of baskets that has room for two.

    The bands of the largest baskets come first.
    """

    baskets: Floats
    log_lift: Floats
    shares: Floats  #: a row for each item: the share of each band's baskets that hold it
    #: The same as if the item were spread by size alone, where it is among the causes of a band's
    #: size, and otherwise 0. It has no rows if there is no such band.
    spread_shares: Floats
    item_counts: Floats  #: in all those bands
    overall_shares: Floats  #: of all the baskets
    n: int

    @staticmethod
    def of(bands: SizeBands, n_items: int) -> ChanceModel:
        """Fit the first `n_items` items. Bands 0 and 1 must hold the baskets of those sizes."""
        used, n = 2 + np.flatnonzero(bands.baskets[2:])[::-1], int(bands.baskets.sum())
        baskets, counts = bands.baskets[used].astype(float), bands.item_counts[:, used]
        totals, squares = counts.sum(axis=0), np.square(counts).sum(axis=0)
        log_lift = log_chance_lifts(baskets, totals, squares, 1, 1)[1, 1]
        shares = np.ascontiguousarray(counts[:n_items] / baskets)
        in_bands = counts[:n_items].sum(axis=1, dtype=float)
        overall = bands.item_counts[:n_items].sum(axis=1) / n
        spread = _spread_shares(
            baskets, totals / baskets, shares, overall / (bands.item_counts.sum() / n or 1)
        )
        return ChanceModel(baskets, log_lift, shares, spread, in_bands, overall, n)

    def expected(self, first: Ints, second: Ints) -> Floats:
        """Return how often each pair would meet by chance, in baskets of the same sizes."""
        expected = np.empty(len(first))
        _fill_expected(self, first, second, expected)
        return expected

    def far_from(self, pairs: CountedPairs, side: int) -> CountedPairs:
        """Return the pairs that are far above chance (`side` 1), or far below it (-1).

        They are so both with sizes allowed for, and without.
        """
        is_far = np.empty(len(pairs.counts), np.bool_)
        _flag_far(self, pairs, side, is_far)
        return CountedPairs(pairs.first[is_far], pairs.second[is_far], pairs.counts[is_far])


def _spread_shares(baskets: Floats, sizes: Floats, shares: Floats, line_shares: Floats) -> Floats:
    """Return `ChanceModel.spread_shares`, given each band's mean size and each item's of the lines.

    A meal deal in a kiosk is nearly all the baskets of its size. Its items are then the cause of
    that size, and allowing for it would explain the deal away.
    """
    is_small = (baskets >= _MIN_BAND) & (sizes <= _MAX_CAUSED_SIZE)
    items, bands = np.nonzero((shares >= _MIN_CAUSE_SHARE) & is_small)
    spread = line_shares[items] * sizes[bands]
    is_cause = shares[items, bands] >= _MIN_CAUSE_EXCESS * spread
    caused = np.bincount(bands, shares[items, bands] * is_cause, len(sizes))
    is_cause &= 2 * caused[bands] >= sizes[bands]
    spread_shares = np.zeros_like(shares if is_cause.any() else shares[:0])
    spread_shares[items[is_cause], bands[is_cause]] = spread[is_cause]
    return spread_shares


def binomial_tail(hits: Floats, draws: Floats, share: Floats) -> Floats:
    """Return the chance of `hits` or more in `draws`, each with the chance `share`."""
    return upper_tail(hits, draws, share * _POPULATION, _POPULATION)


def log_likelihood_ratio(hits: Floats, draws: Floats, share: Floats) -> Floats:
    """Return how much better the share that was seen explains `hits` than `share` does."""
    seen = np.array([hits, draws - hits])
    expected = draws * np.array([share, 1 - share])
    terms = seen * np.log(np.where(seen > 0, seen / expected, 1))
    return np.asarray(np.maximum(terms[0] + terms[1], 0))


@inline_kernel
def _in_band(model: ChanceModel, first: int, second: int, band: int) -> tuple[float, float, float]:
    """Return the two items' shares of a band's baskets, and the log of its lift."""
    if len(model.spread_shares):
        p, q = model.spread_shares[first, band], model.spread_shares[second, band]
        if p * q:
            return p, q, 0.0
    return model.shares[first, band], model.shares[second, band], model.log_lift[band]


@inline_kernel
def _expected(model: ChanceModel, first: int, second: int) -> float:
    total = 0.0
    for band in range(len(model.baskets)):
        p, q, log_lift = _in_band(model, first, second, band)
        if p * q:
            lift = math.exp(log_lift * ((1 - p) * (1 - q)))
            total += model.baskets[band] * (p * q) * lift
    return total


@inline_kernel
def _is_far(count: float, chance: float, draws: float, side: int) -> bool:
    higher, lower = (count, chance) if side > 0 else (chance, count)
    return (
        higher > lower
        and (higher - lower) ** 2 * draws >= _MIN_DEVIATIONS**2 * chance * (draws - chance)
        and higher * (draws - lower) >= _MIN_ODDS_RATIO * lower * (draws - higher)
    )


@inline_kernel
def _may_be_far_above(
    model: ChanceModel, first: int, second: int, count: int, draws: float
) -> bool:
    """Test a growing lower bound on `_expected`, which rules most pairs out after a few bands."""
    bound = 0.0
    for band in range(len(model.baskets)):
        p, q, log_lift = _in_band(model, first, second, band)
        bound += model.baskets[band] * p * q * max(1 + log_lift, 0)
        if not _is_far(count, bound, draws, 1):
            return False
    return True


@kernel
def _fill_expected(model: ChanceModel, first: Ints, second: Ints, expected: Floats) -> None:
    for at in range(len(first)):
        expected[at] = _expected(model, first[at], second[at])


@kernel
def _flag_far(model: ChanceModel, pairs: CountedPairs, side: int, is_far: Bools) -> None:
    for at in range(len(is_far)):
        first, second, count = pairs.first[at], pairs.second[at], pairs.counts[at]
        draws = min(model.item_counts[first], model.item_counts[second])
        independent = model.n * model.overall_shares[first] * model.overall_shares[second]
        is_far[at] = (
            _is_far(count, independent, draws, side)
            and (side < 0 or _may_be_far_above(model, first, second, count, draws))
            and _is_far(count, _expected(model, first, second), draws, side)
        )

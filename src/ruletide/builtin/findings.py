"""The built-in kinds of finding: bundles and substitutes."""

from __future__ import annotations

import numpy as np

from ruletide.hooks.finding_kind import FindingKind, PairCounts, Pairs, Ties, finding_kind
from ruletide.hooks.registry import hookimpl
from ruletide.model.arrays import Floats, Indices

#: Factors for the room that bundles take up are fitted to this many of the commonest items.
_N_FITTED, _FITTING_ROUNDS = 32, 3
#: Two items' company is compared over this many of the commonest items.
_N_COMPANIONS = 200
#: Added to counts that are divided by, so that a rare item's figure is not mostly noise.
_COUNT_SMOOTHING = 5
#: From the first likeness up, two items have the same buyers. Below the second there is no sign
#: that they do, and from the third down they have other buyers.
_SAME_COMPANY, _SIMILAR_COMPANY, _OTHER_COMPANY = 0.5, 0.15, -0.2
#: A difference of fewer standard deviations than this is taken as noise.
_MIN_DEVIATIONS = 3
#: A companion is an accessory if this share of it is sold with the item, at twice chance.
_ACCESSORY = 1 / 3
_PAIRS_PER_BLOCK = 256


@finding_kind
def bundle(counts: PairCounts) -> Ties:
    """Items that are bought together beyond chance."""
    pairs = counts.above_chance
    if not len(pairs):
        return Ties(pairs)
    room = _room_factors(counts)
    factors = np.maximum(room[pairs.antecedent] * room[pairs.consequent], 1)
    return Ties(pairs, p_value=pairs.p_value_against(pairs.expected * factors))


def _room_factors(counts: PairCounts) -> Floats:
    """Return a factor for each item. Two unrelated items meet their factors times `expected`.

    Bundles fill some baskets up, so in the others of that size unrelated items meet more often than
    chance says. This fits Goodman's quasi-independence to the pairs that are not strongly tied.
    """
    items = np.arange(min(len(counts.items), _N_FITTED))
    pairs, is_pair = counts.of(items[:, None], items), items[:, None] != items
    seen, expected = pairs.count.reshape(is_pair.shape), pairs.expected.reshape(is_pair.shape)
    factors = np.ones(len(items))
    for _ in range(_FITTING_ROUNDS):
        fitted = expected * factors * factors[:, None]
        is_usual = is_pair & (abs(seen - fitted) < fitted / 2 + _MIN_DEVIATIONS * np.sqrt(fitted))
        totals = (np.vecdot(each, is_usual) + _COUNT_SMOOTHING for each in (seen, fitted))
        factors *= np.sqrt(np.divide(*totals))
    # Most of the rarer items are in no bundle, like those of the commonest that have high factors.
    of_the_rest = np.full(len(counts.items) - len(items), np.sort(factors)[len(items) * 3 // 4])
    return np.concatenate([factors, of_the_rest])


@finding_kind
def substitutes(counts: PairCounts) -> Ties:
    """Items that are bought instead of each other.

    Two items also miss each other if they are for different shoppers, hours or seasons, but then
    they keep different company, and miss many other items too.
    """
    pairs = counts.below_chance
    if not len(pairs):
        return Ties(pairs)
    likeness = _likeness_of_company(counts, pairs)
    share_of_chance = pairs.count / np.maximum(pairs.expected, pairs.independent)

    # The evidence that each item misses items of other company, apart from this pair's.
    misses = pairs.evidence * ((likeness < _SIMILAR_COMPANY) & (share_of_chance < 1 / 2))
    sides = np.array([pairs.antecedent, pairs.consequent])
    other_misses = np.bincount(sides.ravel(), np.tile(misses, 2))[sides].max(axis=0) - misses
    stands_out = 2 * pairs.evidence > other_misses

    # The oftener the two do meet, the more alike their company must be.
    is_alike = likeness > np.maximum(pairs.ratio - _SAME_COMPANY, _OTHER_COMPANY)
    return Ties(pairs.take((likeness >= _SAME_COMPANY) | stands_out & is_alike))


def _likeness_of_company(counts: PairCounts, pairs: Pairs) -> Floats:
    """Return the cosine between two items' residuals against the commonest other items.

    It is 0 where noise alone could give it.
    """
    items, rows = np.unique([pairs.antecedent, pairs.consequent], return_inverse=True)
    companions, sold = np.arange(min(len(counts.items), _N_COMPANIONS)), counts.item_counts[items]
    company, is_other = counts.of(items[:, None], companions), items[:, None] != companions
    seen, expected = (each.reshape(is_other.shape) for each in (company.count, company.expected))
    # A minor accessory of an item's own, such as a razor's blades, says little about who buys it.
    is_accessory = seen >= np.maximum(_ACCESSORY * counts.item_counts[companions], 2 * expected)
    is_other &= ~is_accessory | (2 * np.vecdot(seen, is_accessory) > sold)[:, None]
    scales = 1 / np.sqrt(expected + _COUNT_SMOOTHING)
    residuals = (seen - expected) * scales
    noise = np.sqrt(expected * np.maximum(1 - expected / sold[:, None], 0)) * scales

    def likeness(block: Indices) -> Floats:
        first, second = rows.reshape(2, -1)[:, block]
        is_compared = is_other[first] & is_other[second]
        x, y = residuals[first] * is_compared, residuals[second] * is_compared
        joint_noise = noise[first] * noise[second] * is_compared
        # A companion in one's basket is not in the other's, so their noise is itself opposed.
        gaps = pairs.count[block] - pairs.expected[block]
        products = np.vecdot(x, y) - gaps / np.sqrt(sold[first] * sold[second]) * joint_noise.sum(1)
        is_real = abs(products) > _MIN_DEVIATIONS * np.linalg.norm(joint_noise, axis=1)
        norms = np.sqrt(np.vecdot(x, x) * np.vecdot(y, y))
        return np.asarray(np.divide(products, norms, np.zeros(len(x)), where=is_real & (norms > 0)))

    blocks = np.array_split(np.arange(len(pairs)), len(pairs) // _PAIRS_PER_BLOCK + 1)
    return np.concatenate([likeness(block) for block in blocks])


@hookimpl(tryfirst=True)
def ruletide_finding_kinds() -> list[FindingKind]:
    return [bundle, substitutes]

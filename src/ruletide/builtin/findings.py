"""The built-in kinds of finding: bundles and substitutes."""

from __future__ import annotations

import numpy as np

from ruletide.hooks.finding_kind import FindingKind, PairCounts, Pairs, Ties, finding_kind
from ruletide.hooks.registry import hookimpl
from ruletide.model.arrays import Floats, Indices

#: Two items' company is compared over this many of the commonest items.
_N_COMPANIONS = 200
#: Added to each count by chance, so that a rare companion's residual is not mostly noise.
_COUNT_SMOOTHING = 5
#: From the first likeness up, two items have the same buyers. Below the second there is no sign
#: that they do, and from the third down they have other buyers.
_SAME_COMPANY, _SIMILAR_COMPANY, _OTHER_COMPANY = 0.5, 0.15, -0.2
#: A likeness within this many standard deviations of none is taken as none.
_MIN_DEVIATIONS = 3
_PAIRS_PER_BLOCK = 256


@finding_kind
def bundle(counts: PairCounts) -> Ties:
    """Items that are bought together beyond chance."""
    return Ties(counts.above_chance)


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
    is_alike = likeness > np.maximum(share_of_chance - _SAME_COMPANY, _OTHER_COMPANY)
    return Ties(pairs.take((likeness >= _SAME_COMPANY) | stands_out & is_alike))


def _likeness_of_company(counts: PairCounts, pairs: Pairs) -> Floats:
    """Return the cosine between two items' residuals against the commonest other items.

    It is 0 where noise alone could give it.
    """
    items, rows = np.unique([pairs.antecedent, pairs.consequent], return_inverse=True)
    companions = np.arange(min(len(counts.items), _N_COMPANIONS))
    company = counts.of(items[:, None], companions)
    smoothed, is_other = company.expected + _COUNT_SMOOTHING, items[:, None] != companions
    residuals = ((company.count - company.expected) / np.sqrt(smoothed)).reshape(is_other.shape)
    variances = (company.expected / smoothed).reshape(is_other.shape)

    def likeness(first: Indices, second: Indices) -> Floats:
        is_compared = is_other[first] & is_other[second]
        x, y = residuals[first] * is_compared, residuals[second] * is_compared
        products, norms = np.vecdot(x, y), np.sqrt(np.vecdot(x, x) * np.vecdot(y, y))
        noise = np.sqrt(np.vecdot(variances[first] * is_compared, variances[second]))
        is_real = abs(products) > _MIN_DEVIATIONS * noise
        return np.asarray(np.divide(products, norms, out=np.zeros(len(x)), where=is_real))

    blocks = np.array_split(rows.reshape(2, -1), len(pairs) // _PAIRS_PER_BLOCK + 1, axis=1)
    return np.concatenate([likeness(*block) for block in blocks])


@hookimpl(tryfirst=True)
def ruletide_finding_kinds() -> list[FindingKind]:
    return [bundle, substitutes]

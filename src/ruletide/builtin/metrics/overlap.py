"""Overlap: unmoved by baskets that hold none of the items."""

from __future__ import annotations

import numpy as np

from ruletide.hooks.metric import RuleCounts, metric
from ruletide.model.arrays import Floats


@metric(range=(0, 1), source="Tan et al. 2004")
def jaccard(r: RuleCounts) -> Floats:
    """Baskets with both sides, as a share of those with either."""
    return r.n11 / (r.n11 + r.n10 + r.n01)


@metric(range=(0, 1), source="Tan et al. 2004")
def cosine(r: RuleCounts) -> Floats:
    """The geometric mean of the confidences in both directions."""
    return np.sqrt(r.count**2 / (r.antecedent_count * r.consequent_count))


@metric(range=(0, 1), source="Wu et al. 2010")
def kulczynski(r: RuleCounts) -> Floats:
    """The mean of the confidences in both directions."""
    left, right = r.antecedent_count, r.consequent_count
    return r.count * (left + right) / (2 * left * right)


@metric(range=(0, 1), source="Tan et al. 2004")
def max_confidence(r: RuleCounts) -> Floats:
    """The greater of the confidences in both directions."""
    return r.count / np.minimum(r.antecedent_count, r.consequent_count)


@metric(range=(0, 1), better="lower", source="Wu et al. 2010")
def imbalance(r: RuleCounts) -> Floats:
    """The gap between the sides' counts, as a share of the baskets with either."""
    return abs(r.n10 - r.n01) / (r.n11 + r.n10 + r.n01)


@metric(range=(0, 1), source="Omiecinski 2003")
def all_confidence(r: RuleCounts) -> Floats:
    """The lowest confidence of any rule made of the same items."""
    return r.count / r.commonest_item_count


@metric(range=(0, 1), source="Xiong et al. 2003")
def cross_support_ratio(r: RuleCounts) -> Floats:
    """The count of the rule's rarest item, over that of its commonest."""
    return r.rarest_item_count / r.commonest_item_count

"""Contrast: baskets with the antecedent, against those without it."""

from __future__ import annotations

from math import inf

import numpy as np

from ruletide.builtin.metrics.chance import excess
from ruletide.hooks.metric import RuleCounts, metric
from ruletide.model.arrays import Floats


@metric(range=(-1, 1), source="Hofmann and Wilhelm 2001")
def doc(r: RuleCounts) -> Floats:
    """Difference of confidence: the consequent's share with the antecedent, less without."""
    return excess(r) / (r.antecedent_count * (r.n - r.antecedent_count))


@metric(range=(0, inf), source="Sistrom and Garvan 2004")
def relative_risk(r: RuleCounts) -> Floats:
    """The consequent's share with the antecedent, over its share without."""
    return r.n11 * (r.n - r.antecedent_count) / (r.n01 * r.antecedent_count)


@metric(source="Microsoft Analysis Services")
def importance(r: RuleCounts) -> Floats:
    """The logarithm of relative risk, with Laplace's correction."""
    without = r.n - r.antecedent_count
    return np.log10((r.n11 + 1) * (without + 2) / ((r.n01 + 1) * (r.antecedent_count + 2)))


@metric(range=(-1, 1), source="mlxtend")
def zhangs_metric(r: RuleCounts) -> Floats:
    """The difference of confidence, over the greater of the two confidences."""
    without = r.n - r.antecedent_count
    return excess(r) / np.maximum(r.n11 * without, r.n01 * r.antecedent_count)


@metric(range=(0, inf), source="Tan et al. 2004")
def odds_ratio(r: RuleCounts) -> Floats:
    """The consequent's odds with the antecedent, over its odds without."""
    return r.n11 * r.n00 / (r.n10 * r.n01)


@metric(range=(-1, 1), source="Tan et al. 2004")
def yule_q(r: RuleCounts) -> Floats:
    """The odds ratio, on a scale from -1 to 1."""
    return excess(r) / (r.n11 * r.n00 + r.n10 * r.n01)


@metric(range=(-1, 1), source="Tan et al. 2004")
def yule_y(r: RuleCounts) -> Floats:
    """The square root of the odds ratio, on a scale from -1 to 1."""
    root: Floats = np.sqrt(r.n11 * r.n00 / (r.n10 * r.n01))
    return 1 - 2 / (root + 1)

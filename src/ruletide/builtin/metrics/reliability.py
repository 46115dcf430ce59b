"""Reliability: how often a rule holds, against how often it fails."""

from __future__ import annotations

from math import inf

from ruletide.hooks.metric import RuleCounts, metric
from ruletide.model.arrays import Floats


@metric(range=(0, 1), source="Agrawal et al. 1993")
def confidence(r: RuleCounts) -> Floats:
    """The share of the antecedent's baskets that hold the consequent."""
    return r.count / r.antecedent_count


@metric(range=(0, 1), source="Tan et al. 2004")
def laplace(r: RuleCounts) -> Floats:
    """Confidence, pulled towards a half where baskets are few."""
    return (r.count + 1) / (r.antecedent_count + 2)


@metric(range=(-1, 1), source="Tan et al. 2004")
def confirmed_confidence(r: RuleCounts) -> Floats:
    """Confidence, less the share of failures."""
    return (r.n11 - r.n10) / r.antecedent_count


@metric(range=(0, 1), source="Kodratoff 2001")
def casual_confidence(r: RuleCounts) -> Floats:
    """The mean of confidence and that of "no antecedent, so no consequent"."""
    without = r.n - r.antecedent_count
    return (r.n11 * without + r.n00 * r.antecedent_count) / (2 * r.antecedent_count * without)


@metric(range=(0, inf), source="Sebag and Schoenauer 1988")
def sebag(r: RuleCounts) -> Floats:
    """Successes for each failure."""
    return r.n11 / r.n10


@metric(range=(-inf, 1))
def counterexample(r: RuleCounts) -> Floats:
    """Successes less failures, as a share of successes."""
    return (r.n11 - r.n10) / r.n11


@metric(range=(-inf, 1), source="Azé and Kodratoff 2004")
def least_contradiction(r: RuleCounts) -> Floats:
    """Successes less failures, as a share of the consequent's baskets."""
    return (r.n11 - r.n10) / r.consequent_count


@metric(range=(0, 1), source="Ochin and Kumar 2016")
def rule_power_factor(r: RuleCounts) -> Floats:
    """Confidence times support."""
    return r.count**2 / (r.antecedent_count * r.n)

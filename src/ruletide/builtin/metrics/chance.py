"""Against chance: how far a rule is from what independent sides would give."""

from __future__ import annotations

from math import inf

import numpy as np

from ruletide.hooks.metric import RuleCounts, metric
from ruletide.model.arrays import Floats


def excess(r: RuleCounts) -> Floats:
    """`n` times the baskets beyond chance. It is a whole number, so 0 is exactly 0."""
    return r.count * r.n - r.antecedent_count * r.consequent_count


@metric(range=(0, inf), source="Brin et al. 1997")
def lift(r: RuleCounts) -> Floats:
    """How many times as often the sides meet as they would by chance."""
    return r.count * r.n / (r.antecedent_count * r.consequent_count)


@metric(range=(-1, inf), source="Bernard and Charron 1996")
def varying_liaison(r: RuleCounts) -> Floats:
    """Lift, less 1."""
    return excess(r) / (r.antecedent_count * r.consequent_count)


@metric(range=(0, 1), source="McNicholas et al. 2008")
def standardised_lift(r: RuleCounts) -> Floats:
    """Where lift lies between the least and most that the sides' counts allow."""
    least: Floats = np.maximum(r.antecedent_count + r.consequent_count - r.n, 1)
    most: Floats = np.minimum(r.antecedent_count, r.consequent_count)
    return (r.count - least) / (most - least)


@metric(range=(-0.25, 0.25), source="Piatetsky-Shapiro 1991")
def leverage(r: RuleCounts) -> Floats:
    """Support, less what it would be by chance."""
    return excess(r) / r.n**2


@metric(range=(-1, 1), source="Tan et al. 2004")
def added_value(r: RuleCounts) -> Floats:
    """Confidence, less what it would be by chance."""
    return excess(r) / (r.antecedent_count * r.n)


@metric(range=(0, inf), source="Brin et al. 1997")
def conviction(r: RuleCounts) -> Floats:
    """How many times as often the rule would fail by chance as it does."""
    return r.antecedent_count * (r.n - r.consequent_count) / (r.n * r.n10)


@metric(range=(-inf, 1), source="Galiano et al. 2002")
def certainty(r: RuleCounts) -> Floats:
    """The share of the failures due by chance that the rule avoids."""
    return excess(r) / (r.antecedent_count * (r.n - r.consequent_count))


@metric(range=(-1, 1), source="Tan et al. 2004")
def kappa(r: RuleCounts) -> Floats:
    """Cohen's kappa: the share of the disagreement due by chance that the sides avoid."""
    return 2 * excess(r) / (2 * excess(r) + r.n * (r.n10 + r.n01))


@metric(range=(0, inf), source="Aggarwal and Yu 1998")
def collective_strength(r: RuleCounts) -> Floats:
    """The odds that the sides agree, over those odds by chance."""
    agree, differ = r.n11 + r.n00, r.n10 + r.n01
    return agree * (r.n * differ + 2 * excess(r)) / (differ * (r.n * agree - 2 * excess(r)))


@metric(range=(0, 1), source="Kenett and Salini 2008")
def rld(r: RuleCounts) -> Floats:
    """Relative linkage disequilibrium: the gap from chance, either way, over its greatest."""
    room = np.where(excess(r) > 0, np.minimum(r.n10, r.n01), np.minimum(r.n11, r.n00))
    return abs(excess(r)) / (abs(excess(r)) + r.n * room)


centered_confidence = added_value.alias("centered_confidence")
std_lift = standardised_lift.alias("std_lift")

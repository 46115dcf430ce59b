"""Frequency: how many baskets a rule touches."""

from __future__ import annotations

from math import inf

from ruletide.hooks.metric import RuleCounts, metric
from ruletide.model.arrays import Floats


@metric(range=(0, 1), source="Agrawal et al. 1993")
def support(r: RuleCounts) -> Floats:
    """The share of baskets that hold both sides."""
    return r.count / r.n


@metric(range=(0, 1))
def coverage(r: RuleCounts) -> Floats:
    """The share of baskets that hold the antecedent."""
    return r.antecedent_count / r.n


@metric(range=(0, 1))
def rhs_support(r: RuleCounts) -> Floats:
    """The share of baskets that hold the consequent."""
    return r.consequent_count / r.n


@metric(range=(0, 1), source="Kodratoff 2001")
def casual_support(r: RuleCounts) -> Floats:
    """The share of baskets that hold both sides or neither."""
    return (r.n11 + r.n00) / r.n


@metric(range=(0, 1), better="lower", source="Diatta et al. 2007")
def ralambondrainy(r: RuleCounts) -> Floats:
    """The share of baskets in which the rule fails."""
    return r.n10 / r.n


@metric(range=(0, inf))
def table_n11(r: RuleCounts) -> Floats:
    """Baskets with both sides."""
    return r.n11


@metric(range=(0, inf), better="lower")
def table_n10(r: RuleCounts) -> Floats:
    """Baskets with the antecedent but not the consequent."""
    return r.n10


@metric(range=(0, inf), better="lower")
def table_n01(r: RuleCounts) -> Floats:
    """Baskets with the consequent but not the antecedent."""
    return r.n01


@metric(range=(0, inf))
def table_n00(r: RuleCounts) -> Floats:
    """Baskets with neither side."""
    return r.n00


antecedent_support = coverage.alias("antecedent_support")
consequent_support = rhs_support.alias("consequent_support")

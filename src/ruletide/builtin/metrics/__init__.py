"""The built-in metrics.

Each divides whole counts once, where it can, so that equal ratios come out as equal floats.
"""

from __future__ import annotations

from ruletide.model.arrays import Floats
from ruletide.protocols.metric import Metric, RuleCounts, metric
from ruletide.registry import hookimpl


@metric
def support(r: RuleCounts) -> Floats:
    """The share of baskets that hold both sides."""
    return r.count / r.n


@metric
def confidence(r: RuleCounts) -> Floats:
    """The share of the antecedent's baskets that hold the consequent."""
    return r.count / r.antecedent_count


@metric
def lift(r: RuleCounts) -> Floats:
    """How many times as often the sides meet as they would by chance."""
    return r.count * r.n / (r.antecedent_count * r.consequent_count)


@metric
def leverage(r: RuleCounts) -> Floats:
    """Support, less what it would be by chance."""
    return (r.count * r.n - r.antecedent_count * r.consequent_count) / r.n**2


@metric
def conviction(r: RuleCounts) -> Floats:
    """How many times as often the rule would fail by chance as it does."""
    return r.antecedent_count * (r.n - r.consequent_count) / (r.n * r.n10)


@hookimpl
def ruletide_metrics() -> list[Metric]:
    return [support, confidence, lift, leverage, conviction]

"""Information: how much the antecedent tells about the consequent."""

from __future__ import annotations

import numpy as np

from ruletide.builtin.metrics.chance import excess
from ruletide.hooks.metric import RuleCounts, metric
from ruletide.model.arrays import Floats


@metric(range=(0, 1 / np.e), source="Smyth and Goodman 1991")
def j_measure(r: RuleCounts) -> Floats:
    """What baskets with the antecedent tell about the consequent, in nats."""
    left, right = r.antecedent_count, r.consequent_count
    return (_nats(r.n11, left * right / r.n) + _nats(r.n10, left * (r.n - right) / r.n)) / r.n


@metric(range=(0, 1), source="Tan et al. 2004")
def mutual_information(r: RuleCounts) -> Floats:
    """The information that the sides share, over the lesser of their entropies."""
    left, right = r.antecedent_count, r.consequent_count
    shared = _nats(r.n11, left * right / r.n) + _nats(r.n00, (r.n - left) * (r.n - right) / r.n)
    shared += _nats(r.n10, left * (r.n - right) / r.n) + _nats(r.n01, (r.n - left) * right / r.n)
    return shared / np.minimum(_entropy(left, r.n), _entropy(right, r.n))


@metric(range=(0, 0.5), source="Tan et al. 2004")
def gini(r: RuleCounts) -> Floats:
    """How much the consequent's Gini impurity falls once the antecedent is known."""
    return 2 * excess(r) ** 2 / (r.n**2 * r.antecedent_count * (r.n - r.antecedent_count))


@metric(name="lambda", range=(0, 1), source="Tan et al. 2004")
def goodman_kruskal_lambda(r: RuleCounts) -> Floats:
    """The share of wrong guesses at the consequent that knowing the antecedent avoids."""
    wrong: Floats = np.minimum(r.consequent_count, r.n - r.consequent_count)
    still_wrong: Floats = np.minimum(r.n11, r.n10) + np.minimum(r.n01, r.n00)
    return (wrong - still_wrong) / wrong


def _nats(seen: Floats, expected: Floats) -> Floats:
    """An empty cell adds nothing: 0 log 0 is 0."""
    return np.where(seen > 0, seen * np.log(seen / expected), 0)


def _entropy(count: Floats, n: Floats) -> Floats:
    return abs(_nats(count, n) + _nats(n - count, n))

"""Evidence: how unlikely a rule is to be luck. None is adjusted for testing many rules."""

from __future__ import annotations

from math import inf

import numpy as np

from ruletide.builtin.metrics.chance import excess
from ruletide.engine.rules.significance import upper_tail
from ruletide.hooks.metric import RuleCounts, metric
from ruletide.model.arrays import Bools, Floats, Indices


@metric(range=(-1, 1), source="Tan et al. 2004")
def phi(r: RuleCounts) -> Floats:
    """The correlation of the two sides."""
    return np.copysign(np.sqrt(excess(r) ** 2 / _spread(r)), excess(r))


@metric(range=(0, inf), source="Brin et al. 1997")
def chi_squared(r: RuleCounts) -> Floats:
    """Pearson's statistic for the 2×2 table, with no continuity correction."""
    return r.n * excess(r) ** 2 / _spread(r)


@metric(source="Lerman 1981")
def lerman(r: RuleCounts) -> Floats:
    """Successes beyond chance, in Poisson standard deviations."""
    return excess(r) / np.sqrt(r.n * r.antecedent_count * r.consequent_count)


@metric(better="lower", source="Gras 1996")
def implication_index(r: RuleCounts) -> Floats:
    """Failures beyond chance, in Poisson standard deviations."""
    return (0 - excess(r)) / np.sqrt(r.n * r.antecedent_count * (r.n - r.consequent_count))


@metric(range=(0, 1), better="lower", source="Hahsler and Hornik 2007")
def fishers_exact_test(r: RuleCounts) -> Floats:
    """The one-sided p-value: the chance of a count this high, from independent sides."""
    return upper_tail(r.count, r.antecedent_count, r.consequent_count, r.n)


@metric(range=(0, 1), source="Hahsler and Hornik 2007")
def hyper_confidence(r: RuleCounts) -> Floats:
    """The chance of a lower count, from independent sides."""
    return upper_tail(r.n10 + 1, r.antecedent_count, r.n - r.consequent_count, r.n)


@metric(range=(0, inf), source="Hahsler and Hornik 2007")
def hyper_lift(r: RuleCounts) -> Floats:
    """The count, over the one that independent sides would pass only 1 time in 100."""
    return r.count / _top_percentile(r.antecedent_count, r.consequent_count, r.n)


def _spread(r: RuleCounts) -> Floats:
    left, right = r.antecedent_count, r.consequent_count
    return (left * (r.n - left)) * (right * (r.n - right))


def _top_percentile(left: Floats, right: Floats, n: Floats) -> Floats:
    """The least count that is passed with a chance of 1% or less, by steps from a normal guess."""
    # Many rules share their sides' counts. A complex number is a pair that NumPy sorts quickly.
    pairs, which = np.unique(left + 1j * right, return_inverse=True)
    left, right, total = pairs.real, pairs.imag, n.max()

    def is_rare(counts: Floats, rows: Indices) -> Bools:
        # Rounded, so that a chance of exactly 1 in 100 is not lost to the last digits.
        return upper_tail(counts[rows], left[rows], right[rows], total).round(11) <= 0.01

    mean = left * right / total
    counts: Floats = np.round(
        mean + 2.326 * np.sqrt(mean * (1 - left / total) * (1 - right / total))
    )
    low = high = np.arange(len(pairs))
    while len(low := low[~is_rare(counts + 1, low)]):
        counts[low] += 1
    while len(high := high[is_rare(counts, high)]):
        counts[high] -= 1
    return counts.take(which)

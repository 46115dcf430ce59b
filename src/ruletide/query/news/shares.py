"""Tests whether a share has moved between two stretches by more than some margin."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ruletide.engine.findings.chance import log_likelihood_ratio
from ruletide.engine.rules.significance import upper_tail
from ruletide.model.arrays import Floats
from ruletide.model.story import StretchCounts


class Visits(NamedTuple):
    """Who bought each of several items or pairs in one stretch."""

    design_effects: Floats  #: for a basket with it, the mean number of its customer's that have it
    customers: Floats


class Shares(NamedTuple):
    """Hits among trials, for several items or pairs in one stretch."""

    hits: Floats
    trials: Floats

    @staticmethod
    def of(hits: ArrayLike, trials: ArrayLike) -> Shares:
        return Shares(*np.array(np.broadcast_arrays(hits, trials), float, ndmin=2).reshape(2, -1))

    @staticmethod
    def in_counts(counts: StretchCounts) -> Shares:
        """Return an item's share of the lines, or a pair's share of its antecedent's baskets."""
        return Shares.of(counts.count, (counts.item_counts or (counts.n_lines,))[0])

    @property
    def share(self) -> Floats:
        return self.hits / np.maximum(self.trials, 1e-9)

    def take(self, rows: ArrayLike) -> Shares:
        return Shares(self.hits[np.asarray(rows)], self.trials[np.asarray(rows)])

    def deflated(self, visits: Visits) -> Shares:
        """Return as many hits and trials as may be taken as independent."""
        return Shares(self.hits / visits.design_effects, self.trials / visits.design_effects)

    def scaled(self, factor: float) -> Shares:
        return Shares(np.minimum(self.hits * factor, self.trials), self.trials)


def p_moved(before: Shares, after: Shares, signs: ArrayLike, margin: Floats | float) -> Floats:
    """Return the p-value of each share's rise (sign 1) or fall (-1) by `margin`, in the odds.

    It is Fisher's exact test, against the higher side's hits as they would be without the margin.
    """
    rose = np.asarray(signs) > 0
    high, low = (
        Shares(*np.where(rose, one, other)) for one, other in ((after, before), (before, after))
    )
    hits = high.hits / (margin - (margin - 1) * high.share)
    return upper_tail(hits, high.trials, hits + low.hits, high.trials + low.trials)


def p_moved_across_customers(
    shares: tuple[Shares, Shares],
    visits: tuple[Visits, Visits],
    signs: ArrayLike,
    margin: Floats | float,
) -> Floats:
    """Return `p_moved`, allowing for the likeness of one customer's baskets in one of two ways.

    Dividing by the design effect leaves little of what is on some regulars' lists, however many
    others buy it. So in the second way each customer is at most one hit on the higher side.
    """
    once_each = (
        side._replace(hits=side.hits.clip(max=np.where(np.equal(signs, sign), customers, np.inf)))
        for side, (_, customers), sign in zip(shares, visits, (-1, 1), strict=True)
    )
    ways = map(Shares.deflated, shares, visits), once_each
    p_values = [p_moved(before, after, signs, margin) for before, after in ways]
    least: Floats = np.min(p_values, axis=0)
    return least


def evidence_of_move(shares: tuple[Shares, Shares], visits: tuple[Visits, Visits]) -> Floats:
    """Return the log-likelihood ratio of two shares against one."""
    before, after = map(Shares.deflated, shares, visits)
    pooled = (before.hits + after.hits + 0.5) / (before.trials + after.trials + 1)
    with np.errstate(invalid="ignore"):  # a side with no trials has no hits, and adds nothing
        return log_likelihood_ratio(*before, pooled) + log_likelihood_ratio(*after, pooled)

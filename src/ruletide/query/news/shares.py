"""Tests whether a share has moved between two stretches by more than some margin."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ruletide.engine.findings.chance import log_likelihood_ratio
from ruletide.engine.rules.significance import upper_tail
from ruletide.model.arrays import Floats
from ruletide.model.story import StretchCounts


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

    def deflated(self, design_effects: Floats) -> Shares:
        """Return as many hits and trials as may be taken as independent."""
        return Shares(self.hits / design_effects, self.trials / design_effects)

    def scaled(self, factors: Floats) -> Shares:
        return Shares(np.minimum(self.hits * factors, self.trials), self.trials)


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


def evidence_of_move(before: Shares, after: Shares) -> Floats:
    """Return the log-likelihood ratio of two shares against one."""
    pooled = (before.hits + after.hits + 0.5) / (before.trials + after.trials + 1)
    with np.errstate(invalid="ignore"):  # a side with no trials has no hits, and adds nothing
        return log_likelihood_ratio(*before, pooled) + log_likelihood_ratio(*after, pooled)

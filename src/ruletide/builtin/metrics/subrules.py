"""Against sub-rules: what the whole antecedent adds to its best part."""

from __future__ import annotations

from math import inf

import numpy as np

from ruletide.hooks.metric import RuleCounts, metric
from ruletide.model.arrays import Floats


@metric(range=(-1, 1), source="Bayardo et al. 2000")
def improvement(r: RuleCounts) -> Floats:
    """Confidence, less the best that any smaller antecedent gives, the empty one too."""
    return r.count / r.antecedent_count - _best_simpler(r)


@metric(range=(0, inf), source="Balcázar 2013")
def boost(r: RuleCounts) -> Floats:
    """Confidence, over the best that any smaller antecedent gives, the empty one too."""
    return r.count / r.antecedent_count / _best_simpler(r)


def _best_simpler(r: RuleCounts) -> Floats:
    return np.maximum(r.subrule_confidence, r.consequent_count / r.n)


# Sub-rules share their consequent, so the ratio of their lifts is that of their confidences.
lift_increase = boost.alias("lift_increase")

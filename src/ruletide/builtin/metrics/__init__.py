"""The built-in metrics, a module for each family.

Each divides whole counts once, where it can, so that equal ratios come out as equal floats.
"""

from __future__ import annotations

from ruletide.builtin.metrics import (
    chance,
    contrast,
    evidence,
    frequency,
    information,
    overlap,
    reliability,
    sizes,
    subrules,
)
from ruletide.hooks.metric import Metric
from ruletide.hooks.registry import hookimpl

_FAMILIES = (
    *(frequency, reliability, chance, sizes, subrules),
    *(contrast, overlap, information, evidence),
)
_METRICS = [m for family in _FAMILIES for m in vars(family).values() if isinstance(m, Metric)]


@hookimpl
def ruletide_metrics() -> list[Metric]:
    return _METRICS

"""The built-in algorithms."""

from __future__ import annotations

from ruletide.builtin.algorithms.apriori import Apriori
from ruletide.builtin.algorithms.auto import Auto
from ruletide.builtin.algorithms.fpgrowth import FPGrowth
from ruletide.builtin.algorithms.incremental import Incremental
from ruletide.hooks.algorithm import Algorithm
from ruletide.hooks.registry import hookimpl


@hookimpl
def ruletide_algorithms() -> list[Algorithm]:
    return [Auto(), FPGrowth(), Apriori(), Incremental()]

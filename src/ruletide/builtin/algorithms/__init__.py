"""The built-in algorithms. They use only `ruletide` and `ruletide.algorithm_api`, as plugins do."""

from __future__ import annotations

from ruletide import Algorithm, hookimpl


@hookimpl
def ruletide_algorithms() -> list[Algorithm]:
    # They import numba, which a program that only reads files does not need.
    from ruletide.builtin.algorithms.apriori import Apriori
    from ruletide.builtin.algorithms.auto import Auto
    from ruletide.builtin.algorithms.fpgrowth import FPGrowth
    from ruletide.builtin.algorithms.incremental import Incremental

    return [Auto(), FPGrowth(), Apriori(), Incremental()]

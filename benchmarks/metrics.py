"""What a metric adds to a snapshot of a million rules: `python -m benchmarks.metrics [NAME...]`.

Each figure is a ratio to the same snapshot with no extra metric, timed in the same run.
"""

from __future__ import annotations

import statistics
import sys
from collections.abc import Callable
from time import perf_counter

from numpy.typing import ArrayLike

import ruletide
from benchmarks.inputs import with_values
from ruletide.builtin.metrics import ruletide_metrics
from ruletide.simulate import Cafe

PAIRS = 7
OF_MONEY = ["amount", "antecedent_amount", "consequent_amount", "extra_amount", "customers"]


@ruletide.metric
def surprise(r: ruletide.RuleCounts) -> ArrayLike:
    """Baskets above what chance predicts."""
    return r.count - r.antecedent_count * r.consequent_count / r.n


def seconds(work: Callable[..., object], **options: object) -> float:
    started = perf_counter()
    work(**options)
    return perf_counter() - started


def end_to_end(miner: ruletide.Miner, metric: ruletide.Metric) -> float:
    """Runs alternate, so that a busy spell slows both alike."""
    ratios = [
        seconds(miner.snapshot, metrics=[metric]) / seconds(miner.snapshot) for _ in range(PAIRS)
    ]
    return statistics.median(ratios) - 1


def from_within(miner: ruletide.Miner, metric: ruletide.Metric) -> float:
    """The time in the formula, over the rest of that snapshot's. It is far less noisy."""
    spent = []

    def timed(r: ruletide.RuleCounts) -> ArrayLike:
        started, values = perf_counter(), metric(r)
        spent.append(perf_counter() - started)
        return values

    whole = seconds(miner.snapshot, metrics=[ruletide.metric(timed)])
    return sum(spent) / (whole - sum(spent))


def main(names: list[str]) -> None:
    miner = ruletide.Miner(min_count=7, algorithm="fpgrowth")
    miner.add_many(with_values(Cafe(extra_items=2000).baskets(40_000)))
    miner.snapshot(min_count=50, metrics=ruletide_metrics())  # compiles
    print(f"{len(miner.snapshot().rules):,} rules in {seconds(miner.snapshot):.2f} s")
    print(f"a custom metric adds {end_to_end(miner, surprise):.1%} in all; the target is 10%")
    together = seconds(miner.snapshot, metrics=OF_MONEY) / seconds(miner.snapshot) - 1
    print(f"the five metrics of money and customers add {together:.0%} together\n")
    for metric in [surprise, *ruletide_metrics()]:
        if metric.name in names or not (names or metric.alias_of):
            print(f"{metric.name:24}{from_within(miner, metric):+8.1%}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])

"""Timing things in turn, and printing tables."""

import gc
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from time import perf_counter
from typing import Any


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    started = perf_counter()
    result = work()
    return perf_counter() - started, result


def race(
    works: Mapping[str, Callable[[], Any]], rounds: int = 7, seconds: float = 2.0
) -> dict[str, float]:
    """The median time of each, run in turn. One that has used up its `seconds` stops early."""
    gc.collect()
    gc.freeze()  # or whoever makes the most objects pays for sweeping the input
    times: dict[str, list[float]] = {name: [] for name in works}
    for _ in range(rounds):
        for name, work in works.items():
            if sum(times[name]) < seconds:
                times[name].append(timed(work)[0])
    gc.unfreeze()
    return {name: statistics.median(each) for name, each in times.items()}


def ms(seconds: float | None) -> str:
    return (
        "–"
        if seconds is None
        else f"{seconds * 1000:,.{0 if seconds >= 0.1 else 1 + (seconds < 0.001)}f}"
    )


def times(ratio: float | None) -> str:
    return "–" if ratio is None else f"{ratio:.{0 if ratio >= 100 else 1 + (ratio < 2)}f}×"


def table(title: str, header: Sequence[str]) -> None:
    print(f"\n### {title}\n")
    row(*header)
    print("|---|" + "--:|" * (len(header) - 1))


def row(*cells: object) -> None:
    shown = (f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in cells)
    print(f"| {' | '.join(shown)} |", flush=True)


def summary(name: str, ratios: Iterable[float]) -> None:
    if ratios := list(ratios):
        mean = statistics.geometric_mean(ratios)
        print(f"\n{name}: {times(mean)} in geometric mean, {times(min(ratios))} at worst.")

"""Feeding a full sliding window, beside a bare dict look-up of the same items."""

from collections.abc import Callable
from functools import partial
from typing import Any

import ruletide
from benchmarks.inputs import Case, available
from benchmarks.timing import race, row, table, times

CASES = [
    Case("retail.dat.gz", 0.001, size=40_000),
    Case("T10I4D100K.dat.gz", 0.001, size=40_000),
    Case("connect.dat.gz", 0.95, size=30_000),
    Case("sparse", 0.001, size=100_000),
]


def look_up(numbers: dict[str, int], baskets: list[list[str]]) -> None:
    for basket in baskets:
        [numbers[item] for item in basket]


def one_by_one(miner: ruletide.Miner, baskets: list[Any]) -> None:
    for basket in baskets:
        miner.add(basket)


def feeder(
    case: Case, feed: Callable[[ruletide.Miner, list[Any]], None], baskets: list[Any]
) -> Callable[[], None]:
    miner = ruletide.Miner(window=ruletide.Sliding(case.size or 0))

    def work() -> None:
        feed(miner, baskets)
        miner.flush()  # nothing is left in a buffer

    work()
    return work


def main() -> None:
    header = ["window", "dict, µs", "add_many / dict", "add / add_many", "events / add_many"]
    table("Feeding, per basket (events have ids and ISO times)", header)
    for case in available(CASES):
        baskets = case.baskets(2 * (case.size or 0))
        numbers = {item: n for n, item in enumerate({item for b in baskets for item in b})}
        events = [ruletide.Event(b, f"r{n}", "2026-03-01T09:30:00Z") for n, b in enumerate(baskets)]
        took = race(
            {
                "dict": partial(look_up, numbers, baskets),
                "add_many": feeder(case, ruletide.Miner.add_many, baskets),
                "add": feeder(case, one_by_one, baskets),
                "events": feeder(case, ruletide.Miner.add_many, events),
            },
            rounds=5,
        )
        row(
            case,
            f"{took['dict'] / len(baskets) * 1e6:.2f}",
            times(took["add_many"] / took["dict"]),
            *(times(took[name] / took["add_many"]) for name in ("add", "events")),
        )


if __name__ == "__main__":
    main()

"""A sliding window's boundary: adding 1% of it, expiring as much, and making its sorted rules."""

import gc
import statistics
from collections import deque
from dataclasses import replace
from functools import partial
from typing import Any

import ruletide
from benchmarks.inputs import Case
from benchmarks.peers import Peer, lead_table
from benchmarks.timing import ms, race, row, table, timed, times

#: The first few slides are not timed: `auto` tries its choices then, once.
WARM_UP, SLIDES = 5, 30
CASES = [
    Case("retail.dat.gz", 0.001, size=50_000),
    Case("T10I4D100K.dat.gz", 0.001, size=50_000),
    Case("online_retail.dat.gz", 0.01, size=15_000),
    Case("bms2.dat.gz", 0.001, size=50_000, all_rules=False),
    Case("connect.dat.gz", 0.95, 0.99, size=50_000),
    Case("sparse", 0.001, size=100_000),
    Case("dense", 0.35, 0.9, size=100_000),
    Case("retail.dat.gz", 0.0005, size=60_000, held_out=True),
    Case("T10I4D100K.dat.gz", 0.003, size=70_000, held_out=True),
    Case("groceries.csv", 0.002, size=7000, held_out=True),
    Case("wide", 0.0005, size=200_000, held_out=True),
    Case("drifting", 0.001, size=200_000, held_out=True),
]


def slide(
    case: Case, step: int, **options: Any
) -> tuple[float, ruletide.Snapshot, list[list[str]]]:
    """The mean time of a slide, the last snapshot, and its baskets."""
    size, latest = case.size or 0, deque[ruletide.Snapshot](maxlen=1)
    baskets = case.baskets(size + (WARM_UP + SLIDES) * step)
    miner = ruletide.Miner(window=ruletide.Sliding(size, every=step), **case.query, **options)
    miner.subscribe(latest.append)
    miner.add_many(baskets[:size])
    slides = [baskets[start : start + step] for start in range(size, len(baskets), step)]
    gc.collect()
    took = [timed(partial(miner.add_many, some))[0] for some in slides]
    assert miner.stats.boundaries == 1 + WARM_UP + SLIDES
    return statistics.mean(took[WARM_UP:]), latest[0], baskets[-size:]


def against(peers: list[Peer], case: Case) -> tuple[float, float, int]:
    step = (case.size or 0) // 100
    ours, snapshot, window = slide(case, step, max_consequent=peers[0].max_consequent)
    first, result = timed(partial(peers[0].mine, window, case))
    peers[0].check(result, snapshot)
    del result
    if first > 2:  # too slow to be the fastest peer
        return ours, first, len(snapshot.rules)
    took = race({str(n): partial(peer.mine, window, case) for n, peer in enumerate(peers)}, 5)
    return ours, min(took.values()), len(snapshot.rules)


def main() -> None:
    lead_table("At a boundary", CASES, against)

    table("The same slide of 1,000 in a window ten times as large", ["window", "ms", "ms", "ratio"])
    for case in Case("sparse", 0.001, size=100_000), Case("dense", 0.35, 0.9, size=100_000):
        small, large = (slide(each, 1000)[0] for each in (case, replace(case, size=1_000_000)))
        row(case, ms(small), ms(large), times(large / small))


if __name__ == "__main__":
    main()

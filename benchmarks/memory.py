"""Memory, as Linux counts it for the process: of a large window, of a long run, of a refusal."""

import ctypes
import gc
import re
import statistics
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import product
from multiprocessing import get_context
from pathlib import Path

import ruletide
from benchmarks.inputs import with_values
from benchmarks.timing import ms, row, table, timed
from ruletide.simulate import SPARSE


def megabytes(field: str = "VmRSS") -> float:
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # what is free is not held
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def sliding(size: int, step: int, algorithm: str = "auto") -> ruletide.Miner:
    miner = ruletide.Miner(
        window=ruletide.Sliding(size, step), min_support=0.001, algorithm=algorithm
    )
    miner.subscribe(lambda snapshot: None)
    return miner


def held() -> None:
    columns = ["algorithm", "amounts and customers", "MB", "bytes per item in a basket"]
    table("A sliding window of a million baskets", columns)
    sliding(20_000, 1000, "incremental").add_many(SPARSE.days(3))  # loads the kernels
    sliding(20_000, 1000).add_many(with_values(SPARSE.days(3)))
    for algorithm, has_values in product(["fpgrowth", "auto"], [False, True]):
        before, miner, cells = megabytes(), sliding(1_000_000, 10_000, algorithm), []
        for day in range(120):
            baskets = SPARSE.days(1, day)
            cells.append(len(baskets.codes))
            miner.add_many(with_values(baskets, day) if has_values else baskets)
        used = megabytes() - before
        per_item = f"{used * 2**20 / sum(cells[-100:]):.1f}"
        row(algorithm, "both" if has_values else "neither", round(used), per_item)
        del miner


def soak() -> None:
    title = (
        "Ten million baskets through a window of 100,000, with 1% of the catalogue new each 10,000"
    )
    table(title, ["millions", "MB", "ms per boundary"])
    cafe, miner = replace(SPARSE, turnover=0.01), sliding(100_000, 5000)
    for million in range(10):
        days = (cafe.days(1, day) for day in range(100 * million, 100 * million + 100))
        took = [timed(partial(miner.add_many, baskets))[0] / 2 for baskets in days]
        row(million + 1, round(megabytes()), ms(statistics.mean(took[10:])))


def refusal() -> None:
    table("Refusing one 40-item basket at count 1", ["algorithm", "ms", "peak MB of the process"])
    for algorithm in "apriori", "fpgrowth":
        ruletide.mine([range(4)], min_count=1, algorithm=algorithm)

        def refuse(algorithm: str = algorithm) -> None:
            with suppress(ruletide.TooManyPatterns):
                ruletide.mine([range(40)], min_count=1, algorithm=algorithm)
                raise SystemExit("it was not refused")

        row(algorithm, ms(timed(refuse)[0]), round(megabytes("VmHWM")))


if __name__ == "__main__":
    for part in held, soak, refusal:
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            fresh.submit(part).result()

"""`ruletide run` on two workers, beside one process: memory, throughput, and a boundary's cost.

    python -m benchmarks.cluster_streams [BASKETS]

It starts its own redis-server, and deals the baskets to four streams.
"""

import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import pairwise
from typing import Any, NamedTuple

import ruletide
from benchmarks.memory import megabytes
from benchmarks.service import publish
from benchmarks.timing import ms, row, table, times
from ruletide.cluster.connection import connect
from ruletide.simulate import Cafe
from tests.service_kit import Redis

DAYS, STREAMS, WORKERS = 10, 4, 2
WEEK = {"window": ruletide.Sliding("7d", "6h"), "min_support": 0.001, "history": 0}


class Figures(NamedTuple):
    seconds: float
    megabytes: list[float]  # that each process with baskets grew by
    n_baskets: int
    n_boundaries: int
    mining: float  # the median over full windows, as are the bytes
    n_bytes: float


class MeteredRunner(ruletide.ClusterRunner):
    """Keeps its pool of shards, which counts the bytes that are exchanged."""

    @contextmanager
    def open_pool(self, *arguments: Any) -> Iterator[Any]:
        with super().open_pool(*arguments) as self.pool:
            yield self.pool


def deal(server: Redis, name: str, events: Iterable[ruletide.Event]) -> tuple[str, int]:
    events = list(events)
    for part in range(STREAMS):
        publish(server, f"{name}{part}", iter(events[part::STREAMS]))
    return server.address("&stream=".join(f"{name}{n}" for n in range(STREAMS))), len(events)


def measure(runner: Any, n_events: int, memory: Callable[[], list[float]]) -> Figures:
    mining, traffic = [], []

    def note(snapshot: ruletide.Snapshot) -> None:
        if not snapshot.partial:
            mining.append(runner.miner.mining_seconds)
            traffic.append(runner.pool.n_bytes if isinstance(runner, MeteredRunner) else 0)

    runner.subscribe(note)
    time.sleep(0.5)  # for the workers to let go of the last run's shards
    thread, before = threading.Thread(target=runner.run), memory()
    started = time.perf_counter()
    thread.start()
    while thread.is_alive() and runner.status().events.applied < n_events:
        time.sleep(0.01)
    seconds, status = time.perf_counter() - started, runner.status()
    grown = [after - earlier for after, earlier in zip(memory(), before, strict=True)]
    runner.stop()
    thread.join()
    n_bytes = statistics.median(later - earlier for earlier, later in pairwise(traffic))
    counts = status.window_baskets, status.events.boundaries
    return Figures(seconds, grown, *counts, statistics.median(mining), n_bytes)


def main(n_baskets: int, folder: str, server: Redis, cluster: Any) -> None:
    def both(source: str, n_events: int, **options: Any) -> tuple[Figures, Figures]:
        one = ruletide.Runner(source, state=tempfile.mkdtemp(dir=folder), **options)
        alone = measure(one, n_events, lambda: [megabytes()])
        state = tempfile.mkdtemp(dir=folder)
        many = MeteredRunner(source, cluster=cluster, state=state, **options)
        return alone, measure(many, n_events, lambda: list(cluster.run(megabytes).values()))

    def cafe(n: int) -> Iterable[ruletide.Event]:
        return Cafe(baskets_per_day=n // DAYS, extra_items=5000, extra_picks=3).events(DAYS)

    warm, sales = deal(server, "warm", cafe(20_000)), deal(server, "sales", cafe(n_baskets))
    both(*warm, **WEEK, algorithm="incremental")  # loads the kernels
    header = ["", "one process", f"{WORKERS} workers", "ratio"]
    for algorithm in "fpgrowth", "auto":
        one, many = both(*sales, **WEEK, algorithm=algorithm)
        sizes = f"{one.n_baskets:,} baskets in the window, {one.n_boundaries} boundaries"
        table(f"{algorithm}: {n_baskets:,} events, {sizes}", header)
        [whole] = one.megabytes
        for number, held in enumerate(many.megabytes, 1):
            row(f"MB held by worker {number}", f"{whole:.0f}", f"{held:.0f}", times(held / whole))
        rates = [round(n_baskets / each.seconds) for each in (one, many)]
        row("events a second", *rates, times(one.seconds / many.seconds))
        row("ms to mine a boundary", *compared(one.mining, many.mining))
        row("kB exchanged for each boundary", "–", round(many.n_bytes / 1000), "–")

    trickle = deal(server, "trickle", Cafe(baskets_per_day=1000).events(2))
    one, many = both(*trickle, window=ruletide.Tumbling("15m"))
    table("A boundary of a few baskets", header)
    row("ms in all", *compared(*(each.seconds / each.n_boundaries for each in (one, many))))


def compared(one: float, many: float) -> list[str]:
    return [ms(one), ms(many), times(many / one)]


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Redis(folder, arguments=["--appendonly", "no"])) as server,
        connect(WORKERS) as cluster,
    ):
        main(int(sys.argv[1]) if sys.argv[1:] else 2_000_000, folder, server, cluster)

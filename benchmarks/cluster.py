"""Two workers beside one process: memory, time, and the bytes that are exchanged."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import ruletide
from benchmarks.files import write_sales
from benchmarks.memory import megabytes
from benchmarks.timing import ms, race, row, table, timed, times
from ruletide.cluster.connection import Client, connect

QUERIES = {
    "support 1%": {"min_support": 0.01},
    "support 0.1%": {"min_support": 0.001},
    "support 0.02%": {"min_support": 0.0002},
    "closed, support 0.1%": {"min_support": 0.001, "itemsets": "closed"},
    "the top 100": {"top_k": 100},
}


def read_alone(small: Path, file: Path) -> tuple[float, float, float]:
    ruletide.mine(ruletide.read(small))  # loads the kernels
    before = megabytes()
    seconds, _baskets = timed(partial(ruletide.read, file))
    return seconds, megabytes("VmHWM") - before, megabytes() - before


def files(client: Client, small: Path, file: Path) -> None:
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        seconds, peak, held = fresh.submit(read_alone, small, file).result()
    with ruletide.ClusterTable(small, client) as warm:
        warm.snapshot()
    before = client.run(megabytes)
    took, shared = timed(partial(ruletide.ClusterTable, file, client))
    with shared:
        title = f"Reading {shared.report.rows:,} rows into {shared.report.baskets:,} baskets"
        table(title, ["", "s", "peak MB", "of one's", "MB held", "of one's"])
        row("one process", f"{seconds:.1f}", round(peak), "", round(held), "")
        peaks, helds = client.run(megabytes, "VmHWM"), client.run(megabytes)
        for number, (worker, idle) in enumerate(before.items(), 1):
            most, kept = peaks[worker] - idle, helds[worker] - idle
            memory = round(most), times(most / peak), round(kept), times(kept / held)
            row(f"worker {number}", f"{took:.1f}", *memory)
        print(f"\nExchanged while reading: {shared.n_bytes / 1000:,.0f} kB.")
        queries(ruletide.read(file), shared)


def queries(baskets: ruletide.Baskets, shared: ruletide.ClusterTable) -> None:
    header = ["query", "itemsets", "one process, ms", "two workers, ms", "ratio", "kB exchanged"]
    table("A snapshot of those", header)
    for name, query in QUERIES.items():
        alone, together = (
            partial(ruletide.mine, baskets, **query),
            partial(shared.snapshot, **query),
        )
        n_bytes, snapshot = shared.n_bytes, together()
        n_bytes = shared.n_bytes - n_bytes
        assert snapshot == alone()
        one, two = race({"alone": alone, "together": together}, 3).values()
        row(name, len(snapshot.itemsets), ms(one), ms(two), times(two / one), n_bytes // 1000)


def main() -> None:
    with TemporaryDirectory() as folder, connect(2) as client:
        small, file = Path(folder, "small.csv"), Path(folder, "sales.csv")
        write_sales(small, 20_000)
        write_sales(file, 5_000_000)
        files(client, small, file)


if __name__ == "__main__":
    main()

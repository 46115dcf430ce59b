"""Whole processes, from a CSV file to rules."""

import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import numpy as np

from benchmarks.inputs import DATA
from benchmarks.timing import race, row, table, times
from ruletide.simulate import SPARSE

POLARS_AND_PYFIM = """
import math, sys, fim, polars as pl
baskets = pl.read_csv(sys.argv[1]).group_by("order").agg("item")["item"].to_list()
count = math.ceil(len(baskets) / 1000)
rules = fim.fpgrowth(baskets, target="r", supp=-count, conf=50, zmin=2, mode="o", report="ascl")
for rule in rules:
    print(rule)
"""
MLXTEND = """
import sys, pandas as pd
from mlxtend.frequent_patterns import association_rules, fpgrowth
from mlxtend.preprocessing import TransactionEncoder
baskets = pd.read_csv(sys.argv[1]).groupby("TransactionNo")["Items"].agg(list).tolist()
encoder = TransactionEncoder().fit(baskets)
frame = pd.DataFrame(encoder.transform(baskets), columns=encoder.columns_)
found = fpgrowth(frame, 0.01, use_colnames=True)
print(association_rules(found, len(baskets), min_threshold=0.5).to_csv(header=False), end="")
"""


def compare(name: str, file: Path, flags: str, script: str) -> None:
    commands = {
        "ours": ["-m", "ruletide", "mine", file, "--format", "csv", *flags.split()],
        "theirs": ["-c", script, file],
    }
    lines, peak = {}, {}

    def run(who: str) -> None:
        with subprocess.Popen(
            [sys.executable, *commands[who]], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        ) as process:
            lines[who] = sum(1 for _ in process.stdout or ())
            peak[who] = os.wait4(process.pid, 0)[2].ru_maxrss // 1024

    works = {who: partial(run, who) for who in commands}
    race(works, 1)  # so that bytecode is compiled
    took = race(works, 5, seconds=12)
    assert lines["ours"] - 1 == lines["theirs"] > 0, lines
    row(
        name,
        f"{took['ours']:.2f}",
        peak["ours"],
        f"{took['theirs']:.2f}",
        peak["theirs"],
        times(took["ours"] / took["theirs"]),
    )


def write_sales(file: Path, n_rows: int) -> None:
    baskets = SPARSE.baskets(n_rows // 10)
    lines = {  # noqa: F841 - DuckDB finds it by name
        "order": np.repeat(np.arange(len(baskets)), np.diff(baskets.offsets))[:n_rows],
        "item": np.array(baskets.labels, object)[baskets.codes[:n_rows]],
    }
    duckdb.sql("FROM lines").write_csv(str(file))


def main() -> None:
    table(
        "`ruletide mine`, beside a script",
        ["file, and the script", "s", "MB", "its s", "its MB", "ours / its"],
    )
    if DATA:
        compare("Bakery.csv; mlxtend", DATA / "Bakery.csv", "--min-support 0.01", MLXTEND)
    with TemporaryDirectory() as folder, ProcessPoolExecutor(1) as elsewhere:
        for n_rows in 500_000, 5_000_000:
            file = Path(folder, "sales.csv")
            elsewhere.submit(write_sales, file, n_rows).result()  # a child inherits our peak memory
            flags = "--min-support 0.001 --max-consequent 1"
            compare(f"{n_rows:,} rows; Polars and PyFIM", file, flags, POLARS_AND_PYFIM)


if __name__ == "__main__":
    main()

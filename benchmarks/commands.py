"""Each command as a whole process, beside a Python process that only reads and mines."""

import subprocess
import sys
from functools import partial
from pathlib import Path
from subprocess import DEVNULL
from tempfile import TemporaryDirectory

import ruletide
from benchmarks.files import write_sales
from benchmarks.interfaces import beside_the_first
from benchmarks.timing import race
from ruletide.service.http import serve
from ruletide.service.http.in_memory import InMemoryRunner

FORMATS = "table", "json", "csv", "parquet", "pmml"


def times_of(
    folder: Path, n_rows: int, support: float, rounds: int
) -> tuple[str, dict[str, float]]:
    def run(*arguments: str) -> None:
        command = [sys.executable, *arguments]
        subprocess.run(command, cwd=folder, check=True, stdout=DEVNULL, stderr=DEVNULL)

    write_sales(folder / "sales.csv", n_rows)
    baskets = list(ruletide.read(folder / "sales.csv"))
    miner = ruletide.Miner(min_support=support)
    miner.add_many(baskets)
    miner.save(folder / "state")
    snapshot, older = miner.snapshot(), ruletide.mine(baskets[::2], min_support=support)
    (folder / "a.json").write_text(older.to_json())
    (folder / "b.json").write_text(snapshot.to_json())

    script = f"from ruletide import mine, read; mine(read('sales.csv'), min_support={support})"
    mine = ["mine", "sales.csv", "--min-support", str(support), "--format"]
    with serve(InMemoryRunner(miner), "127.0.0.1:0") as url:
        commands = {f"mine --format {each}": [*mine, each] for each in FORMATS} | {
            "diff": ["diff", "a.json", "b.json"],
            "recommend": ["recommend", "b.json", *snapshot.rules[0].antecedent],
            "snapshot URL": ["snapshot", url],
            "snapshot STATE_DIR": ["snapshot", "state"],
            "--help": ["--help"],
        }
        works = {"mining in a script": partial(run, "-c", script)} | {
            f"`{name}`": partial(run, "-m", "ruletide", *each) for name, each in commands.items()
        }
        return f"{n_rows:,} rows, {len(snapshot.rules):,} rules", race(works, rounds, seconds=9)


def main() -> None:
    with TemporaryDirectory() as small, TemporaryDirectory() as large:
        cases = times_of(Path(small), 20_000, 0.01, 3), times_of(Path(large), 2_000_000, 0.0002, 1)
    beside_the_first("Commands", dict(cases))


if __name__ == "__main__":
    main()

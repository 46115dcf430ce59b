"""Each way out of a snapshot, and saving, as multiples of the time to mine it."""

import urllib.request
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import ruletide
from benchmarks.timing import ms, race, row, table, times
from ruletide.dashboard import payload, saved_page
from ruletide.service.http import serve
from ruletide.service.http.memory import MemoryFeed
from ruletide.simulate import SPARSE, Cafe


def works(
    cafe: Cafe, n_baskets: int, support: float, stack: ExitStack
) -> tuple[int, dict[str, Callable[[], object]]]:
    folder = Path(stack.enter_context(TemporaryDirectory()))
    miner = ruletide.Miner(min_support=support, algorithm="fpgrowth")
    miner.add_many(cafe.baskets(n_baskets))
    miner.save(folder)
    snapshot = miner.snapshot()
    older = ruletide.mine(
        replace(cafe, baskets_per_day=999).baskets(n_baskets), min_support=support
    )
    text, cart = snapshot.to_json(), snapshot.rules[0].antecedent
    url = stack.enter_context(serve(MemoryFeed(miner), "127.0.0.1:0", None))
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    return len(snapshot.rules), {
        "mining the live tree": miner.snapshot,
        "every rule as a Python object": partial(list, snapshot.rules),
        "as a table": snapshot.__str__,
        "`to_json`": snapshot.to_json,
        "`from_json`": partial(ruletide.Snapshot.from_json, text),
        "`to_csv`": snapshot.to_csv,
        "`to_pandas`": snapshot.to_pandas,
        "`to_polars`": snapshot.to_polars,
        "`to_arrow`": snapshot.to_arrow,
        "`to_parquet`": partial(snapshot.to_parquet, folder / "rules.parquet"),
        "as a page": lambda: saved_page([payload(snapshot)]),
        "`diff`": partial(snapshot.diff, older),
        "`recommend`": partial(snapshot.recommend, cart),
        "`GET /snapshot`": lambda: opener.open(f"{url}/snapshot").read(),
        "`save`": partial(miner.save, folder),
        "`load`": partial(ruletide.Miner.load, folder),
    }


def main() -> None:
    n_rules, took = [], []
    for case in (Cafe(), 7000, 0.01), (SPARSE, 500_000, 0.0002):
        with ExitStack() as stack:
            size, each = works(*case, stack)
            n_rules.append(size)
            took.append(race(each, 5))
    small, large = (f"{n:,} rules, ms" for n in n_rules)
    table("From 7,000 baskets and from 500,000", ["work", small, "/ mining", large, "/ mining"])
    for name in took[0]:
        row(
            name,
            *(
                cell
                for t in took
                for cell in (ms(t[name]), times(t[name] / t["mining the live tree"]))
            ),
        )


if __name__ == "__main__":
    main()

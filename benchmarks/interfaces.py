"""Each way out of a snapshot, and saving, as multiples of the time to mine it."""

import urllib.request
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlencode

import ruletide
from benchmarks.timing import ms, race, row, table, times
from ruletide.service.http import serve
from ruletide.service.http.in_memory import InMemoryRunner
from ruletide.simulate import SPARSE, Cafe

Works = dict[str, Callable[[], object]]


def works(cafe: Cafe, n_baskets: int, support: float, stack: ExitStack) -> tuple[int, Works]:
    folder = Path(stack.enter_context(TemporaryDirectory()))
    window = ruletide.Landmark(every=n_baskets)
    miner = ruletide.Miner(min_support=support, algorithm="fpgrowth", window=window)
    url = stack.enter_context(serve(InMemoryRunner(miner), "127.0.0.1:0", None))
    miner.add_many(cafe.baskets(n_baskets))
    miner.save(folder)
    snapshot = miner.snapshot()
    older = ruletide.mine(
        replace(cafe, baskets_per_day=999).baskets(n_baskets), min_support=support
    )
    text, cart = snapshot.to_json(), snapshot.rules[0].antecedent
    return len(snapshot.rules), {
        "mining the live tree": miner.snapshot,
        "every rule as a Python object": partial(list, snapshot.rules),
        "as a table": snapshot.__str__,
        "`to_json`": snapshot.to_json,
        "`from_json`": partial(ruletide.Snapshot.from_json, text),
        "`to_csv`": snapshot.to_csv,
        "`to_pmml`": snapshot.to_pmml,
        "`to_pandas`": snapshot.to_pandas,
        "`to_polars`": snapshot.to_polars,
        "`to_arrow`": snapshot.to_arrow,
        "`to_parquet`": partial(snapshot.to_parquet, folder / "rules.parquet"),
        "`diff`": partial(snapshot.diff, older),
        "`recommend`": partial(snapshot.recommend, cart),
        "`save`": partial(miner.save, folder),
        "`load`": partial(ruletide.Miner.load, folder),
    } | routes(url, snapshot.rules[0])


def routes(url: str, rule: ruletide.Rule) -> Works:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def get(path: str, query: dict[str, object]) -> bytes:
        return opener.open(f"{url}{path}?{urlencode(query, doseq=True)}").read()

    queries = {"/trend": {"item": rule.antecedent, "consequent": rule.consequent}}
    paths = ["/snapshot", "/snapshots", "/snapshots/1", "/stats", "/metrics"]
    paths += ["/trend"]
    return {f"`GET {path}`": partial(get, path, queries.get(path, {})) for path in paths}


def beside_the_first(title: str, cases: dict[str, dict[str, float]]) -> None:
    """Two columns for each case: its times, and those as multiples of its first, which mines."""
    table(title, ["work", *(cell for case in cases for cell in (f"{case}, ms", "/ mining"))])
    names = list(next(iter(cases.values())))
    for name in names:
        pairs = ((ms(took[name]), times(took[name] / took[names[0]])) for took in cases.values())
        row(name, *(cell for pair in pairs for cell in pair))


def main() -> None:
    cases = {}
    for case in (Cafe(), 7000, 0.01), (SPARSE, 500_000, 0.0002):
        with ExitStack() as stack:
            n_rules, each = works(*case, stack)
            cases[f"{n_rules:,} rules"] = race(each, 5)
    beside_the_first("From 7,000 baskets and from 500,000", cases)


if __name__ == "__main__":
    main()

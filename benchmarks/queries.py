"""Closed and maximal sets, narrow questions, and recommendations."""

from functools import partial

import fim

import ruletide
from benchmarks.inputs import DATA, PUBLIC, Case, available
from benchmarks.peers import min_count
from benchmarks.timing import ms, race, row, table, times

DEEPER = [Case("mushroom.dat.gz", 0.05), Case("chess.dat.gz", 0.6), Case("connect.dat.gz", 0.6)]


def kinds() -> None:
    table(
        "Closed and maximal sets (how many times as long PyFIM takes)",
        ["input", "closed", "ms", "PyFIM", "maximal", "ms", "PyFIM"],
    )
    for case in available(PUBLIC + DEEPER):
        baskets, cells = case.baskets(), []
        for kind in "closed", "maximal":
            ours = partial(ruletide.mine, baskets, **case.query, itemsets=kind, rules=False)
            asked = {"target": kind[0], "supp": -min_count(baskets, case)}
            theirs = {f.__name__: partial(f, baskets, **asked) for f in (fim.eclat, fim.fpgrowth)}
            found = [itemset for itemset in ours().itemsets if itemset.support < 1]  # as PyFIM does
            assert {(s.items, s.count) for s in found} == {
                (tuple(sorted(s)), n) for s, n in theirs["eclat"]() if n < len(baskets)
            }
            took = race({"ours": ours, **theirs}, 5)
            seconds = took.pop("ours")
            cells += [len(found), ms(seconds), times(min(took.values()) / seconds)]
        row(case, *cells)


def targets() -> None:
    miner = ruletide.Miner(min_count=5, max_consequent=1, max_patterns=100_000_000)
    miner.add_many(Case("retail.dat.gz", 0).baskets())
    items = miner.snapshot(max_length=1).itemsets
    asked = {
        str(rank): partial(miner.snapshot, consequent=items[rank - 1].items)
        for rank in (1, 10, 100, 1000)
    }
    took = race({"all": miner.snapshot, **asked}, 3)
    title = f"One consequent on retail at count 5 (with none: {ms(took['all'])} ms)"
    table(title, ["item's rank", "rules", "ms", "times as fast"])
    for rank, query in asked.items():
        row(rank, len(query().rules), ms(took[rank]), times(took["all"] / took[rank]))


def recommendations() -> None:
    table("A recommendation, among rules that don't match the cart", ["rules", "µs"])
    for n_pairs in 500, 500_000:
        baskets = [["tea", "bun", "jam"], *([2 * n, 2 * n + 1] for n in range(n_pairs))]
        snapshot = ruletide.mine(baskets, min_count=1)
        snapshot.recommend([])  # builds the index
        took = race({"one": partial(snapshot.recommend, ["tea", "bun"])}, 501)
        row(len(snapshot.rules), f"{took['one'] * 1e6:.0f}")


if __name__ == "__main__":
    kinds()
    if DATA:
        targets()
    recommendations()

"""`Miner.recommend`: its hit rate beside plain EASE, and its time and memory in a large shop."""

import gc
import threading
import tracemalloc
from dataclasses import replace
from itertools import cycle
from time import perf_counter

import numpy as np
import scipy.linalg
import scipy.sparse

import ruletide
from benchmarks.inputs import DATA
from benchmarks.timing import ms, row, summary, table, timed, times
from ruletide.query.recommending.evaluation import Holdout
from ruletide.query.recommending.request import RecommendRequest
from ruletide.simulate import PATTERNS, Shop

K, HIDINGS, MAX_CARTS = 5, 3, 10_000
PENALTIES = 3, 10, 30, 100, 300, 1000, 3000, 10_000
#: The peer's matrix has at most this many of the commonest items. Only retail has more.
PEER_ITEMS = 4096
SHOPS = {
    "online_retail": ("online_retail.csv.gz", {"customer": "CustomerID", "time": "InvoiceDate"}),
    "fruithut": ("fruithut.txt.gz", {}),
    "groceries": ("groceries.csv", {}),
    "French bakery": ("french_bakery.csv.zip", {}),
}
LARGE = Shop(products=60_000, picks=10, regulars=0.5, prices=True, patterns=PATTERNS)


def plain_ease(holdout: Holdout) -> tuple[float, int]:
    """The best hit rate of Steck's EASE, and the penalty that gives it on these very carts."""
    items = holdout.bestsellers[:PEER_ITEMS]
    columns = {item: column for column, item in enumerate(items)}

    def matrix(baskets: list[list[ruletide.Item]]) -> scipy.sparse.csr_array:
        offsets, cells = ruletide.Rows.of(
            [[columns[x] for x in b if x in columns] for b in baskets]
        )
        return scipy.sparse.csr_array(
            (np.ones(len(cells), np.float32), cells, offsets), (len(baskets), len(items))
        )

    sales, carts = matrix(list(holdout.earlier)), matrix([cart.items for cart in holdout.carts])
    gram, hidden = (
        (sales.T @ sales).toarray(),
        np.array([columns.get(x, -1) for x in holdout.hidden]),
    )

    def hit_rate(penalty: int) -> float:
        inverse = scipy.linalg.inv(gram + penalty * np.eye(len(items), dtype=np.float32))
        weights = -inverse / np.diag(inverse)
        np.fill_diagonal(weights, 0)
        scores = carts @ weights
        scores[carts.nonzero()] = -np.inf
        return float((np.argpartition(scores, -K)[:, -K:] == hidden[:, None]).any(axis=1).mean())

    return max((hit_rate(penalty), penalty) for penalty in PENALTIES)


def compare(name: str, baskets: ruletide.Baskets) -> float:
    parts = [Holdout.of(baskets, ruletide.Query(), 1 / 6, MAX_CARTS, n) for n in range(HIDINGS)]
    carts = [cart for part in parts for cart in part.carts]
    holdout = parts[0]._replace(carts=carts, hidden=[x for part in parts for x in part.hidden])
    miner = ruletide.Miner()
    miner.add_many(holdout.earlier)

    def hit_rate(answers: list[list[ruletide.Recommendation]]) -> float:
        return holdout.score("", [[offer.item for offer in each] for each in answers]).hit_rate

    ours = hit_rate(miner.recommend_many([cart.items for cart in carts], K))
    gain = None
    if baskets.customers is not None:
        gain = hit_rate(miner.answer_carts(RecommendRequest(carts, K))) / ours
    bestsellers = holdout.score("", [holdout.bestsellers_for(cart, K) for cart in carts]).hit_rate
    peer, penalty = plain_ease(holdout)
    rates = f"{bestsellers:.1%}", f"{peer:.1%} ({penalty:,})", f"{ours:.1%}"
    row(name, *rates, times(ours / peer), times(gain))
    return ours / peer


def hit_rates() -> None:
    header = ["shop", "bestsellers", "EASE (penalty)", "ruletide", "over EASE", "with the customer"]
    table("Hit rate at 5", header)
    compare("simulated regulars", Shop(regulars=0.5).days(30))
    if DATA:
        groceries = ruletide.read(DATA / "groceries.csv")
        compare("groceries, first 1,200", groceries.take(np.arange(1200)))
        compare("retail", ruletide.read(DATA / "retail.dat.gz"))
        compare("T10I4D100K", ruletide.read(DATA / "T10I4D100K.dat.gz"))
        compare("Bakery", ruletide.read(DATA / "Bakery.csv"))
        shops = ((name, ruletide.read(DATA / file, **how)) for name, (file, how) in SHOPS.items())
        summary("The last four, over EASE", [compare(*shop) for shop in shops])


def speed() -> None:
    sales = replace(LARGE, baskets_per_day=320_000).days(1)
    window, later = map(sales.take, np.split(np.arange(len(sales)), [300_000]))
    events = list(replace(LARGE, baskets_per_day=5000).events(1))
    miner = ruletide.Miner(window=ruletide.Sliding(len(window)))
    miner.add_many(window)
    small = ruletide.Miner()
    small.add_many(later)
    small.recommend([])  # loads the kernels
    del small
    first_call, _ = timed(lambda: miner.recommend([]))
    n_products = len(np.unique(window.codes))
    title = f"A cart among {n_products:,} products and {len(window.codes):,} lines, in ms"
    table(title, ["cart", "median", "99th percentile", "longest"])

    def measure(name: str, took: list[float]) -> None:
        row(name, *(f"{1000 * each:.2f}" for each in np.percentile(took, [50, 99, 100])))

    def ask(event: ruletide.Event, is_known: bool = False, **options: object) -> float:
        customer = event.customer if is_known else None
        return timed(lambda: miner.recommend(event.items, K, customer, **options))[0]

    measure("alone", [ask(event) for event in events])
    measure("with its customer", [ask(event, True) for event in events if event.customer])
    measure("by amount", [ask(event, sort_by="amount") for event in events])
    measure("just after a sale", [miner.add(event.items) or ask(event) for event in events[:1000]])
    miner.add_many(later)
    refit = threading.Thread(target=lambda: miner.recommend([], refit=True))
    miner.recommend([])
    refit.start()
    took, carts = [], cycle(events)
    while refit.is_alive():
        took.append(ask(next(carts)))
    measure("during a fit", took)

    miner.add(events[0].items)
    refit = threading.Thread(target=lambda: miner.recommend([], refit=True))
    longest, started = 0.0, perf_counter()
    refit.start()
    while refit.is_alive():
        miner.window_status()  # waits as a sale would
        longest, started = max(longest, perf_counter() - started), perf_counter()
    print(
        f"\nThe first call: {ms(first_call)} ms. Intake's longest wait in a fit: {ms(longest)} ms."
    )

    miner = ruletide.Miner()
    miner.add_many(window)
    gc.collect()
    tracemalloc.start()
    miner.recommend([])
    gc.collect()
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    print(f"Memory: {kept / 1e6:.0f} MB is kept, and {peak / 1e6:.0f} MB is the peak of a fit.")


if __name__ == "__main__":
    hit_rates()
    speed()

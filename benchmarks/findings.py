"""Findings: their time beside PyFIM's rules, and how many hold in other baskets."""

import statistics
from functools import partial

import fim
import numpy as np
from scipy.stats import poisson

import ruletide
from benchmarks.inputs import DATA, Case, available
from benchmarks.peers import pyfim
from benchmarks.timing import ms, race, row, summary, table, times
from ruletide.query.without_rules import without_rules
from ruletide.simulate import PATTERNS, Shop

SOURCES = [
    "Bakery.csv",
    "groceries.csv",
    "french_bakery.csv.zip",
    "fruithut.txt.gz",
    "retail.dat.gz",
    "bms2.dat.gz",
    "T10I4D100K.dat.gz",
]
#: At 0.1%, PyFIM runs out of memory on online_retail.
CASES = [*(Case(source, 0.001) for source in SOURCES), Case("online_retail.csv.gz", 0.005)]
GROCER = Shop(baskets_per_day=300_000, products=100_000, picks=10, patterns=PATTERNS)
LISTS = {
    "findings": {"findings": 25},
    "rules by confidence": {"min_count": 5, "max_length": 2, "limit": 25},
    "rules by lift": {"min_count": 5, "max_length": 2, "limit": 25, "sort_by": "lift"},
}
HALVINGS = 5


def speed() -> None:
    table("Findings from cold", ["input", "findings", "ms", "PyFIM", "with the rules"])
    inputs = ((str(case), case, case.baskets()) for case in available(CASES))
    grocer = "100,000 products (300,000), 0.1%", Case("", 0.001), list(GROCER.days(1))
    leads = []
    for name, case, baskets in (*inputs, grocer):
        with_rules = partial(ruletide.mine, baskets, findings=True)
        alone = partial(with_rules, **without_rules({"findings": True}))
        findings = alone().findings
        assert findings == with_rules().findings
        theirs = {s.__name__: partial(pyfim, s, baskets, case) for s in (fim.eclat, fim.fpgrowth)}
        took = race({"alone": alone, "with rules": with_rules} | theirs)
        fastest = min(map(took.__getitem__, theirs))
        leads.append(fastest / took["alone"])
        ratios = times(leads[-1]), times(fastest / took["with rules"])
        row(name, len(findings), ms(took["alone"]), *ratios)
    summary("Over PyFIM", leads)


def halves(baskets: ruletide.Baskets, seed: int) -> list[ruletide.Baskets]:
    rows = ruletide.Rows(baskets.offsets, baskets.codes)
    order = np.random.default_rng(seed).permutation(rows.n)
    return [ruletide.Baskets(baskets.labels, *rows.take(half)) for half in np.array_split(order, 2)]


def n_holding(rules: list[ruletide.Rule | ruletide.Finding], baskets: ruletide.Baskets) -> int:
    """How many pairs are above the chance of their basket sizes at p < 0.001, by a Poisson test."""
    pairs = {(rule.antecedent, rule.consequent) for rule in rules}
    recounted = ruletide.mine(
        baskets,
        antecedent=[item for (item,), _ in pairs],
        consequent=[item for _, (item,) in pairs],
        min_count=1,
        min_confidence=0,
        max_length=2,
        metrics="adjusted_lift",
    )
    return sum(
        poisson.sf(rule.count - 1, rule.count / rule.metrics["adjusted_lift"]) < 0.001
        for rule in recounted.rules
        if (rule.antecedent, rule.consequent) in pairs
    )


def holding() -> None:
    table("The first 25, in the other half", ["input", "list", "hold", "at worst", "median count"])
    for source in ["online_retail.csv.gz", "fruithut.txt.gz"] if DATA else []:
        whole = ruletide.read(DATA / source)
        splits = [halves(whole, seed) for seed in range(HALVINGS)]
        for name, query in LISTS.items():
            held, counts = [], []
            for first, second in splits:
                snapshot = ruletide.mine(first, **query)
                best = list(snapshot.findings or snapshot.rules)[:25]
                held.append(int(n_holding(best, second)))
                counts += [each.count for each in best]
            mean, median = f"{statistics.mean(held):.1f}", int(statistics.median(counts))
            row(source.split(".")[0], name, mean, min(held), median)


if __name__ == "__main__":
    speed()
    holding()

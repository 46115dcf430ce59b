"""The other miners, from lists of strings to rules. Each is compared on the work that it does."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from itertools import chain
from typing import Any

import fim
import numpy as np
import pandas as pd
import rusket
from mlxtend import frequent_patterns, preprocessing

import ruletide
from benchmarks.inputs import Case, available
from benchmarks.timing import ms, row, summary, table, times
from ruletide.engine.kernels.threads import n_cores

Baskets = list[list[str]]
_METRICS = ["support", "confidence", "lift"]
#: Peers compare floats, and so lose rules that sit exactly on a threshold. This keeps those.
_MARGIN = 1e-11


@dataclass(frozen=True)
class Peer:
    name: str
    mine: Callable[[Baskets, Case], Any]
    max_consequent: int | None

    def check(self, result: Any, snapshot: ruletide.Snapshot) -> None:
        """The same number of rules at each count and confidence."""
        rules, n = snapshot.rules, snapshot.n_baskets
        ours = np.array([rules.column("count"), rules.column("confidence")])
        if self.max_consequent:
            theirs = np.array([rule[2:4] for rule in result]).reshape(-1, 2).T
        else:
            theirs = np.array([result["support"] * n, result["confidence"]], float)
        mine, yours = (
            Counter(zip(np.rint(count).tolist(), np.rint(count / share).tolist(), strict=True))
            for count, share in (ours, theirs)
        )
        if mine != yours:
            raise SystemExit(f"{self.name} has {yours.total()} rules, and ruletide {mine.total()}")


def min_count(baskets: Baskets, case: Case) -> int:
    return math.ceil(Fraction(str(case.support)) * len(baskets))


def pyfim(search: Callable[..., Any], baskets: Baskets, case: Case) -> Any:
    bar = 100 * (case.confidence - _MARGIN)
    count = min_count(baskets, case)
    return search(baskets, target="r", supp=-count, conf=bar, zmin=2, mode="o", report="acsl")


def _rusket(baskets: Baskets, case: Case) -> Any:
    """Through its array interface, which is much the quickest way in."""
    codes, labels = pd.factorize(np.fromiter(chain.from_iterable(baskets), object))
    owners = np.repeat(np.arange(len(baskets)), np.fromiter(map(len, baskets), np.int64))
    miner = rusket.FPMiner(len(labels), max_ram_mb=None).add_chunk(owners, codes.astype(np.int32))
    n = miner.n_transactions  # it has not seen the empty baskets
    found = miner.mine((min_count(baskets, case) - 0.5) / n, column_names=list(labels))
    rules = rusket.association_rules(
        found, n, min_threshold=case.confidence - _MARGIN, return_metrics=_METRICS
    )
    return rules.assign(support=rules["support"] * n / len(baskets))


def _mlxtend(baskets: Baskets, case: Case) -> Any:
    encoder = preprocessing.TransactionEncoder().fit(baskets)
    frame = pd.DataFrame(encoder.transform(baskets), columns=encoder.columns_)
    support = (min_count(baskets, case) - 0.5) / len(baskets)
    found = frequent_patterns.fpgrowth(frame, support, use_colnames=True)
    return frequent_patterns.association_rules(
        found, len(baskets), min_threshold=case.confidence - _MARGIN, return_metrics=_METRICS
    )


PYFIM = [Peer("PyFIM", partial(pyfim, search), 1) for search in (fim.eclat, fim.fpgrowth)]
RUSKET = Peer("rusket", _rusket, None)
MLXTEND = Peer("mlxtend", _mlxtend, None)


def lead_table(
    title: str,
    cases: list[Case],
    against: Callable[[list[Peer], Case], tuple[float, float, int]],
    with_mlxtend: bool = False,
) -> dict[Case, float]:
    """`against` gives our time, the peers' best and the rules. Returns our leads over PyFIM.

    On one core only PyFIM is run, since that is what it uses.
    """
    header = [
        "input",
        "rules",
        "ms",
        "PyFIM",
        "all rules",
        "ms",
        "rusket",
        *["mlxtend"] * with_mlxtend,
    ]
    table(f"{title} (how many times as long each peer takes; * is held out)", header)
    over_pyfim, leads = {}, {}
    for case in available(cases):
        cells, ratios = [], []
        for peers in PYFIM, [RUSKET]:
            if peers != PYFIM and (not case.all_rules or n_cores() == 1):
                cells += ["–"] * 3
                continue
            ours, theirs, n_rules = against(peers, case)
            cells += [f"{n_rules:,}", ms(ours), times(theirs / ours)]
            ratios.append(theirs / ours)
        if with_mlxtend and len(ratios) > 1 and len(case.baskets()) < 10_000 and n_rules < 100_000:
            ours, theirs, _ = against([MLXTEND], case)
            cells.append(times(theirs / ours))
        over_pyfim[case], leads[case] = ratios[0], min(ratios)
        row(case, *cells, *["–"] * (len(header) - 1 - len(cells)))
    summary("Over the fastest peer", leads.values())
    summary("Held out only", (lead for case, lead in leads.items() if case.held_out))
    return over_pyfim

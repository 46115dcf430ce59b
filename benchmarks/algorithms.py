"""Our Apriori beside PyFIM's, and `auto` beside our best."""

from functools import partial

import fim

import ruletide
from benchmarks import boundary, cold
from benchmarks.inputs import available
from benchmarks.peers import PYFIM, pyfim
from benchmarks.timing import ms, race, row, table, times


def main() -> None:
    names = ["apriori", "fpgrowth", "auto"]
    table("From cold, in ms", ["input", *names, "auto / best", "apriori / PyFIM's"])
    for case in available(cold.CASES[:10]):
        baskets = case.baskets()
        mine = partial(ruletide.mine, baskets, **case.query, max_consequent=1)
        works = {name: partial(mine, algorithm=name) for name in names}
        theirs = partial(pyfim, fim.apriori, baskets, case)
        PYFIM[0].check(theirs(), works["apriori"]())
        apriori, fpgrowth, auto, peer = race(works | {"PyFIM": theirs}, 5).values()
        ratios = auto / min(apriori, fpgrowth), apriori / peer
        row(case, *map(ms, (apriori, fpgrowth, auto)), *map(times, ratios))

    names = ["fpgrowth", "incremental", "auto"]
    table("A boundary under each algorithm, in ms", ["window", "slide", *names, "auto / best"])
    for case in available(boundary.CASES[:7]):
        for step in {(case.size or 0) // 100, 20_000 if case.source == "sparse" else 0} - {0}:
            *fixed, auto = (
                boundary.slide(case, step, algorithm=name, max_consequent=1)[0] for name in names
            )
            row(case, step, *map(ms, (*fixed, auto)), times(auto / min(fixed)))


if __name__ == "__main__":
    main()

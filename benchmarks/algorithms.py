"""Our Apriori beside PyFIM's, and `auto` beside our best."""

from functools import partial

import fim

import ruletide
from benchmarks import boundary
from benchmarks.inputs import PUBLIC, available
from benchmarks.peers import PYFIM, pyfim
from benchmarks.timing import ms, race, row, table, times


def main() -> None:
    table("Apriori, from cold", ["input", "ms", "PyFIM's, ms", "ours / theirs"])
    for case in available(PUBLIC):
        baskets = case.baskets()
        ours = partial(ruletide.mine, baskets, **case.query, max_consequent=1, algorithm="apriori")
        theirs = partial(pyfim, fim.apriori, baskets, case)
        PYFIM[0].check(theirs(), ours())
        took = race({"ours": ours, "theirs": theirs}, 5)
        row(case, ms(took["ours"]), ms(took["theirs"]), times(took["ours"] / took["theirs"]))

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

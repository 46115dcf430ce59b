"""From lists of strings to sorted rules, with nothing kept from before."""

from functools import partial

import ruletide
from benchmarks.inputs import PUBLIC, Case, available
from benchmarks.peers import Peer, lead_table
from benchmarks.timing import race, summary
from ruletide.engine.kernels.threads import n_cores

CASES = [
    *PUBLIC,
    Case("sparse", 0.01, size=1000),
    Case("sparse", 0.001, size=100_000),
    Case("dense", 0.3, 0.9, size=100_000),
    Case("sparse", 0.001, size=5_000_000),
    Case("groceries.csv", 0.001, held_out=True),
    Case("retail.dat.gz", 0.0002, held_out=True),
    Case("T10I4D100K.dat.gz", 0.005, held_out=True),
    Case("online_retail.dat.gz", 0.005, held_out=True),
    Case("mushroom.dat.gz", 0.2, 0.9, held_out=True, all_rules=False),
    Case("café", 0.001, size=1_000_000, held_out=True),
    Case("wide", 0.0005, size=300_000, held_out=True),
]


def against(peers: list[Peer], case: Case) -> tuple[float, float, int]:
    """Our time, the quickest of theirs, and the number of rules."""
    baskets = case.baskets()
    ours = partial(ruletide.mine, baskets, **case.query, max_consequent=peers[0].max_consequent)
    snapshot, results = ours(), {}

    def theirs(peer: Peer) -> None:
        results[peer] = peer.mine(baskets, case)

    took = race({"ours": ours} | {str(n): partial(theirs, peer) for n, peer in enumerate(peers)})
    for peer, result in results.items():
        peer.check(result, snapshot)
    return took.pop("ours"), min(took.values()), len(snapshot.rules)


def main() -> None:
    cases = [case for case in CASES if n_cores() > 1 or (case.size or 0) <= 1_000_000]
    leads = lead_table("From cold", cases, against, with_mlxtend=True)
    summary("Over PyFIM, on the .dat files", (leads[case] for case in available(PUBLIC)))


if __name__ == "__main__":
    main()

"""With NUMBA_DISABLE_JIT=1 the kernels run as Python, with the same results and no warning."""

import os
import random
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
from oracle import ALGORITHMS, assert_exact

import ruletide
from ruletide.engine.kernels import bits
from ruletide.engine.kernels.jit import kernel


@kernel
def apply_intrinsics(words, data, out):
    for at, word in enumerate(words):
        out[at, 0], out[at, 1] = bits.popcount(word), bits.read_word(data, at)
        out[at, 2], out[at, 3] = bits.lowest_bit(word), bits.highest_bit(word)
        out[at, 4], out[at, 5] = bits.hash_word(word), bits.hash_combine(word)
        out[at, 6] = word * word + (data[at] << 60)


def outputs():
    """Check mining and sliding against the oracle, and return what each run must agree on."""
    words = np.array([0, 1, -1, 2**63 - 1, -(2**63), 0x1234_5678_9ABC_DEF0, -12345, 1 << 40])
    results = np.empty((len(words), 7), np.int64)
    apply_intrinsics(words, words.view(np.uint8), results)
    lines = [str(results.tolist())]

    rng = random.Random(0)
    items = [*range(-1, 4), 2**40, "tea", "café", "a label of several machine words"]
    baskets = [rng.sample(items, rng.randrange(6)) for _ in range(150)]
    for kind in "all", "closed", "maximal", "generators":
        query = {"min_count": 4, "itemsets": kind}
        assert_exact(snapshot := ruletide.mine(baskets, **query), baskets, **query)
        lines += snapshot.to_json(), snapshot.to_csv()
        assert ruletide.Snapshot.from_json(snapshot.to_json()) == snapshot

    sets = [[*"abc"]] * 25 + [[*"ab"], [*"ac"], [*"bc"]] * 4 + baskets[:90]
    query = {"itemsets": "self-sufficient", "min_count": 4}
    assert_exact(snapshot := ruletide.mine(sets, **query), sets, **query)
    lines.append(snapshot.to_csv())

    # More than 64 baskets, so that bitmaps use their sign bit and a second word.
    for algorithm in ALGORITHMS:
        window, snapshots = ruletide.Sliding(100, every=10), []
        miner = ruletide.Miner(window=window, min_count=4, algorithm=algorithm)
        miner.subscribe(snapshots.append)
        miner.add_many(baskets)
        for start, snapshot in zip(range(0, 51, 10), snapshots, strict=True):
            assert_exact(snapshot, baskets[start : start + 100], min_count=4)
        lines.append(snapshots[-1].to_csv())

    sales = [ruletide.Event(["tea", "jam"], amounts=[at, 0.5], customer=at % 7) for at in range(70)]
    [rule, _] = ruletide.mine(sales, metrics=["amount", "customers"]).rules
    assert rule.metrics == {"amount": sum(range(70)) + 35, "customers": 7}

    miner, snapshots = ruletide.Miner(window=ruletide.Tumbling("1m"), min_count=4), []
    miner.subscribe(snapshots.append)
    for second, basket in enumerate(baskets):
        miner.add(basket, id=f"receipt {second}", time=1_800_000_000 + second)
    for start, snapshot in zip((0, 60), snapshots, strict=True):
        assert_exact(snapshot, baskets[start : start + 60], min_count=4)
    return "\n".join(lines)


def test_python_and_compiled_kernels_agree():
    tests = Path(__file__).parents[1]
    environment = {"NUMBA_DISABLE_JIT": "1", "PYTHONPATH": str(tests), "PYTHONUTF8": "1"}
    command = [sys.executable, "-W", "error", __file__]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True)
    assert (done.returncode, done.stderr.decode()) == (0, "")
    assert done.stdout.decode().splitlines() == outputs().splitlines()


if __name__ == "__main__":
    assert numba.config.DISABLE_JIT
    sys.stdout.write(outputs())

"""A cluster's shards save their baskets' amounts and customers, from a state of format 1 too."""

import shutil
from pathlib import Path

import pytest
from internals import quorum_of
from service_kit import MARCH, sale, stored_json
from stream_kit import TOPICS, LocalRunner

from ruletide import Fields, Sliding, Snapshot

STAMP = (MARCH + 10**7) * 10**6


def at(minute, **values):
    return STAMP, sale(minute, "a", "b", time=MARCH + 60 * minute, **values)


@pytest.mark.slow
def test_format_1_takes_values_and_is_saved_again(tmp_path):
    """The two shards had read a sale every 7 minutes up to minute 150, two in three of a and b."""
    shutil.copytree(Path(__file__).parents[1] / "cluster/format-1", tmp_path / "state")
    TOPICS["sales"] = parts = [[(STAMP, b"gone")] * 11 for _ in range(2)]

    def run():
        runner = LocalRunner(
            "memory://sales",
            state=tmp_path / "state",
            until_idle=True,
            fields=Fields(amount="amounts", customer="customer"),
            window=Sliding("2h", "1h", grace=0),
            min_count=1,
            metrics=["amount", "customers"],
        )
        with quorum_of(1):
            runner.run()
        return runner

    parts[0].append(at(160, amounts=[1.25, 2], customer="ann"))
    parts[1].append(at(161, amounts=[10, 20], customer="ann"))
    run()
    parts[0].append(at(181))
    rule = Snapshot.from_json(stored_json(run(), 3)).rules[0]
    n_old = sum(minute % 3 < 2 for minute in range(63, 150, 7))
    assert (rule.count, rule.metrics) == (n_old + 2, {"amount": 33.25, "customers": n_old + 1})

"""A streaming cluster's trend is that of one process."""

import random
from datetime import UTC, datetime

import pytest
from service_kit import MARCH, running, sale, wait_for
from stream_kit import TOPICS, LocalRunner
from trend_oracle import assert_counts

from ruletide import Event, Miner, Sliding
from ruletide.model.tuning import tuning

MUCH_LATER = (MARCH + 10**7) * 10**6
WINDOW = Sliding("3h", "1h", grace=0)


@pytest.fixture(autouse=True)
def _quick(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tuning, "cluster_idle_wait_s", 0)
    monkeypatch.setattr(tuning, "clock_quorum", 1)


def test_the_shards_counts_add_up_in_any_spelling():
    choose = random.Random(1)
    sales = [(MARCH + 420 * n, choose.sample(["tea", "jam", "bun", "7"], 2)) for n in range(40)]
    other = {"tea": "TEA", "7": 7}
    TOPICS["sales"] = [[], []]
    for n, (time, items) in enumerate(sales):
        spelt = [other.get(item, item) for item in items] if n % 2 else items
        TOPICS["sales"][n % 2].append((MUCH_LATER, sale(f"r{n}", *spelt, time=time)))
    alone = Miner(window=WINDOW)
    alone.add_many([Event(items, time=time) for time, items in sales])

    with running(LocalRunner("memory://sales", state="state", window=WINDOW)) as runner:
        wait_for(lambda: runner.status().events.applied == 40 and not runner.status().problems)
        for step, options in (None, {}), ("25m", {"consequent": "7"}), ("1d", {"given": "jam"}):
            assert runner.miner.trend("tea", step, **options) == alone.trend("tea", step, **options)
        trend = runner.miner.trend(7, "10m", consequent="Tea")
        receipts = runner.miner.baskets(["Tea", 7])
        assert runner.miner.trend("scone").notes == ("No basket holds 'scone'.",)
    held = [(datetime.fromtimestamp(time, UTC), items) for time, items in sales]
    start = alone.snapshot().start
    assert_counts(trend, [each for each in held if each[0] >= start], ["7"], ["tea"])
    ids = [
        f"r{n}" for n, (at, items) in enumerate(held) if at >= start and {*items} == {"7", "tea"}
    ]
    assert [each.id for each in receipts] == ids != []
    assert len({each.items for each in receipts}) == 1

"""Shards that spell a label differently give one item, whose spelling then stays."""

import json

import pytest
from cluster_kit import ListShard, LocalActorPool
from service_kit import MARCH, running, sale, wait_for
from stream_kit import TOPICS, LocalRunner
from typer.testing import CliRunner

from ruletide import Fields, Sliding
from ruletide.cli.app import app
from ruletide.cluster.mining.sharded_view import ShardSession
from ruletide.cluster.mining.spellings import Spellings
from ruletide.model.arrays import Rows
from ruletide.model.tuning import tuning

MUCH_LATER = (MARCH + 10**7) * 10**6
RENAMED = {"appeared", "vanished"}
HOURLY = {"window": Sliding("2h", "1h", grace=0), "min_count": 1, "changes": True, "fdr": 1}


@pytest.fixture(autouse=True)
def _quick(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tuning, "cluster_idle_wait_s", 0)
    monkeypatch.setattr(tuning, "clock_quorum", 1)


def sales(minutes, *items):
    return [(MUCH_LATER, sale(f"r{at}", *items, time=MARCH + 60 * at)) for at in minutes]


def new_runner(**options):
    return LocalRunner("memory://sales", state="state", **HOURLY, **options)


def boundaries(**options):
    runner, snapshots = new_runner(until_idle=True, **options), []
    runner.subscribe(snapshots.append)
    runner.run()
    return snapshots


def counts(snapshot):
    return {each.items: each.count for each in snapshot.itemsets}


def saved_snapshot():
    words = ["snapshot", "state", "--format", "json"]
    return json.loads(CliRunner().invoke(app, words, catch_exceptions=False).stdout)


def saved_counts():
    return {tuple(each["items"]): each["count"] for each in saved_snapshot()["itemsets"]}


def test_the_first_boundarys_commonest_spelling_outlasts_a_restart_and_its_own_baskets():
    TOPICS["sales"] = [sales([0, 1], "Tea", 1), sales([2, 61, 62, 63], "tea ", "1")]
    [first] = boundaries()
    assert counts(first) == {(1,): 3, ("Tea",): 3, (1, "Tea"): 3}
    assert saved_counts()[1, "Tea"] == 6

    TOPICS["sales"][1] += sales([121, 181], "tea ", "1")
    second, third = boundaries()
    assert (counts(second)[1, "Tea"], counts(third)[1, "Tea"]) == (6, 4)
    assert not {change.kind for change in [*second.changes, *third.changes]} & RENAMED


def test_a_count_takes_any_spelling():
    TOPICS["sales"] = [sales([0, 1], "Tea", 1), sales([2], "tea", "1")]
    with running(new_runner()) as runner:
        wait_for(lambda: runner.status().events.applied == 3 and not runner.status().problems)
        assert runner.miner.count(["tea", 1]) == runner.miner.count(["Tea", "1"]) == 3
        assert runner.miner.snapshot(given=["tea"]).n_baskets == 3


def test_exact_labels_stay_apart():
    TOPICS["sales"] = [sales([0, 1], "Tea"), sales([2, 61], "tea")]
    [first] = boundaries(fields=Fields(exact_labels=True))
    assert counts(first) == {("Tea",): 2, ("tea",): 1}
    assert saved_counts() == {("Tea",): 2, ("tea",): 2}


def test_a_basket_with_two_spellings_counts_once():
    shares = [["Tea", "tea"], ["tea"]], [["TEA"]]
    pool = LocalActorPool(ListShard, lambda shard: (shares[shard],), len(shares))
    pool.respawn()
    with ShardSession(pool) as session:
        summaries = pool.call("open")
        view = session.view(summaries, Spellings().carried_to(summaries))
        assert view.labels(view.header().items) == ["tea"]
        assert view.count_many(Rows.of([view.ids(["tea"]).tolist()])).tolist() == [3]
    assert not any(pool.call("n_open_views"))


def test_money_and_customers_add_up_over_shards_and_spellings():
    def paid(minute, tea, customer):
        more = {"time": MARCH + 60 * minute, "amounts": [1.1, 2], "customer": customer}
        return MUCH_LATER, sale(f"r{minute}", tea, "bun", **more)

    first = [paid(0, "Tea", "ann"), paid(1, "Tea", None), paid(2, "Tea", "bo")]
    TOPICS["sales"] = [first, [paid(3, "tea", "ann"), paid(4, "tea", None), paid(61, "tea", "cy")]]
    [snapshot] = boundaries(metrics=["amount", "customers"])
    assert [rule.metrics for rule in snapshot.rules] == [{"amount": 15.5, "customers": 4}] * 2
    saved = saved_snapshot()["rules"]
    assert [(rule["amount"], rule["customers"]) for rule in saved] == [(18.6, 5)] * 2

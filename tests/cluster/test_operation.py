"""A cluster's default state, health and reloads are those of one process."""

import shutil
from pathlib import Path

import pytest
from operation_kit import Shelf
from service_kit import MARCH, running, sale, wait_for
from sink_kit import raises_with_flags
from stream_kit import TOPICS, LocalRunner, Plugin

from ruletide import OptionError, Runner, Tumbling
from ruletide.model.tuning import tuning

HOURLY = {"window": Tumbling("1h", grace=0), "fdr": 1}
MUCH_LATER = (MARCH + 10**7) * 10**6


@pytest.fixture(autouse=True)
def _quick(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tuning, "cluster_idle_wait_s", 0.005)
    TOPICS["one"], TOPICS["two"] = [[], []], [[], []]


def publish(topic, messages):
    for at, message in enumerate(messages):
        TOPICS[topic][at % 2].append((MUCH_LATER, message))


def hour(n, items="ab"):
    return [sale(f"{n} {s}", *items, time=MARCH + 3600 * n + 30 * s) for s in range(100)]


def drained(topic, *sinks, **options):
    runner = LocalRunner(f"memory://{topic}/{topic}", sinks, until_idle=True, **HOURLY | options)
    runner.run()
    return runner


def test_two_sources_have_a_default_folder_each():
    publish("one", hour(0))
    publish("two", hour(0)[:40])
    assert [drained(topic).miner.stats.applied for topic in ("one", "two") * 2] == [100, 40] * 2
    assert len([*Path().glob("ruletide-state*/shard-1")]) == 2


def test_fresh_state_does_not_renumber_a_sink():
    publish("one", hour(0) + hour(1))
    drained("one", "out.jsonl")
    shutil.rmtree("ruletide-state")
    for _ in range(2):
        with raises_with_flags(OptionError, match="--renumber"):
            drained("one", "out.jsonl")
    assert drained("one", "out.jsonl", renumber=True).miner.stats.boundaries == 1


def test_health_follows_the_recent_messages_of_all_the_shards():
    publish("one", hour(0) + [b"?"] * 400)
    assert drained("one").status().problems[-1].endswith("rejected as malformed")
    assert "rejected" not in str(drained("one").status().problems)


def test_a_failed_boundary_is_a_problem_after_a_restart():
    publish("one", hour(0, "abcdefgh") + hour(1))
    for _ in range(2):
        problems = drained("one", min_count=2, max_patterns=20).status().problems
        assert problems[-1].startswith("snapshot 1 has no rules")


def test_reloads_give_what_they_give_in_one_process():
    def got(make):
        TOPICS["one"], shelf = [[], []], Shelf()
        reloads = [{"min_count": 7}, {"changes": True}, {}, {"exclude": ["c"]}, {"changes": False}]
        with running(make("memory://one", shelf, **HOURLY)) as runner:
            for n, arguments in enumerate([*reloads, {}]):
                publish("one", hour(n, "abcdefgh"[n:][:3]))
                wait_for(lambda n=n: runner.status().events.applied == 100 * (n + 1))
                wait_for(lambda n=n: len(shelf.got) == n)
                runner.reload(**arguments).result(60)
        return shelf.got

    alone = got(
        lambda *given, **options: Runner(*given, plugins=[Plugin()], state=False, **options)
    )
    assert got(LocalRunner) == alone
    assert [bool(each.get("changes")) for each in alone] == [False, False, True, False, False]

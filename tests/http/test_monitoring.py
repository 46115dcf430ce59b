import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from itertools import islice

import pytest
from msgspec.structs import replace
from prometheus_client.parser import text_string_to_metric_families

import ruletide
from ruletide import Event, Miner, Tumbling


class Tolerant:
    @ruletide.hookimpl
    def ruletide_rejected(self):
        pass


def test_stats_and_metrics(start):
    sales = [Event(["a"], "1"), Event(["a"], "1"), Event(["b"], "1"), ["a"], ["b"], ["c"]]
    client = start(Miner(window=Tumbling(3), plugins=[Tolerant()]), sales)
    assert client.get("/stats").json["events"]["rejected_by_reason"] == {"conflict": 1}
    families = text_string_to_metric_families(client.get("/metrics").text)
    figures = {(s.name, *s.labels.values()): s.value for each in families for s in each.samples}
    assert figures["ruletide_events_applied_total",] == 4
    assert figures["ruletide_events_duplicate_total",] == 1
    assert figures["ruletide_events_rejected_total", "conflict"] == 1
    assert figures["ruletide_events_rejected_total", "late"] == 0
    assert figures["ruletide_window_baskets",] == 1
    assert figures["ruletide_mining_seconds",] > 0
    assert ("ruletide_lag_messages",) not in figures  # unknown is not zero


def test_each_start_has_its_own_run_and_the_same_snapshots(start):
    first, second = (start(Miner(window=Tumbling(5)), [["a", "b"]] * 5) for _ in range(2))
    runs = [client.get("/stats").json["run"] for client in (first, second)]
    assert runs[0] != runs[1]
    paths = "/stats", "/snapshot", "/snapshots", "/snapshots/1", "/snapshots/9", "/news", "/healthz"
    for client, run in zip((first, second), runs, strict=True):
        assert {client.get(path).headers["Ruletide-Run"] for path in paths} == {run}
    assert first.get("/snapshots/1").text == second.get("/snapshots/1").text


def test_a_problem_fails_the_health_check(start, monkeypatch):
    client = start(Miner())
    assert client.get("/healthz").status == 200
    ill = replace(client.runner.status(), problems=("the broker is down",), lag_messages=12)
    monkeypatch.setattr(client.runner, "status", lambda: ill)
    answer = client.get("/healthz")
    assert (answer.status, answer.json["problems"]) == (503, ["the broker is down"])
    assert "ruletide_lag_messages 12.0" in client.get("/metrics").text


def test_an_internal_error_is_logged_and_not_shown(start, monkeypatch, caplog):
    client = start(Miner())
    monkeypatch.setattr(client.runner, "history", lambda: {}["a private detail"])
    answer = client.get("/snapshots")
    assert answer.status == 500
    assert "private" not in answer.text
    assert "a private detail" in caplog.text


def test_slow_queries_are_bounded_and_hold_nothing_else_up(start):
    running, release = [], threading.Event()

    @ruletide.metric
    def slow(r: ruletide.RuleCounts):
        """Waits to be let go."""
        running.append(1)
        release.wait(60)
        return r.count

    class Plugin:
        @ruletide.hookimpl
        def ruletide_metrics(self):
            return [slow]

    miner = Miner(window=Tumbling(3), min_count=1, plugins=[Plugin()])
    client = start(miner, [["a", "b"]] * 4)
    with ThreadPoolExecutor(13) as pool:
        try:
            asked = [pool.submit(client.get, "/snapshot?metric=slow") for _ in range(13)]
            refused = [future.result() for future in islice(as_completed(asked), 3)]
            assert {(each.status, each.headers["Retry-After"]) for each in refused} == {(503, "1")}
            miner.add(["a", "b"])
            for path in "/healthz", "/stats", "/metrics", "/snapshots/1", "/recommend?item=a":
                assert client.get(path).status == 200
            assert len(running) <= 2
        finally:
            release.set()
    assert sorted(future.result().status for future in asked) == [200] * 10 + [503] * 3
    assert client.get("/snapshot").status == 200


def test_doubtful_untimed_and_waiting_sales_are_in_the_metrics(start, monkeypatch):
    client = start(Miner())
    status = client.runner.status()
    status = replace(
        status, in_doubt=3, waiting_baskets=4, events=replace(status.events, untimed=5)
    )
    status = replace(status, left_out={"no item": 6})
    monkeypatch.setattr(client.runner, "status", lambda: status)
    assert set(client.get("/metrics").text.splitlines()) >= {
        'ruletide_lines_left_out_total{reason="no item"} 6.0',
        "ruletide_events_in_doubt_total 3.0",
        "ruletide_waiting_baskets 4.0",
        "ruletide_events_untimed_total 5.0",
    }


@pytest.mark.parametrize(
    ("change", "statuses"),
    [({}, [200, 200]), ({"paused": True}, [503, 200]), ({"alive": False}, [503, 503])],
)
def test_the_probes_answer_get_and_head(start, monkeypatch, change, statuses):
    client = start(Miner())
    status = replace(client.runner.status(), **change)
    monkeypatch.setattr(client.runner, "status", lambda: status)
    for method in "GET", "HEAD":
        assert [client.get(path, method).status for path in ("/healthz", "/livez")] == statuses
    assert f"ruletide_healthy {float(not change)}" in client.get("/metrics").text

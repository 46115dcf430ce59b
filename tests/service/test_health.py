"""What `/healthz` and `/livez` say of a real runner."""

import json
import queue
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from operation_kit import Shelf, ask
from service_kit import (
    MARCH,
    client_library,
    free_port,
    running,
    sale,
    sales,
    stored_json,
    wait_for,
)
from stream_kit import LocalRunner, Plugin

import ruletide
from ruletide import Fields, Runner, Tumbling
from ruletide.builtin.algorithms.apriori import Apriori
from ruletide.model.tuning import tuning
from ruletide.service.http import serve
from ruletide.service.status import RecentMessages
from ruletide.windows.processor import Stats

pytestmark = pytest.mark.usefixtures("here")
WELL = 200, {"healthy": True, "problems": []}


class Watched:
    """A runner on a queue, with its HTTP API."""

    def __init__(self, stack, *arguments, **options):
        self.inbox = queue.Queue()
        self.runner = Runner(self.inbox, *arguments, **options)
        self.url = stack.enter_context(serve(self.runner, "0"))
        stack.enter_context(running(self.runner))

    def send(self, messages):
        def n_handled():
            events = self.runner.status().events
            return events.applied + events.duplicates + events.rejected

        total = n_handled() + len(messages)
        for message in messages:
            self.inbox.put(message)
        wait_for(lambda: n_handled() == total)

    def problems(self):
        return wait_for(lambda: ask(self.url, "/healthz")[1]["problems"])

    def recovers(self):
        return wait_for(lambda: ask(self.url, "/healthz") == WELL)


def lag_of(runner):
    status = runner.status()
    return status.lag_messages, status.lag_seconds


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


def test_a_renamed_field_fails_health_until_it_is_mended(stack):
    watched = Watched(stack, window=Tumbling(10_000))
    watched.send(sales(200))
    watched.send([b'{"lines": ["tea"]}'] * 5000)
    assert watched.problems() == ["most recent messages are rejected as malformed"]
    assert [ask(watched.url, path)[0] for path in ("/healthz", "/livez")] == [503, 200]
    watched.send(sales(60, 200))
    watched.recovers()


def test_a_renamed_time_fails_health_until_it_is_mended(stack):
    watched = Watched(stack, window=Tumbling("1d"))
    watched.send([sale(n, time=MARCH + n) for n in range(200)])
    watched.send([sale(n, at=MARCH + n) for n in range(200, 400)])
    assert watched.problems() == ["most recent messages have no time, though earlier sales had one"]
    watched.send([sale(n, time=MARCH + n) for n in range(400, 460)])
    watched.recovers()


def test_a_restart_with_a_mended_mapping_is_healthy():
    Runner([*sales(5), *[b'{"lines": ["tea"]}'] * 500], state="kept").run()
    again = Runner([b'{"lines": ["tea"]}'], state="kept", fields=Fields(item="lines"))
    again.run()
    assert (again.status().events.rejected, again.status().problems) == (500, ())


@given(st.lists(st.tuples(st.sampled_from(["good", "late", "untimed"]), st.integers(1, 130))))
def test_health_is_that_of_the_last_hundred_messages(batches):
    recent, messages = RecentMessages({}), []
    for kind, n in batches:
        messages += [kind] * n
        late, last = messages.count("late"), messages[-100:]
        applied, untimed = len(messages) - late, messages.count("untimed")
        recent.observe(Stats(applied, 0, late, late, {"late": late} if late else {}, 0, untimed))
        n_bad = len(last) - last.count("good")
        assert bool(recent.problem) == (n_bad >= 10 and n_bad > len(last) / 2)


def test_a_few_bad_messages_in_a_quiet_stream_are_no_problem():
    runner = Runner([b"?", b"?", sale(0), b"?"])
    runner.run()
    assert (runner.status().events.rejected, runner.status().problems) == (3, ())


@pytest.mark.parametrize("history", [0, 100])
def test_a_failed_boundary_fails_health_until_the_next_even_after_a_restart(stack, history):
    options = {"window": Tumbling(4), "min_count": 2, "max_patterns": 20, "history": history}
    options |= {"state": "kept", "by": "store"}
    large, small = ["store=1", *"abcdefgh"], ["store=2", "a", "b"]
    Runner([large, large, small, small], **options).run()
    watched = Watched(stack, **options)
    [problem] = watched.problems()
    assert problem.startswith("snapshot 1 has no rules: ")
    assert problem.endswith("(in the group '1')")
    watched.send([small] * 4)
    watched.recovers()


def test_a_pause_fails_health_and_not_liveness(stack, monkeypatch):
    monkeypatch.setattr(tuning, "stuck_after_s", 1)
    shelf = Shelf()
    shelf.may_finish.clear()
    watched = Watched(stack, shelf, window=Tumbling(10), max_unsent=1)
    watched.send(sales(10))
    assert watched.problems()[0].startswith("intake is paused")
    assert lag_of(watched.runner) == (None, None)
    time.sleep(1.2)
    assert ask(watched.url, "/livez") == (200, {"alive": True})
    shelf.may_finish.set()
    watched.recovers()


def test_a_dead_broker_fails_health_and_not_liveness(stack, monkeypatch):
    client_library("redis", "redis")
    monkeypatch.setattr(tuning, "stuck_after_s", 1)
    nowhere = f"redis://127.0.0.1:{free_port()}/0?stream="
    runner = Runner(f"{nowhere}sales", window=Tumbling(10))
    url = stack.enter_context(serve(runner, "0"))
    stack.enter_context(running(runner))
    time.sleep(1.2)
    assert [ask(url, path)[0] for path in ("/healthz", "/livez")] == [503, 200]


class Fickle(ruletide.PartedSource):
    """Two empty parts. `faults` has "down" while the second can't be reached, or "partly"."""

    name, faults = "fickle", set()

    def list_parts(self):
        return [0, 1]

    def open(self, position):
        self.parts = {name: ruletide.Part(0) for name in self.choose(self.list_parts())}

    def fetch(self, limit, timeout):
        time.sleep(0.001)
        faults = self.faults if 1 in self.parts else ()
        self.problem = "a part has no leader" if "partly" in faults else None
        if "down" in faults:
            raise ConnectionError("refused")


@pytest.mark.parametrize("fault", ["down", "partly"])
@pytest.mark.parametrize("make", [Runner, LocalRunner])
def test_the_lag_is_unknown_while_any_of_the_source_is(make, fault, monkeypatch):
    monkeypatch.setattr(Plugin, "ruletide_sources", ruletide.hookimpl(lambda self: [Fickle]))
    monkeypatch.setattr(Fickle, "faults", faults := set())
    plugins = {"plugins": [Plugin()]} if make is Runner else {}
    with running(make("fickle://", window=Tumbling("1d"), state="kept", **plugins)) as runner:
        wait_for(lambda: lag_of(runner) == (0, 0))
        faults.add(fault)
        wait_for(lambda: runner.status().problems)
        assert lag_of(runner) == (None, None)
        faults.clear()
        wait_for(lambda: lag_of(runner) == (0, 0) and not runner.status().problems)
    if make is LocalRunner:  # its shards are gone
        assert lag_of(runner) == (None, None)


@pytest.mark.parametrize("remove", [Path.unlink, lambda path: path.rename("elsewhere")])
def test_a_followed_file_that_is_gone_fails_health_until_it_is_replaced(stack, monkeypatch, remove):
    monkeypatch.setattr(tuning, "missing_file_grace_s", 0.05)
    (path := Path("sales.jsonl").absolute()).write_bytes(sale(0) + b"\n")
    runner = Runner(path, follow=True)
    url = stack.enter_context(serve(runner, "0"))
    stack.enter_context(running(runner))
    wait_for(lambda: runner.status().lag_seconds == 0)
    remove(path)
    problems = wait_for(lambda: ask(url, "/healthz")[1]["problems"])
    assert problems == [f"{path} was moved or deleted, and no file has replaced it"]
    stats = ask(url, "/stats")[1]
    assert (stats["problems"], stats["lag_seconds"]) == (problems, None)
    path.write_bytes(sale(1) + b"\n")
    wait_for(lambda: runner.status().window_baskets == 2 and ask(url, "/healthz") == WELL)


def test_liveness_tells_a_long_boundary_from_a_stuck_one(stack, monkeypatch):
    entered, may_stall, may_finish = (threading.Event() for _ in range(3))

    class Slow:
        name = "slow"

        def mine(self, view, task):
            entered.set()
            while not may_stall.wait(0.01):
                task.progress(0.5)
            may_finish.wait(60)
            return Apriori().mine(view, task)

        @ruletide.hookimpl
        def ruletide_algorithms(self):
            return [self]

    monkeypatch.setattr(tuning, "stuck_after_s", 1)
    watched = Watched(stack, window=Tumbling(5), plugins=[Slow()], algorithm="slow")
    stack.callback(may_finish.set)
    stack.callback(may_stall.set)
    for message in sales(5):
        watched.inbox.put(message)
    assert entered.wait(60)
    time.sleep(1.2)
    assert ask(watched.url, "/livez")[0] == 200
    may_stall.set()
    wait_for(lambda: ask(watched.url, "/livez") == (503, {"alive": False}))
    assert "stuck" in watched.problems()[0]
    may_finish.set()
    watched.recovers()
    assert json.loads(wait_for(lambda: stored_json(watched.runner, 1)))["error"] is None


def test_a_loop_that_has_died_is_not_alive():
    class Fatal(BaseException):
        pass

    def die(snapshot):
        raise Fatal

    runner = Runner(sales(5), window=Tumbling(5))
    runner.subscribe(die)
    with serve(runner, "0") as url:
        assert ask(url, "/livez")[0] == 200
        with pytest.raises(Fatal):
            runner.run()
        assert ask(url, "/livez")[0] == 503

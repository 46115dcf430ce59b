import itertools
import json
import queue
import shutil
import sqlite3
import threading
import time
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from service_kit import MARCH, lines_of, running, sale, sales, stored_json, untidy_day, wait_for

import ruletide
from ruletide import Batch, Event, Fields, Miner, Runner, Sink, Sliding, Source, Tumbling
from ruletide.hooks.address import Address
from ruletide.model.tuning import tuning
from ruletide.service.state_folder import read_rejections
from ruletide.state.database import StateDatabase

pytestmark = pytest.mark.usefixtures("here")


class Crash(BaseException):
    pass


class Log(Source):
    """A broker in a list."""

    name, is_broker = "log", True

    def __init__(self, messages, stamps=None):
        super().__init__(Address(""))
        self.messages, self.stamps, self.n_acknowledged, self.is_down = messages, stamps, 0, False

    def open(self, position):
        self.at = position or 0

    def read(self, limit, timeout):
        if self.is_down:
            raise ConnectionError("unplugged")
        some = slice(self.at, min(self.at + limit, len(self.messages)))
        if some.start == some.stop:
            time.sleep(0.01)
            return Batch(drained=True)
        self.at = some.stop
        return Batch(self.messages[some], self.at, self.stamps and self.stamps[some])

    def acknowledge(self):
        self.n_acknowledged = self.at


class Shelf(Sink):
    name = "shelf"

    def __init__(self, label="shelf", is_down=False):
        super().__init__(Address(""))
        self.label, self.is_down, self.got = label, is_down, []

    def send(self, delivery):
        if self.is_down:
            raise ConnectionError("full")
        self.got.append(json.loads(delivery.body))

    def column(self, name):
        return [each[name] for each in self.got]


def drain(source, **options):
    shelf = Shelf()
    runner = Runner(source, shelf, until_idle=True, **{"window": Tumbling(10)} | options)
    runner.run()
    return runner, shelf


def rejections(folder="ruletide-state"):
    with StateDatabase(folder, write=False) as state, state.transaction() as connection:
        return dict(read_rejections(connection))


class Lenient:
    @ruletide.hookimpl
    def ruletide_rejected(self):
        pass


@pytest.mark.parametrize("window", [Sliding(300, 100), Sliding("5m", "1m")], ids=repr)
def test_a_stream_stopped_and_resumed_gives_what_a_miner_does(window):
    messages, expected = untidy_day(3000), []
    options = {"window": window, "min_count": 3, "changes": True}
    miner = Miner(plugins=[Lenient()], **options)
    miner.subscribe(lambda snapshot: expected.append(json.loads(snapshot.to_json())))
    for message in messages:
        miner.add(Event(**json.loads(message)) if message.startswith(b"{") else Event())
    got = []
    for n in 1, 777, 778, 2500, len(messages):
        runner, shelf = drain(Log(messages[:n]), **options)
        got += shelf.got
    assert got == expected != []
    assert runner.status().events == miner.stats


def test_only_with_no_state_does_the_end_flush():
    assert drain(sales(25))[1].column("n_baskets") == [10, 10, 5]
    assert drain(sales(25), state="kept")[1].column("n_baskets") == [10, 10]
    assert drain(sales(5, 25), state="kept")[1].column("sequence") == [3]
    assert drain(Log(sales(25)), state=False)[1].column("n_baskets") == [10, 10]
    assert not Path("ruletide-state").exists()


def test_a_queue_takes_every_form_of_message():
    inbox = queue.Queue()
    for message in ["a"], ("a",), {"items": ["a"]}, Event(["a"]), '["a"]', b'["a"]', 7, None:
        inbox.put(message)
    runner, _ = drain(inbox, window=Tumbling(99))
    assert (runner.miner.count(["a"]), runner.miner.stats.rejected) == (6, 1)


def test_what_an_iterable_gave_before_failing_is_saved():
    def tills():
        yield from sales(7)
        raise OSError("the cable")

    with pytest.raises(ruletide.InputError, match="the cable"):
        drain(tills(), state="kept")
    assert Miner.load("kept").stats.applied == 7


def test_a_stop_applies_all_that_was_drawn_from_an_iterator():
    numbers = itertools.count()
    with running(Runner(([n] for n in numbers), window=Sliding(10))) as runner:
        wait_for(lambda: runner.status().events.applied)
    assert runner.miner.stats.applied == next(numbers)


def test_scanned_lines_are_gathered_by_store_and_receipt():
    lines = [(1, 23, "tea"), (12, 3, "jam"), (1, 23, "cake"), (12, 3, "tea")]
    messages = [{"store": store, "no": no, "sku": sku} for store, no, sku in lines]
    runner, _ = drain(messages, fields=Fields(basket=("store", "no"), item="sku"))
    assert [runner.miner.count(items) for items in ([], ["tea", "cake"], ["jam", "cake"])] == [
        2,
        1,
        0,
    ]


def test_nothing_is_acknowledged_or_sent_before_it_is_saved(monkeypatch):
    log, shelf = Log(sales(30)), Shelf()
    with monkeypatch.context() as patch:
        patch.setattr(StateDatabase, "put", lambda *_: (_ for _ in ()).throw(Crash))
        with pytest.raises(Crash):
            Runner(log, shelf, window=Tumbling(10)).run()
    assert (log.n_acknowledged, shelf.got) == (0, [])
    assert drain(log)[1].column("sequence") == [1, 2, 3]
    assert log.n_acknowledged == 30


def test_a_sink_that_is_down_pauses_intake_and_loses_nothing():
    log, good, bad = Log(sales(1000)), Shelf("good"), Shelf("bad", is_down=True)
    with running(Runner(log, [good, bad], window=Tumbling(10), max_unsent=3, history=0)) as runner:
        wait_for(lambda: runner.status().paused and runner.status().problems and good.got)
        assert runner.status().problems == ("bad is failing: ConnectionError: full",)
        assert 3 <= runner.status().unsent_snapshots < 10
        assert log.at < 100
        bad.is_down = False
        wait_for(lambda: len(bad.got) == len(good.got) == 100 and not runner.status().problems)
    assert bad.column("sequence") == good.column("sequence") == [*range(1, 101)]


def test_unsent_snapshots_wait_in_the_state(monkeypatch):
    monkeypatch.setattr(tuning, "shutdown_timeout_s", 0)
    good, bad = Shelf("good"), Shelf("bad", is_down=True)
    with running(Runner(Log(sales(30)), [good, bad], window=Tumbling(10), history=0)):
        wait_for(lambda: len(good.got) == 3)
    with pytest.raises(ruletide.OptionError, match="3 snapshots were never sent"):
        Runner(Log(sales(40)), [], window=Tumbling(10), until_idle=True).run()
    good, renamed = Shelf("good"), Shelf("renamed")
    Runner(Log(sales(40)), [good, renamed], window=Tumbling(10), until_idle=True).run()
    assert (good.column("sequence"), renamed.column("sequence")) == ([4], [1, 2, 3, 4])


def test_losing_unsent_snapshots_is_a_failure(monkeypatch):
    monkeypatch.setattr(tuning, "shutdown_timeout_s", 0)
    runner = Runner(Log(sales(30)), Shelf(is_down=True), window=Tumbling(10), state=False)
    with pytest.raises(ruletide.RuletideError, match="3 snapshots were not sent"), running(runner):
        wait_for(lambda: runner.status().unsent_snapshots == 3)


def test_a_source_that_is_down_shows_and_is_taken_up_where_it_was():
    log = Log(sales(15))
    with running(Runner(log, window=Tumbling(100))) as runner:
        wait_for(lambda: runner.status().window_baskets == 15)
        log.is_down = True
        assert wait_for(lambda: runner.status().problems)[0].endswith("unplugged")
        log.messages, log.is_down = sales(40), False
        wait_for(lambda: runner.status().window_baskets == 40)
        assert (runner.status().problems, runner.status().events.duplicates) == ((), 0)


def test_status_and_history_answer_while_a_boundary_is_mined():
    entered, leave = threading.Event(), threading.Event()
    runner = Runner(Log(sales(100)), window=Tumbling(10), history=2)
    runner.subscribe(lambda snapshot: snapshot.sequence == 10 and (entered.set(), leave.wait(60)))
    with running(runner):
        assert entered.wait(60)
        assert runner.status().events.applied == 64
        assert [each.sequence for each in runner.history()] == [5, 6]
        assert (json.loads(stored_json(runner, 6))["sequence"], stored_json(runner, 4)) == (6, None)
        leave.set()


def test_groups_are_sent_and_kept_apart():
    messages = [{"items": ["a", "b"], "store": n % 2} for n in range(20)]
    runner, shelf = drain(messages, fields=Fields(tag="store"), by="store", history=2)
    marks = [(each.sequence, each.group) for each in runner.history()]
    assert len(set(marks)) == 4
    assert [json.loads(stored_json(runner, *mark)) for mark in marks] == shelf.got


def test_a_sink_of_changes_gets_only_those(monkeypatch):
    monkeypatch.delattr("ruletide.results.json_export.rules_pieces")
    messages = [["a", "b"]] * 50 + [["c", "d"]] * 50
    Runner(messages, "changes:out.jsonl", window=Tumbling(50), history=0).run()
    first, second = map(json.loads, lines_of(Path("out.jsonl")))
    assert (first["changes"], "rules" in second) == ([], False)
    assert sorted(each["kind"] for each in second["changes"]) == ["appeared"] * 2 + ["vanished"] * 2


def test_each_rejection_is_stored_with_its_reason_and_bytes():
    bad = {
        b"\xff{": "malformed",
        b'{"items": [null]}': "malformed",
        sale("big", "x" * (1 << 20)): "malformed",
        sale(3, "other", time=MARCH + 9000): "conflict",
        sale("old", time=MARCH): "late",
        sale("soon", time=time.time() + 90_000): "future",
        b'{"id": "who", "op": "void"}': "unknown_id",
    }
    good = [sale(n, time=MARCH + 9000) for n in range(700)]
    messages = [each for n, raw in enumerate(bad) for each in (*good[n * 100 :][:100], raw)]
    runner, _ = drain(Log(messages), window=Tumbling("1h"))
    assert {each.raw: each.reason for each in rejections().values()} == bad
    assert "oversized" in rejections()[3].detail
    assert (runner.miner.stats.applied, runner.miner.stats.rejected) == (700, 7)


KEYS = st.sampled_from(["items", "id", "time", "op", "a"])
VALUES = st.recursive(
    st.sampled_from([None, True, 0, -1.5, 2**70, MARCH, "", "a", "append", "void", "2026-03-01"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner),
    max_leaves=8,
)
ODD_FIELDS = Fields(item="items.a", basket=("id", "a"), time=("time", "a"), tag="a", quantity="a")


@settings(max_examples=40)
@given(
    st.lists(st.dictionaries(KEYS, VALUES) | VALUES, min_size=20),
    st.sampled_from([Fields(), Fields(item="a", tag="id"), ODD_FIELDS]),
)
def test_no_json_stops_the_stream(records, fields):
    messages = [*sales(70), *(json.dumps(record).encode() for record in records)] * 2
    runner = Runner(messages, fields=fields, window=Tumbling("1d"), check_mapping=False)
    runner.run()
    assert runner.miner.stats.handled == len(messages)


def test_the_rejections_are_capped_and_the_evicted_counted():
    messages = [sale(0), *(b"%0999d}" % n for n in range(300))]
    for n in 150, 301:
        drain(Log(messages[:n]), max_rejected_bytes=20_000)
    kept = rejections()
    assert 15_000 < sum(len(each.raw) for each in kept.values()) <= 20_000
    assert [each.raw for each in kept.values()] == messages[min(kept) :]


def test_a_wrong_mapping_consumes_nothing():
    log = Log([b'{"lines": [{"what": "a"}]}'] * 100 + sales(5))
    with pytest.raises(ruletide.InputError, match=r"no field 'items' \(its fields are 'lines'"):
        drain(log)
    assert (log.n_acknowledged, rejections()) == (0, {})
    assert drain(log, fields=Fields(item="lines.what"))[0].miner.stats.applied == 100
    assert drain(log, state="other", check_mapping=False)[0].miner.stats.applied == 5
    assert drain(Log(log.messages[1:] * 2), state="third")[0].miner.stats.rejected == 198


def test_a_wrong_mapping_that_is_stopped_early_consumes_nothing(caplog):
    log = Log([b'{"lines": [{"what": "a"}]}'] * 3)
    drain(log)
    assert (log.n_acknowledged, rejections()) == (0, {})
    assert "none was consumed" in caplog.text
    assert drain(log, fields=Fields(item="lines.what"))[0].miner.stats.applied == 3


@pytest.mark.parametrize("kind", [list, tuple, set, frozenset])
def test_an_oversized_basket_from_python_is_rejected(kind):
    runner, _ = drain([["a"], kind(range(10_001))])
    assert runner.miner.stats.rejected_by_reason == {"malformed": 1}


def test_failing_plugins_are_named_and_cost_no_events(caplog):
    class Clumsy:
        @ruletide.hookimpl
        def ruletide_snapshot(self):
            raise KeyError("one")

        @ruletide.hookimpl
        def ruletide_rejected(self):
            raise KeyError("two")

    @ruletide.metric
    def broken(r):
        raise KeyError("three")

    log = Log([*sales(150), b"?", *sales(150, 150)])
    runner, shelf = drain(log, window=Tumbling(100), plugins=[Clumsy()], metrics=[broken])
    assert (runner.miner.stats.applied, len(rejections())) == (300, 1)
    assert ["'broken'" in error for error in shelf.column("error")] == [True] * 3
    assert "ruletide_snapshot of the plugin 'Clumsy'" in caplog.text
    assert "ruletide_rejected of the plugin 'Clumsy'" in caplog.text


def test_the_brokers_stamp_is_the_time_of_the_timeless_and_holds_a_fast_till_back():
    # Minutes past midnight: the stamp, and the event's own time.
    rows = [(10, None), (58, 70), (59, 59), (59, None), (66, 66), (126, 126)]
    messages = [sale(n, time=own and MARCH + 60 * own) for n, (_, own) in enumerate(rows)]
    stamps = [(MARCH + 60 * stamp) * 10**6 for stamp, _ in rows]
    runner, shelf = drain(Log(messages, stamps), window=Tumbling("1h"))
    assert (shelf.column("n_baskets"), runner.miner.stats.rejected) == ([3, 2], 0)


def test_idle_closes_a_window_but_does_not_jump_to_the_present():
    log, shelf = Log([sale(0, time=MARCH + 3599.7)]), Shelf()
    with running(Runner(log, shelf, window=Tumbling("1h", grace=0), idle="50ms")) as runner:
        wait_for(lambda: shelf.got)
        log.messages = [*log.messages, sale(1, time=MARCH + 3700)]
        wait_for(lambda: runner.miner.stats.handled == 2)
    assert (shelf.column("n_baskets"), runner.miner.stats.late) == ([1], 0)


def test_a_second_runner_on_the_state_is_refused():
    with Runner([], state="kept"), pytest.raises(ruletide.StateError, match="another process"):
        Runner([], state="kept")
    Runner([], state="kept").close()


def test_thresholds_may_change_but_the_window_may_not_grow():
    drain(Log(sales(100)), window=Sliding(20, 10))
    with pytest.raises(ruletide.OptionError, match="already dropped"):
        drain(Log(sales(110)), window=Sliding(50, 10))
    assert drain(Log(sales(110)), window=Sliding(20, 10), min_count=19)[1].column("min_count") == [
        19
    ]


def test_damage_to_a_snapshot_is_noticed():
    drain(Log(sales(30)))
    with closing(sqlite3.connect("ruletide-state/state.sqlite")) as connection, connection:
        connection.execute("UPDATE records SET data = x'00' WHERE kind IN ('snapshot', 'entry')")
    with pytest.raises(ruletide.StateError, match="damaged"):
        drain(Log(sales(30)))


def test_the_state_stops_growing():
    messages, sizes = untidy_day(40_000), []
    for n in range(10_000, 40_001, 10_000):
        drain(Log(messages[:n]), window=Sliding(2000, 500), history=5, max_rejected_bytes=2000)
        sizes.append(Path("ruletide-state/state.sqlite").stat().st_size)
    assert sizes[-1] <= 1.2 * sizes[0]


def test_a_state_of_format_1_opens():
    """It had read 25 sales and one bad message, and its sink had the first of two snapshots."""
    shutil.copytree(Path(__file__).with_name("format-1"), "ruletide-state")
    runner, shelf = drain(Log([*sales(25), b"bad", *sales(5, 25)]))
    assert shelf.column("sequence") == [2, 3]
    assert shelf.column("n_baskets") == [10, 10]
    assert [each.sequence for each in runner.history()] == [1, 2, 3]
    assert [(each.reason, each.raw) for each in rejections().values()] == [("malformed", b"bad")]
    assert (runner.miner.stats.applied, runner.miner.stats.duplicates) == (30, 0)


def test_the_ids_in_a_state_of_format_1_are_still_found():
    """It holds "7", " r8 ", 9 and the store "12"'s "481"."""
    shutil.copytree(Path(__file__).with_name("format-1-ids"), "state")
    options = {"state": "state", "window": Sliding(100)}
    Runner([], **options).run()
    Runner([sale("7", "tea"), {"id": " r8 ", "op": "void"}], **options).run()
    receipt = {"store": "12", "no": "481", "lines": [{"sku": "pie"}]}
    runner = Runner([receipt], fields=Fields(basket=("store", "no"), item="lines.sku"), **options)
    runner.run()
    assert [runner.miner.count([item]) for item in ("tea", "bun", "pie")] == [1, 0, 1]
    assert (runner.miner.stats.duplicates, runner.miner.stats.rejected) == (2, 0)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("reddis://127.0.0.1", {}, "did you mean 'redis'"),
        (7, {}, "not this int"),
        ([], {"follow": True}, "only a file"),
        ([], {"idle": "1s"}, "boundaries in time"),
        ([], {"max_unsent": 0}, "max_unsent"),
        ([], {"sinks": ["a.jsonl", "changes:a.jsonl"]}, "two sinks are the same"),
        ([], {"sinks": "no/a.jsonl"}, "there is no folder"),
        ([], {"sinks": "a.pmml"}, "would hold JSON Lines; for PMML"),
        ("a.jsonl", {"sinks": "a.jsonl", "follow": True}, "both the source and a sink"),
    ],
)
def test_bad_options_are_refused_at_once(source, options, message):
    with pytest.raises(ruletide.OptionError, match=message):
        Runner(source, **options)

"""Changing the query, the plugins and the sinks of a service while it runs."""

import queue
import signal
from pathlib import Path

import pytest
from operation_kit import RULETIDE, Shelf, append, ask, column, logged, started
from service_kit import running, sale, sales, wait_for

from ruletide import Miner, OptionError, PluginError, RuletideError, Runner, Tumbling

pytestmark = pytest.mark.usefixtures("here")
PLUGIN = '''
import ruletide

@ruletide.metric
def scaled(r):
    """The count, times a factor."""
    return {} + r.count * r.settings["factor"]

@ruletide.hookimpl
def ruletide_metrics():
    return [scaled]
'''


class QueueRunner(Runner):
    def __init__(self, *arguments, **options):
        self.inbox, self.n_sold = queue.Queue(), 0
        super().__init__(self.inbox, *arguments, window=Tumbling(10), **options)

    def sell(self, n, *items):
        for id in range(self.n_sold, self.n_sold + n):
            self.inbox.put(sale(id, *items))
        self.n_sold += n
        wait_for(lambda: self.status().events.applied == self.n_sold)


def test_a_reload_keeps_the_open_window_and_is_saved():
    shelf = Shelf()
    with running(QueueRunner(shelf, state="kept", min_count=2, min_confidence=0.9)) as runner:
        runner.sell(15)
        runner.reload(min_count=7, metrics=["leverage"]).result(60)
        saved = Miner.load("kept")
        assert (saved.query, saved.count([])) == (runner.miner.query, 5)
        runner.sell(5)
        runner.reload(min_count=None).result(60)
        runner.sell(10)
        runner.inbox.put(b"still rejected, and no more")
        wait_for(lambda: runner.status().events.rejected)
    assert shelf.column("n_baskets") == [10, 10, 10]
    assert (shelf.column("min_count"), shelf.column("min_confidence")) == ([2, 7, 5], [0.9] * 3)
    assert ["leverage" in rules[0] for rules in shelf.column("rules")] == [False, True, True]


@pytest.mark.parametrize(
    ("bad", "error", "message"),
    [
        ({"min_support": 7}, OptionError, "min_support is a share"),
        ({"metrics": ["nope"]}, OptionError, "no metric 'nope'"),
        ({"min_cuont": 3}, OptionError, "did you mean 'min_count'"),
        ({"changes": True, "fdr": 7}, OptionError, "fdr"),
        ({"plugins": ["broken.py"]}, PluginError, "broken.py"),
        ({"plugins": ["exits.py"]}, SystemExit, "no key"),
        ({"sinks": ["new.jsonl", "no/such.jsonl"]}, OptionError, "there is no folder"),
        ({"sinks": ["broken.py/"]}, OptionError, "broken.py is not a folder"),
        ({"sinks": ["old.jsonl"]}, OptionError, "already holds snapshots"),
        ({"window": Tumbling(5), "state": "x"}, OptionError, "state, window needs a restart"),
    ],
)
def test_a_bad_reload_changes_nothing(bad, error, message, caplog):
    Path("broken.py").write_text("1 +")
    Path("exits.py").write_text("raise SystemExit('no key')")
    Path("old.jsonl").write_text('{"sequence":9}\n')
    with running(QueueRunner("out.jsonl", min_count=2)) as runner:
        with pytest.raises(error, match=message):
            runner.reload(**{"min_count": 3, "sinks": ["new.jsonl"]} | bad).result(60)
        runner.sell(10)
        runner.reload().result(60)  # nor is any of it remembered
        runner.sell(10)
    assert (column("out.jsonl", "min_count"), Path("new.jsonl").exists()) == ([2, 2], False)
    assert "Not reloaded, and nothing changed" in caplog.text


def test_a_sink_that_stays_gets_each_snapshot_once_through_many_reloads():
    Path("in.jsonl").write_bytes(b"")
    runner = Runner("in.jsonl", "stays.jsonl", follow=True, window=Tumbling(10))
    with running(runner):
        for turn in range(12):
            append("in.jsonl", sales(105, 105 * turn))
            spelling = "./" * (turn % 3)  # which makes it a new `Sink` for the same file
            runner.reload(sinks=[f"{spelling}stays.jsonl", f"{turn}.jsonl"]).result(60)
        wait_for(lambda: runner.status().events.boundaries == 126)
    assert column("stays.jsonl", "sequence") == [*range(1, 127)]


def test_a_send_in_progress_is_not_repeated_by_the_sink_that_replaces_it():
    old, new = Shelf(), Shelf()
    old.may_finish.clear()
    with running(QueueRunner(old)) as runner:
        runner.sell(20)
        assert old.has_begun.wait(60)
        runner.reload(sinks=[new]).result(60)
        old.may_finish.set()
    assert (old.column("sequence"), new.column("sequence")) == ([1], [2])


def test_replacing_a_dead_sink_ends_a_pause_and_hands_its_snapshots_on():
    new = Shelf("new")
    with running(QueueRunner(Shelf(is_down=True), max_unsent=2, history=0)) as runner:
        runner.sell(20)
        wait_for(lambda: runner.status().paused)
        with pytest.raises(OptionError, match="no sink would now get them"):
            runner.reload(sinks=[]).result(60)
        runner.reload(sinks=[new]).result(60)
        runner.sell(10)
        assert runner.status().problems == ()
    assert new.column("sequence") == [1, 2, 3]


class Locked(Shelf):
    is_locked = True

    def send(self, delivery):
        if self.is_locked:
            raise OptionError("the login was refused")
        super().send(delivery)


def test_a_new_sink_that_fails_for_good_waits_for_another_reload():
    old, mended = Shelf("old"), Shelf("mended")
    with running(QueueRunner(old)) as runner:
        runner.reload(sinks=[old, Locked()]).result(60)
        runner.sell(10)
        assert wait_for(lambda: runner.status().problems) == ("the login was refused",)
        runner.sell(10)
        runner.reload(sinks=[old, mended]).result(60)
        assert runner.status().problems == ()
    assert old.column("sequence") == mended.column("sequence") == [1, 2]


def test_a_new_sink_that_has_worked_can_stop_the_run():
    new = Locked()
    new.is_locked = False
    runner = QueueRunner()
    runner.subscribe(lambda snapshot: setattr(new, "is_locked", snapshot.sequence > 1))

    def run():
        with running(runner):
            runner.reload(sinks=[new]).result(60)
            runner.sell(10)
            wait_for(lambda: new.got)
            runner.sell(10)
            wait_for(lambda: not runner.status().alive)

    with pytest.raises(OptionError, match="login"):
        run()


def test_a_dead_sink_can_be_replaced_after_the_source_has_ended():
    runner = Runner(sales(25), Shelf(is_down=True), window=Tumbling(10))
    with running(runner):
        wait_for(lambda: runner.status().unsent_snapshots == 3)  # the last is sent at the end
        runner.reload(sinks=["out.jsonl"]).result(60)
        wait_for(lambda: not runner.status().alive)
    assert column("out.jsonl", "sequence") == [1, 2, 3]


def test_changes_follow_the_sinks_and_never_compare_two_queries():
    with running(QueueRunner("whole.jsonl", state="kept", fdr=1)) as runner:
        runner.sell(10, "a", "b")
        wait_for(lambda: column("whole.jsonl", "sequence"))
        both = ["whole.jsonl", "changes:changes.jsonl"]
        runner.reload(sinks=both).result(60)
        runner.sell(10, "c", "d")
        runner.reload(sinks=both).result(60)  # the same query, so the comparison goes on
        runner.sell(10, "e", "f")
        runner.reload(exclude=["e"]).result(60)
        runner.sell(10, "e", "g", "h")
        runner.sell(10, "e", "i", "j")
        wait_for(lambda: len(column("changes.jsonl", "sequence")) == 4)
        runner.reload(sinks=["whole.jsonl"]).result(60)
        runner.sell(10, "k", "l")
    changed = [sorted(c["antecedent"][0] for c in cs) for cs in column("changes.jsonl", "changes")]
    assert changed == [[], [*"cdef"], [], [*"ghij"]]
    assert b'"changes":[' not in Path("whole.jsonl").read_bytes().splitlines()[-1]


def test_a_reload_that_comes_too_late_fails():
    runner = Runner([])
    waiting = runner.reload(min_count=3)
    runner.close()
    for future in waiting, runner.reload(min_count=3):
        with pytest.raises(RuletideError, match="has finished"):
            future.result(0)


@pytest.mark.slow
def test_sighup_reloads_the_config_under_the_typed_flags():
    def hang_up(text, expected, times=1):
        Path("c.toml").write_text(text)
        process.send_signal(signal.SIGHUP)
        return logged(process, expected, times)

    def boundary(n):
        append("in.jsonl", sales(10, 10 * (n - 1)))
        wait_for(lambda: len(column("a.jsonl", "sequence")) == n)

    fixed = 'source = "in.jsonl"\nwindow = 10\nfollow = true\n'
    Path("c.toml").write_text(f'{fixed}sink = "a.jsonl"\nmin-count = 2\nlimit = 1')
    Path("mine.py").write_text(PLUGIN.format(0))
    flags = "--config", "c.toml", "--min-confidence", "0.7", "--http", "0", "--exclude", "bag"
    with started(RULETIDE, "run", *flags) as process:
        url = logged(process, "Serving").split()[-1]
        boundary(1)
        good = f"""{fixed}sink = ["a.jsonl", "b.jsonl"]\nmin-count = 3\nmin-confidence = 0.1
            plugin = "mine.py"\nmetric = "scaled"\nsetting = "scaled.factor=2"
            history = 100  # as it was, by default\n"""
        hang_up(good, "Reloaded")
        now = ask(url, "/snapshot")[1]
        assert (now["min_count"], now["min_confidence"]) == (3, 0.7)
        boundary(2)

        bad = good.replace("min-count = 3", "min-count = 4")
        for times, (text, message) in enumerate(
            [
                (bad + "limit = ", "c.toml can't be read"),
                (bad + "limit = 'x'", "--limit"),
                (bad + "limt = 1", "did you mean 'limit'"),
                (bad.replace("= 10\n", "= 20\n") + "state = 's'", "of state, window needs a"),
                (bad.replace("in.jsonl", "x.jsonl") + "item = 'a'", "of item, source needs a"),
            ],
            1,
        ):
            assert message in hang_up(text, "Not reloaded", times)
        Path("mine.py").write_text(PLUGIN.format(1000))
        boundary(3)
        hang_up(good, "Reloaded", 2)
        boundary(4)
        process.terminate()
        assert process.wait() == 0
    assert column("a.jsonl", "min_count") == [2, 3, 3, 3]
    assert list(map(len, column("a.jsonl", "rules"))) == [1, 2, 2, 2]
    assert [rules[0]["scaled"] for rules in column("b.jsonl", "rules")[-3:]] == [20, 20, 1020]


def test_sighup_with_no_config_says_so_and_goes_on():
    with started(RULETIDE, "run", "in.jsonl", "--follow", "--window", "10") as process:
        logged(process, "Reading")
        process.send_signal(signal.SIGHUP)
        logged(process, "there is no config file")
        append("in.jsonl", sales(10))
        logged(process, "Boundary 1")

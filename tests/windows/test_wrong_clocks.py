"""Whatever one till's clock says, every other sale lands in its own window.

The expected windows come from the sales' own times alone, with no model of the clock.
"""

import json
import time
from datetime import UTC, datetime, timedelta
from tempfile import TemporaryDirectory

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from typer.testing import CliRunner
from wrong_clocks import DAY, HOUR, MARCH, OFFSETS, YEAR, assert_in_own_windows, month

import ruletide
from ruletide import Event, Landmark, Miner, Rejected, Sliding, Tumbling
from ruletide.cli.app import app

WINDOWS = [Tumbling("1d"), Sliding("7d", "1d"), Landmark("1d"), Sliding("1d", "6h", grace=0)]
QUERY = {"min_count": 1, "rules": False, "max_length": 1}


class Refusals:
    def __init__(self):
        self.heard = []

    @ruletide.hookimpl
    def ruletide_rejected(self, event, reason):
        self.heard.append((event.id, reason))


def listening(miner, heard=None):
    heard = [] if heard is None else heard
    miner.subscribe(heard.append)
    return miner, heard


class WrongClockMachine(RuleBasedStateMachine):
    """A wrong sale holds the item `wrong`, and every other its own number."""

    @initialize(
        window=st.sampled_from(WINDOWS),
        till=st.none() | st.tuples(st.integers(0, 9), st.sampled_from(OFFSETS)),
        has_ids=st.booleans(),
    )
    def start(self, window, till, has_ids):
        self.window, self.till, self.has_ids, self.refusals = window, till, has_ids, Refusals()
        self.miner, self.heard = listening(Miner(window=window, plugins=[self.refusals], **QUERY))
        # It is fed one event at a time, and never restarted.
        self.twin, self.twin_heard = listening(Miner(window=window, plugins=[Refusals()], **QUERY))
        self.time, self.n, self.good, self.last_lone = MARCH, 0, {}, -20

    def sale(self, is_wrong, offset):
        self.n += 1
        id = self.n if self.has_ids else None
        if is_wrong:
            return Event(["wrong"], id, None if offset is None else self.time + offset)
        self.good[self.n] = self.time
        return Event([self.n], id, self.time)

    def feed(self, events):
        self.miner.add_many(events)
        self.twin.add_many(iter(events))

    @rule(
        n=st.sampled_from([1, 3, 20, 90, 200]),
        pause=st.sampled_from([0, 20, 600, 3 * HOUR]),
        night=st.sampled_from([0, 0, 14 * HOUR, 4 * DAY]),
    )
    def sales(self, n, pause, night):
        events, (which, offset) = [], self.till or (None, None)
        self.time += night
        for _ in range(n):
            self.time += pause
            events.append(self.sale(self.n % 10 == which, offset))
        self.feed(events)

    @rule(offset=st.sampled_from(OFFSETS))
    def one_wrong_event(self, offset):
        if self.n >= self.last_lone + 20:
            self.last_lone = self.n
            self.feed([self.sale(True, offset)])

    @rule()
    def restart(self):
        with TemporaryDirectory() as folder:
            self.miner.save(folder)
            self.miner, _ = listening(Miner.load(folder, plugins=[self.refusals]), self.heard)

    @invariant()
    def a_restart_or_a_batch_changes_nothing(self):
        assert [s.bounds for s in self.heard] == [s.bounds for s in self.twin_heard]
        assert self.heard[-1:] == self.twin_heard[-1:]
        assert self.miner.stats == self.twin.stats

    @invariant()
    def boundaries_keep_up(self):
        """They lag by under 64 sales, unless they wait for a till that is a little behind."""
        times, (_, offset) = list(self.good.values()), self.till or (0, 0)
        if (
            len(times) > 100
            and times[0] < times[-64] - 2 * DAY
            and not -40 * DAY < (offset or 0) < 0
        ):
            last = max(time for time in times if time < times[-64] - 2 * DAY)
            assert self.heard[-1].end.timestamp() > last

    def teardown(self):
        if len(getattr(self, "good", ())) > 2:
            self.miner.flush()
            assert_in_own_windows(self.heard, self.good)
            n_wrong = self.n - len(self.good)
            assert self.miner.stats.rejected == len(self.refusals.heard) <= n_wrong


TestWrongClocks = WrongClockMachine.TestCase
TestWrongClocks.settings = settings(
    stateful_step_count=8, max_examples=settings().max_examples * 6 // 10
)


@pytest.mark.slow
@pytest.mark.parametrize("window", WINDOWS[:3], ids=repr)
@pytest.mark.parametrize("offset", OFFSETS)
@pytest.mark.parametrize("wrong", [{0}, {250}, "one till in ten"], ids=str)
def test_a_month_of_sales(window, offset, wrong):
    events, good = month(offset, wrong)
    miner, heard = listening(Miner(window=window, plugins=[Refusals()], **QUERY))
    miner.add_many(events)
    assert len([s for s in heard if s.end.timestamp() > MARCH]) == 29
    miner.flush()
    assert_in_own_windows(heard, good)
    if offset is None:
        assert (miner.stats.untimed, miner.stats.rejected) == (len(events) - len(good), 0)
    if offset is None or abs(offset) > YEAR:
        assert len(heard) == 30


@pytest.mark.parametrize("window", [Sliding("1d"), Tumbling("1d")], ids=repr)
@pytest.mark.parametrize("offset", [13 * HOUR, 30 * DAY, -13 * HOUR])
def test_the_window_on_demand_stays_with_the_other_tills(window, offset):
    events, good = month(offset, "one till in ten", n=1500)
    miner, n_astray = Miner(window=window, plugins=[Refusals()], **QUERY), 0
    miner.add_many(events[:600])
    for n, event in enumerate(events[600:], 600):
        miner.add(event)
        if n in good:
            now = miner.snapshot()
            n_astray += not now.start.timestamp() <= good[n] <= now.end.timestamp()
            assert now.end.timestamp() <= good[n] + (DAY if window.step else 0)
    assert n_astray < len(events) / 20


@pytest.mark.parametrize("year", [1970, 2010, 2012, 2021, 2099])
@pytest.mark.parametrize("flags", [["--every", "1d"], ["--window", "1d"]], ids=" ".join)
def test_a_replay_reports_a_lone_row(tmp_path, year, flags):
    start = datetime(2011, 3, 1)
    rows = [f"{n},{start + timedelta(hours=2 * n)},tea" for n in range(360)]
    (tmp_path / "sales.csv").write_text(
        "\n".join(["no,at,sku", *rows, f"x,{year}-01-01 09:00,tea"])
    )
    words = ["--basket", "no", "--item", "sku", "--time", "at", "--format", "json", *flags]
    result = CliRunner().invoke(app, ["mine", str(tmp_path / "sales.csv"), *words])
    sequences = [json.loads(line)["sequence"] for line in result.stdout.splitlines()]
    assert (result.exit_code, sequences) == (0, [*range(1, 31)])
    assert f"{year}-01-01 09:00" in result.stderr


def test_a_stray_among_the_first_sales_is_reported_and_not_raised(caplog):
    miner = Miner(window=Tumbling("1d"))
    miner.add_many([Event(["a"], time=0), *(Event(["a"], time=MARCH + n) for n in range(20))])
    assert (miner.stats.applied, miner.stats.late) == (20, 1)
    assert "1970-01-01 00:00:00+00:00, is months or years before" in caplog.text


def test_a_simulation_may_run_ahead_of_the_present():
    miner, start = Miner(window=Tumbling("1d")), datetime(2099, 1, 1, tzinfo=UTC)
    miner.add_many([Event(["a"], time=start + timedelta(days=40 * (n // 20))) for n in range(400)])
    assert miner.stats.applied == 400
    with pytest.raises(Rejected, match="too far in the future"):
        miner.add(["a"], time=start + timedelta(days=1200))


@pytest.mark.parametrize("when", [lambda: None, time.time], ids=["no times", "live times"])
def test_sales_that_arrive_as_they_happen_need_no_agreement(when):
    miner, heard = listening(Miner(window=Tumbling("20ms", grace=0)))
    miner.add(["a"], time=when())
    time.sleep(0.05)
    miner.add(["a"], time=when())
    assert heard[0].n_baskets == 1


def test_in_a_busy_stream_the_first_sale_past_the_grace_fires_the_boundary():
    miner, heard = listening(Miner(window=Tumbling("1h")))
    miner.add_many([Event(["a"], time=MARCH + 60 * n) for n in range(65)])
    assert not heard
    miner.add(["a"], time=MARCH + 60 * 65)
    assert [snapshot.n_baskets for snapshot in heard] == [60]


@pytest.mark.parametrize("op", ["sale", "append"])
def test_a_long_receipt_or_a_retried_sale_is_one_vote(op):
    events, good = month(30 * DAY, {250}, n=600)
    events[250:251] = [Event(["wrong"], "x", events[250].time, op)] * 100
    miner, heard = listening(Miner(window=Tumbling("1d"), **QUERY))
    miner.add_many(events)
    miner.flush()
    assert_in_own_windows(heard, good)


@pytest.mark.parametrize("op", ["sale", "append"])
def test_receipt_numbers_may_start_again_while_a_boundary_waits(op, tmp_path):
    miner, heard = listening(Miner(window=Tumbling("1d"), **QUERY))
    for day in range(3):
        for number in range(30):
            miner.add([day], number, MARCH + day * DAY + 9 * HOUR + number, op)
            if number == 3:
                miner.remove(number)
                miner.save(tmp_path)
                miner, _ = listening(Miner.load(tmp_path), heard)
                with pytest.raises(Rejected, match="no basket 3"):
                    miner.remove(number)
    miner.flush()
    assert [[(s.items, s.count) for s in each.itemsets] for each in heard] == [
        [((day,), 29)] for day in range(3)
    ]


@pytest.mark.parametrize("window", [Landmark(), Sliding(9), Tumbling("1d")], ids=repr)
def test_a_retry_does_not_bring_a_voided_sale_back(window, tmp_path):
    miner, sale = Miner(window=window), Event(["tea", "jam"], "r1", MARCH)
    miner.add_many([sale, Event(id="r1", op="void"), sale])
    miner.save(tmp_path)
    miner = Miner.load(tmp_path)
    miner.add_many([sale, Event(["jam"], "r1", MARCH, "append")])
    assert (miner.count([]), miner.stats.duplicates) == (0, 3)
    miner.add(["tea"], "r1", MARCH)  # rung up again, as it should have been
    assert miner.count(["tea"]) == 1


def test_the_lines_of_a_few_receipts_may_come_in_turn():
    events, good = month(30 * DAY, {250}, n=600)
    events[250:251] = [Event(["wrong"], id, events[250].time, "append") for id in "xyz" * 30]
    miner, heard = listening(Miner(window=Tumbling("1d"), **QUERY))
    miner.add_many(events)
    miner.flush()
    assert_in_own_windows(heard, good)


def test_a_shop_whose_only_receipt_is_number_1_each_day_has_boundaries():
    miner = Miner(window=Tumbling("1d"))
    miner.add_many([Event(["a"], 1, MARCH + HOUR + day * DAY, "append") for day in range(40)])
    assert (miner.stats.applied, miner.stats.boundaries) == (40, 24)


@pytest.mark.parametrize("window", [Sliding("1d"), Sliding("2d", "1d")], ids=repr)
def test_one_sale_far_ahead_moves_neither_the_window_on_demand_nor_a_sale_with_no_time(window):
    miner = Miner(window=window)
    miner.add_many(month(30 * DAY, {999}, n=1000)[0])
    before = miner.snapshot()
    miner.add(["no time"])
    assert before.end.timestamp() <= MARCH + 5 * DAY
    assert (miner.snapshot().n_baskets, miner.count(["no time"])) == (before.n_baskets + 1, 1)


def test_a_basket_far_ahead_does_not_keep_its_receipt_number_from_the_days_between():
    miner = Miner(window=Tumbling("1d"))
    for day in range(5):
        for number in range(50):
            ahead = 30 * DAY * (day == 1 and number % 10 == 0)
            miner.add(["a"], number, MARCH + day * DAY + HOUR + 60 * number + ahead)
    assert (miner.stats.applied, miner.stats.boundaries) == (250, 4)


def test_a_first_sale_that_a_long_window_holds_is_no_stray():
    miner = Miner(window=Sliding("800d", "1d"))
    miner.add_many([Event(["a"], time=MARCH - 400 * DAY * (n == 0) + n) for n in range(30)])
    assert (miner.count(["a"]), miner.stats.rejected) == (30, 0)


def test_a_jump_of_many_sales_is_logged(caplog):
    miner = Miner(window=Landmark("1d"))
    miner.add_many([Event(["a"], time=MARCH * (n >= 30) + n) for n in range(60)])
    assert "jump from 1970-01-01 00:00:29+00:00 to 2026-03-01" in caplog.text

"""`Miner.feed` gives each event the outcome that adding it alone would have had."""

import gc
import weakref
from datetime import UTC, datetime, timedelta
from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from internals import quorum_of, tiny_batches

import ruletide
from ruletide import Event, Landmark, Miner, PluginError, Rejected, Sliding, Tumbling

NOON = datetime(2026, 3, 2, 12, tzinfo=UTC)
events = st.builds(
    Event,
    items=st.lists(st.sampled_from("abc"), max_size=2) | st.just([0.5]),
    id=st.none() | st.integers(0, 30),
    time=st.integers(0, 200).map(lambda minute: NOON + timedelta(minutes=minute)),
    op=st.sampled_from(["sale"] * 9 + ["append", "replace", "void"]),
)
windows = st.sampled_from([Landmark(), Sliding(4, 2), Tumbling("1h"), Sliding("1h")])


def outcome_of_adding(miner, event):
    n_duplicates = miner.stats.duplicates
    try:
        miner.add(event)
    except Rejected as error:
        return error.reason
    return "duplicate" if miner.stats.duplicates > n_duplicates else "applied"


def reasons(outcomes):
    return [getattr(outcome, "reason", outcome) for outcome in outcomes]


@given(st.lists(events, max_size=40), st.integers(0, 5), windows)
def test_outcomes_are_those_of_adding_each_event(batch, n_repeated, window):
    batch += batch[:n_repeated]
    with tiny_batches(), quorum_of(2):
        fed, added = Miner(window=window, min_count=1), Miner(window=window, min_count=1)
        outcomes = fed.feed(batch)
        assert reasons(outcomes) == [outcome_of_adding(added, event) for event in batch]
        assert (fed.stats, fed.snapshot()) == (added.stats, added.snapshot())
    assert all(each.index == at for at, each in enumerate(outcomes) if isinstance(each, Rejected))


def test_a_failing_hook_is_reported_and_the_batch_goes_on():
    class Failing:
        @ruletide.hookimpl
        def ruletide_rejected(self):
            raise KeyError("oops")

    batch, errors = [["a"], [0.5], ["b"], [0.5]], []
    miner = Miner(plugins=[Failing()])
    assert reasons(miner.feed(batch, errors.append)) == ["applied", "malformed"] * 2
    assert ["oops" in str(error) for error in errors] == [True, True]
    with pytest.raises(PluginError, match="oops"):
        miner.feed(batch)
    assert miner.stats.applied == 3


def test_an_event_that_a_hook_feeds_is_no_part_of_the_batch():
    class Mending:
        @ruletide.hookimpl
        def ruletide_rejected(self, event):
            miner.add(map(str, event.items))

    miner, sale = Miner(plugins=[Mending()]), Event(["a"], id=1)
    outcomes = miner.feed([[0.5], sale, [1.5], sale])
    assert reasons(outcomes) == ["malformed", "applied", "malformed", "duplicate"]
    assert (miner.count(["0.5"]), miner.count(["1.5"]), miner.count(["a"])) == (1, 1, 1)


def test_a_stray_goes_to_its_callback_and_not_to_the_log(caplog):
    miner, strays = Miner(window=Tumbling("1d")), []
    miner.report_strays_to(strays.append)
    sales = [Event(["a"], time=NOON + timedelta(minutes=minute)) for minute in range(20)]
    assert miner.feed([Event(["b"], time="1970-01-02"), *sales]) == ["applied"] * 21
    assert [(error.reason, error.event.items) for error in strays] == [("late", ["b"])]
    assert "left out" not in caplog.text


def test_a_data_frame_or_a_string_is_not_a_batch():
    with pytest.raises(ruletide.InputError, match="expected a list of baskets"):
        Miner().feed("bread")


def test_outcomes_keep_no_caller_alive():
    class Caller:
        def feed(self):
            return Miner().feed([[0.5], Event(["a"], time="soon")])

    caller = Caller()
    reference, outcomes = weakref.ref(caller), caller.feed()
    gc.disable()
    try:
        del caller
        assert (reference(), reasons(outcomes)) == (None, ["malformed"] * 2)
    finally:
        gc.enable()


def test_a_table_keeps_its_times_and_the_order_of_its_outcomes(tmp_path):
    days = [9, 1, 8]
    rows = [f"{at},tea,2026-03-{day:02}" for at, day in enumerate(days)]
    (tmp_path / "sales.csv").write_text("\n".join(["order,item,time", *rows]))
    miner, snapshots = Miner(window=Tumbling("1d")), []
    miner.subscribe(snapshots.append)
    miner.advance("2026-03-05")
    outcomes = miner.feed(ruletide.read(tmp_path / "sales.csv", time="time"))
    miner.flush()
    assert reasons(outcomes) == ["applied", "late", "applied"]
    assert [each.start.day for each in snapshots if each.n_baskets] == [8, 9]


def test_each_basket_of_an_iterator_is_read_before_the_next():
    miner, lines = Miner(), [(1, "a"), (1, "b"), (2, "a"), (2, 0.5), (3, "a")]
    baskets = ((item for _, item in group) for _, group in groupby(lines, lambda line: line[0]))
    assert reasons(miner.feed(baskets)) == ["applied", "malformed", "applied"]
    assert (miner.count(["a"]), miner.count(["b"])) == (2, 1)


@pytest.mark.parametrize(
    "columns",
    [
        {"ingestion_times": np.array([1])},
        {"ingestion_times": [1, 2]},
        {"ingestion_times": np.array([1, 2], "datetime64[us]")},
        {"readings": np.zeros((2, 1), np.int64)},
        {"unreadable": {2: Rejected("malformed", "not JSON")}},
    ],
    ids=["short", "list", "datetimes", "narrow", "outside"],
)
def test_a_batch_whose_columns_do_not_fit_is_refused(columns):
    miner = Miner(window=Tumbling("1d"))
    with pytest.raises(ruletide.InputError, match=next(iter(columns))):
        miner.feed(ruletide.EventBatch([["a"], ["b"]], **columns))
    assert miner.stats.handled == 0


@pytest.mark.parametrize("size", [2, 100])
def test_a_failing_snapshot_hook_costs_no_event(size):
    class Failing:
        @ruletide.hookimpl
        def ruletide_snapshot(self):
            raise KeyError("oops")

    miner, errors = Miner(window=Tumbling(size), plugins=[Failing()]), []
    assert miner.feed([["a"]] * 3 * size, errors.append) == ["applied"] * 3 * size
    assert len(errors) == 3
    with pytest.raises(PluginError, match=f"feed had dealt with {size} baskets"):
        miner.feed([["a"]] * 3 * size)

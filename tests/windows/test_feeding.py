"""Bad input, failing subscribers and other threads: nothing is lost, and the miner stays whole."""

import signal
import sys
import threading
import uuid
from collections import deque
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from internals import check_store, quorum_of
from oracle import assert_exact

import ruletide
from ruletide import Event, Landmark, Miner, Rejected, Sliding, Tumbling
from ruletide.ingest.times import instant_of
from ruletide.model.times import HOUR

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)


def listen(miner):
    heard = []
    miner.subscribe(heard.append)
    return heard


@pytest.mark.parametrize("container", [list, iter, lambda baskets: list(map(Event, baskets))])
@pytest.mark.parametrize(
    ("basket", "message"),
    [
        ("tea", "bare string"),
        (None, "not NoneType"),
        (7, "not int"),
        ({"tea": 2}, "not dict"),
        (b"tea", "not bytes"),
        ([1, None], "not NoneType"),
        ([1, True], "not bool"),
        ([1, 1.0], "not float"),
        ([float("nan")], "not float"),
        (np.array([True]), "not bool"),
        ([np.float64(1)], "not float64"),
        ([Decimal(1)], "not Decimal"),
        ([uuid.UUID(int=1)], "not UUID"),
        ([["tea"]], "not list"),
        ([2**64], "64 bits"),
        (["\ud800"], "not valid Unicode"),
    ],
)
def test_a_refusal_says_which_basket_and_keeps_those_before(container, basket, message):
    miner = Miner()
    with pytest.raises(Rejected, match=rf"basket 200 .*200 before it applied.*{message}") as caught:
        miner.add_many(container([[1, "a"]] * 200 + [basket] + [["a"]] * 99))
    assert (caught.value.index, caught.value.applied, caught.value.reason) == (
        200,
        200,
        "malformed",
    )
    assert (miner.count([]), miner.count([1, "a"]), miner.stats.rejected) == (200, 200, 1)


def test_any_collection_of_items_is_a_basket():
    def baskets():
        return [
            *[(1, "a"), {1, "a"}, deque([1, "a"]), {1: 0, "a": 0}.keys(), iter([1, "a"])],
            *[[np.int8(1), np.str_("a")], np.array([1, "a"], object), pd.Series([1, "a"])],
        ]

    miner = Miner()
    miner.add_many([basket for _ in range(20) for basket in baskets()])
    assert miner.count([1, "a"]) == 160
    assert ruletide.mine(baskets()).itemsets[1] == ruletide.Itemset((1, "a"), 8, 1.0)


@pytest.mark.parametrize("baskets", ["sales.csv", pd.DataFrame({"a": [1]}), {"r1": ["a"]}, None])
def test_what_is_not_a_list_of_baskets(baskets):
    with pytest.raises(ruletide.InputError, match="expected a list of baskets"):
        Miner().feed(baskets)


def test_an_iterator_is_not_read_ahead():
    def reusing_one_list():
        basket = []
        for item in ["a", "b", None, "c"]:
            basket[:] = [item]
            yield basket

    miner, feed = Miner(), reusing_one_list()
    with pytest.raises(Rejected):
        miner.add_many(feed)
    miner.add_many(feed)
    assert [miner.count([item]) for item in "abc"] == [1, 1, 1]


def test_a_handler_takes_refusals_and_the_stream_goes_on():
    class Handler:
        @ruletide.hookimpl
        def ruletide_rejected(self, event, reason, error):
            seen.append((error.index, reason, event.id))

    seen, miner = [], Miner(window=Tumbling("1h", grace=0), plugins=[Handler()])
    miner.advance(NOON)
    miner.add_many(
        [
            Event(["a"], "r1", NOON),
            Event(["a"], "r1", NOON),
            Event(["b"], "r1", NOON),
            Event(id="r2", op="void"),
            Event(["a"], "r3", NOON - timedelta(seconds=1)),
            Event(["a"], "r4", "yesterday"),
            Event(["a"], op="append"),
            Event(["a"], 1.5),
            Event(["a"], "r5", NOON, "refund"),
            Event(["a"], "r6", NOON),
        ]
    )
    assert seen[:4] == [
        (2, "conflict", "r1"),
        (3, "unknown_id", "r2"),
        (4, "late", "r3"),
        (5, "malformed", "r4"),
    ]
    stats = miner.stats
    assert (stats.applied, stats.duplicates, stats.rejected, stats.late) == (2, 1, 7, 1)


@pytest.mark.parametrize(
    "time",
    [
        *["2026-03-01T12:00:00Z", "2026-03-01 13:00", "2026-03-01T07:00-05:00", "1772366400"],
        *[1772366400, 1772366400.0, 1772366400000, np.int64(1772366400), NOON],
        *[datetime(2026, 3, 1, 13), pd.Timestamp(NOON), np.datetime64("2026-03-01T13:00", "ns")],
    ],
)
def test_spellings_of_a_time(time):
    miner = Miner(window=Sliding("1h", timezone="Europe/Paris"))
    miner.add(["a"], time=time)
    assert miner.snapshot().end == NOON


@pytest.mark.parametrize(
    "time",
    [
        True,
        float("nan"),
        float("inf"),
        1772366400 * 10**6,
        pd.NaT,
        np.datetime64("NaT"),
        "",
        [1],
        "20261301093000",
    ],
)
def test_what_is_not_a_time(time):
    with pytest.raises(Rejected, match="is not ISO 8601"):
        Miner().add(["a"], time=time)


def test_a_sale_with_no_time_takes_the_present():
    miner, before = Miner(window=Sliding("1h")), datetime.now(UTC)
    miner.add(["a"])
    miner.add_many([["a"]] * 100)
    assert before <= miner.snapshot().end <= datetime.now(UTC)
    assert miner.count(["a"]) == 101


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Tumbling(0), "above zero"),
        (lambda: Tumbling(None), "above zero"),
        (lambda: Tumbling(1.5), "such as '15m'"),
        (lambda: Tumbling("1 month"), "such as '15m'"),
        (lambda: Tumbling("1d12h"), "mixes calendar days"),
        (lambda: Sliding("1d", every=100), "must both be"),
        (lambda: Tumbling(100, grace="1m"), "boundaries in time"),
        (lambda: Tumbling("1d", timezone="Mars/Olympus"), "no timezone"),
        (lambda: Tumbling("1d", origin="soon"), "origin"),
        (lambda: Tumbling("1d", zone="UTC"), "not 'zone'"),
    ],
)
def test_a_window_that_makes_no_sense(make, message):
    with pytest.raises(ruletide.OptionError, match=message):
        make()


def test_spellings_of_a_window():
    assert Sliding("1w", every="90m") == Sliding(timedelta(7), every="1h 30m")
    assert Tumbling("1d") != Tumbling("24h")
    window = Tumbling("1d", timezone=timezone(timedelta(hours=-3)), origin=date(2026, 1, 1))
    assert repr(window) == "Tumbling('1d', timezone='UTC-03:00', origin='2026-01-01T00:00:00')"


def test_a_long_gap_is_one_empty_snapshot():
    miner = Miner(window=Tumbling("1s"))
    heard = listen(miner)
    miner.add(["a"], time=NOON)
    miner.advance(NOON + timedelta(days=36_500))
    assert [snapshot.n_baskets for snapshot in heard] == [1, 0]


@pytest.mark.parametrize("n", [1, 100])
def test_a_fast_till_makes_no_other_late(n):
    miner, stamp = Miner(window=Tumbling("10m", grace=0)), instant_of(NOON, UTC)
    heard = listen(miner)
    events = [
        Event(["fast"], time=NOON + timedelta(minutes=25)),
        Event(["a"], time=NOON),
        Event(["a"]),
    ]
    miner.feed(ruletide.EventBatch(events * n, np.full(3 * n, stamp), is_trusted=True))
    early = ruletide.EventBatch([Event(["a"], time=NOON)] * n, np.full(n, stamp - 25 * HOUR), True)
    with pytest.raises(Rejected, match="too far in the future"):
        raise miner.feed(early)[0]
    miner.advance(NOON + timedelta(minutes=30))
    assert [snapshot.n_baskets for snapshot in heard] == [2 * n, 0, n]


def test_a_boundary_is_mined_only_for_a_subscriber():
    calls = []
    miner = Miner(
        window=Tumbling(2),
        min_count=1,
        metrics=[ruletide.metric(lambda r: calls.append(1) or 0, name="spy")],
    )
    miner.add_many([["a", "b"]] * 4)
    heard = listen(miner)
    miner.add_many([["a", "b"]] * 2)
    miner.unsubscribe(heard.append)
    miner.add_many([["a", "b"]] * 2)
    assert ([snapshot.sequence for snapshot in heard], calls) == ([3], [1])


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_a_subscribers_error_reaches_the_caller_and_costs_no_event(error):
    miner = Miner(window=Tumbling("1h", grace=0), min_count=1)

    @miner.subscribe
    def fail(snapshot):
        if snapshot.sequence == 1:
            raise error

    heard, events = listen(miner), [Event([n], time=NOON + timedelta(hours=n)) for n in range(3)]
    with quorum_of(1), pytest.raises(error, match="had dealt with 2 baskets"):
        miner.add_many(events)
    miner.add_many(events[2:])
    miner.flush()
    assert [snapshot.itemsets[0].items for snapshot in heard] == [(0,), (1,), (2,)]


def test_a_subscriber_may_ask_but_not_feed():
    miner, counts = Miner(window=Tumbling(2)), []
    miner.subscribe(lambda _: counts.append(miner.count(["a"])))
    miner.subscribe(lambda _: miner.add(["b"]))
    with pytest.raises(ruletide.RuletideError, match="can't feed"):
        miner.add_many([["a"]] * 2)
    assert (counts, miner.count([])) == ([2], 0)


def test_the_snapshot_hook_and_a_blow_up_at_a_boundary():
    class Hook:
        @ruletide.hookimpl
        def ruletide_snapshot(self, snapshot):
            heard.append(snapshot)

    heard, miner = [], Miner(window=Tumbling(1), min_count=1, plugins=[Hook()], changes=True)
    miner.add_many([["a", "b"], range(40), ["a", "b"]])
    assert [len(snapshot.rules) for snapshot in heard] == [2, 0, 2]
    assert "has 40 items" in heard[1].error


@pytest.mark.parametrize(
    "window",
    [Landmark(), Sliding(150, every=40), Sliding("150s", every="1s", grace="3s")],
    ids=repr,
)
def test_other_threads_see_whole_events(window):
    """Each basket holds its own number, so a snapshot says which events it has seen."""
    stream = [[n, "all", f"of3={n % 3}"] for n in range(700)]
    miner, n_added, seen = Miner(window=window, min_count=1, max_length=2), 0, []
    miner.subscribe(lambda snapshot: None)
    done, looked = threading.Event(), threading.Semaphore(0)

    def watch():
        while not done.is_set():
            seen.append((n_added, miner.snapshot()))
            looked.release()

    watchers, interval = [threading.Thread(target=watch) for _ in range(2)], sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    try:
        for watcher in watchers:
            watcher.start()
        for start in range(0, len(stream), 100):
            events = [
                Event(stream[n], n, NOON + timedelta(seconds=n)) for n in range(start, start + 100)
            ]
            for event in events[:20]:
                miner.add(event)
                n_added += 1
            miner.add_many(events[20:])
            n_added += 80
            assert looked.acquire(timeout=60)
    finally:
        done.set()
        for watcher in watchers:
            watcher.join()
        sys.setswitchinterval(interval)

    for n_before, snapshot in seen[:: 1 + len(seen) // 40]:
        n = 1 + max(
            (s.items[0] for s in snapshot.itemsets if isinstance(s.items[0], int)), default=-1
        )
        assert n >= n_before
        assert_exact(snapshot, stream[:n][-150 if window.size else 0 :], min_count=1, max_length=2)


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
@pytest.mark.parametrize("feed", [list, iter])
@pytest.mark.parametrize(
    "window", [Sliding(3000, every=2000), Sliding("50m", every="30m")], ids=repr
)
def test_ctrl_c_at_any_moment_leaves_the_window_whole(feed, window):
    events = [Event([n, n % 7], n, NOON + timedelta(seconds=n)) for n in range(9000)]
    expected = Miner(window=window, min_count=100)
    expected.add_many(events)
    usual = signal.signal(signal.SIGALRM, lambda *_: signal.raise_signal(signal.SIGINT))
    try:
        for trial in range(1, 25):
            miner = Miner(window=window, min_count=100)
            miner.subscribe(lambda snapshot: None)
            with suppress(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, trial * 0.0011)
                miner.add_many(feed(events))
                signal.setitimer(signal.ITIMER_REAL, 0)
            miner.add_many(events[miner.stats.applied :])  # at worst, the first is a duplicate
            check_store(miner)
            assert miner.count([]) == expected.count([])
            assert miner.count([8999, 8999 % 7]) == 1
    finally:
        signal.signal(signal.SIGALRM, usual)


def test_a_miner_that_failed_in_the_middle_of_a_change_refuses_to_go_on(monkeypatch):
    miner = Miner()
    miner.add(["a"])
    monkeypatch.setattr("ruletide.engine.tree.fptree.FPTree.insert", Mock(side_effect=MemoryError))
    with pytest.raises(MemoryError):
        miner.snapshot()
    with pytest.raises(ruletide.RuletideError, match="stopped by MemoryError"):
        miner.snapshot()


def test_boundaries_that_no_one_hears_are_counted_without_being_visited():
    miner = Miner(window=Landmark(every="1s", grace=0))
    miner.add(["a"], time=NOON)
    miner.advance(NOON + timedelta(days=10_000))
    assert miner.stats.boundaries == 10_000 * 86_400


@pytest.mark.parametrize(
    ("labels", "offsets", "codes", "times", "message"),
    [
        ("ab", [0, 2, 5_000_000], [0, 1, 0], None, "offsets must rise"),
        ("ab", [0, 3, 2, 3], [0, 1, 0], None, "offsets must rise"),
        ("ab", [], [], None, "offsets must rise"),
        ("ab", [0, 2], [0, -1], None, "codes must be places"),
        ("ab", [0, 2], [0, 2], None, "codes must be places"),
        ("ab", [0, 2], [0, 0.5], None, "arrays of ints"),
        ("ab", [0, 1, 2], [0, 1], np.zeros(1, "datetime64[us]"), "as many times"),
        ([None], [0, 1], [0], None, "not NoneType"),
    ],
)
def test_a_table_that_does_not_add_up(labels, offsets, codes, times, message):
    with pytest.raises(ruletide.InputError, match=message):
        ruletide.Baskets(list(labels), np.array(offsets), np.array(codes), times)


@pytest.mark.parametrize(("days", "n_repeats"), [(150, 1001), (20_000, 1)])
def test_a_landmark_does_not_repeat_itself_for_every_hour_of_a_gap(days, n_repeats):
    miner = Miner(window=Landmark(every="1h", grace=0), rules=False, min_count=1)
    heard = listen(miner)
    miner.add_many([Event(["a"], time=NOON - timedelta(days)), Event(["a"], time=NOON)])
    miner.flush()
    assert [snapshot.n_baskets for snapshot in heard] == [1] * n_repeats + [2]
    assert heard[-1].sequence == days * 24 + 1

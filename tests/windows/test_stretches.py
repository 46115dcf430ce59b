"""Where `recent` cuts a window. The state machine checks the baskets on each side."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from internals import quorum_of, stretches_at_boundary, stretches_in

import ruletide
from ruletide import Landmark, Miner, OptionError, Sliding, Tumbling

LONDON, HOUR = ZoneInfo("Europe/London"), timedelta(hours=1)


def cuts(window, times, **options):
    """For each boundary: the baskets in each stretch, and the bounds."""
    miner, found = Miner(window=window, **options), []
    miner.subscribe(lambda _: found.append(stretches_at_boundary(miner)))
    miner.add_many([ruletide.Event(["tea"], time=time) for time in times])
    return [(len(before), len(recent), bounds) for before, recent, bounds in found]


def hourly(start, n):
    return [start + at * HOUR for at in range(n)]


@pytest.mark.parametrize(
    ("window", "recent", "message"),
    [
        (Sliding("7d", every="1d"), 100, "recent must be a span of time"),
        (Sliding(100, every=10), "1d", "recent must be a number of baskets"),
        (Sliding("7d", every="1d"), "1w", "must be shorter than"),
        (Tumbling(10), 11, "must be shorter than"),
        (Sliding(100), 10, "recent needs a window with boundaries"),
        (Landmark(10), 0, "recent must be above zero"),
        (Landmark("1d"), "soon", "recent can't be 'soon'"),
    ],
)
def test_a_length_that_does_not_suit_the_window_is_refused(window, recent, message):
    with pytest.raises(OptionError, match=message):
        Miner(window=window, recent=recent)


def test_a_quarter_of_four_weeks_is_a_calendar_week():
    times = hourly(datetime(2026, 3, 1, tzinfo=UTC), 31 * 24)
    with quorum_of(1):
        *_, (n_before, n_recent, bounds) = cuts(Sliding("28d", "1d", timezone=LONDON), times)
    assert bounds.since == datetime(2026, 3, 24, tzinfo=LONDON)
    assert (n_before, n_recent) == (21 * 24, 7 * 24 - 1)


def test_a_young_stream_is_cut_in_the_middle():
    found = cuts(Landmark(every=4), [None] * 24, recent=7)
    assert [(before, recent, bounds.is_complete) for before, recent, bounds in found] == [
        *((n, n, False) for n in (2, 4, 6)),
        *((n, 7, True) for n in (9, 13, 17)),
    ]


@pytest.mark.parametrize("window", [Tumbling("1d"), Sliding("2d", every="1d")], ids=repr)
@pytest.mark.parametrize(("opens", "is_complete"), [(8, True), (20, False)])
def test_a_first_day_counts_if_it_began_in_the_morning(window, opens, is_complete):
    with quorum_of(1):
        found = cuts(window, hourly(datetime(2026, 3, 2, opens, tzinfo=UTC), 50), changes=True)
    assert [bounds.is_complete for *_, bounds in found[:2]] == [False, is_complete]


def test_a_stray_does_not_stretch_a_landmark():
    times = [datetime(1990, 1, 1, tzinfo=UTC), *hourly(datetime(2026, 3, 1, tzinfo=UTC), 13 * 24)]
    *_, (n_before, n_recent, _) = cuts(Landmark(every="1d"), times)
    assert (n_before, n_recent) == (9 * 24 + 1, 3 * 24)


@pytest.mark.parametrize(
    ("options", "n_kept"),
    [
        ({"metrics": ["leverage"]}, 0),
        ({"changes": True}, 10),
        ({"metrics": [ruletide.metric(lambda r: r.count, name="own")]}, 10),
    ],
)
def test_the_window_before_is_kept_only_if_it_may_be_read(options, n_kept):
    miner = Miner(window=Tumbling(10), **options)
    miner.add_many([["tea"]] * 24)
    before, recent, _ = stretches_in(miner)()
    assert (before.n, recent.n) == (n_kept, 4)


@pytest.mark.parametrize("window", [Tumbling(10), Sliding(14, every=4)], ids=repr)
def test_a_copy_has_the_stretches_of_its_own_moment(window):
    miner = Miner(window=window, changes=True)
    miner.add_many([["old"]] * 20 + [["new"]] * 4)
    stretches = stretches_in(miner, detached=True)
    miner.add_many([["later"]] * 30)
    before, recent, _ = stretches()
    found = [(view.labels(view.header().items), view.n) for view in (before, recent)]
    assert found == [(["old"], 10), (["new"], 4)]

"""Planted changes are reported, and noise is not."""

from dataclasses import replace

import pytest
from oracle import fisher

import ruletide
from ruletide import Landmark, Sliding, Tumbling
from ruletide.simulate import SPARSE, Cafe


def boundaries(baskets, window, **options):
    miner, heard = ruletide.Miner(window=window, changes=True, **options), []
    miner.subscribe(heard.append)
    miner.add_many(baskets)
    return heard


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("window", "days"),
    [
        (Tumbling("7d"), 7),
        (Sliding("28d", every="7d"), 28),
        (Sliding("7d", every="1d"), 7),
        (Sliding(7000, every=2000), 9),
    ],
    ids=repr,
)
def test_each_planted_change_is_reported(seed, window, days):
    cafe, day, reported = Cafe(seed), 0, []
    miner = ruletide.Miner(window=window, changes=True)
    miner.subscribe(
        lambda s: reported.extend((day, c.antecedent, c.consequent, c.kind) for c in s.changes)
    )
    for day in range(100):
        miner.add_many(cafe.days(1, day))
    for planted in cafe.changes():
        assert any(
            (day, *planted[1:]) in reported for day in range(planted.day, planted.day + days + 1)
        )


@pytest.mark.parametrize(
    ("cafe", "window", "options"),
    [
        (Cafe(), Tumbling(1000), {}),
        (Cafe(), Tumbling(1000), {"min_count": 3, "min_confidence": 0.3}),
        (Cafe(), Sliding("7d", every="1d"), {"min_support": 0.002}),
        (Cafe(), Landmark(every=1000), {}),
        (replace(SPARSE, baskets_per_day=1000), Sliding(4000, every=1000), {"min_count": 12}),
    ],
    ids=["tumbling", "rare rules", "sliding", "landmark", "sparse"],
)
def test_a_steady_stream_is_quiet(cafe, window, options):
    heard = boundaries(cafe.steady().days(160), window, **options)
    assert all(snapshot.rules for snapshot in heard)
    assert sum(bool(snapshot.changes) for snapshot in heard) <= len(heard) / 20


def test_the_recent_stretch_is_tested_against_the_rest():
    def block(both):
        return [["a", "b"]] * both + [["a"]] * (100 - both)

    stream = block(60) + block(75) * 8 + block(90)
    first, second = boundaries(stream, Sliding(900, every=100), consequent="b", recent=100)
    [change] = second.changes
    assert (first.changes, change.before.count, change.after.count) == ((), 660, 690)
    assert change.p_value == pytest.approx(2 * fisher(90, 100, 690, 900))


def test_a_rule_that_appears_by_its_support_alone():
    usual = [["tea"]] * 200
    _, feast = boundaries(usual + [["turkey", "stuffing"]] * 30 + usual[30:], Tumbling(200))
    assert {(c.kind, c.measure, c.before.count) for c in feast.changes} == {
        ("appeared", "support", 0)
    }


def test_each_group_has_its_own_changes():
    def week(north):
        pairs = [["a", "b"]] * north + [["a"]] * (100 - north), [["a", "b"]] * 60 + [["a"]] * 40
        return [[*b, f"store={name}"] for name, some in zip("NS", pairs, strict=True) for b in some]

    *_, north, south = boundaries(week(60) + week(95), Tumbling(200), by="store", consequent="b")
    assert [(c.kind, c.before.count, c.after.count) for c in north.changes] == [
        ("strengthened", 60, 95)
    ]
    assert (south.group, len(south.changes)) == ("S", 0)

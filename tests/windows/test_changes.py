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


def pairs(both, alone, n=200):
    return [["a", "b"]] * both + [["a"]] * alone + [["c"]] * (n - both - alone)


@pytest.mark.parametrize("every", [200, 1400])
@pytest.mark.parametrize("usual", [10, 60], ids=["appears", "strengthens"])
def test_a_burst_has_no_echo(usual, every):
    def day(number):
        both = 95 if 42 <= number < 49 else usual + number * 7 % 5
        return pairs(both, 100 - both)

    stream = [basket for number in range(91) for basket in day(number)]
    heard = boundaries(stream, Sliding(5600, every=every), consequent="b", min_confidence=0.25)
    told = [(s.bounds.places[1] // 200, change.kind) for s in heard for change in s.changes]
    assert told
    assert all(42 < day <= 49 and kind in ("appeared", "strengthened") for day, kind in told)


def test_a_rule_whose_count_fell_did_not_strengthen():
    stream = pairs(75, 75) * 4 + pairs(72, 8)
    _, snapshot = boundaries(stream, Sliding(800, every=200), consequent="b", fdr=None)
    [change] = snapshot.changes
    assert (change.kind, change.before.count, change.after.count) == ("strengthened", 300, 297)
    assert change.p_value == 1


@pytest.mark.parametrize("window", [Tumbling(3000), Sliding(12_000, every=3000)], ids=repr)
@pytest.mark.parametrize(
    ("buyers", "walk_ins", "is_change"), [(1, 0, False), (40, 0, True), (40, 1500, True)]
)
def test_one_customer_is_no_change(window, buyers, walk_ins, is_change):
    usual = [
        ruletide.Event(["tea"], customer=at if at >= walk_ins else "walk-in") for at in range(3000)
    ]
    new = [ruletide.Event(["gin", "lime"], customer=f"new {at % buyers}") for at in range(40)]
    *_, last = boundaries(usual * 4 + usual[40:] + new, window, min_count=20)
    assert {change.kind for change in last.changes} == ({"appeared"} if is_change else set())

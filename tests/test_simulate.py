from collections import Counter
from dataclasses import replace
from datetime import date, time
from itertools import combinations, islice

import pytest

from ruletide.simulate import DENSE, HABITS, MENU, SPARSE, Cafe, Habit

SHOP = Cafe(baskets_per_day=200, extra_items=500, turnover=0.1)


def measure(baskets, rule):
    """A rule's support and confidence."""
    prompted = [basket for basket in map(set, baskets) if basket.issuperset(rule.antecedent)]
    count = sum(basket.issuperset(rule.consequent) for basket in prompted)
    return count / len(baskets), count / len(prompted)


def products(baskets):
    return set(baskets.labels) - set(MENU)


def test_the_seed_decides_the_stream():
    assert list(Cafe(seed=1).days(1)) == list(Cafe(seed=1).days(1))
    assert list(Cafe(seed=1).days(1)) != list(Cafe(seed=2).days(1))


@pytest.mark.parametrize("cafe", [Cafe(baskets_per_day=200), SHOP])
def test_every_way_of_asking_gives_the_same_stream(cafe):
    whole = cafe.days(16)
    baskets = list(whole)
    assert len(baskets) == 3200
    assert [basket for day in range(16) for basket in cafe.days(1, day)] == baskets
    assert list(cafe.baskets(450)) == baskets[:450]
    assert [event.items for event in islice(cafe.events(), 450)] == baskets[:450]

    events = list(cafe.events(2, start_day=14))
    assert [event.items for event in events] == baskets[2800:]
    assert [event.time for event in events] == whole.times[2800:].tolist()
    assert len({event.id for event in events}) == 400


def test_no_baskets():
    assert list(Cafe().baskets(0)) == list(Cafe().days(0)) == list(Cafe().events(0)) == []


def test_sales_are_in_order_and_within_opening_hours():
    times = Cafe().days(2, start_day=3).times.tolist()
    assert times == sorted(times)
    assert all(time(7) <= moment.time() < time(18) for moment in times)
    assert Counter(t.date() for t in times) == {date(2026, 1, 8): 1000, date(2026, 1, 9): 1000}


@pytest.mark.parametrize("baskets", [Cafe().baskets(5), SHOP.days(2, 1000), DENSE.baskets(50)])
def test_baskets_are_sets_and_labels_are_just_what_they_use(baskets):
    assert all(0 < len(basket) == len(set(basket)) for basket in baskets)
    assert sorted(baskets.labels) == sorted({item for basket in baskets for item in basket})


def test_a_steady_cafe_keeps_its_first_habits():
    cafe = Cafe().steady()
    assert cafe.changes() == []
    baskets = list(cafe.days(28, start_day=100))
    for habit in HABITS:
        assert measure(baskets, habit)[1] == pytest.approx(habit.confidence(0), abs=0.04)


def test_the_planted_changes():
    assert Cafe().changes() == [
        (14, ("hot chocolate",), ("marshmallows",), "appeared"),
        (28, ("soup",), ("bread",), "strengthened"),
        (42, ("porridge",), ("honey",), "vanished"),
        (56, ("bagel",), ("cream cheese",), "weakened"),
        (70, ("brownie",), ("ice cream",), "appeared"),
    ]


def test_the_kind_of_a_change_depends_on_the_threshold():
    cafe = Cafe(habits=(Habit(("tea",), ("cake",), ((0, 0.2), (3, 0.4))),))
    kinds = [[change.kind for change in cafe.changes(level)] for level in (0.2, 0.4, 0.5)]
    assert kinds == [["strengthened"], ["appeared"], []]


@pytest.mark.parametrize("change", Cafe().changes(), ids=lambda change: change.kind)
def test_a_week_of_sales_shows_each_change(change):
    weeks = [measure(Cafe().days(7, day), change) for day in (change.day - 7, change.day)]
    is_rule = [support >= 0.01 and confidence >= 0.5 for support, confidence in weeks]
    assert is_rule == [change.kind != "appeared", change.kind != "vanished"]
    rise = weeks[1][1] - weeks[0][1]
    assert rise > 0.2 if change.kind in ("appeared", "strengthened") else rise < -0.2


def test_turnover_retires_products_for_good():
    cafe = replace(SHOP, baskets_per_day=2000, extra_items=100)
    first, halfway, later = (products(cafe.days(1, day)) for day in (0, 5, 10))
    assert len(first) == len(halfway) == len(later) == 100
    assert len(first & halfway) == pytest.approx(50, abs=2)
    assert not first & later
    assert products(cafe.steady().days(1, 10)) == first


def test_sparse_has_a_long_tail_and_products_that_sell_together():
    baskets = SPARSE.baskets(10_000)
    assert len(baskets.codes) / len(baskets) == pytest.approx(10, abs=1)
    assert len(baskets.labels) > 10_000
    singles = Counter(item for basket in baskets for item in basket)
    pairs = Counter(pair for basket in baskets for pair in combinations(basket, 2))
    strong = [(a, b) for (a, b), count in pairs.items() if count >= max(10, singles[b] / 2)]
    assert len(strong) > 300


def test_dense_has_long_baskets_of_few_items():
    baskets = DENSE.baskets(1000)
    assert len(baskets.labels) == 80
    assert len(baskets.codes) / len(baskets) > 20

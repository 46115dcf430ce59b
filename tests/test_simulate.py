import zlib
from collections import Counter
from dataclasses import replace
from datetime import date, time
from itertools import combinations, islice

import numpy as np
import pytest

import ruletide
from ruletide.simulate import (
    DEMO,
    DENSE,
    HABITS,
    MENU,
    PATTERNS,
    SPARSE,
    Bundle,
    Cafe,
    Habit,
    HeavyCustomer,
    Link,
    Season,
    Shop,
    Substitutes,
    Variants,
)

SHOP = Cafe(baskets_per_day=200, extra_items=500, turnover=0.1)
EVERYTHING = {
    "size_spread": 0.8,
    "regulars": 0.5,
    "patterns": PATTERNS,
    "prices": True,
    "weekly": 0.4,
}


def measure(baskets, rule):
    """A rule's support and confidence."""
    prompted = [basket for basket in map(set, baskets) if basket.issuperset(rule.antecedent)]
    count = sum(basket.issuperset(rule.consequent) for basket in prompted)
    return count / len(baskets), count / len(prompted)


def products(baskets):
    return set(baskets.labels) - set(MENU)


def holders(baskets, *items):
    """For each item, a row that says which baskets have it."""
    baskets = list(baskets)
    return np.array([[item in basket for basket in baskets] for item in items])


def sizes(baskets):
    return np.diff(baskets.offsets)


def sales(baskets):
    """Each basket's items, time, amounts and customer."""
    amounts = [list(each / 10_000) for each in np.split(baskets.amounts, baskets.offsets[1:-1])]
    customers = [customer or None for customer in baskets.customers.tolist()]
    return list(zip(baskets, baskets.times.tolist(), amounts, customers, strict=True))


@pytest.mark.parametrize(
    ("cafe", "checksum"),
    [
        (Cafe(), 2527218959),
        (replace(SPARSE, baskets_per_day=200), 2467348457),
        (replace(DENSE, baskets_per_day=200), 504603473),
        (SHOP, 3864703150),
    ],
)
def test_a_cafe_gives_the_baskets_of_the_first_release(cafe, checksum):
    baskets = cafe.days(2, 27)
    assert zlib.crc32(repr((list(baskets), baskets.times.tolist())).encode()) == checksum
    assert baskets.amounts is baskets.customers is None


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


@pytest.mark.parametrize("shop", [Shop(1, 50, **EVERYTHING), replace(SHOP, **EVERYTHING)])
def test_amounts_and_customers_are_the_same_every_way_too(shop):
    whole = sales(shop.days(8))
    assert [sale for day in range(8) for sale in sales(replace(shop).days(1, day))] == whole
    n = 3 * shop.baskets_per_day  # more than the first three days have
    assert sales(shop.baskets(n)) == whole[:n]
    assert [(e.items, e.time, e.amounts, e.customer) for e in shop.events(8)] == whole


def test_a_miner_takes_the_same_money_and_customers_from_events_and_from_a_table():
    miner, query = ruletide.Miner(), {"metrics": ["amount", "customers"], "min_support": 0.02}
    miner.add_many(DEMO.events(1))
    rules = list(ruletide.mine(DEMO.days(1), **query).rules)
    assert rules
    assert list(miner.snapshot(**query).rules) == rules


@pytest.mark.parametrize("shop", [Cafe(), Shop(**EVERYTHING)])
def test_no_baskets(shop):
    assert list(shop.baskets(0)) == list(shop.days(0)) == list(shop.events(0)) == []


def test_sales_are_in_order_and_within_opening_hours():
    times = Cafe().days(2, start_day=3).times.tolist()
    assert times == sorted(times)
    assert all(time(7) <= moment.time() < time(18) for moment in times)
    assert Counter(t.date() for t in times) == {date(2026, 1, 8): 1000, date(2026, 1, 9): 1000}


@pytest.mark.parametrize(
    "baskets",
    [
        Cafe().baskets(5),
        SHOP.days(2, 1000),
        DENSE.baskets(50),
        Shop(**EVERYTHING).baskets(500),
        replace(SHOP, **EVERYTHING).days(2, 1000),
    ],
)
def test_baskets_are_sets_and_labels_are_just_what_they_use(baskets):
    assert all(0 < len(basket) == len(set(basket)) for basket in baskets)
    assert sorted(baskets.labels) == sorted({item for basket in baskets for item in basket})


@pytest.mark.parametrize("cafe", [Cafe().steady(), DEMO.steady()])
def test_a_steady_cafe_keeps_its_first_habits(cafe):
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
@pytest.mark.parametrize("cafe", [Cafe(), DEMO], ids=["plain", "demo"])
def test_a_week_of_sales_shows_each_change(cafe, change):
    weeks = [measure(cafe.days(7, day), change) for day in (change.day - 7, change.day)]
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


def test_the_spread_gives_sizes_a_heavy_tail_and_keeps_their_mean():
    even, uneven = (sizes(Shop(products=100_000, size_spread=s).days(20)) for s in (0, 0.8))
    assert [even.mean(), uneven.mean()] == pytest.approx([8, 8], abs=0.2)
    assert even.max() < 25 < np.percentile(uneven, 99)


@pytest.mark.parametrize(
    ("name", "shop"),
    [
        ("groceries.csv", Shop(products=169, picks=4.7)),
        ("retail.dat.gz", Shop(products=16_000, picks=10.5, size_spread=0.75)),
        ("online_retail.dat.gz", Shop(products=4000, picks=30, size_spread=1.3)),
    ],
)
def test_sizes_can_match_those_of_real_shops(data, name, shop):
    both = ruletide.read(data / name), shop.days(50)
    real, simulated = (np.percentile(sizes(baskets), [50, 90, 99]) for baskets in both)
    assert simulated == pytest.approx(real, rel=0.2, abs=1)


def test_popularity_follows_zipfs_law():
    baskets = Shop(products=100_000).days(20)
    ranks = np.array([int(label.removeprefix("sku-")) for label in baskets.labels])[baskets.codes]
    by_decade, _ = np.histogram(ranks, [100, 1000, 10_000, 100_000])
    assert by_decade == pytest.approx([by_decade.mean()] * 3, rel=0.05)
    assert ranks.max() < 100_000


def test_with_even_sizes_and_nothing_planted_items_are_independent():
    held = holders(Shop(products=50, size_spread=0).days(20), *(f"sku-{n}" for n in range(10)))
    assert np.abs(np.corrcoef(held) - np.eye(10)).max() < 0.04


def test_regulars_visit_unevenly_and_mostly_buy_their_lists():
    baskets = Shop(products=50_000, regulars=0.6, households=30, list_size=5).days(10)
    visits = Counter(baskets.customers.tolist())
    assert visits.pop(0) / len(baskets) == pytest.approx(0.4, abs=0.02)
    assert len(visits) == 30
    assert max(visits.values()) > 10 * min(visits.values())
    lists = set()
    for customer, count in visits.most_common(5):
        own = baskets.take(np.flatnonzero(baskets.customers == customer))
        bought = Counter(item for basket in own for item in basket)
        usual = {item: n / count for item, n in bought.items() if n > count / 4}
        assert list(usual.values()) == pytest.approx([0.8] * 5, abs=0.07)
        assert len(bought) > count  # chance picks
        lists.add(frozenset(usual))
    assert len(lists) == 5


@pytest.mark.parametrize(("items", "share", "confidence"), [("ab", 0.05, 1), ("abcde", 0.1, 0.3)])
def test_a_bundle_has_its_share_and_confidence(items, share, confidence):
    shop = Shop(patterns=(Bundle(tuple(items), share, confidence),))
    held = holders(shop.days(20), *items)
    whole = held.all(axis=0)
    assert whole.mean() == pytest.approx(share, rel=0.1)
    assert [whole[row].mean() for row in held] == pytest.approx([confidence] * len(items), abs=0.03)


def test_patterns_only_add_their_own_products_and_favour_large_baskets():
    plain, planted = Shop().days(10), Shop(patterns=PATTERNS).days(10)
    assert [[item for item in basket if "sku" in item] for basket in planted] == list(plain)
    for row in holders(planted, *(pattern.items[0] for pattern in PATTERNS)):
        assert sizes(plain)[row].mean() > 1.3 * sizes(plain).mean()


def test_variants_go_with_each_other_alike():
    held = holders(Shop(patterns=(Variants(tuple("abcd"), 0.2, 0.4),)).days(20), *"abcd")
    assert held.mean(axis=1) == pytest.approx([0.08] * 4, rel=0.1)
    assert [a[b].mean() for a, b in combinations(held, 2)] == pytest.approx([0.4] * 6, abs=0.04)


@pytest.mark.parametrize("items", ["ab", "abc"])
def test_substitutes_sell_alike_and_seldom_together(items):
    never, seldom, freely = (
        holders(Shop(patterns=(Substitutes(tuple(items), 0.2, overlap),)).days(20), *items)
        for overlap in (0, 0.1, 1)
    )
    assert freely.mean(axis=1) == pytest.approx([0.2] * len(items), rel=0.05)
    assert never.sum(axis=0).max() == 1
    assert never.mean(axis=1) == pytest.approx([never.mean()] * len(items), rel=0.05)
    several = [(held.sum(axis=0) > 1).sum() for held in (seldom, freely)]
    assert several[0] / several[1] == pytest.approx(0.1, abs=0.025)


def test_substitutes_share_their_companion():
    pattern = Substitutes(("a", "b"), 0.1, companion="c", confidence=0.5)
    a, b, c = holders(Shop(size_spread=0, patterns=(pattern,)).days(20), *"abc")
    shares = [c[a].mean(), c[b].mean(), c[~a & ~b].mean()]
    assert shares == pytest.approx([0.55, 0.55, 0.1], abs=0.03)


def test_the_simulator_tells_what_it_planted():
    patterns = (
        Bundle(("a", "b", "c"), 0.1),
        Variants(("d", "e"), 0.1),
        Substitutes(("f", "g"), 0.1),
        Substitutes(("h", "i"), 0.1, companion="j"),
    )
    assert [(kind, "".join(items)) for kind, items in Shop(patterns=patterns).planted()] == [
        ("bundle", "abc"),
        ("bundle", "de"),
        ("substitutes", "fg"),
        ("substitutes", "hi"),
        ("bundle", "hj"),
        ("bundle", "ij"),
    ]
    assert Shop(regulars=0.5).planted() == []


@pytest.mark.parametrize("shop", [Shop(), replace(SHOP, turnover=0)])
def test_each_product_keeps_one_price(shop):
    shop = replace(shop, prices=True, patterns=(Bundle(("a", "b"), 0.1, price=1.15),))
    lines = {
        line for event in shop.events(3) for line in zip(event.items, event.amounts, strict=True)
    }
    prices = dict(lines)
    assert len(prices) == len(lines)
    assert prices["a"] == prices["b"] == 1.15
    assert all(0 < price == round(price, 2) for price in prices.values())
    assert len(set(prices.values())) > 30


def test_a_weekly_rhythm_peaks_on_saturday_and_keeps_the_mean_number_of_baskets():
    shop = Shop(products=100_000, size_spread=0, weekly=0.5)
    days = [sizes(shop.days(1, day)) for day in range(14)]
    assert [len(day) for day in days] == [700, 700, 800, 900, 1250, 1500, 1150] * 2
    means = [1 + 7 * len(day) / 1000 for day in days]
    assert [day.mean() for day in days] == pytest.approx(means, rel=0.05)


def shifted(shift, *items):
    """Which baskets have each item, in the same day without the shift and with it."""
    cafe = Cafe(baskets_per_day=10_000, size_spread=0.6)
    return [holders(each.days(1), *items) for each in (cafe, replace(cafe, shifts=(shift,)))]


@pytest.mark.parametrize(
    "shift",
    [
        Season(("tea", "a"), 2, start=1, end=3),
        Season(("tea",), 0.2, along=("a",), weekdays=(1, 2)),
        Link(("a", "tea"), 0.5, start=1, end=3),
        HeavyCustomer(("tea",), 0.1, start=1, end=3),
    ],
)
def test_a_shift_alters_only_its_own_products_on_its_own_days(shift):
    plain = replace(SHOP, prices=True, patterns=(Bundle(("a", "b"), 0.1),))
    cafe = replace(plain, shifts=(shift,))
    altered = [
        (old.time.weekday(), {*old.items} ^ {*new.items})
        for old, new in zip(plain.events(4), cafe.events(4), strict=True)
        if old != new
    ]
    assert {day for day, _ in altered} == {1, 2}
    own = shift.products[1:] if isinstance(shift, Link) else shift.products
    assert {item for _, items in altered for item in items} == {*own}
    assert list(cafe.days(4)) == [event.items for event in cafe.events(4)]


@pytest.mark.parametrize("factor", [0.3, 3])
def test_a_season_multiplies_sales_and_keeps_the_ties_that_go_along(factor):
    old, new = shifted(Season(("eggs",), factor, along=("toast",)), "eggs", "toast")
    assert new[0].sum() == pytest.approx(factor * old[0].sum(), rel=0.15)
    assert new[1][new[0]].mean() == pytest.approx(0.8, abs=0.1)
    old, new = shifted(Season(("eggs",), factor), "eggs", "toast")
    assert (old[1] == new[1]).all()


def test_a_season_stops_at_every_basket():
    assert shifted(Season(("coffee",), 100), "coffee")[1].all()


@pytest.mark.parametrize("extra_sales", [True, False])
def test_a_link_adds_its_items_or_moves_them(extra_sales):
    old, new = shifted(Link(("quiche", "salad"), 0.6, extra_sales), "quiche", "salad")
    assert new[1][old[0] & ~old[1]].mean() == pytest.approx(0.6, abs=0.1)
    assert (new[1].sum() > old[1].sum()) == extra_sales
    assert new[1].sum() >= old[1].sum()


def test_a_heavy_customer_is_new_and_always_buys_the_items():
    shop = Shop(regulars=0.5, households=9, shifts=(HeavyCustomer(("sku-900",), 0.1),))
    theirs = [event for event in shop.events(1) if event.customer == 10]
    assert len(theirs) == pytest.approx(100, abs=30)
    assert all("sku-900" in event.items for event in theirs)


def test_the_simulator_tells_the_stories_that_it_planted():
    shifts = (
        Season(("tea",), 0.5, along=("cake",), start=9, end=20),
        Season(("quiche",), 0, end=5),
        Season(("eggs",), 3, weekdays=(5, 6)),
        Link(("tea", "muffin"), 0.5, end=50),
        Link(("tea", "cookie"), 0.5, start=30),
        HeavyCustomer(("bacon",), 0.1, start=3),
    )
    cafe = Cafe(habits=HABITS[5:7], shifts=shifts)
    assert cafe.planted_stories() == [
        (5, "rose", ("quiche",), None),
        (9, "fell", ("tea", "cake"), 20),
        (28, "linked", ("soup", "bread"), None),
        (30, "linked", ("tea", "cookie"), None),
        (42, "unlinked", ("porridge", "honey"), None),
        (50, "unlinked", ("tea", "muffin"), None),
    ]
    assert cafe.steady().planted_stories() == []
    assert cafe.steady().shifts == tuple(replace(shift, end=None) for shift in shifts[1:4])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Shop(regulars=50), "Shop.regulars must be from 0 to 1, not 50"),
        (lambda: Shop(products=0), "Shop.products must be at least 1, not 0"),
        (lambda: Cafe(weekly=float("nan")), "Cafe.weekly must be from 0 to 1"),
        (lambda: Bundle(("a",), 0.1), "two or more items"),
        (lambda: Variants("red", 0.1), "two or more items"),
        (lambda: Bundle(("a", "b"), 0.2, 0.1), "confidence must be from 0.2 to 1"),
        (lambda: Shop(patterns=PATTERNS * 2), "'cake mix' is taken"),
        (lambda: Shop(patterns=(Bundle(("a", "sku-1"), 0.1),)), "'sku-1' is taken"),
        (lambda: Cafe(patterns=(Substitutes(("a", "b"), 0.1, companion="tea"),)), "'tea' is taken"),
        (lambda: Season("tea", 2), "a tuple of different items"),
        (lambda: Season(("tea",), 2, start=5, end=5), "Season.end must be at least 6"),
        (lambda: Season(("tea",), 2, weekdays=(7,)), "weekdays must be from 0 to 6"),
        (lambda: Link(("tea",), 0.5), "two or more items"),
        (lambda: Shop(shifts=(Season(("tea",), 2),)), "'tea' doesn't"),
        (lambda: replace(SHOP, shifts=(Season(("sku-40",), 2),)), "'sku-40' doesn't"),
    ],
)
def test_bad_settings_are_refused(make, message):
    with pytest.raises(ruletide.OptionError, match=message):
        make()

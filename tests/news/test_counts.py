"""The counts in a story are those of brute force, under every kind of window and query."""

from dataclasses import replace
from datetime import timedelta

import pytest
from news_stream import START, seasons
from oracle import assert_story_counts, narrowed

import ruletide
from ruletide import Landmark, Sliding, Tumbling
from ruletide.simulate import DEMO, Link, Season

SALES = seasons(30)
SEASONAL = ruletide.Taxonomy(
    ["product", "category"], [[f"season {n}", "Seasonal"] for n in range(6)] + [["tea", "Drinks"]]
)


def boundaries(sales, window, **options):
    miner, snapshots = ruletide.Miner(window=window, changes=True, **options), []
    miner.subscribe(snapshots.append)
    miner.add_many(sales)
    return snapshots


def kinds_of(snapshots):
    return {story.kind for snapshot in snapshots for story in snapshot.news}


def between(sales, start, end):
    return [
        set(sale.items) for sale in sales if (not start or start <= sale.time) and sale.time < end
    ]


@pytest.mark.parametrize(
    ("window", "recent", "n_days"),
    [
        (Sliding("8d", every="1d"), None, 8),
        (Sliding("12d", every="6h"), "2d", 12),
        (Tumbling("2d"), None, 4),
        (Landmark("1d"), "2d", 1000),
    ],
    ids=str,
)
def test_a_window_of_time(window, recent, n_days):
    snapshots = boundaries(SALES, window, recent=recent)
    assert {"rose", "linked", "ended"} <= kinds_of(snapshots)
    for snapshot in snapshots:
        start, cut, end = (snapshot.end - timedelta(days) for days in (n_days, 2, 0))
        assert {story.since for story in snapshot.news if not story.was} <= {cut}
        assert_story_counts(snapshot.news, between(SALES, start, cut), between(SALES, cut, end))


def test_a_window_of_baskets():
    baskets = [set(sale.items) for sale in SALES]
    snapshots = boundaries(baskets, Sliding(1200, every=150))
    assert {"rose", "linked", "ended"} <= kinds_of(snapshots)
    for snapshot in snapshots:
        end = 1050 + 150 * snapshot.sequence
        before, after = baskets[:end][-1200:-300], baskets[:end][-300:]
        assert_story_counts(snapshot.news, before, after)


@pytest.mark.parametrize(
    "scope",
    [{"given": ["a"]}, {"exclude": ["jam", "b"]}, {"taxonomy": SEASONAL, "level": ["category"]}],
    ids=lambda scope: next(iter(scope)),
)
def test_a_narrowed_query(scope):
    snapshots = boundaries(SALES, Sliding("8d", every="1d"), **scope)
    assert {"ended"} < kinds_of(snapshots)
    options = {"taxonomy": None, "level": (), "given": (), "exclude": ()} | scope
    for snapshot in snapshots:
        cut = snapshot.end - timedelta(2)
        sides = between(SALES, snapshot.start, cut), between(SALES, cut, snapshot.end)
        before, after = ([*map(set, narrowed(side, **options)[0])] for side in sides)
        assert_story_counts(snapshot.news, before, after, "taxonomy" in scope)


def test_each_group_has_the_news_of_its_own_baskets():
    stores = {"a": SALES[::2], "b": SALES[1::2]}
    tagged = [
        ruletide.Event([*sale.items, f"store={'ab'[sale.id % 2]}"], sale.id, sale.time)
        for sale in SALES
    ]
    window = Sliding("8d", every="1d")
    snapshots = boundaries(tagged, window, by="store")
    for store, sales in stores.items():
        alone = boundaries([ruletide.Event(s.items, s.id, s.time) for s in sales], window)
        own = [each for each in snapshots if each.group == store]
        assert "rose" in kinds_of(own)
        assert [[*map(str, each.news)] for each in own] == [[*map(str, s.news)] for s in alone]


@pytest.mark.parametrize("stores", ["a", "abb"])
def test_a_group_that_is_too_small_for_a_time_keeps_its_stories(stores):
    def sales_on(day):
        for n in range(90 if day == 22 else 100):  # the windows that end on days 23 to 30 are short
            items = [f"staple {n % 5}", *["galette"] * (20 <= day < 32 and n % 2)]
            for store in stores:
                yield ruletide.Event([*items, f"store={store}"], time=START + timedelta(day, n))

    sales = [sale for day in range(44) for sale in sales_on(day)]
    snapshots = boundaries(sales, Sliding("8d", every="1d"), by="store", min_baskets=800)
    own = [each for each in snapshots if each.group == "a"]
    assert 25 not in [each.sequence for each in own]
    told = [(story.kind, story.items) for each in own for story in each.news]
    assert told == [("rose", ("galette",)), ("ended", ("galette",))]


def test_the_news_is_the_same_when_the_rules_are_refused():
    window = Sliding("8d", every="1d")
    refused, mined = (
        boundaries(SALES, window, min_count=1, max_patterns=5),
        boundaries(SALES, window),
    )
    assert all(snapshot.error for snapshot in refused)
    assert "linked" in kinds_of(refused)
    assert [[*map(str, each.news)] for each in refused] == [[*map(str, s.news)] for s in mined]


@pytest.mark.parametrize(
    ("shift", "seed"),
    [
        (Season(("scone",), 4, ("jam", "clotted cream"), start=28), 0),
        (Season(DEMO.patterns[0].items, 0.2, start=28), 0),
        (Link(("muffin", "smoothie", "bacon"), 0.5, start=28), 2),
    ],
    ids=["along", "family", "link"],
)
def test_items_that_move_together_are_one_story(shift, seed):
    cafe = replace(DEMO.steady(), prices=False, shifts=(shift,), seed=seed)
    snapshots = boundaries(cafe.days(40), Sliding("28d", every="1d"), min_support=0.5)
    (story,) = (story for snapshot in snapshots for story in snapshot.news)
    assert len(story.items) > 1
    assert {*story.items} <= {*shift.products}


def test_a_stretch_too_quiet_to_show_a_difference_does_not_end_a_story():
    def day(number, n_baskets, n_with_jam):
        for at in range(n_baskets):
            items = ["tea", "bun"] + ["jam"] * (at < n_with_jam)
            yield ruletide.Event(items, time=START + timedelta(number, at))

    days = (1000, 40), (1000, 40), (1000, 5), (400, 8), (1000, 40), (1000, 40)
    sales = [sale for number, counts in enumerate(days) for sale in day(number, *counts)]
    kinds = [[story.kind for story in each.news] for each in boundaries(sales, Tumbling("1d"))]
    assert kinds == [[], [], ["fell"], [], ["ended"]]

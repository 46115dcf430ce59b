"""The news of simulated streams, against what was planted in them."""

from dataclasses import replace
from datetime import timedelta

import pytest

import ruletide
from ruletide.simulate import DEMO, FIRST_DAY, PATTERNS, Cafe, HeavyCustomer, Link, Season, Shop

CAFE = replace(DEMO.steady(), weekly=0.4, prices=False)
SHOP = Shop(products=300, picks=6, regulars=0.3, weekly=0.4, patterns=PATTERNS)
MACARONS, YOGURTS = DEMO.patterns[0].items, PATTERNS[4].items
#: The longest delays that the manual states, in days, by step.
DELAYS = {"1h": 7, "1d": 7, "7d": 13}
slow = pytest.mark.slow


def news_by_day(simulator, days, every, window="28d"):
    """Each boundary's news, by the days from the start of the stream."""
    # The news needs no rules, and few are quicker to mine.
    miner = ruletide.Miner(
        window=ruletide.Sliding(window, every=every), changes=True, min_support=0.5
    )
    news = {}

    @miner.subscribe
    def keep(snapshot):
        elapsed = snapshot.end.replace(tzinfo=None) - FIRST_DAY.item()
        news[elapsed / timedelta(days=1)] = snapshot.news

    miner.add_many(simulator.days(days + 1))
    return news


def check_told_once(simulator, days, every):
    """Check that each planted story is told once and ends once, and that nothing else is told."""
    news = news_by_day(simulator, days, every)
    told = [(day, story) for day, stories in news.items() for story in stories]
    planted = simulator.planted_stories()
    assert planted
    for truth in planted:
        own = [(day, story) for day, story in told if {*story.items} <= {*truth.items}]
        assert [story.kind for _, story in own] == [truth.kind, "ended"], truth
        (first_day, _), (last_day, ended) = own
        assert 0 < first_day - truth.day <= DELAYS[every], truth
        assert (ended.was, ended.lasted) == (truth.kind, truth.end is None), truth
        assert truth.end is None or 0 < last_day - truth.end <= DELAYS[every], truth
        told = [each for each in told if each not in own]
    assert [f"{day}: {story}" for day, story in told] == []


def planting(simulator, *shifts):
    return replace(simulator, shifts=shifts)


def for_days(start, length):
    return {"start": start, "end": length and start + length}


def rises(length):
    return planting(
        CAFE,
        Season(("quiche",), 4, **for_days(28, length)),
        Season(("eggs",), 4, **for_days(30, length)),  # a habit's antecedent
        Season(("honey",), 4, **for_days(34, length)),  # a consequent
        Season(("scone",), 4, ("jam", "clotted cream"), **for_days(32, length)),
        Season(MACARONS, 4, **for_days(33, length)),
    )


def falls(length):
    return planting(
        CAFE,
        Season(("cake",), 0.2, **for_days(28, length)),
        Season(("eggs",), 0.2, **for_days(30, length)),
        Season(("honey",), 0.2, **for_days(34, length)),
        Season(("scone",), 0.2, ("jam", "clotted cream"), **for_days(32, length)),
        Season(MACARONS, 0.2, **for_days(33, length)),
    )


def links(length):
    return planting(
        CAFE,
        Link(("quiche", "salad"), 0.5, **for_days(28, length)),
        Link(("muffin", "smoothie", "bacon"), 0.5, **for_days(30, length)),
        Link(("cookie", "latte"), 0.6, extra_sales=False, **for_days(32, length)),
        Link(("cake", "lemonade"), 0.5, end=33),
        Link(("orange juice", "brownie"), 0.2),
        Link(("orange juice", "brownie"), 0.6, **for_days(34, length)),  # it strengthens
    )


def grocer(length):
    return planting(
        SHOP,
        Season(("gin",), 4, **for_days(31, length)),  # one of a bundle
        Season(PATTERNS[3].items, 4, **for_days(30, length)),  # a whole bundle
        Season(YOGURTS, 4, **for_days(31, length)),
        Season(("pasta sauce",), 0.2, **for_days(32, length)),
        Season(("sku-30",), 0, end=33),  # a launch
        Link(("sku-20", "sku-90"), 0.4, **for_days(34, length)),
        HeavyCustomer(("sku-200", "sku-250"), 0.015, **for_days(29, length)),
    )


@pytest.mark.parametrize("every", ["7d", pytest.param("1d", marks=slow)])
def test_each_change_of_habit_is_one_link(every):
    check_told_once(Cafe(), 119, every)


@pytest.mark.parametrize(
    ("stream", "length", "every"),
    [
        *((stream, 17, "7d") for stream in (rises, falls, links, grocer)),
        *(pytest.param(stream, None, "7d", marks=slow) for stream in (rises, falls, links)),
        *(pytest.param(stream, 17, "1d", marks=slow) for stream in (rises, falls, links)),
    ],
)
def test_each_shift_is_one_story_that_ends_once_with_no_echo(stream, length, every):
    check_told_once(stream(length), 84, every)


@pytest.mark.parametrize(("length", "seed"), [(17, 104), (None, 102)])
def test_a_season_in_an_item_that_seldom_sells_alone_is_no_link_later(length, seed):
    check_told_once(replace(falls(length), seed=seed), 84, "1d")


def test_regulars_do_not_hide_a_link_that_many_others_share():
    news = news_by_day(replace(links(17), seed=23), 42, "7d")
    assert ("linked", "cookie", "latte") in {(s.kind, *s.items) for n in news.values() for s in n}


def test_seasons_on_the_same_days_are_no_link():
    seasons = (Season((item,), 8, start=32, end=34) for item in ("quiche", "cookie"))
    news = news_by_day(planting(CAFE, *seasons), 36, "1d")
    told = {(story.kind, item) for each in news.values() for story in each for item in story.items}
    assert told == {("rose", "quiche"), ("rose", "cookie")}


@slow
def test_an_hourly_step_tells_the_same_stories():
    shifts = (
        Season(("eggs",), 8, start=14, end=17),
        Link(("cake", "lemonade"), 0.6, start=14, end=17),
    )
    check_told_once(planting(CAFE, *shifts), 26, "1h")


@pytest.mark.parametrize("share", [0.015, pytest.param(0.1, marks=slow)])
def test_one_customer_is_no_news(share):
    cafe = planting(CAFE, HeavyCustomer(("marshmallows", "smoothie"), share, start=28, end=42))
    assert not any(news_by_day(cafe, 70, "7d").values())


WEEKENDS = (
    planting(
        CAFE,
        Season(("cake", "brownie"), 2.5, weekdays=(5, 6)),
        Season(("sandwich",), 0.3, weekdays=(5, 6)),
        Link(("bacon", "eggs"), 0.6, weekdays=(5, 6)),
    ),
    planting(
        replace(SHOP, baskets_per_day=600, size_spread=1.1),
        Season(("gin", "tonic", "limes"), 4, weekdays=(4, 5)),
        Season(("sku-40",), 0, weekdays=(0, 1, 2, 3, 4)),
        Link(("sku-5", "sku-9"), 0.5, weekdays=(6,)),
    ),
)


@pytest.mark.parametrize(
    ("simulator", "window"),
    [
        (WEEKENDS[0], "28d"),
        pytest.param(WEEKENDS[0], "7d", marks=slow),
        pytest.param(WEEKENDS[1], "28d", marks=slow),
        pytest.param(WEEKENDS[1], "14d", marks=slow),
    ],
)
def test_a_steady_stream_with_a_weekly_rhythm_seldom_has_news(simulator, window):
    news = news_by_day(simulator, 60, "1d", window)
    assert len(news) == 60
    assert sum(map(bool, news.values())) <= len(news) / 20

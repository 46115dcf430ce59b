"""Trends from a miner and from a batch: their steps, names, refusals, tables and exports."""

import json
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import duckdb
import pytest
from trend_oracle import assert_counts

import ruletide
from ruletide import Event, Landmark, Miner, OptionError, Sliding, Taxonomy, Tumbling

MONDAY = datetime(2026, 3, 2, tzinfo=UTC)
DRINKS = Taxonomy(
    ["product", "category"], [["latte", "Coffee"], ["mocha", "Coffee"], ["scone", "Cake"]]
)
ORDERS = [["latte", "scone"], ["mocha", "latte"], ["mocha", "scone", "store=1"], ["tea", "store=2"]]


def hourly(n_hours, start=MONDAY):
    """A tea each hour, with jam every third."""
    times = (start + timedelta(hours=hour) for hour in range(n_hours))
    return [Event(["tea", *["jam"] * (n % 3 == 0)], time=time) for n, time in enumerate(times)]


def fed(window, baskets, **options):
    miner = Miner(window=window, **options)
    miner.add_many(baskets)
    return miner


@pytest.mark.parametrize(
    ("window", "step", "n_points"),
    [
        (Sliding("7d", every="1d"), "1d", 7),
        (Sliding("7d", every="1m"), "1d", 8),
        (Sliding("7d"), "1d", 8),
        (Tumbling("1d"), "1h", 12),
        (Landmark(every="6h"), "6h", 42),
        (Landmark(), "1d", 11),
        (Sliding(48), "1h", 48),
        (Sliding(100, every=25), 25, 5),
        (Tumbling(200), 5, 11),
    ],
)
def test_the_default_step_suits_the_window(window, step, n_points):
    miner = fed(window, hourly(10 * 24 + 12))
    trend = miner.trend("jam")
    assert (trend.step, len(trend)) == (step, n_points)
    assert sum(point.count for point in trend) == miner.count(["jam"])


def test_a_calendar_day_follows_the_clocks():
    sales = hourly(72, datetime(2026, 3, 28, tzinfo=UTC))
    for trend in (
        fed(Landmark(timezone="Europe/London"), sales).trend("tea", "1d"),
        ruletide.trend(sales, "tea", "1d", timezone="Europe/London"),
    ):
        assert [(p.count, p.partial) for p in trend] == [
            *[(24, False), (23, False), (24, False), (1, True)]
        ]
        assert trend[2].start == datetime(2026, 3, 30, tzinfo=ZoneInfo("Europe/London"))


def test_a_step_that_the_window_cuts_says_so():
    trend = fed(Sliding("7d", every="1d"), hourly(10 * 24)).trend("tea", "1w")
    days = [(point.start.day, point.end.day, point.partial) for point in trend]
    assert days == [(5, 9, True), (9, 12, True)]
    trend = fed(Sliding(5, every=2), [["tea"]] * 8).trend("tea")
    assert [(p.start, p.end, p.partial) for p in trend] == [
        *[(3, 5, False), (5, 7, False), (7, 8, True)]
    ]


def test_steps_line_up_with_an_origin():
    trend = ruletide.trend(hourly(30), "tea", "1d", origin="2026-01-01 06:00")
    assert [(point.start.hour, point.count) for point in trend] == [(6, 6), (6, 24)]


def test_a_table_gives_what_a_miner_that_is_fed_it_does(tmp_path):
    rows = [f"{n},{item},2026-03-0{9 - n} 10:00" for n in range(9) for item in "abc"[: n % 3 + 1]]
    (tmp_path / "sales.csv").write_text("\n".join(["Order,Item,Time", *rows]))
    table = ruletide.read(tmp_path / "sales.csv", time="Time")
    for step in None, 2, "2d":
        trend = ruletide.trend(table, "b", step, consequent="c")
        assert trend == fed(Landmark(), table).trend("b", step, consequent="c")
        assert sum(point.count for point in trend) == 3


def test_baskets_with_no_time_are_left_out_of_steps_of_time_with_a_note():
    miner = fed(Landmark(), [*hourly(3), ["tea"]])
    assert miner.trend("tea").step == 1
    trend = miner.trend("tea", "1d")
    assert (trend[0].count, trend.notes) == (3, ("Baskets with no time are in no step: 1.",))


@pytest.mark.parametrize("window", [Landmark(), Sliding("1d"), Tumbling("1d"), Sliding(5, 2)])
def test_an_empty_window_has_no_steps(window):
    trend = Miner(window=window).trend("tea")
    assert not trend
    assert trend.to_csv().startswith("items,start,end")
    assert "No basket holds 'tea'." in str(trend)


@pytest.mark.parametrize(
    ("items", "options", "n_baskets", "count"),
    [
        (" LATTE ", {}, 4, 2),
        ("coffee", {}, 4, 3),
        (["category=Coffee", "cake"], {}, 4, 2),
        ("latte", {"given": "Coffee"}, 3, 2),
        ("Coffee", {"given": "latte"}, 2, 1),
        ("Coffee", {"exclude": "mocha"}, 4, 2),
        ("scone", {"given": "Store=1"}, 1, 1),
        ("scone", {"given": "store=3"}, 0, 0),
    ],
)
def test_names_and_groups(items, options, n_baskets, count):
    own = fed(Landmark(), ORDERS, taxonomy=DRINKS, level="category", **options).trend(items, 9)
    [point] = ruletide.trend(ORDERS, items, 9, taxonomy=DRINKS, **options)
    assert (point.n_baskets, point.count) == (n_baskets, count)
    assert own == [point]


def test_given_chooses_any_of_a_miners_groups():
    miner = fed(Landmark(), ORDERS, by="store")
    assert miner.trend("tea", 9)[0].n_baskets == 4
    assert miner.trend("tea", 9, given=["store=1", "store=2"])[0].n_baskets == 2


def test_more_items_than_a_mask_has_bits():
    baskets = [list(range(70)), list(range(69)), list(range(1, 70))]
    assert_counts(ruletide.trend(baskets, range(70), 1), enumerate(baskets), range(70))


def test_an_unknown_item_counts_0_with_a_note():
    trend = ruletide.trend([["Tea"], ["TEA"], ["scone"]], ["scon", "tea"], 9)
    assert trend[0].count == 0
    assert trend.notes == (
        "No basket holds 'scon'. Did you mean 'scone'?",
        "'tea' may be 'TEA' or 'Tea'.",
    )


@pytest.mark.parametrize(
    ("window", "arguments", "words"),
    [
        (Landmark(), {"step": "1us"}, "gives 7,200,000,001 steps.*step='5m'"),
        (Landmark(), {"step": 0}, "step must be above zero"),
        (Landmark(), {"step": "monthly"}, "step can't be 'monthly'"),
        (Sliding("1d"), {"step": 100}, "goes by time"),
        (Landmark(), {"items": []}, "at least one item"),
        (Landmark(), {"items": [1.5]}, "items: "),
        (Landmark(), {"consequent": "TEA"}, "on the left too"),
        (Landmark(), {"min_support": 0.1}, "no option 'min_support'"),
    ],
)
def test_refusals(window, arguments, words):
    with pytest.raises(OptionError, match=words):
        fed(window, hourly(3)).trend(**{"items": "tea"} | arguments)


def test_a_span_needs_times():
    with pytest.raises(OptionError, match="have no times"):
        ruletide.trend([["tea"]], "tea", "1d")


def test_the_table():
    sales = [*hourly(24), Event(["tea", "jam"], time=MONDAY + timedelta(days=2))]
    assert str(ruletide.trend(sales, "tea", "1d", consequent="jam")).splitlines() == [
        "tea → jam: in 9 of 25 baskets (UTC)",
        "from            baskets  left side  count  lift  confidence",
        "Mon 2026-03-02       24         24      8  1.00       33.3%  ■■■■■■■",
        "Tue 2026-03-03        0          0      0",
        "Wed 2026-03-04        1          1      1  1.00      100.0%  ■■■■■■■■■■■■■■■■■■■■ (partial)",  # noqa: E501
    ]


def test_exports_keep_times_and_nulls(tmp_path):
    sales = [*hourly(1), *hourly(1, MONDAY + timedelta(days=2))]
    trend = ruletide.trend(sales, "tea", "1d", consequent="jam", timezone="Europe/Paris")
    assert trend.to_csv().splitlines()[2] == (
        '"[""tea""]","[""jam""]",2026-03-03T00:00:00+01:00,2026-03-04T00:00:00+01:00,false,0,0,,0,0,,'
    )
    assert [each["confidence"] for each in json.loads(trend.to_json())["points"]] == [1, None, 1]
    starts = [point.start for point in trend]
    assert trend.to_pandas()["start"].tolist() == trend.to_polars()["start"].to_list() == starts
    assert trend.to_polars()["start"].dtype.is_temporal()
    assert trend.to_arrow().select(["start", "lift"]).to_pydict() == {
        "start": starts,
        "lift": [1, None, 1],
    }
    trend.to_parquet(path := tmp_path / "trend.parquet")
    with duckdb.connect() as db:
        rows = db.execute("SELECT epoch(start), lift FROM read_parquet(?)", [str(path)]).fetchall()
    assert rows == [(point.start.timestamp(), point.lift) for point in trend]

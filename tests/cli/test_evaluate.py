"""`ruletide evaluate`."""

import json
from datetime import datetime, timedelta
from pathlib import Path

import pytest

PLUGIN = """
import numpy, ruletide

class Rarest:
    name = "rarest"
    def fit(self, baskets):
        return lambda cart, history: numpy.arange(len(baskets.labels))

@ruletide.hookimpl
def ruletide_recommenders():
    return [Rarest()]
"""


def write(baskets, newest_first=False):
    lines = [
        f"{at},{item},{datetime(2026, 1, 1) + timedelta(hours=at)},c{at % 4},s{at % 3}"
        for at, basket in enumerate(baskets)
        for item in basket
    ]
    rows = lines[::-1] if newest_first else lines
    Path("sales.csv").write_text("\n".join(["Order,Item,Time,Card,Store", *rows]))


def scores(cli, *flags):
    found = json.loads(cli("evaluate", "sales.csv", "-k", "1", "--format", "json", *flags).stdout)
    return found, {each.pop("method"): each for each in found.pop("methods")}


@pytest.mark.parametrize("flags", [(), ("--tag", "Store")])
def test_it_learns_from_the_earlier_baskets_and_tests_the_later(cli, flags):
    # Half of the later carts are of items that the earlier baskets lack.
    earlier = [["tea", "jam"], ["bag"], ["bag"], ["gin", "tonic"]] * 15
    write(earlier + [["tea", "jam"], ["new", "newer"], ["bag"]] * 4, newest_first=True)
    counts, methods = scores(cli, *flags)
    assert counts == {"k": 1, "trained_on": 60, "carts": 8, "substitutes": 0}
    rates = {name: each["hit_rate"] for name, each in methods.items()}
    assert rates == {"recommend (ease)": 0.5, "bestsellers": 0, "mined rules": 0.5}
    assert methods["bestsellers"]["item_coverage"] == 1 / 5
    assert methods["recommend (ease)"]["cart_coverage"] == 1
    assert methods["mined rules"]["margin"] == pytest.approx(0.2848, abs=1e-4)
    assert flags or methods["mined rules"]["cart_coverage"] == 0.5


def test_the_table_has_each_recommender_with_and_without_customers(cli):
    write([["bag", item] for item in ("tea", "jam", "bun", "pie")] * 30)
    Path("rarest.py").write_text(PLUGIN)
    flags = "--customer", "Card", "--plugin", "rarest.py"
    _, methods = scores(cli, *flags)
    assert methods["recommend (ease), by customer"]["hit_rate"] == 1
    assert methods["recommend (rarest)"]["hit_rate"] < methods["recommend (ease)"]["hit_rate"] < 1
    shown = cli("evaluate", "sales.csv", *flags).stdout
    assert "Learnt from the first 100 baskets by time." in shown
    assert all(name in shown for name in methods)


@pytest.mark.parametrize(
    ("flags", "message"),
    [((), "nothing to test"), (("--by", "Store"), "--by"), (("--test-share", "1"), "below 1")],
)
def test_what_cannot_be_tested_is_refused(cli, flags, message):
    write([["tea"]] * 12)
    assert message in cli("evaluate", "sales.csv", *flags, code=2).stderr

import math

import pytest
from ruletide_margin import margin

import ruletide
from ruletide.testing import check_metric

BASKETS = [["coffee", "cake"]] * 3 + [["coffee", 7], ["cake"]] + [["tea"]] * 5
PAID = {"coffee": 6, "cake": 3, "tea": 2, 7: 1}  # two coffees, and cake on offer
SALES = [ruletide.Event(items, amounts=[PAID[item] for item in items]) for items in BASKETS]
HEADER = "item,price,cost\n"


@pytest.fixture
def prices(tmp_path):
    path = tmp_path / "prices.csv"
    path.write_text(HEADER + "coffee,3.00,0.50\ncake,4.00,2.50\n")
    return path


def margins(baskets=BASKETS, **settings):
    """By its name alone, so through its entry point."""
    options = {"min_count": 1, "min_confidence": 0, "sort_by": "margin"}
    rules = ruletide.mine(baskets, settings={"margin": settings}, **options).rules
    return {(*rule.antecedent, *rule.consequent): rule.metrics["margin"] for rule in rules}


def test_it_keeps_the_contract(prices):
    check_metric(margin, baskets=BASKETS, settings={"prices": prices})
    check_metric(margin, baskets=SALES, settings={"prices": prices})
    check_metric(margin)


def test_rules_are_ranked_by_money(prices):
    found = margins(prices=prices)
    assert list(found) == [("cake", "coffee"), ("coffee", "cake"), (7, "coffee"), ("coffee", 7)]
    expected = [1.4 * 2.5, 1.4 * 1.5, 0.6 * 2.5, math.nan]
    assert list(found.values()) == pytest.approx(expected, nan_ok=True)


def test_it_takes_the_listed_share_of_what_was_paid(prices):
    expected = [1.4 * 6 * 2.5 / 3, 0.6 * 6 * 2.5 / 3, 1.4 * 3 * 1.5 / 4, math.nan]
    assert list(margins(SALES, prices=prices).values()) == pytest.approx(expected, nan_ok=True)


def test_amounts_need_no_price_list():
    assert list(margins(SALES).values()) == pytest.approx([1.4 * 6, 1.4 * 3, 0.6 * 6, 0.6])


def test_an_item_may_be_a_number(prices):
    prices.write_text(HEADER + "7,12,2\n007,1,1\n")
    assert margins(prices=prices)["coffee", 7] == pytest.approx(6)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("item,price\ncake,4", "needs the columns item, price and cost"),
        (HEADER + "cake,£4,1", "line 2 .* has '£4' in place of a number"),
        (HEADER + "cake,4", "line 2 .* has '' in place of a number"),
        (HEADER + "cake,4,50,1,20", "line 2 .* more cells than the header"),
        (HEADER + "cake,4,1\ncake,5,1", "line 3 .* gives 'cake' a second margin"),
    ],
)
def test_a_doubtful_price_list_is_refused(prices, text, message):
    prices.write_text(text, encoding="utf-8")
    with pytest.raises(ruletide.PluginError, match=f"'ruletide_margin'.*{message}"):
        margins(prices=prices)


def test_it_asks_for_its_setting():
    with pytest.raises(ruletide.PluginError, match="one setting, prices"):
        margins()

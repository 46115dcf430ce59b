"""`across` keeps the rules whose sides lie in different groups of a level."""

import pytest

import ruletide

SHOP = ruletide.Taxonomy(
    ["product", "category", "department"],
    [["kibble", "Dog", "Pets"], ["chews", "Dog", "Pets"], ["litter", "Cat", "Pets"]],
)
SALES = [["kibble", "chews"]] * 9 + [["kibble", "litter"]] * 4 + [["litter", "unlisted"]] * 2
QUERY = {"taxonomy": SHOP, "level": "product", "min_count": 2, "min_confidence": 0.6}


def sides(baskets=SALES, **options):
    rules = ruletide.mine(baskets, **QUERY | options).rules
    return [(*rule.antecedent, *rule.consequent) for rule in rules]


def test_a_wider_level_keeps_fewer_and_an_unlisted_product_clashes_with_nothing():
    assert sides(across="Category") == [("unlisted", "litter"), ("litter", "kibble")]
    assert sides(across="department") == [("unlisted", "litter")]


def test_a_listed_product_is_its_own_group():
    shop = ruletide.Taxonomy(["product", "category"], [[1, "Dog"]])
    labels = 1, "1", "unlisted", "store=a", "category=Dog"
    assert [list(shop.groups_at(label, "product")) for label in labels] == [[1], ["1"], [], [], []]
    assert sides([[1, "1"]] * 2, taxonomy=shop, across="product") == [(1, "1"), ("1", 1)]


def test_it_comes_before_top_k_and_limit():
    assert sides(across="category", top_k=1, min_count=None) == [("litter", "kibble")]
    assert sides(across="category", limit=1) == [("unlisted", "litter")]


@pytest.mark.parametrize(
    ("options", "hint"),
    [
        ({}, "None of the 2 rules joins different groups, as across='category' asks."),
        ({"min_confidence": 1, "antecedent": "kibble"}, "min_confidence=0.3 would give some."),
    ],
)
def test_an_empty_result_says_why(options, hint):
    baskets = SALES[:13] + [["litter"]] * 9 * bool(options)
    query = QUERY | {"across": "category", "min_count": 5 - bool(options)} | options
    assert ruletide.mine(baskets, **query).hint.endswith(hint)

"""Checks offers against brute force over a list of baskets."""

import math

import pytest


def assert_reasons(offers, cart, baskets):
    """Each rule leads from at most one item of the cart to its offer, and has the true counts."""
    baskets = list(map(set, baskets))

    def count(*items):
        return sum(basket.issuperset(items) for basket in baskets)

    def is_reason(left, right):
        both, chance = count(left, right), count(left) * count(right) / n
        if not both or both < chance:
            return False
        return both >= count(left) / 2 or both * math.log(both / chance) - both + chance >= 2

    n = len(baskets)
    for offer in offers:
        rule, item = offer.rule, offer.item
        assert rule.consequent == (item,)
        assert rule.antecedent in ([(x,) for x in cart if is_reason(x, item)] or [()])
        both, left = count(*rule.antecedent, item), count(*rule.antecedent)
        assert rule.count == both > 0
        shares = both / n, both / left, both * n / left / count(item)
        assert (rule.support, rule.confidence, rule.lift) == pytest.approx(shares)


def assert_offers_all(offers, cart, baskets):
    """Every other item that is not a tag is offered once, with a true reason."""
    others = {item for basket in baskets for item in basket if "=" not in str(item)} - {*cart}
    assert sorted((offer.item for offer in offers), key=repr) == sorted(others, key=repr)
    assert_reasons(offers, cart, baskets)

"""On baskets whose items are shuffled, sizes kept, `adjusted_lift` must find nothing."""

import csv
import random
from itertools import combinations

import numpy as np
import pytest

import ruletide


def shuffled(baskets, rounds=10):
    """Pairs of baskets trade items at random. Sizes and the items' counts stay as they were."""
    rng, baskets = random.Random(0), [set(basket) for basket in baskets]
    for _ in range(rounds):
        rng.shuffle(baskets)
        for at in range(1, len(baskets), 2):
            a, b = baskets[at - 1], baskets[at]
            pool = sorted(a ^ b)
            rng.shuffle(pool)
            cut = len(a - b)
            baskets[at - 1], baskets[at] = a & b | {*pool[:cut]}, a & b | {*pool[cut:]}
    return [sorted(basket) for basket in baskets]


def medians(baskets, min_count):
    """Of lift and adjusted lift, by the lengths of the two sides.

    A rule that barely reaches `min_count` was lucky to, so only those expected well above it count.
    """
    options = {"min_confidence": 0, "max_length": 4, "metrics": ["adjusted_lift"]}
    shapes = {}
    for rule in ruletide.mine(baskets, min_count=min_count, **options).rules:
        adjusted = rule.metrics["adjusted_lift"]
        if rule.count / adjusted >= 1.75 * min_count:
            shape = len(rule.antecedent), len(rule.consequent)
            shapes.setdefault(shape, []).append((rule.lift, adjusted))
    assert set(shapes) == {(1, 1), (1, 2), (2, 1), (2, 2), (1, 3), (3, 1)}
    return np.array([np.median(values, axis=0) for values in shapes.values()]).T


def generated(sizes, n_items):
    rng, weights = np.random.default_rng(0), 1 / np.arange(4, n_items + 4)
    keys = rng.exponential(size=(len(sizes), n_items)) / weights
    return [order[:size].tolist() for order, size in zip(keys.argsort(), sizes, strict=True)]


@pytest.mark.parametrize(
    ("sizes", "n_items", "min_count"),
    [
        (np.random.default_rng(0).geometric(0.25, 10_000), 60, 25),
        (np.random.default_rng(0).choice([2, 17, 19, 30], 2_000, p=[0.7, 0.1, 0.1, 0.1]), 70, 60),
        (np.full(20_000, 5), 20, 20),
    ],
    ids=["mostly small", "small and large", "all of one size"],
)
def test_it_centres_on_one_where_lift_does_not(sizes, n_items, min_count):
    lift, adjusted = medians(shuffled(generated(sizes, n_items), rounds=3), min_count)
    assert np.abs(lift - 1).min() > 0.15
    assert adjusted == pytest.approx(1, abs=0.05)


@pytest.fixture(scope="module")
def groceries(data):
    with (data / "groceries.csv").open() as file:
        return [list(filter(None, row)) for row in csv.reader(file)]


def test_it_centres_on_one_on_shuffled_groceries(groceries):
    lift, adjusted = medians(shuffled(groceries * 2), min_count=20)
    assert lift.min() > 1.4
    assert adjusted == pytest.approx(1, abs=0.04)


def test_it_tells_real_groceries_from_shuffled(groceries):
    options = {"min_count": 50, "min_confidence": 0.1, "where": "adjusted_lift >= 1.5"}
    real = {(r.antecedent, r.consequent) for r in ruletide.mine(groceries, **options).rules}
    assert (("beef",), ("root vegetables",)) in real
    assert len(real) > 30
    assert not ruletide.mine(shuffled(groceries), **options).rules


def test_every_choice_of_two_items_is_no_association():
    baskets = list(combinations(range(40), 2))
    rules = ruletide.mine(baskets, min_count=1, min_confidence=0, metrics="adjusted_lift").rules
    assert rules.column("lift") == pytest.approx(0.51, abs=0.01)
    assert rules.column("adjusted_lift") == pytest.approx(1, abs=0.01)


def test_rare_items_count_towards_a_baskets_size():
    """a and b meet only because they share the big baskets, whose other items are all unique."""
    pairs = enumerate(["ab", "a", "b", ""] * 25)
    big = [[*pair, *range(20 * n, 20 * n + 20)][:20] for n, pair in pairs]
    baskets = big + [["c"]] * 900
    rule, _ = ruletide.mine(baskets, min_count=10, metrics="adjusted_lift").rules
    assert rule.lift == 10
    assert rule.metrics["adjusted_lift"] == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(
    "narrowing",
    [{}, {"given": [0]}, {"exclude": [1, 29]}, {"antecedent": [1, 2], "consequent": [3]}],
)
def test_a_window_gives_the_same_digits_as_a_batch_of_the_baskets_in_question(narrowing):
    baskets = generated(np.random.default_rng(0).integers(0, 14, 900), 30)
    metrics = ["adjusted_lift", "improvement", "cross_support_ratio"]
    options = {"min_count": 15, "min_confidence": 0, "metrics": metrics}
    miner = ruletide.Miner(window=ruletide.Sliding(300), **options)
    miner.add_many(baskets)
    given, excluded = ({*narrowing.get(name, ())} for name in ("given", "exclude"))
    seen = [{*basket} - given - excluded for basket in baskets[-300:] if given <= {*basket}]
    batch = {rule: rule.metrics for rule in ruletide.mine(seen, **options).rules}
    rules = miner.snapshot(**narrowing).rules
    assert len(rules) >= 3
    assert all(batch[rule] == rule.metrics for rule in rules)

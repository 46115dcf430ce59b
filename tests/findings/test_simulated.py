"""Findings against a known truth: chance gives none, and what is planted is found once."""

from dataclasses import replace
from itertools import cycle, product
from math import sqrt

import numpy as np
import pytest
from scipy.stats import poisson

import ruletide
from ruletide.simulate import DEMO, PATTERNS, Bundle, Shop, Substitutes, Variants

# Each run is one day of a shop, with its own seed.
SHOPS = {
    "tiny cafe": Shop(0, 500, products=25, picks=2.5, size_spread=0.5),
    "kiosk": Shop(0, 10_000, products=40, picks=1.5, size_spread=0),
    "bakery": Shop(0, 10_000, products=100, picks=2.2, size_spread=0.6),
    "corner shop": Shop(0, 10_000, products=170, picks=4.7),
    "busy cafe": Shop(0, 50_000, products=30, picks=3),
    "wholesaler": Shop(0, 5000, products=4000, picks=30, size_spread=1.3),
    "grocer": Shop(0, 20_000, products=100_000, picks=10),
}
REGULARS = {
    "none": {},
    "a few heavy": {"regulars": 0.5, "households": 10},
    "some": {"regulars": 0.3, "households": 200, "list_size": 3},
    "everyone": {"regulars": 1, "households": 2500, "list_size": 10},
    "many light": {"regulars": 0.7, "households": 20_000},
}
# The manual's sizes leave out the baskets of heavy customers.
LIGHT_REGULARS = [name for name in REGULARS if name != "a few heavy"]

# The least that the manual says is found.
BUNDLE_BASKETS, TIMES_CHANCE = 50, 3
SUBSTITUTES_IF_INDEPENDENT = 100


def cases(*names, quick):
    """A parameter for each name. All but the `quick` ones are slow."""
    return [pytest.param(name, marks=() if name in quick else pytest.mark.slow) for name in names]


def found(baskets):
    findings = ruletide.mine(baskets, findings=True, min_support=1.0).findings
    return in_order((finding.kind, finding.items) for finding in findings)


def in_order(findings):
    return sorted((kind, sorted(items)) for kind, items in findings)


def runs(shop, regulars):
    """Yield 20 runs, which take turns at the named kinds of regulars."""
    for seed, name in zip(range(20), cycle(regulars)):
        yield replace(shop, seed=seed, **REGULARS[name]).days(1)


def shuffled(baskets, seed):
    """Deal the items out afresh, keeping each basket's size and each item's count."""
    rng = np.random.default_rng(seed)
    codes, sizes = rng.permutation(baskets.codes), np.diff(baskets.offsets)
    rows = np.repeat(np.arange(len(baskets)), sizes)
    lines = np.arange(len(codes))
    while True:
        cells = rows[lines] * len(baskets.labels) + codes[lines]
        order = np.argsort(cells)
        repeats = lines[order[1:][np.diff(cells[order]) == 0]]
        if not len(repeats):
            return replace(baskets, codes=codes)
        again = np.union1d(repeats, rng.integers(len(codes), size=2 * len(repeats)))
        codes[again] = rng.permutation(codes[again])
        lines = np.flatnonzero(np.isin(rows, rows[again], kind="table"))


def count(baskets, *items):
    return sum(set(items).issubset(basket) for basket in baskets)


def assert_at_most_one_run_in_twenty(findings_by_run):
    wrong = [findings for findings in findings_by_run if findings]
    assert len(wrong) <= len(findings_by_run) / 20, wrong


def unplanted(shop, baskets):
    """Check that each planted thing is found once, and return the other findings."""
    findings, planted = found(baskets), in_order(shop.planted())
    assert [each for each in findings if each in planted] == planted, findings
    return [each for each in findings if each not in planted]


def assert_finds_what_is_planted(shop, regulars):
    assert_at_most_one_run_in_twenty([unplanted(shop, baskets) for baskets in runs(shop, regulars)])


def names(prefix, n):
    return tuple(f"{prefix} {number}" for number in range(n))


def has_the_stated_size(baskets, items):
    pairs = ruletide.mine(
        baskets,
        antecedent=items,
        consequent=items,
        max_length=2,
        min_count=BUNDLE_BASKETS,
        min_confidence=0,
        where=f"adjusted_lift >= {TIMES_CHANCE}",
    )
    return len(pairs.rules) == len(items) * (len(items) - 1)


def test_shuffling_keeps_sizes_and_counts_and_nothing_else():
    baskets = Shop(0, 2000, products=50, patterns=(Bundle(("a", "b"), 0.05, 1),)).days(1)
    mixed = shuffled(baskets, 0)
    assert [len(set(basket)) for basket in mixed] == [len(basket) for basket in baskets]
    assert sorted(mixed.codes) == sorted(baskets.codes)
    assert count(mixed, "a", "b") < count(baskets, "a", "b") / 5


@pytest.mark.parametrize("shop", cases(*SHOPS, quick=["tiny cafe", "corner shop"]))
def test_nothing_planted_but_regulars_gives_no_findings(shop):
    assert_at_most_one_run_in_twenty([found(baskets) for baskets in runs(SHOPS[shop], REGULARS)])


@pytest.mark.parametrize("shop", cases("tiny cafe", "bakery", quick=["bakery"]))
def test_a_shuffled_shop_gives_no_findings(shop):
    baskets = replace(SHOPS[shop], patterns=PATTERNS, **REGULARS["some"]).days(1)
    assert_at_most_one_run_in_twenty([found(shuffled(baskets, seed)) for seed in range(20)])


@pytest.mark.parametrize(
    "name",
    [
        "groceries.csv",
        "Bakery.csv",
        "french_bakery.csv.zip",
        "fruithut.txt.gz",
        "online_retail.dat.gz",
    ],
)
def test_shuffled_real_sales_give_no_findings(data, name):
    whole = ruletide.read(data / name)
    baskets = whole.take(np.flatnonzero(whole.offsets[1:] < 50_000))  # Shuffling is slow.
    assert found(baskets)
    assert_at_most_one_run_in_twenty([found(shuffled(baskets, seed)) for seed in range(20)])


def test_items_that_miss_each_other_only_by_selling_alone_are_no_substitutes(data):
    whole = ruletide.read(data / "Bakery.csv", time="DateTime")
    earlier = whole.take(np.argsort(whole.times, kind="stable")[:7887])
    findings = ruletide.mine(earlier, findings=True).findings
    sets = [{*each.items} for each in findings if each.kind == "substitutes"]
    assert {"Tea", "Coffee"} in sets
    assert {"Bread", "Coffee"} not in sets


@pytest.mark.parametrize("name", ["online_retail.dat.gz", "fruithut.txt.gz"])
def test_the_first_findings_of_half_a_shop_hold_in_the_other_half(data, name):
    whole = ruletide.read(data / name)
    is_first = np.random.default_rng(0).random(len(whole)) < 0.5
    first, second = (whole.take(np.flatnonzero(half)) for half in (is_first, ~is_first))
    best, n_holding = ruletide.mine(first, findings=25).findings[:25], 0
    baskets = list(map(set, second))
    for each in best:
        seen = count(baskets, *each.antecedent, *each.consequent)
        n_holding += poisson.sf(seen - 1, each.expected * len(second) / len(first)) < 0.001
    assert n_holding >= 24


@pytest.mark.parametrize("shop", cases("bakery", "corner shop", quick=["corner shop"]))
def test_a_mix_of_patterns_is_found_once_each(shop):
    mixed = replace(SHOPS[shop], baskets_per_day=30_000, patterns=PATTERNS)
    assert_finds_what_is_planted(mixed, LIGHT_REGULARS)


@pytest.mark.slow
def test_a_few_heavy_customers_do_not_hide_what_walk_ins_do():
    shop = replace(SHOPS["corner shop"], baskets_per_day=60_000, patterns=PATTERNS)
    assert_finds_what_is_planted(shop, ["a few heavy"])


@pytest.mark.slow
def test_the_smallest_bundles_that_the_manual_states_are_found():
    shops = [SHOPS[name] for name in ("kiosk", "bakery", "corner shop", "wholesaler", "grocer")]
    kinds = (Bundle, 2), (Bundle, 3), (Bundle, 5), (Variants, 4), (Variants, 10)
    others = []
    for seed, (shop, (kind, n), confidence) in enumerate(product(shops, kinds, (0.2, 0.4, 0.8))):
        # A little over the least, since every pair must reach it.
        share = 1.4 * BUNDLE_BASKETS / shop.baskets_per_day
        pattern = kind(
            names("item", n), share / (1 if kind is Bundle else confidence**2), confidence
        )
        regulars = REGULARS[LIGHT_REGULARS[seed % len(LIGHT_REGULARS)]]
        planted = replace(shop, seed=seed, patterns=(pattern,), **regulars)
        if has_the_stated_size(baskets := planted.days(1), pattern.items):
            others.append(unplanted(planted, baskets))
    assert len(others) >= 30
    assert_at_most_one_run_in_twenty(others)


@pytest.mark.slow
@pytest.mark.parametrize("shop", ["bakery", "corner shop", "wholesaler", "grocer"])
def test_the_smallest_substitutes_that_the_manual_states_are_found(shop):
    share = sqrt(SUBSTITUTES_IF_INDEPENDENT / SHOPS[shop].baskets_per_day)
    patterns = (
        Substitutes(names("one of two", 2), share),
        Substitutes(names("one of three", 3), share),
        Substitutes(names("pasta", 2), share, companion="sauce"),
    )
    assert_finds_what_is_planted(replace(SHOPS[shop], patterns=patterns), LIGHT_REGULARS)


@pytest.mark.slow
def test_the_many_pairs_of_large_families_let_no_false_finding_in():
    families = tuple(Variants(names(f"range {n}", n), 0.02) for n in (10, 12, 18, 20))
    shop = replace(SHOPS["corner shop"], baskets_per_day=20_000, patterns=families)
    assert_finds_what_is_planted(shop, ["none"])


def test_a_week_of_the_demo_shows_its_patterns_and_habits_and_nothing_else():
    others = [items for _, items in unplanted(DEMO, DEMO.days(7))]
    habits = [{*habit.antecedent, *habit.consequent} for habit in DEMO.habits]
    assert all(any(habit.issuperset(items) for habit in habits) for items in others)
    assert all(any(habit.issuperset(items) for items in others) for habit in habits)

"""The catalogue against arules, against textbook forms in probabilities, and against SciPy."""

import csv
import math
import re
from fractions import Fraction
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import hypergeom

import ruletide
from ruletide.builtin.metrics import ruletide_metrics
from ruletide.engine.rules.significance import upper_tail
from ruletide.testing import check_metric

#: Those of money are in test_amounts.py.
METRICS = {metric.name: metric for metric in ruletide_metrics() if "amount" not in metric.name}
inf, nan = math.inf, math.nan

# Where arules departs from its own catalogue, in the shares of the four cells.
DEPARTURES = {
    "casual_support": lambda a, b, c, d: a + d,
    "casual_confidence": lambda a, b, c, d: (a / (a + b) + d / (c + d)) / 2,
    "least_contradiction": lambda a, b, c, d: (a - b) / (a + c),
    "collective_strength": lambda a, b, c, d: (
        (a + d) / (agree := (a + b) * (a + c) + (c + d) * (b + d)) * (1 - agree) / (b + c)
    ),
}


def snake_case(name):
    name = re.sub("(?<=[a-z])(?=[A-Z])|[.]", "_", name).lower()
    return name.replace("maxconfidence", "max_confidence")


def a_to_b(n11, n10, n01, n00, *names):
    baskets = [["a", "b"]] * n11 + [["a"]] * n10 + [["b"]] * n01 + [[]] * n00
    rules = ruletide.mine(baskets, min_count=1, min_confidence=0, metrics=names).rules
    row = [rule.antecedent for rule in rules].index(("a",))
    return {name: rules.column(name)[row] for name in names}


def test_every_measure_of_arules_on_groceries(data):
    with (data / "groceries_arules_measures.csv").open() as file:
        rows = [{snake_case(k): v for k, v in row.items()} for row in csv.DictReader(file)]
    names = [name for name in rows[0] if name not in ("antecedent", "consequent")]
    baskets = ruletide.read(data / "groceries.csv")
    rules = ruletide.mine(baskets, min_support=0.001, min_confidence=0, metrics=names).rules
    places = {(rule.antecedent, rule.consequent): row for row, rule in enumerate(rules)}
    assert (len(rows), len(names)) == (60, 50)
    for row in rows:
        place = places[tuple(sorted(row["antecedent"].split("|"))), (row["consequent"],)]
        cells = [int(row[f"table_n{cell}"]) / 9835 for cell in ("11", "10", "01", "00")]
        for name in names:
            value = rules.column(name)[place]
            if name in DEPARTURES:
                assert value == pytest.approx(DEPARTURES[name](*cells), rel=1e-9), name
            elif row[name] == "NA":
                assert name in ("j_measure", "mutual_information", "yule_q", "yule_y")
                assert 0 in cells
                assert 0 < value <= 1
            else:
                assert value == pytest.approx(float(row[name]), rel=1e-9, abs=0), name


def test_a_table_worked_by_hand():
    expected = {
        "kappa": 7 / 12,
        "kulczynski": 3 / 4,
        "imbalance": 0,
        "zhangs_metric": 7 / 9,
        "standardised_lift": 2 / 3,
        "collective_strength": 48 / 13,
        "casual_confidence": 19 / 24,
        "lambda": 1 / 2,
        "gini": 49 / 300,
        "rld": 7 / 12,
        "odds_ratio": 15,
        "yule_q": 7 / 8,
    }
    assert a_to_b(3, 1, 1, 5, *expected) == expected


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ((1, 0, 0, 1), {"conviction": inf, "odds_ratio": inf, "sebag": inf, "relative_risk": inf}),
        ((1, 0, 0, 1), {"yule_q": 1, "yule_y": 1, "phi": 1, "collective_strength": inf}),
        ((1, 0, 0, 1), {"j_measure": math.log(2) / 2, "mutual_information": 1}),
        ((1, 0, 1, 0), {"conviction": nan, "certainty": nan, "phi": nan, "lambda": nan}),
        ((1, 1, 0, 0), {"doc": nan, "zhangs_metric": nan, "gini": nan, "mutual_information": nan}),
        ((1, 1, 1, 0), {"odds_ratio": 0, "yule_y": -1, "rld": 1, "standardised_lift": 0}),
        ((3, 6, 7, 14), {"lift": 1, "leverage": 0, "j_measure": 0, "rld": 0, "improvement": 0}),
        ((1, 0, 0, 98), {"hyper_lift": 1}),
        ((1, 0, 0, 99), {"hyper_lift": inf}),  # chance gives no meeting exactly 99 times in 100
    ],
)
def test_edges(cells, expected):
    np.testing.assert_equal(a_to_b(*cells, *expected), expected)


@given(st.tuples(st.integers(1, 40), *[st.integers(0, 40)] * 3), st.sampled_from([3, 7, 11]))
def test_equal_ratios_are_equal_floats(cells, times):
    by_count = {"laplace", "importance", "standardised_lift", "std_lift", "chi_squared", "lerman"}
    by_count |= {"implication_index", "fishers_exact_test", "hyper_confidence", "hyper_lift"}
    by_count |= {"customers"}
    inexact = {"j_measure", "mutual_information", "adjusted_lift"}
    names = [n for n in METRICS if n not in by_count | inexact and not n.startswith("table_")]
    np.testing.assert_equal(a_to_b(*cells, *names), a_to_b(*(times * n for n in cells), *names))


@given(st.tuples(*[st.sampled_from([n, 1, 2, 37, 63, 500]) for n in (1, 0, 0, 0)]))
def test_lopsided_tables_stay_in_range(cells):
    for name, value in a_to_b(*cells, *METRICS).items():
        low, high = METRICS[name].range
        assert math.isnan(value) or low - 1e-12 <= value <= high + 1e-12, name


def confidences_of_parts(r):
    parts = [part for n in range(len(r.antecedent)) for part in combinations(r.antecedent, n)]
    return r.count_many(part + r.consequent for part in parts) / r.count_many(parts)


def item_counts(r):
    return r.count_many([item] for item in r.antecedent + r.consequent)


def zhang(r):
    present, absent = r.n11 / (r.n11 + r.n10), r.n01 / (r.n01 + r.n00)
    return (present - absent) / np.maximum(present, absent)


def standardised_lift(r):
    x, y = (Fraction(int(side), int(r.n)) for side in (r.antecedent_count, r.consequent_count))
    low, high = max(x + y - 1, Fraction(1, int(r.n))) / (x * y), 1 / max(x, y)
    return (Fraction(int(r.count), int(r.n)) / (x * y) - low) / (high - low) if low < high else nan


def lift_increase(r):
    lift = r.count / r.antecedent_count / (r.consequent_count / r.n)
    return min(lift / (confidences_of_parts(r) / (r.consequent_count / r.n)))


DEFINITIONS = {
    "improvement": lambda r: min(r.count / r.antecedent_count - confidences_of_parts(r)),
    "boost": lambda r: r.count / r.antecedent_count / max(confidences_of_parts(r)),
    "lift_increase": lift_increase,
    "all_confidence": lambda r: r.count / max(item_counts(r)),
    "cross_support_ratio": lambda r: min(item_counts(r)) / max(item_counts(r)),
    "zhangs_metric": zhang,
    "standardised_lift": standardised_lift,
}


@pytest.mark.parametrize("name", DEFINITIONS)
def test_measures_that_the_arules_table_lacks(name):
    check_metric(METRICS[name], expected=DEFINITIONS[name])


def test_an_alias_is_its_formula_under_another_name():
    aliases = [metric for metric in METRICS.values() if metric.alias_of]
    assert "centered_confidence" in [alias.name for alias in aliases]
    assert all(alias.formula is METRICS[alias.alias_of].formula for alias in aliases)
    rules = ruletide.mine([[1, 2], [1], [3]], min_count=1, where="lift_increase > 1.2").rules
    assert [rule.metrics for rule in rules] == [{"lift_increase": 1.5}] * 2


@pytest.mark.parametrize("total", [1, 2, 7, 100, 10_000, 1_000_000])
def test_the_hypergeometric_tail_is_scipys(total):
    rng = np.random.default_rng(total)
    drawn, marked = np.floor((total + 1) ** rng.random((2, 200))).astype(int)
    mean = drawn * marked / total
    hits = np.round(mean + rng.normal(0, 3, 200) * np.sqrt(mean + 1)).clip(0).astype(int)
    expected = hypergeom.sf(hits - 1, total, marked, drawn)
    # Its digits go as log(total!) grows.
    tolerance = 1e-9 if total <= 10_000 else 1e-7
    np.testing.assert_allclose(upper_tail(hits, drawn, marked, total), expected, rtol=tolerance)


def test_hyper_lift_divides_by_scipys_quantile():
    rng = np.random.default_rng(0)
    baskets = [np.flatnonzero(row) for row in rng.random((997, 14)) < np.geomspace(0.005, 1, 14)]
    names = ["hyper_lift", "table_n10", "table_n01"]
    rules = ruletide.mine(baskets, min_count=1, min_confidence=0, max_length=2, metrics=names).rules
    count, n10, n01 = map(rules.column, ["count", *names[1:]])
    quantile = hypergeom.ppf(0.99, 997, count + n10, count + n01)
    assert len(rules) > 100
    np.testing.assert_equal(rules.column("hyper_lift"), count / quantile)

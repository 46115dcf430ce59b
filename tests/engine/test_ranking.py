"""The sort, on values that small shops never give."""

import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ruletide.engine.rules.rank import best_first

values = st.floats() | st.sampled_from([0.0, -0.0, 1.0, math.nextafter(1, 2), math.nan, -math.nan])
ties = st.integers(0, 3) | st.integers(0, 2**31)


def by_python(rows, sign):
    def key(at):
        value, *others = rows[at]
        return math.isnan(value), 0 if math.isnan(value) else sign * value, others

    return sorted(range(len(rows)), key=key)


@given(st.lists(st.tuples(values, ties, ties, ties)), st.sampled_from(["higher", "lower"]))
def test_any_floats(rows, better):
    columns = [np.array([row[at] for row in rows], int if at else float) for at in range(4)]
    order = best_first(columns[0], better, columns[1:])
    assert order.tolist() == by_python(rows, -1 if better == "higher" else 1)


def test_enough_rows_for_two_cores():
    rng = np.random.default_rng(0)
    value, tie = (
        rng.integers(1, 50, 120_000) / rng.integers(1, 50, 120_000),
        rng.integers(0, 9, 120_000),
    )
    rows = list(zip(value.tolist(), tie.tolist(), strict=True))
    assert best_first(value, "higher", [tie]).tolist() == by_python(rows, -1)

"""Sorting rows and labels, at sizes that small shops never reach."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ruletide.engine.kernels.ragged_rows import sorted_rows
from ruletide.engine.tree.dictionary import Dictionary
from ruletide.model.arrays import Rows


@given(st.data(), st.sampled_from([1, 7, 8, 2**24, 2**28 - 1, 2**31 - 1]))
def test_rows_are_sorted_however_wide_their_keys(data, n_numbers):
    numbers = data.draw(st.lists(st.integers(-1, n_numbers - 1), min_size=6, max_size=6))
    rows = data.draw(st.lists(st.lists(st.integers(0, 5), max_size=8), max_size=20))
    found = sorted_rows(Rows.of(rows), np.array(numbers, np.int32), n_numbers)
    expected = [sorted({numbers[value] for value in row} - {-1}) for row in rows]
    assert [found.row(at).tolist() for at in range(found.n)] == expected


labels = st.integers(-3, 500) | st.text("aé☕", max_size=4)


@given(st.lists(st.tuples(st.sets(labels, max_size=3), st.integers(0, 3), st.booleans())))
def test_labels_stay_in_order_as_a_few_come_and_go(steps):
    dictionary, wanted = Dictionary(), [*range(0, 400, 4), *(f"a{n}" for n in range(100))]
    for new, n_gone, forget in steps:
        wanted = list(dict.fromkeys([*wanted[n_gone:], *new]))
        ids = dictionary.ids(wanted, learn=True)
        in_order, decoded = dictionary.in_label_order(np.concatenate((ids, ids[:5])))
        assert list(decoded) == sorted(wanted, key=lambda label: (type(label) is str, label))
        assert dictionary.labels(in_order) == list(decoded)
        if forget:
            dictionary.retain_ids(np.isin(np.arange(dictionary.capacity), ids))

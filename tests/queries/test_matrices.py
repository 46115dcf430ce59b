"""A one-hot matrix is not taken for baskets of the items 0 and 1."""

import re

import numpy as np
import pandas
import pytest
from scipy import sparse

import ruletide

CELLS = np.array([[1, 1, 0], [1, 0, 0], [0, 0, 0]])
DENSE = [CELLS, CELLS.astype(bool), CELLS.astype(np.uint8), CELLS / 1, CELLS.astype(object)]


@pytest.mark.parametrize("matrix", [*DENSE, sparse.csr_matrix(CELLS), sparse.coo_array(CELLS > 0)])
def test_the_advice_reads_it(matrix):
    miner = ruletide.Miner()
    for feed in miner.add_many, miner.feed, ruletide.mine:
        with pytest.raises(ruletide.InputError, match="one-hot") as refusal:
            feed(matrix)
    assert not miner.stats.applied
    *steps, last = re.search(r"use (.*?)(\. If|$)", str(refusal.value))[1].split("; ")
    scope = {"ruletide": ruletide, "pandas": pandas, "matrix": matrix, "names": ["a", "b", "c"]}
    exec("\n".join([*steps, f"baskets = {last}"]), scope)
    snapshot = ruletide.mine(scope["baskets"], min_count=1)
    assert {s.items: s.count for s in snapshot.itemsets} == {("a",): 2, ("a", "b"): 1, ("b",): 1}
    assert snapshot.n_baskets == 3


def test_rows_of_other_ints_are_baskets():
    assert ruletide.mine(np.array([[0, 1], [1, 2]]), min_count=2).itemsets[0].items == (1,)
    assert ruletide.mine(CELLS.tolist(), min_count=3).itemsets[0].items == (0,)

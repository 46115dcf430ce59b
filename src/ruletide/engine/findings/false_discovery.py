"""Adjusts the p-values of some pairs of items for all the pairs that there are."""

from __future__ import annotations

import numpy as np

from ruletide.engine.findings.pairs import PairArrays
from ruletide.model.arrays import Floats


def weights_of(pairs: PairArrays, n_items: int) -> Floats:
    """Return each pair's share of the error rate, on one side of chance.

    The pairs whose rarer item is the `r`th commonest share a weight that falls as 1 / r, so that a
    long tail of products does not hide what goes on among the bestsellers.
    """
    total = 2 * (1 / np.arange(2, n_items + 1)).sum()
    n_commoner = pairs.antecedent.astype(float)
    weights: Floats = 1 / (n_commoner * (n_commoner + 1) * total)
    return weights


def adjusted_p_values(pairs: PairArrays, p_values: Floats, n_items: int) -> Floats:
    """Return the least false discovery rate at which each pair is reported.

    This is Benjamini and Hochberg's method with weights (Genovese, Roeder and Wasserman).

    A pair counts as a discovery only if no better one has either of its items. A family of twenty
    variants is one finding, and must not loosen the test as 190 would.
    """
    weighted = p_values / weights_of(pairs, n_items)
    rows = np.flatnonzero(weighted < n_items / 2)  # there can't be more discoveries than that
    order = rows[np.lexsort((pairs.antecedent[rows], pairs.consequent[rows], weighted[rows]))]
    sides, places = (pairs.antecedent[order], pairs.consequent[order]), np.arange(len(order))
    first_place = np.full(n_items, len(order))
    for side in sides:
        np.minimum.at(first_place, side, places)
    n_discoveries = np.cumsum(np.minimum(first_place[sides[0]], first_place[sides[1]]) == places)
    adjusted = np.ones(len(pairs))
    adjusted[order[::-1]] = np.minimum.accumulate((weighted[order] / n_discoveries)[::-1])
    return np.minimum(adjusted, 1)

"""How much each item in a cart speaks for each other item. Items are numbered commonest first.

Among the commonest items the weights are EASE's (Steck 2019). A pair with any other item has the
first-order term of that solution, a shrunk confidence, and only each item's best are kept.
"""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ruletide.engine.kernels.jit import inline_kernel, kernel
from ruletide.engine.kernels.ragged_rows import transpose
from ruletide.model.arrays import Floats, Ints, Rows
from ruletide.model.tuning import tuning

Singles: TypeAlias = NDArray[np.float32]

#: Each item's penalty is raised by this share of its count, as dropout would do (Steck 2020).
_DROPOUT = 0.25
#: A longer basket says little about any one pair, and would take quadratic time.
_MAX_SPARSE_LENGTH = 256
#: With no regression to share out the credit, a basket's length to this power divides it.
_DAMPING = 0.25


class ItemWeights(NamedTuple):
    dense: Singles  #: among the commonest items: a row for the one in the cart
    neighbours: Ints  #: a row for each item, padded with -1; no columns if all items are dense
    sparse: Singles  #: the weight of each of `neighbours`


class PairSums:
    """Weighted counts of items and pairs, from which the weights at any penalty follow."""

    def __init__(self, baskets: Rows, weights: Floats, n_items: int, n_dense: int) -> None:
        n_dense = min(n_dense, n_items)
        self.counts = weighted_counts(baskets, weights, n_items)
        self._gram = np.zeros((n_dense, n_dense))
        _add_pairs(baskets, weights, self._gram)
        self._gram += self._gram.T
        shape = n_items, tuning.sparse_neighbours * (n_items > n_dense)
        self._neighbours, self._excess = np.full(shape, -1, np.int32), np.zeros(shape, np.float32)
        if n_items > n_dense:
            lengths = baskets.lengths
            damped = weights / np.maximum(lengths - 1, 1) ** _DAMPING
            damped[lengths > _MAX_SPARSE_LENGTH] = 0
            shares = self.counts / max(self.counts.sum(), 1)
            scratch = np.zeros(n_items), np.empty(n_items + 1, np.int32)
            best = self._neighbours, self._excess
            tidlists = transpose(baskets, n_items)
            _find_neighbours(baskets, tidlists, damped, shares, n_dense, *scratch, *best)

    def solve(self, penalty: float) -> ItemWeights:
        diagonal = self.counts * (1 + _DROPOUT) + penalty
        np.fill_diagonal(self._gram, diagonal[: len(self._gram)])
        inverse = np.linalg.inv(self._gram).astype(np.float32)
        inverse /= -inverse.diagonal()
        np.fill_diagonal(inverse, 0)
        sparse = self._excess / diagonal.astype(np.float32)[:, None]
        return ItemWeights(np.ascontiguousarray(inverse), self._neighbours, sparse)


def weighted_counts(baskets: Rows, weights: Floats, n_items: int) -> Floats:
    return np.bincount(baskets.values, weights.repeat(baskets.lengths), n_items).astype(float)


@inline_kernel
def keep_best(items: Ints, values: Singles, item: int, value: float) -> None:
    """Insert an item among the best, which descend. Its value must be above the last."""
    at = len(values) - 1
    while at > 0 and values[at - 1] < value:
        items[at], values[at] = items[at - 1], values[at - 1]
        at -= 1
    items[at], values[at] = item, value


@kernel
def _add_pairs(baskets: Rows, weights: Floats, gram: Floats) -> None:
    """Add each basket's weight to its pairs, below the diagonal."""
    for row in range(len(weights)):
        start = baskets.offsets[row]
        for at in range(start + 1, baskets.offsets[row + 1]):
            if baskets.values[at] >= len(gram):
                break
            for before in range(start, at):
                gram[baskets.values[at], baskets.values[before]] += weights[row]


@kernel
def _find_neighbours(
    baskets: Rows,
    tidlists: Rows,
    weights: Floats,
    shares: Floats,
    n_dense: int,
    sums: Floats,
    touched: Ints,
    neighbours: Ints,
    excess: Singles,
) -> None:
    """For each item, keep the partners that most exceed chance, but for those in the dense part."""
    last = excess.shape[1] - 1
    for item in range(len(shares)):
        n_touched, room = 0, 0.0
        for entry in range(tidlists.offsets[item], tidlists.offsets[item + 1]):
            row = tidlists.values[entry]
            if weights[row] > 0:
                start, stop = baskets.offsets[row], baskets.offsets[row + 1]
                room += weights[row] * (stop - start - 1)
                for at in range(start, stop):
                    partner = baskets.values[at]
                    if partner != item and max(item, partner) >= n_dense:
                        touched[n_touched] = partner
                        n_touched += sums[partner] == 0
                        sums[partner] += weights[row]
        for entry in range(n_touched):
            partner = touched[entry]
            value, sums[partner] = sums[partner] - room * shares[partner], 0
            if value > excess[item, last]:
                keep_best(neighbours[item], excess[item], partner, value)

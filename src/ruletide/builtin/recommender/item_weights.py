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
_N_SURE = 8


class Neighbours(NamedTuple):
    """A row for each item, with its best partners and their values. The rest of a row is 0."""

    items: Ints
    values: Singles


class ItemWeights(NamedTuple):
    dense: Singles  #: among the commonest items: a row for the one in the cart
    sparse: Neighbours
    #: Lower bounds on confidence beyond chance. No penalty shrinks them, and a coincidence has 0.
    sure: Neighbours


class PairSums:
    """Weighted counts of items and pairs, from which the weights at any penalty follow."""

    def __init__(self, baskets: Rows, weights: Floats, n_items: int, n_dense: int) -> None:
        n_dense, lengths = min(n_dense, n_items), baskets.lengths
        self.counts = weighted_counts(baskets, weights, n_items)
        self._gram = np.zeros((n_dense, n_dense))
        _add_pairs(baskets, weights, self._gram)
        self._gram += self._gram.T
        tidlists = transpose(baskets, n_items)
        is_short = (lengths <= _MAX_SPARSE_LENGTH).astype(np.float64)
        damped = is_short * weights / np.maximum(lengths - 1, 1) ** _DAMPING
        width = tuning.sparse_neighbours * (n_items > n_dense)
        self._excess, _ = _neighbours(baskets, tidlists, damped, n_dense, width)
        (items, excess), chance = _neighbours(baskets, tidlists, is_short, 0, _N_SURE)
        sure = (excess - chance - 2 * np.sqrt(excess + chance)).clip(min=0)
        self._sure = Neighbours(items, sure / tidlists.lengths.clip(min=1).astype("f4")[:, None])

    def solve(self, penalty: float) -> ItemWeights:
        diagonal = self.counts * (1 + _DROPOUT) + penalty
        np.fill_diagonal(self._gram, diagonal[: len(self._gram)])
        inverse = np.linalg.inv(self._gram).astype(np.float32)
        inverse /= -inverse.diagonal()
        np.fill_diagonal(inverse, 0)
        items, excess = self._excess
        sparse = Neighbours(items, excess / diagonal.astype(np.float32)[:, None])
        return ItemWeights(inverse, sparse, self._sure)


def _neighbours(
    baskets: Rows, tidlists: Rows, weights: Floats, n_dense: int, width: int
) -> tuple[Neighbours, Singles]:
    """Return the partners whose weighted counts most exceed chance, and those counts by chance.

    The pairs among the first `n_dense` items are left out.
    """
    n_items = tidlists.n
    found = Neighbours(np.zeros((n_items, width), np.int32), np.zeros((n_items, width), np.float32))
    room = weighted_counts(baskets, weights * (baskets.lengths - 1), n_items)
    shares = room / max(room.sum(), 1)
    if width:
        scratch = np.zeros(n_items), np.empty(n_items + 1, np.int32)
        _find_neighbours(baskets, tidlists, weights, room, shares, n_dense, *scratch, found)
    return found, shares.astype(np.float32)[found.items] * room.astype(np.float32)[:, None]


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
    room: Floats,
    shares: Floats,
    n_dense: int,
    sums: Floats,
    touched: Ints,
    found: Neighbours,
) -> None:
    last = found.values.shape[1] - 1
    for item in range(len(shares)):
        n_touched = 0
        for entry in range(tidlists.offsets[item], tidlists.offsets[item + 1]):
            row = tidlists.values[entry]
            if weights[row] > 0:
                for at in range(baskets.offsets[row], baskets.offsets[row + 1]):
                    partner = baskets.values[at]
                    if partner != item and max(item, partner) >= n_dense:
                        touched[n_touched] = partner
                        n_touched += sums[partner] == 0
                        sums[partner] += weights[row]
        for entry in range(n_touched):
            partner = touched[entry]
            value, sums[partner] = sums[partner] - room[item] * shares[partner], 0
            if value > found.values[item, last]:
                keep_best(found.items[item], found.values[item], partner, value)

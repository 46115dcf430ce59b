"""Scores a cart: the item weights pick candidates, and a conditional logit ranks those."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ruletide.builtin.recommender.item_weights import ItemWeights, Singles, keep_best
from ruletide.engine.kernels.jit import kernel
from ruletide.model.arrays import Floats, Ints, Longs, Rows

_N_CANDIDATES = 48
#: The part of an item's first score that is its share of all sales.
_POPULARITY = 0.1
#: About the chance of being the next item, for each unit of confidence.
_SURE = 0.25
#: A customer's shares are those of their own lines and of this many more that are not the item.
_HISTORY_SMOOTHING = 10
#: Each of a customer's baskets has this much of the next one's recency.
_HISTORY_DECAY = 0.8
#: The coefficients of `Candidates.features` until the window says otherwise.
PRIOR = np.array([0.6, 0.8, -0.1, 0.3, 1.2, 0.3, -0.2, 0, 1.0, 0.8, 0.3, 0, 0.2])


class ItemStats(NamedTuple):
    """An entry for each item."""

    sold: Singles  #: its baskets
    shares: Singles  #: of all lines, as the item weights count them
    trends: Singles  #: the log of how much more it has sold of late
    in_short: Singles  #: the log of how much more it sells in short baskets


class Carts(NamedTuple):
    """Carts, with their customers' baskets: cart `i` has `first[i]` up to `first[i + 1]`."""

    items: Rows
    history: Rows
    first: Longs


class Candidates(NamedTuple):
    """A row for each cart. One with too few candidates is padded with a `score` of 0."""

    items: Ints
    score: Singles
    pull: Singles  #: the item's share of the cart's summed weights
    sure: Singles  #: its best `ItemWeights.sure` from the cart, as a chance
    n_bought: Singles
    own_share: Singles
    recency: Singles

    def features(self, stats: ItemStats, carts: Carts) -> Singles:
        """Return an array of features by carts by candidates."""
        share, trend, in_short = (each[self.items] for each in stats[1:])
        length = np.log(np.maximum(carts.items.lengths, 1), dtype=np.float32)[:, None]
        base, log_share = self.pull + _POPULARITY * share, np.log(share)
        sharp, blunt = np.log(base), np.log(self.pull + share)
        of_items = sharp, blunt, log_share, trend, in_short
        with_length = blunt * length, log_share * length, in_short * length
        sure = np.log1p(self.sure / share)
        own = np.log1p(self.own_share / base), np.log1p(self.n_bought)
        return np.array([*of_items, *with_length, sure, *own, self.n_bought > 0, self.recency])


class Ranker(NamedTuple):
    weights: ItemWeights
    stats: ItemStats
    #: For a cart whose customer has no baskets, and for one whose customer has.
    coefficients: tuple[Floats, Floats] = PRIOR, PRIOR

    def candidates(self, carts: Carts) -> tuple[Candidates, Singles]:
        """Return the carts' candidates, and all the first scores of the last cart."""
        shape, n_items = (carts.items.n, _N_CANDIDATES), len(self.stats.shares)
        found = Candidates(np.zeros(shape, np.int32), *np.zeros((6, *shape), np.float32))
        scores, scratch = np.empty(n_items, np.float32), np.empty((4, n_items), np.float32)
        _find_candidates(self.weights, self.stats.shares, carts, found, scores, scratch)
        return found, scores

    def score(self, cart: Ints, history: Rows) -> Singles:
        """Return numbers in proportion to each item's chance of being the one that is added."""
        if not (len(cart) or history.n):
            return self.stats.sold
        carts = Carts(Rows(np.array([0, len(cart)]), cart), history, np.array([0, history.n]))
        found, scores = self.candidates(carts)
        scores *= np.sqrt(scores)  # the first scores are flatter than the chances
        if n_found := np.count_nonzero(found.score):
            features = found.features(self.stats, carts)[:, 0, :n_found]
            chances = softmax(self.coefficients[history.n > 0] @ features)
            items = found.items[0, :n_found]
            scores[items] = chances * scores[items].sum()
        return scores


def softmax(logits: Floats) -> Floats:
    odds: Floats = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)  # type: ignore[no-any-return]


@kernel
def _find_candidates(
    weights: ItemWeights,
    shares: Singles,
    carts: Carts,
    found: Candidates,
    scores: Singles,
    scratch: Singles,
) -> None:
    pull, sure, n_bought, recency = scratch[0], scratch[1], scratch[2], scratch[3]
    sparse, ties = weights.sparse, weights.sure
    history, n_dense, zero = carts.history, len(weights.dense), np.float32(0)
    for row in range(len(carts.first) - 1):
        cart = carts.items.values[carts.items.offsets[row] : carts.items.offsets[row + 1]]
        for item in range(len(shares)):
            pull[item] = sure[item] = n_bought[item] = recency[item] = zero
        for item in cart:
            if item < n_dense:
                for other in range(n_dense):
                    pull[other] += weights.dense[item, other]
            for at in range(sparse.items.shape[1]):
                pull[sparse.items[item, at]] += sparse.values[item, at]
            for at in range(ties.items.shape[1]):
                other = ties.items[item, at]
                sure[other] = max(sure[other], np.float32(_SURE) * ties.values[item, at])
        n_lines, weight = 0, 1.0
        for basket in range(carts.first[row + 1] - 1, carts.first[row] - 1, -1):
            for at in range(history.offsets[basket], history.offsets[basket + 1]):
                n_bought[history.values[at]] += 1
                recency[history.values[at]] += weight
                n_lines += 1
            weight *= _HISTORY_DECAY
        for item in cart:
            pull[item] = zero
        total = 0.01  # so that a cart with next to no weights gets the bestsellers
        for item in range(len(shares)):
            if pull[item] > 0:
                total += pull[item]
        per_pull, per_line = np.float32(1 / total), np.float32(1 / (n_lines + _HISTORY_SMOOTHING))
        for item in range(len(shares)):
            pull[item] = max(pull[item], zero) * per_pull
            popularity = np.float32(_POPULARITY) * shares[item]
            scores[item] = max(pull[item], sure[item]) + popularity + n_bought[item] * per_line
        for item in cart:
            scores[item] = zero

        items, best = found.items[row], found.score[row]
        for item in range(len(shares)):
            if scores[item] > best[_N_CANDIDATES - 1]:
                keep_best(items, best, item, scores[item])
        for at in range(_N_CANDIDATES):
            item = items[at]
            found.pull[row, at], found.recency[row, at] = pull[item], recency[item]
            found.sure[row, at], found.n_bought[row, at] = sure[item], n_bought[item]
            found.own_share[row, at] = n_bought[item] * per_line

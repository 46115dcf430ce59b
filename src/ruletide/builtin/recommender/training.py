"""Fits a `Ranker`. Its penalty and coefficients are those that best predict the latest baskets."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ruletide.builtin.recommender.item_weights import PairSums, weighted_counts
from ruletide.builtin.recommender.ranking import PRIOR, Carts, ItemStats, Ranker, softmax
from ruletide.model.amounts import NO_CUSTOMER
from ruletide.model.arrays import Floats, Indices, Ints, Longs, Rows, offsets_of
from ruletide.model.baskets import Baskets
from ruletide.model.tuning import tuning

_PENALTIES, _DEFAULT_PENALTY = (30, 150, 750), 30
#: The latest baskets are held out: this share of them, of which there must be enough to learn from.
_HELD_OUT, _MIN_CASES, _MAX_CASES = 1 / 8, 100, 3000
#: Over the length of the window, weight falls by e to these powers: a basket's, and in a trend.
_DECAY, _TREND_DECAY = 2, 15
_MIN_AGEING_LENGTH = 3000  # a shorter window ages as slowly as one of this many baskets
_OLD_WEIGHT = 0.2  # what a basket keeps, however old
#: A rarer item is not worth the regression's cubic time, unless the items are few.
_MIN_DENSE_COUNT, _MIN_DENSE_ITEMS = 10, 256
#: Added to an item's sales, and to those expected, in a ratio of the two.
_SMOOTHING = 5
#: The precision of the coefficients' prior, and the steps of Newton's method.
_RIDGE, _N_STEPS = 10, 6


class _Cases(NamedTuple):
    """Carts that each lack one item of a basket."""

    carts: Carts
    hidden: Ints


def train(baskets: Baskets) -> Ranker:
    rows, n_items = baskets.rows, len(baskets.labels)
    penalty, coefficients = _validate(baskets)
    sums, stats = _count(rows, n_items, tuning.dense_model_items)
    return Ranker(sums.solve(penalty), stats, coefficients)


def _validate(baskets: Baskets) -> tuple[float, tuple[Floats, Floats]]:
    """Return the best penalty and coefficients of a smaller model of the earlier baskets."""
    rows, customers = baskets.rows, baskets.customers
    cut = rows.n - int(rows.n * _HELD_OUT)
    later = cut + np.flatnonzero(rows.lengths[cut:] > 1)
    if len(later) < _MIN_CASES:
        return _DEFAULT_PENALTY, (PRIOR, PRIOR)
    sums, stats = _count(rows.between(0, cut), len(baskets.labels), tuning.dense_model_items // 2)
    cases, trials = _cases(rows, later, None), []
    for penalty in _PENALTIES:
        ranker = Ranker(sums.solve(penalty), stats)
        trials.append((*_fit_logit(ranker, cases, PRIOR), penalty, ranker))
    # A high penalty silences rare items' ties, which few cases test, so it must be clearly better.
    best = max((trial[0] for trial in trials), key=np.sum)
    _, anonymous, penalty, ranker = next(
        trial for trial in trials if (best - trial[0]).sum() <= np.linalg.norm(best - trial[0])
    )
    known = anonymous
    if customers is not None and len(later := later[customers[later] != NO_CUSTOMER]):
        _, known = _fit_logit(ranker, _cases(rows, later, customers), anonymous)
    return penalty, (anonymous, known)


def _count(rows: Rows, n_items: int, n_dense: int) -> tuple[PairSums, ItemStats]:
    """Count with more weight for short and late baskets, and none for one of a single item."""
    lengths, ages = rows.lengths, np.arange(rows.n)[::-1] / max(rows.n, _MIN_AGEING_LENGTH)
    recency = (np.exp(-_DECAY * ages) + _OLD_WEIGHT) * (lengths > 1)
    weights = recency / np.sqrt(np.maximum(lengths - 1, 1))
    weights *= lengths[lengths > 1].sum() / (weights @ lengths or 1)
    n_sold = np.bincount(rows.values, minlength=n_items)
    n_common = max(int(np.count_nonzero(n_sold >= _MIN_DENSE_COUNT)), _MIN_DENSE_ITEMS)
    sums = PairSums(rows, weights, n_items, min(n_dense, n_common))
    # An item that only sells alone still needs a share, in the order of its sales.
    counts = sums.counts + n_sold / 1000 + 0.1
    shares = counts / counts.sum()

    def log_ratio(basket_weights: Floats) -> Floats:
        sold = weighted_counts(rows, basket_weights, n_items)
        ratios: Floats = (sold + _SMOOTHING) / (shares * sold.sum() + _SMOOTHING)
        return np.log(ratios)

    trends = log_ratio(weights * np.exp(-_TREND_DECAY * ages))
    in_short = log_ratio(recency / np.maximum(lengths, 1))
    return sums, ItemStats(*np.array([n_sold, shares, trends, in_short], np.float32))


def _cases(rows: Rows, chosen: Indices, customers: Longs | None) -> _Cases:
    """Hide an item in some of the `chosen` baskets, each with its customer's earlier ones."""
    random = np.random.default_rng(0)
    chosen = np.resize(random.permutation(chosen), min(_MAX_CASES, 3 * len(chosen)))
    history, n_earlier = Rows.of([]), np.zeros(len(chosen), np.int64)
    if customers is not None:
        order = np.argsort(customers, kind="stable")
        places = np.argsort(order)[chosen]
        n_earlier = places - customers[order].searchsorted(customers[chosen])
        chosen, places, n_earlier = (each[n_earlier > 0] for each in (chosen, places, n_earlier))
        n_earlier = n_earlier.clip(max=tuning.history_baskets)
        history = rows.take(Rows.gather(order, places - n_earlier, n_earlier).values)  # type: ignore[arg-type]
    baskets = rows.take(chosen)
    cells = baskets.offsets[:-1] + random.integers(baskets.lengths)
    carts = Rows(offsets_of(baskets.lengths - 1), np.delete(baskets.values, cells))
    return _Cases(Carts(carts, history, offsets_of(n_earlier)), baskets.values[cells])


def _fit_logit(ranker: Ranker, cases: _Cases, prior: Floats) -> tuple[Floats, Floats]:
    """Fit a conditional logit. Return how high it ranks each hidden item, and its coefficients."""
    found, _ = ranker.candidates(cases.carts)
    is_hidden = (found.items == cases.hidden[:, None]) & (found.score > 0)
    kept = is_hidden.any(axis=1)
    features = np.moveaxis(found.features(ranker.stats, cases.carts), 0, -1)[kept].astype(float)
    padding, is_hidden = np.where(found.score[kept] > 0, 0, -np.inf), is_hidden[kept]
    coefficients, ridge = prior, _RIDGE * np.eye(len(prior))
    for _ in range(_N_STEPS):
        chances = softmax(features @ coefficients + padding)
        centred = features - chances[:, None] @ features
        scaled = (centred * np.sqrt(chances)[..., None]).reshape(-1, len(prior))
        gradient = centred[is_hidden].sum(axis=0) - ridge @ (coefficients - prior)
        step = np.linalg.solve(scaled.T @ scaled + ridge, gradient)
        coefficients = coefficients + step / max(1, abs(step).max())  # a full step may overshoot
    logits = features @ coefficients + padding
    merits = np.zeros(len(kept))
    merits[kept] = 1 / (2 + (logits >= logits[is_hidden][:, None]).sum(axis=1))
    return merits, coefficients

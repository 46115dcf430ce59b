"""The built-in recommender."""

from __future__ import annotations

import numpy as np

from ruletide.hooks.recommender import Recommender, Scorer
from ruletide.hooks.registry import hookimpl
from ruletide.model.baskets import Baskets


class Ease:
    """EASE (Steck 2019): a ridge regression of each item on the others."""

    name = "ease"

    def fit(self, baskets: Baskets) -> Scorer:
        shares = np.bincount(baskets.codes) / len(baskets)
        n_dense = min(len(shares), 2048)
        gram = np.zeros((n_dense, n_dense))
        for start in range(0, len(baskets), 4096):
            rows = baskets.rows.between(start, start + 4096)
            block = np.zeros((rows.n, n_dense + 1), np.float32)
            block[np.arange(rows.n).repeat(rows.lengths), rows.values.clip(max=n_dense)] = 1
            gram += block[:, :-1].T @ block[:, :-1]
        inverse = np.linalg.inv(gram + np.diag(60 + np.diag(gram) / 2))
        weights = np.zeros((n_dense, n_dense), np.float32) - inverse / np.diag(inverse)

        def score(cart: np.ndarray, history: object) -> np.ndarray:
            scores = shares / 1000
            scores[:n_dense] += weights[cart[cart < n_dense]].sum(axis=0).clip(min=0)
            return scores

        return score


@hookimpl(tryfirst=True)
def ruletide_recommenders() -> list[Recommender]:
    return [Ease()]

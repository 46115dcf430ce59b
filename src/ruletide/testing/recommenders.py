"""The conformance check for recommenders."""

from __future__ import annotations

from collections import Counter
from itertools import product

import numpy as np

from ruletide.hooks.dispatch import wrap_errors
from ruletide.hooks.recommender import Recommender, checked_scores
from ruletide.model.arrays import Rows
from ruletide.model.baskets import Baskets
from ruletide.testing.fixtures import (
    Basket,
    failure_context,
    random_baskets,
    require,
    sample_datasets,
)


def check_recommender(recommender: Recommender) -> None:
    """Raise `AssertionError` unless a recommender scores every item for every cart.

    It is tried on tiny and larger windows, with and without customers. A model's scores must not
    change when it is asked again, or when another is fitted.

    >>> import ruletide.testing
    >>> class Lazy:
    ...     name = "lazy"
    ...     def fit(self, baskets):
    ...         return lambda cart, history: [1.0]
    >>> ruletide.testing.check_recommender(Lazy())
    Traceback (most recent call last):
    AssertionError: the recommender 'lazy': ... a number for each of 2 items...
    """
    with failure_context(f"the recommender {recommender.name!r}"), wrap_errors("it"):
        trials = []
        for baskets in *sample_datasets(), random_baskets(600):
            for has_customers in False, True:
                table = _as_table(baskets, has_customers)
                score, rows = recommender.fit(table), table.rows
                carts = np.empty(0, np.int32), rows.row(0), np.unique(rows.values)
                for cart, history in product(carts, (Rows.of([]), rows.between(0, 3))):
                    scores = checked_scores(score(cart.copy(), history), len(table.labels))
                    trials.append((score, cart, history, scores.copy()))
        for score, cart, history, scores in trials:
            is_same = np.array_equal(score(cart, history), scores)
            require(is_same, "a model's scores changed after later calls and fits")


def _as_table(baskets: list[Basket], has_customers: bool) -> Baskets:
    sold = Counter(item for basket in baskets for item in dict.fromkeys(basket))
    labels = [item for item, _ in sold.most_common()]
    rows = Rows.of([sorted(map(labels.index, set(basket))) for basket in baskets])
    return Baskets(labels, *rows, customers=np.arange(1, rows.n + 1) % 4 if has_customers else None)

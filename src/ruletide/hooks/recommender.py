"""The interface of a recommender: it is fitted to a window's baskets, and then scores items."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ruletide.model.arrays import Ints, Rows
from ruletide.model.baskets import Baskets

#: Takes a cart and its customer's baskets, and returns a score for each item.
Scorer: TypeAlias = Callable[[Ints, Rows], ArrayLike]


class Recommender(Protocol):
    """The model behind `Miner.recommend`. ruletide filters its scores, and adds the reasons.

    >>> import numpy, ruletide
    >>> class Newest:
    ...     name = "newest"
    ...     def fit(self, baskets):
    ...         last_sold = numpy.zeros(len(baskets.labels))
    ...         numpy.maximum.at(last_sold, baskets.codes, numpy.arange(len(baskets.codes)))
    ...         return lambda cart, history: last_sold
    ...     @ruletide.hookimpl
    ...     def ruletide_recommenders(self):
    ...         return [self]
    >>> miner = ruletide.Miner(plugins=[Newest()])
    >>> miner.add_many([["tea"], ["tea"], ["jam"]])
    >>> [offer.item for offer in miner.recommend([])]
    ['jam', 'tea']
    """

    name: str

    def fit(self, baskets: Baskets) -> Scorer:
        """Return a function `score(cart, history)` that gives a number for each of the labels.

        The baskets are the oldest first, with `customers` if they have any. An item is its place in
        `baskets.labels`, the commonest first. A basket's items ascend, and so do `cart`'s.
        `history` has the customer's latest baskets, the oldest first, or none.

        The highest score is offered first. To rank by money, scores should be in proportion to the
        chance that the item is bought. `fit` may run on any thread while an earlier function is in
        use, but a function is called by one thread at a time.
        """


def checked_scores(given: ArrayLike, n_items: int) -> NDArray[Any]:
    """Return a `Scorer`'s answer as an array. Raises `ValueError` unless it scores every item."""
    scores = np.asarray(given)
    if scores.shape != (n_items,) or scores.dtype.kind not in "biuf" or np.isnan(scores).any():
        raise ValueError(f"its scores must be a number for each of {n_items} items")
    return scores

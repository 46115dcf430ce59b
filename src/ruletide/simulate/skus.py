"""The numbered products of a large catalogue: their labels, popularity and prices."""

from __future__ import annotations

import numpy as np

from ruletide.model.arrays import Floats, Longs

SKU_PREFIX = "sku-"


def zipf(rng: np.random.Generator, n: int, size: int) -> Longs:
    """Draw ranks below `n`, with chances near 1 / (rank + 5), by inverting that law's integral."""
    ranks = 5 * np.expm1(rng.random(size) * np.log1p(n / 5))
    return np.asarray(ranks.clip(max=n - 1), dtype=np.int64)


def sku_prices(rng: np.random.Generator, n: int) -> Floats:
    """Draw `n` prices that end in 9 cents. Half are under 2.50, and a few are ten times that."""
    return np.ceil(rng.lognormal(np.log(25), 0.8, n)) / 10 - 0.01

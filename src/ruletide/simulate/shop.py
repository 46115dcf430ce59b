"""A simulated shop in which nothing goes together unless it is planted."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass

import numpy as np

from ruletide.model.arrays import Floats, Longs
from ruletide.simulate.checks import check_range
from ruletide.simulate.simulator import Simulator
from ruletide.simulate.skus import SKU_PREFIX, sku_prices, zipf


@dataclass(frozen=True)
class Shop(Simulator):
    """A shop whose walk-ins make `picks` independent picks on average, from `products` products.

    Their popularity follows Zipf's law, from `sku-0` down. Basket sizes are uneven by default,
    and the other keywords of `Simulator` are off.

    >>> from ruletide.simulate import PATTERNS, Shop
    >>> Shop(products=50, regulars=0.5).days(2)  # nothing planted but regulars
    <2,000 baskets of 50 different items>
    >>> Shop(patterns=PATTERNS).planted()[0]
    Planted(kind='bundle', items=('cake mix', 'frosting'))
    """

    _: KW_ONLY
    products: int = 2000
    picks: float = 8.0
    size_spread: float = 0.8

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self, "products", "picks", low=1)

    @property
    def _catalogue_size(self) -> int:
        return self.products

    def _catalogue_prices(self, rng: np.random.Generator) -> Floats:
        return sku_prices(rng, self.products)

    def _in_catalogue(self, label: str) -> bool:
        return label.startswith(SKU_PREFIX)

    def _label(self, product: int, start_day: int) -> str:
        return f"{SKU_PREFIX}{product}"

    def _pick(self, rng: np.random.Generator, n: int) -> Longs:
        return zipf(rng, self.products, n)

    def _sales(self, rng: np.random.Generator, day: int, scales: Floats, listed: Longs) -> Longs:
        return np.concatenate((self._picks(rng, self.picks, scales), listed), axis=1)

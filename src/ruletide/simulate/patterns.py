"""Bundles, variants and substitutes to plant in simulated sales, among products of their own."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

import numpy as np

from ruletide.model.arrays import Bools, Longs
from ruletide.model.errors import OptionError
from ruletide.simulate.checks import check_range


class Planted(NamedTuple):
    """What a planted pattern should be found as: the `kind` and `items` of a `Finding`.

    >>> from ruletide.simulate import Bundle, Shop
    >>> Shop(patterns=(Bundle(("gin", "tonic"), 0.02),)).planted()
    [Planted(kind='bundle', items=('gin', 'tonic'))]
    """

    kind: str
    items: tuple[str, ...]


@dataclass(frozen=True)
class Pattern(ABC):
    """The base of `Bundle`, `Variants` and `Substitutes`. Each of its products costs `price`.

    >>> from ruletide.simulate import PATTERNS
    >>> PATTERNS[0].products
    ('cake mix', 'frosting')
    """

    items: tuple[str, ...]
    share: float
    _: KW_ONLY
    price: float = 3.0

    def __post_init__(self) -> None:
        if isinstance(self.items, str) or len(self.items) < 2:
            raise OptionError(f"{type(self).__name__} needs two or more items, not {self.items!r}")
        check_range(self, "share", high=1)
        check_range(self, "price")

    @property
    def products(self) -> tuple[str, ...]:
        """Every product that the pattern sells."""
        return self.items

    def planted(self) -> list[Planted]:
        """Return the findings that the pattern should give."""
        return [Planted("bundle", self.items)]

    @abstractmethod
    def sell(self, rng: np.random.Generator, sizes: Longs) -> Bools:
        """Return which baskets of those sizes get each of `products`, with a row for each."""


@dataclass(frozen=True)
class Bundle(Pattern):
    """Items that are all in the `share` of baskets, and that sell apart too.

    `confidence` is the share of each item's baskets that hold the whole bundle.

    >>> from ruletide.simulate import Bundle, Shop
    >>> shop = Shop(patterns=(Bundle(("gin", "tonic"), share=0.1, confidence=1),))
    >>> all("tonic" in basket for basket in shop.days(1) if "gin" in basket)
    True
    """

    confidence: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self, "confidence", low=self.share, high=1)

    def sell(self, rng: np.random.Generator, sizes: Longs) -> Bools:
        """Return which baskets get each item: with the rest, or on its own."""
        whole = _choose(rng, sizes, self.share)
        apart = self.share / self.confidence - self.share if self.share else 0
        return np.array([whole | _choose(rng, sizes * ~whole, apart) for _ in self.items])


@dataclass(frozen=True)
class Variants(Pattern):
    """A family of colours or flavours. The `share` of baskets take each with chance `confidence`.

    >>> from ruletide.simulate import Shop, Variants
    >>> mugs = Variants(("red mug", "blue mug", "green mug"), share=0.1)
    >>> {sum("mug" in item for item in basket) for basket in Shop(patterns=(mugs,)).days(1)}
    {0, 1, 2, 3}
    """

    confidence: float = 0.4

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self, "confidence", high=1)

    def sell(self, rng: np.random.Generator, sizes: Longs) -> Bools:
        """Return which baskets get each variant."""
        liked = rng.random((len(self.items), len(sizes))) < self.confidence
        return liked & _choose(rng, sizes, self.share)


@dataclass(frozen=True)
class Substitutes(Pattern):
    """Items that the `share` of baskets each want, where one will do.

    A basket that wants several takes just one, except with the chance `overlap`. A `companion` is
    in the `share` of baskets too, and is added with the chance `confidence` to any of the items.

    >>> from ruletide.simulate import Shop, Substitutes
    >>> eggs = Substitutes(("large eggs", "small eggs"), share=0.2, overlap=0)
    >>> max(sum("eggs" in item for item in basket) for basket in Shop(patterns=(eggs,)).days(1))
    1
    """

    overlap: float = 0.05
    companion: str | None = None
    confidence: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self, "overlap", "confidence", high=1)

    @property
    def products(self) -> tuple[str, ...]:
        """The items, and then any companion."""
        return self.items if self.companion is None else (*self.items, self.companion)

    def planted(self) -> list[Planted]:
        """Return the set of substitutes, and a bundle of each with any companion."""
        companions = self.products[len(self.items) :]
        bundles = [Planted("bundle", (item, other)) for item in self.items for other in companions]
        return [Planted("substitutes", self.items), *bundles]

    def sell(self, rng: np.random.Generator, sizes: Longs) -> Bools:
        """Return which baskets get each item, and then any companion."""
        bought = np.array([_choose(rng, sizes, self.share) for _ in self.products])
        items, companions = np.split(bought, [len(self.items)])
        liking = items * rng.random(items.shape)
        items &= (liking == liking.max(axis=0)) | (rng.random(len(sizes)) < self.overlap)
        companions |= items.any(axis=0) & (rng.random(len(sizes)) < self.confidence)
        return bought


def _choose(rng: np.random.Generator, weights: Longs, share: float) -> Bools:
    """Mark that share of the baskets on average, drawn by weight and without replacement."""
    chosen = np.zeros(len(weights), dtype=bool)
    chosen[by_weight(rng, weights, rng.binomial(len(weights), share))] = True
    return chosen


def by_weight(rng: np.random.Generator, weights: Longs, count: int) -> Longs:
    """Draw that many baskets by weight, without replacement."""
    if not count:
        return np.empty(0, dtype=np.int64)
    keys = weights / rng.standard_exponential(len(weights))
    return np.argpartition(keys, -count)[-count:]


# Some of each kind, for a grocer.
PATTERNS = (
    Bundle(("cake mix", "frosting"), 0.01, price=2.2),
    Bundle(("shampoo", "conditioner"), 0.015, 0.3, price=4.5),
    Bundle(("gin", "tonic", "limes"), 0.008, price=7),
    Bundle(("tortillas", "salsa", "black beans", "avocado", "sour cream"), 0.006, 0.4, price=1.8),
    Variants(tuple(f"{fruit} yogurt" for fruit in ("cherry", "fig", "lemon", "peach")), 0.04),
    Variants(
        tuple(f"{hue} candle" for hue in ("black", "blue", "gold", "green", "pink", "red")), 0.02
    ),
    Substitutes(("large eggs", "medium eggs"), 0.08, price=2.6),
    Substitutes(("penne", "fusilli", "spaghetti"), 0.06, companion="pasta sauce", price=1.4),
)

"""Seasons, links and heavy customers to plant in simulated sales, on known days."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

import numpy as np

from ruletide.model.arrays import Bools, Longs
from ruletide.model.errors import OptionError
from ruletide.model.story import StoryKind
from ruletide.simulate.checks import check_range
from ruletide.simulate.patterns import by_weight

_OPPOSITE: dict[StoryKind, StoryKind] = {"rose": "fell", "fell": "rose", "linked": "unlinked"}


class PlantedStory(NamedTuple):
    """The `kind` and `items` of the `Story` that a change on `day` should give.

    Things are back to how they were on the day `end`, or never if it is None.

    >>> from ruletide.simulate import Cafe
    >>> Cafe().planted_stories()[0]
    PlantedStory(day=14, kind='linked', items=('hot chocolate', 'marshmallows'), end=None)
    """

    day: int
    kind: StoryKind
    items: tuple[str, ...]
    end: int | None = None


@dataclass(frozen=True)
class Shift(ABC):
    """The base of `Season`, `Link` and `HeavyCustomer`, which alter the sales of some `items`.

    It is in force from the day `start` until the day before `end`, on `weekdays` (0 is Monday).

    >>> from ruletide.simulate import Season
    >>> weekends = Season(("cake",), 3, weekdays=(5, 6))
    >>> [day for day in range(14) if weekends.is_in_force(day)]
    [5, 6, 12, 13]
    """

    items: tuple[str, ...]
    _: KW_ONLY
    start: int = 0
    end: int | None = None
    weekdays: tuple[int, ...] = tuple(range(7))

    def __post_init__(self) -> None:
        name = type(self).__name__
        if isinstance(self.items, str) or not 0 < len(self.products) == len({*self.products}):
            raise OptionError(f"{name} needs a tuple of different items, not {self.products!r}")
        if not self.weekdays or not {*self.weekdays} <= {*range(7)}:
            raise OptionError(f"{name}.weekdays must be from 0 to 6, not {self.weekdays!r}")
        check_range(self, "start")
        if self.end is not None:
            check_range(self, "end", low=self.start + 1)

    @property
    def products(self) -> tuple[str, ...]:
        """Every product whose sales it reads or alters."""
        return self.items

    def is_in_force(self, day: int) -> bool:
        """Return whether it alters that day's sales."""
        is_over = self.end is not None and day >= self.end
        return day >= self.start and not is_over and day % 7 in self.weekdays

    def planted(self) -> list[PlantedStory]:
        """Return the story that it should give, if any. What holds from day 0 is the usual."""
        if self._kind is None:
            return []
        if self.start:
            return [PlantedStory(self.start, self._kind, self.products, self.end)]
        return [PlantedStory(self.end, _OPPOSITE[self._kind], self.products)] if self.end else []

    @property
    @abstractmethod
    def _kind(self) -> StoryKind | None:
        """The kind of story that its start gives."""

    @abstractmethod
    def alter(self, rng: np.random.Generator, bought: Bools, sizes: Longs) -> Bools:
        """Alter `bought`, which has a row for each of `products` and a column for each basket.

        Return which baskets are now from a customer of the shift's own.
        """


@dataclass(frozen=True)
class Season(Shift):
    """Multiplies the number of baskets that have any of the items by `factor`, up to all of them.

    The items keep their ties with each other and with the products `along`, which come and go with
    them. Extra sales have no tie to any other product.

    >>> from ruletide.simulate import Cafe, Season
    >>> cafe = Cafe(shifts=(Season(("quiche",), 0, start=1),))
    >>> ["quiche" in cafe.days(1, day).labels for day in (0, 1)]
    [True, False]
    """

    factor: float
    along: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self, "factor")

    @property
    def products(self) -> tuple[str, ...]:
        """The items, and then the products that go along."""
        return *self.items, *self.along

    @property
    def _kind(self) -> StoryKind | None:
        return None if self.factor == 1 else "rose" if self.factor > 1 else "fell"

    def alter(self, rng: np.random.Generator, bought: Bools, sizes: Longs) -> Bools:
        """Take the products from some buyers, or copy buyers' choices to other baskets."""
        is_buyer = bought[: len(self.items)].any(axis=0)
        if self.factor < 1:
            bought &= ~is_buyer | (rng.random(len(sizes)) < self.factor)
        elif n_buyers := is_buyer.sum():
            # Extra buyers vary by chance as the usual ones do.
            count = min(rng.poisson((self.factor - 1) * n_buyers), len(sizes) - n_buyers)
            models = rng.choice(np.flatnonzero(is_buyer), count)
            bought[:, by_weight(rng, sizes.clip(min=1) * ~is_buyer, count)] |= bought[:, models]
        return np.zeros(len(sizes), dtype=bool)


@dataclass(frozen=True)
class Link(Shift):
    """Adds the other items, with the chance `chance`, to each basket that has the first.

    Without `extra_sales`, as many other baskets lose them, as far as there are any.

    >>> from ruletide.simulate import Cafe, Link
    >>> cafe = Cafe(shifts=(Link(("quiche", "salad"), 1),))
    >>> all("salad" in basket for basket in cafe.days(1) if "quiche" in basket)
    True
    """

    chance: float
    extra_sales: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self, "chance", high=1)
        if len(self.items) < 2:
            raise OptionError(f"Link needs two or more items, not {self.items!r}")

    @property
    def _kind(self) -> StoryKind | None:
        return "linked" if self.chance else None

    def alter(self, rng: np.random.Generator, bought: Bools, sizes: Longs) -> Bools:
        """Add the other items to some of the first one's baskets."""
        first, *others = bought
        follows = first & (rng.random(len(sizes)) < self.chance)
        for other in others:
            if not self.extra_sales:
                apart = rng.permutation(np.flatnonzero(other & ~first))
                other[apart[: np.count_nonzero(follows & ~other)]] = False
            other |= follows
        return np.zeros(len(sizes), dtype=bool)


@dataclass(frozen=True)
class HeavyCustomer(Shift):
    """One new customer, who has the `share` of baskets and adds the items to each. It is no news.

    >>> from ruletide.simulate import Cafe, HeavyCustomer
    >>> cafe = Cafe(shifts=(HeavyCustomer(("quiche",), 0.05),))
    >>> all("quiche" in sale.items for sale in cafe.events(1) if sale.customer)
    True
    """

    share: float

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self, "share", high=1)

    @property
    def _kind(self) -> None:
        return None

    def alter(self, rng: np.random.Generator, bought: Bools, sizes: Longs) -> Bools:
        """Add the items to the customer's baskets."""
        theirs = rng.random(len(sizes)) < self.share
        bought |= theirs
        return theirs


def shifted(
    shift: Shift, rng: np.random.Generator, cells: Longs, slots: list[int], n: int, width: int
) -> tuple[Longs, Bools]:
    """Return `n` baskets' sales after a shift, and which baskets are its own customer's.

    Each sale is a cell, `basket * width + slot`. The shift's products are in `slots`.
    """
    own = np.add.outer(slots, np.arange(n) * width)
    bought = np.isin(own, cells)
    theirs = shift.alter(rng, bought, np.bincount(cells // width, minlength=n))
    return np.sort(np.concatenate((cells[~np.isin(cells, own)], own[bought]))), theirs

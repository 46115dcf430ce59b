"""What every simulated stream shares: days, basket sizes, regulars, patterns, shifts and prices."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ruletide.model.amounts import MONEY_SCALE
from ruletide.model.arrays import Floats, Ints, Longs
from ruletide.model.baskets import Baskets
from ruletide.model.errors import OptionError
from ruletide.model.event import Event
from ruletide.simulate.checks import check_range
from ruletide.simulate.patterns import Pattern, Planted
from ruletide.simulate.shifts import HeavyCustomer, PlantedStory, Shift, shifted

FIRST_DAY = np.datetime64("2026-01-05", "us")  # A Monday, so weeks start on days 0, 7, 14...
_HOUR_S = 3600
_TRADING_TIMES_S = 7 * _HOUR_S, 11 * _HOUR_S, 18 * _HOUR_S  # opening, peak and closing
_WEEK = -0.6, -0.6, -0.4, -0.2, 0.5, 1.0, 0.3  # Each day's swing, from Monday. They sum to 0.
_LIST_KEPT = 0.8  # The chance that a regular buys an item on their list.
_REGULARS_PICKS = 0.5  # A regular's chance picks, as a share of a walk-in's.

# Each has its own random stream, so that turning one feature on leaves the others' draws alone.
CATALOGUE, _PICKS, _SIZES, _HOUSEHOLDS, _VISITS, _PATTERNS, _PRICES, _SHIFTS = range(8)


class _Day(NamedTuple):
    """A day's baskets. Their lines are `slots`: the patterns' products, and then the catalogue."""

    times: NDArray[np.datetime64]
    customers: Longs
    lengths: Longs
    slots: Longs


@dataclass(frozen=True)
class Simulator(ABC):
    """An endless, repeatable stream of baskets. A day depends only on the settings and its number.

    It is the base of `Cafe` and `Shop`, which have these keywords:

    - `size_spread`: the standard deviation of the logarithm of a basket's expected picks.
    - `regulars`: the share of baskets that come from `households`, some of which visit far more
      than others. Each has a fixed list of up to `list_size` products, and is a `customer`.
    - `patterns`: the `Bundle`, `Variants` and `Substitutes` to plant. Large baskets get more.
    - `shifts`: each `Season`, `Link` and `HeavyCustomer` to plant, in the order they apply.
    - `prices`: whether lines have amounts.
    - `weekly`: how far a Saturday's number and size of baskets are above the mean, as a share.

    >>> from ruletide.simulate import Cafe
    >>> sale = next(Cafe(regulars=1, households=1, prices=True).events())
    >>> sale.customer, len(sale.amounts) == len(sale.items)
    (1, True)
    """

    seed: int = 0
    baskets_per_day: int = 1000
    _: KW_ONLY
    size_spread: float = 0.0
    regulars: float = 0.0
    households: int = 500
    list_size: int = 6
    patterns: tuple[Pattern, ...] = ()
    shifts: tuple[Shift, ...] = ()
    prices: bool = False
    weekly: float = 0.0

    def __post_init__(self) -> None:
        check_range(self, "baskets_per_day", "households", low=1)
        check_range(self, "seed", "list_size")
        check_range(self, "regulars", "weekly", high=1)
        check_range(self, "size_spread", high=2)
        for name, count in Counter(self._planted_products).items():
            if count > 1 or self._in_catalogue(name):
                raise OptionError(f"a pattern needs products of its own, and {name!r} is taken")
        for name in (product for shift in self.shifts for product in shift.products):
            if name not in self._lasting_slots:
                raise OptionError(f"a shift needs products that stay on sale, and {name!r} doesn't")

    def days(self, n: int, start_day: int = 0) -> Baskets:
        """Return the baskets of `n` days, in order, with wall-clock times."""
        if n == 0:
            return self.baskets(0)
        planted = self._planted_products
        lengths, products, times, customers, amounts = [], [], [], [], []
        for number in range(start_day, start_day + n):
            day = self._day(number)
            lengths.append(day.lengths)
            times.append(day.times)
            on_sale = self._on_sale(day.slots - len(planted), number, start_day) + len(planted)
            products.append(on_sale.astype(np.int32))
            if self.regulars or any(isinstance(shift, HeavyCustomer) for shift in self.shifts):
                customers.append(day.customers)
            if self.prices:
                amounts.append(self._slot_prices[day.slots])

        used, codes = _renumber(np.concatenate(products))
        labels = [
            planted[code] if code < len(planted) else self._label(code - len(planted), start_day)
            for code in used.tolist()
        ]
        return Baskets(
            labels,
            np.cumsum(np.concatenate([[0], *lengths])),
            codes,
            np.concatenate(times),
            amounts=np.concatenate(amounts) if amounts else None,
            customers=np.concatenate(customers) if customers else None,
        )

    def baskets(self, n: int) -> Baskets:
        """Return the first `n` baskets of the stream."""
        totals = itertools.accumulate(map(self._baskets_on, itertools.count()))
        days = next(days for days, total in enumerate(totals, 1) if total >= n)
        whole = self.days(days)
        assert whole.times is not None
        lines = whole.offsets[n]
        used, codes = _renumber(whole.codes[:lines])
        return Baskets(
            [whole.labels[code] for code in used.tolist()],
            whole.offsets[: n + 1],
            codes,
            whole.times[:n],
            amounts=None if whole.amounts is None else whole.amounts[:lines],
            customers=None if whole.customers is None else whole.customers[:n],
        )

    def events(self, days: int | None = None, start_day: int = 0) -> Iterator[Event]:
        """Yield the baskets as sales with receipt ids, for that many days or for ever."""
        for day in itertools.islice(itertools.count(start_day), days):
            baskets = self.days(1, day)
            assert baskets.times is not None
            sales = zip(
                baskets, baskets.times.tolist(), _amounts(baskets), _customers(baskets), strict=True
            )
            for n, (items, time, amounts, customer) in enumerate(sales):
                yield Event(items, f"d{day}-{n:04}", time, amounts=amounts, customer=customer)

    def planted(self) -> list[Planted]:
        """Return the findings that the `patterns` should give."""
        return [planted for pattern in self.patterns for planted in pattern.planted()]

    def planted_stories(self) -> list[PlantedStory]:
        """Return the stories that the news should tell, by day."""
        return sorted((s for shift in self.shifts for s in shift.planted()), key=attrgetter("day"))

    @abstractmethod
    def _catalogue_prices(self, rng: np.random.Generator) -> Floats:
        """Return the price of each slot in the catalogue."""

    @property
    @abstractmethod
    def _catalogue_size(self) -> int:
        """The number of slots in the catalogue. The patterns' products are not in it."""

    @abstractmethod
    def _in_catalogue(self, label: str) -> bool:
        """Return whether a product of the catalogue could have that label."""

    @abstractmethod
    def _label(self, product: int, start_day: int) -> str:
        """Return the label of a product that `_on_sale` gave."""

    @abstractmethod
    def _pick(self, rng: np.random.Generator, n: int) -> Longs:
        """Draw `n` slots of the catalogue by their popularity."""

    @abstractmethod
    def _sales(self, rng: np.random.Generator, day: int, scales: Floats, listed: Longs) -> Longs:
        """Return a day's sales as two rows: the basket, and the slot. Sales may repeat.

        `scales` multiplies each basket's picks. `listed` has the sales from regulars' lists.
        """

    @property
    def _n_lasting(self) -> int:
        """The number of the catalogue's first slots whose products are never replaced."""
        return self._catalogue_size

    def _on_sale(self, slots: Longs, day: int, start_day: int) -> Longs:
        """Return a number for the product that is in each slot on that day."""
        return slots

    def _picks(self, rng: np.random.Generator, mean: float, scales: Floats) -> Longs:
        """Return the sales from chance picks, of which each basket has at least one."""
        rows = np.repeat(np.arange(len(scales)), 1 + rng.poisson((mean - 1) * scales))
        return np.array((rows, self._pick(rng, len(rows))))

    def _rng(self, *stream: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *stream])

    def _rhythm(self, day: int) -> float:
        return 1 + self.weekly * _WEEK[day % 7]

    def _baskets_on(self, day: int) -> int:
        return max(1, round(self.baskets_per_day * self._rhythm(day)))

    def _day(self, day: int) -> _Day:
        n, rng = self._baskets_on(day), self._rng(_PICKS, day)
        seconds = np.sort(rng.triangular(*_TRADING_TIMES_S, n))
        times = np.asarray(FIRST_DAY + (seconds + day * 24 * _HOUR_S).astype("timedelta64[s]"))
        customers, listed = self._visits(day, n)
        scales = np.where(customers, _REGULARS_PICKS, 1) * self._rhythm(day)
        if spread := self.size_spread:
            scales *= self._rng(_SIZES, day).lognormal(-(spread**2) / 2, spread, n)  # Mean 1.
        rows, slots = self._sales(rng, day, scales, listed)

        width = len(self._planted_products) + self._catalogue_size
        cells = _distinct(rows * width + slots + len(self._planted_products))
        if self.patterns:
            sizes, rng = np.bincount(cells // width, minlength=n), self._rng(_PATTERNS, day)
            bought = np.concatenate([pattern.sell(rng, sizes) for pattern in self.patterns])
            slots, rows = np.nonzero(bought)
            cells = np.sort(np.concatenate((cells, rows * width + slots)))
        for place, shift in enumerate(self.shifts):
            if shift.is_in_force(day):
                own = [self._lasting_slots[product] for product in shift.products]
                cells, theirs = shifted(shift, self._rng(_SHIFTS, day, place), cells, own, n, width)
                customers[theirs] = self.households + 1 + place
        rows, slots = np.divmod(cells, width)
        return _Day(times, customers, np.bincount(rows, minlength=n), slots)

    def _visits(self, day: int, n: int) -> tuple[Longs, Longs]:
        """Return each basket's customer, or 0 for a walk-in, and the sales from their lists."""
        customers = np.zeros(n, dtype=np.int64)
        if not self.regulars:
            return customers, np.empty((2, 0), dtype=np.int64)
        rng, (visit_shares, lists) = self._rng(_VISITS, day), self._households
        rows = np.flatnonzero(rng.random(n) < self.regulars)
        households = rng.choice(self.households, len(rows), p=visit_shares)
        customers[rows] = households + 1
        visits, places = np.nonzero(rng.random((len(rows), self.list_size)) < _LIST_KEPT)
        return customers, np.array((rows[visits], lists[households[visits], places]))

    @cached_property
    def _households(self) -> tuple[Floats, Longs]:
        """Each household's share of the regulars' visits, and its list."""
        rng = self._rng(_HOUSEHOLDS)
        rates = rng.lognormal(size=self.households)
        lists = self._pick(rng, self.households * self.list_size)
        return rates / rates.sum(), lists.reshape(self.households, self.list_size)

    @cached_property
    def _planted_products(self) -> list[str]:
        return [product for pattern in self.patterns for product in pattern.products]

    @cached_property
    def _lasting_slots(self) -> dict[str, int]:
        """The slot of each product that is never replaced, the patterns' too."""
        catalogue = (self._label(slot, 0) for slot in range(self._n_lasting))
        return {label: slot for slot, label in enumerate((*self._planted_products, *catalogue))}

    @cached_property
    def _slot_prices(self) -> Longs:
        planted = [pattern.price for pattern in self.patterns for _ in pattern.products]
        prices = np.concatenate((planted, self._catalogue_prices(self._rng(_PRICES))))
        return np.asarray(np.rint(prices * MONEY_SCALE), dtype=np.int64)


def _amounts(baskets: Baskets) -> list[list[float]] | list[None]:
    """Return each basket's `Event.amounts`."""
    if baskets.amounts is None:
        return [None] * len(baskets)
    amounts = (baskets.amounts / MONEY_SCALE).tolist()
    return [amounts[start:end] for start, end in itertools.pairwise(baskets.offsets.tolist())]


def _customers(baskets: Baskets) -> list[int | None]:
    """Return each basket's `Event.customer`."""
    if baskets.customers is None:
        return [None] * len(baskets)
    return [customer or None for customer in baskets.customers.tolist()]


def _distinct(values: Longs) -> Longs:
    """Return what `np.unique` does, by a sort, which is quicker here than its hash table."""
    values = np.sort(values)
    return values[np.diff(values, prepend=-1) > 0]


def _renumber(values: Ints) -> tuple[Longs, Ints]:
    """Return what `np.unique` does with `return_inverse`, without sorting millions of values."""
    seen = np.zeros(values.max(initial=0) + 1, dtype=bool)
    seen[values] = True
    return np.flatnonzero(seen), (np.cumsum(seen, dtype=np.int32) - 1)[values]

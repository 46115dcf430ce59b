"""A simulated café whose customers change their habits on known days."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ruletide.model.arrays import Ints, Longs
from ruletide.model.baskets import Baskets
from ruletide.model.event import Event
from ruletide.model.rule import ChangeKind

# Each item's weight among the things that customers pick unprompted.
MENU = {
    "coffee": 160, "tea": 70, "bread": 65, "latte": 60, "sandwich": 50, "croissant": 45,
    "cake": 40, "soup": 35, "scone": 32, "toast": 30, "hot chocolate": 28, "muffin": 26,
    "bagel": 25, "salad": 24, "porridge": 22, "brownie": 21, "eggs": 20, "cookie": 18,
    "orange juice": 16, "crisps": 14, "lemonade": 12, "quiche": 11, "smoothie": 10, "bacon": 9,
    "ice cream": 8, "jam": 6, "honey": 5, "cream cheese": 4, "clotted cream": 3, "marshmallows": 2,
}  # fmt: skip
_MENU_ITEMS = list(MENU)
_MENU_SHARES = np.array(list(MENU.values())) / sum(MENU.values())

FIRST_DAY = np.datetime64("2026-01-05", "us")  # A Monday, so weeks start on days 0, 7, 14...
_HOUR_S = 3600
_TRADING_TIMES_S = 7 * _HOUR_S, 11 * _HOUR_S, 18 * _HOUR_S  # opening, peak and closing


@dataclass(frozen=True)
class Habit:
    """A rule that is planted in the simulated sales, between items of the `MENU`.

    `schedule` holds `(from_day, confidence)` pairs, in order from day 0.

    >>> import ruletide.simulate
    >>> habit = ruletide.simulate.Habit(("soup",), ("bread",), ((0, 0.6), (28, 0.9)))
    >>> habit.confidence(27), habit.confidence(28)
    (0.6, 0.9)
    """

    antecedent: tuple[str, ...]
    consequent: tuple[str, ...]
    schedule: tuple[tuple[int, float], ...]

    def confidence(self, day: int) -> float:
        """Return the chance, on that day, that a basket with the antecedent has the consequent."""
        return [confidence for since, confidence in self.schedule if since <= day][-1]


class HabitChange(NamedTuple):
    """A change in a habit, in force from the opening of `day`.

    >>> import ruletide.simulate
    >>> change = ruletide.simulate.Cafe().changes()[0]
    >>> change.day, change.consequent, change.kind
    (14, ('marshmallows',), 'appeared')
    """

    day: int
    antecedent: tuple[str, ...]
    consequent: tuple[str, ...]
    kind: ChangeKind


# No consequent is part of another habit, so each confidence comes out as stated.
HABITS = (
    Habit(("croissant",), ("coffee",), ((0, 0.75),)),
    Habit(("scone",), ("clotted cream", "jam"), ((0, 0.7),)),
    Habit(("eggs",), ("toast",), ((0, 0.8),)),
    Habit(("sandwich", "tea"), ("crisps",), ((0, 0.85),)),
    Habit(("hot chocolate",), ("marshmallows",), ((0, 0.1), (14, 0.75))),
    Habit(("soup",), ("bread",), ((0, 0.6), (28, 0.9))),
    Habit(("porridge",), ("honey",), ((0, 0.8), (42, 0.15))),
    Habit(("bagel",), ("cream cheese",), ((0, 0.92), (56, 0.62))),
    Habit(("brownie",), ("ice cream",), ((0, 0.1), (70, 0.7))),
)


@dataclass(frozen=True)
class Cafe:
    """An endless, repeatable stream of baskets. A day depends only on the settings and its number.

    A customer makes `menu_picks` picks from the menu on average, then follows the `habits`.
    With `extra_items` there is a shop too, where they make `extra_picks` more: half one by one,
    from a Zipf long tail, and half from `bundles` of `bundle_size` products that sell together.
    Each day the share `turnover` of those products is retired for good, and replaced.

    >>> import ruletide.simulate
    >>> cafe = ruletide.simulate.Cafe(seed=1)
    >>> ruletide.mine(cafe.days(2)).recommend(["eggs"])[0].item
    'toast'
    """

    seed: int = 0
    baskets_per_day: int = 1000
    habits: tuple[Habit, ...] = HABITS
    menu_picks: float = 2.2
    extra_items: int = 0
    extra_picks: float = 8.0
    bundles: int = 2000
    bundle_size: int = 5
    turnover: float = 0.0

    def days(self, n: int, start_day: int = 0) -> Baskets:
        """Return the baskets of `n` days, in order, with wall-clock times."""
        if n == 0:
            return self.baskets(0)
        width = len(MENU) + self.extra_items
        # A slot is a place in the catalogue, and its generation counts its product's replacements.
        # Counting generations from the oldest one on sale keeps late days as cheap as early ones.
        oldest = int(start_day * self.turnover)
        lengths, products, times = [], [], []
        for day in range(start_day, start_day + n):
            rng = np.random.default_rng([self.seed, 1, day])
            times.append(self._times(rng, day))
            sales = np.concatenate((self._menu_sales(rng, day), self._shop_sales(rng)), axis=1)
            cells = np.sort(sales[0] * width + sales[1])
            rows, slots = np.divmod(cells[np.diff(cells, prepend=-1) > 0], width)
            lengths.append(np.bincount(rows, minlength=self.baskets_per_day))
            if self.turnover:
                slots += width * (slots >= len(MENU)) * (self._generation(slots, day) - oldest)
            products.append(slots.astype(np.int32))

        used, codes = _renumber(np.concatenate(products))
        labels = [
            _MENU_ITEMS[product] if product < len(MENU) else f"sku-{product + oldest * width}"
            for product in used.tolist()
        ]
        offsets = np.cumsum(np.concatenate([[0], *lengths]))
        return Baskets(labels, offsets, codes, np.concatenate(times))

    def baskets(self, n: int) -> Baskets:
        """Return the first `n` baskets of the stream."""
        whole = self.days(max(1, -(-n // self.baskets_per_day)))
        assert whole.times is not None
        used, codes = _renumber(whole.codes[: whole.offsets[n]])
        labels = [whole.labels[code] for code in used.tolist()]
        return Baskets(labels, whole.offsets[: n + 1], codes, whole.times[:n])

    def events(self, days: int | None = None, start_day: int = 0) -> Iterator[Event]:
        """Yield the baskets as sales with receipt ids, for that many days or for ever."""
        for day in itertools.islice(itertools.count(start_day), days):
            baskets = self.days(1, day)
            assert baskets.times is not None
            for n, (items, time) in enumerate(zip(baskets, baskets.times.tolist(), strict=True)):
                yield Event(items, id=f"d{day}-{n:04}", time=time)

    def changes(self, min_confidence: float = 0.5) -> list[HabitChange]:
        """Return the planted changes, by day, as mining at `min_confidence` would show them."""
        changes = []
        for habit in self.habits:
            for (_, old), (day, new) in itertools.pairwise(habit.schedule):
                kind: ChangeKind = "strengthened" if new > old else "weakened"
                if min(old, new) < min_confidence:
                    kind = "appeared" if new > old else "vanished"
                if old != new and max(old, new) >= min_confidence:
                    changes.append(HabitChange(day, habit.antecedent, habit.consequent, kind))
        return sorted(changes)

    def steady(self) -> Cafe:
        """Return a copy of this café whose habits and products never change."""
        habits = tuple(replace(habit, schedule=habit.schedule[:1]) for habit in self.habits)
        return replace(self, habits=habits, turnover=0.0)

    def _times(self, rng: np.random.Generator, day: int) -> NDArray[np.datetime64]:
        seconds = np.sort(rng.triangular(*_TRADING_TIMES_S, self.baskets_per_day))
        return np.asarray(FIRST_DAY + (seconds + day * 24 * _HOUR_S).astype("timedelta64[s]"))

    def _menu_sales(self, rng: np.random.Generator, day: int) -> Longs:
        """Return a day's menu sales as a (2, n) array: basket numbers, then catalogue slots."""
        n = self.baskets_per_day
        rows = np.repeat(np.arange(n), 1 + rng.poisson(self.menu_picks - 1, n))
        bought = np.zeros((len(MENU), n), dtype=bool)
        bought[rng.choice(len(MENU), len(rows), p=_MENU_SHARES), rows] = True
        for habit in self.habits:
            slots = list(map(_MENU_ITEMS.index, habit.antecedent))
            prompted = np.flatnonzero(bought[slots].all(axis=0))
            follows = rng.random(len(prompted)) < habit.confidence(day)
            for item in habit.consequent:
                bought[_MENU_ITEMS.index(item), prompted] = follows
        return np.array(np.divmod(np.flatnonzero(bought), n)[::-1])

    def _shop_sales(self, rng: np.random.Generator) -> Longs:
        """Return a day's shop sales as two rows: the basket, and the slot. Sales may repeat."""
        if not self.extra_items:
            return np.empty((2, 0), dtype=np.int64)
        n, kept = self.baskets_per_day, 0.8  # Shoppers forget a fifth of a bundle.
        mean_picks = rng.gamma(4, self.extra_picks / 2 / 4, n)  # Some baskets are far bigger.
        single_rows = np.repeat(np.arange(n), rng.poisson(mean_picks))
        singles = _zipf(rng, self.extra_items, len(single_rows))
        bundle_rows = np.repeat(np.arange(n), rng.poisson(mean_picks / self.bundle_size / kept))
        bundles = self._bundles[_zipf(rng, self.bundles, len(bundle_rows))]
        taken = rng.random(bundles.shape) < kept
        rows = np.concatenate((single_rows, np.repeat(bundle_rows, taken.sum(axis=1))))
        return np.array((rows, len(MENU) + np.concatenate((singles, bundles[taken]))))

    @cached_property
    def _bundles(self) -> Longs:
        rng = np.random.default_rng([self.seed, 0])
        products = _zipf(rng, self.extra_items, self.bundles * self.bundle_size)
        return products.reshape(self.bundles, self.bundle_size)

    def _generation(self, slots: Longs, day: int) -> Longs:
        """Return how often each slot has had its product replaced by that day."""
        head_start = slots * 0.6180339887 % 1  # The golden ratio spreads the retirements evenly.
        return (day * self.turnover + head_start).astype(np.int64)


def _zipf(rng: np.random.Generator, n: int, size: int) -> Longs:
    """Draw ranks below `n`, with chances near 1 / (rank + 5), by inverting that law's integral."""
    ranks = 5 * np.expm1(rng.random(size) * np.log1p(n / 5))
    return np.asarray(ranks.clip(max=n - 1), dtype=np.int64)


def _renumber(values: Ints) -> tuple[Longs, Ints]:
    """Return what `np.unique` does with `return_inverse`, without sorting millions of values."""
    seen = np.zeros(values.max(initial=0) + 1, dtype=bool)
    seen[values] = True
    return np.flatnonzero(seen), (np.cumsum(seen, dtype=np.int32) - 1)[values]


# Inputs for benchmarks; vary them with `dataclasses.replace`.
SPARSE = Cafe(baskets_per_day=10_000, extra_items=20_000)
DENSE = Cafe(baskets_per_day=10_000, extra_items=50, extra_picks=50, bundles=12, bundle_size=12)

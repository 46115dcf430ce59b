"""A simulated café whose customers change their habits on known days."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from ruletide.model.arrays import Floats, Longs
from ruletide.model.rule import ChangeKind
from ruletide.simulate.patterns import Substitutes, Variants
from ruletide.simulate.shifts import PlantedStory
from ruletide.simulate.simulator import CATALOGUE, Simulator
from ruletide.simulate.skus import SKU_PREFIX, sku_prices, zipf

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
_MENU_PRICES = {
    "coffee": 2.8, "tea": 2.2, "bread": 1.5, "latte": 3.4, "sandwich": 5.5, "croissant": 2.6,
    "cake": 3.8, "soup": 5.2, "scone": 2.9, "toast": 2, "hot chocolate": 3.5, "muffin": 2.7,
    "bagel": 3.2, "salad": 6.5, "porridge": 3.9, "brownie": 3.1, "eggs": 4.8, "cookie": 1.8,
    "orange juice": 3, "crisps": 1.2, "lemonade": 2.6, "quiche": 5.8, "smoothie": 4.2, "bacon": 2.4,
    "ice cream": 2.5, "jam": 0.6, "honey": 0.6, "cream cheese": 0.9, "clotted cream": 1.1,
    "marshmallows": 0.5,
}  # fmt: skip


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
class Cafe(Simulator):
    """A café, whose `habits` change on known days. It has the keywords of `Simulator` too.

    A customer makes `menu_picks` picks from the menu on average, then follows the `habits`.
    With `extra_items` there is a shop too, where they make `extra_picks` more: half one by one,
    from a Zipf long tail, and half from `bundles` of `bundle_size` products that sell together.
    Each day the share `turnover` of those products is retired for good, and replaced.

    >>> import ruletide.simulate
    >>> cafe = ruletide.simulate.Cafe(seed=1)
    >>> ruletide.mine(cafe.days(2)).recommend(["eggs"])[0].item
    'toast'
    """

    habits: tuple[Habit, ...] = HABITS
    menu_picks: float = 2.2
    extra_items: int = 0
    extra_picks: float = 8.0
    bundles: int = 2000
    bundle_size: int = 5
    turnover: float = 0.0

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

    def planted_stories(self) -> list[PlantedStory]:
        """Return the stories that the news should tell, by day, those of the habits too."""
        of_habits = [
            PlantedStory(day, "linked" if kind == "strengthened" else "unlinked", left + right)
            for day, left, right, kind in self.changes(min_confidence=0)
        ]
        return sorted(super().planted_stories() + of_habits, key=attrgetter("day"))

    def steady(self) -> Cafe:
        """Return a copy of this café whose habits, products and shifts never change."""
        habits = tuple(replace(habit, schedule=habit.schedule[:1]) for habit in self.habits)
        shifts = tuple(replace(shift, end=None) for shift in self.shifts if shift.start == 0)
        return replace(self, habits=habits, shifts=shifts, turnover=0.0)

    @property
    def _catalogue_size(self) -> int:
        return len(MENU) + self.extra_items

    def _catalogue_prices(self, rng: np.random.Generator) -> Floats:
        menu = [_MENU_PRICES[item] for item in MENU]
        return np.concatenate((menu, sku_prices(rng, self.extra_items)))

    def _in_catalogue(self, label: str) -> bool:
        return label in MENU or label.startswith(SKU_PREFIX)

    @property
    def _n_lasting(self) -> int:
        return len(MENU) if self.turnover else self._catalogue_size

    def _on_sale(self, slots: Longs, day: int, start_day: int) -> Longs:
        if not self.turnover:
            return slots
        # A slot's generation counts its product's replacements. Counting generations from the
        # oldest one on sale keeps late days as cheap as early ones.
        head_start = slots * 0.6180339887 % 1  # The golden ratio spreads the retirements evenly.
        generations = (day * self.turnover + head_start).astype(np.int64)
        generations -= int(start_day * self.turnover)
        return slots + self._catalogue_size * (slots >= len(MENU)) * generations

    def _label(self, product: int, start_day: int) -> str:
        if product < len(MENU):
            return _MENU_ITEMS[product]
        return f"{SKU_PREFIX}{product + int(start_day * self.turnover) * self._catalogue_size}"

    def _pick(self, rng: np.random.Generator, n: int) -> Longs:
        return rng.choice(len(MENU), n, p=_MENU_SHARES)

    def _sales(self, rng: np.random.Generator, day: int, scales: Floats, listed: Longs) -> Longs:
        menu = self._menu_sales(rng, day, scales, listed)
        return np.concatenate((menu, self._shop_sales(rng, scales)), axis=1)

    def _menu_sales(
        self, rng: np.random.Generator, day: int, scales: Floats, listed: Longs
    ) -> Longs:
        n = len(scales)
        bought = np.zeros((len(MENU), n), dtype=bool)
        for rows, items in self._picks(rng, self.menu_picks, scales), listed:
            bought[items, rows] = True
        for habit in self.habits:
            slots = list(map(_MENU_ITEMS.index, habit.antecedent))
            prompted = np.flatnonzero(bought[slots].all(axis=0))
            follows = rng.random(len(prompted)) < habit.confidence(day)
            for item in habit.consequent:
                bought[_MENU_ITEMS.index(item), prompted] = follows
        return np.array(np.divmod(np.flatnonzero(bought), n)[::-1])

    def _shop_sales(self, rng: np.random.Generator, scales: Floats) -> Longs:
        if not self.extra_items:
            return np.empty((2, 0), dtype=np.int64)
        n, kept = len(scales), 0.8  # Shoppers forget a fifth of a bundle.
        mean_picks = rng.gamma(4, self.extra_picks / 2 / 4, n) * scales  # Some are far bigger.
        single_rows = np.repeat(np.arange(n), rng.poisson(mean_picks))
        singles = zipf(rng, self.extra_items, len(single_rows))
        bundle_rows = np.repeat(np.arange(n), rng.poisson(mean_picks / self.bundle_size / kept))
        bundles = self._bundles[zipf(rng, self.bundles, len(bundle_rows))]
        taken = rng.random(bundles.shape) < kept
        rows = np.concatenate((single_rows, np.repeat(bundle_rows, taken.sum(axis=1))))
        return np.array((rows, len(MENU) + np.concatenate((singles, bundles[taken]))))

    @cached_property
    def _bundles(self) -> Longs:
        rng = self._rng(CATALOGUE)
        products = zipf(rng, self.extra_items, self.bundles * self.bundle_size)
        return products.reshape(self.bundles, self.bundle_size)


# Inputs for benchmarks; vary them with `dataclasses.replace`.
SPARSE = Cafe(baskets_per_day=10_000, extra_items=20_000)
DENSE = Cafe(baskets_per_day=10_000, extra_items=50, extra_picks=50, bundles=12, bundle_size=12)

# The café of `ruletide demo`.
DEMO = Cafe(
    size_spread=0.6,
    regulars=0.3,
    households=400,
    list_size=2,
    prices=True,
    patterns=(
        Variants(("lemon macaron", "pistachio macaron", "raspberry macaron"), 0.05, 0.6, price=1.9),
        Substitutes(("still water", "sparkling water"), 0.1, price=1.7),
    ),
)

"""What a metric is given for one rule, worked out by looking at every basket."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import cached_property
from types import MappingProxyType
from typing import Any, NamedTuple, cast

import numpy as np

from ruletide.engine.rules.expected import expected_count
from ruletide.hooks.metric import PerItem, RuleCounts
from ruletide.model.amounts import MONEY_SCALE, NO_CUSTOMER, customer_key, money_units
from ruletide.model.arrays import Floats, read_only
from ruletide.model.event import Event, Item
from ruletide.model.rule import Rule
from ruletide.model.window_bounds import WindowBounds
from ruletide.query.plan import QueryPlan
from ruletide.testing.fixtures import Basket, subsets


class Sale(NamedTuple):
    """A basket's items, each with its money in ten-thousandths, and its customer."""

    units: Counter[Item]
    has_amounts: bool
    customer: int

    @staticmethod
    def of(basket: Basket | Event) -> Sale:
        event = basket if isinstance(basket, Event) else Event(basket)
        items = list(event.items or ())
        units = Counter(dict.fromkeys(items, 0))
        for item, amount in zip(items, event.amounts or (), strict=False):
            units[item] += money_units(amount)
        return Sale(units, event.amounts is not None, customer_key(event.customer))


class Trial(NamedTuple):
    """A window's sales, of which those from `cut` on are recent, and what else a metric may ask."""

    sales: list[Sale]
    cut: int
    recent_start: datetime
    bounds: WindowBounds
    group: str | None
    plan: QueryPlan


class BruteForceTables:
    """Implements `RuleTables` for one rule, by looking at each of some of a trial's sales."""

    def __init__(self, rule: Rule, trial: Trial, sales: list[Sale], per_rule: bool) -> None:
        self._rule, self._trial, self._sales, self._per_rule = rule, trial, sales, per_rule
        self._baskets = baskets = [frozenset(sale.units) for sale in sales]
        self._left, self._right = left, right = frozenset(rule.antecedent), set(rule.consequent)
        self.antecedent = rule.antecedent if per_rule else (rule.antecedent,)
        self.consequent = rule.consequent if per_rule else (rule.consequent,)
        cells = Counter((left <= basket, right <= basket) for basket in baskets)
        self.count = self.n11 = self._number(cells[True, True])
        self.n10, self.n01 = self._number(cells[True, False]), self._number(cells[False, True])
        self.n00, self.n = self._number(cells[False, False]), self._number(len(baskets))
        self.antecedent_count = self._number(self._count(left))
        self.consequent_count = self._number(self._count(right))

        self._matches = [sale for sale in sales if sale.units.keys() >= left | right]
        self.has_amounts = any(sale.has_amounts for sale in trial.sales)
        self.amount = self._number(_money(self._matches, left | right))
        self.antecedent_amount = self._number(_money(self._matches, left))
        self.consequent_amount = self._number(_money(self._matches, right))
        self.has_customers = any(sale.customer != NO_CUSTOMER for sale in trial.sales)
        keys = [sale.customer for sale in self._matches]
        self.customers = self._number(len({*keys} - {NO_CUSTOMER}) + keys.count(NO_CUSTOMER))

    @property
    def item_counts(self) -> PerItem:
        counts = Counter(item for basket in self._baskets for item in basket)
        return MappingProxyType({item: float(count) for item, count in counts.items()})

    @property
    def item_amounts(self) -> PerItem:
        return MappingProxyType({item: _money(self._sales, [item]) for item in self.item_counts})

    def antecedent_sum(self, values: PerItem, missing: float = math.nan) -> Any:
        return self._number(sum(values.get(item, missing) for item in self._rule.antecedent))

    def consequent_sum(self, values: PerItem, missing: float = math.nan) -> Any:
        return self._number(sum(values.get(item, missing) for item in self._rule.consequent))

    def weighted_antecedent_amount(self, weights: PerItem, missing: float = math.nan) -> Any:
        return self._weighted(self._left, weights, missing)

    def weighted_consequent_amount(self, weights: PerItem, missing: float = math.nan) -> Any:
        return self._weighted(self._right, weights, missing)

    def count_many(self, itemsets: Iterable[Iterable[Item]]) -> Floats:
        return np.array(list(map(self._count, itemsets)), float)

    def _weighted(self, items: Iterable[Item], weights: PerItem, missing: float) -> Any:
        parts = (weights.get(item, missing) * _money(self._matches, [item]) for item in items)
        return self._number(sum(parts))

    def _count(self, items: Iterable[Item]) -> int:
        return sum(map(frozenset(items).issubset, self._baskets))

    def _number(self, value: float) -> Any:
        """Return a value as the metric expects it: a number, or an array of one."""
        return np.float64(value) if self._per_rule else read_only(np.array([value], float))


class BruteForceCounts(BruteForceTables):
    """Implements `RuleCounts` for one rule, and for the metric that has `name`."""

    def __init__(self, rule: Rule, trial: Trial, name: str, per_rule: bool) -> None:
        super().__init__(rule, trial, trial.sales, per_rule)
        self._name, self.settings = name, MappingProxyType(trial.plan.settings.get(name, {}))
        self.start, self.end = trial.bounds.start, trial.bounds.end
        self.recent_start, self.group = trial.recent_start, trial.group

    @cached_property
    def before(self) -> BruteForceTables:
        return self._among(self._sales[: self._trial.cut])

    @cached_property
    def recent(self) -> BruteForceTables:
        return self._among(self._sales[self._trial.cut :])

    @property
    def expected_count(self) -> Any:
        as_arrays = BruteForceCounts(self._rule, self._trial, self._name, per_rule=False)
        return self._number(expected_count(cast(RuleCounts, as_arrays)).item())

    @property
    def rarest_item_count(self) -> Any:
        return self._number(min(self._count({item}) for item in self._left | self._right))

    @property
    def commonest_item_count(self) -> Any:
        return self._number(max(self._count({item}) for item in self._left | self._right))

    @property
    def subrule_confidence(self) -> Any:
        parts = subsets(self._left, len(self._left) - 1)
        confidences = [self._count(part | self._right) / self._count(part) for part in parts]
        return self._number(max(confidences, default=-math.inf))

    def metric(self, name: str) -> Any:
        if name == "count":
            return self.count
        other = self._trial.plan.metrics[name].obj
        counts = BruteForceCounts(self._rule, self._trial, name, other.per_rule)
        return self._number(np.asarray(other(cast(RuleCounts, counts)), float).item())

    def by_size(self, cuts: Sequence[int]) -> Iterable[tuple[range, BruteForceTables]]:
        bands, cuts = defaultdict(list), sorted(cuts)
        for sale in sorted(self._sales, key=lambda sale: len(sale.units)):
            bands[bisect_right(cuts, len(sale.units))].append(sale)
        for band in bands.values():
            sizes = range(len(band[0].units), len(band[-1].units) + 1)
            yield sizes, self._among(band)

    def _among(self, sales: list[Sale]) -> BruteForceTables:
        return BruteForceTables(self._rule, self._trial, sales, self._per_rule)


def _money(sales: list[Sale], items: Iterable[Item]) -> float:
    return sum(sale.units[item] for item in items for sale in sales) / MONEY_SCALE

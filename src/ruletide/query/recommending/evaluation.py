"""Tests ways of recommending on later baskets, in each of which one item is hidden."""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import msgspec
import numpy as np

from ruletide.model.amounts import NO_CUSTOMER
from ruletide.model.baskets import Baskets
from ruletide.model.errors import InputError
from ruletide.model.event import Item, item_order
from ruletide.model.query import Query
from ruletide.query.findings.levels import level_number
from ruletide.query.plan import QueryPlan
from ruletide.query.recommending.request import Cart
from ruletide.query.recommending.sales import sales_by_group, scope_of
from ruletide.query.recommending.substitutes import find_substitutes

_Z = 1.96


class MethodScore(msgspec.Struct, frozen=True):
    """How one way of recommending did. Each number is a share."""

    method: str
    hit_rate: float  #: of the carts, those whose hidden item was offered
    margin: float  #: half the width of the hit rate's 95% interval, by Wilson's method
    cart_coverage: float  #: of the carts, those that got any offer
    item_coverage: float  #: of the items in the earlier baskets, those that were ever offered


class Holdout(NamedTuple):
    """The earlier baskets to learn from, and carts from the later ones."""

    earlier: Baskets
    bestsellers: list[Item]  #: all the items of `earlier` that can be offered
    carts: list[Cart]
    hidden: list[Item]

    @staticmethod
    def of(
        baskets: Baskets, query: Query, test_share: float, max_carts: int, seed: int = 0
    ) -> Holdout:
        """Split by time, or else by order. Raises `InputError` if there is nothing to test."""
        order = np.arange(len(baskets))
        if baskets.times is not None:
            order = np.argsort(baskets.times, kind="stable")
        earlier, later = map(baskets.take, np.split(order, [int(len(order) * (1 - test_share))]))
        learnt, tested = (
            sales_by_group(query, each, {})[None].baskets for each in (earlier, later)
        )
        tags = {x for x in (*learnt.labels, *tested.labels) if level_number(x, query) < 0}
        sold = Counter(item for basket in learnt for item in set(basket) - tags)
        customers = [NO_CUSTOMER] * len(tested)
        if tested.customers is not None:
            customers = tested.customers.tolist()
        whole = map(Cart, (sorted(set(basket), key=item_order) for basket in tested), customers)
        usable = [each for each in whole if len({*each.items} - tags) > 1]
        if not (sold and usable):
            raise InputError(
                "there is nothing to test: that needs earlier baskets, and later ones with two "
                "items or more"
            )
        chooser = random.Random(seed)
        carts = chooser.sample(usable, min(len(usable), max_carts))
        hidden = [chooser.choice([x for x in cart.items if x not in tags]) for cart in carts]
        for cart, item in zip(carts, hidden, strict=True):
            cart.items.remove(item)
        bestsellers = sorted(sold, key=lambda item: (-sold[item], item_order(item)))
        return Holdout(earlier, bestsellers, carts, hidden)

    def bestsellers_for(self, cart: Cart, k: int) -> list[Item]:
        return list(islice((item for item in self.bestsellers if item not in cart.items), k))

    def count_substitutes(self, plan: QueryPlan) -> int:
        """Return how many hidden items are substitutes for something in their cart."""
        found = find_substitutes(plan, scope_of(plan.query, self.earlier))
        taxonomy = plan.query.taxonomy

        def labels(items: Sequence[Item]) -> set[Item]:
            return {*items, *(g for item in items if taxonomy for g in taxonomy.ancestors(item))}

        return sum(
            any(found.get(label, set()) & labels(cart.items) for label in labels([item]))
            for cart, item in zip(self.carts, self.hidden, strict=True)
        )

    def score(self, method: str, offers: Sequence[Sequence[Item]]) -> MethodScore:
        """Measure a list of offers for each cart."""
        n = len(self.carts)
        rate = sum(item in each for item, each in zip(self.hidden, offers, strict=True)) / n
        margin = _Z * (rate * (1 - rate) * n + _Z**2 / 4) ** 0.5 / (n + _Z**2)
        items = len({item for each in offers for item in each}) / len(self.bestsellers)
        return MethodScore(method, rate, margin, sum(map(bool, offers)) / n, items)

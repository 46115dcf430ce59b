"""Small random shops for the tests of findings, and their counts by brute force."""

import random
from collections import Counter
from decimal import Decimal
from itertools import chain
from typing import NamedTuple

import numpy as np

import ruletide

FILLERS = [*"abcdefgh", *range(6)]


class Sale(NamedTuple):
    """A basket's money for each item, and its customer, which is 0 for none."""

    lines: dict
    customer: int = 0


def random_sales(seed, n=600, together=(), instead=(), customers=0, fillers=FILLERS):
    """Random baskets. A fifth get each set in `together`, and most get one of each in `instead`."""
    rng, sales = random.Random(seed), []
    for _ in range(n):
        items = rng.sample(fillers, rng.choice([1, 2, 2, 3, 4, 6]))
        for bundle in together:
            is_wanted = rng.random() < 0.2
            items += [item for item in bundle if rng.random() < (0.9 if is_wanted else 0.03)]
        items += [rng.choice(options) for options in instead if rng.random() < 0.6]
        lines = {item: Decimal(rng.randrange(1, 900)) / 100 for item in items}
        sales.append(Sale(lines, rng.randint(0, customers)))
    return sales


def as_baskets(sales, with_money=True):
    labels = {item: None for sale in sales for item in sale.lines}
    codes = {label: code for code, label in enumerate(labels)}
    rows = ruletide.Rows.of([[codes[item] for item in sale.lines] for sale in sales])
    units = [int(money * 10_000) for money in chain(*(sale.lines.values() for sale in sales))]
    customers = np.array([sale.customer for sale in sales], np.int64)
    return ruletide.Baskets(
        list(labels),
        *rows,
        amounts=np.array(units, np.int64) if with_money else None,
        customers=customers if customers.any() else None,
    )


def holding(sales, *items):
    return [sale for sale in sales if all(item in sale.lines for item in items)]


def visits(sales):
    """Each customer's number of baskets. A basket with no customer is a customer of its own."""
    return list(Counter(sale.customer or -at for at, sale in enumerate(sales, 1)).values())


def found(sales, **options):
    baskets = as_baskets(sales) if isinstance(next(iter(sales), None), Sale) else sales
    return ruletide.mine(baskets, **{"findings": True, "max_length": 1} | options).findings


def sets_of(findings, kind="bundle"):
    return [set(finding.items) for finding in findings if finding.kind == kind]


def plugin_of(*kinds):
    class Plugin:
        @ruletide.hookimpl
        def ruletide_finding_kinds(self):
            return kinds

    return Plugin()

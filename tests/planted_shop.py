"""A small shop with findings of each kind, for the tests of how they are carried and shown."""

import csv
import json
from functools import cache, lru_cache
from pathlib import Path

import msgspec

import ruletide
from ruletide.simulate import Bundle, Shop, Substitutes, Variants

PATTERNS = (
    Bundle(("gin", "tonic"), share=0.05, confidence=0.8),
    Variants(("red", "green", "blue", "pink"), share=0.1, confidence=0.6),
    Substitutes(("penne", "fusilli"), share=0.2, companion="pesto"),
)
SHOP = Shop(seed=1, products=100, picks=3, regulars=0.2, prices=True, patterns=PATTERNS)


@cache
def events():
    """Four days of sales at two stores. Each has a customer, whose id starts with `card`."""
    return [
        msgspec.structs.replace(
            each,
            items=[*each.items, f"store={n % 2}"],
            amounts=[*each.amounts, 0],
            customer=f"card{each.customer or n}",
        )
        for n, each in enumerate(SHOP.events(4))
    ]


@lru_cache(typed=True)  # or else True would be taken for 1
def mined(**options):
    return ruletide.mine(events(), **{"findings": True} | options)


def messages():
    return list(map(msgspec.json.encode, events()))


def write_lines(path):
    """Write the sales with a row for each item, and return the file's name."""
    with Path(path).open("w", newline="") as file:
        out = csv.writer(file)
        out.writerow(["Order", "Item", "Price", "Customer", "store"])
        for n, each in enumerate(events()):
            lines = zip(each.items[:-1], each.amounts, strict=False)
            out.writerows([n, item, amount, each.customer, n % 2] for item, amount in lines)
    return str(path)


def as_json(findings):
    return json.loads(msgspec.json.encode(list(findings)))

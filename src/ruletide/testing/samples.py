"""Small sets of baskets that are hard in different ways, and what the checks share."""

from __future__ import annotations

import random
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import combinations

from ruletide.model.errors import RuletideError
from ruletide.model.event import Item

Basket = Collection[Item]
ITEMS: Sequence[Item] = ("bread", "coffee", "jam", "milk", "tea", 1, "1")


def random_baskets(n: int, items: Sequence[Item] = ITEMS, seed: int = 0) -> list[Basket]:
    """The first items are the most frequent. Some baskets are empty, and some repeat an item."""
    rng, weights = random.Random(seed), [1 / rank for rank in range(1, len(items) + 1)]
    return [rng.choices(items, weights, k=rng.randrange(7)) for _ in range(n)]


def samples() -> list[list[Basket]]:
    """Between them they empty each cell of a rule's 2×2 table that can be empty."""
    a, b, c, d, *_ = ITEMS
    return [
        [[a, b]],
        [[a, b], [c]],
        [[a, b], [b]],
        [[a, b], [a], [b], []],
        [[a, b], [a], [a], [a], [b], [b], [b]],
        [[a, b, c, d], [a, b, c, d], [a, b], [c]],
        random_baskets(30),
    ]


def subsets(items: Basket, longest: int | None = None) -> Iterator[frozenset[Item]]:
    """All but the empty one."""
    distinct = set(items)
    for length in range(1, (len(distinct) if longest is None else longest) + 1):
        yield from map(frozenset, combinations(distinct, length))


@contextmanager
def checking(what: str) -> Iterator[None]:
    """Say what was being checked, in any failure inside."""
    try:
        yield
    except (AssertionError, RuletideError) as error:
        raise AssertionError(f"{what}: {error}") from error

"""The sample baskets and the assertion helpers that the conformance checks share."""

from __future__ import annotations

import random
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import combinations

from ruletide.model.errors import RuletideError
from ruletide.model.event import Item

Basket = Collection[Item]
ITEMS: Sequence[Item] = ("bread", "coffee", "jam", "milk", "tea", 1, "1")  # 1 is not "1"


def random_baskets(n: int, items: Sequence[Item] = ITEMS, seed: int = 0) -> list[Basket]:
    """Return baskets in which earlier `items` are more frequent. Some are empty or have repeats."""
    rng, weights = random.Random(seed), [1 / rank for rank in range(1, len(items) + 1)]
    return [rng.choices(items, weights, k=rng.randrange(7)) for _ in range(n)]


def sample_datasets() -> list[list[Basket]]:
    """Return small data sets that cover every way for a rule's 2×2 table to have a zero."""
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


def subsets(items: Basket, max_length: int | None = None) -> Iterator[frozenset[Item]]:
    """Yield the non-empty subsets of some items, of up to `max_length` items."""
    distinct = set(items)
    for length in range(1, (len(distinct) if max_length is None else max_length) + 1):
        yield from map(frozenset, combinations(distinct, length))


@contextmanager
def failure_context(what: str) -> Iterator[None]:
    """Turn a failure in the block into an `AssertionError` that says what was being checked."""
    try:
        yield
    except (AssertionError, RuletideError) as error:
        raise AssertionError(f"{what}: {error}") from error


def require(condition: object, message: str) -> None:
    """Raise `AssertionError` unless a condition holds. Unlike `assert`, `python -O` keeps it."""
    if not condition:
        raise AssertionError(message)

"""The conformance check for algorithms."""

from __future__ import annotations

import random
import reprlib
from collections import Counter
from collections.abc import Callable, Collection
from copy import deepcopy
from functools import partial
from itertools import product
from typing import Any

from ruletide.hooks.algorithm import Algorithm
from ruletide.hooks.registry import hookimpl
from ruletide.hooks.view import View
from ruletide.miner import Miner, mine
from ruletide.model.errors import TooManyPatterns
from ruletide.model.event import Event, Item
from ruletide.model.itemsets import Itemsets, Task
from ruletide.results.snapshot import Snapshot
from ruletide.testing.samples import Basket, checking, random_baskets, samples, subsets
from ruletide.windows.window import Sliding

_WINDOW = 120
#: How the query differs at some steps of the moving window.
_DETOURS: dict[int, dict[str, Any]] = {
    15: {"exclude": [3]},
    20: {"min_count": 1},
    30: {"min_count": 9},
    50: {"max_length": 2},
}


def check_algorithm(algorithm: Algorithm | Callable[[], Algorithm]) -> None:
    """Raise `AssertionError` unless an algorithm finds what brute force finds.

    Each of its `kinds` is tried on fixed baskets and on a moving window, and it must give up on an
    answer past its budget. Each trial has a copy of it; if it can't be copied, pass its class.
    """
    make = algorithm if callable(algorithm) else partial(deepcopy, algorithm)
    algorithm = make()
    for kind in getattr(algorithm, "kinds", ("all",)):
        with checking(f"the algorithm {algorithm.name!r}, finding {kind} itemsets"):
            _check_batches(make, kind)
            _check_moving_window(make, kind)
    with checking(f"the algorithm {algorithm.name!r}"):
        _check_budget(make)


class _Candidate:
    """A plugin that offers the algorithm under a name that no installed one has."""

    name = "(being checked)"

    def __init__(self, algorithm: Algorithm) -> None:
        self._algorithm, self.kinds = algorithm, getattr(algorithm, "kinds", ("all",))
        self.overran = False

    def mine(self, view: View, task: Task) -> Itemsets:
        found = self._algorithm.mine(view, task)
        self.overran = isinstance(found, Itemsets) and found.size > task.budget
        return found

    @hookimpl
    def ruletide_algorithms(self) -> list[Algorithm]:
        return [self]

    def options(self, kind: str = "all") -> dict[str, Any]:
        return {"plugins": [self], "algorithm": self.name, "rules": False, "itemsets": kind}


def _check_batches(make: Callable[[], Algorithm], kind: str) -> None:
    wide = random_baskets(200, range(150)) + [[n, n + 1] for n in range(150)] * 2
    for baskets, min_count, max_length in product([*samples(), wide], (1, 2, 5), (None, 1, 2)):
        query: dict[str, Any] = {"min_count": min_count, "max_length": max_length}
        with checking(f"on the baskets {reprlib.repr(baskets)} with {query}"):
            snapshot = mine(baskets, **_Candidate(make()).options(kind), **query)
            _compare(snapshot, baskets, kind, **query)


def _check_moving_window(make: Callable[[], Algorithm], kind: str) -> None:
    """Tastes change, baskets are voided, the query varies, and once the change log overflows."""
    rng, held, n_fed = random.Random(0), dict[int, Basket](), 0
    miner = Miner(window=Sliding(_WINDOW), **_Candidate(make()).options(kind))
    for step in range(60):
        items = range(step // 6, step // 6 + 9)  # the favourite goes, and a new item comes
        size = {0: _WINDOW, 40: 200 * _WINDOW}.get(step, rng.choice([0, 1, 5, 20]))
        new = dict(enumerate(random_baskets(size, items, seed=step), n_fed))
        events = [Event(items=basket, id=id) for id, basket in new.items()]
        for start in range(0, size, _WINDOW):
            miner.add_many(events[start : start + _WINDOW])
        n_fed += size
        held = {id: basket for id, basket in (held | new).items() if id >= n_fed - _WINDOW}
        if step % 3 == 2:
            miner.remove(voided := rng.choice(list(held)))
            del held[voided]
        query = {"min_count": 3, **_DETOURS.get(step, {})}
        with checking(f"at snapshot {step + 1} of a sliding window with {query}"):
            _compare(miner.snapshot(**query), held.values(), kind, **query)


def _check_budget(make: Callable[[], Algorithm]) -> None:
    candidate = _Candidate(make())
    try:
        mine([list(range(16))], min_count=1, max_patterns=100, **candidate.options())
    except TooManyPatterns:
        if not candidate.overran:
            return
    raise AssertionError(
        "with a budget of 100, it did not give up on 65,535 itemsets; call task.check as they grow"
    )


def _compare(
    snapshot: Snapshot,
    baskets: Collection[Basket],
    kind: str,
    min_count: int,
    max_length: int | None = None,
    exclude: Basket = (),
) -> None:
    counts = Counter(s for basket in baskets for s in subsets({*basket} - {*exclude}, max_length))
    frequent = {items: count for items, count in counts.items() if count >= min_count}
    right = dict(frequent)
    frequent[frozenset()] = len(baskets)
    for items, count in frequent.items():
        for subset in (items - {item} for item in items):
            same_baskets = frequent.get(subset) == count
            if kind == "maximal" or (kind == "closed" and same_baskets):
                right.pop(subset, None)
            elif kind == "generators" and same_baskets:
                right.pop(items, None)
    found = {frozenset(itemset.items): itemset.count for itemset in snapshot.itemsets}
    for items in sorted(found.keys() | right.keys(), key=_simplest_first):
        if items not in right:
            raise AssertionError(f"it gives {set(items)}, which does not qualify")
        if items not in found:
            raise AssertionError(f"it misses {set(items)}, whose count is {right[items]}")
        if found[items] != right[items]:
            raise AssertionError(f"it counts {found[items]} of {set(items)}, not {right[items]}")


def _simplest_first(items: frozenset[Item]) -> tuple[int, list[str]]:
    return len(items), sorted(map(repr, items))

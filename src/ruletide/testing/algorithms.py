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

from ruletide.hooks.algorithm import Algorithm, View
from ruletide.hooks.registry import hookimpl
from ruletide.miner import Miner, mine
from ruletide.model.errors import TooManyPatterns
from ruletide.model.event import Event
from ruletide.model.itemsets import Itemsets, Task
from ruletide.results.snapshot import Snapshot
from ruletide.testing.fixtures import (
    Basket,
    failure_context,
    random_baskets,
    require,
    sample_datasets,
    subsets,
)
from ruletide.windows.window import Sliding

_WINDOW_SIZE = 120
#: How the query differs at some steps of the moving window.
_OPTIONS_AT_STEP: dict[int, dict[str, Any]] = {
    15: {"exclude": [3]},
    20: {"min_count": 1},
    30: {"min_count": 9},
    50: {"max_length": 2},
}


def check_algorithm(algorithm: Algorithm | Callable[[], Algorithm]) -> None:
    """Raise `AssertionError` unless an algorithm finds what brute force finds.

    Each of its `kinds` is tried on fixed baskets and on a moving window, and it must give up on an
    answer past its budget. Each trial has a copy of it; if it can't be copied, pass its class.

    >>> import ruletide.testing
    >>> class Lazy:
    ...     name = "lazy"
    ...     def mine(self, view, task):
    ...         return ruletide.Itemsets.of({})
    >>> ruletide.testing.check_algorithm(Lazy())
    Traceback (most recent call last):
    AssertionError: the algorithm 'lazy', ...: it misses {'bread'}, whose count is 1
    """
    make = algorithm if callable(algorithm) else partial(deepcopy, algorithm)
    algorithm = make()
    for kind in getattr(algorithm, "kinds", ("all",)):
        with failure_context(f"the algorithm {algorithm.name!r}, finding {kind} itemsets"):
            _check_batches(make, kind)
            _check_moving_window(make, kind)
    with failure_context(f"the algorithm {algorithm.name!r}"):
        _check_budget(make)


class _TrialPlugin:
    """A plugin that offers the algorithm under a name that no installed one has."""

    name = "(being checked)"

    def __init__(self, algorithm: Algorithm) -> None:
        self._algorithm, self.kinds = algorithm, getattr(algorithm, "kinds", ("all",))
        self.exceeded_budget = False

    def mine(self, view: View, task: Task) -> Itemsets:
        found = self._algorithm.mine(view, task)
        self.exceeded_budget = isinstance(found, Itemsets) and found.size > task.budget
        return found

    @hookimpl
    def ruletide_algorithms(self) -> list[Algorithm]:
        return [self]

    def options(self, kind: str = "all") -> dict[str, Any]:
        """Return the keywords that make a miner find that kind of itemset with this algorithm."""
        return {"plugins": [self], "algorithm": self.name, "rules": False, "itemsets": kind}


def _check_batches(make: Callable[[], Algorithm], kind: str) -> None:
    """Check one-shot mining of the samples, and of baskets with many different items."""
    wide = random_baskets(200, range(150)) + [[n, n + 1] for n in range(150)] * 2
    for baskets, min_count, max_length in product(
        [*sample_datasets(), wide], (1, 2, 5), (None, 1, 2)
    ):
        query: dict[str, Any] = {"min_count": min_count, "max_length": max_length}
        with failure_context(f"on the baskets {reprlib.repr(baskets)} with {query}"):
            snapshot = mine(baskets, **_TrialPlugin(make()).options(kind), **query)
            _compare(snapshot, baskets, kind, **query)


def _check_moving_window(make: Callable[[], Algorithm], kind: str) -> None:
    """Check a window in which items drift, baskets are voided, and the change log overflows."""
    rng, window, n_fed = random.Random(0), dict[int, Basket](), 0
    miner = Miner(window=Sliding(_WINDOW_SIZE), **_TrialPlugin(make()).options(kind))
    for step in range(60):
        items = range(step // 6, step // 6 + 9)  # the favourite goes, and a new item comes
        size = {0: _WINDOW_SIZE, 40: 200 * _WINDOW_SIZE}.get(step, rng.choice([0, 1, 5, 20]))
        new = dict(enumerate(random_baskets(size, items, seed=step), n_fed))
        events = [Event(items=basket, id=id) for id, basket in new.items()]
        for start in range(0, size, _WINDOW_SIZE):
            miner.add_many(events[start : start + _WINDOW_SIZE])
        n_fed += size
        window = {id: basket for id, basket in (window | new).items() if id >= n_fed - _WINDOW_SIZE}
        if step % 3 == 2:
            miner.remove(voided := rng.choice(list(window)))
            del window[voided]
        query = {"min_count": 3, **_OPTIONS_AT_STEP.get(step, {})}
        with failure_context(f"at snapshot {step + 1} of a sliding window with {query}"):
            _compare(miner.snapshot(**query), window.values(), kind, **query)


def _check_budget(make: Callable[[], Algorithm]) -> None:
    """Check that the algorithm itself stops once it has found more than its budget."""
    plugin = _TrialPlugin(make())
    try:
        mine([list(range(16))], min_count=1, max_patterns=100, **plugin.options())
    except TooManyPatterns:
        if not plugin.exceeded_budget:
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
    """Raise `AssertionError` at the simplest itemset that differs from brute force."""
    counts = Counter(s for basket in baskets for s in subsets({*basket} - {*exclude}, max_length))
    frequent = {items: count for items, count in counts.items() if count >= min_count}
    expected = dict(frequent)
    frequent[frozenset()] = len(baskets)
    for items, count in frequent.items():
        for subset in (items - {item} for item in items):
            same_baskets = frequent.get(subset) == count
            if kind == "maximal" or (kind == "closed" and same_baskets):
                expected.pop(subset, None)
            elif kind == "generators" and same_baskets:
                expected.pop(items, None)
    if kind == "self-sufficient":  # the statistical tests are not the algorithm's work
        query: dict[str, Any] = {"itemsets": kind, "max_length": max_length, "exclude": exclude}
        expected = _counts_of(mine(baskets, min_count=min_count, rules=False, **query))
    found = _counts_of(snapshot)
    if wrong := {items for items, _ in found.items() ^ expected.items()}:
        items = min(wrong, key=lambda items: (len(items), sorted(map(repr, items))))
        require(items in expected, f"it gives {set(items)}, which does not qualify")
        require(items in found, f"it misses {set(items)}, whose count is {expected[items]}")
        raise AssertionError(f"it counts {found[items]} of {set(items)}, not {expected[items]}")


def _counts_of(snapshot: Snapshot) -> dict[frozenset[Any], int]:
    return {frozenset(itemset.items): itemset.count for itemset in snapshot.itemsets}

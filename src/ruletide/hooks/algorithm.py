"""The contract of a mining algorithm, and the views that it reads. Items are int ids."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

from ruletide.model.arrays import Ints, Longs, Rows
from ruletide.model.event import Item
from ruletide.model.itemsets import Itemsets, Task


class Counts(Protocol):
    """The part of a `View` that rules and metrics need: the counts of baskets and of itemsets.

    >>> import ruletide
    >>> def support(counts: ruletide.Counts, ids: list[int]) -> float:
    ...     return counts.count_many(ruletide.Rows.of([ids]))[0] / counts.n
    """

    @property
    def n(self) -> int:
        """The number of baskets."""

    def count_many(self, itemsets: Rows) -> Longs:
        """Count the baskets that hold all the ids of each row. No basket holds the id -1."""


class Header(NamedTuple):
    """A header table: the frequent ids, roughly the most frequent first, and their counts.

    >>> import ruletide
    >>> def counts_by_id(header: ruletide.Header) -> dict[int, int]:
    ...     return dict(zip(header.items.tolist(), header.counts.tolist()))
    """

    items: Ints
    counts: Longs


class Paths(NamedTuple):
    """Baskets restricted to the items of a header table, as an FP-tree's paths are.

    A row holds ascending positions in `header`, and stands for as many baskets as its weight. Rows
    may be empty, and the weights add up to the view's `n`.

    >>> import numpy as np, ruletide
    >>> header = ruletide.Header(items=np.array([7, 4]), counts=np.array([3, 2]))
    >>> paths = ruletide.Paths(header, ruletide.Rows.of([[0, 1], [0]]), np.array([2, 1]))
    >>> list(paths.weighted())
    [((7, 4), 2), ((7,), 1)]
    """

    header: Header
    rows: Rows
    weights: Longs

    def weighted(self) -> Iterator[tuple[tuple[int, ...], int]]:
        """Return each path's ids and weight, as Python objects."""
        return zip(self.rows.decode(self.header.items.tolist()), self.weights.tolist(), strict=True)


class Delta(NamedTuple):
    """Baskets that were added to a window (`sign` 1) or removed from it (`sign` -1).

    A slot identifies a basket for as long as it is in the window, and is then used again.

    >>> import numpy as np, ruletide
    >>> delta = ruletide.Delta(sign=-1, slots=np.array([5]), baskets=ruletide.Rows.of([[7, 4]]))
    >>> delta.sign * delta.baskets.n  # the change in the number of baskets
    -1
    """

    sign: int
    slots: Ints
    baskets: Rows


class Cursor(Protocol):
    """A position in a window's change log, from `Live.cursor`.

    >>> import ruletide
    >>> def net_growth(cursor: ruletide.Cursor) -> int | None:
    ...     deltas = cursor.read()
    ...     return deltas and sum(delta.sign * len(delta.slots) for delta in deltas)
    """

    def read(self) -> list[Delta] | None:
        """Return the changes since the last read, in order, or None if too many to keep."""


class View(Counts, Protocol):
    """The baskets that an algorithm mines. It is valid only until `Algorithm.mine` returns.

    >>> import ruletide
    >>> def frequent_labels(view: ruletide.View, task: ruletide.Task) -> list:
    ...     return view.labels(view.header(task.min_count).items)
    """

    @property
    def n_ids(self) -> int:
        """A bound on the ids: every id is below it."""

    @property
    def live(self) -> Live | None:
        """Access to the window's changes between calls, or None if the view is temporary."""

    def header(self, min_count: int = 1) -> Header:
        """Return the items that at least `min_count` baskets hold, with their counts."""

    def paths(self, min_count: int = 1) -> Paths:
        """Return the baskets restricted to the items of `header(min_count)`."""

    def pattern_bases(self, min_count: int = 1) -> Iterator[tuple[int, int, View]]:
        """Yield each header item's id, its count, and its conditional pattern base.

        The base is a view of the baskets that hold the item, restricted to the items before it in
        the header.
        """

    def labels(self, ids: Ints) -> list[Item]:
        """Return the label of each id. Raises `KeyError` for an id that no basket holds."""

    def ids(self, labels: Sequence[Item]) -> Ints:
        """Return the id of each label, or -1 for an unknown label.

        Raises `Rejected` if a label is neither text nor an int.
        """


class Live(Protocol):
    """A window's baskets and changes, for algorithms that keep state between calls.

    Calls whose view has a `Live` never overlap. Its baskets are whole: they also hold any items
    that the query leaves out of the view's header.

    >>> import ruletide
    >>> def all_baskets(live: ruletide.Live) -> ruletide.Rows:
    ...     return live.read(live.slots())
    """

    @property
    def turnover(self) -> int:
        """The number of baskets that have ever been added or removed."""

    def cursor(self) -> Cursor:
        """Return a cursor that records the changes from now on, for as long as it is kept."""

    def slots(self) -> Ints:
        """Return the slots of all the baskets in the window."""

    def read(self, slots: Ints) -> Rows:
        """Return the baskets in some slots, without repeats. Raises `KeyError` for a free slot."""


@runtime_checkable
class Algorithm(Protocol):
    """A plugin that finds frequent itemsets. The first paragraph of its docstring is its help.

    Each miner gets its own instance. Several threads may call `mine` at once, but only one at a
    time with a view that has a `live`. The task's kind is always "all", unless the algorithm has an
    attribute `kinds` that lists others.

    >>> import ruletide
    >>> class SingleItems:
    ...     name = "single_items"
    ...     def mine(self, view, task):
    ...         items, counts = view.header(task.min_count)
    ...         return ruletide.Itemsets.of({(item,): n for item, n in zip(items, counts)})
    >>> isinstance(SingleItems(), ruletide.Algorithm)
    True
    """

    name: str

    def mine(self, view: View, task: Task) -> Itemsets:
        """Return every itemset that meets the task, in any order.

        Raises `TooManyPatterns` through `task.check`, which it must call as the itemsets add up.
        Any other error reaches the user as a `PluginError`.
        """

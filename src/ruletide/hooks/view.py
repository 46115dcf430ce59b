"""The protocols through which algorithms read baskets. An item is an int id, not a label."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from ruletide.model.arrays import Ints, Longs, Rows
from ruletide.model.event import Item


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
    """A header table: the frequent ids, roughly the most frequent first, and their counts."""

    items: Ints
    counts: Longs


class Paths(NamedTuple):
    """Baskets restricted to the items of a header table, as an FP-tree's paths are.

    A row holds ascending positions in `header`, and stands for as many baskets as its weight. Rows
    may be empty, and the weights add up to the view's `n`.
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
    """

    sign: int
    slots: Ints
    baskets: Rows


class Cursor(Protocol):
    """A position in a window's change log."""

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

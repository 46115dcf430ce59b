"""A window's baskets, as algorithms see them. Items are ids: small ints that stand for labels."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from ruletide.model.arrays import Ints, Longs, Rows
from ruletide.model.event import Item


class Counts(Protocol):
    """All that rules and metrics need of the data."""

    @property
    def n(self) -> int:
        """The number of baskets."""

    def count_many(self, itemsets: Rows) -> Longs:
        """For each row of ids, the baskets that hold them all. No basket holds the id -1."""


class Header(NamedTuple):
    """The frequent items, roughly the most frequent first, and the baskets that hold each."""

    items: Ints
    counts: Longs


class Paths(NamedTuple):
    """Baskets cut down to the items of a header table.

    A row holds places in `header`, ascending, and stands for its weight in baskets. Rows may
    be empty, and the weights add up to the view's `n`.
    """

    header: Header
    rows: Rows
    weights: Longs

    def weighted(self) -> Iterator[tuple[tuple[int, ...], int]]:
        """Each path's ids and weight, as Python objects."""
        return zip(self.rows.decode(self.header.items.tolist()), self.weights.tolist(), strict=True)


class Delta(NamedTuple):
    """Baskets that came (`sign` 1) or went (-1). One that is held has its slot to itself."""

    sign: int
    slots: Ints
    baskets: Rows


class Cursor(Protocol):
    """A place in a window's change log."""

    def read(self) -> list[Delta] | None:
        """What has changed since the last read, in order; None if that was too much to keep."""


class View(Counts, Protocol):
    """Valid only until the call that it was passed to returns."""

    @property
    def n_ids(self) -> int:
        """Every id is below this."""

    @property
    def live(self) -> Live | None:
        """The way to follow this window from call to call, if it is not a passing copy."""

    def header(self, min_count: int = 1) -> Header: ...

    def paths(self, min_count: int = 1) -> Paths: ...

    def pattern_bases(self, min_count: int = 1) -> Iterator[tuple[int, int, View]]:
        """Each item of the header, its count, and its baskets cut down to the items before it."""

    def labels(self, ids: Ints) -> list[Item]: ...

    def ids(self, labels: Sequence[Item]) -> Ints:
        """-1 for a label that no basket holds."""


class Live(Protocol):
    """For algorithms that keep state. Calls that are given this never overlap.

    Its baskets are whole: they hold any items that the query leaves out of the view's header.
    """

    @property
    def turnover(self) -> int:
        """How many baskets have come or gone, ever."""

    def cursor(self) -> Cursor:
        """Follow the changes from now on, for as long as the cursor is kept."""

    def slots(self) -> Ints:
        """The slots of all baskets in the window."""

    def read(self, slots: Ints) -> Rows:
        """The baskets in those slots, each with no repeats."""

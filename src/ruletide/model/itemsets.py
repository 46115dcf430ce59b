"""An algorithm's input, `Task`, and its output, `Itemsets`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from ruletide.model.arrays import Ints, Longs, Rows
from ruletide.model.errors import TooManyPatterns

Kind = Literal["all", "closed", "maximal", "generators", "self-sufficient"]


@dataclass(frozen=True)
class Task:
    """A request for the itemsets of at most `max_length` items in `min_count` or more baskets.

    `budget` is the most itemsets that the answer may hold.

    >>> import ruletide
    >>> task = ruletide.Task(min_count=2, max_length=3, budget=100)
    >>> task.check(101)
    Traceback (most recent call last):
    ruletide.model.errors.TooManyPatterns
    """

    min_count: int
    max_length: int
    budget: int
    #: The answer may also hold other frequent itemsets, which are filtered out afterwards.
    kind: Kind = "all"
    #: May be called with the fraction of the work that is done.
    progress: Callable[[float], None] = lambda fraction: None

    def check(self, n_itemsets: int) -> None:
        """Check the itemsets found so far. Raises `TooManyPatterns` if they exceed the budget."""
        if n_itemsets > self.budget:
            raise TooManyPatterns


class Itemsets(NamedTuple):
    """Itemsets as a prefix tree: entry `i` is the itemset at entry `parent[i]`, plus `item[i]`.

    A parent comes before its children, and -1 is the empty set. An entry with a `count` of 0 is
    only a prefix of others. Nothing is checked here: a query raises `PluginError` if an algorithm
    returns malformed itemsets.

    >>> import ruletide
    >>> found = ruletide.Itemsets.of({(4,): 3, (4, 7): 2})
    >>> [column.tolist() for column in found]
    [[-1, -1, 1], [4, 4, 7], [3, 0, 2]]
    """

    parent: Ints
    item: Ints
    count: Longs  # type: ignore[assignment]

    @staticmethod
    def empty(size: int = 0) -> Itemsets:
        """Allocate `size` entries, uninitialised, for the caller to fill."""
        parent, item = np.empty(size, np.int32), np.empty(size, np.int32)
        return Itemsets(parent, item, np.empty(size, np.int64))

    @staticmethod
    def of(counts: Mapping[Iterable[int], int]) -> Itemsets:
        """Make itemsets from a mapping of item ids, as tuples or frozensets, to counts."""
        rows = Rows.of([tuple(items) for items in counts if items])
        return Itemsets.from_rows(rows, np.array([n for items, n in counts.items() if items]))

    @staticmethod
    def from_rows(rows: Rows, counts: Longs | int) -> Itemsets:
        """Make an itemset of each row. No row may be empty.

        Each value becomes an entry, and the last entry of a row has its count.
        """
        size = len(rows.values)
        parent, count = np.arange(-1, size - 1, dtype=np.int32), np.zeros(size, np.int64)
        parent[rows.offsets[:-1]] = -1
        count[rows.offsets[1:] - 1] = counts
        return Itemsets(parent, rows.values, count)

    @staticmethod
    def concatenate(parts: Sequence[Itemsets]) -> Itemsets:
        """Return the entries of all the parts, in order."""
        if not parts:
            return Itemsets.empty()
        parents, size = [], 0
        for part in parts:
            parents.append(np.where(part.parent < 0, part.parent, part.parent + size))
            size += part.size
        _, items, counts = zip(*parts, strict=True)
        return Itemsets(np.concatenate(parents), np.concatenate(items), np.concatenate(counts))

    @property
    def size(self) -> int:
        """The number of entries, including those that are only prefixes."""
        return len(self.parent)

    def head(self, size: int) -> Itemsets:
        """Return a copy of the first `size` entries."""
        return Itemsets._make(column[:size].copy() for column in self)

    def renumber(self, numbers: Ints) -> Itemsets:
        """Return the itemsets with each item replaced by `numbers[item]`."""
        return self._replace(item=numbers.take(self.item))

    def with_prefix(self, items: Sequence[int], count: int) -> Itemsets:
        """Return the itemset `items`, with `count`, and its union with each of these itemsets."""
        prefix = Itemsets.from_rows(Rows.of([items]), count)
        parents = np.concatenate((prefix.parent, np.maximum(self.parent, -1) + len(items)))
        counts = np.append(prefix.count, self.count)
        return Itemsets(parents, np.append(prefix.item, self.item), counts)

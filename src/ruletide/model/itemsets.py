"""What an algorithm is asked for, and what it answers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from ruletide.model.arrays import Ints, Longs, Rows
from ruletide.model.errors import TooManyPatterns

Kind = Literal["all", "closed", "maximal", "generators"]


@dataclass(frozen=True)
class Task:
    """Find the itemsets of at most `max_length` items that `min_count` or more baskets hold."""

    min_count: int
    max_length: int
    budget: int
    #: Other frequent sets may be among the answer: they are weeded out afterwards.
    kind: Kind = "all"
    #: May be called with the share of the work that is done.
    progress: Callable[[float], None] = lambda share: None

    def check(self, n_itemsets: int) -> None:
        """Give up, if the answer is known to hold more itemsets than the budget."""
        if n_itemsets > self.budget:
            raise TooManyPatterns


class Itemsets(NamedTuple):
    """Itemsets as a prefix tree: entry `i` is the set at `parent[i]`, and `item[i]`.

    A parent comes before its children, and -1 is the empty set. An entry with a `count` of 0 is
    only a prefix of others.
    """

    parent: Ints
    item: Ints
    count: Longs  # type: ignore[assignment]

    @staticmethod
    def empty(size: int = 0) -> Itemsets:
        return Itemsets(
            np.empty(size, np.int32), np.empty(size, np.int32), np.empty(size, np.int64)
        )

    @staticmethod
    def of(counts: Mapping[Iterable[int], int]) -> Itemsets:
        """From a mapping of item ids, as tuples or frozensets, to counts."""
        rows = Rows.of([tuple(items) for items in counts if items])
        return Itemsets.from_rows(rows, np.array([n for items, n in counts.items() if items]))

    @staticmethod
    def from_rows(rows: Rows, counts: Longs | int) -> Itemsets:
        """An entry for each value of `rows`, so that a row's last is its set. None may be empty."""
        size = len(rows.values)
        sets = Itemsets(
            np.arange(-1, size - 1, dtype=np.int32), rows.values, np.zeros(size, np.int64)
        )
        sets.parent[rows.offsets[:-1]] = -1
        sets.count[rows.offsets[1:] - 1] = counts
        return sets

    @staticmethod
    def concatenate(parts: Sequence[Itemsets]) -> Itemsets:
        parents, size = [], 0
        for part in parts:
            parents.append(np.where(part.parent < 0, part.parent, part.parent + size))
            size += part.size
        if not parts:
            return Itemsets.empty()
        _, items, counts = zip(*parts, strict=True)
        return Itemsets(np.concatenate(parents), np.concatenate(items), np.concatenate(counts))

    @property
    def size(self) -> int:
        return len(self.parent)

    def head(self, size: int) -> Itemsets:
        return Itemsets(
            self.parent[:size].copy(), self.item[:size].copy(), self.count[:size].copy()
        )

    def renumber(self, numbers: Ints) -> Itemsets:
        return self._replace(item=numbers.take(self.item))

    def under(self, items: Sequence[int], count: int) -> Itemsets:
        """The set of `items`, alone and with each of these sets."""
        prefix = Itemsets.from_rows(Rows.of([items]), count)
        parents = np.concatenate((prefix.parent, np.maximum(self.parent, -1) + len(items)))
        return Itemsets(
            parents, np.append(prefix.item, self.item), np.append(prefix.count, self.count)
        )

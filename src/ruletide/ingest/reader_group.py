"""Coordination among readers that parse the same files and each keep only some of the baskets."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ruletide.model.arrays import Bools

Reducer = Callable[[list[Any]], Any]


@dataclass(frozen=True)
class ReaderGroup:
    """A group of `size` readers, as seen by the one numbered `rank`. The default is a lone reader.

    Whatever depends on the whole table goes through `all_reduce(reducer, value)`, which returns
    `reducer` of the list of every reader's value. All readers must make those calls, and those of
    the other methods, in the same order.
    """

    rank: int = 0
    size: int = 1
    all_reduce: Callable[[Reducer, Any], Any] = lambda reducer, value: reducer([value])
    working_directory: Path = Path()

    def sum(self, amount: Any) -> Any:
        """Return the sum of every reader's number or array."""
        return self.all_reduce(sum, amount)

    def count(self, mask: Bools) -> int:
        """Return the number of true values in every reader's mask."""
        return int(self.sum(np.count_nonzero(mask)))

    def any(self, mask: Bools | bool | None) -> bool:
        """Return whether any reader has a true value."""
        return bool(self.all_reduce(any, np.any(mask)))

    def max(self, counts: Any) -> int:
        """Return the largest value in any reader's array, or 0 if there is none."""
        return int(self.all_reduce(max, counts.max(initial=0)))


SINGLE_READER = ReaderGroup()

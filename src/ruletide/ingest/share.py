"""Several readers of the same files, each of which keeps only some of the baskets."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ruletide.model.arrays import Bools

Combine = Callable[[list[Any]], Any]


@dataclass(frozen=True)
class Share:
    """Reader `number` of `size`.

    Whatever depends on the whole table goes through `all_reduce(combine, value)`, which gives
    `combine` of every reader's value. All readers must make those calls in the same order.
    """

    number: int = 0
    size: int = 1
    all_reduce: Callable[[Combine, Any], Any] = lambda combine, value: combine([value])
    folder: Path = Path()  #: where relative paths start

    def total(self, amount: Any) -> Any:
        return self.all_reduce(sum, amount)

    def count(self, lines: Bools) -> int:
        return int(self.total(np.count_nonzero(lines)))

    def any(self, lines: Bools | bool | None) -> bool:
        return bool(self.all_reduce(any, np.any(lines)))

    def most(self, amounts: Any) -> int:
        return int(self.all_reduce(max, amounts.max(initial=0)))


ALONE = Share()


def earliest(found: list[Any]) -> Any:
    return min(filter(None, found), default=None)


def in_order_of_appearance(each: list[tuple[list[int], list[str]]]) -> list[str]:
    """From each reader's values, with the position of the row where it first saw them."""
    seen = [pair for positions, values in each for pair in zip(positions, values, strict=True)]
    return list(dict.fromkeys(value for _, value in sorted(seen, key=lambda pair: pair[0])))

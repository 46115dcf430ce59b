"""Many baskets as arrays: what readers and the simulator hand to the engine."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ruletide.model.arrays import Indices, Ints, Longs, Rows
from ruletide.model.event import Item


@dataclass(frozen=True, eq=False, repr=False)
class Baskets:
    """A table of baskets. Basket `i` holds `labels[c]` for `c` in `codes[offsets[i]:offsets[i+1]]`.

    `times` has one `datetime64[us]` for each basket: UTC if `zoned`, and otherwise wall-clock
    time, which a window reads in its own timezone. Iterating gives lists of items.
    """

    labels: Sequence[Item]
    offsets: Longs
    codes: Ints
    times: NDArray[np.datetime64] | None = None
    zoned: bool = False

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __iter__(self) -> Iterator[list[Item]]:
        return map(list, self.rows.spell(self.labels))

    def __repr__(self) -> str:
        return f"<{len(self):,} baskets of {len(self.labels):,} different items>"

    @property
    def rows(self) -> Rows:
        return Rows(np.asarray(self.offsets, np.int64), np.asarray(self.codes, np.int32))

    def take(self, indices: Indices) -> Baskets:
        """The baskets at `indices`, in that order."""
        offsets, codes = self.rows.take(indices)
        times = None if self.times is None else self.times[indices]
        return replace(self, offsets=offsets, codes=codes, times=times)

"""Many baskets as arrays: what readers and the simulator hand to the engine."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from ruletide.model.arrays import Ints, Longs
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
        items = np.array(self.labels, dtype=object)[self.codes].tolist()
        return (items[start:stop] for start, stop in pairwise(self.offsets.tolist()))

    def __repr__(self) -> str:
        return f"<{len(self):,} baskets of {len(self.labels):,} different items>"

    def take(self, rows: Longs) -> Baskets:
        """The baskets at `rows`, in that order."""
        starts = self.offsets[rows]
        lengths = self.offsets[rows + 1] - starts
        offsets = np.concatenate(([0], np.cumsum(lengths)))
        cells = np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])
        times = None if self.times is None else self.times[rows]
        return replace(self, offsets=offsets, codes=self.codes[cells], times=times)

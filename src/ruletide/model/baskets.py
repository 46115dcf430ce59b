"""`Baskets`, the table of arrays that readers and the simulator hand to the engine."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from ruletide.model.arrays import Indices, Ints, Longs, Rows
from ruletide.model.basket_packing import pack
from ruletide.model.errors import InputError, Rejected
from ruletide.model.event import Item


@dataclass(frozen=True, eq=False, repr=False)
class Baskets:
    """A table of baskets. Basket `i` holds `labels[c]` for `c` in `codes[offsets[i]:offsets[i+1]]`.

    `times` has one `datetime64[us]` for each basket: UTC if `zoned`, and otherwise wall-clock time,
    which a window reads in its own timezone. `amounts` has the money for each of `codes`, as int64
    ten-thousandths. `customers` has an int64 for each basket that is the same for one customer's
    baskets, or 0 if it has none.

    Iterating gives lists of items. Raises `InputError` if the arrays don't fit together, or if a
    label is neither text nor an int.

    >>> import ruletide
    >>> list(ruletide.Baskets(labels=["tea", "jam"], offsets=[0, 2, 3], codes=[0, 1, 0]))
    [['tea', 'jam'], ['tea']]
    """

    labels: Sequence[Item]
    offsets: Longs
    codes: Ints
    times: NDArray[np.datetime64] | None = None
    zoned: bool = False
    _: KW_ONLY
    amounts: Longs | None = None
    customers: Longs | None = None

    _PER_BASKET: ClassVar[tuple[str, ...]] = "times", "customers"
    _PER_LINE: ClassVar[tuple[str, ...]] = ("amounts",)

    def __post_init__(self) -> None:
        """Validate the arrays, since kernels index them without bounds checks."""
        offsets, codes = np.asarray(self.offsets), np.asarray(self.codes)
        if any(a.ndim != 1 or (a.size and a.dtype.kind not in "iu") for a in (offsets, codes)):
            raise InputError("a table's offsets and codes must be flat arrays of ints")
        ends = offsets[[0, -1]].tolist() if len(offsets) else None
        if ends != [0, len(codes)] or (offsets[1:] < offsets[:-1]).any():
            raise InputError(f"a table's offsets must rise from 0 to its {len(codes)} codes")
        if len(codes) and not 0 <= codes.min() <= codes.max() < len(self.labels):
            raise InputError(f"a table's codes must be places among its {len(self.labels)} labels")
        if self.times is not None and np.shape(self.times) != (len(self),):
            raise InputError(f"a table of {len(self)} baskets needs as many times")
        for name, length in ("amounts", len(codes)), ("customers", len(self)):
            given = getattr(self, name)
            form = getattr(given, "dtype", None), np.shape(given)
            if given is not None and form != (np.int64, (length,)):
                raise InputError(f"this table's {name} must be an array of {length} int64s")
        try:
            pack(self.labels)
        except Rejected as error:
            raise InputError(f"among a table's labels, {error.detail}") from None

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __iter__(self) -> Iterator[list[Item]]:
        return map(list, self.rows.decode(self.labels))

    def __repr__(self) -> str:
        return f"<{len(self):,} baskets of {len(self.labels):,} different items>"

    @property
    def rows(self) -> Rows:
        """The baskets as rows of codes, in the array types that kernels take."""
        return Rows(
            np.require(self.offsets, np.int64, ["C", "W"]),
            np.require(self.codes, np.int32, ["C", "W"]),
        )

    def take(self, indices: Indices) -> Self:
        """Return the baskets at `indices`, in that order. Raises `IndexError` for a bad index."""
        columns = self._columns_of(indices, self._PER_BASKET)
        if all(getattr(self, name) is None for name in self._PER_LINE):
            offsets, codes = self.rows.take(indices)
            return replace(self, offsets=offsets, codes=codes, **columns)
        rows = self.rows
        every_line = np.arange(len(rows.values), dtype=np.int32)
        offsets, lines = Rows(rows.offsets, every_line).take(indices)
        columns |= self._columns_of(lines, self._PER_LINE)
        return replace(self, offsets=offsets, codes=rows.values[lines], **columns)

    def _columns_of(self, indices: Indices | slice, names: Iterable[str]) -> dict[str, Any]:
        """Return some entries of each of the named columns that the table has."""
        columns = {name: getattr(self, name) for name in names}
        return {name: column[indices] for name, column in columns.items() if column is not None}

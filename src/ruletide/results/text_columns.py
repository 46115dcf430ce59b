"""Building the text of CSV and JSON rows in arrays, so that no row becomes a Python object."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from ruletide.engine.kernels.jit import inline_kernel, kernel
from ruletide.model.arrays import Bytes, Indices, Longs, Rows, offsets_of, read_only


class Cells(NamedTuple):
    """A text for each row: `text[starts[row]:stops[row]]`, in UTF-8."""

    text: Bytes
    starts: Longs
    stops: Longs

    @staticmethod
    def of(texts: Sequence[bytes]) -> Cells:
        """Return a cell for each text."""
        offsets = offsets_of(np.fromiter(map(len, texts), np.int64))
        return Cells(np.frombuffer(b"".join(texts), np.uint8), offsets[:-1], offsets[1:])

    @staticmethod
    def split(array: bytes) -> Cells:
        """Return a cell for each member of a JSON array. No member may hold a comma."""
        text = np.frombuffer(array, np.uint8)
        bounds = np.concatenate(([0], np.flatnonzero(text == ord(",")), [len(text) - 1]))
        return Cells(text, bounds[:-1] + 1, bounds[1:])

    def take(self, rows: Indices) -> Cells:
        return Cells(self.text, self.starts[rows], self.stops[rows])


def json_array(values: NDArray[Any]) -> bytes:
    """Return values as a JSON array, with `null` for NaN and `"inf"` for infinity."""
    members = values.tolist()
    if values.dtype.kind == "f":
        for row in np.flatnonzero(np.isinf(values)).tolist():
            members[row] = str(members[row])
    return msgspec.json.encode(members)


def item_cells(rows: Rows, labels: Cells) -> Cells:
    """Return each row's items with commas between. Each of `labels` must begin with its comma."""
    text, offsets = _interleave([(b"", labels.take(rows.values))])
    bounds = offsets[rows.offsets]
    return Cells(text, bounds[:-1] + 1, bounds[1:])


def join_rows(columns: Sequence[tuple[bytes, Cells]], end: bytes) -> bytes:
    """Return the text of all rows: each column's prefix and cell in turn, and then `end`."""
    text, starts, _ = columns[0][1]
    return _interleave([*columns, (end, Cells(text, starts, starts))])[0].tobytes()


def _interleave(columns: Sequence[tuple[bytes, Cells]]) -> tuple[Bytes, Longs]:
    """Return the text of all rows, and the offsets at which they start."""
    lengths = sum(cells.stops - cells.starts + len(prefix) for prefix, cells in columns)
    offsets = offsets_of(np.asarray(lengths))
    text, ends = np.empty(offsets[-1], np.uint8), offsets[:-1].copy()
    for prefix, cells in columns:
        _append(np.frombuffer(prefix, np.uint8), *cells, text, ends)
    return read_only(text), offsets


@kernel
def _append(
    prefix: Bytes, text: Bytes, starts: Longs, stops: Longs, out: Bytes, ends: Longs
) -> None:
    """Write `prefix` and each row's cell at that row's end in `out`, and advance `ends`."""
    for row in range(len(ends)):
        ends[row] += _copy(prefix, out[ends[row] :])
        ends[row] += _copy(text[starts[row] : stops[row]], out[ends[row] :])


@inline_kernel
def _copy(text: Bytes, out: Bytes) -> int:
    for at in range(len(text)):
        out[at] = text[at]
    return len(text)

"""Rules, itemsets and changes as CSV.

Items are written as a JSON array. That keeps commas, quotes and types, and since the cell starts
with a bracket, no spreadsheet takes an item's name for a formula.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
import numpy as np

from ruletide.model.event import Item
from ruletide.results.cells import Cells, item_cells, json_array, lines
from ruletide.results.columns import Columns, Side

_SPECIAL = re.compile(r'[",\r\n]')


def csv_header(names: Iterable[str]) -> bytes:
    return f"{','.join(names)}\n".encode()


def csv_pieces(table: Columns[Any], leading: Iterable[object] = ()) -> Iterator[bytes]:
    """The rows, some at a time. Each begins with the `leading` values."""
    start = "".join("," if value is None else f"{_quoted(str(value))}," for value in leading)
    labels = None
    for rows in table.chunks():
        columns, before = [], start.encode()
        for column in table.arrays(rows).values():
            if isinstance(column, Side):
                labels = labels or Cells.of(list(map(_label, column.sets.labels)))
                items = item_cells(column, labels)
                quote = _quotes(column, items)
                columns += [(before, quote), (b"[", items), (b"]", quote)]
            else:
                blank = b"nan" if column.dtype.kind == "f" else b""
                plain = json_array(column).replace(b'"', b"").replace(b"null", blank)
                columns.append((before, Cells.split(plain)))
            before = b","
        yield lines(columns, b"\n")


def _label(item: Item) -> bytes:
    return b"," + msgspec.json.encode(item).replace(b'"', b'""')


def _quotes(side: Side, items: Cells) -> Cells:
    """A quote mark for each row, but for a lone int."""
    is_special = (side.sets.trie.length[side.nodes] > 1) | (items.text[items.starts] == ord('"'))
    return Cells.of([b"", b'"']).take(is_special.astype(np.intp))


def _quoted(text: str) -> str:
    return '"{}"'.format(text.replace('"', '""')) if _SPECIAL.search(text) else text

"""Rules, itemsets, findings, stories and changes as CSV.

Items are written as a JSON array. That keeps commas, quotes and types, and since the cell starts
with a bracket, no spreadsheet takes an item's name for a formula.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
import numpy as np

from ruletide.model.arrays import Rows
from ruletide.model.event import Item
from ruletide.results.columnar import ColumnarList, ItemsetColumn
from ruletide.results.text_columns import Cells, item_cells, join_rows, json_array

_NEEDS_QUOTES = re.compile(r'[",\r\n]')


def csv_header(names: Iterable[str]) -> bytes:
    return f"{','.join(names)}\n".encode()


def csv_pieces(table: ColumnarList[Any], leading: Iterable[object] = ()) -> Iterator[bytes]:
    """Yield the table's rows, some at a time. Each row begins with the `leading` values."""
    start = "".join("," if value is None else f"{_quoted(str(value))}," for value in leading)
    labels = None
    for rows in table.chunks():
        columns, prefix = [], start.encode()
        for column in table.arrays(rows).values():
            if isinstance(column, ItemsetColumn):
                labels = labels or Cells.of(list(map(_label_text, column.labels)))
                items = column.rows()
                cells = item_cells(items, labels)
                quote = _quote_marks(items, cells)
                columns += [(prefix, quote), (b"[", cells), (b"]", quote)]
            elif column.dtype.kind == "U":
                texts = [_quoted(spreadsheet_text(t or "")).encode() for t in column.tolist()]
                columns.append((prefix, Cells.of(texts)))
            else:
                blank = b"nan" if column.dtype.kind == "f" and type(column) is np.ndarray else b""
                plain = json_array(column).replace(b'"', b"").replace(b"null", blank)
                columns.append((prefix, Cells.split(plain)))
            prefix = b","
        yield join_rows(columns, b"\n")


def spreadsheet_text(text: str) -> str:
    """Return text with a quote mark in front, if a spreadsheet could take it for a formula."""
    return re.sub(r"^(?=[-=+@\s])", "'", text)


def _label_text(item: Item) -> bytes:
    """Return an item as a comma and its JSON, with quote marks doubled for CSV."""
    return b"," + msgspec.json.encode(item).replace(b'"', b'""')


def _quote_marks(items: Rows, cells: Cells) -> Cells:
    """Return a quote mark for each row, or nothing where the side is a lone int."""
    needs_quotes = (items.lengths > 1) | (cells.text[cells.starts] == ord('"'))
    return Cells.of([b"", b'"']).take(needs_quotes.astype(np.intp))


def _quoted(text: str) -> str:
    return '"{}"'.format(text.replace('"', '""')) if _NEEDS_QUOTES.search(text) else text

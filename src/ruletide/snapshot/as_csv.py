"""Rules, itemsets and changes as CSV.

Items are written as a JSON array. That keeps commas, quotes and types, and since the cell starts
with a bracket, no spreadsheet takes an item's name for a formula.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cache
from typing import Any, Protocol, TextIO

import msgspec

_SIDES = ("antecedent", "consequent", "items")
_SPECIAL = re.compile(r'[",\r\n]')


class Table(Protocol):
    def chunks(self) -> list[slice]: ...

    def lists(self, rows: slice) -> dict[str, list[Any]]: ...


def write_csv(
    table: Table, out: TextIO, leading: Mapping[str, object] | None = None, header: bool = True
) -> None:
    """`leading` gives columns that come first, with the same value in every row."""
    leading = leading or {}
    if header:
        out.write(",".join([*leading, *table.lists(slice(0))]) + "\n")
    for rows in table.chunks():
        lists = table.lists(rows)
        columns = [_cells(name, values) for name, values in lists.items()]
        start = "".join(
            _quoted(str(value)) + "," if value is not None else "," for value in leading.values()
        )
        out.writelines(f"{start}{line}\n" for line in map(",".join, zip(*columns, strict=True)))


def _cells(name: str, values: list[Any]) -> list[str]:
    """The `csv` module takes several times as long, mostly to format numbers."""
    if name in _SIDES:
        return list(map(cache(lambda items: _quoted(msgspec.json.encode(items).decode())), values))
    cells = msgspec.json.encode(values).decode()[1:-1].replace('"', "").split(",")  # or plain words
    if "null" not in cells:
        return cells[: len(values)]
    return [
        c if c != "null" else "" if v is None else str(v)
        for c, v in zip(cells, values, strict=True)
    ]


def _quoted(text: str) -> str:
    return '"{}"'.format(text.replace('"', '""')) if _SPECIAL.search(text) else text

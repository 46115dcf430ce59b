"""Rules, itemsets and changes as CSV.

Items are written as a JSON array. That keeps commas, quotes and types, and since the cell starts
with a bracket, no spreadsheet takes an item's name for a formula.
"""

from __future__ import annotations

import csv
from collections.abc import Mapping
from functools import cache
from typing import Any, Protocol, TextIO

import msgspec

_SIDES = ("antecedent", "consequent", "items")


class Table(Protocol):
    def chunks(self) -> list[slice]: ...

    def lists(self, rows: slice) -> dict[str, list[Any]]: ...


def write_csv(
    table: Table, out: TextIO, leading: Mapping[str, object] | None = None, header: bool = True
) -> None:
    """`leading` gives columns that come first, with the same value in every row."""
    writer, leading = csv.writer(out, lineterminator="\n"), leading or {}
    if header:
        writer.writerow([*leading, *table.lists(slice(0))])
    for rows in table.chunks():
        as_text = cache(lambda items: msgspec.json.encode(items).decode())
        lists = table.lists(rows)
        lists |= {name: list(map(as_text, lists[name])) for name in _SIDES if name in lists}
        constants = ([value] * len(next(iter(lists.values()))) for value in leading.values())
        writer.writerows(zip(*constants, *lists.values(), strict=True))

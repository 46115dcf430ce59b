"""Receipts as a table for people."""

from __future__ import annotations

from collections.abc import Sequence, Set

from rich.console import Group
from rich.text import Text

from ruletide.model.event import Item
from ruletide.model.receipt import Receipt
from ruletide.results.text_table import (
    DEFAULT_LIMIT,
    TextColumn,
    TextTable,
    format_items,
    printable,
    wrapping_column,
)
from ruletide.results.wording import format_count, format_time

_MAX_ROWS, _MAX_ITEMS = 20, 8


def receipts_table(receipts: Sequence[Receipt], asked: Set[Item], notes: Sequence[str]) -> Group:
    """Return a title, the first receipts and the notes. A column that none fills is left out."""
    shown = receipts[:_MAX_ROWS]
    columns = [
        TextColumn("id", ["" if r.id is None else str(r.id) for r in shown], left=True),
        TextColumn("time", [format_time(r.time) if r.time else "" for r in shown], left=True),
        TextColumn("amount", ["" if r.amounts is None else f"{r.amount:z,.2f}" for r in shown]),
        wrapping_column("items", (_first_items(r, asked) for r in shown)),
    ]
    tables = [TextTable(*(each for each in columns if any(each.cells)))] if shown else []
    if len(shown) < len(receipts):
        notes = [f"These are the first {len(shown)}. {DEFAULT_LIMIT.advice}", *notes]
    title = Text(format_count(len(receipts), "basket"))
    return Group(title, *tables, *(Text(printable(note)) for note in notes))


def _first_items(receipt: Receipt, asked: Set[Item]) -> str:
    items = sorted(receipt.items, key=lambda item: item not in asked)
    n_more = len(items) - _MAX_ITEMS
    return format_items(items[:_MAX_ITEMS]) + f" and {n_more:,} more" * (n_more > 0)

"""The note about a column that may hold returns, though it was not taken for the quantity."""

from __future__ import annotations

from ruletide.ingest.advice import advise
from ruletide.ingest.column_search import may_be_quantity
from ruletide.ingest.line_items import LineItems


def note_negative_columns(lines: LineItems) -> None:
    """Note each unused column that may hold returns. It is no error: they may be discounts."""
    own = lines.db.run("SELECT DISTINCT negative FROM lines WHERE negative <> ''")
    columns = [column for roles in lines.roles for column in roles.unused_numeric]
    quantities = {column.name for column in columns if may_be_quantity(column)}
    for (name,) in sorted(set().union(*lines.readers.all_reduce(list, own))):
        note = f"{name!r} has negative numbers, and their rows count as sales."
        if name in quantities:
            note += advise("If they are returns, use {}.", {"quantity": name})
        lines.report.notes.append(note)

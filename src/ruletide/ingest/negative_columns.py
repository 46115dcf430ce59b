"""The note about a column that may hold returns, though it was not taken for the quantity."""

from __future__ import annotations

from ruletide.ingest.line_items import LineItems
from ruletide.model.option_text import OptionText


def note_negative_columns(lines: LineItems) -> None:
    """Note each unused column that may hold returns. It is no error: they may be discounts."""
    own = lines.db.run("SELECT DISTINCT negative FROM lines WHERE negative <> ''")
    for (name,) in sorted(set().union(*lines.readers.all_reduce(list, own))):
        note = f"{name!r} has negative numbers, and their rows count as sales. "
        advice = OptionText("If they are returns, use {quantity}.", quantity=name)
        lines.report.notes.append(note + advice)

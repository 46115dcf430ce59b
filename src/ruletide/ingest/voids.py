"""How tills mark a line as voided or cancelled: in a column, or in the item's name."""

from __future__ import annotations

import re

from ruletide.ingest.field_names import name_matches
from ruletide.model.name_matching import fold

#: The reason that a report gives.
VOIDED = "voided or cancelled"

_WORD = (
    "void(ed)?|cancell?ed|cancell?ation|cancel|anulad[oa]|cancelad[oa]|annul[ée]e?|annullat[oa]"
    "|storno|storniert|geannuleerd"
)
_SUBJECT = (
    "(line|lineitem|item|order|transaction|txn|receipt|ticket|check|sale|invoice|bill|record|entry"
    "|event|financial|payment)?"
)
_FLAG_COLUMN = f"(is|was)?{_SUBJECT}(is)?({_WORD})(flag|at|on|date|time)?"
_STATUS_COLUMN = f"{_SUBJECT}(status|state|type)|estado|statut|[ée]tat|stato"
_YES = r"1(\.0+)?|true|t|yes|y|x|s[ií]|oui|ja"
# A column such as "Cancelled at" has a date or an epoch time. Databases write zeros for none.
_WHEN = r"(?!0000|0001|1970-01-01)(\d{1,4}[-/.]\w{1,3}[-/.]\d{1,4}.*|\d{9,}(\.\d*)?)"

# A bare "Void" may start a product's name, so it needs brackets, stars, a colon or a dash.
_MARK_IN_NAME = re.compile(
    rf"[(\[]\s*({_WORD})\s*[)\]]|\*+\s*({_WORD})\s*\*+|^\s*({_WORD})\s*(:|[-–]\s|$)"
    rf"|\s[-–]\s*({_WORD})\s*$|^\s*voided\s|\svoided\s*$|(?-i:^\s*VOID\s(?=.*[a-z]))",
    re.IGNORECASE,
)
_STEMS = re.compile("void|cancel|an+ul|storn")


def is_void_column(name: str) -> bool:
    """Return whether a column may mark voided lines, as `Void?` and `Status` do."""
    return name_matches(name, f"{_FLAG_COLUMN}|{_STATUS_COLUMN}")


def says_voided(name: str, cell: str) -> bool:
    """Return whether a cell of such a column marks its line."""
    pattern = f"{_WORD}|{_YES}|{_WHEN}" if name_matches(name, _FLAG_COLUMN) else _WORD
    return bool(re.fullmatch(pattern, fold(cell)))


def without_void_mark(label: str) -> str | None:
    """Return the item that a name such as `Pie (Voided)` voids, or None if it has no such mark."""
    if not _STEMS.search(label.lower()):  # ten times as quick as the whole pattern
        return None
    rest, n_marks = _MARK_IN_NAME.subn("", label)
    return rest if n_marks else None

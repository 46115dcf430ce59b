"""How tills mark a line as voided or as a refund: in a column, or in the item's name."""

from __future__ import annotations

import re
from typing import Any

from numpy.typing import NDArray

from ruletide.ingest.field_names import name_matches
from ruletide.model.arrays import Bools
from ruletide.model.event_table import APPEND, CANCEL, VOID
from ruletide.model.name_matching import fold

#: The reasons that a report gives.
VOIDED, REFUNDED = "voided or cancelled", "marked as a refund"

_WORD = (
    "void(ed)?|cancell?ed|cancell?ation|cancel|anulad[oa]|cancelad[oa]|annul[ée]e?|annullat[oa]"
    "|storno|storniert|geannuleerd|anulaci[oó]n|cancelaci[oó]n|cancelamento|annulation|stornierung"
)
_SUBJECT = (
    "(line|lineitem|item|order|transaction|txn|receipt|ticket|check|sale|invoice|bill|record|entry"
    "|event|financial|payment)?"
)
_FLAG_COLUMN = (
    f"(is|was)?{_SUBJECT}(is)?({_WORD})(flag|ind|indicator|kennzeichen|kz|at|on|date|time|datum)?"
)
_REASON = "(reason|grund|motivo|motif|reden)"
_REASON_COLUMN = f"{_SUBJECT}({_WORD})s?{_REASON}(code|name)?|{_REASON}(for|de|di|d)?({_WORD})"
_TYPE_COLUMN = (
    f"{_SUBJECT}type|typ|(beleg|bon|buchungs|vorgangs)(art|typ)"
    "|tipo(de|di)?(documento|ticket|recibo|venta|venda|transaccion|operacion|movimiento)?"
)
_STATUS_COLUMN = f"{_SUBJECT}(status|state)|estado|estatus|situacao|statut|etat|stato"
# As in `wc-cancelled`, `order.cancelled` and `Cancelled by customer`. A request is not yet one.
_STATUS = (
    rf"(?!payment)(wc-|{_SUBJECT}s?[-_./: ])?({_WORD})"
    r"(?!.*(request|pending|fail|reject|denied))"
    r"([ _](by|por|par|pel[oa]|durch|vom|door)[ _].*| ?[-:(].*)?"
)
_NO_REASON = (
    r"\W*|0(\.0+)?|no|n|none|nil|null|nan|n[/.]?a\.?|#n/a|\\n|false|not applicable|keine?r?|ninguno"
    rf"|nenhum|aucun|nessuno|geen|(not?|non)[-_ ]({_WORD})|({_WORD})[-_ ](requested|pending)"
)
_REFUND = re.compile(
    "(sales? )?(refund|return)(ed)?|credit (note|memo)|devoluci[oó]n|devolução|reembolso|retoure?"
    "|remboursement|avoir|reso|rimborso|rückgabe|(rück)?erstattung|gutschrift"
)
# Access and Visual Basic write true as -1.
_YES = r"-?1(\.0+)?|true|t|yes|y|x|s[ií]?|sim|oui|ja?|wahr|waar|vrai|vero|verdadei?ro"
# A column such as "Cancelled at" has a date or an epoch time. Databases write zeros for none.
_WHEN = r"(?!0000|0001|1970-01-01)(\d{1,4}[-/.]\w{1,3}[-/.]\d{1,4}.*|\d{9,}(\.\d*)?)"

# A bare "Void" may start a product's name, so it needs brackets, stars, a colon or a dash.
_MARK_IN_NAME = re.compile(
    rf"[(\[]\s*({_WORD})\s*[)\]]|(?<!\*)\*+\s*({_WORD})\s*\*+|^\s*({_WORD})\s*(:|[-–]\s|$)"
    rf"|\s[-–]\s*({_WORD})\s*$|^\s*voided\s|\svoided\s*$|(?-i:^\s*VOID\s(?=.*[a-z]))",
    re.IGNORECASE,
)
_STEMS = re.compile("void|cancel|an+ul|storn")


def is_void_column(name: str) -> bool:
    """Return whether a column may mark voided lines, as `Void?` and `Status` do."""
    return name_matches(name, f"{_FLAG_COLUMN}|{_REASON_COLUMN}|{_STATUS_COLUMN}|{_TYPE_COLUMN}")


def says_voided(name: str, cell: str) -> bool:
    """Return whether a cell of such a column marks its line."""
    if name_matches(name, _REASON_COLUMN):
        return not re.fullmatch(_NO_REASON, fold(cell))
    pattern = f"{_STATUS}|{_YES}|{_WHEN}" if name_matches(name, _FLAG_COLUMN) else _STATUS
    return bool(re.fullmatch(pattern, fold(cell)))


def is_of_a_payment(path: str, item: str | None) -> bool:
    """Return whether a field is within one of a sale's payments, which may fail and be retried."""
    parents = {*path.split(".")[:-1]} - {*(item or "").split(".")[:-1]}
    return any(name_matches(parent, "payments?") for parent in parents)


def is_refund_column(name: str) -> bool:
    """Return whether a column may tell refunds from sales. A ticket's type may be a return trip."""
    return name_matches(name, _TYPE_COLUMN) and not name_matches(name, "tickettype")


def says_refund(cell: str) -> bool:
    return bool(_REFUND.fullmatch(fold(cell)))


def without_void_mark(label: str) -> str | None:
    """Return the item that a name such as `Pie (Voided)` voids, or None if it has no such mark."""
    if not _STEMS.search(label.lower()):  # ten times as quick as the whole pattern
        return None
    rest, n_marks = _MARK_IN_NAME.subn("", label)
    return rest if n_marks else None


def cancel_marked(ops: NDArray[Any], is_marked: Bools, has_id: Bools) -> None:
    """Make each whole receipt that is marked as void a `cancel`, in case it was sent before."""
    ops[is_marked & has_id & (ops != APPEND) & (ops != VOID)] = CANCEL

"""Parsing quantities and money as people write them."""

from __future__ import annotations

import re
import unicodedata
from decimal import Decimal
from functools import lru_cache

from ruletide.ingest.mapping import DecimalMark

_PLAIN_INTEGER = re.compile("-?[0-9]{1,18}")
_SYMBOL = "[$¢£¥₠-₿฿]"
_CURRENCY_BEFORE = rf"[A-Z]{{0,3}}{_SYMBOL}|[A-Z]{{3}}|(?:[Kk]r|R[spM]?|S/)\.?"
# CR and DR give a sign that depends on whose books they are, and k and m may be multipliers.
_UNIT_AFTER = rf"[A-Z]{{0,3}}{_SYMBOL}|(?!(?i:[cd]r)\b)[^\W\d_]{{2,5}}\.?|[glLx×円元원]"
_WRITTEN = re.compile(
    rf"(?P<before>[-+(]?) ?(?:{_CURRENCY_BEFORE})? ?(?P<sign>[-+(]?) ?"
    r"(?P<digits>[.,]?\d[\d.,' ]*?)(?P<power>[eE][-+]?\d\d?)?"
    rf"(?P<inner>[-)]?) ?(?:{_UNIT_AFTER})? ?(?P<after>[-)]?)"
)
# The dash in `12,-` and `CHF 12.-` stands for no cents.
_NO_CENTS = re.compile(r"(?<=\d)[.,][-–—]{1,2}")
_FRACTION = re.compile(r"(?<![\d/.,])(?:(\d{1,9}) +)?([1-9]\d?)[/\u2044]([1-9]\d{0,2})(?![\d/.,])")
_FRACTION_SIGN = re.compile("[¼-¾⅐-⅞]")
#: The signs that may stand around a number, and whether they make it negative.
_SIGNS = {"": False, "+": False, "-": True, "()": True}
#: Thousands are in groups of three, or in India of two and then three.
_DIGITS = {
    mark: re.compile(
        rf"([1-9]\d{{0,2}}([{other}' ]\d{{2,3}})*[{other}' ]\d{{3}}|\d*)([{mark}]\d*)?"
    )
    for mark, other in (".,", ",.")
}


def is_blank_number(text: str) -> bool:
    """Return whether a cell has no number: it is blank, or has only the dash of an account book."""
    return text.strip() in ("", "-")


@lru_cache(maxsize=1 << 15)
def parse_number(text: str, mark: DecimalMark) -> Decimal | None:
    """Parse a number such as `1,200.5`, `(2)`, `2-`, `0,90 €`, `1 1/2` or `2 kg`, or give None."""
    if _PLAIN_INTEGER.fullmatch(text):
        return Decimal(text)
    plain = " ".join(text.replace("−", "-").replace("\u2019", "'").split())
    if len(plain) > 60:
        return None
    plain = _as_decimal(_NO_CENTS.sub(f"{mark}0", plain), mark)
    if not (written := _WRITTEN.fullmatch(plain)):
        return None
    signs = "".join(written.group("before", "sign", "inner", "after"))
    digits = _DIGITS[mark].fullmatch(written["digits"].strip())
    if not digits or signs not in _SIGNS:
        return None
    whole, fraction = re.sub(r"\D", "", digits[1]), (digits[3] or "")[1:]
    return Decimal(f"{'-' * _SIGNS[signs]}0{whole}.{fraction}{written['power'] or ''}")


def _as_decimal(text: str, mark: DecimalMark) -> str:
    """Return a text with any proper fraction in it, such as `1 1/2` or `½`, as a decimal."""
    text = _FRACTION_SIGN.sub(lambda sign: " " + unicodedata.normalize("NFKC", sign[0]), text)
    found = _FRACTION.search(text)
    if not found or int(found[2]) >= int(found[3]):
        return text
    number = Decimal(found[1] or 0) + Decimal(found[2]) / Decimal(found[3])
    return text.replace(found[0], f"{number:f}".replace(".", mark)).strip()

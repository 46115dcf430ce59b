"""Comparing names, and the names that tills and shops give their columns."""

from __future__ import annotations

import re

from ruletide.model.spelling import fold as fold

_ID = "(id|no|nr|num|number|ref|reference|code)"

# For each role, the usual names and then those that count only when none of the usual is there.
_VOCABULARY = {
    "basket": (
        f"(transaction|trans|txn|order|invoice|receipt|basket|ticket|bill|cart|sale|check){_ID}?|tid",
        "id",
    ),
    "item": (
        "(line)?(item|product|article)s?(name|title|description)?|description",
        f"(item|product|article|stock){_ID}|sku|barcode|upc|ean|plu",
    ),
    "quantity": (
        "(lineitem|item|product|order|net)?(quantity|qty)(sold|ordered|purchased)?|units(sold)?",
        "quantityrefund",  # WooCommerce's "Quantity (- Refund)"
    ),
    "time": ("(transaction|order|invoice|sale)?(date|time|datetime|timestamp)|createdat",),
}


def candidates(role: str, names: list[str]) -> list[str]:
    """The column names that suggest `role`."""
    if role == "basket" and {"name", "lineitem name"} <= set(map(fold, names)):
        # Shopify calls its order number "Name".
        return [name for name in names if fold(name) == "name"]
    for pattern in _VOCABULARY[role]:
        if found := [name for name in names if re.fullmatch(pattern, _letters(name))]:
            return found
    return []


def is_code(name: str) -> bool:
    """Whether the name says that its column holds products' codes."""
    return bool(re.fullmatch(_VOCABULARY["item"][1], _letters(name)))


def roles_suggested(names: list[str]) -> set[str]:
    return {role for role in _VOCABULARY if candidates(role, names)}


def shops(names: list[str]) -> list[str]:
    """The columns that name a shop or a till, each of which may number its own receipts."""
    pattern = f"(shop|store|branch|outlet|location|till|register|terminal)(name|{_ID})?"
    return [name for name in names if re.fullmatch(pattern, _letters(name))]


def is_order_field(name: str, item: str) -> bool:
    """Whether this column is about the whole order: Shopify marks those that are not."""
    return fold(item).startswith("lineitem ") and not fold(name).startswith("lineitem ")


def numbered(names: list[str]) -> list[str]:
    """The names of a run of item columns: `Item 1, Item 2, ...`, or pandas' `0, 1, ...`."""
    found = [name for name in names if re.fullmatch(r"(item|product)\d+", _letters(name))]
    named = list(filter(None, names))
    if named == [str(i) for i in range(len(named))]:
        found = named
    return found if len(found) > 1 else []


def _letters(name: str) -> str:
    """`Order #` as `orderno`, and the field path `lines.sku` as `sku`."""
    return re.sub(r"^(\w+\.)+(?=\w)|[\W_]", "", re.sub("#$", "no", fold(name)))

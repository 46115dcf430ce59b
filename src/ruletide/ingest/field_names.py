"""The usual names of the columns of an export, and of the fields of a message."""

from __future__ import annotations

import re

from ruletide.model.name_matching import fold

_ID = "(id|no|nr|num|number|ref|reference|code)"
PRODUCT_CODE = f"(item|product|article|stock){_ID}|sku|barcode|upc|ean|plu"
# Each shop or till may number its own receipts.
SHOP = f"(shop|store|branch|outlet|location|till|register|terminal)(name|{_ID})?"
# For each role, the usual names, and then the names that count only if no usual one is there.
_NAMES_BY_ROLE = {
    "basket": (
        f"(transaction|trans|txn|order|invoice|receipt|basket|ticket|bill|cart|sale|check){_ID}?|tid",
        "id",
    ),
    "item": ("(line)?(item|product|article)s?(name|title|description)?|description", PRODUCT_CODE),
    "quantity": (
        "(lineitem|item|product|order|net)?(quantity|qty)(sold|ordered|purchased)?|units(sold)?",
        "quantityrefund",  # WooCommerce's "Quantity (- Refund)"
    ),
    "time": ("(transaction|order|invoice|sale)?(date|time|datetime|timestamp)|createdat",),
}


def names_for_role(role: str, names: list[str]) -> list[str]:
    """Return the column names that suggest `role`: basket, item, quantity or time."""
    if role == "basket" and {"name", "lineitem name"} <= set(map(fold, names)):
        # Shopify calls its order number "Name".
        return [name for name in names if fold(name) == "name"]
    for pattern in _NAMES_BY_ROLE[role]:
        if found := [name for name in names if name_matches(name, pattern)]:
            return found
    return []


def count_suggested_roles(names: list[str]) -> int:
    """Return how many roles some of these column names suggest."""
    return sum(bool(names_for_role(role, names)) for role in _NAMES_BY_ROLE)


def numbered_item_names(names: list[str]) -> list[str]:
    """Return the names of a run of item columns: `Item 1, Item 2, ...`, or pandas' `0, 1, ...`."""
    found = [name for name in names if name_matches(name, r"(item|product)\d+")]
    named = list(filter(None, names))
    if named == [str(i) for i in range(len(named))]:
        found = named
    return found if len(found) > 1 else []


def name_matches(name: str, pattern: str) -> bool:
    """Match a name by its letters: `Order #` as `orderno`, and the path `lines.sku` as `sku`."""
    letters = re.sub(r"^(\w+\.)+(?=\w)|[\W_]", "", re.sub("#$", "no", fold(name)))
    return bool(re.fullmatch(pattern, letters))

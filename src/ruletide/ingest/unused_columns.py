"""Finding the columns of money and customers that a table evidently has, but no option names."""

from __future__ import annotations

from collections.abc import Collection

from ruletide.ingest.cell_kinds import NUMBER, share_matching
from ruletide.ingest.database import RawTable
from ruletide.ingest.field_names import CUSTOMER, name_matches

# A bare `Total` or `Amount` is left out, since it may be the whole order's, or a quantity.
_MONEY_NAMES = {
    "amount": "(line|lineitem|item)(total|amount)|(net|gross)?sales(value|amount)?",
    "price": "(line|lineitem|item|product|unit|sale|selling)?price(each|perunit)?"
    "|(precio|preco|prezzo)(unitario)?|prix(unitaire)?|(einzel)?preis|(stuk)?prijs",
}
_MONEY_CELL = rf"[$€£¥]? ?{NUMBER} ?[$€£¥]?"
#: With fewer distinct cells in the sample, a column is a kind of customer, such as `Member`.
_MIN_CUSTOMERS = 5


def unused_value_columns(raw: RawTable, used: Collection[str]) -> dict[str, str]:
    """Return a column's name for `amount` or `price`, and for `customer`, unless it is `used`."""
    columns, found = [column for column in raw.columns if not column.is_list], {}
    for option, pattern in _MONEY_NAMES.items() if _MONEY_NAMES.keys().isdisjoint(used) else ():
        named = [column for column in columns if name_matches(column.name, pattern)]
        if named and share_matching(named[0].sample, _MONEY_CELL) == 1:
            found[option] = named[0].name
            break
    for column in columns if "customer" not in used else ():
        if name_matches(column.name, CUSTOMER) and len(set(column.sample)) >= _MIN_CUSTOMERS:
            found.setdefault("customer", column.name)
    return found

"""`Fields`, the mapping that says where sales keep their parts, in a table or in messages."""

from __future__ import annotations

import re
from typing import Annotated, Literal, NamedTuple, TypeAlias

import msgspec
from msgspec.structs import force_setattr

from ruletide.model.errors import OptionError
from ruletide.model.event_table import DEFAULT_BASKET_SPAN
from ruletide.model.name_matching import fold
from ruletide.model.option_text import Option, OptionText, about
from ruletide.model.times import FOREVER, span_of

DateOrder: TypeAlias = Literal["dmy", "mdy", "ymd"]
DecimalMark: TypeAlias = Literal[".", ","]
_Names: TypeAlias = tuple[str, ...]


class SkipRule(NamedTuple):
    """One `skip` rule: `column~text` (contains) or `column=text` (is)."""

    column: str
    operator: str
    text: str

    @classmethod
    def parse(cls, rule: str) -> SkipRule:
        match = re.fullmatch(r"([^~]+)(~)(.+)", rule) or re.fullmatch(r"([^=~]+)(=)(.*)", rule)
        if not match:
            problem = "{skip} takes COL~text (contains) or COL=text (is), not {!r}"
            raise OptionError(OptionText(problem, rule))
        return cls(*match.groups())

    @property
    def reason(self) -> str:
        return f"matching {''.join(self)}"

    def matches(self, cell: str) -> bool:
        text = fold(self.text)
        return text in fold(cell) if self.operator == "~" else text == fold(cell)


class Fields(msgspec.Struct, frozen=True, kw_only=True):
    """Where a source's messages keep each part of a sale, and how to clean it, for a `Runner`.

    These are also the options of `read`, and mean the same there. A field is named by a dotted
    path, and a path such as `lines.sku` goes through lists. One path may stand for a tuple, and an
    empty one turns a default or a guess off. Raises `OptionError` if two options can't go together.

    >>> import ruletide
    >>> receipts = [{"no": 7, "lines": [{"code": "tea"}, {"code": "jam"}]}]
    >>> runner = ruletide.Runner(receipts, fields=ruletide.Fields(basket="no", item="lines.code"))
    >>> runner.run()
    >>> runner.miner.count(["tea", "jam"])
    1
    """

    basket: Annotated[_Names, about("The column, or columns, of a basket's id.")] = ()
    item: Annotated[str | None, about("The column of items; a nested field is lines.sku.")] = None
    tag: Annotated[
        _Names,
        about("A column whose value joins the basket as COL=value; or weekday, hour or month."),
    ] = ()
    time: Annotated[
        _Names, about("The column of times, or a date column and a time column.", max_length=2)
    ] = ()
    quantity: Annotated[
        str | None, about("The column of quantities, netted so a return is no sale; '' for none.")
    ] = None
    amount: Annotated[str | None, about("The column of the money on each line.")] = None
    price: Annotated[str | None, about("The column of unit prices, in place of an amount.")] = None
    customer: Annotated[str | None, about("The column of customers' ids.")] = None
    op: Annotated[
        str | None, about("The field that says sale, append, replace or void. Default in JSON: op.")
    ] = None
    skip: Annotated[
        _Names, about("Leave out lines that match COL~text (contains) or COL=text (is).")
    ] = ()
    keep_voided: Annotated[
        bool, about("Count the lines that the till marks as voided or cancelled.")
    ] = False
    basket_span: Annotated[
        str | None,
        about("How long a basket's id lasts before it is another's, or 'all'. Default: 6h."),
    ] = None
    exact_labels: Annotated[
        bool, about("Keep apart items that differ in case, spacing or Unicode form.")
    ] = False
    item_separator: Annotated[str | None, about("The text between items that share a cell.")] = None
    date_order: Annotated[
        DateOrder | None, about("The order of day, month and year in 03/04/2026.")
    ] = None
    decimal: Annotated[DecimalMark | None, about("The decimal mark in quantities and money.")] = (
        None
    )

    def __post_init__(self) -> None:
        for name in "basket", "tag", "time", "skip":
            given = getattr(self, name)
            force_setattr(self, name, (given,) if isinstance(given, str) else tuple(given))
        if self.amount and self.price:
            raise OptionError(OptionText("give {amount} or {price}, not both"))
        for name in "quantity", "amount", "price":
            if getattr(self, name) and self.item_separator:
                problem = "items that share a text, as with {item_separator}, can't have a {}"
                raise OptionError(OptionText(problem, Option(name)))
        if self.customer and fold(self.customer) in map(fold, (*self.tag, self.item or "")):
            problem = "a customer's id is never shown, so {customer} can't be a {tag} or the {item}"
            raise OptionError(OptionText(problem))
        if self.span <= 0:
            raise OptionError(OptionText("{basket_span} must be longer than nothing"))
        for rule in self.skip:
            SkipRule.parse(rule)

    @property
    def span(self) -> int:
        """Internal: `basket_span` in microseconds."""
        if self.basket_span in (None, "all"):
            return FOREVER if self.basket_span else DEFAULT_BASKET_SPAN
        return span_of(str(self.basket_span), Option("basket_span")).micros

    @property
    def columns(self) -> list[str]:
        """Internal: the names of the columns that the user gave a role."""
        single = self.item, self.quantity, self.amount, self.price, self.customer, self.op
        return [name for name in (*self.basket, *self.tag, *self.time, *single) if name]


def relative_name(name: str, item: str | None) -> str:
    """Return a field's name as seen from the item's, with spaces for its remaining dots.

    Beside `lines.sku`, `lines.status` is a status, and `customer.status` is a customer status.
    """
    parts, parents = name.split("."), (item or "").split(".")[:-1]
    while parents and len(parts) > 1 and parts[0] == parents[0]:
        del parts[0], parents[0]
    return " ".join(parts)

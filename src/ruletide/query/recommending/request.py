"""Checks what a call of `recommend` asks for."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias, TypedDict

from ruletide.model.amounts import NO_CUSTOMER, customer_key
from ruletide.model.errors import InputError, OptionError, Rejected
from ruletide.model.event import Item
from ruletide.model.name_matching import unknown_name_message
from ruletide.model.option_text import OptionText
from ruletide.results.recommend import checked_items, checked_k

Customer: TypeAlias = str | int | None


class RecommendKeywords(TypedDict, total=False):
    """The options of `Miner.recommend` and `Miner.recommend_many`."""

    #: Offer only these items, and those in these groups of the taxonomy.
    only: Item | Iterable[Item] | None
    #: Never offer these items, or those in these groups.
    exclude: Item | Iterable[Item] | None
    #: Rank by the chance of a sale, which is the default, or by that times the item's mean amount.
    sort_by: Literal["chance", "amount"] | None
    #: Under `by`, the value of that tag whose baskets are used.
    group: str | None
    #: First fit the model to the window as it is now, if that has changed.
    refit: bool


class UnknownGroup(OptionError):
    """The window has no baskets of the group that a call names."""


class Cart(NamedTuple):
    items: list[Item]
    customer: int  #: as `customer_key` gives it


class RecommendRequest(NamedTuple):
    carts: list[Cart]
    k: int | None
    only: Sequence[Item] | None = None
    exclude: Sequence[Item] = ()
    by_amount: bool = False
    group: str | None = None
    refit: bool = False

    @staticmethod
    def of(
        carts: Iterable[Iterable[Item]],
        k: int | None,
        customers: Iterable[Customer] | None,
        options: RecommendKeywords,
    ) -> RecommendRequest:
        """Raises `InputError` for a bad cart or customer, and `OptionError` for a bad option."""
        for name in options.keys() - (known := RecommendKeywords.__optional_keys__):
            raise OptionError(unknown_name_message("option", name, known))
        if (sort_by := options.get("sort_by")) not in (None, "chance", "amount"):
            raise OptionError(OptionText("{sort_by} is 'chance' or 'amount', not {!r}", sort_by))
        items = list(map(checked_items, _listed(carts, "carts")))
        keys = [NO_CUSTOMER] * len(items) if customers is None else _customer_keys(customers)
        if len(keys) != len(items):
            raise InputError(f"{len(items)} carts need as many customers, not {len(keys)}")
        only, exclude = (_names(name, options.get(name)) for name in ("only", "exclude"))
        group = options.get("group")
        return RecommendRequest(
            list(map(Cart, items, keys)),
            checked_k(k),
            only,
            exclude or [],
            sort_by == "amount",
            None if group is None else str(group),
            bool(options.get("refit")),
        )


def _listed(given: object, name: str) -> Iterable[Any]:
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        raise InputError(f"{name} must be a list, not {type(given).__name__}")
    return given


def _customer_keys(customers: Iterable[Customer]) -> list[int]:
    try:
        return list(map(customer_key, _listed(customers, "customers")))
    except Rejected as error:
        raise InputError(error.detail) from None


def _names(option: str, given: Any) -> list[Item] | None:
    if given is None:
        return None
    try:
        return checked_items(
            [given] if isinstance(given, str) or not isinstance(given, Iterable) else given, option
        )
    except InputError as error:
        raise OptionError(str(error)) from None

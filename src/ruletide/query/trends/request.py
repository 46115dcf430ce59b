"""What a trend is asked for, checked before any basket is read."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias, TypedDict

from ruletide.model.basket_packing import pack, unpack
from ruletide.model.errors import OptionError, Rejected
from ruletide.model.event import Item
from ruletide.model.finding import Finding
from ruletide.model.name_matching import unknown_name_message
from ruletide.model.option_text import Option, OptionText
from ruletide.model.query import Query
from ruletide.model.rule import Change, Itemset, Rule
from ruletide.model.story import Story
from ruletide.query.plan import QueryPlan
from ruletide.windows.steps import Step
from ruletide.windows.window import Size, checked_size

Named: TypeAlias = Item | Iterable[Item]
#: Items, or a result that has them. A rule, a finding or a change stands for its two sides.
Subject: TypeAlias = Named | Rule | Finding | Change | Itemset | Story


class TrendKeywords(TypedDict, total=False):
    """The query options that a trend heeds. On a miner they override its own."""

    #: Count only the baskets with these items or groups.
    given: Named | None
    #: Products or groups that do not count for the groups above them.
    exclude: Named | None
    #: A table of products, then ever wider groups, which may then be named as items.
    taxonomy: Any
    #: Let the text 39 name the int 39.
    loose_items: bool | None


class TrendRequest(NamedTuple):
    """A query whose `antecedent` is the itemset, or the rule's left side, and a step."""

    query: Query
    step: Step | None

    @staticmethod
    def of(
        plan: QueryPlan,
        items: Subject,
        step: Size | None,
        consequent: Named | None,
        options: Mapping[str, Any],
    ) -> TrendRequest:
        """Check a caller's arguments. Raises `OptionError` for a bad one."""
        for name in options.keys() - TrendKeywords.__annotations__:
            raise OptionError(unknown_name_message("option", name, TrendKeywords.__annotations__))
        if isinstance(items, Rule | Finding | Change):
            consequent, items = consequent or items.consequent, items.antecedent
        elif isinstance(items, Itemset | Story):
            items = items.items
        if not (antecedent := _items(items, "items")):
            raise OptionError("name at least one item")
        right = () if consequent is None else _items(consequent, Option("consequent"))
        sides = {"antecedent": antecedent, "consequent": right or None, "containing": None}
        levels = {"level": None, "across": None}  # they may not fit another taxonomy
        query = plan.override({**options, **sides, **levels}).query
        return TrendRequest(query, None if step is None else checked_size(step, Option("step")))


def _items(named: Named, subject: str | Option) -> list[Item]:
    is_several = isinstance(named, Iterable) and not isinstance(named, str | bytes)
    try:
        return unpack(pack(list(named) if is_several else [named]))  # type: ignore[arg-type]
    except Rejected as error:
        raise OptionError(OptionText("{}: {}", subject, error.detail)) from None

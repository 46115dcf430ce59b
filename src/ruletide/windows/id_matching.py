"""Which basket an event's id means, given that tills use the same ids again."""

from __future__ import annotations

from collections.abc import Callable

from ruletide.model.errors import Rejected
from ruletide.model.event import BasketId, Op
from ruletide.model.event_table import BasketRules
from ruletide.model.option_text import OptionText
from ruletide.model.times import NEVER
from ruletide.windows.basket_lines import Content, lines_of
from ruletide.windows.id_index import FormerId, Name
from ruletide.windows.staging import Staging

#: The ops that never start a basket.
EDITS = frozenset(("replace", "void", "cancel"))


class IdMatcher:
    """Finds the basket of an event, and passes an id on when a new basket takes it.

    `is_out_of_reach` says whether a basket's key and an event's are too far apart for one window.
    """

    def __init__(self, staging: Staging, is_out_of_reach: Callable[[int, int], bool]) -> None:
        self._staging, self._is_out_of_reach = staging, is_out_of_reach
        self.n_reused_ids = 0

    def find(
        self,
        content: Content,
        id: BasketId,
        time: int,
        op: Op,
        key: int,
        low: int,
        rules: BasketRules,
    ) -> Name | None:
        """Return the name of an event's basket, among those with keys from `low` on, or None.

        Raises `Rejected` if the event may mean several.
        """
        name = self._find(content, id, time, op, key, low, rules)
        if name is not None or op == "sale" or not rules.other_ids:
            return name
        others = (
            self._find(content, each, time, op, key, low, rules) for each in rules.other_ids(id, op)
        )
        found = [name for name in others if name is not None]
        if len(found) > 1 and op != "line":
            raise Rejected(
                "conflict", f"several shops have a basket {id!r}: this {op} must name its shop"
            )
        staging = self._staging
        return max(
            reversed(found),
            key=lambda name: staging.key_at(staging.index.handles[name]),
            default=None,
        )

    def pass_on(self, id: BasketId, time: int, key: int, low: int, span: int) -> None:
        """Before a new basket takes an id, let the basket that holds it be found by its time."""
        staging = self._staging
        handle = staging.find(id, low)
        if handle is not None and are_apart(held := staging.time_at(handle), time, span):
            self.n_reused_ids += not self._is_out_of_reach(staging.key_at(handle), key)
            staging.rename(id, FormerId(id, held))

    def _find(
        self,
        content: Content,
        id: BasketId,
        time: int,
        op: Op,
        key: int,
        low: int,
        rules: BasketRules,
    ) -> Name | None:
        staging = self._staging
        name: Name = id
        handle = staging.find(id, low)
        if handle is None or are_apart(staging.time_at(handle), time, rules.span):
            former = None if time == NEVER else staging.index.nearest_former(id, time)
            is_near = former and not are_apart(former.time, time, rules.span)
            if former and is_near and (found := staging.find(former, low)) is not None:
                name, handle = former, found
            elif handle is None or not self._joins_from_afar(content, op, handle, rules):
                return None
        if op not in EDITS and self._is_out_of_reach(staging.key_at(handle), key):
            return None
        return name

    def _joins_from_afar(self, content: Content, op: Op, handle: int, rules: BasketRules) -> bool:
        if op != "line" or not rules.splits_lines:
            return op not in ("sale", "cancel")
        # Once ids are known to come again, it is more likely the first line of another receipt.
        is_refund = not (self.n_reused_ids or lines_of(content).is_counted)
        return is_refund and lines_of(content).only_returns(self._staging.lines_at(handle, rules))


def are_apart(first: int, second: int, span: int) -> bool:
    """Return whether two times are both known, and are `span` or more apart."""
    return abs(first - second) >= span and first != NEVER and second != NEVER


def conflict(id: BasketId | None, difference: str) -> Rejected:
    """Return the rejection of a sale that is neither a held basket's repeat nor clearly another."""
    text = (
        "the window has a basket {!r} already, with {}. If they are two baskets, tell them apart "
        "with one more field in {basket}, such as the shop or the day, or with a shorter "
        "{basket_span}"
    )
    return Rejected("conflict", OptionText(text, id, difference))

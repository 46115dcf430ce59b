"""Which basket an event's id means, given that tills use the same ids again."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from ruletide.model.errors import Rejected
from ruletide.model.event import BasketId, Op
from ruletide.model.event_table import BasketRules
from ruletide.model.option_text import OptionText
from ruletide.model.times import FOREVER, NEVER, are_apart
from ruletide.windows.basket_lines import Content, lines_of
from ruletide.windows.id_index import FormerId, Name
from ruletide.windows.staging import Staging

#: The ops that never start a basket.
EDITS = frozenset(("replace", "void", "cancel"))
#: An event's content, time, op and key, and the rules that it came with.
_Event: TypeAlias = tuple[Content, int, Op, int, BasketRules]


class IdMatcher:
    """Finds the basket of an event, and passes an id on when a new basket takes it.

    `is_out_of_reach` says whether a basket's key and an event's are too far apart for one window.
    Baskets with a key below `low` have left the window.
    """

    def __init__(self, staging: Staging, is_out_of_reach: Callable[[int, int], bool]) -> None:
        self._staging, self._is_out_of_reach = staging, is_out_of_reach
        self.n_reused_ids = 0

    def find(self, id: BasketId, event: _Event, low: int) -> tuple[Name, int] | None:
        """Return the name and handle of an event's basket. Raises `Rejected` if several may be."""
        found = self._find(id, event, low)
        _, _, op, _, rules = event
        if found or op == "sale" or not rules.other_ids:
            return found
        others = [
            each for other in rules.other_ids(id, op) if (each := self._find(other, event, low))
        ]
        if len(others) > 1 and op != "line":
            problem = f"several shops have a basket {id!r}, so this {op} must name its shop"
            raise Rejected("conflict", problem)
        return max(others, key=lambda each: self._staging.key_at(each[1]), default=None)

    def pass_on(self, id: BasketId, time: int, key: int, low: int, span: int) -> None:
        """Before a new basket takes an id, let the basket that holds it be found by its time."""
        staging = self._staging
        handle = staging.find(id, low)
        if handle is not None and are_apart(held := staging.time_at(handle), time, span):
            self.n_reused_ids += not self._is_out_of_reach(staging.key_at(handle), key)
            staging.rename(id, FormerId(id, held))

    def _find(self, id: BasketId, event: _Event, low: int) -> tuple[Name, int] | None:
        _, time, op, key, rules = event
        staging = self._staging
        name: Name = id
        handle = staging.find(id, low)
        if handle is None or are_apart(staging.time_at(handle), time, rules.span):
            for former in () if time == NEVER else staging.index.formers_near(id, time, rules.span):
                if (found := staging.find(former, low)) is not None:
                    name, handle = former, found
                    break
            else:
                if handle is None or not self._joins_from_afar(id, event, handle):
                    return None
        if op not in EDITS and self._is_out_of_reach(staging.key_at(handle), key):
            return None
        return name, handle

    def _joins_from_afar(self, id: BasketId, event: _Event, handle: int) -> bool:
        content, _, op, _, rules = event
        if not starts_another(op, rules) or rules.span_for(id) == FOREVER:
            return True
        # Once ids are known to come again, a return or a cancel is more likely another receipt's.
        if op == "sale" or self.n_reused_ids:
            return False
        return op == "cancel" or lines_of(content).only_returns(
            self._staging.lines_at(handle, rules)
        )


def starts_another(op: Op, rules: BasketRules) -> bool:
    """Return whether an event that is dated far from its id's basket may be another basket's."""
    return op in ("sale", "cancel") or (op == "line" and rules.splits_lines)


def conflict(id: BasketId | None, difference: str) -> Rejected:
    """Return the rejection of a sale that is neither a held basket's repeat nor clearly another."""
    text = (
        "the window has a basket {!r} already, with {}. If they are two baskets, tell them apart "
        "with one more field in {basket}, such as the shop or the day, or with a shorter "
        "{basket_span}"
    )
    return Rejected("conflict", OptionText(text, id, difference))

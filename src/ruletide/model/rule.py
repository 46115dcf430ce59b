"""The rows of a snapshot."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal

import msgspec

from ruletide.model.event import Item

#: Every rule has these, whatever else is asked for.
CORE_METRICS = ("support", "confidence", "lift")

ChangeKind = Literal["appeared", "vanished", "strengthened", "weakened"]


class Itemset(msgspec.Struct, frozen=True, gc=False):
    """Items that `count` baskets hold together."""

    items: tuple[Item, ...]
    count: int
    support: float


class Rule(msgspec.Struct, frozen=True, gc=False):
    """Baskets with the antecedent tend to hold the consequent. `count` of them hold both."""

    antecedent: tuple[Item, ...]
    consequent: tuple[Item, ...]
    count: int
    support: float
    confidence: float
    lift: float
    metrics: Mapping[str, float]

    def __hash__(self) -> int:
        return hash((self.antecedent, self.consequent, self.count))

    def __str__(self) -> str:
        numbers = {name: getattr(self, name) for name in CORE_METRICS} | dict(self.metrics)
        shown = ", ".join(f"{name} {value:.4g}" for name, value in numbers.items())
        return f"{_arrow(self.antecedent, self.consequent)} (count {self.count}, {shown})"


class Recommendation(msgspec.Struct, frozen=True, gc=False):
    """An item to offer, and the best rule that leads to it from the cart."""

    item: Item
    rule: Rule


class RuleStats(msgspec.Struct, frozen=True, gc=False):
    """How a rule stood in one window. What can't be known is None."""

    count: int | None
    antecedent_count: int | None
    support: float | None
    confidence: float | None


class Change(msgspec.Struct, frozen=True, gc=False):
    """How a rule differs between two windows.

    `effect` is the size of the change in `measure`, as Cohen's h; positive is a rise. `p_value`
    is its test, and `q_value` the same adjusted for the false discovery rate.
    """

    antecedent: tuple[Item, ...]
    consequent: tuple[Item, ...]
    kind: ChangeKind
    before: RuleStats
    after: RuleStats
    measure: Literal["confidence", "support"] | None
    effect: float | None
    p_value: float | None
    q_value: float | None

    def __str__(self) -> str:
        return f"{_arrow(self.antecedent, self.consequent)} {self.kind}"


def _arrow(antecedent: tuple[Item, ...], consequent: tuple[Item, ...]) -> str:
    return " → ".join(", ".join(map(str, side)) for side in (antecedent, consequent))

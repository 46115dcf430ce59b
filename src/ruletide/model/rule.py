"""The values that a snapshot holds or returns: itemsets, rules, recommendations and changes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal

import msgspec

from ruletide.model.event import Item

#: Every rule has these, whatever else is asked for.
CORE_METRICS = ("support", "confidence", "lift")

ChangeKind = Literal["appeared", "vanished", "strengthened", "weakened"]


class Itemset(msgspec.Struct, frozen=True, gc=False):
    """Items that `count` baskets hold together. `support` is their share of all baskets.

    >>> import ruletide
    >>> ruletide.mine([["tea"], ["tea"], [], []], min_count=2).itemsets[0]
    Itemset(items=('tea',), count=2, support=0.5)
    """

    items: tuple[Item, ...]
    count: int
    support: float


class Rule(msgspec.Struct, frozen=True, gc=False):
    """An association rule: baskets that hold the antecedent tend to hold the consequent.

    `count` baskets hold both sides, and `support` is their share of all baskets. `confidence` is
    their share of those with the antecedent, and `lift` is `count` over what chance would give.
    `metrics` has the query's other columns.

    >>> import ruletide
    >>> print(ruletide.mine([["tea", "jam"], ["tea"]], min_count=1).rules[0])
    jam → tea (count 1, support 0.5, confidence 1, lift 1)
    """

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
        return f"{_format_sides(self.antecedent, self.consequent)} (count {self.count}, {shown})"


class Recommendation(msgspec.Struct, frozen=True, gc=False):
    """An item to offer, and the best rule that leads to it from the cart.

    >>> import ruletide
    >>> [offer] = ruletide.mine([["tea", "jam"]] * 5 + [["bun"]]).recommend(["tea"])
    >>> offer.item, offer.rule.count
    ('jam', 5)
    """

    item: Item
    rule: Rule


class RuleStats(msgspec.Struct, frozen=True, gc=False):
    """A rule's counts and shares in one window. A value that can't be known is None.

    >>> import ruletide
    >>> older = ruletide.mine([["tea"]] * 50 + [["bun"]] * 50)
    >>> newer = ruletide.mine([["tea", "jam"]] * 50 + [["bun"]] * 50)
    >>> newer.diff(older)[0].after
    RuleStats(count=50, antecedent_count=50, support=0.5, confidence=1.0)
    """

    count: int | None
    antecedent_count: int | None
    support: float | None
    confidence: float | None


class Change(msgspec.Struct, frozen=True, gc=False):
    """How a rule differs between two windows.

    `effect` is the size of the change in `measure`, as Cohen's h; positive is a rise. `p_value`
    comes from the test of that change, and `q_value` adjusts it for the false discovery rate.

    >>> import ruletide
    >>> older = ruletide.mine([["tea"]] * 50 + [["bun"]] * 50)
    >>> newer = ruletide.mine([["tea", "jam"]] * 50 + [["bun"]] * 50)
    >>> sorted(map(str, newer.diff(older)))
    ['jam → tea appeared', 'tea → jam appeared']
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
        return f"{_format_sides(self.antecedent, self.consequent)} {self.kind}"


def _format_sides(antecedent: tuple[Item, ...], consequent: tuple[Item, ...]) -> str:
    return " → ".join(", ".join(map(str, side)) for side in (antecedent, consequent))

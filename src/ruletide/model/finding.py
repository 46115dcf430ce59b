"""`Finding`: items that are bought together, or instead of each other, beyond chance."""

from __future__ import annotations

import msgspec

from ruletide.model.event import Item


class Finding(msgspec.Struct, frozen=True, gc=False):
    """Two or more `items` that are tied to each other, and the counts of their strongest pair.

    `kind` is `bundle`, `substitutes`, or the name of a plugin's kind. The pair comes first in
    `items`, and is a rule in its more confident direction. `count` baskets hold it, where basket
    sizes alone would give `expected`, and `ratio` is the first over the second. `p_value` allows
    for all the pairs that could have been found. `customers`, `amount` and `extra_amount` are those
    metrics of the rule, or None if the data has no customers or no money.

    >>> import ruletide
    >>> baskets = [["tea", "jam"], ["bun", "egg"], ["egg", "ham"], ["bun", "ham"]] * 50
    >>> print(ruletide.mine(baskets, findings=True).findings[0])
    bundle: jam, tea (count 50, 8.7 times chance)
    """

    kind: str
    items: tuple[Item, ...]
    antecedent: tuple[Item, ...]
    consequent: tuple[Item, ...]
    count: int
    confidence: float
    expected: float
    ratio: float
    p_value: float
    customers: int | None = None
    amount: float | None = None
    extra_amount: float | None = None

    def __str__(self) -> str:
        items = ", ".join(map(str, self.items))
        return f"{self.kind}: {items} (count {self.count}, {self.ratio:.2g} times chance)"

"""The contract of a rule metric."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, overload

from numpy.typing import ArrayLike

from ruletide.model.arrays import Floats
from ruletide.model.errors import OptionError
from ruletide.model.event import Item

Better = Literal["higher", "lower"]
PerItem = Mapping[Item, float]


class RuleCounts(Protocol):
    """All the rules at once. Every number is a read-only float array with one entry for each."""

    n: Floats  #: baskets
    count: Floats  #: baskets with both sides
    antecedent_count: Floats
    consequent_count: Floats
    n11: Floats  #: the 2×2 table: both sides
    n10: Floats  #: the antecedent only
    n01: Floats  #: the consequent only
    n00: Floats  #: neither
    antecedent: Sequence[tuple[Item, ...]]
    consequent: Sequence[tuple[Item, ...]]
    settings: Mapping[str, Any]  #: those given under this metric's name

    def antecedent_sum(self, values: PerItem, missing: float = ...) -> Floats:
        """Sum a value, such as a price, over each rule's left side. `missing` is NaN by default."""

    def consequent_sum(self, values: PerItem, missing: float = ...) -> Floats:
        """The same for the right side."""

    def count_many(self, itemsets: Iterable[Iterable[Item]]) -> Floats:
        """The baskets that hold each of any itemsets, frequent or not."""


Formula = Callable[[RuleCounts], ArrayLike]


@dataclass(frozen=True)
class Metric:
    """A formula over counts, with a name. Made by `@metric`."""

    name: str
    formula: Formula
    help: str = ""
    better: Better = "higher"
    per_rule: bool = False

    def __post_init__(self) -> None:
        if not self.name.isidentifier() or self.name in ("antecedent", "consequent", "count"):
            raise OptionError(f"a metric can't be named {self.name!r}; use metric(name=...)")
        if self.better not in ("higher", "lower"):
            raise OptionError(f"better is 'higher' or 'lower', not {self.better!r}")

    def __call__(self, rules: RuleCounts) -> ArrayLike:
        return self.formula(rules)


@overload
def metric(
    formula: Formula, /, *, name: str | None = ..., better: Better = ..., per_rule: bool = ...
) -> Metric: ...
@overload
def metric(
    *, name: str | None = ..., better: Better = ..., per_rule: bool = ...
) -> Callable[[Formula], Metric]: ...
def metric(
    formula: Formula | None = None,
    /,
    *,
    name: str | None = None,
    better: Better = "higher",
    per_rule: bool = False,
) -> Metric | Callable[[Formula], Metric]:
    """Make a function a metric. Its name and help come from the function.

    With `per_rule` it is called for each rule in turn, with numbers in place of arrays.
    """

    def describe(formula: Formula) -> Metric:
        named = name or getattr(formula, "__name__", "")
        return Metric(named, formula, summary(formula), better, per_rule)

    return describe if formula is None else describe(formula)


def summary(described: object) -> str:
    """The first paragraph of a docstring, on one line."""
    return " ".join(inspect.cleandoc(described.__doc__ or "").split("\n\n")[0].split())

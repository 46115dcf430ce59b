"""The contract of a rule metric."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol, TypedDict, Unpack, overload

from numpy.typing import ArrayLike

from ruletide.model.arrays import Floats
from ruletide.model.errors import OptionError
from ruletide.model.event import Item

Better = Literal["higher", "lower"]
PerItem = Mapping[Item, float]


class RuleTables(Protocol):
    """All the rules at once, counted in some baskets.

    Every number is a read-only float array with one entry for each rule.
    """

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
    item_counts: PerItem  #: of every item in these baskets, be it in a rule or not

    def antecedent_sum(self, values: PerItem, missing: float = ...) -> Floats:
        """Sum a value, such as a price, over each rule's left side. `missing` is NaN by default."""

    def consequent_sum(self, values: PerItem, missing: float = ...) -> Floats:
        """The same for the right side."""

    def count_many(self, itemsets: Iterable[Iterable[Item]]) -> Floats:
        """The baskets that hold each of any itemsets, frequent or not."""


class RuleCounts(RuleTables, Protocol):
    """What a metric is given: the rules, counted in all the baskets of the query."""

    rarest_item_count: Floats  #: among the items of both sides
    commonest_item_count: Floats
    #: The best with which a non-empty proper subset of the antecedent gives the consequent, or -inf
    subrule_confidence: Floats
    settings: Mapping[str, Any]  #: those given under this metric's name

    def by_size(self, cuts: Sequence[int]) -> Iterable[tuple[range, RuleTables]]:
        """For each band of basket size, the sizes in it and the rules counted in its baskets.

        A band starts at each of `cuts`. Those with no baskets are left out.
        """


Formula = Callable[[RuleCounts], ArrayLike]


@dataclass(frozen=True)
class Metric:
    """A formula over counts, with a name. Made by `@metric`."""

    name: str
    formula: Formula
    help: str = ""
    better: Better = "higher"
    per_rule: bool = False
    range: tuple[float, float] = (-math.inf, math.inf)
    source: str = ""
    alias_of: str | None = None

    def __post_init__(self) -> None:
        if not self.name.isidentifier() or self.name in ("antecedent", "consequent", "count"):
            raise OptionError(f"a metric can't be named {self.name!r}; use metric(name=...)")
        if self.better not in ("higher", "lower"):
            raise OptionError(f"better is 'higher' or 'lower', not {self.better!r}")
        match self.range:
            case (int() | float() as low, int() | float() as high) if low <= high:
                pass
            case _:
                raise OptionError(f"range is a pair (lowest, highest), not {self.range!r}")

    def __call__(self, rules: RuleCounts) -> ArrayLike:
        return self.formula(rules)

    def alias(self, name: str) -> Metric:
        """The same formula under another name."""
        first = self.alias_of or self.name
        return replace(self, name=name, help=f"Another name for {first}.", alias_of=first)


class _About(TypedDict, total=False):
    better: Better
    per_rule: bool
    range: tuple[float, float]
    source: str


@overload
def metric(formula: Formula, /, *, name: str | None = ..., **about: Unpack[_About]) -> Metric: ...
@overload
def metric(*, name: str | None = ..., **about: Unpack[_About]) -> Callable[[Formula], Metric]: ...
def metric(
    formula: Formula | None = None, /, *, name: str | None = None, **about: Unpack[_About]
) -> Metric | Callable[[Formula], Metric]:
    """Make a function a metric. Its name and help come from the function.

    `better` is "higher" or "lower", `range` its least and greatest values, and `source` where it
    is defined. With `per_rule` it is called for each rule in turn, with numbers in place of arrays.
    """

    def describe(formula: Formula) -> Metric:
        return Metric(name or getattr(formula, "__name__", ""), formula, summary(formula), **about)

    return describe if formula is None else describe(formula)


def summary(described: object) -> str:
    """The first paragraph of a docstring, on one line."""
    return " ".join(inspect.cleandoc(described.__doc__ or "").split("\n\n")[0].split())

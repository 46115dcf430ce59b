"""The interface of a rule metric: the counts that it is given, and the decorator that makes one."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import Any, Literal, Protocol, TypedDict, Unpack, overload

from numpy.typing import ArrayLike

from ruletide.model.arrays import Floats
from ruletide.model.errors import OptionError
from ruletide.model.event import Item

Better = Literal["higher", "lower"]
PerItem = Mapping[Item, float]


class RuleTables(Protocol):
    """The contingency tables of many rules, counted in one set of baskets.

    Every number is a read-only float array with one entry for each rule.

    >>> import ruletide
    >>> def failures(r: ruletide.RuleTables):
    ...     return r.n10
    >>> baskets = [["tea", "jam"], ["tea"]]
    >>> ruletide.mine(baskets, min_count=1, metrics=[failures]).rules.column("failures").tolist()
    [0.0, 1.0]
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
    item_counts: PerItem  #: of every item in these baskets, whether or not it is in a rule

    #: Whether the data has money. If not, asking for an amount ends the query with advice.
    has_amounts: bool
    amount: Floats  #: the money on both sides' lines, in the baskets that hold both
    antecedent_amount: Floats
    consequent_amount: Floats
    item_amounts: PerItem  #: the money on each item's lines, in all these baskets
    has_customers: bool
    #: The distinct customers of the baskets with both sides. One with no customer counts as one.
    customers: Floats

    def antecedent_sum(self, values: PerItem, missing: float = ...) -> Floats:
        """Sum a value, such as a price, over the items of each rule's antecedent.

        An item that `values` lacks counts as `missing`, which is NaN by default.
        """

    def consequent_sum(self, values: PerItem, missing: float = ...) -> Floats:
        """Sum a value, such as a price, over the items of each rule's consequent.

        An item that `values` lacks counts as `missing`, which is NaN by default.
        """

    def weighted_antecedent_amount(self, weights: PerItem, missing: float = ...) -> Floats:
        """Return `antecedent_amount` with each item's money times a weight, such as a tax rate.

        An item that `weights` lacks has the weight `missing`, which is NaN by default.
        """

    def weighted_consequent_amount(self, weights: PerItem, missing: float = ...) -> Floats:
        """Return `consequent_amount` with each item's money times a weight, such as a tax rate.

        An item that `weights` lacks has the weight `missing`, which is NaN by default.
        """

    def count_many(self, itemsets: Iterable[Iterable[Item]]) -> Floats:
        """Return the number of baskets that hold each itemset, whether or not it is frequent."""


class RuleCounts(RuleTables, Protocol):
    """The argument of a metric: the rules, counted in all the baskets of the query.

    >>> import ruletide
    >>> @ruletide.metric
    ... def revenue(r: ruletide.RuleCounts):
    ...     return r.count * r.consequent_sum(r.settings)
    >>> prices = {"revenue": {"tea": 2, "jam": 3}}
    >>> ruletide.mine([["tea", "jam"]] * 5, sort_by=revenue, settings=prices).rules[0].metrics
    {'revenue': 15.0}
    """

    expected_count: Floats  #: what `count` would be by chance, in baskets of the same sizes
    rarest_item_count: Floats  #: among the items of both sides
    commonest_item_count: Floats
    #: The best confidence of the consequent from a non-empty proper subset of the antecedent, or
    #: -inf if the antecedent is one item.
    subrule_confidence: Floats
    settings: Mapping[str, Any]  #: the settings that were given under this metric's name

    #: The same rules, frequent there or not, in the window's recent stretch and in the one before.
    before: RuleTables
    recent: RuleTables
    recent_start: datetime | int | None  #: a time, or a place in the stream; None with no stream
    start: datetime | None  #: the snapshot's own
    end: datetime | None
    group: str | None

    def metric(self, name: str) -> Floats:
        """Return the values of another metric, which has its own settings and is computed once.

        Raises `OptionError` if there is no such metric, or if it would end up using itself.
        """

    def by_size(self, cuts: Sequence[int]) -> Iterable[tuple[range, RuleTables]]:
        """Return, for each band of basket size, its sizes and the rules counted in its baskets.

        A band starts at each of `cuts`. Bands with no baskets are left out.
        """


Formula = Callable[[RuleCounts], ArrayLike]


@dataclass(frozen=True)
class Metric:
    """A named formula that gives each rule a number. The decorator `metric` makes one.

    Raises `OptionError` if `name` is reserved or not an identifier, or `better` or `range` is
    invalid.

    >>> import ruletide
    >>> failures = ruletide.Metric("failures", lambda r: r.n10, better="lower")
    >>> failures.alias("misses").help
    'Another name for failures.'
    """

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
        """Apply the formula to the counts of some rules."""
        return self.formula(rules)

    def alias(self, name: str) -> Metric:
        """Return this metric under another name. Raises `OptionError` if the name is invalid."""
        original = self.alias_of or self.name
        return replace(self, name=name, help=f"Another name for {original}.", alias_of=original)


class MetricKeywords(TypedDict, total=False):
    """The keywords that `metric` passes on to `Metric`."""

    name: str | None
    better: Better
    per_rule: bool
    range: tuple[float, float]
    source: str


@overload
def metric(formula: Formula, /, **keywords: Unpack[MetricKeywords]) -> Metric: ...
@overload
def metric(**keywords: Unpack[MetricKeywords]) -> Callable[[Formula], Metric]: ...
def metric(formula: Formula | None = None, /, *, name: str | None = None, **keywords: Any) -> Any:
    """Turn a function of `RuleCounts` into a `Metric` with the function's name and docstring.

    `better` is "higher" or "lower", `range` holds the least and greatest values, and `source` cites
    the definition. With `per_rule` the function is called for each rule in turn, with numbers in
    place of arrays. Raises `OptionError` if the name, `better` or `range` is invalid.

    >>> import ruletide
    >>> @ruletide.metric(better="lower", range=(0, 1))
    ... def miss_rate(r):
    ...     return r.n10 / r.antecedent_count
    >>> snapshot = ruletide.mine([["tea", "jam"], ["tea"]], min_count=1, sort_by=miss_rate)
    >>> snapshot.rules.column("miss_rate").tolist()
    [0.0, 0.5]
    """
    if formula is None:
        return partial(metric, name=name, **keywords)
    name = name or getattr(formula, "__name__", "")
    return Metric(name, formula, docstring_summary(formula), **keywords)


def as_metric(given: Any) -> Metric:
    """Return a `Metric` as it is, and turn a plain function into a per-rule metric."""
    if not callable(given):
        raise OptionError(f"a metric is a name or a function, not {given!r}")
    return given if isinstance(given, Metric) else metric(given, per_rule=True)


def docstring_summary(documented: object) -> str:
    """Return the first paragraph of an object's docstring, on one line."""
    return " ".join(inspect.cleandoc(documented.__doc__ or "").split("\n\n")[0].split())

"""The interface of a kind of finding: the pair counts that it is given, and the ties it returns."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from numpy.typing import ArrayLike

from ruletide.hooks.metric import docstring_summary
from ruletide.model.arrays import Bools, Floats, Indices, Ints, Longs
from ruletide.model.errors import OptionError
from ruletide.model.event import Item


class Pairs(Protocol):
    """Pairs of items, as read-only arrays with one entry for each pair.

    An item is its place in `PairCounts.items`. The rarer is the antecedent, which makes the more
    confident rule.

    >>> import ruletide
    >>> def nearly_always(pairs: ruletide.Pairs) -> ruletide.Pairs:
    ...     return pairs.take(pairs.confidence >= 0.9)
    """

    antecedent: Ints
    consequent: Ints
    count: Longs
    confidence: Floats
    expected: Floats  #: what `count` would be by chance, in baskets of the same sizes
    ratio: Floats  #: `count` over `expected`, or 1 if both are 0
    independent: Floats  #: what `count` would be by chance if sizes did not matter
    #: The chance of a count this far from `expected` and `independent`, with customers allowed for.
    p_value: Floats
    #: The log-likelihood ratio of `count` against `expected`, which weighs size against strength.
    #: It is less if few customers are behind the count.
    evidence: Floats
    customers: Longs  #: a basket with no customer counts as one
    amount: Floats  #: the money on both items' lines, in the baskets that hold both; else 0
    extra_amount: Floats  #: the consequent's money beyond chance

    def __len__(self) -> int:
        """Return the number of pairs."""

    def p_value_against(self, expected: Floats) -> Floats:
        """Return `p_value` with other counts by chance. The side that is tested stays the same."""

    def take(self, rows: Indices | Bools) -> Pairs:
        """Return the pairs at some positions, or those for which a mask is true."""


class PairCounts(Protocol):
    """The argument of a kind of finding: a window's items, and the counts of any pairs of them.

    The baskets of a customer who made over a fiftieth of them are left out, as they would drown
    out the rest. A finding's figures are then counted in all the baskets.

    >>> import ruletide
    >>> def with_the_bestseller(counts: ruletide.PairCounts) -> ruletide.Pairs:
    ...     return counts.of(range(1, len(counts.items)), 0)
    """

    n: int  #: baskets
    items: Sequence[Item]  #: those that are in at least 5 baskets, the commonest first
    item_counts: Longs
    has_amounts: bool
    has_customers: bool
    #: The pairs in at least 5 baskets that are above both `expected` and `independent`, by three
    #: standard deviations and by a third in the odds.
    above_chance: Pairs
    #: The pairs that are as far below both, with those that are in no basket.
    below_chance: Pairs

    def frequent(self, min_count: int) -> Pairs:
        """Return all the pairs that are in at least `min_count` baskets, and in at least one."""

    def of(self, first: ArrayLike, second: ArrayLike) -> Pairs:
        """Return the pairs of two arrays of places in `items`, broadcast and then flattened.

        An item's pair with itself has the count 0. It is quickest if pairs with the same rarer item
        are adjacent. Raises `IndexError` for a place that `items` does not have.
        """


class Ties(NamedTuple):
    """The pairs that a kind of finding puts forward.

    The highest `score` comes first, and is by default the pairs' `evidence`. `p_value` is by
    default the pairs' own; ruletide adjusts it, and keeps the significant.

    >>> import ruletide
    >>> def by_count(counts: ruletide.PairCounts) -> ruletide.Ties:
    ...     return ruletide.Ties(counts.above_chance, score=counts.above_chance.count)
    """

    pairs: Pairs
    score: ArrayLike | None = None
    p_value: ArrayLike | None = None


@dataclass(frozen=True)
class FindingKind:
    """A named function that picks pairs of items. The decorator `finding_kind` makes one.

    Raises `OptionError` if `name` is not an identifier.

    >>> import ruletide
    >>> ruletide.FindingKind("together", lambda counts: ruletide.Ties(counts.above_chance)).name
    'together'
    """

    name: str
    find: Callable[[PairCounts], Ties]
    help: str = ""

    def __post_init__(self) -> None:
        if not self.name.isidentifier():
            raise OptionError(f"a kind of finding can't be named {self.name!r}")


def finding_kind(find: Callable[[PairCounts], Ties] | FindingKind) -> FindingKind:
    """Turn a function of `PairCounts` into a `FindingKind` with the function's name and docstring.

    Raises `OptionError` if it is not a function with a name.

    >>> import ruletide
    >>> @ruletide.finding_kind
    ... def add_on(counts):
    ...     pairs = counts.above_chance
    ...     return ruletide.Ties(pairs.take(pairs.confidence >= 0.8))
    >>> add_on.name
    'add_on'
    """
    if isinstance(find, FindingKind):
        return find
    if not callable(find):
        raise OptionError(f"a kind of finding is a function, not {find!r}")
    return FindingKind(getattr(find, "__name__", ""), find, docstring_summary(find))

"""The options that kept baskets, items or rules out of a snapshot."""

from __future__ import annotations

import msgspec

from ruletide.model.event import Item
from ruletide.model.itemsets import Kind


class Narrowing(
    msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, repr_omit_defaults=True
):
    """How a snapshot was narrowed beyond its thresholds. Each field is the query option's value.

    Items are spelt as the baskets have them, where they do.

    >>> import ruletide
    >>> ruletide.mine([["Cake", "tea", "jam"]] * 5, given="cake", max_length=2).narrowed
    Narrowing(given=('Cake',), max_length=2)
    """

    given: tuple[Item, ...] = ()  #: without any that only choose groups of `by`
    by: str | None = None
    exclude: tuple[Item, ...] = ()
    level: tuple[str, ...] = ()  #: under a taxonomy, all the levels that were mined
    across: str | None = None
    antecedent: tuple[Item, ...] = ()
    consequent: tuple[Item, ...] = ()
    containing: tuple[Item, ...] = ()
    min_length: int | None = None
    max_length: int | None = None
    max_consequent: int | None = None
    itemsets: Kind = "all"
    where: tuple[str, ...] = ()
    prune: str | None = None
    alpha: float | None = None
    top_k: int | None = None
    limit: int | None = None
    sort_by: str | None = None  #: only with `limit`, whose rules it chooses

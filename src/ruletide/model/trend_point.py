"""One step of a trend."""

from __future__ import annotations

from datetime import datetime

import msgspec


class TrendPoint(msgspec.Struct, frozen=True):
    """The counts of an itemset or a rule among the baskets in `[start, end)`.

    `start` and `end` are times, or places in the stream, from 0. A share whose divisor is 0 is
    None, and so are the last four fields unless the trend is a rule's.

    >>> import ruletide
    >>> point = ruletide.trend([["tea", "jam"], ["tea"]], "tea", 2, consequent="jam")[0]
    >>> point.n_baskets, point.antecedent_count, point.count, point.confidence
    (2, 2, 1, 0.5)
    """

    start: datetime | int
    end: datetime | int
    partial: bool  #: whether the window or the stream covers only a part of the step
    n_baskets: int
    count: int  #: the baskets that hold all the items, of both sides
    support: float | None
    antecedent_count: int | None = None
    consequent_count: int | None = None
    confidence: float | None = None
    lift: float | None = None


def shares_of(
    n_baskets: int, count: int | None, left: int | None, right: int | None
) -> tuple[float | None, float | None, float | None]:
    """Return the support, confidence and lift, from the counts of a set and of its two sides."""
    if count is None or not n_baskets:
        return None, None, None
    lift = count * n_baskets / (left * right) if left and right else None
    return count / n_baskets, count / left if left else None, lift

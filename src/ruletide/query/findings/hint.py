"""Says why there are no findings."""

from __future__ import annotations

from collections.abc import Sequence

from ruletide.engine.findings.pair_counts import ViewPairCounts
from ruletide.model.arrays import Rows
from ruletide.model.option_text import Option, OptionText
from ruletide.model.query import SIDE_OPTIONS
from ruletide.query.scope import Scope

#: A shop is too small if chance gives fewer baskets than this to a pair of its bestsellers, since
#: twice as many would not be significant. The pair is the fifth and the sixth.
_MIN_EXPECTED, _BESTSELLERS = 20, 6
_MIN_CUSTOMERS = 20
_FILTERS = ("across", *SIDE_OPTIONS)


def why_none(scope: Scope, levels: Sequence[ViewPairCounts], any_significant: bool) -> str:
    """Return the text of `Snapshot.findings_hint`."""
    query, n = scope.query, scope.view.n
    named = [Option(name) for name in _FILTERS if getattr(query, name)]
    if any_significant and named:
        return OptionText("No finding fits " + " and ".join(["{}"] * len(named)) + ".", *named)
    if not n:
        return "There are no baskets."
    if not levels and scope.view.item_counts.any():
        return "The baskets hold only tags, which are items such as 'name=value', and no products."
    if not any(len(counts.chance.baskets) for counts in levels):
        return "No basket has two items, so none are bought together."
    if (n_customers := scope.view.count_customers(Rows.of([[]]))[0]) < min(n, _MIN_CUSTOMERS):
        return f"There are too few customers ({n_customers:,}) for a finding to hold across them."
    if max(map(_expected_of_bestsellers, levels)) < _MIN_EXPECTED:
        counted = f"{n:,}" if levels[0].n == n else f"{levels[0].n:,} without the largest customers"
        return (
            f"There are too few baskets ({counted}) to tell what is bought together from chance. "
            "A longer period may show it."
        )
    text = "Nothing is bought together, or instead of something else, more than chance explains"
    return text + " across customers" * levels[0].has_customers + "."


def _expected_of_bestsellers(counts: ViewPairCounts) -> float:
    last = min(len(counts.items), _BESTSELLERS) - 1
    return float(counts.of(last, last - 1).expected[0]) if last > 0 else 0

"""Finds a query's findings: tests each kind at each level, and takes the best of each kind."""

from __future__ import annotations

from collections import Counter
from itertools import islice, zip_longest

from ruletide.model.event import Item
from ruletide.model.finding import Finding
from ruletide.query.findings.choice import choose, measured
from ruletide.query.findings.hint import why_none
from ruletide.query.findings.levels import levels_of
from ruletide.query.findings.ties import SignificantTies
from ruletide.query.plan import QueryPlan
from ruletide.query.scope import Scope


def find_findings(plan: QueryPlan, scope: Scope) -> tuple[tuple[Finding, ...], str | None]:
    """Return the findings, or else the reason why there are none.

    Raises `PluginError` if a kind fails, and `OptionError` if they are to be sorted by money and
    the baskets have none.
    """
    levels = levels_of(scope)
    kinds = [
        [SignificantTies(kind, level, scope, len(levels)) for level in levels]
        for kind in plan.finding_kinds.values()
    ]
    # The first two kinds make the first screen, so they share the limit on an item's findings.
    # They take turns, so that neither uses an item up before the other's best finding has it.
    shared, limit = Counter[Item](), scope.query.findings
    choices = [
        islice(choose(ties, scope, shared if at < 2 else Counter()), limit)
        for at, ties in enumerate(kinds)
    ]
    by_kind = zip(*zip_longest(*choices), strict=True)
    findings = [each for chosen in by_kind for each in measured(list(filter(None, chosen)))]
    if findings:
        return tuple(findings), None
    any_significant = any(each.n_significant for ties in kinds for each in ties)
    return (), why_none(scope, [level.tested for level in levels], any_significant)

"""Finds every pair of substitutes, where findings show only the best."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import replace

from msgspec import structs

from ruletide.model.event import Item
from ruletide.query.findings.choice import choose
from ruletide.query.findings.levels import levels_of
from ruletide.query.findings.ties import SignificantTies
from ruletide.query.plan import QueryPlan
from ruletide.query.scope import Scope


def find_substitutes(plan: QueryPlan, scope: Scope) -> dict[Item, set[Item]]:
    """Return, for each item or group, those that it is tied to or in one finding with."""
    kind, found = plan.finding_kinds.get("substitutes"), defaultdict[Item, set[Item]](set)
    if kind is None:
        return {}
    # These options only choose which findings are shown.
    query = structs.replace(scope.query, across=None, sort_by="confidence")
    scope = replace(scope, query=query, side_masks=(None, None), containing_mask=None)
    levels = levels_of(scope)
    ties = [SignificantTies(kind, level, scope, len(levels)) for level in levels]
    sets: list[tuple[Item, ...]] = [(s.antecedent, s.consequent) for t in ties for s in t.seeds()]
    sets += [items for _, items in choose(ties, scope, Counter())]
    for items in sets:
        for item in items:
            found[item].update(other for other in items if other != item)
    return dict(found)

"""What the dashboard asks about some baskets, one group at a time, with no rules mined."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

import msgspec

from ruletide.engine.rules.measure import GroupStretches
from ruletide.engine.views.view import BaseView
from ruletide.model.event import Item
from ruletide.model.finding import Finding
from ruletide.model.query import SIDE_OPTIONS
from ruletide.model.story import Story
from ruletide.model.window_bounds import WindowBounds
from ruletide.query.build_snapshot import run_query
from ruletide.query.execute import scoped_view
from ruletide.query.findings.find import find_findings
from ruletide.query.findings.levels import levels_of
from ruletide.query.findings.ties import Seed, SignificantTies
from ruletide.query.news.stories import stories_between
from ruletide.query.plan import QueryPlan
from ruletide.query.scope import Scope
from ruletide.query.without_rules import without_rules
from ruletide.results.finding_list import FindingList
from ruletide.results.snapshot import Snapshot

#: The most pairs of each kind that one item is given.
_MAX_PAIRS = 8


class Differences(NamedTuple):
    """The stories that set some baskets apart from others, and the number of each."""

    stories: list[Story]
    n_baskets: int
    n_others: int
    since: datetime | int | None = None


class Exploration:
    """Some baskets as a query narrows them. The group is None if the query has no `by`."""

    def __init__(
        self,
        plan: QueryPlan,
        view: BaseView,
        bounds: WindowBounds,
        stretches: Callable[[], GroupStretches] | None = None,
        fdr: float | None = 0.05,
    ) -> None:
        self._plan = plan.override(without_rules({"findings": plan.query.findings or True}))
        self._view, self._bounds, self._stretches, self._fdr = view, bounds, stretches, fdr

    @cached_property
    def _scope(self) -> Scope:
        scope = Scope.of(self._plan.query, self._view)
        view = scope.view if scope.query.by is None else scope.view.as_table()
        return replace(scope, view=view, bounds=self._bounds)

    def groups(self) -> dict[str, int]:
        """Return the number of baskets of each value of the tag `by` that has enough."""
        least = self._plan.query.min_baskets or 1
        return {group: size for group, size in self._scope.group_sizes().items() if size >= least}

    def summary(self, group: str | None) -> Snapshot:
        """Return a snapshot with no results, which says what baskets these are."""
        return run_query(self._plan, self._scope.in_group(group))

    def findings(self, group: str | None) -> Snapshot:
        scope = self._scope.in_group(group)
        findings, hint = find_findings(self._plan, scope)
        snapshot = run_query(self._plan, scope)
        return replace(snapshot, findings=FindingList(findings), findings_hint=hint)

    def item_counts(self, group: str | None) -> dict[Item, int]:
        """Return the number of baskets that hold each item, the commonest first."""
        view = self._scope.in_group(group).view
        ids = view.header().items
        counts = zip(view.labels(ids), view.item_counts[ids].tolist(), strict=True)
        return dict(sorted(counts, key=lambda pair: -pair[1]))

    def counts_as(self) -> dict[Item, list[Item]]:
        """Return the labels that each product counts as, or nothing if there is no taxonomy."""
        query = self._plan.query
        items = self._scope.names.items if query.taxonomy else ()
        return {item: query.taxonomy.labels_at(item, query.levels) for item in items}

    def pairs(self, group: str | None, item: Item | None = None) -> dict[Item, list[Finding]]:
        """Return each item's strongest pairs of each kind, or only those that hold `item`."""
        sides = dict.fromkeys(SIDE_OPTIONS) | {"containing": None if item is None else [item]}
        scope = self._scope.in_group(group)
        scope = replace(scope, query=scope.query.override(sides)).with_masks()
        levels, found = levels_of(scope), defaultdict[Item, list[Finding]](list)
        for kind in self._plan.finding_kinds.values():
            for level in levels:
                ties = SignificantTies(kind, level, scope, len(levels))
                best = defaultdict[Item, list[Seed]](list)
                for seed in ties.seeds():
                    for each in seed.antecedent, seed.consequent:
                        if item in (None, each) and len(best[each]) < _MAX_PAIRS:
                            best[each].append(seed)
                rows: dict[int, tuple[Item, ...]]
                rows = {s.row: (s.antecedent, s.consequent) for own in best.values() for s in own}
                measured = ties.findings(rows) if rows else {}
                for each, seeds in best.items():
                    found[each] += (measured[seed.row] for seed in seeds)
        return found

    def differences(self, group: str) -> Differences:
        """Compare one group's baskets with those of all the others."""
        view, tag = self._scope.view, self._scope.tags.get(group)
        rest = view if tag is None else view.selected(view.ids([tag]).tolist(), holding=False)
        return self._compared(rest, self._scope.in_group(group).view, None)

    def recent_differences(self, group: str | None) -> Differences:
        """Compare a group's recent baskets with those before them."""
        if self._stretches is None:
            return Differences([], 0, 0)
        stretches = self._stretches()
        spellings = dict(self._scope.spellings)
        before, recent = (scoped_view(self._plan, view, spellings)(group) for view in stretches[:2])
        return self._compared(before, recent, stretches.recent_start)

    def _compared(
        self, others: BaseView, these: BaseView, since: datetime | int | None
    ) -> Differences:
        query, can_test = self._plan.query, others.n and these.n
        stories = stories_between(query, others, these, (), self._fdr) if can_test else []
        dated = [msgspec.structs.replace(each, since=since) for each in stories]
        return Differences(dated, these.n, others.n, since)

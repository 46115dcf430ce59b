"""Answers another query from a snapshot's counts, by the same steps that follow mining."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ruletide.engine.rules.filters import of_kind
from ruletide.engine.rules.generate import RuleNodes
from ruletide.engine.rules.lattice import Lattice
from ruletide.engine.views.counts_view import CountsView, NeedsBaskets
from ruletide.hooks.dispatch import Registration
from ruletide.hooks.metric import Metric
from ruletide.hooks.registry import Registry
from ruletide.model.arrays import Floats, Indices, Ints, Longs
from ruletide.model.errors import OptionError, PluginError, TooManyPatterns
from ruletide.model.name_matching import did_you_mean
from ruletide.model.option_text import Option, OptionText
from ruletide.model.query import SIDE_OPTIONS, Query
from ruletide.model.rule import CORE_METRICS
from ruletide.query import refine_limits as limits
from ruletide.query.batch import batch_view
from ruletide.query.build_snapshot import Answer, snapshot_of
from ruletide.query.empty_result_hints import EmptyResultAdvisor
from ruletide.query.find_itemsets import fitting_itemsets
from ruletide.query.names import Names
from ruletide.query.plan import QueryPlan, Settings
from ruletide.query.scope import Scope
from ruletide.query.select_rules import candidate_rules, filter_rules
from ruletide.results.snapshot import Snapshot

#: What is given for these is added to the snapshot's own.
_ADDED_OPTIONS = ("metrics", "where", "exclude")


@dataclass(frozen=True)
class Refiner:
    """What a snapshot must remember of its query to be refined. It holds nothing of the miner."""

    query: Query
    n_items: int | None  #: in the baskets, frequent or not, if that is known
    settings: Settings
    metrics: Mapping[str, Registration[Metric]] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        # A metric may be any function, which pickle can't save.
        return Refiner, (self.query, self.n_items, self.settings)

    def __call__(self, snapshot: Snapshot, keywords: Mapping[str, Any]) -> Snapshot:
        """Implements `Snapshot.refine`."""
        options = dict(keywords)
        registry, settings = Registry(options.pop("plugins", ())), options.pop("settings", {}) or {}
        plan = QueryPlan.of(registry, None, {})
        old = self.query.override({"findings": None, "algorithm": None})
        plan = replace(plan, metrics={**self.metrics, **plan.metrics}, query=old).override(options)
        kept = {"metrics": old.columns, "where": old.where, "exclude": old.exclude}
        added = {
            name: list(dict.fromkeys([*kept[name], *getattr(plan.query, name)]))
            for name in _ADDED_OPTIONS
            if options.get(name, ()) is not None
        }
        plan = plan.override(added).with_settings({**self.settings, **settings})
        refinement = _Refinement(snapshot, old, self.n_items, stale={*settings})
        try:
            refined = refinement.run(plan)
        except TooManyPatterns:
            text = "these options give more rules than {max_patterns} allows"
            raise TooManyPatterns(OptionText(text, max_patterns=plan.query.max_patterns)) from None
        if refined.table or plan.query.limit == 0:
            return refined
        return replace(refined, hint=refinement.hint(plan, refined))


class _Refinement:
    """Runs queries on one snapshot. `stale` names the metrics whose columns may not be reused."""

    def __init__(
        self, snapshot: Snapshot, old: Query, n_items: int | None, stale: set[str]
    ) -> None:
        self._snapshot, self._old, self._n_items = snapshot, old, n_items
        self._stored = snapshot.rules.metrics.keys() - {*CORE_METRICS, *stale}
        self._labels, self._trie = snapshot.rules.sets
        catalogue = batch_view([list(self._labels)])
        assert catalogue is not None
        assert snapshot.item_counts is not None
        self._item_counts = snapshot.item_counts
        #: One basket of all the snapshot's items, which names are matched with.
        self._catalogue, self._ids = catalogue, catalogue.ids(self._labels)

    def run(self, plan: QueryPlan) -> Snapshot:
        """Return the snapshot that mining would. Raises `NeedsBaskets` if it can't be known."""
        snapshot, old, new = self._snapshot, self._old, plan.query
        scope, excluded = self._scope(new)
        lattice, count = self._lattice(scope), limits.least_count(snapshot, old, new)
        has_same_rules = limits.has_same_candidates(snapshot, old, new)
        if has_same_rules:
            itemsets, nodes = snapshot.itemsets.unsorted, snapshot.rules.nodes
        else:
            limits.check_itemsets(snapshot, old, new, scope.names)
            if count < snapshot.min_count and (not new.top_k or new.adjusts_for_mined_rules):
                raise limits.count_refusal(snapshot, new, count)
            itemsets, nodes = self._candidates(scope, lattice, count, excluded)
        rules = filter_rules(plan, scope, lattice, nodes)
        answer = Answer(max(count, snapshot.min_count), lattice, itemsets, rules)
        if count < snapshot.min_count and answer.n_results(new) < (new.top_k or 0):
            raise limits.count_refusal(snapshot, new, count)
        # The snapshot's rules are not in the order that ranking expects of one-item consequents.
        refined = snapshot_of(plan.override({"max_consequent": None}), scope, answer)
        raised = snapshot.raised if new.has_default_support else None
        return replace(
            refined,
            total=(has_same_rules and snapshot.total) or refined.total,
            raised=raised and snapshot.marked(raised),
            spellings=snapshot.spellings,
            refiner=Refiner(new, self._n_items_without(excluded), plan.settings, plan.metrics),
        )

    def hint(self, plan: QueryPlan, empty: Snapshot) -> str:
        """Return why a query found nothing, and if the counts tell, what would find something."""
        scope, _ = self._scope(plan.query)
        for option in SIDE_OPTIONS:
            names = getattr(plan.query, option)
            if names and not any(map(scope.names.matches, names)):
                text = "No itemset of this snapshot has {!r}, which {} names.{}"
                near = did_you_mean(names[0], self._labels)
                return OptionText(text, names[0], Option(option), near)
        try:
            hint = EmptyResultAdvisor(plan, scope, empty, lambda plan, _: self.run(plan)).hint()
        except (OptionError, PluginError, TooManyPatterns):
            hint = None
        return hint or f"Nothing with a count of {empty.min_count:,} or more meets these options."

    def _scope(self, query: Query) -> tuple[Scope, Ints]:
        """Return a query's scope, and the id of each item that it newly excludes, or -1."""
        snapshot, catalogue = self._snapshot, self._catalogue
        names = Names(query, catalogue, dict(snapshot.spellings))
        excluded = catalogue.ids(
            names.labels(n for n in query.exclude if n not in self._old.exclude)
        )
        item_counts = np.zeros(catalogue.n_ids, np.int64)
        item_counts[self._ids] = self._item_counts
        n_items = self._n_items_without(excluded)
        view = CountsView(snapshot.n_baskets, catalogue.dictionary, item_counts, n_items)
        scope = replace(
            Scope(query, catalogue, catalogue, names, snapshot.unmapped).with_masks(),
            view=view,
            group=snapshot.group,
            groups_left_out=snapshot.groups_left_out or 0,
            bounds=snapshot.bounds,
            stretches_of=view.refuse,
            # Fewer items make smaller baskets, which some metrics allow for.
            stored_metric=self._stored_metric if not len(excluded) else None,
        )
        return scope, excluded

    def _n_items_without(self, excluded: Ints) -> int | None:
        if self._n_items is None or (excluded < 0).any():
            return None
        return self._n_items - len(set(excluded.tolist()))

    def _lattice(self, scope: Scope) -> Lattice:
        """Return a copy of the snapshot's trie. Added in order, its sets keep their nodes."""
        sets = self._trie.itemsets(np.arange(1, len(self._trie)))
        sets = sets._replace(item=self._ids[sets.item])
        lattice = Lattice(sets, scope.view, scope.query.max_patterns)
        lattice.trie.count[1 : len(self._ids) + 1] = self._item_counts
        return lattice

    def _candidates(
        self, scope: Scope, lattice: Lattice, count: int, excluded: Ints
    ) -> tuple[Ints, RuleNodes]:
        """Return a query's itemsets, and its rules before `where` and `prune`."""
        query, trie, nodes = scope.query, lattice.trie, self._snapshot.itemsets.unsorted
        nodes = nodes[trie.count[nodes] >= count]
        if query.max_length:
            nodes = nodes[trie.length[nodes] <= query.max_length]
        if len(excluded):
            nodes = nodes[trie.rows(nodes).sums(np.isin(self._ids, excluded)) == 0]
        try:
            if query.itemsets != self._old.itemsets:
                nodes = of_kind(lattice, nodes, query.itemsets)
            nodes = fitting_itemsets(lattice, nodes, scope)
            rules = candidate_rules(scope, lattice, nodes, query.max_patterns)
        except NeedsBaskets:
            raise limits.refusal("these options need counts that the snapshot lacks") from None
        if self._stored and limits.holds_all_rules(self._snapshot, self._old, query):
            rules = rules.take(np.flatnonzero(self._rows_of(rules) >= 0))  # the rest would not pass
        return nodes, rules

    def _stored_metric(self, name: str, rules: RuleNodes) -> Floats | None:
        """Return a metric's values from the snapshot, if it has them for all of some rules."""
        if name not in self._stored:
            return None
        values = self._snapshot.rules.metrics[name]
        if rules is self._snapshot.rules.nodes:
            return values
        rows = self._rows_of(rules)
        return values[rows] if (rows >= 0).all() else None

    def _rows_of(self, rules: RuleNodes) -> Indices:
        """Return each rule's row in the snapshot, or -1."""
        (keys, rows), wanted = self._index, _keys(rules)
        places = keys.searchsorted(wanted)
        return np.where(keys[places] == wanted, rows[places], -1)

    @cached_property
    def _index(self) -> tuple[Longs, Indices]:
        """The sorted keys of the snapshot's rules, with a greater one last, and their rows."""
        keys = np.append(_keys(self._snapshot.rules.nodes), np.iinfo(np.int64).max)
        rows = np.argsort(keys)
        return keys[rows], rows


def _keys(rules: RuleNodes) -> Longs:
    return rules.whole.astype(np.int64) << 32 | rules.antecedent

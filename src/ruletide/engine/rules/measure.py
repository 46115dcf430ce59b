"""Evaluates metrics on rules."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import cached_property
from types import MappingProxyType
from typing import Any, NamedTuple, cast

import numpy as np

from ruletide.engine.kernels.ragged_rows import take
from ruletide.engine.rules.expected import expected_count
from ruletide.engine.rules.generate import RuleNodes
from ruletide.engine.rules.lattice import Lattice
from ruletide.engine.rules.rule_amounts import (
    ANTECEDENT,
    CONSEQUENT,
)
from ruletide.engine.rules.rule_tables import LazyTables
from ruletide.engine.rules.subrules import best_subrule_confidence
from ruletide.engine.views.view import BaseView
from ruletide.hooks.dispatch import Registration
from ruletide.hooks.metric import Metric, PerItem, RuleCounts
from ruletide.model.arrays import Floats, Ints, read_only
from ruletide.model.errors import OptionError
from ruletide.model.name_matching import unknown_name_message
from ruletide.model.window_bounds import WindowBounds

#: Returns a metric's values for some rules if they are known already, and otherwise None.
StoredMetric = Callable[[str, RuleNodes], Floats | None]


class GroupStretches(NamedTuple):
    """One group's baskets in the recent stretch and in the one before, as its query sees them."""

    before: BaseView
    recent: BaseView
    recent_start: datetime | int | None


class MetricContext(NamedTuple):
    """What metrics may know beyond the counts in a query's own baskets."""

    metrics: Mapping[str, Registration[Metric]]
    settings: Mapping[str, Mapping[str, Any]]
    group: str | None
    bounds: WindowBounds
    stretches: Callable[[], GroupStretches]
    stored: StoredMetric | None = None


class RuleArrays(LazyTables):
    """Implements `RuleCounts`, for rules that are counted in all the lattice's baskets."""

    def __init__(self, lattice: Lattice, rules: RuleNodes, context: MetricContext) -> None:
        super().__init__(lattice, rules, lattice.view)
        self.group, self.start, self.end = context.group, context.bounds.start, context.bounds.end
        self._context, self._values = context, dict[str, Floats]()
        self._running: list[str] = []  # each of these metrics has asked for the next

    @property
    def settings(self) -> Mapping[str, Any]:
        return MappingProxyType(self._context.settings.get(self._running[-1], {}))

    @cached_property
    def before(self) -> LazyTables:
        return LazyTables(self._lattice, self._rules, self._context.stretches().before)

    @cached_property
    def recent(self) -> LazyTables:
        return LazyTables(self._lattice, self._rules, self._context.stretches().recent)

    @cached_property
    def recent_start(self) -> datetime | int | None:
        return self._context.stretches().recent_start

    def metric(self, name: str) -> Floats:
        """Return a metric's values. Raises `PluginError` if it fails."""
        if name == "count":
            return self.count
        stored = self._context.stored
        if stored and name not in self._values and (known := stored(name, self._rules)) is not None:
            self._values[name] = read_only(known)
        if name not in self._values:
            if name in self._running:
                cycle = " → ".join([*self._running[self._running.index(name) :], name])
                raise OptionError(f"a metric can't use itself, as in {cycle}")
            if not (registration := self._context.metrics.get(name)):
                raise OptionError(unknown_name_message("metric", name, self._context.metrics))
            self._running.append(name)
            try:
                with registration.wrap_errors("metric"):
                    self._values[name] = read_only(_measure(registration.obj, self))
            finally:
                self._running.pop()
        return self._values[name]

    @cached_property
    def expected_count(self) -> Floats:
        return read_only(expected_count(cast(RuleCounts, self)))

    @cached_property
    def rarest_item_count(self) -> Floats:
        least = self._fold(np.minimum, math.inf, self._view.item_counts[self._ids])
        return read_only(least.take(self._rules.whole))

    @cached_property
    def commonest_item_count(self) -> Floats:
        most = self._fold(np.maximum, 0, self._view.item_counts[self._ids])
        return read_only(most.take(self._rules.whole))

    @cached_property
    def subrule_confidence(self) -> Floats:
        return read_only(best_subrule_confidence(self._lattice, self._rules))

    def by_size(self, cuts: Sequence[int]) -> Iterator[tuple[range, LazyTables]]:
        for sizes, band in self._view.by_size(cuts):
            yield sizes, LazyTables(self._lattice, self._rules, band)

    def _counts(self, nodes: Ints) -> Floats:
        return take(self._lattice.trie.count, nodes, np.float64)


class _OneRule:
    """Presents one rule of a `RuleArrays` to a per-rule metric, with numbers in place of arrays."""

    def __init__(self, rules: Any, index: int, bands: dict[object, list[Any]]) -> None:
        self._rules, self._index = rules, index
        self._bands = bands  # shared between the rules, so that each band is counted once

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._rules, name)
        return value[self._index] if isinstance(value, np.ndarray | tuple) else value

    @property
    def before(self) -> _OneRule:
        return _OneRule(self._rules.before, self._index, {})

    @property
    def recent(self) -> _OneRule:
        return _OneRule(self._rules.recent, self._index, {})

    def metric(self, name: str) -> np.float64:
        return np.float64(self._rules.metric(name)[self._index])

    def antecedent_sum(self, values: PerItem, missing: float = math.nan) -> np.float64:
        return np.float64(sum(values.get(item, missing) for item in self.antecedent))

    def consequent_sum(self, values: PerItem, missing: float = math.nan) -> np.float64:
        return np.float64(sum(values.get(item, missing) for item in self.consequent))

    def weighted_antecedent_amount(self, weights: PerItem, missing: float = math.nan) -> np.float64:
        return self._weighted(ANTECEDENT, [weights.get(item, missing) for item in self.antecedent])

    def weighted_consequent_amount(self, weights: PerItem, missing: float = math.nan) -> np.float64:
        return self._weighted(CONSEQUENT, [weights.get(item, missing) for item in self.consequent])

    def _weighted(self, side: int, weights: list[float]) -> np.float64:
        return np.float64(self._rules.amounts.of_side(self._index, side) @ weights)

    def by_size(self, cuts: Sequence[int]) -> list[tuple[range, _OneRule]]:
        if (cuts := tuple(cuts)) not in self._bands:
            self._bands[cuts] = list(self._rules.by_size(cuts))
        return [(sizes, _OneRule(band, self._index, {})) for sizes, band in self._bands[cuts]]


@np.errstate(all="ignore")
def _measure(metric: Metric, rules: RuleArrays) -> Floats:
    """Return a metric's value for each rule. Division by zero silently gives NaN or infinity."""
    if not len(rules):
        return np.empty(0)
    if metric.per_rule:
        bands: dict[object, list[Any]] = {}
        one_by_one = (cast(RuleCounts, _OneRule(rules, row, bands)) for row in range(len(rules)))
        values = np.array(list(map(metric, one_by_one)))
    else:
        values = np.asarray(metric(cast(RuleCounts, rules)))
    if values.dtype.kind not in "fiub" or values.shape not in ((), (len(rules),)):
        given = f"{values.dtype} values in the shape {values.shape}"
        raise TypeError(f"it must give a number for each of {len(rules)} rules, not {given}")
    return np.asarray(values if values.ndim else np.full(len(rules), values), np.float64)

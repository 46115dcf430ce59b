"""Resolves a query's names to plugins, so that a wrong one is refused before data is read."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from ruletide.hooks.algorithm import Algorithm
from ruletide.hooks.dispatch import Registration, add_registration
from ruletide.hooks.finding_kind import FindingKind
from ruletide.hooks.metric import Metric, as_metric
from ruletide.hooks.registry import Registry, find_registration
from ruletide.model.errors import OptionError
from ruletide.model.itemsets import Kind
from ruletide.model.name_matching import by_folded_text, fold, unknown_name_message
from ruletide.model.option_text import OptionText
from ruletide.model.query import Query
from ruletide.model.taxonomy import Taxonomy

Settings = Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True)
class QueryPlan:
    """A checked query, the plugins that it may use, and the metrics' settings."""

    algorithms: Mapping[str, Registration[Algorithm]]
    metrics: Mapping[str, Registration[Metric]]
    finding_kinds: Mapping[str, Registration[FindingKind]]
    settings: Settings
    query: Query = field(default_factory=Query)

    @staticmethod
    def of(registry: Registry, settings: Settings | None, options: Mapping[str, Any]) -> QueryPlan:
        """Plan a query. Raises `OptionError` if an option or a setting is invalid."""
        plugins = registry.algorithms, registry.metrics, registry.finding_kinds
        return QueryPlan(*plugins, {}).override(options).with_settings(settings or {})

    def with_settings(self, settings: Settings) -> QueryPlan:
        """Return this plan with other settings. Raises `OptionError` if one is invalid."""
        plan = replace(self, settings=settings)
        for name, values in plan.settings.items():
            if name not in plan.metrics:
                problem = unknown_name_message("metric", name, plan.metrics)
                raise OptionError(OptionText("{settings}: {}", problem))
            if not isinstance(values, Mapping):
                raise OptionError(f"the settings of {name!r} must be a mapping, not {values!r}")
        return plan

    @property
    def may_read_stretches(self) -> bool:
        """Whether a column may read `before` or `recent`. No built-in metric does."""
        modules = (self.metrics[name].obj.formula.__module__ for name in self.query.columns)
        return any(module != "ruletide.builtin.metrics" for module in modules)

    def algorithm_for(self, kind: Kind) -> Registration[Algorithm]:
        """Return the query's algorithm if it finds that kind of itemset, or else one that does."""
        asked = find_registration(self.algorithms, "algorithm", self.query.algorithm)
        candidates = asked, *self.algorithms.values()
        return next(each for each in candidates if kind in ("all", *getattr(each.obj, "kinds", ())))

    def override(self, options: Mapping[str, Any]) -> QueryPlan:
        """Return this plan with other options. A metric may be given in place of its name.

        Raises `OptionError` if an option is invalid, and `PluginError` if metrics' names clash.
        """
        if not options:
            return self
        options, metrics = dict(options), dict(self.metrics)

        def metric_name(given: Any) -> str:
            if isinstance(given, str):
                return given
            metric = as_metric(given)
            add_registration(metrics, "metric", Registration(metric, metric.formula.__module__))
            return metric.name

        if (asked := options.get("metrics")) is not None:
            is_list = isinstance(asked, Iterable) and not isinstance(asked, str)
            options["metrics"] = [metric_name(given) for given in (asked if is_list else [asked])]
        if options.get("sort_by") is not None:
            options["sort_by"] = metric_name(options["sort_by"])
        if options.get("taxonomy") is not None:
            options["taxonomy"] = _as_taxonomy(options["taxonomy"])
        query = self.query.override(options)
        if query.level:
            levels = [_find_level(name, query.taxonomy) for name in query.level]
            query = query.override({"level": levels})
        if query.across:
            query = query.override({"across": _find_level(query.across, query.taxonomy)})
        find_registration(self.algorithms, "algorithm", query.algorithm)
        for name in query.columns:
            find_registration(metrics, "metric", name)
        return replace(self, metrics=metrics, query=query)


def _find_level(name: str, taxonomy: Taxonomy) -> str:
    """Return a level as the taxonomy spells it. Raises `OptionError` if it has no such level."""
    found = [name] if name in taxonomy.levels else by_folded_text(taxonomy.levels).get(fold(name))
    if not found or len(found) > 1:
        raise OptionError(unknown_name_message("level", name, taxonomy.levels))
    return str(found[0])


def _as_taxonomy(given: Any) -> Taxonomy:
    """Return the taxonomy for a `Taxonomy`, its saved form, a file or a data frame."""
    if isinstance(given, Taxonomy):
        return given
    if isinstance(given, Mapping):
        try:
            return msgspec.convert(given, Taxonomy)
        except msgspec.ValidationError as error:
            template = "{taxonomy} is a file, a data frame or a Taxonomy: {}"
            raise OptionError(OptionText(template, error)) from None
    from ruletide.ingest.taxonomy_reader import read_taxonomy

    return read_taxonomy(given)

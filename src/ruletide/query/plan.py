"""A query with its plugins found, so that a wrong name is refused before any data is read."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from ruletide.hooks.algorithm import Algorithm
from ruletide.hooks.metric import Metric, as_metric
from ruletide.hooks.registry import Registration, Registry, add_registration, find_registration
from ruletide.model.errors import OptionError
from ruletide.model.itemsets import Kind
from ruletide.model.query import Query
from ruletide.model.spelling import unknown_name_message
from ruletide.model.taxonomy import Taxonomy

Settings = Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True)
class QueryPlan:
    algorithms: Mapping[str, Registration[Algorithm]]
    metrics: Mapping[str, Registration[Metric]]
    settings: Settings
    query: Query = field(default_factory=Query)

    @staticmethod
    def of(registry: Registry, settings: Settings | None, options: Mapping[str, Any]) -> QueryPlan:
        plan = QueryPlan(registry.algorithms, registry.metrics, settings or {}).override(options)
        for name in plan.settings.keys() - plan.metrics.keys():
            raise OptionError(f"settings: {unknown_name_message('metric', name, plan.metrics)}")
        for name, own in plan.settings.items():
            if not isinstance(own, Mapping):
                raise OptionError(f"the settings of {name!r} must be a mapping, not {own!r}")
        return plan

    def algorithm_for(self, kind: Kind) -> Registration[Algorithm]:
        """The one that was asked for, or else the first that declares that kind."""
        asked = find_registration(self.algorithms, "algorithm", self.query.algorithm)
        offers = asked, *self.algorithms.values()
        return next(o for o in offers if kind in ("all", *getattr(o.obj, "kinds", ())))

    def override(self, options: Mapping[str, Any]) -> QueryPlan:
        """With other options. A metric may be given as itself, in place of its name."""
        if not options:
            return self
        options, metrics = dict(options), dict(self.metrics)

        def name_of(given: Any) -> str:
            if isinstance(given, str):
                return given
            metric = as_metric(given)
            add_registration(metrics, "metric", Registration(metric, metric.formula.__module__))
            return metric.name

        if (asked := options.get("metrics")) is not None:
            several = isinstance(asked, Iterable) and not isinstance(asked, str)
            options["metrics"] = [name_of(given) for given in (asked if several else [asked])]
        if options.get("sort_by") is not None:
            options["sort_by"] = name_of(options["sort_by"])
        if options.get("taxonomy") is not None:
            options["taxonomy"] = _as_taxonomy(options["taxonomy"])
        query = self.query.override(options)
        for level in query.level:
            if level not in query.taxonomy.levels:
                raise OptionError(unknown_name_message("level", level, query.taxonomy.levels))
        find_registration(self.algorithms, "algorithm", query.algorithm)
        for name in query.columns:
            find_registration(metrics, "metric", name)
        return replace(self, metrics=metrics, query=query)


def _as_taxonomy(given: Any) -> Taxonomy:
    if isinstance(given, Taxonomy):
        return given
    if isinstance(given, Mapping):  # as it is saved
        try:
            return msgspec.convert(given, Taxonomy)
        except msgspec.ValidationError as error:
            raise OptionError(f"taxonomy is a file, a data frame or a Taxonomy: {error}") from None
    from ruletide.ingest.taxonomy import read_taxonomy

    return read_taxonomy(given)

"""A query with its plugins found, so that a wrong name is refused before any data is read."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ruletide.model.errors import OptionError
from ruletide.model.query import Query, unknown
from ruletide.protocols.algorithm import Algorithm
from ruletide.protocols.metric import Metric
from ruletide.registry import Offer, Registry, add_offer, as_metric, find_offer

Settings = Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True)
class Plan:
    algorithms: Mapping[str, Offer[Algorithm]]
    metrics: Mapping[str, Offer[Metric]]
    settings: Settings
    query: Query = field(default_factory=Query)

    @staticmethod
    def of(registry: Registry, settings: Settings | None, options: Mapping[str, Any]) -> Plan:
        plan = Plan(registry.algorithms, registry.metrics, settings or {}).override(options)
        for name in plan.settings.keys() - plan.metrics.keys() - plan.algorithms.keys():
            raise OptionError(f"settings: {unknown('metric', name, plan.metrics)}")
        return plan

    @property
    def algorithm(self) -> Offer[Algorithm]:
        return find_offer(self.algorithms, "algorithm", self.query.algorithm)

    @property
    def columns(self) -> list[Offer[Metric]]:
        return [find_offer(self.metrics, "metric", name) for name in self.query.columns]

    def override(self, options: Mapping[str, Any]) -> Plan:
        """With other options. A metric may be given as itself, in place of its name."""
        options, metrics = dict(options), dict(self.metrics)

        def name_of(given: Any) -> str:
            if isinstance(given, str):
                return given
            metric = as_metric(given)
            add_offer(metrics, "metric", Offer(metric, metric.formula.__module__))
            return metric.name

        if (asked := options.get("metrics")) is not None:
            several = isinstance(asked, Iterable) and not isinstance(asked, str)
            options["metrics"] = [name_of(given) for given in (asked if several else [asked])]
        if options.get("sort_by") is not None:
            options["sort_by"] = name_of(options["sort_by"])
        plan = replace(self, metrics=metrics, query=self.query.override(options))
        _ = plan.algorithm, plan.columns
        return plan

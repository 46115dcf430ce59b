"""A query with its plugins found, so that a wrong name is refused before any data is read."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from ruletide.model.errors import OptionError
from ruletide.model.itemsets import Kind
from ruletide.model.query import Query, unknown
from ruletide.model.taxonomy import Taxonomy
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
        for name in plan.settings.keys() - plan.metrics.keys():
            raise OptionError(f"settings: {unknown('metric', name, plan.metrics)}")
        for name, own in plan.settings.items():
            if not isinstance(own, Mapping):
                raise OptionError(f"the settings of {name!r} must be a mapping, not {own!r}")
        return plan

    def algorithm_for(self, kind: Kind) -> Offer[Algorithm]:
        """The one that was asked for, or else the first that declares that kind."""
        asked = find_offer(self.algorithms, "algorithm", self.query.algorithm)
        offers = asked, *self.algorithms.values()
        return next(o for o in offers if kind in ("all", *getattr(o.thing, "kinds", ())))

    def override(self, options: Mapping[str, Any]) -> Plan:
        """With other options. A metric may be given as itself, in place of its name."""
        if not options:
            return self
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
        if options.get("taxonomy") is not None:
            options["taxonomy"] = _as_taxonomy(options["taxonomy"])
        query = self.query.override(options)
        for level in query.level:
            if level not in query.taxonomy.levels:
                raise OptionError(unknown("level", level, query.taxonomy.levels))
        find_offer(self.algorithms, "algorithm", query.algorithm)
        for name in query.columns:
            find_offer(metrics, "metric", name)
        return replace(self, metrics=metrics, query=query)


def _as_taxonomy(given: Any) -> Taxonomy:
    if isinstance(given, Taxonomy):
        return given
    if isinstance(given, Mapping):  # as it is saved
        try:
            return msgspec.convert(given, Taxonomy)
        except msgspec.ValidationError as error:
            raise OptionError(f"taxonomy is a file, a data frame or a Taxonomy: {error}") from None
    from ruletide.readers.taxonomy import read_taxonomy

    return read_taxonomy(given)

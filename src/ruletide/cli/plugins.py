"""`ruletide plugins`."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from math import isfinite
from typing import TYPE_CHECKING, Any

from ruletide.cli.groups import PluginFlags
from ruletide.cli.terminal import show

if TYPE_CHECKING:
    from ruletide.hooks.metric import Metric
    from ruletide.hooks.registry import Registration
    from ruletide.results.display import TextTable


def plugins(given: PluginFlags) -> None:
    """List the algorithms, metrics, sources and sinks, and the plugin that gives each."""
    from ruletide.hooks.metric import summary
    from ruletide.hooks.registry import Registry

    registry = Registry(given.plugin)
    algorithms = [offer.obj for offer in registry.algorithms.values()]
    metrics = [offer.obj for offer in registry.metrics.values()]
    about: dict[str, list[Any]] = {
        "better": [metric.better for metric in metrics],
        "range": [spell_range(metric) for metric in metrics],
        "help": [f"{m.help} ({m.source})" if m.source else m.help for m in metrics],
    }
    show(_listing("algorithm", registry.algorithms, help=[*map(summary, algorithms)]), sys.stdout)
    print()
    show(_listing("metric", registry.metrics, **about), sys.stdout)
    ends: dict[str, Mapping[str, Registration[Any]]] = {
        "source": registry.sources,
        "sink": registry.sinks,
    }
    for kind, offers in ends.items():
        print()
        show(_listing(kind, offers, help=[summary(o.obj) for o in offers.values()]), sys.stdout)


def spell_range(metric: Metric) -> str:
    """Nothing, if it has no bounds."""
    return "{:.3g} to {:.3g}".format(*metric.range) if any(map(isfinite, metric.range)) else ""


def _listing(kind: str, offers: Mapping[str, Registration[Any]], **about: list[Any]) -> TextTable:
    from ruletide.results.display import TextColumn, TextTable

    columns = {kind: list(offers), "plugin": [offer.plugin for offer in offers.values()], **about}
    return TextTable(
        [
            TextColumn(name, cells, left=True, wraps=name == "help")
            for name, cells in columns.items()
        ]
    )

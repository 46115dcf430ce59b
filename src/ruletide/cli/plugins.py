"""`ruletide plugins`: listing what the installed and given plugins provide."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from math import isfinite
from typing import TYPE_CHECKING, Any

from ruletide.cli.flag_groups import PluginFlags
from ruletide.cli.terminal import show

if TYPE_CHECKING:
    from ruletide.hooks.dispatch import Registration
    from ruletide.hooks.metric import Metric


def plugins(given: PluginFlags) -> None:
    """List the algorithms, metrics, kinds of finding, recommenders and connectors, by plugin."""
    from ruletide.hooks.registry import Registry

    registry = Registry(given.plugin)
    metrics = [each.obj for each in registry.metrics.values()]
    _show_listing("algorithm", registry.algorithms)
    print()
    _show_listing(
        "metric",
        registry.metrics,
        better=[metric.better for metric in metrics],
        range=[format_range(metric) for metric in metrics],
        help=[f"{m.help} ({m.source})" if m.source else m.help for m in metrics],
    )
    print()
    kinds = registry.finding_kinds
    _show_listing("finding", kinds, help=[each.obj.help for each in kinds.values()])
    for kind in "recommender", "source", "sink", "reader", "decoder":
        print()
        _show_listing(kind, getattr(registry, f"{kind}s"))


def format_range(metric: Metric) -> str:
    """Return a metric's range as text, or "" if it has no bounds."""
    return "{:.3g} to {:.3g}".format(*metric.range) if any(map(isfinite, metric.range)) else ""


def _show_listing(kind: str, registered: Mapping[str, Registration[Any]], **about: Any) -> None:
    """Print each name and its plugin, then the columns `about`, or else its docstring's summary."""
    from ruletide.hooks.metric import docstring_summary
    from ruletide.results.display import text_table

    columns = {kind: list(registered), "plugin": [each.plugin for each in registered.values()]}
    columns |= about or {"help": [docstring_summary(each.obj) for each in registered.values()]}
    show(text_table(columns, wrapping=["help"]), sys.stdout)

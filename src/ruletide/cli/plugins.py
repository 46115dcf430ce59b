"""`ruletide plugins`."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ruletide.cli.groups import PluginFlags
from ruletide.cli.terminal import show

if TYPE_CHECKING:
    from ruletide.registry import Offer
    from ruletide.snapshot.display import Grid


def plugins(given: PluginFlags) -> None:
    """List the algorithms and metrics, and the plugin that gives each."""
    from ruletide.protocols.metric import summary
    from ruletide.registry import Registry

    registry = Registry(given.plugin)
    algorithms = [offer.thing for offer in registry.algorithms.values()]
    metrics = [offer.thing for offer in registry.metrics.values()]
    better, helps = [metric.better for metric in metrics], [metric.help for metric in metrics]
    show(_listing("algorithm", registry.algorithms, help=[*map(summary, algorithms)]), sys.stdout)
    print()
    show(_listing("metric", registry.metrics, better=better, help=helps), sys.stdout)


def _listing(kind: str, offers: Mapping[str, Offer[Any]], **about: list[Any]) -> Grid:
    from ruletide.snapshot.display import Column, Grid

    columns = {kind: list(offers), "plugin": [offer.plugin for offer in offers.values()], **about}
    return Grid(
        [Column(name, cells, left=True, wraps=name == "help") for name, cells in columns.items()]
    )

"""Exact association rules from a live stream of baskets."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ruletide.cluster.errors import ClusterError as ClusterError
    from ruletide.cluster.streams.runner import ClusterRunner as ClusterRunner
    from ruletide.cluster.table import ClusterTable as ClusterTable
    from ruletide.miner import Miner as Miner
    from ruletide.miner import mine as mine
    from ruletide.model.arrays import Rows as Rows
    from ruletide.model.baskets import Baskets as Baskets
    from ruletide.model.errors import InputError as InputError
    from ruletide.model.errors import OptionError as OptionError
    from ruletide.model.errors import PluginError as PluginError
    from ruletide.model.errors import Rejected as Rejected
    from ruletide.model.errors import RuletideError as RuletideError
    from ruletide.model.errors import StateError as StateError
    from ruletide.model.errors import TooManyPatterns as TooManyPatterns
    from ruletide.model.event import Event as Event
    from ruletide.model.itemsets import Itemsets as Itemsets
    from ruletide.model.itemsets import Task as Task
    from ruletide.model.rule import Change as Change
    from ruletide.model.rule import Itemset as Itemset
    from ruletide.model.rule import Recommendation as Recommendation
    from ruletide.model.rule import Rule as Rule
    from ruletide.model.taxonomy import Taxonomy as Taxonomy
    from ruletide.protocols.address import Address as Address
    from ruletide.protocols.algorithm import Algorithm as Algorithm
    from ruletide.protocols.metric import Metric as Metric
    from ruletide.protocols.metric import RuleCounts as RuleCounts
    from ruletide.protocols.metric import RuleTables as RuleTables
    from ruletide.protocols.metric import metric as metric
    from ruletide.protocols.parts import Part as Part
    from ruletide.protocols.parts import PartedSource as PartedSource
    from ruletide.protocols.sink import Delivery as Delivery
    from ruletide.protocols.sink import Refused as Refused
    from ruletide.protocols.sink import RetryAfter as RetryAfter
    from ruletide.protocols.sink import Sink as Sink
    from ruletide.protocols.source import Batch as Batch
    from ruletide.protocols.source import Gap as Gap
    from ruletide.protocols.source import Source as Source
    from ruletide.protocols.view import Counts as Counts
    from ruletide.protocols.view import View as View
    from ruletide.readers import read as read
    from ruletide.registry import hookimpl as hookimpl
    from ruletide.service.mapping import Fields as Fields
    from ruletide.service.runner import Runner as Runner
    from ruletide.snapshot import Snapshot as Snapshot
    from ruletide.windows.window import Landmark as Landmark
    from ruletide.windows.window import Sliding as Sliding
    from ruletide.windows.window import Tumbling as Tumbling

# Each name is imported when it is first used, so that `import ruletide` loads no numba.
_NAMES = {
    "cluster.errors": ["ClusterError"],
    "cluster.table": ["ClusterTable"],
    "cluster.streams.runner": ["ClusterRunner"],
    "miner": ["Miner", "mine"],
    "model.arrays": ["Rows"],
    "model.baskets": ["Baskets"],
    "model.errors": [
        *("RuletideError", "InputError", "OptionError"),
        *("PluginError", "Rejected", "StateError", "TooManyPatterns"),
    ],
    "model.event": ["Event"],
    "model.itemsets": ["Itemsets", "Task"],
    "model.rule": ["Change", "Itemset", "Recommendation", "Rule"],
    "model.taxonomy": ["Taxonomy"],
    "protocols.address": ["Address"],
    "protocols.algorithm": ["Algorithm"],
    "protocols.metric": ["Metric", "RuleCounts", "RuleTables", "metric"],
    "protocols.parts": ["Part", "PartedSource"],
    "protocols.sink": ["Delivery", "Refused", "RetryAfter", "Sink"],
    "protocols.source": ["Batch", "Gap", "Source"],
    "protocols.view": ["Counts", "View"],
    "readers": ["read"],
    "registry": ["hookimpl"],
    "service.mapping": ["Fields"],
    "service.runner": ["Runner"],
    "snapshot": ["Snapshot"],
    "windows.window": ["Landmark", "Sliding", "Tumbling"],
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version(__name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__

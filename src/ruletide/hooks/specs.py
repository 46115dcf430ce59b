"""The specifications of the hooks that a plugin may implement."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Protocol

import pluggy

from ruletide.hooks.algorithm import Algorithm
from ruletide.hooks.decoder import Decoder
from ruletide.hooks.finding_kind import FindingKind
from ruletide.hooks.metric import Metric
from ruletide.hooks.reader import Reader
from ruletide.hooks.recommender import Recommender
from ruletide.hooks.sink import Sink
from ruletide.hooks.source import Source
from ruletide.model.errors import Rejected

if TYPE_CHECKING:
    from ruletide.results.snapshot import Snapshot

hookspec = pluggy.HookspecMarker("ruletide")


class Hooks(Protocol):
    """The functions that a plugin may define, each marked with `@ruletide.hookimpl`.

    >>> import ruletide
    >>> class Reporter:
    ...     @ruletide.hookimpl
    ...     def ruletide_rejected(self, reason):
    ...         print("left out:", reason)
    >>> ruletide.Miner(plugins=[Reporter()]).remove("r1")
    left out: unknown_id
    """

    @hookspec
    def ruletide_algorithms(self) -> Iterable[Algorithm]:
        """Return algorithms. This is called once for each miner, so they may keep state."""

    @hookspec
    def ruletide_metrics(self) -> Iterable[Metric]:
        """Return metrics."""

    @hookspec
    def ruletide_finding_kinds(self) -> Iterable[FindingKind]:
        """Return kinds of finding. Their findings follow the bundles and the substitutes."""

    @hookspec
    def ruletide_recommenders(self) -> Iterable[Recommender]:
        """Return recommenders. `Miner.recommend` uses the last, so any replaces the default."""

    @hookspec
    def ruletide_sources(self) -> Iterable[type[Source]]:
        """Return source classes. Each is made from an address whose scheme is its `name`."""

    @hookspec
    def ruletide_sinks(self) -> Iterable[type[Sink]]:
        """Return sink classes. Each is made from an address whose scheme is its `name`."""

    @hookspec
    def ruletide_readers(self) -> Iterable[type[Reader]]:
        """Return reader classes. Each opens the files of one format."""

    @hookspec
    def ruletide_decoders(self) -> Iterable[type[Decoder]]:
        """Return decoder classes. Each is made from an address whose scheme is its `name`."""

    @hookspec
    def ruletide_snapshot(self, snapshot: Snapshot) -> None:
        """Receive the snapshot of each window boundary, as a subscriber does."""

    @hookspec
    def ruletide_rejected(self, event: object, reason: str, error: Rejected) -> None:
        """Handle an event that was rejected. The miner then goes on instead of raising."""

"""The snapshots that requests are answered from: mined now, or read from the history."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache, partial
from threading import Lock
from time import monotonic
from typing import Any, TypeVar

import msgspec
import numpy as np
from litestar.exceptions import NotFoundException, ServiceUnavailableException

from ruletide.model.errors import OptionError, RuletideError
from ruletide.model.event import Item
from ruletide.model.query import Query
from ruletide.model.spelling import unknown_name_message
from ruletide.model.tuning import tuning
from ruletide.query.run import ProgressCallback
from ruletide.results.json_export import rules_pieces
from ruletide.results.packed import StoredSnapshot
from ruletide.results.snapshot import Snapshot
from ruletide.service.http.executor import BoundedExecutor
from ruletide.service.http.streaming import Downloads
from ruletide.service.status import Boundary, RunnerStatusView

T = TypeVar("T")
Items = tuple[Item, ...]


class SnapshotCache:
    def __init__(self, feed: RunnerStatusView) -> None:
        self.feed = feed
        # Apart, so that a till never waits behind an analyst's query, or their browsing.
        self.mining = BoundedExecutor(running=2, waiting=8)
        self.reading = BoundedExecutor(running=2, waiting=32)
        self.recommending = BoundedExecutor(running=4, waiting=1024)
        self.downloads = Downloads(4)
        self.rule_at = lru_cache(maxsize=4096)(self._find)
        self._serving: dict[str | None, Snapshot] = {}
        self._serving_sequence: int | None = None
        self._stale_at = 0.0
        self._failure: str | None = None
        self._refreshing = Lock()
        taxonomy = self.query.taxonomy
        self._counts_as: Callable[[Item], list[Item]] | None = taxonomy and partial(
            taxonomy.labels_at, levels=self.query.levels
        )

    @property
    def query(self) -> Query:
        """The process's own."""
        return self.feed.miner.query

    def remember(self, snapshot: Snapshot) -> None:
        """Note the latest boundary's taxonomy, which a kept snapshot lacks."""
        self._counts_as = snapshot.counts_as

    def now(
        self, options: Mapping[str, Any], progress: ProgressCallback | None = None
    ) -> dict[str | None, Snapshot]:
        """By group, which is None unless `by` is set."""
        found = self.feed.miner.snapshots(progress=progress, **options)
        return {snapshot.group: snapshot for snapshot in found}

    def history(self, group: str | None) -> list[Boundary]:
        return [entry for entry in self.feed.history() if entry.group == group]

    def kept(self, sequence: int, group: str | None) -> StoredSnapshot:
        self._check_listed(sequence, group)
        kept = self.feed.kept(sequence, group)
        if kept is None:
            raise NotFoundException(f"snapshot {sequence} has just left the history")
        return kept

    def at(self, sequence: int, group: str | None) -> Snapshot:
        return replace(self.kept(sequence, group).snapshot(), counts_as=self._counts_as)

    def latest(self, group: str | None) -> Snapshot:
        """The latest boundary's snapshot or, before there is one, a recent one of the window."""
        with self._refreshing:
            history = self.feed.history()
            if not history:
                return _of_group(self._lately(), group)
            sequence = history[-1].sequence
            if sequence != self._serving_sequence:
                self._serving, self._serving_sequence = {}, sequence
            if group not in self._serving:
                self._serving[group] = self.at(sequence, group)
            return self._serving[group]

    def _lately(self) -> dict[str | None, Snapshot]:
        """The open window. A failure is kept too, or every call would mine it again."""
        if monotonic() >= self._stale_at:
            try:
                self._serving, self._failure = self.now({}), None
            except RuletideError as error:
                self._failure = str(error)
            self._stale_at = monotonic() + tuning.recommend_max_age_s
        if self._failure:
            raise ServiceUnavailableException(f"the window has no rules: {self._failure}")
        return self._serving

    def _check_listed(self, sequence: int, group: str | None) -> None:
        history = self.feed.history()
        groups = {entry.group: entry for entry in history if entry.sequence == sequence}
        if not groups:
            kept = f"has {history[0].sequence} to {history[-1].sequence}" if history else "is empty"
            raise NotFoundException(f"there is no snapshot {sequence}; the history {kept}")
        _of_group(groups, group)

    def _find(self, sequence: int, group: str | None, antecedent: Items, consequent: Items) -> Any:
        """The rule with these sides, as its JSON has it, or None."""
        if (kept := self.feed.kept(sequence, group)) is None:
            return None
        rules = kept.snapshot().rules
        left, right = map(rules.sets.find, (antecedent, consequent))
        rows = np.flatnonzero(
            (rules.splits.antecedent == left) & (rules.splits.consequent == right)
        )
        return next(iter(msgspec.json.decode(b"".join(rules_pieces(rules.take(rows))))), None)


def _of_group(groups: Mapping[str | None, T], group: str | None) -> T:
    if group in groups:
        return groups[group]
    names = sorted(filter(None, groups))
    if group is None and names:
        raise OptionError(f"there is a snapshot for each group; set group to one of {names}")
    if group is None or not names:
        raise NotFoundException("that snapshot has no groups")
    raise NotFoundException(unknown_name_message("group", group, names))

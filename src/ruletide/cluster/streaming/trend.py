"""Counts a trend's steps on a cluster's shards."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ruletide.cluster.mining.shard import ViewSummary
from ruletide.cluster.mining.sharded_view import ShardSession
from ruletide.cluster.mining.spellings import Spellings
from ruletide.model.arrays import Longs
from ruletide.model.event import Item
from ruletide.windows.keyed_baskets import Contents, StepQuery, Terms


class ShardedStepCounter:
    """Implements `StepCounter`, given what `open_keyed_copy` returned on each shard.

    With `spellings`, the labels that are shown alike are one item.
    """

    def __init__(
        self,
        session: ShardSession,
        opened: Sequence[tuple[ViewSummary, Contents]],
        spellings: Spellings | None,
    ) -> None:
        self._session, self._contents = session, [contents for _, contents in opened]
        summaries = [summary for summary, _ in opened]
        self._view = session.view(summaries)  # the shards keep their copies while this lives
        self._spellings = spellings and spellings.carried_to(summaries)
        self._spelt_as = defaultdict[Item, list[Item]](list)
        for label in self._view.labels(self._view.header().items):
            self._spelt_as[self.shown(label)].append(label)

    def shown(self, label: Item) -> Item:
        return self._spellings.shown(label) if self._spellings else label

    def contents(self) -> Contents:
        _, n_baskets, n_timed, earliest, latest = zip(*self._contents, strict=True)
        totals = sum(n_baskets), sum(n_timed), min(earliest), max(latest)
        return Contents(list(self._spelt_as), *totals)

    def count_steps(self, query: StepQuery) -> Longs:
        sides = map(self.in_every_spelling, (query.given, query.antecedent, query.consequent))
        query = StepQuery(query.edges, query.by_time, *sides)
        arguments = {part.shard: (part.handle, query) for part in self._view.parts}
        counts = self._session.call_selected("count_steps", arguments).values()
        return sum(counts, np.zeros((4, len(query.edges[1:])), np.int64))

    def in_every_spelling(self, terms: Terms) -> Terms:
        return [[label for shown in term for label in self._spelt_as[shown]] for term in terms]

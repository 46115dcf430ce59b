"""Frequent itemsets over shards: each proposes its own, and the others count what they lack.

This is Partition (Savasere, Omiecinski and Navathe, 1995), with thresholds that need not be in
proportion. A set that stays below every shard's threshold t has a count of at most sum(t - 1).
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ruletide.cluster.mining.levels import CountExtensions, LevelwiseSearch
from ruletide.cluster.mining.shard import RemoteView
from ruletide.engine.rules.filters import of_kind
from ruletide.engine.rules.lattice import Lattice
from ruletide.engine.views.trie import EMPTY, ItemsetTrie
from ruletide.engine.views.view import BaseView
from ruletide.model.errors import PluginError, TooManyPatterns
from ruletide.model.itemsets import Itemsets, Task

#: A shard may propose this many sets beyond the budget, or beyond `_MAX_SKEW` times another's.
_PROPOSAL_SLACK = 50_000
_MAX_SKEW = 8
#: The kinds of itemsets other than "all" are picked from all the frequent ones, up to this many.
_MAX_SETS_TO_CONDENSE = 1_000_000


@dataclass(frozen=True)
class PartitionSearch:
    """A search of `view`, whose baskets are in `parts`, by the `algorithm` that the shards run.

    `call(method, arguments, parts)` calls a method of `Shard` for each of some parts, with
    `arguments(part)`. If it `is_incremental`, algorithms may carry their state between searches.
    """

    view: BaseView
    parts: Sequence[RemoteView]
    call: Callable[..., dict[RemoteView, Any]]
    count_extensions: CountExtensions
    algorithm: str
    is_incremental: bool

    def run(self, task: Task) -> Itemsets:
        """Return the task's itemsets, by proposals or, if those blow up, level by level.

        Raises `TooManyPatterns` only if the true answer is over budget, however skewed the shards.
        """
        padded = replace(task, budget=task.budget + _PROPOSAL_SLACK)
        capped = replace(task, budget=min(task.budget, _MAX_SETS_TO_CONDENSE))
        found = self.by_proposals(padded if task.kind == "all" else capped)
        if found is None:
            # What reaches the whole count in one shard is frequent, so most blow-ups show quickly.
            whole_counts = dict.fromkeys(self.parts, task.min_count)
            if task.kind == "all" and None in self._propose(task, whole_counts, False):
                raise TooManyPatterns
            pair_task = replace(padded, max_length=min(task.max_length, 2))
            pairs = replace(self, is_incremental=False).by_proposals(pair_task, allow_skew=True)
            found = LevelwiseSearch(self.view, self.count_extensions, task).run(pairs)
        elif task.kind not in ("all", "self-sufficient"):  # the query itself tests the latter
            lattice = Lattice(found, self.view)
            nodes = of_kind(lattice, lattice.members, task.kind)
            rows = lattice.trie.rows(nodes).renumber(lattice.ids)
            found = Itemsets.from_rows(rows, lattice.trie.count[nodes])
        task.check(int(np.count_nonzero(found.count)))
        return found

    def by_proposals(self, task: Task, allow_skew: bool = False) -> Itemsets | None:
        """Return all frequent sets, or None if a shard proposes too many, or far more than another.

        Raises `PluginError` if the algorithm gave a set without its subsets.
        """
        sizes = [part.n for part in self.parts]
        min_counts = dict(zip(self.parts, shard_thresholds(sizes, task.min_count), strict=True))
        proposers = {part: count for part, count in min_counts.items() if count <= part.n}
        n_sets = self._propose(task, proposers, self.is_incremental and task.kind == "all")
        if None in n_sets:
            return None
        if not allow_skew and max(n_sets) > _PROPOSAL_SLACK + _MAX_SKEW * min(n_sets):
            return None
        task.progress(0.5)

        trie, proposed = ItemsetTrie(self.view.n_ids, max(n_sets)), {}
        for part, found in self.call("take_proposals", parts=[*proposers]).items():
            is_set = found.count > 0
            proposed[part] = trie.add(found.renumber(part.to_global))[is_set], found.count[is_set]
        counts = np.zeros(len(trie), np.int64)
        # A shard that did not propose a set has it in fewer baskets than its threshold.
        max_uncounted = np.full(len(trie), sum(min_counts.values()) - len(min_counts))
        for part, (nodes, local_counts) in proposed.items():
            counts[nodes] += local_counts
            max_uncounted[nodes] -= min_counts[part] - 1

        to_count = {}
        for part in self.parts:
            is_needed = (counts + max_uncounted >= task.min_count) & (min_counts[part] > 1)
            is_needed[proposed[part][0] if part in proposed else []] = False
            if is_needed.any():
                to_count[part] = np.flatnonzero(is_needed)
        replies = self.call(
            "count_many", lambda p: (trie.rows(to_count[p]).renumber(p.to_local),), [*to_count]
        )
        for part, local_counts in replies.items():
            counts[to_count[part]] += local_counts
        trie.count[:], frequent = counts, np.flatnonzero(counts >= task.min_count)
        trie.count[EMPTY] = self.view.n
        if (trie.count[trie.parent[frequent]] < task.min_count).any():  # Kernels don't check this.
            raise PluginError(
                f"the algorithm {self.algorithm!r} gave a set without all of its subsets"
            )
        return trie.itemsets(frequent)

    def _propose(self, task: Task, min_counts: dict[RemoteView, int], follow: bool) -> list[Any]:
        """Have some shards mine, each at its count. Return what each `Shard.propose` returns."""
        is_frequent = self.view.item_counts >= task.min_count

        def arguments(part: RemoteView) -> tuple[Any, ...]:
            limits = min_counts[part], task.max_length, task.budget
            return part.local_ids(is_frequent), self.algorithm, limits, follow

        return list(self.call("propose", arguments, [*min_counts]).values())


def shard_thresholds(sizes: Sequence[int], min_count: int) -> list[int]:
    """Return a minimum count for each shard, in proportion to its size.

    A low count makes every subset of a basket frequent. So the smallest shards abstain, by getting
    a count above their size, for as long as that lowers the others' counts only a little.
    """
    slack, abstain_budget, n_remaining = min_count - 1, (min_count - 1) // 8, sum(sizes)
    counts = [0] * len(sizes)
    for shard in sorted(range(len(sizes)), key=sizes.__getitem__):
        size = sizes[shard]
        share = size if size <= abstain_budget else slack * size // n_remaining
        abstain_budget -= size
        counts[shard], slack, n_remaining = share + 1, slack - share, n_remaining - size
    return counts

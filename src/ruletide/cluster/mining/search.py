"""Frequent itemsets over shards: each proposes its own, and the others count what they lack.

This is Partition (Savasere, Omiecinski and Navathe, 1995), with thresholds that need not be in
proportion. A set that stays below every shard's threshold t has a count of at most sum(t - 1).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ruletide.cluster.mining.levels import by_levels
from ruletide.engine.rules.kinds import of_kind
from ruletide.engine.rules.lattice import Lattice
from ruletide.engine.views.trie import EMPTY, ItemsetTrie
from ruletide.model.errors import PluginError, TooManyPatterns
from ruletide.model.itemsets import Itemsets, Task

if TYPE_CHECKING:
    from ruletide.cluster.mining.view import ShardedView

#: Beyond this many proposals, a shard with `_LOPSIDED` times another's is taken to have blown up.
_FEW, _LOPSIDED = 50_000, 8
#: Closed sets and their like are picked from all the frequent ones, up to this many.
_MOST_TO_WEED = 1_000_000


def search(view: ShardedView, algorithm: str, task: Task) -> Itemsets:
    """Only the true answer can overrun the task's budget, however the baskets are shared out."""
    budget = task.budget + _FEW if task.kind == "all" else min(task.budget, _MOST_TO_WEED)
    found = _by_proposals(view, algorithm, replace(task, budget=budget))
    if found is None:
        if task.kind == "all":
            _check_each_alone(view, algorithm, task)
        passing = view.as_table()
        of_pairs = replace(task, max_length=min(task.max_length, 2), budget=task.budget + _FEW)
        found = by_levels(view, task, _by_proposals(passing, algorithm, of_pairs, even=False))
    elif task.kind != "all":
        lattice = Lattice(found, view)
        nodes = of_kind(lattice, lattice.members, task.kind)
        rows = lattice.trie.rows(nodes).renumber(lattice.ids)
        found = Itemsets.from_rows(rows, lattice.trie.count[nodes])
    task.check(int(np.count_nonzero(found.count)))
    return found


def thresholds(sizes: Sequence[int], min_count: int) -> list[int]:
    """A count for each shard, in proportion to its size. One above its size lets it abstain.

    A low count makes every subset of a basket frequent, so the smallest shards abstain for as long
    as that costs the others little.
    """
    slack, spare, rest = min_count - 1, (min_count - 1) // 8, sum(sizes)
    counts = [0] * len(sizes)
    for shard in sorted(range(len(sizes)), key=sizes.__getitem__):
        size = sizes[shard]
        share = size if size <= spare else slack * size // rest
        spare -= size
        counts[shard], slack, rest = share + 1, slack - share, rest - size
    return counts


def _check_each_alone(view: ShardedView, algorithm: str, task: Task) -> None:
    """What reaches the whole count in one shard is frequent, which shows most blow-ups quickly."""
    limits = task.min_count, task.max_length, task.budget
    amounts = view.ask(
        "propose", lambda part: (view.frequent(part, task.min_count), algorithm, limits, False)
    )
    if None in amounts.values():
        raise TooManyPatterns


def _by_proposals(
    view: ShardedView, algorithm: str, task: Task, even: bool = True
) -> Itemsets | None:
    """All frequent sets; None if a shard has too many, or if they are not `even` enough."""
    sizes = [part.n for part in view.parts]
    least = dict(zip(view.parts, thresholds(sizes, task.min_count), strict=True))
    proposers = [part for part in view.parts if least[part] <= part.n]
    amounts = view.ask(
        "propose",
        lambda part: (
            view.frequent(part, task.min_count),
            algorithm,
            (least[part], task.max_length, task.budget),
            view.follows and task.kind == "all",
        ),
        proposers,
    ).values()
    if None in amounts or (even and max(amounts) > _FEW + _LOPSIDED * min(amounts)):
        return None
    task.progress(0.5)

    trie, proposed = ItemsetTrie(view.n_ids, max(amounts)), {}
    for part, found in view.ask("proposals", parts=proposers).items():
        sets = found.count > 0
        proposed[part] = trie.add(found.renumber(part.ours))[sets], found.count[sets]
    counts = np.zeros(len(trie), np.int64)
    unseen = np.full(len(trie), sum(least.values()) - len(least))  # the most that a count may lack
    for part, (nodes, own) in proposed.items():
        counts[nodes] += own
        unseen[nodes] -= least[part] - 1

    lacking = {}
    for part in view.parts:
        wanted = (counts + unseen >= task.min_count) & (least[part] > 1)
        wanted[proposed[part][0] if part in proposed else []] = False
        if wanted.any():
            lacking[part] = np.flatnonzero(wanted)
    answers = view.ask(
        "count_many", lambda part: (trie.rows(lacking[part]).renumber(part.theirs),), [*lacking]
    )
    for part, own in answers.items():
        counts[lacking[part]] += own
    trie.count[:], frequent = counts, np.flatnonzero(counts >= task.min_count)
    trie.count[EMPTY] = view.n
    if (trie.count[trie.parent[frequent]] < task.min_count).any():  # kernels would trust it
        raise PluginError(f"the algorithm {algorithm!r} gave a set without all of its subsets")
    return trie.itemsets(frequent)

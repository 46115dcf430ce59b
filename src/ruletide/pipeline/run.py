"""The steps of a query, in the order in which its options apply."""

from __future__ import annotations

import reprlib
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ruletide.model.arrays import Floats, Indices, Ints
from ruletide.model.errors import TooManyPatterns
from ruletide.model.extent import Extent
from ruletide.model.itemsets import Itemsets, Task
from ruletide.model.query import Query
from ruletide.pipeline.plan import Plan
from ruletide.protocols.view import View
from ruletide.rules.generate import Splits, generate
from ruletide.rules.lattice import Lattice
from ruletide.rules.measure import RuleArrays, measure
from ruletide.rules.rank import best_first
from ruletide.snapshot import Snapshot, columns

Progress = Callable[[float], None]


def run(plan: Plan, view: View, extent: Extent, progress: Progress | None = None) -> Snapshot:
    query, counting = plan.query, "itemsets"
    max_length = min(query.max_length or view.n_ids, view.n_ids)
    task = Task(query.threshold(view.n), max_length, query.max_patterns)
    try:
        found = _find(plan, view, replace(task, progress=progress) if progress else task)
        counting = "rules"
        return _snapshot(plan, Lattice(found, view), extent)
    except TooManyPatterns:
        pass  # and let go of the traceback, which holds the arrays
    raise TooManyPatterns(_explain(counting, query, view))


def failed(plan: Plan, view: View, extent: Extent, error: Exception) -> Snapshot:
    """A snapshot with no rules, that says why."""
    return replace(_snapshot(plan, Lattice(Itemsets.empty(), view), extent), error=str(error))


def _find(plan: Plan, view: View, task: Task) -> Itemsets:
    if task.min_count > view.n:
        return Itemsets.empty()
    with plan.algorithm.blame("algorithm"):
        found = _checked(plan.algorithm.thing.mine(view, task), view, task)
    task.check(int(np.count_nonzero(found.count)))
    return found


def _checked(found: object, view: View, task: Task) -> Itemsets:
    """Kernels don't check bounds, so what a plugin returns is checked before they see it."""
    if not isinstance(found, Itemsets):
        raise TypeError(f"it must return ruletide.Itemsets, not {type(found).__name__}")
    parent, item = (np.require(column, np.int32, ["C", "W"]) for column in found[:2])
    count = np.require(found.count, np.int64, ["C", "W"])
    if not parent.shape == item.shape == count.shape == (len(parent),):
        raise ValueError("its three arrays differ in shape")
    if (parent >= np.arange(len(parent))).any():
        raise ValueError("it lists a set before that set's parent")
    frequent = np.zeros(view.n_ids, np.bool_)
    frequent[view.header(task.min_count).items] = True
    if item.min(initial=0) < 0 or not frequent.take(item).all():
        raise ValueError("it gives an id that is not a frequent item's")
    if ((count > view.n) | (count < task.min_count) & (count != 0)).any():
        raise ValueError(f"it gives a count outside {task.min_count} to {view.n}")
    return Itemsets(parent, item, count)


def _snapshot(plan: Plan, lattice: Lattice, extent: Extent) -> Snapshot:
    query, n = plan.query, lattice.view.n
    members = lattice.members
    if query.min_length:
        members = members[lattice.trie.length[members] >= query.min_length]
    splits = generate(lattice, members if query.rules else members[:0], query)
    counts = RuleArrays(lattice, splits)
    metrics = {}
    for offer in plan.columns:
        with offer.blame("metric"):
            name = offer.thing.name
            metrics[name] = measure(offer.thing, counts, plan.settings.get(name, {}))
    rows = _choose(plan, lattice, splits, metrics | {"count": counts.count})

    sets = columns.Sets(lattice.labels, lattice.trie)
    splits = Splits(*(nodes.take(rows) for nodes in splits))
    return Snapshot(
        rules=columns.Rules(sets, splits, {name: v.take(rows) for name, v in metrics.items()}),
        itemsets=columns.Itemsets(sets, members, n, None if query.rules else query.limit),
        n_baskets=n,
        min_count=query.threshold(n),
        min_confidence=float(query.min_confidence) if query.rules else None,
        extent=extent,
    )


def _choose(plan: Plan, lattice: Lattice, splits: Splits, values: dict[str, Floats]) -> Indices:
    """The rows that pass `where`, sorted and cut to `limit`."""
    query, trie = plan.query, lattice.trie
    better = "higher" if query.sort_by == "count" else plan.metrics[query.sort_by].thing.better
    key, rows = values[query.sort_by], None
    if query.conditions:
        passed = [condition.holds(values[condition.metric]) for condition in query.conditions]
        rows = np.flatnonzero(np.logical_and.reduce(passed))
        key, splits = key.take(rows), Splits(*(nodes.take(rows) for nodes in splits))
    if not len(key):
        return np.empty(0, np.int64)
    counts, ranks = trie.count.take(splits.whole), trie.ranks()
    ties: list[Indices | Ints] = [counts.max() - counts, *map(ranks.take, splits[1:])]
    order = best_first(key, better, ties)[: query.limit]
    return order if rows is None else rows.take(order)


def _explain(counting: str, query: Query, view: View) -> str:
    header, rows, _ = view.paths()
    longest = view.labels(header.items[rows.row(int(rows.lengths.argmax()))])
    for_rules = ", raise min_confidence, set max_consequent" * (counting == "rules")
    return (
        f"more than {query.max_patterns:,} {counting} qualify. The support came to a count of "
        f"{query.threshold(view.n):,} among {view.n:,} baskets, and the longest basket has "
        f"{len(longest):,} items: {reprlib.repr(longest)}. Raise min_support or min_count"
        f"{for_rules}, set max_length, or raise max_patterns."
    )

"""The only test code that knows how a miner stores its window, and checks of its invariants."""

from collections import Counter
from contextlib import ExitStack
from itertools import pairwise
from unittest.mock import patch

import numpy as np

from ruletide.engine.kernels.edge_table import CHILD
from ruletide.engine.tree import fptree as layout
from ruletide.model.tuning import tuning

#: Sizes so small that a handful of baskets takes every path that millions would.
_TINY = {
    "initial_labels": 4,
    "tree_insert_batch": 3,
    "labels_per_insert": 1,
    "radix_bits": 2,
    "recent_value_bits": 1,
    "view_block": 5,
    "max_mask_items": 5,
    "scans_before_index": 1,
    "bitmap_block_words": 1,
    "max_staged_events": 4,
    "feed_batch": 5,
    "min_feed_batch": 2,
    "min_label_sweep": 0,
    "segment_baskets": 3,
    "encode_batch": 3,
    "top_k_probe_budget": -3,
    "max_targeted_items": 2,
    "rule_batch": 7,
    "subset_batch": 16,
    "dense_pair_items": 3,
    "pair_block_cells": 16,
    "export_chunk_rows": 50,
    "updates_per_compaction": 3,
    "candidate_batch": 1,
    "recount_batch": 40,
    "min_update_s": -1,
}


def tiny_batches():
    """Shrink the sizes now. Returns an `ExitStack` that restores them."""
    stack = ExitStack()
    stack.enter_context(patch.multiple(tuning, **_TINY))
    return stack


def quorum_of(n):
    """With 1, the event clock follows the newest event, so that a few events make boundaries."""
    return patch.object(tuning, "clock_quorum", n)


def store_of(miner):
    miner._operator.commit()
    return miner._operator.store


def values_in(miner, detached=False):
    """Each basket of the window on demand, as its money by item and its customer's key, or 0s."""
    return values_of(miner._operator.current_views(detached)[1].whole)


def stretches_in(miner, detached=False):
    """What returns the stretches of the window on demand."""
    return miner._operator.current_views(detached)[1].stretches


def stretches_at_boundary(miner):
    """For a subscriber: the stretches' baskets as `values_of` has them, and their bounds."""
    with miner._boundary_views() as (views, _):
        before, recent, bounds = views.stretches()
        return values_of(before), values_of(recent), bounds


def told_by(miner):
    return miner._tracker.told


def values_of(view):
    if view.values is None:
        header, rows, weights = view.paths()
        baskets = rows.take(np.arange(rows.n).repeat(weights)).decode(view.labels(header.items))
        return [(dict.fromkeys(items, 0), 0) for items in baskets]
    rows, _, amounts, customers = view.values.sales
    amounts = np.zeros(len(rows.values), int) if amounts is None else amounts
    lines = [*zip(view.dictionary.labels(rows.values), amounts.tolist(), strict=True)]
    money = [dict(lines[start:stop]) for start, stop in pairwise(rows.offsets)]
    return [*zip(money, [0] * rows.n if customers is None else customers.tolist(), strict=True)]


def check_store(miner):
    store = store_of(miner)
    check_tree(store.counted)
    check_tree(store._waiting)
    assert sorted([*store.timeline.slots, *store._free]) == list(range(store._n_slots))
    held = {*store.counted.slots().tolist(), *store._waiting.slots().tolist()}
    index = miner._operator.staging.index
    assert set(index.handles.values()) <= held | store.details.keys() <= {*store.timeline.slots}
    slots = store.timeline.slots
    named = zip(index.names_in(slots), slots.tolist(), strict=True)
    assert {(name, slot) for name, slot in named if name is not None} == index.handles.items()
    former = [(id, time) for id, times in index.former_times.items() for time in times]
    assert Counter(former) == Counter(name for name in index.handles if isinstance(name, tuple))


def check_tree(tree):
    nodes, header, item_counts, edges, counters = (array.tolist() for array in tree.arrays)
    rank = np.argsort(tree.item_order).tolist()

    # A node's count is the baskets through it, and paths follow the order of the items.
    through = Counter()
    for slot in tree.slots().tolist():
        node, path = int(tree.end_nodes[slot]), []
        while node != layout.ROOT:
            through[node] += 1
            path.append(rank[nodes[node][layout.ITEM]])
            node = nodes[node][layout.PARENT]
        assert path == sorted(set(path), reverse=True)
        assert len(path) == tree.lengths[slot]
    assert through == {node: nodes[node][layout.COUNT] for node in through}
    assert (tree.n_baskets, tree.n_cells) == (len(tree.slots()), through.total())

    # Each is found from its parent in just one way, and no parent has two of one item.
    found = [(parent, item, child) for parent, item, child in edges if child]
    assert len(found) == counters[layout.EDGES_IN_USE]
    for parent in [layout.ROOT, *through]:
        if first := nodes[parent][layout.FIRST_CHILD]:
            found.append((parent, nodes[first][layout.ITEM], first))
    assert sorted(edge[CHILD] for edge in found) == sorted(through)
    assert len({edge[:CHILD] for edge in found}) == len(found)
    assert all((nodes[c][layout.PARENT], nodes[c][layout.ITEM]) == (p, i) for p, i, c in found)

    # The header table links every node of each item, both ways.
    linked = []
    for item, (node, n_nodes) in enumerate(header):
        chain = []
        while node != layout.ROOT:
            assert nodes[node][layout.ITEM] == item
            assert nodes[node][layout.PREVIOUS] == (chain[-1] if chain else layout.ROOT)
            chain.append(node)
            node = nodes[node][layout.NEXT]
        assert (item_counts[item], n_nodes) == (sum(through[node] for node in chain), len(chain))
        linked += chain
    assert sorted(linked) == sorted(through)

    # Every other node that was ever used is on the free list.
    free, node = [], counters[layout.FIRST_FREE]
    while node != layout.ROOT:
        free.append(node)
        node = nodes[node][layout.NEXT]
    assert sorted([*free, *through]) == list(range(1, counters[layout.FIRST_UNUSED]))
    assert counters[layout.NODES_IN_USE] == len(through) + 1

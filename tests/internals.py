"""The only test code that knows how the engine is laid out."""

from collections import Counter
from unittest.mock import patch

import numpy as np

from ruletide.engine.kernels.edges import CHILD
from ruletide.engine.tree import nodes as layout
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
    "export_chunk_rows": 50,
    "updates_per_compaction": 3,
    "candidate_batch": 1,
    "recount_batch": 40,
    "min_update_s": -1,
}


def tiny_batches():
    return patch.multiple(tuning, **_TINY)


def quorum_of(n):
    """With 1, the event clock follows the newest event, so that a few events make boundaries."""
    return patch.object(tuning, "clock_quorum", n)


def store_of(miner):
    miner.intake.operator.commit()
    return miner.intake.operator.store


def carried_index(miner):
    return miner._plan.algorithms["incremental"].obj._border._index


def check_store(miner):
    store = store_of(miner)
    check_tree(store.counted)
    check_tree(store._waiting)
    assert sorted([*store.timeline.slots, *store._free]) == list(range(store._n_slots))
    held = {*store.counted.slots().tolist(), *store._waiting.slots().tolist()}
    assert set(miner.intake.operator.staging._places.values()) <= held


def check_tree(tree):
    nodes, header, item_counts, edges, tally = (array.tolist() for array in tree._tree)
    rank = np.argsort(tree._order).tolist()

    # A node's count is the baskets through it, and paths follow the order of the items.
    through = Counter()
    for slot in tree.slots().tolist():
        node, path = int(tree._end[slot]), []
        while node != layout.ROOT:
            through[node] += 1
            path.append(rank[nodes[node][layout.ITEM]])
            node = nodes[node][layout.PARENT]
        assert path == sorted(set(path), reverse=True)
        assert len(path) == tree._length[slot]
    assert through == {node: nodes[node][layout.COUNT] for node in through}
    assert (tree.n_baskets, tree.n_cells) == (len(tree.slots()), through.total())

    # Each is found from its parent in just one way, and no parent has two of one item.
    found = [(parent, item, child) for parent, item, child in edges if child]
    assert len(found) == tally[layout.EDGES_IN_USE]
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
    free, node = [], tally[layout.FIRST_FREE]
    while node != layout.ROOT:
        free.append(node)
        node = nodes[node][layout.NEXT]
    assert sorted([*free, *through]) == list(range(1, tally[layout.FIRST_UNUSED]))
    assert tally[layout.NODES_IN_USE] == len(through) + 1

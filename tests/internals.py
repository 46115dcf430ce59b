"""The only test code that knows how the engine is laid out."""

from collections import Counter
from contextlib import ExitStack
from unittest.mock import patch

import numpy as np

from ruletide.kernels.edges import CHILD
from ruletide.tree import nodes as layout

#: Sizes so small that a handful of baskets takes every path that millions would.
_TINY = {
    "tree.dictionary._AT_FIRST": 4,
    "tree.fptree._BATCH": 3,
    "tree.sorted_labels._FEW_NEW": 1,
    "rules.rank._DIGIT": 2,
    "rules.rank._RECENT_BITS": 1,
    "views.base._BLOCK": 5,
    "views.base._FEW_ITEMS": 5,
    "views.base._SCANS_PER_INDEX": 1,
    "views.bitmaps._BLOCK_WORDS": 1,
    "windows.ledger._BATCH": 4,
    "windows.intake._BATCH": 5,
    "windows.intake._FEW": 2,
    "windows.store._SWEEP_FROM": 0,
    "store.journal._SEGMENT": 3,
    "pipeline.batch._BATCH": 3,
    "pipeline.run._PROBE": -3,
    "pipeline.search._MANY_TARGETS": 2,
    "rules.generate._BATCH": 7,
    "snapshot.columns._CHUNK": 50,
    "builtin.algorithms.border._TIDY_AGE": 3,
    "builtin.algorithms.border._BATCH": 1,
    "builtin.algorithms.border._SHARE": 40,
    "builtin.algorithms.auto._QUICK": -1,
}


def tiny_batches():
    stack = ExitStack()
    for name, value in _TINY.items():
        stack.enter_context(patch(f"ruletide.{name}", value))
    return stack


def quorum_of(n):
    """With 1, the event clock follows the newest event, so that a few events make boundaries."""
    return patch("ruletide.windows.clock.QUORUM", n)


def store_of(miner):
    miner.intake.ledger.commit()
    return miner.intake.ledger.store


def carried_index(miner):
    return miner._plan.algorithms["incremental"].thing._border._index


def check_store(miner):
    store = store_of(miner)
    check_tree(store.counted)
    check_tree(store._waiting)
    assert sorted([*store.timeline.slots, *store._free]) == list(range(store._n_slots))
    held = {*store.counted.slots().tolist(), *store._waiting.slots().tolist()}
    assert set(miner.intake.ledger.staging._places.values()) <= held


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

"""Picking closed sets, maximal ones or generators from any family that includes them."""

from __future__ import annotations

import numpy as np

from ruletide.engine.rules.lattice import Lattice
from ruletide.engine.views.covering import without_superset
from ruletide.model.arrays import Ints
from ruletide.model.itemsets import Kind


def of_kind(lattice: Lattice, nodes: Ints, kind: Kind) -> Ints:
    if kind == "all" or not len(nodes):
        return nodes
    trie = lattice.trie
    if kind == "generators":
        subsets = lattice.subsets(nodes)
        least = np.minimum.reduceat(trie.count[subsets.values], subsets.offsets[:-1])
        return nodes[least > trie.count[nodes]]
    # A set is not closed if a superset has its count, and not maximal if it has any superset.
    classes = trie.count[nodes] if kind == "closed" else np.zeros(len(nodes), np.int64)
    return nodes[without_superset(trie.rows(nodes), len(lattice.labels), classes)]

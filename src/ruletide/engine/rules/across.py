"""Finds the rules whose two sides lie in different groups of a taxonomy."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np

from ruletide.engine.kernels.jit import kernel
from ruletide.engine.rules.generate import RuleNodes
from ruletide.engine.rules.lattice import Lattice
from ruletide.engine.views.trie import EMPTY, Nodes
from ruletide.model.arrays import Bools, Longs, Rows
from ruletide.model.event import Item


def sides_share_no_group(
    lattice: Lattice, rules: RuleNodes, groups: Sequence[Collection[Item]]
) -> Bools:
    """Return which rules have no group on both sides. `groups` has those of each item."""
    numbers: dict[Item, int] = {}
    rows = Rows.of([[numbers.setdefault(group, len(numbers)) for group in own] for own in groups])
    passed = np.ones(len(rules.whole), np.bool_)
    _clear_shared(lattice.trie.nodes, rules, rows, np.full(len(numbers), -1, np.int64), passed)
    return passed


@kernel
def _clear_shared(trie: Nodes, rules: RuleNodes, groups: Rows, latest: Longs, out: Bools) -> None:
    """Clear `out` for the rules with a shared group. `latest` marks the groups on a rule's left."""
    for rule in range(len(out)):
        left, right = rules.antecedent[rule], rules.consequent[rule]
        while left != EMPTY:
            for at in range(groups.offsets[trie.item[left]], groups.offsets[trie.item[left] + 1]):
                latest[groups.values[at]] = rule
            left = trie.parent[left]
        while right != EMPTY:
            for at in range(groups.offsets[trie.item[right]], groups.offsets[trie.item[right] + 1]):
                out[rule] &= latest[groups.values[at]] != rule
            right = trie.parent[right]

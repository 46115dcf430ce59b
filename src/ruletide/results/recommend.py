"""What to offer a cart, from an index of the rules by their antecedents."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import numpy as np

from ruletide.engine.kernels.jit import kernel
from ruletide.engine.kernels.rows import transpose
from ruletide.engine.views.trie import EMPTY, Nodes, child
from ruletide.model.arrays import Ints, Rows
from ruletide.model.errors import InputError, OptionError, Rejected
from ruletide.model.event import Item
from ruletide.model.packing import pack, unpack
from ruletide.model.rule import Recommendation
from ruletide.results.columns import RuleList


class Recommender:
    """A query costs only the itemsets that are in the cart, and the rules that start from them."""

    def __init__(self, rules: RuleList) -> None:
        self._rules = rules
        labels, trie = rules.sets
        self._numbers = {label: number for number, label in enumerate(labels)}
        antecedents = Rows(np.arange(len(rules) + 1), rules.splits.antecedent.copy())
        self._rules_from = transpose(antecedents, len(trie))

    def recommend(
        self, cart: Iterable[Item], k: int | None, counts_as: Callable[[Item], list[Item]] | None
    ) -> list[Recommendation]:
        if k is not None and (not isinstance(k, int | np.integer) or k < 0):
            raise OptionError(f"k is a number of items, not {k!r}")
        try:
            held = unpack(pack(cart))
        except Rejected as error:
            raise InputError(f"the cart can't be read: {error.detail}") from None
        held += [label for item in held for label in counts_as(item)] if counts_as else []
        known = {self._numbers[item] for item in held if item in self._numbers}
        labels, trie = self._rules.sets
        items, inside = np.array(sorted(known), np.int32), np.empty(256, np.int32)
        while (n_inside := _sets_inside(trie.nodes, items, inside)) < 0:
            inside = np.empty(8 * len(inside), np.int32)

        rows = np.sort(self._rules_from.take(inside[:n_inside]).values)
        offered = trie.rows(self._rules.splits.consequent[rows])
        numbers, first = np.unique(offered.values, return_index=True)
        first = np.sort(first[[number not in known for number in numbers.tolist()]])[:k]
        behind = self._rules.read(rows[offered.offsets.searchsorted(first, "right") - 1])
        return list(map(Recommendation, (labels[n] for n in offered.values[first]), behind))


@kernel
def _sets_inside(trie: Nodes, items: Ints, found: Ints) -> int:
    """List the nodes that are subsets of `items`, ascending. Returns -1 if there is no room."""
    found[0], size = EMPTY, 1
    for item in items:
        for at in range(size):
            if size == len(found):
                return -1
            found[size] = child(trie, found[at], item)
            size += found[size] != EMPTY
    return size

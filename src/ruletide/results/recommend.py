"""Recommending items for a cart, from an index of the rules by their antecedents."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import numpy as np

from ruletide.engine.kernels.jit import kernel
from ruletide.engine.kernels.ragged_rows import transpose
from ruletide.engine.views.trie import EMPTY, Nodes, child
from ruletide.model.arrays import Ints, Rows
from ruletide.model.basket_packing import pack, unpack
from ruletide.model.errors import InputError, OptionError, Rejected
from ruletide.model.event import Item
from ruletide.model.name_matching import by_folded_text, fold
from ruletide.model.option_text import OptionText
from ruletide.model.rule import Recommendation
from ruletide.results.columns import RuleList


class RuleIndex:
    """An index of rules by antecedent.

    A call visits only the itemsets that are in the cart, and the rules that start from them.
    """

    def __init__(self, rules: RuleList) -> None:
        self._rules = rules
        labels, trie = rules.sets
        self._label_ids = {label: label_id for label_id, label in enumerate(labels)}
        self._by_folded = by_folded_text(labels)
        antecedents = Rows(np.arange(len(rules) + 1), rules.nodes.antecedent.copy())
        self._rules_by_antecedent = transpose(antecedents, len(trie))

    def _label(self, item: Item) -> Item | None:
        """Return the item if the snapshot has it, or else its one other spelling there, if any."""
        if item in self._label_ids:
            return item
        alike = self._by_folded.get(fold(item), []) if isinstance(item, str) else []
        return alike[0] if len(alike) == 1 else None

    def recommend(
        self, cart: Iterable[Item], k: int | None, counts_as: Callable[[Item], list[Item]] | None
    ) -> list[Recommendation]:
        """Implement `Snapshot.recommend`. `counts_as` gives an item's labels under a taxonomy."""
        k, cart_labels = checked_k(k), checked_items(cart)
        if counts_as:
            cart_labels += [label for item in cart_labels for label in counts_as(item)]
        cart_ids = {self._label_ids[x] for x in map(self._label, cart_labels) if x is not None}
        labels, trie = self._rules.sets
        items, subsets = np.array(sorted(cart_ids), np.int32), np.empty(256, np.int32)
        while (n_subsets := _find_subsets(trie.nodes, items, subsets)) < 0:
            subsets = np.empty(8 * len(subsets), np.int32)

        rows = np.sort(self._rules_by_antecedent.take(subsets[:n_subsets]).values)
        consequents = trie.rows(self._rules.nodes.consequent[rows])
        ids, first = np.unique(consequents.values, return_index=True)
        first = np.sort(first[[label_id not in cart_ids for label_id in ids.tolist()]])[:k]
        best_rules = self._rules.read(rows[consequents.offsets.searchsorted(first, "right") - 1])
        return list(map(Recommendation, (labels[n] for n in consequents.values[first]), best_rules))


def checked_k(k: int | None) -> int | None:
    """Return the number of offers that a caller asks for. Raises `OptionError` if it is none."""
    if k is not None and (not isinstance(k, int | np.integer) or k < 0):
        raise OptionError(OptionText("{k} is a number of items, not {!r}", k))
    return k if k is None else int(k)


def checked_items(items: Iterable[Item], name: str = "the cart") -> list[Item]:
    """Return a caller's items as text and ints. Raises `InputError` if they are anything else."""
    try:
        return unpack(pack(items))
    except Rejected as error:
        raise InputError(f"{name} can't be read: {error.detail}") from None


@kernel
def _find_subsets(trie: Nodes, items: Ints, found: Ints) -> int:
    """Write to `found` the trie nodes that are subsets of the ascending `items`.

    Return how many there are, or -1 if `found` is too short.
    """
    found[0], size = EMPTY, 1
    for item in items:
        for at in range(size):
            if size == len(found):
                return -1
            found[size] = child(trie, found[at], item)
            size += found[size] != EMPTY
    return size

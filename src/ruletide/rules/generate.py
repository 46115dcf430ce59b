"""Rule generation, after Agrawal and Srikant.

Moving an item from a rule's left to its right can only lower its confidence. So the rules with
longer consequents are grown from the confident ones with shorter.
"""

from __future__ import annotations

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from ruletide.kernels.jit import kernel
from ruletide.model.arrays import Ints, Longs
from ruletide.model.errors import TooManyPatterns
from ruletide.model.query import Query
from ruletide.rules.lattice import Lattice, Links
from ruletide.views.trie import EMPTY, Nodes, has_room, intern

#: Itemsets are split into rules this many at a time, so that a blow-up is met early.
_BATCH = 1 << 16


class Splits(NamedTuple):
    """Rules, as the nodes of the whole itemset and its two sides."""

    whole: Ints
    antecedent: Ints
    consequent: Ints


class _Bar(NamedTuple):
    """`a / b` reaches the bar if `a * denominator - b * numerator >= margin`."""

    numerator: int
    denominator: int
    margin: int


def generate(lattice: Lattice, itemsets: Ints, query: Query) -> Splits:
    """The confident rules of some sets, in no order."""
    bar = _bar(query.min_confidence, lattice.view.n)
    levels, room = [Splits(*np.empty((3, 0), np.int32))], query.max_patterns
    for start in range(0, len(itemsets), _BATCH):
        whole = itemsets[start : start + _BATCH]
        rules = Splits(whole, whole, np.full_like(whole, EMPTY))
        for _ in range(query.max_consequent or len(lattice.labels)):
            rules = _lengthen_consequents(lattice, rules, bar, room)
            if not len(rules.whole):
                break
            levels.append(rules)
            room -= len(rules.whole)
    lattice.count_new()
    return Splits(*map(np.concatenate, zip(*levels, strict=True)))


def _bar(share: Fraction, n_baskets: int) -> _Bar:
    """A bar that int64 can hold, and that the same ratios of counts reach as reach `share`."""
    nearest = share.limit_denominator(max(n_baskets, 1))
    return _Bar(nearest.numerator, nearest.denominator, margin=int(nearest < share))


def _lengthen_consequents(lattice: Lattice, rules: Splits, bar: _Bar, room: int) -> Splits:
    lattice.link(rules.antecedent)
    most = int(lattice.trie.length.take(rules.antecedent).sum())
    longer, size = Splits(*np.empty((3, min(most, room + 1)), np.int32)), np.zeros(1, np.int64)
    lattice.trie.run(_move_right, len(rules.whole), lattice.links, rules, bar, longer, size)
    if size[0] > room:
        raise TooManyPatterns
    return Splits(*(column[: size[0]] for column in longer))


@kernel
def _move_right(
    trie: Nodes, done: int, links: Links, rules: Splits, bar: _Bar, out: Splits, size: Longs
) -> int:
    """From each rule, move one item to the right in every way that leaves it confident.

    Only an item greater than those already there may move, so that no rule is made twice.
    """
    for rule in range(done, len(rules.whole)):
        whole, left, right = rules.whole[rule], rules.antecedent[rule], rules.consequent[rule]
        if not has_room(trie, trie.length[left]):
            return rule
        needed = trie.count[whole] * bar.denominator - bar.margin
        node = left if trie.length[left] > 1 else EMPTY
        while trie.item[node] > trie.item[right] and size[0] < len(out.whole):
            rest = links.subsets[links.start[left] + trie.length[node] - 1]
            if trie.count[rest] * bar.numerator <= needed:
                out.whole[size[0]], out.antecedent[size[0]] = whole, rest
                out.consequent[size[0]] = intern(trie, right, trie.item[node])
                size[0] += 1
            node = trie.parent[node]
    return len(rules.whole)

"""Rule generation, after Agrawal and Srikant.

Moving an item from a rule's left to its right can only lower its confidence. So the rules with
longer consequents are grown from the confident ones with shorter.
"""

from __future__ import annotations

from fractions import Fraction
from functools import partial
from typing import NamedTuple

import numpy as np

from ruletide.engine.kernels.jit import kernel
from ruletide.engine.kernels.rows import take
from ruletide.engine.kernels.threads import map_on_cores
from ruletide.engine.rules.lattice import Lattice, Links
from ruletide.engine.views.trie import EMPTY, Nodes, has_room, intern
from ruletide.model.arrays import Bools, Indices, Ints, Longs
from ruletide.model.errors import SearchTooLarge, TooManyPatterns
from ruletide.model.query import Query
from ruletide.model.tuning import tuning

#: However small the budget, this many rules may still have a forbidden item on their left.
_MAX_UNFINISHED = 1_000_000


class RuleNodes(NamedTuple):
    """Rules, as the nodes of the whole itemset and its two sides."""

    whole: Ints
    antecedent: Ints
    consequent: Ints

    def take(self, rows: Indices) -> RuleNodes:
        return RuleNodes(*map_on_cores(partial(take, indices=rows), self, len(rows) // 16))


class ConfidenceThreshold(NamedTuple):
    """`a / b` reaches the bar if `a * denominator - b * numerator >= margin`."""

    numerator: int
    denominator: int
    margin: int


class _Limits(NamedTuple):
    bar: ConfidenceThreshold
    may_stay: Bools  # for each item; empty if all may
    may_move: Bools


def generate(
    lattice: Lattice,
    itemsets: Ints,
    query: Query,
    budget: int,
    left: Bools | None = None,
    right: Bools | None = None,
) -> RuleNodes:
    """The confident rules of some sets. `left` and `right` allow items on a side.

    Rules with the same antecedent and one item on the right come in the order of that item.
    """
    limits = _Limits(
        _bar(query.min_confidence, lattice.view.n),
        np.zeros(0, np.bool_) if left is None else left,
        np.ones(len(lattice.labels), np.bool_) if right is None else right,
    )
    levels, room = [RuleNodes(*np.empty((3, 0), np.int32))], budget
    itemsets = lattice.in_linking_order(itemsets)
    for start in range(0, len(itemsets), tuning.rule_batch):
        whole = itemsets[start : start + tuning.rule_batch]
        rules = RuleNodes(whole, whole, np.zeros(len(whole), np.int32))
        for _ in range(query.max_consequent or len(lattice.labels)):
            allowance = room if left is None else max(budget, _MAX_UNFINISHED)
            longer = _lengthen_consequents(lattice, rules, limits, allowance)
            if longer is None:
                raise TooManyPatterns if left is None else SearchTooLarge
            rules = finished = longer
            if not len(rules.whole):
                break
            if left is not None:
                finished = rules.take(
                    np.flatnonzero(lattice.trie.rows(rules.antecedent).sums(~left) == 0)
                )
            levels.append(finished)
            room -= len(finished.whole)
            if room < 0:
                raise TooManyPatterns
    splits = (
        levels[1]
        if len(levels) == 2
        else RuleNodes(*map(np.concatenate, zip(*levels, strict=True)))
    )
    lattice.count(splits.consequent)
    return splits


def confident(lattice: Lattice, rules: RuleNodes, min_confidence: Fraction) -> Bools:
    bar, counts = _bar(min_confidence, lattice.view.n), lattice.trie.count
    return (
        counts[rules.antecedent] * bar.numerator
        <= counts[rules.whole] * bar.denominator - bar.margin
    )


def _bar(share: Fraction, n_baskets: int) -> ConfidenceThreshold:
    """A bar that int64 can hold, and that the same ratios of counts reach as reach `share`."""
    nearest = share.limit_denominator(max(n_baskets, 1))
    return ConfidenceThreshold(nearest.numerator, nearest.denominator, margin=int(nearest < share))


def _lengthen_consequents(
    lattice: Lattice, rules: RuleNodes, limits: _Limits, room: int
) -> RuleNodes | None:
    """None if there are more than `room`."""
    most = min(lattice.link(rules.antecedent), room + len(lattice.labels))
    longer, size = RuleNodes(*np.empty((3, most), np.int32)), np.zeros(1, np.int64)
    lattice.trie.run(_move_right, len(rules.whole), lattice.links, rules, limits, longer, size)
    if (n_rules := size.item()) > room:
        return None
    return RuleNodes(*(column[:n_rules] for column in longer))


@kernel
def _move_right(
    trie: Nodes,
    done: int,
    links: Links,
    rules: RuleNodes,
    limits: _Limits,
    out: RuleNodes,
    size: Longs,
) -> int:
    """From each rule, move one item to the right in every way that leaves it confident.

    Only an item greater than those already there may move, so that no rule is made twice.
    """
    bar, may_stay, may_move = limits
    for rule in range(done, len(rules.whole)):
        whole, left, right = rules.whole[rule], rules.antecedent[rule], rules.consequent[rule]
        first, length = links.start[left], trie.length[left]
        if not has_room(trie, length):
            return rule
        if size[0] + length > len(out.whole):  # there are too many already
            break
        stop = first + (length if length > 1 else 0)
        if len(may_stay):  # an item that is passed over stays for good
            link = first
            while link + 1 < stop and may_stay[links.items[link]]:
                link += 1
            stop = min(stop, link + 1)
        while right != EMPTY and first < stop and links.items[first] < trie.item[right]:
            first += 1

        # First list the confident ones with no branch, then look up their consequents.
        needed, n_rules = trie.count[whole] * bar.denominator - bar.margin, size[0]
        for link in range(first, stop):
            rest, item = links.subsets[link], links.items[link]
            out.whole[n_rules], out.antecedent[n_rules] = whole, rest
            out.consequent[n_rules] = item + 1
            n_rules += (trie.count[rest] * bar.numerator <= needed) & may_move[item]
        if right != EMPTY:
            for new in range(size[0], n_rules):
                out.consequent[new] = intern(trie, right, out.consequent[new] - 1)
        size[0] = n_rules
    return len(rules.whole)

"""Generates rules from itemsets, after Agrawal and Srikant.

Moving an item from a rule's left to its right can only lower its confidence. So the rules with
longer consequents are grown from the confident rules with shorter ones.
"""

from __future__ import annotations

from fractions import Fraction
from functools import partial
from typing import NamedTuple

import numpy as np

from ruletide.engine.kernels.jit import kernel
from ruletide.engine.kernels.ragged_rows import take
from ruletide.engine.kernels.threads import map_on_cores
from ruletide.engine.rules.lattice import Lattice, Links
from ruletide.engine.views.trie import EMPTY, Nodes, has_capacity, intern
from ruletide.model.arrays import Bools, Indices, Ints, Longs
from ruletide.model.errors import SearchTooLarge, TooManyPatterns
from ruletide.model.query import Query
from ruletide.model.tuning import tuning

#: Rules with a forbidden item still on their left may number this many, even with a small budget.
_MAX_UNFINISHED_RULES = 1_000_000


class RuleNodes(NamedTuple):
    """Rules as three arrays of trie nodes: the whole itemset, the antecedent and the consequent."""

    whole: Ints
    antecedent: Ints
    consequent: Ints

    def take(self, rows: Indices) -> RuleNodes:
        return RuleNodes(*map_on_cores(partial(take, indices=rows), self, len(rows) // 16))


class ConfidenceThreshold(NamedTuple):
    """A confidence that `a / b` meets if `a * denominator - b * numerator >= margin`."""

    numerator: int
    denominator: int
    margin: int


class _Constraints(NamedTuple):
    """What a rule must meet. The masks are by item, and `allowed_left` is empty if all are."""

    threshold: ConfidenceThreshold
    allowed_left: Bools
    allowed_right: Bools


def generate_rules(
    lattice: Lattice, itemsets: Ints, query: Query, budget: int, sides: list[Bools | None]
) -> RuleNodes:
    """Return the confident rules of some itemsets.

    `sides` has the masks of the items allowed on the left and on the right. None allows all.

    Rules with the same antecedent and one item on the right come in the order of that item.
    Raises `TooManyPatterns` if there are more than `budget`.
    """
    left, right = sides
    constraints = _Constraints(
        _threshold(query.min_confidence, lattice.view.n),
        np.zeros(0, np.bool_) if left is None else left,
        np.ones(len(lattice.labels), np.bool_) if right is None else right,
    )
    batches, remaining = [RuleNodes(*np.empty((3, 0), np.int32))], budget
    itemsets = lattice.in_linking_order(itemsets)
    for start in range(0, len(itemsets), tuning.rule_batch):
        whole = itemsets[start : start + tuning.rule_batch]
        rules = RuleNodes(whole, whole, np.zeros(len(whole), np.int32))
        for _ in range(query.max_consequent or len(lattice.labels)):
            allowance = remaining if left is None else max(budget, _MAX_UNFINISHED_RULES)
            longer = _lengthen_consequents(lattice, rules, constraints, allowance)
            if longer is None:
                raise TooManyPatterns if left is None else SearchTooLarge
            rules = finished = longer
            if not len(rules.whole):
                break
            if left is not None:
                n_forbidden = lattice.trie.rows(rules.antecedent).sums(~left)
                finished = rules.take(np.flatnonzero(n_forbidden == 0))
            batches.append(finished)
            remaining -= len(finished.whole)
            if remaining < 0:
                raise TooManyPatterns
    columns = batches[1] if len(batches) == 2 else map(np.concatenate, zip(*batches, strict=True))
    rules = RuleNodes(*columns)
    lattice.count(rules.consequent)
    return rules


def is_confident(lattice: Lattice, rules: RuleNodes, min_confidence: Fraction) -> Bools:
    """Return which rules reach `min_confidence`, by exact arithmetic."""
    numerator, denominator, margin = _threshold(min_confidence, lattice.view.n)
    counts = lattice.trie.count
    return counts[rules.antecedent] * numerator <= counts[rules.whole] * denominator - margin


def _threshold(share: Fraction, n_baskets: int) -> ConfidenceThreshold:
    """Return a threshold that fits in int64, and passes the same ratios of counts as `share`."""
    nearest = share.limit_denominator(max(n_baskets, 1))
    return ConfidenceThreshold(nearest.numerator, nearest.denominator, margin=int(nearest < share))


def _lengthen_consequents(
    lattice: Lattice, rules: RuleNodes, constraints: _Constraints, budget: int
) -> RuleNodes | None:
    """Return the confident rules with one more item on the right, or None if over `budget`."""
    capacity = min(lattice.link(rules.antecedent), budget + len(lattice.labels))
    longer, size = RuleNodes(*np.empty((3, capacity), np.int32)), np.zeros(1, np.int64)
    lattice.trie.run(_move_right, len(rules.whole), lattice.links, rules, constraints, longer, size)
    n_rules = size.item()
    return None if n_rules > budget else RuleNodes(*(column[:n_rules] for column in longer))


@kernel
def _move_right(
    trie: Nodes,
    done: int,
    links: Links,
    rules: RuleNodes,
    constraints: _Constraints,
    out: RuleNodes,
    size: Longs,
) -> int:
    """From each rule, move one item to the right in every way that leaves it confident.

    Only an item greater than those already there may move, so that no rule is made twice.
    Starts at the rule `done`, and returns how far it got before the trie was full.
    """
    (numerator, denominator, margin), allowed_left, allowed_right = constraints
    for rule in range(done, len(rules.whole)):
        whole, left, right = rules.whole[rule], rules.antecedent[rule], rules.consequent[rule]
        first, length = links.start[left], trie.length[left]
        if not has_capacity(trie, length):
            return rule
        if size[0] + length > len(out.whole):  # there are too many already
            break
        stop = first + (length if length > 1 else 0)
        if len(allowed_left):  # an item that is passed over stays on the left for good
            link = first
            while link + 1 < stop and allowed_left[links.items[link]]:
                link += 1
            stop = min(stop, link + 1)
        while right != EMPTY and first < stop and links.items[first] < trie.item[right]:
            first += 1

        # First list the confident rules with no branch, then look up their consequents.
        needed, n_rules = trie.count[whole] * denominator - margin, size[0]
        for link in range(first, stop):
            rest, item = links.subsets[link], links.items[link]
            out.whole[n_rules], out.antecedent[n_rules] = whole, rest
            out.consequent[n_rules] = item + 1
            n_rules += (trie.count[rest] * numerator <= needed) & allowed_right[item]
        if right != EMPTY:
            for new in range(size[0], n_rules):
                out.consequent[new] = intern(trie, right, out.consequent[new] - 1)
        size[0] = n_rules
    return len(rules.whole)

"""Finds the items that sell more or less, and the pairs that go together more or less."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from ruletide.engine.findings.false_discovery import weights_of
from ruletide.engine.findings.pairs import PairArrays
from ruletide.model.arrays import Floats
from ruletide.model.event import Item
from ruletide.query.news.shares import Shares, evidence_of_move, p_moved
from ruletide.query.news.stretch_table import Key, StretchTable

Sign = Literal[-1, 1]

#: Real sales wander by more than chance, so a move must be surely beyond this factor.
MARGIN = 1.5
#: The level and the margin of a test that only confirms another, and so is not adjusted.
CONFIRMING_LEVEL, CONFIRMING_MARGIN = 0.01, 1.1
#: A pair's ratio to chance may move against a link by this factor.
_RATIO_TOLERANCE = 1.2
#: A shop's typical growth is the median among this many of its bestsellers.
_N_TYPICAL = 25


class Move(NamedTuple):
    """An item or a pair that went up or down. `excess` is its count less the usual count."""

    key: Key
    sign: Sign
    p_value: float  # adjusted
    evidence: float
    excess: float


def item_moves(before: StretchTable, after: StretchTable, level: float) -> list[Move]:
    """Return the items whose share of the lines moved, at the family-wise error rate `level`."""
    labels = [*dict.fromkeys((*before.common_items(), *after.common_items()))]
    old, new = (Shares.of(side.item_counts(labels), side.n_lines) for side in (before, after))
    signs = np.where(new.share > old.share, 1, -1)
    # One item's surge lowers every other's share, so an item must also leave the typical one.
    top = np.argsort(-np.minimum(old.share, new.share), kind="stable")[:_N_TYPICAL]
    top = top[(old.hits[top] > 0) & (new.hits[top] > 0)]
    typical = np.median(new.share[top] / old.share[top]) if len(top) > 2 else 1
    usual = old.scaled(np.where(signs > 0, max(typical, 1), min(typical, 1)))

    n_tests = 2 * len(labels)
    rows = np.flatnonzero(n_tests * p_moved(usual, new, signs, MARGIN) <= level)
    keys = [(labels[row],) for row in rows]
    deflated = (
        usual.take(rows).deflated(before.design_effects(keys)),
        new.take(rows).deflated(after.design_effects(keys)),
    )
    p_values = n_tests * p_moved(*deflated, signs[rows], MARGIN)
    excess = new.hits[rows] - old.share[rows] * after.n_lines
    moves = _moves(keys, signs[rows].tolist(), p_values, evidence_of_move(*deflated), excess)
    return [move for move in moves if move.p_value <= level]


def link_moves(
    before: StretchTable, after: StretchTable, level: float, moved: Sequence[Move]
) -> list[Move]:
    """Return the pairs that go together more or less.

    A pair that explains an item in `moved` needs only to be confirmed, so that the story is of the
    right kind whichever test passes first.
    """
    excess_of = {move.key[0]: move.excess for move in moved}
    links = []
    for move, raw_p_value in *_links(before, after, 1), *_links(before, after, -1):
        explains_an_item = any(explains(move, excess_of.get(item, 0)) for item in move.key)
        if move.p_value <= level or (explains_an_item and raw_p_value <= CONFIRMING_LEVEL):
            links.append(move._replace(p_value=min(move.p_value, 1)))
    return links


def explains(link: Move, item_excess: float) -> bool:
    """Return whether a pair's move makes up at least half of an item's."""
    return item_excess != 0 and link.excess / item_excess >= 1 / 2


def _links(before: StretchTable, after: StretchTable, sign: Sign) -> list[tuple[Move, float]]:
    """Return the pairs whose move one way passes the unadjusted test, each with that p-value.

    A season in one item changes a pair's count and confidence, or else its ratio to chance. Only a
    link moves the count, and the confidence beyond the consequent's own move, without the ratio's
    going the other way.
    """
    if not (before.common_items() and after.common_items()):
        return []
    tied, other = (after, before) if sign > 0 else (before, after)
    strong, places = tied.pairs.above_chance, other.places(tied.pairs.items)
    strong = strong.take((places[strong.antecedent] >= 0) & (places[strong.consequent] >= 0))
    weak = other.pairs.of(places[strong.antecedent], places[strong.consequent])
    lines = Shares.of(weak.count, other.n_lines), Shares.of(strong.count, tied.n_lines)
    is_candidate = p_moved(*lines, 1, CONFIRMING_MARGIN) <= CONFIRMING_LEVEL
    is_candidate &= strong.ratio * _RATIO_TOLERANCE >= weak.ratio
    strong, weak = strong.take(is_candidate), weak.take(is_candidate)

    # Each pair is tested as a rule both ways round, and the clearer is kept.
    ends = np.array([strong.antecedent, strong.consequent])
    keys = [tuple(tied.pairs.items[end] for end in pair) for pair in ends.T.tolist()]
    effects = other.design_effects(keys), tied.design_effects(keys)
    counts = other.pairs.item_counts[places[ends]], tied.pairs.item_counts[ends]
    p_values, evidence = np.empty((2, 2, len(strong)))
    for left, right in (0, 1), (1, 0):
        low, high = (
            Shares.of(pairs.count, n[left]) for pairs, n in zip((weak, strong), counts, strict=True)
        )
        alone = _growth_alone(
            weak,
            strong,
            [n[right] for n in counts],
            [other.n - counts[0][left], tied.n - counts[1][left]],
        )
        samples = low.deflated(effects[0]), high.scaled(1 / alone).deflated(effects[1])
        p_values[left], evidence[left] = (
            2 * p_moved(*samples, 1, MARGIN),
            evidence_of_move(*samples),
        )
    best = np.lexsort((-evidence, p_values), axis=0)[0], np.arange(len(strong))
    keys = [key[::-1] if is_turned else key for key, is_turned in zip(keys, best[0], strict=True)]

    old, new = (weak, strong)[::sign]
    excess = new.count - old.count * after.n_lines / before.n_lines
    adjusted = p_values[best] / weights_of(strong, len(tied.pairs.items))
    moves = _moves(keys, [sign] * len(keys), adjusted, evidence[best], excess)
    return [
        (m, p) for m, p in zip(moves, p_values[best].tolist(), strict=True) if p <= CONFIRMING_LEVEL
    ]


def _growth_alone(
    weak: PairArrays, strong: PairArrays, consequents: Sequence[Floats], baskets: Sequence[Floats]
) -> Floats:
    """Return how much more the consequents sell without their antecedents, where the tie is strong.

    It is at least 1. A growth that is seen at all is taken at the top of its likely range.
    """
    hits = np.array(consequents) - [weak.count, strong.count]
    trials = np.maximum(baskets, 1)
    hits = hits + 2 * trials / trials.sum(axis=0)  # a prior of no growth, worth two baskets
    growth = np.maximum(np.log(hits[1] / trials[1] * trials[0] / hits[0]), 0)
    spread = np.sqrt((1 / hits).sum(axis=0))
    return np.asarray(np.exp(growth + np.minimum(growth, 1.5 * spread)))


def _moves(keys: Sequence[tuple[Item, ...]], signs: Sequence[Sign], *columns: Floats) -> list[Move]:
    return list(map(Move, keys, signs, *(column.tolist() for column in columns)))

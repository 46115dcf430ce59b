"""`Move`, and the test for the items that sell more or less."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import compress
from typing import Literal, NamedTuple

import numpy as np

from ruletide.model.arrays import Bools, Floats
from ruletide.query.news.shares import Shares, evidence_of_move, p_moved, p_moved_across_customers
from ruletide.query.news.stretch_table import Key, StretchTable

Sign = Literal[-1, 1]

#: Real sales wander by more than chance, so a move must be surely beyond this factor.
MARGIN = 1.5
#: They seldom wander by this factor, so an item that is seen to needs only to have surely moved.
_LEAP = 2.5
#: A far weaker test, which is not adjusted, finds the items that may have moved with another.
_FAINT_LEVEL, FAINT_MARGIN = 0.01, 1.2
#: A move whose kind is unclear waits for a later boundary, until its p-value is this small.
TOO_CLEAR_TO_WAIT = 1e-12
#: A shop's typical growth is the median among this many of its bestsellers.
_N_TYPICAL = 25


class Move(NamedTuple):
    """An item or a pair that went up or down. `excess` is its count less the usual count."""

    key: Key
    sign: Sign
    p_value: float  # adjusted
    evidence: float
    excess: float
    #: Whether it is yet to be seen if an item sells more, or goes with another more.
    is_unclear: bool = False
    #: For a link, whether a season in one of its items is ruled out, and not only less likely.
    is_no_season: bool = False
    #: Whether it passed only the weaker test, so that it can join a story but not begin one.
    is_faint: bool = False


def item_moves(before: StretchTable, after: StretchTable, level: float) -> list[Move]:
    """Return the items whose share of the lines moved.

    All but the faint ones pass at the family-wise error rate `level`.
    """
    labels = [*dict.fromkeys((*before.common_items(), *after.common_items()))]
    old, new = (Shares.of(side.item_counts(labels), side.n_lines) for side in (before, after))
    # One item's surge lowers every other's share of the lines. So the usual share is the middle
    # of three: the same share, the bestsellers' typical move, and the same share of the baskets.
    top = np.argsort(-np.minimum(old.share, new.share), kind="stable")[:_N_TYPICAL]
    top = top[(old.hits[top] > 0) & (new.hits[top] > 0)]
    typical = np.median(new.share[top] / old.share[top]) if len(top) > 2 else 1
    size_ratio = (before.n_lines / before.n) / (after.n_lines / after.n)
    usual = old.scaled(float(np.median([1, typical, size_ratio])))
    signs = np.where(new.share > usual.share, 1, -1)

    shares = np.array([usual.share, new.share])
    margins = np.where(shares.max(axis=0) >= _LEAP * shares.min(axis=0), 1, MARGIN)

    n_tests = 2 * len(labels)
    rows = np.flatnonzero(
        (n_tests * p_moved(usual, new, signs, margins) <= level)
        | (p_moved(usual, new, signs, FAINT_MARGIN) <= _FAINT_LEVEL)
    )
    keys = [(labels[row],) for row in rows]
    sides, visits = (usual.take(rows), new.take(rows)), (before.visits(keys), after.visits(keys))
    test = partial(p_moved_across_customers, sides, visits, signs[rows])
    p_values = n_tests * test(margins[rows])
    has_moved = (p_values <= level) | (test(FAINT_MARGIN) <= _FAINT_LEVEL)
    evidence = evidence_of_move(sides, visits)
    excess = new.hits[rows] - usual.share[rows] * after.n_lines
    moves = moves_of(keys, signs[rows].tolist(), p_values, evidence, excess)
    return [move._replace(is_faint=move.p_value > level) for move in compress(moves, has_moved)]


def explains(link: Move, item: Move) -> bool:
    """Return whether a pair's move makes up at least half of the move of one of its items."""
    return item.key[0] in link.key and link.excess / item.excess >= 1 / 2


def moves_of(keys: Sequence[Key], signs: Sequence[Sign], *columns: Floats | Bools) -> list[Move]:
    return list(map(Move, keys, signs, *(column.tolist() for column in columns)))

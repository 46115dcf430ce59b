"""`Move`, and the test for the items that sell more or less."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from ruletide.model.arrays import Bools, Floats
from ruletide.query.news.shares import Shares, evidence_of_move, p_moved
from ruletide.query.news.stretch_table import Key, StretchTable

Sign = Literal[-1, 1]

#: Real sales wander by more than chance, so a move must be surely beyond this factor.
MARGIN = 1.5
#: They seldom wander by this factor, so an item that is seen to needs only to have surely moved.
_LEAP = 2.5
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

    shares = np.array([usual.share, new.share])
    margins = np.where(shares.max(axis=0) >= _LEAP * shares.min(axis=0), 1, MARGIN)

    n_tests = 2 * len(labels)
    rows = np.flatnonzero(n_tests * p_moved(usual, new, signs, margins) <= level)
    keys = [(labels[row],) for row in rows]
    deflated = (
        usual.take(rows).deflated(before.design_effects(keys)),
        new.take(rows).deflated(after.design_effects(keys)),
    )
    p_values = n_tests * p_moved(*deflated, signs[rows], margins[rows])
    excess = new.hits[rows] - old.share[rows] * after.n_lines
    moves = moves_of(keys, signs[rows].tolist(), p_values, evidence_of_move(*deflated), excess)
    return [move for move in moves if move.p_value <= level]


def explains(link: Move, item: Move) -> bool:
    """Return whether a pair's move makes up at least half of the move of one of its items."""
    return item.key[0] in link.key and link.excess / item.excess >= 1 / 2


def moves_of(keys: Sequence[Key], signs: Sequence[Sign], *columns: Floats | Bools) -> list[Move]:
    return list(map(Move, keys, signs, *(column.tolist() for column in columns)))

"""Joins tied pairs into sets of items, so that a family of variants is one finding."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ruletide.engine.findings.pairs import PairArrays
from ruletide.engine.kernels.jit import kernel
from ruletide.engine.kernels.ragged_rows import transpose
from ruletide.model.arrays import Floats, Ints, Longs, Rows

#: An item joins a set if its mean score with the members is this share of the first pair's...
_SHARE_OF_SCORE = 1 / 4
#: ...or its mean strength this share, since a rare variant's or a bestseller's scores are all low.
_SHARE_OF_STRENGTH = 3 / 4
#: The rows of the sums, for each item, over its ties to the members of a set.
_TIES, _SCORE, _STRENGTH, _BARRED = range(4)


class _TakenSet(NamedTuple):
    members: list[int]
    near: set[int]  # the members, and the items that are tied to half of them and at least two


class TieGraph:
    """Items, the ties between them, and the sets that have been taken from them."""

    def __init__(self, pairs: PairArrays, scores: Floats, n_items: int) -> None:
        self._ends = np.column_stack([pairs.antecedent, pairs.consequent])
        self._weights = np.column_stack([scores, pairs.strength])
        ties = Rows(np.arange(0, self._ends.size + 1, 2), self._ends.ravel())
        self._ties_of = transpose(ties, n_items)
        self._sets_of = defaultdict[int, list[_TakenSet]](list)

    def is_covered(self, first: int, second: int) -> bool:
        """Return whether a set has one of the two, and has the other or is half tied to it."""
        for member, other in (first, second), (second, first):
            for taken in self._sets_of[member]:
                if other in taken.near:
                    return True
        return False

    def take_set(self, tie: int, may_join: Callable[[int, list[int]], bool]) -> list[int]:
        """Return a tie's two items and those that belong with them, the most strongly tied first.

        An item must be tied to most of the members. `may_join` is given it and those that it is
        not tied to. No two sets share more than one item.
        """
        members, sums = list[int](), np.zeros((4, self._ties_of.n))

        def add(member: int) -> None:
            members.append(member)
            _add_ties(*self._ties_of, self._ends, self._weights, member, sums)
            for taken in self._sets_of[member]:
                sums[_BARRED, taken.members] = True

        for member in self._ends[tie].tolist():
            add(member)
        while (item := _best_candidate(sums, len(members), self._weights, tie)) >= 0:
            untied = []
            if sums[_TIES, item] < len(members):
                tied = set(self._ends[self._ties_of.row(item)].ravel().tolist())
                untied = [member for member in members if member not in tied]
            sums[_BARRED, item] = True
            if may_join(item, untied):
                add(item)
        (half_tied,) = (sums[_TIES] >= max(len(members) / 2, 2)).nonzero()
        taken = _TakenSet(members, {*members, *half_tied.tolist()})
        for member in members:
            self._sets_of[member].append(taken)
        return members


@kernel
def _add_ties(
    offsets: Longs, ties: Ints, ends: Ints, weights: Floats, member: int, sums: Floats
) -> None:
    sums[_BARRED, member] = True
    for at in range(offsets[member], offsets[member + 1]):
        tie = ties[at]
        other = ends[tie, 0] + ends[tie, 1] - member
        sums[_TIES, other] += 1
        sums[_SCORE, other] += weights[tie, 0]
        sums[_STRENGTH, other] += weights[tie, 1]


@kernel
def _best_candidate(sums: Floats, n_members: int, weights: Floats, first_tie: int) -> int:
    """Return the item with the highest score among those that belong with the members, or -1."""
    least_score = n_members * _SHARE_OF_SCORE * weights[first_tie, 0]
    least_strength = n_members * _SHARE_OF_STRENGTH * weights[first_tie, 1]
    best = -1
    for item in range(sums.shape[1]):
        if (
            2 * sums[_TIES, item] > n_members
            and not sums[_BARRED, item]
            and (sums[_SCORE, item] >= least_score or sums[_STRENGTH, item] >= least_strength)
            and (best < 0 or sums[_SCORE, item] > sums[_SCORE, best])
        ):
            best = item
    return best

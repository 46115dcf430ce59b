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

#: An item that is tied to most of a set joins it with this share of the set's standard tie's score,
#: in the mean, or with this share of its strength, since a bestseller's scores are all low.
_SHARE_OF_SCORE, _SHARE_OF_STRENGTH = 1 / 4, 3 / 4
#: A rare variant has few ties. It joins the set that has its best, with this share of the standard
#: tie's log ratio to chance.
_SHARE_OF_LOG_RATIO = 3 / 4
#: A larger set is not told again for an alternative, since the two would be nearly the same.
_MAX_SET_WITH_ALTERNATIVES = 4
#: The columns of the ties' weights, and the rows of each item's sums over its ties to a set.
_SCORE, _STRENGTH, _LOG_RATIO, _TIES, _HAS_BEST_TIE, _BARRED = range(6)


class _TakenSet(NamedTuple):
    members: list[int]
    near: set[int]  # the members, and the items that are tied to half of them and at least two
    alternatives: set[int]  # those that would be strong members, but don't go with one of them


class TieGraph:
    """Items, the ties between them with the best first, and the sets that have been taken."""

    def __init__(self, pairs: PairArrays, scores: Floats, n_items: int) -> None:
        self._ends = np.column_stack([pairs.antecedent, pairs.consequent])
        log_ratios = np.abs(np.log((pairs.count + 0.5) / (pairs.expected + 0.5)))
        self._weights = np.column_stack([scores, pairs.strength, log_ratios])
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

    def sets_to_extend(self, member: int, outsider: int) -> list[list[int]]:
        """Return the members of each set that has one item and might have the other."""
        return [each.members for each in self._sets_of[member] if outsider not in each.alternatives]

    def take_set(self, tie: int, may_join: Callable[[int, list[int]], bool]) -> list[int]:
        """Return a tie's two items and those that belong with them, the most strongly tied first.

        `may_join` is given an item, and the members that it is not tied to. Two sets share a pair
        only if they differ in an alternative, as a printer and paper with either of two inks do.
        """
        members, alternatives = list[int](), set[int]()
        sums = np.zeros((_BARRED + 1, self._ties_of.n))

        def add(member: int) -> None:
            members.append(member)
            _add_ties(*self._ties_of, self._ends, self._weights, member, sums)
            for taken in self._sets_of[member]:
                if taken.alternatives.isdisjoint(self._ends[tie].tolist()):
                    sums[_BARRED, taken.members] = True

        for member in self._ends[tie].tolist():
            add(member)
        # A weak tie between two items that each have a strong one must not let everything in.
        standard = self._weights[max(self._ties_of.row(member)[0] for member in members)]
        while (item := _best_candidate(sums, len(members), standard)) >= 0:
            scores = self._scores_of(item) if sums[_TIES, item] < len(members) else None
            untied = [member for member in members if scores and member not in scores]
            sums[_BARRED, item] = True
            if may_join(item, untied):
                add(item)
            elif scores and len(untied) == 1:
                weakest = min(scores[member] for member in members if member in scores)
                if weakest >= standard[_SCORE] * _SHARE_OF_SCORE:
                    alternatives.add(item)
        if len(members) > _MAX_SET_WITH_ALTERNATIVES:
            alternatives.clear()
        (half_tied,) = (sums[_TIES] >= max(len(members) / 2, 2)).nonzero()
        taken = _TakenSet(members, {*members, *half_tied.tolist()} - alternatives, alternatives)
        for member in members:
            self._sets_of[member].append(taken)
        return members

    def _scores_of(self, item: int) -> dict[int, float]:
        """Return the score of each of an item's ties, by the item at its other end."""
        ties = self._ties_of.row(item)
        others, scores = self._ends[ties].sum(axis=1) - item, self._weights[ties, _SCORE]
        return dict(zip(others.tolist(), scores.tolist(), strict=True))


@kernel
def _add_ties(
    offsets: Longs, ties: Ints, ends: Ints, weights: Floats, member: int, sums: Floats
) -> None:
    sums[_BARRED, member] = True
    for at in range(offsets[member], offsets[member + 1]):
        tie = ties[at]
        other = ends[tie, 0] + ends[tie, 1] - member
        for weight in range(weights.shape[1]):
            sums[weight, other] += weights[tie, weight]
        sums[_TIES, other] += 1
        sums[_HAS_BEST_TIE, other] += ties[offsets[other]] == tie


@kernel
def _best_candidate(sums: Floats, n_members: int, standard: Floats) -> int:
    """Return the item with the highest score among those that belong with the members, or -1."""
    least_score = n_members * _SHARE_OF_SCORE * standard[_SCORE]
    least_strength = n_members * _SHARE_OF_STRENGTH * standard[_STRENGTH]
    least_log_ratio = _SHARE_OF_LOG_RATIO * standard[_LOG_RATIO]
    best = -1
    for item in range(sums.shape[1]):
        n_ties, score = sums[_TIES, item], sums[_SCORE, item]
        if n_ties < 2 or sums[_BARRED, item] or (best >= 0 and score <= sums[_SCORE, best]):
            continue
        is_strong = score >= least_score or sums[_STRENGTH, item] >= least_strength
        is_variant = sums[_LOG_RATIO, item] >= n_ties * least_log_ratio
        if (is_strong and 2 * n_ties > n_members) or (is_variant and sums[_HAS_BEST_TIE, item]):
            best = item
    return best

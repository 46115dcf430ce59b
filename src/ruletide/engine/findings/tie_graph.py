"""Joins tied pairs into sets of items, so that a family of variants is one finding."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable

import numpy as np

from ruletide.engine.findings.pairs import PairArrays
from ruletide.model.arrays import Floats, offsets_of

#: An item joins a set if its mean score with the members is this share of the first pair's...
_SHARE_OF_SCORE = 1 / 4
#: ...or its mean strength this share, since a rare variant's or a bestseller's scores are all low.
_SHARE_OF_STRENGTH = 3 / 4


class TieGraph:
    """Items, the ties between them, and the sets that have been taken from them."""

    def __init__(self, pairs: PairArrays, scores: Floats, n_items: int) -> None:
        ends = np.concatenate([pairs.antecedent, pairs.consequent])
        order = np.argsort(ends, kind="stable")
        self._offsets = offsets_of(np.bincount(ends, minlength=n_items)).tolist()
        self._partners = np.concatenate([pairs.consequent, pairs.antecedent])[order]
        self._weights = np.column_stack([scores, pairs.strength])[order % max(len(pairs), 1)]
        self._ties: dict[int, dict[int, list[float]]] = {}
        self._sets_of = defaultdict[int, list[set[int]]](list)

    def is_covered(self, first: int, second: int) -> bool:
        """Return whether a set has one of the two, and has the other or is half tied to it."""
        return any(
            outsider in members
            or len(members & self._ties_of(outsider).keys()) >= max(len(members) / 2, 2)
            for member, outsider in ((first, second), (second, first))
            for members in self._sets_of[member]
        )

    def take_set(
        self, first: int, second: int, may_join: Callable[[int, list[int]], bool]
    ) -> list[int]:
        """Return a tied pair and the items that belong with it, the most strongly tied first.

        An item must be tied to most of the members. `may_join` is given it and those that it is
        not tied to. No two sets share more than one item.
        """
        first_score, first_strength = self._ties_of(first)[second]
        members, barred, n_ties = list[int](), set[int](), Counter[int]()
        totals, strengths = defaultdict[int, float](float), defaultdict[int, float](float)

        def add(member: int) -> None:
            members.append(member)
            barred.update([member], *self._sets_of[member])
            for item, (score, strength) in self._ties_of(member).items():
                totals[item] += score
                strengths[item] += strength
            n_ties.update(self._ties_of(member).keys())

        def belongs(item: int) -> bool:
            return (
                totals[item] >= len(members) * _SHARE_OF_SCORE * first_score
                or strengths[item] >= len(members) * _SHARE_OF_STRENGTH * first_strength
            )

        add(first)
        add(second)
        while near := [
            item
            for item, n in n_ties.items()
            if 2 * n > len(members) and item not in barred and belongs(item)
        ]:
            item = max(near, key=lambda item: (totals[item], -item))
            if may_join(item, [member for member in members if item not in self._ties_of(member)]):
                add(item)
            else:
                barred.add(item)
        for member in members:
            self._sets_of[member].append(set(members))
        return members

    def _ties_of(self, item: int) -> dict[int, list[float]]:
        """Return the score and the strength of each of an item's ties."""
        if item not in self._ties:
            ties = slice(self._offsets[item], self._offsets[item + 1])
            partners, weights = self._partners[ties].tolist(), self._weights[ties].tolist()
            self._ties[item] = dict(zip(partners, weights, strict=True))
        return self._ties[item]

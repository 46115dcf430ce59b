"""The money behind rules, summed exactly for each item of each side."""

from __future__ import annotations

import numpy as np

from ruletide.engine.rules.generate import RuleNodes
from ruletide.engine.rules.lattice import Lattice
from ruletide.engine.views.view import BaseView
from ruletide.model.amounts import MONEY_SCALE
from ruletide.model.arrays import Floats, Ints, Longs, Rows
from ruletide.model.errors import OptionError
from ruletide.model.option_text import OptionText
from ruletide.model.tuning import tuning

ANTECEDENT, CONSEQUENT = range(2)


class NoAmounts(OptionError):
    """A metric asked for money, and the baskets have none."""


def require_amounts(view: BaseView) -> None:
    """Raise `NoAmounts` unless the view has amounts."""
    if not view.has_amounts:
        problem = (
            "no basket has an amount. Name the field that holds each line's money with {amount}, "
            "or the one with its unit price with {price}. Events carry it as their amounts"
        )
        raise NoAmounts(OptionText(problem))


def as_money(units: Longs) -> Floats:
    """Return the nearest float to each amount in ten-thousandths."""
    money = units / MONEY_SCALE
    large = np.flatnonzero(np.abs(units) > 2**53)  # NumPy would round these before it divides
    money[large] = [each / MONEY_SCALE for each in units[large].tolist()]
    return money


class RuleAmounts:
    """The money on each item's lines, in the baskets of `view` that hold the whole of its rule.

    `ids` are the view's for the lattice's items. Raises `NoAmounts` if the lattice's own baskets
    have no money.
    """

    def __init__(self, lattice: Lattice, rules: RuleNodes, view: BaseView, ids: Ints) -> None:
        require_amounts(lattice.view)
        #: A row for each rule's antecedent, and then one for its consequent.
        self._sides = lattice.trie.rows(np.column_stack(rules[1:]).ravel())
        whole = Rows(self._sides.offsets[::2].copy(), self._sides.values)
        starts = range(0, whole.n, tuning.amount_batch)
        batches = (whole.between(start, start + tuning.amount_batch) for start in starts)
        self._units = np.concatenate([view.sum_amounts(b.renumber(ids)) for b in batches])

    def totals(self) -> Longs:
        """Return a row for each rule, with its two sides' money in ten-thousandths."""
        return np.add.reduceat(self._units, self._sides.offsets[:-1]).reshape(-1, 2)

    def weighted(self, side: int, weights: Floats) -> Floats:
        """Return one side's money for each rule, with a weight for each of the lattice's items."""
        money = as_money(self._units) * weights[self._sides.values]
        return np.add.reduceat(money, self._sides.offsets[:-1])[side::2]

    def of_side(self, rule: int, side: int) -> Floats:
        """Return the money for each item on one side of one rule."""
        return as_money(self._units[slice(*self._sides.offsets[2 * rule + side :][:2])])

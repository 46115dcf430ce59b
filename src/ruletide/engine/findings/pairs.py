"""Implements `Pairs`: the counts, tests and money of some pairs of items."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ruletide.engine.findings.chance import ChanceModel, binomial_tail, log_likelihood_ratio
from ruletide.engine.rules.rule_amounts import as_money
from ruletide.engine.views.view import BaseView
from ruletide.model.arrays import Bools, Floats, Indices, Ints, Longs, Rows, read_only

#: An item or a bundle needs this many baskets, and with customers as much independent evidence.
MIN_COUNT = 5
#: A count is tested against odds that differ from chance by this factor, since chance is only a
#: model, and enough baskets would prove any model wrong.
_MARGIN = 1.1
#: A pair that rests on this many customers, who each buy it often, has half its evidence.
_FEW_CUSTOMERS = 20
_MAX_SHARE = 1 - 1e-9


class Catalogue(NamedTuple):
    """The baskets that pairs are counted in, and their items: for each number, its id and count."""

    view: BaseView
    ids: Ints
    counts: Longs
    chance: ChanceModel
    has_customers: bool


class PairArrays:
    """Implements `Pairs`, and computes each array on first use."""

    def __init__(self, catalogue: Catalogue, first: Ints, second: Ints, count: Longs) -> None:
        self.catalogue, self.count = catalogue, read_only(count)
        self.antecedent = read_only(np.maximum(first, second))
        self.consequent = read_only(np.minimum(first, second))

    def __len__(self) -> int:
        return len(self.count)

    def take(self, rows: Indices | Bools) -> PairArrays:
        taken = object.__new__(PairArrays)
        vars(taken).update(
            (name, read_only(value[rows]) if isinstance(value, np.ndarray) else value)
            for name, value in vars(self).items()
        )
        return taken

    @cached_property
    def confidence(self) -> Floats:
        return read_only(self.count / self.catalogue.counts[self.antecedent])

    @cached_property
    def expected(self) -> Floats:
        return read_only(self.catalogue.chance.expected(self.antecedent, self.consequent))

    @cached_property
    def ratio(self) -> Floats:
        ones = np.ones(len(self))
        return read_only(np.divide(self.count, self.expected, ones, where=self.expected > 0))

    @cached_property
    def independent(self) -> Floats:
        counts = self.catalogue.counts
        return read_only(counts[self.antecedent] * counts[self.consequent] / self.catalogue.view.n)

    @cached_property
    def p_value(self) -> Floats:
        return self.p_value_against(self.expected)

    def p_value_against(self, expected: Floats) -> Floats:
        is_above, share = self.count > self.expected, self._share(expected)
        odds = share / (1 - share) * np.where(is_above, _MARGIN, 1 / _MARGIN)
        shares = odds / (1 + odds), self._share(self.independent)
        share = np.where(is_above, np.maximum(*shares), 1 - np.minimum(*shares))
        tails = [
            np.where(
                is_above & (hits < MIN_COUNT),
                1,
                binomial_tail(np.where(is_above, hits, draws - hits), draws, share),
            )
            for hits, draws in self._samples()
        ]
        least: Floats = np.min(tails, axis=0)
        return read_only((len(tails) * least).clip(max=1))

    @cached_property
    def evidence(self) -> Floats:
        # A handful of baskets would otherwise outrank hundreds, where chance gives nearly none.
        share = self._share(np.maximum(self.expected, np.minimum(self.count / 2, 1)))
        evidence = log_likelihood_ratio(self.count.astype(float), self._draws, share)
        if self.catalogue.has_customers:
            baskets = np.maximum(np.maximum(self.count, self.expected), 1)
            evidence /= 1 + (self._design_effect - 1) * _FEW_CUSTOMERS / baskets
        return read_only(evidence)

    @cached_property
    def strength(self) -> Floats:
        """How far the count is on the way from chance to always, or to never: from 0 to 1."""
        limit = np.where(self.count > self.expected, self._draws, 0)
        gaps = self.count - self.expected, limit - self.expected
        return read_only(np.divide(*gaps, out=np.zeros(len(self)), where=gaps[1] != 0))

    @cached_property
    def customers(self) -> Longs:
        return read_only(self._visits[:, 0] if self.catalogue.has_customers else self.count)

    @cached_property
    def amount(self) -> Floats:
        return read_only(as_money(self._units.sum(axis=1)))

    @cached_property
    def extra_amount(self) -> Floats:
        money, baskets = as_money(self._units[:, 1]), self.count.copy()
        if len(
            apart := np.flatnonzero(baskets == 0)
        ):  # then the consequent's usual money stands in
            items = self.consequent[apart]
            money[apart] = as_money(self.catalogue.view.sum_amounts(self._itemsets(items)))
            baskets[apart] = self.catalogue.counts[items]
        return read_only(money * (self.count - self.expected) / baskets)

    @cached_property
    def _draws(self) -> Floats:
        """The baskets in which a pair could be: those of its rarer item that hold anything else."""
        counts = self.catalogue.chance.item_counts
        return np.maximum(np.minimum(counts[self.antecedent], counts[self.consequent]), 1)

    def _share(self, count: Floats) -> Floats:
        return np.clip(count / self._draws, 1 - _MAX_SHARE, _MAX_SHARE)

    def _samples(self) -> list[tuple[Floats, Floats]]:
        """Return the hits and the draws that may be taken as independent, in one way or two.

        A customer's baskets are alike, so both are divided by the design effect (Rao and Scott).
        That leaves little of a pair whose items are on some regulars' lists, however many others
        buy it. So above chance there is a second way: each customer is at most one hit.
        """
        if not self.catalogue.has_customers:
            return [(self.count.astype(float), self._draws)]
        scale, is_above = 1 / self._design_effect, self.count > self.expected
        once_each = np.where(is_above, self.customers, self._draws)
        return [(self.count * scale, self._draws * scale), (once_each, self._draws)]

    @cached_property
    def _design_effect(self) -> Floats:
        """For a basket with the pair, the mean number of its customer's baskets that have it.

        It is at least what the two items' own habits imply, which is all that a rare pair shows.
        """
        view, sides = self.catalogue.view, np.array([self.antecedent, self.consequent])
        items, places = np.unique(sides, return_inverse=True)
        _, squares = view.count_visits(self._itemsets(items))
        others = (squares / self.catalogue.counts[items] - 1)[places.reshape(sides.shape)]
        all_others = view.count_visits(Rows.of([[]]))[1][0] / view.n - 1
        implied = 1 + others[0] * others[1] / (all_others or 1)
        seen: Floats = self._visits[:, 1] / np.maximum(self.count, 1)
        np.maximum(implied, seen, out=seen)
        return seen

    @cached_property
    def _visits(self) -> Longs:
        itemsets = self._itemsets(self.antecedent, self.consequent)
        return np.column_stack(self.catalogue.view.count_visits(itemsets))

    @cached_property
    def _units(self) -> Longs:
        """A row for each pair, with its two sides' money in ten-thousandths."""
        itemsets = self._itemsets(self.antecedent, self.consequent)
        return self.catalogue.view.sum_amounts(itemsets).reshape(-1, 2)

    def _itemsets(self, *columns: Ints) -> Rows:
        ids = self.catalogue.ids[np.column_stack(columns).ravel()]
        return Rows(np.arange(0, len(ids) + 1, len(columns)), ids)

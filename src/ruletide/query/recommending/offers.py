"""Answers carts from one group's baskets: it ranks the items, and gives each offer a reason."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ruletide.engine.views.live_counts import LiveCounts
from ruletide.hooks.dispatch import Registration
from ruletide.hooks.recommender import Recommender, Scorer, checked_scores
from ruletide.model.amounts import NO_CUSTOMER
from ruletide.model.arrays import Indices, Ints, Longs, Rows, offsets_of, with_capacity
from ruletide.model.baskets import Baskets
from ruletide.model.errors import OptionError
from ruletide.model.event import Item
from ruletide.model.option_text import OptionText
from ruletide.model.query import Query
from ruletide.model.rule import Recommendation, Rule
from ruletide.model.tuning import tuning
from ruletide.query.recommending.item_numbers import ItemNumbers
from ruletide.query.recommending.request import Cart, RecommendRequest
from ruletide.windows.value_store import in_id_order, sums_by_item

_NO_BASKETS = Rows.of([])
#: While the model can't judge a cart, this many of each item's latest baskets do.
_RECENT_BASKETS = 200
#: A reason is this far above chance, about two standard deviations, or holds half of the time.
_MIN_EVIDENCE = 2
#: Pairs of an item in the cart and an offer that are counted at once.
_PAIRS_PER_BLOCK = 1 << 20


class _Model(NamedTuple):
    recommender: Registration[Recommender]
    score: Scorer
    n_items: int
    n_rows: int


class Limits(NamedTuple):
    """A request's names, as items. An offer must be in each of `required`."""

    required: list[Indices]
    excluded: Indices


class Offers:
    """One group's live counts, with the model and the substitutes of its last fit.

    It is for one thread at a time.
    """

    def __init__(self, query: Query) -> None:
        self._items, self._counts = ItemNumbers(query), LiveCounts()
        self._consequent, self._has_amounts = query.consequent or None, False
        self._serials = np.empty(0, np.int64)  # for each row
        self._customers = np.empty(0, np.int64)
        # The rows of the fit in the order of their customers, and those customers.
        self._by_customer = self._sorted_customers = np.empty(0, np.int64)
        self._model: _Model | None = None
        self._substitutes: Mapping[Item, set[Item]] = {}
        self._n_seen = 0  # live rows that the model was fitted to

    def add(self, baskets: Baskets, serials: Longs) -> None:
        """Add baskets, whose serial numbers ascend."""
        first, stop = self._counts.n_rows, self._counts.n_rows + len(baskets)
        sold = np.bincount(baskets.codes, minlength=len(baskets.labels))
        lines = baskets.rows.renumber(self._items.numbers(baskets.labels, sold))
        rows = in_id_order(lines)
        amounts = None if baskets.amounts is None else sums_by_item(lines, baskets.amounts, rows)
        self._counts.add(rows, amounts, len(self._items.labels))
        self._has_amounts |= amounts is not None
        self._serials = with_capacity(self._serials, stop)
        self._serials[first:stop] = serials
        if baskets.customers is not None:
            self._customers = with_capacity(self._customers, stop)
            self._customers[first:stop] = baskets.customers

    def remove(self, serials: Longs) -> None:
        """Remove those of some baskets that are this group's."""
        if len(held := self._serials[: self._counts.n_rows]):
            rows = held.searchsorted(serials).clip(max=len(held) - 1)
            self._counts.remove(rows := rows[held[rows] == serials])
            if self._model:
                self._n_seen -= int(np.count_nonzero(rows < self._model.n_rows))

    def fit(
        self, recommender: Registration[Recommender], substitutes: Mapping[Item, set[Item]]
    ) -> None:
        """Fit a model to the baskets, before any is removed. Raises `PluginError` if it fails."""
        labels, n_rows = tuple(self._items.labels), self._counts.n_rows
        customers = self._customers[:n_rows]
        self._by_customer = np.argsort(customers, kind="stable")
        self._sorted_customers, self._substitutes = customers[self._by_customer], substitutes
        if labels:
            known = customers.copy() if customers.any() else None
            baskets = Baskets(labels, *self._counts.copy_rows(), customers=known)
            with recommender.wrap_errors("recommender"):
                if not callable(score := recommender.obj.fit(baskets)):
                    raise TypeError(f"fit must return a function, not {type(score).__name__}")
            self._model, self._n_seen = _Model(recommender, score, len(labels), n_rows), n_rows
            # A kernel's first call is slow, and it should not be an answer's.
            self._counts.recent_confidence(_NO_BASKETS.values, 0)
            self.recommend(Cart([labels[0]], NO_CUSTOMER), 1, Limits([], _NO_BASKETS.values), False)

    def limits(self, request: RecommendRequest) -> Limits:
        """Find the items that a request names. Raises `OptionError` if it needs absent amounts."""
        if request.by_amount and self._counts.n and not self._has_amounts:
            problem = "{sort_by} 'amount' needs baskets with amounts, and these have none"
            raise OptionError(OptionText(problem))

        def named(names: Sequence[Item]) -> Indices:
            return np.array(self._items.named(names), np.intp)

        required = [named(names) for names in (request.only, self._consequent) if names is not None]
        return Limits(required, named(request.exclude))

    def recommend(
        self, cart: Cart, k: int | None, limits: Limits, by_amount: bool
    ) -> list[Recommendation]:
        """Return the best `k` offers. Raises `PluginError` if the model fails."""
        numbers, counts = self._items, self._counts.item_counts
        items = numbers.in_cart(cart.items)
        is_allowed = (counts > 0) & ~numbers.is_tag[: len(counts)]
        is_allowed[items] = is_allowed[limits.excluded] = False
        for required in limits.required:
            is_named = np.zeros(len(counts), np.bool_)
            is_named[required] = True
            is_allowed &= is_named
        if self._substitutes:
            others = (self._substitutes.get(label, ()) for label in numbers.with_groups(items))
            is_allowed[numbers.named(set[Item]().union(*others))] = False
        n_allowed = int(np.count_nonzero(is_allowed))
        if not (k := n_allowed if k is None else min(k, n_allowed)):
            return []

        scores = self._scores(items, cart.customer)
        if by_amount:
            scores = np.maximum(scores, 0) * self._counts.mean_amounts
        scores[~is_allowed] = -np.inf
        best = np.flatnonzero((scores >= np.partition(scores, -k)[-k]) & is_allowed)
        offers = best[np.lexsort((-counts[best], -scores[best]))[:k]].astype(np.int32)
        step = _PAIRS_PER_BLOCK // (len(items) + 1) + 1
        blocks = (offers[at : at + step] for at in range(0, k, step))
        return [offer for block in blocks for offer in self._with_reasons(items, block)]

    def _scores(self, cart: Ints, customer: int) -> NDArray[Any]:
        """Return a new array of scores. Items that are newer than the model come last."""
        model, counts = self._model, self._counts
        known = cart[cart < model.n_items] if model else cart[:0]
        if not model or 2 * self._n_seen < counts.n or (len(cart) and not len(known)):
            shares = counts.item_counts / counts.n
            return counts.recent_confidence(cart, _RECENT_BASKETS) + shares / _RECENT_BASKETS
        history = self._history(customer, model.n_items)
        with model.recommender.wrap_errors("recommender"):
            given = checked_scores(model.score(known, history), model.n_items)
        scores = np.empty(counts.n_items, np.promote_types(given.dtype, np.float32))
        scores[: model.n_items], scores[model.n_items :] = given, -np.inf
        return scores

    def _history(self, customer: int, n_items: int) -> Rows:
        """Return a customer's latest baskets, with only the items below `n_items`."""
        if customer == NO_CUSTOMER:
            return _NO_BASKETS
        start, stop = (self._sorted_customers.searchsorted(customer, s) for s in ("left", "right"))
        first = len(self._by_customer)
        later = first + np.flatnonzero(self._customers[first : self._counts.n_rows] == customer)
        rows = np.concatenate((self._by_customer[start:stop], later))
        baskets = self._counts.read(rows[self._counts.are_live(rows)][-tuning.history_baskets :])
        is_known = baskets.values < n_items
        return Rows(offsets_of(is_known)[baskets.offsets], baskets.values[is_known])

    def _with_reasons(self, cart: Ints, offers: Ints) -> Iterator[Recommendation]:
        """Give each offer the rule from the cart that is furthest above chance, or else none."""
        n, counts, labels = self._counts.n, self._counts.item_counts, self._items.labels
        together = self._counts.count_pairs(cart, offers)
        chance = counts[cart, None] * counts[offers] / n
        lifts = np.divide(together, chance, np.ones(chance.shape), where=together > chance)
        evidence = together * np.log(lifts) - together + chance  # the log-likelihood ratio
        is_usual = 2 * together >= np.maximum(counts[cart, None], 1)
        is_reason = (together >= chance) & ((evidence >= _MIN_EVIDENCE) | is_usual)
        evidence[~is_reason] = -1
        sources = evidence.argmax(axis=0).tolist() if len(cart) else []
        for at, offer in enumerate(offers.tolist()):
            left: tuple[Item, ...] = ()
            n_left, n_right = n, counts.item(offer)
            count = n_right
            if sources and is_reason[sources[at], at]:
                item = cart.item(sources[at])
                left, n_left = (labels[item],), counts.item(item)
                count = together.item(sources[at], at)
            shares = count / n, count / n_left, count * n / (n_left * n_right)
            yield Recommendation(labels[offer], Rule(left, (labels[offer],), count, *shares, {}))

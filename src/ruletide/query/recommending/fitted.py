"""A model that was fitted to a window, with counts that go on following that window."""

from __future__ import annotations

from collections import deque
from threading import Lock
from time import monotonic

from ruletide.model.baskets import Baskets
from ruletide.model.errors import OptionError
from ruletide.model.event import Item
from ruletide.model.name_matching import unknown_name_message
from ruletide.model.option_text import OptionText
from ruletide.model.rule import Recommendation
from ruletide.model.times import FOREVER
from ruletide.model.tuning import tuning
from ruletide.query.miner_config import MinerConfig
from ruletide.query.recommending.offers import Offers
from ruletide.query.recommending.request import RecommendRequest, UnknownGroup
from ruletide.query.recommending.sales import sales_by_group, scope_of
from ruletide.query.recommending.substitutes import find_substitutes
from ruletide.windows.follower import WindowChange, WindowFollower
from ruletide.windows.operator import WindowOperator


class FittedWindow:
    """Make it and call `read_changes` under the processor's lock, and call `fit` once without."""

    def __init__(self, operator: WindowOperator, config: MinerConfig) -> None:
        self.config, self.copied_at = config, monotonic()
        self._follower = WindowFollower(operator)
        self._copies = [self._follower.copy()]
        self._changes = deque[WindowChange]()
        self._groups: dict[str | None, Offers] = {}
        self._spellings: dict[Item, Item] = {}
        self._lock = Lock()  # of the groups. Whoever holds it never waits for the processor's
        self._n_fitted = self._n_changed = 0
        self._is_behind = False

    @property
    def has_changed(self) -> bool:
        """Whether the window had changed since the fit, at the last `read_changes`."""
        return self._is_behind or self._n_changed > 0

    @property
    def is_outdated(self) -> bool:
        """Whether the window has changed enough, or for long enough, to be worth a new fit."""
        is_old = self.has_changed and monotonic() > self.copied_at + tuning.max_model_age_s
        return is_old or self._is_behind or self._n_changed > self._n_fitted * tuning.refit_share

    def fit(self) -> None:
        """Count the copy, and fit the model. Raises `PluginError` if a plugin fails."""
        baskets, plan = self._copies.pop()(), self.config.plan
        scope = scope_of(plan.query, baskets)
        scope.check_tag()
        self._spellings, self._n_fitted = dict(scope.spellings), len(baskets)
        self._add(baskets, 0)
        *_, recommender = self.config.registry.recommenders.values()
        for group, offers in self._groups.items():
            offers.fit(recommender, find_substitutes(plan, scope.in_group(group)))

    def read_changes(self, max_baskets: int = FOREVER) -> None:
        """Note how the window has changed, unless that is by over `max_baskets`."""
        try:
            change, self._is_behind = self._follower.read(max_baskets), False
        except OverflowError:
            change, self._is_behind = None, True
        if change:
            self._changes.append(change)
            self._n_changed += max(len(change.removed), len(change.added))

    def apply_changes(self) -> None:
        """Bring the counts up to the last `read_changes`."""
        with self._lock:
            while self._changes:
                removed, added, first_serial = self._changes.popleft()
                for offers in self._groups.values() if len(removed) else ():
                    offers.remove(removed)
                if len(added):
                    self._add(added, first_serial)

    def recommend(self, request: RecommendRequest) -> list[list[Recommendation]]:
        with self._lock:
            if (offers := self._offers_of(request.group)) is None:
                return [[] for _ in request.carts]
            limits, answers = offers.limits(request), []
        for cart in request.carts:
            with self._lock:  # for each cart, so that a long request holds up no other
                answers.append(offers.recommend(cart, request.k, limits, request.by_amount))
        return answers

    def _add(self, baskets: Baskets, first_serial: int) -> None:
        query = self.config.plan.query
        for group, sales in sales_by_group(query, baskets, self._spellings).items():
            if group not in self._groups:
                self._groups[group] = Offers(query)
            self._groups[group].add(sales.baskets, first_serial + sales.rows)

    def _offers_of(self, group: str | None) -> Offers | None:
        """Return a group's offers, or None if there are no groups yet. Raises `OptionError`."""
        if group in self._groups:
            return self._groups[group]
        if self.config.plan.query.by is None:
            raise UnknownGroup(OptionText("there is no group {!r}, since {by} is not set", group))
        if not (names := sorted(map(str, self._groups))):
            return None
        if group is None:
            raise OptionError(OptionText("under {by}, set group to one of {}", names))
        raise UnknownGroup(unknown_name_message("group", group, names))

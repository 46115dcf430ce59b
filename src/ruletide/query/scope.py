"""The baskets and items that a query is about: its taxonomy, `given` and `exclude`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ruletide.engine.views.view import BaseView
from ruletide.model.arrays import Bools, Ints
from ruletide.model.errors import OptionError
from ruletide.model.event import Item, item_order
from ruletide.model.query import Query
from ruletide.model.spelling import did_you_mean, unknown_name_message

_INT = re.compile(r"0|-?[1-9]\d{0,17}")
#: Looking for a near spelling among a whole catalogue is slow.
_MOST_GUESSES = 5


@dataclass(frozen=True)
class Scope:
    query: Query
    view: BaseView
    whole: BaseView  #: before `given` and `exclude`
    unmapped: tuple[Item, ...] = ()
    group: str | None = None

    @staticmethod
    def of(query: Query, view: BaseView) -> Scope:
        unmapped: list[Item] = []
        if query.taxonomy:
            items = view.header().items
            labels = view.labels(items)
            tags = (f"{query.by}=",) if query.by else ()
            unmapped = [
                p for p in labels if p not in query.taxonomy and not str(p).startswith(tags)
            ]
            view = view.relabelled(
                items, [query.taxonomy.labels_at(p, query.levels) for p in labels]
            )
        group = None if query.by is None else ""
        scope = Scope(query, view, view, tuple(sorted(unmapped, key=item_order)), group)
        if query.given:
            view = view.containing(scope.ids(query.given).tolist())
        if query.exclude:
            ids = scope.ids(query.exclude)
            view = view.without(ids[ids >= 0])
        return replace(scope, view=view)

    def groups(self) -> list[Scope]:
        """One for each value of the tag `by`, in their order; or just this, if there are none."""
        if self.query.by is None or not self.view.n:
            return [self]
        labels = self.view.labels(self.view.header().items)
        prefix, texts = f"{self.query.by}=", [label for label in labels if isinstance(label, str)]
        values = sorted(text.removeprefix(prefix) for text in texts if text.startswith(prefix))
        if not values:
            known = {text.partition("=")[0] for text in texts if "=" in text}
            raise OptionError(
                f"by: {unknown_name_message('tag', self.query.by, known)}"
                if known
                else f"by: no basket has a tag, which is an item such as '{prefix}value'"
            )
        table = replace(self, view=self.view.as_table())
        return [table.in_group(value) for value in values]

    def in_group(self, group: str | None) -> Scope:
        if group is None:
            return self
        view = self.view.containing(self.view.ids([f"{self.query.by}={group}"]).tolist())
        return replace(self, view=view, group=group)

    def not_live(self) -> Scope:
        """The same baskets, for side queries that must not disturb an algorithm's carried state."""
        return replace(self, view=self.view.without(np.empty(0, np.int32), follow=False))

    def ids(self, items: Sequence[Item]) -> Ints:
        """The ids of items that a query names, or -1 for those that no basket holds."""
        query, ids = self.query, self._held(items)
        if query.loose_items:
            numbers = [int(item) if _INT.fullmatch(str(item)) else item for item in items]
            ids = np.where(ids < 0, self._held(numbers), ids)
        if query.taxonomy:
            ids = np.where(ids < 0, self._held(list(map(query.taxonomy.label, items))), ids)
        return ids

    def unheld(self, option: str) -> list[str]:
        """A note for each item that an option names and no basket holds."""
        items = getattr(self.query, option)
        missing = [item for item, id in zip(items, self.ids(items), strict=True) if id < 0]
        labels = self.whole.labels(self.whole.header().items) if missing else []
        return [
            f"No basket holds {item!r}, which {option} names."
            + did_you_mean(item, labels if at < _MOST_GUESSES else ())
            for at, item in enumerate(missing)
        ]

    @cached_property
    def sides(self) -> tuple[Bools | None, Bools | None]:
        """For the left and the right, which ids may be there; None if all may."""
        return self._mask(self.query.antecedent), self._mask(self.query.consequent)

    def ancestors(self, min_count: int) -> list[tuple[int, int]]:
        """The pairs of frequent ids in which the second is a group above the first."""
        items = self.view.header(min_count).items
        ids = dict(zip(self.view.labels(items), items.tolist(), strict=True))
        return [
            (id, ids[above])
            for label, id in ids.items()
            for above in self.query.taxonomy.ancestors(label)
            if above in ids
        ]

    def _held(self, items: Sequence[Item]) -> Ints:
        ids = self.whole.ids(items)
        return np.where(self.whole.item_counts[ids] > 0, ids, np.int32(-1))

    def _mask(self, items: Sequence[Item]) -> Bools | None:
        if not items:
            return None
        allowed = np.zeros(self.view.n_ids + 1, np.bool_)
        allowed[self.ids(items)] = True
        return allowed[:-1]

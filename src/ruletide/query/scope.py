"""Narrows a view to a query's baskets and items, by `taxonomy`, `given`, `exclude` and `by`."""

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
from ruletide.model.name_matching import did_you_mean, unknown_name_message
from ruletide.model.option_text import Option, OptionText
from ruletide.model.query import Query

_INTEGER = re.compile(r"0|-?[1-9]\d{0,17}")
#: Looking for a near spelling among a whole catalogue is slow.
_MAX_SUGGESTIONS = 5


@dataclass(frozen=True)
class Scope:
    """A query, and the view of the baskets that it is to mine."""

    query: Query
    view: BaseView
    unfiltered_view: BaseView  #: before `given` and `exclude`
    unmapped: tuple[Item, ...] = ()  #: the items that the taxonomy does not list
    group: str | None = None  #: the value of the tag `by`

    @staticmethod
    def of(query: Query, view: BaseView) -> Scope:
        """Apply a query's `taxonomy`, `given` and `exclude` to a view."""
        unmapped: list[Item] = []
        if taxonomy := query.taxonomy:
            ids, tag_prefix = view.header().items, f"{query.by}=" if query.by else ()
            items = view.labels(ids)
            unlisted = (item for item in items if item not in taxonomy)
            unmapped = [item for item in unlisted if not str(item).startswith(tag_prefix)]
            view = view.relabelled(ids, [taxonomy.labels_at(item, query.levels) for item in items])
        group = None if query.by is None else ""
        scope = Scope(query, view, view, tuple(sorted(unmapped, key=item_order)), group)
        if query.given:
            view = view.containing(scope.ids(query.given).tolist())
        if query.exclude:
            ids = scope.ids(query.exclude)
            view = view.without(ids[ids >= 0])
        return replace(scope, view=view)

    def groups(self) -> list[Scope]:
        """Return a scope for each value of the tag `by`, in the order of the values.

        With no `by` or no baskets, return only this scope. Raises `OptionError` if no basket has
        the tag.
        """
        if self.query.by is None or not self.view.n:
            return [self]
        labels = self.view.labels(self.view.header().items)
        prefix, texts = f"{self.query.by}=", [label for label in labels if isinstance(label, str)]
        values = sorted(text.removeprefix(prefix) for text in texts if text.startswith(prefix))
        if not values:
            problem = f"no basket has a tag, which is an item such as '{prefix}value'"
            if tags := {text.partition("=")[0] for text in texts if "=" in text}:
                problem = unknown_name_message("tag", self.query.by, tags)
            raise OptionError(OptionText("{by}: {}", problem))
        table = replace(self, view=self.view.as_table())
        return [table.in_group(value) for value in values]

    def in_group(self, group: str | None) -> Scope:
        """Return this scope narrowed to the baskets whose tag `by` has that value, if any."""
        if group is None:
            return self
        view = self.view.containing(self.view.ids([f"{self.query.by}={group}"]).tolist())
        return replace(self, view=view, group=group)

    def not_live(self) -> Scope:
        """Return this scope without `view.live`, so extra runs can't alter an algorithm's state."""
        return replace(self, view=self.view.without(np.empty(0, np.int32), follow=False))

    def ids(self, items: Sequence[Item]) -> Ints:
        """Return the ids of items as a query names them, with -1 for any that no basket holds."""
        query, ids = self.query, self._exact_ids(items)
        if query.loose_items:
            numbers = [int(item) if _INTEGER.fullmatch(str(item)) else item for item in items]
            ids = np.where(ids < 0, self._exact_ids(numbers), ids)
        if query.taxonomy:
            ids = np.where(ids < 0, self._exact_ids(list(map(query.taxonomy.label, items))), ids)
        return ids

    def missing_item_notes(self, option: str) -> list[str]:
        """Return a note for each item that an option names and no basket holds."""
        items, view = getattr(self.query, option), self.unfiltered_view
        missing = [item for item, id in zip(items, self.ids(items), strict=True) if id < 0]
        labels = view.labels(view.header().items) if missing else []
        return [
            OptionText("No basket holds {!r}, which {} names.", item, Option(option))
            + did_you_mean(item, labels if index < _MAX_SUGGESTIONS else ())
            for index, item in enumerate(missing)
        ]

    @cached_property
    def side_masks(self) -> tuple[Bools | None, Bools | None]:
        """Masks of the ids allowed in the antecedent and in the consequent. None allows all."""
        return self._mask(self.query.antecedent), self._mask(self.query.consequent)

    def ancestor_pairs(self, min_count: int) -> list[tuple[int, int]]:
        """Return the pairs of frequent ids in which the second is a group above the first."""
        items = self.view.header(min_count).items
        ids = dict(zip(self.view.labels(items), items.tolist(), strict=True))
        return [
            (id, ids[ancestor])
            for label, id in ids.items()
            for ancestor in self.query.taxonomy.ancestors(label)
            if ancestor in ids
        ]

    def _exact_ids(self, items: Sequence[Item]) -> Ints:
        ids = self.unfiltered_view.ids(items)
        return np.where(self.unfiltered_view.item_counts[ids] > 0, ids, np.int32(-1))

    def _mask(self, items: Sequence[Item]) -> Bools | None:
        if not items:
            return None
        allowed = np.zeros(self.view.n_ids + 1, np.bool_)  # the extra cell takes the id -1
        allowed[self.ids(items)] = True
        return allowed[:-1]

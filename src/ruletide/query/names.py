"""Finds the items, groups and tags that a query names, as the baskets spell them."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from ruletide.engine.views.view import BaseView
from ruletide.model.event import Item, item_order
from ruletide.model.name_matching import by_folded_text, fold
from ruletide.model.query import ITEM_OPTIONS, Query

_INTEGER = re.compile(r"0|-?[1-9]\d{0,17}")
_TAG = re.compile(r"([^=]*[^=\s])=")


class Names:
    """Matches a query's names with the labels of a view, before any taxonomy is applied to it.

    Under a taxonomy, a product's label is its display name, and a group's is `level=name`.
    `settled` has the labels of names that were matched in other baskets.
    """

    def __init__(self, query: Query, view: BaseView, settled: Mapping[Item, Item]) -> None:
        self._query, self._view, self._taxonomy = query, view, query.taxonomy
        self._matches = {name: [label] for name, label in settled.items()}

    def label(self, name: Item) -> Item:
        """Return the label that a name stands for, or the name if it has no match, or several."""
        matches = self.matches(name)
        return matches[0] if len(matches) == 1 else name

    def labels(self, names: Iterable[Item]) -> list[Item]:
        return list(map(self.label, names))

    def matches(self, name: Item) -> list[Item]:
        """Return the labels that a name may mean, by the closest kind of match that gives any."""
        if name not in self._matches:
            self._matches[name] = self._find(name)
        return self._matches[name]

    @cached_property
    def items(self) -> list[Item]:
        """The view's labels, in the order of its header table."""
        return self._view.labels(self._view.header().items)

    @cached_property
    def chosen_groups(self) -> dict[str, list[Item]]:
        """The labels in `given` that are values of the tag `by`, by those values."""
        by, given = self._query.by, self._query.given
        return {} if by is None else tags_by_value(by, self.labels(given))

    @cached_property
    def given(self) -> list[Item]:
        """The labels in `given` that narrow the baskets: all that choose no group."""
        chosen = {label for labels in self.chosen_groups.values() for label in labels}
        return [label for label in self.labels(self._query.given) if label not in chosen]

    def all_labels(self, item: Item) -> list[Item]:
        """Return an item's own label, and those of all the groups that it is in."""
        taxonomy = self._taxonomy
        return taxonomy.labels_at(item, taxonomy.levels) if taxonomy else [item]

    def dropped_by(self, item: Item) -> set[Item]:
        """Return the labels in `given` and `exclude` that stand for an item."""
        dropping = self._dropping
        return dropping and dropping.intersection(self.all_labels(item))

    @cached_property
    def _dropping(self) -> set[Item]:
        return {*self.given, *self.labels(self._query.exclude)}

    def _find(self, name: Item) -> list[Item]:
        taxonomy = self._taxonomy
        if taxonomy is None:
            return self._exact(name) or self._alike(name)
        if taxonomy.is_group(name):
            return [name]
        if sold := self._exact(name) or self._alike(name):
            return list(dict.fromkeys(map(taxonomy.label, sold)))
        if name in taxonomy:  # the baskets may hold its code, or its display name
            return [taxonomy.label(name)] * (taxonomy.label(name) != name)
        return taxonomy.groups_named(name)  # type: ignore[no-any-return]

    def _exact(self, name: Item) -> list[Item]:
        """Return the name if a basket holds it, or else the int that it spells, if one does."""
        forms = [name]
        if self._query.loose_items and _INTEGER.fullmatch(str(name)):
            forms.append(int(name))
        ids, counts = self._view.ids(forms).tolist(), self._view.item_counts
        return [form for form, id in zip(forms, ids, strict=True) if id >= 0 and counts[id]][:1]

    def _alike(self, name: Item) -> list[Item]:
        is_text = isinstance(name, str) or self._query.loose_items
        return self._by_folded.get(fold(str(name)), []) if is_text else []

    @cached_property
    def _by_folded(self) -> dict[str, list[Item]]:
        named = (name for option in ITEM_OPTIONS for name in getattr(self._query, option))
        return by_folded_text(self.items, map(str, named))


def tag_name(label: Item) -> str | None:
    """Return the name in an item of the form `name=value`, or None if it is no tag."""
    match = isinstance(label, str) and _TAG.match(label)
    return match[1] if match else None


def tags_by_value(name: str, labels: Sequence[Item]) -> dict[str, list[Item]]:
    """Return the labels of one tag, whatever the case and spacing of its name, by their values."""
    wanted, n_signs, tags = fold(name), name.count("=") + 1, defaultdict(list)
    for label in labels:
        if isinstance(label, str) and "=" in label and label.count("=") >= n_signs:
            *prefix, value = label.split("=", n_signs)
            if fold("=".join(prefix)) == wanted:
                tags[value].append(label)
    return {value: sorted(each, key=item_order) for value, each in tags.items()}

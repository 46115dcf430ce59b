"""Numbers the items that can be offered, and finds those that a cart or a name stands for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from ruletide.model.arrays import Ints, Longs, with_capacity
from ruletide.model.event import Item, label_order
from ruletide.model.name_matching import fold
from ruletide.model.query import Query
from ruletide.query.names import tag_name


class ItemNumbers:
    """Items keep their numbers. Names match as a query's do, and one with no match is ignored."""

    def __init__(self, query: Query) -> None:
        self._taxonomy, self._levels = query.taxonomy, query.levels
        self._is_loose = query.loose_items
        self.labels: list[Item] = []
        self.is_tag = np.empty(0, np.bool_)
        self._numbers: dict[Item, int] = {}
        self._by_folded: dict[str, int | None] = {}  # None if several items fold to that
        self._members = defaultdict[Item, list[int]](list)

    def numbers(self, labels: Sequence[Item], counts: Longs) -> Ints:
        """Return the labels' numbers. New ones get the next, in the order of their `counts`."""
        if new := [at for at, label in enumerate(labels) if label not in self._numbers]:
            by_label = np.array(new)[label_order([labels[at] for at in new])]
            self.is_tag = with_capacity(self.is_tag, len(self.labels) + len(new))
            for at in by_label[np.argsort(-counts[by_label], kind="stable")].tolist():
                self._add(labels[at])
        return np.fromiter(map(self._numbers.__getitem__, labels), np.int32, len(labels))

    def in_cart(self, cart: Sequence[Item]) -> Ints:
        """Return the items that a till's products count as, in ascending order."""
        if taxonomy := self._taxonomy:
            labels = (label for item in cart for label in taxonomy.labels_at(item, self._levels))
            cart = [*cart, *labels]
        return np.array(sorted({n for n in map(self._find, cart) if n is not None}), np.int32)

    def with_groups(self, items: Ints) -> list[Item]:
        """Return some items' labels, and those of the groups above them."""
        labels = [self.labels[item] for item in items.tolist()]
        if taxonomy := self._taxonomy:
            labels += {group for label in labels for group in taxonomy.ancestors(label)}
        return labels

    def named(self, names: Iterable[Item]) -> list[int]:
        """Return the items that are named, or are in a group that is."""
        taxonomy, found = self._taxonomy, []
        for name in names:
            number = self._find(name)
            if taxonomy and number is None:
                number = self._find(taxonomy.label(name))
            if number is not None:
                found.append(number)
            elif taxonomy:
                for group in taxonomy.groups_named(name):
                    found += self._members.get(group, ())
        return found

    def _find(self, name: Item) -> int | None:
        if (number := self._numbers.get(name)) is None and self._is_text(name):
            return self._by_folded.get(fold(str(name)))
        return number

    def _is_text(self, label: Item) -> bool:
        return self._is_loose or isinstance(label, str)

    def _add(self, label: Item) -> None:
        number = self._numbers[label] = len(self.labels)
        self.labels.append(label)
        if self._is_text(label):
            folded = fold(str(label))
            self._by_folded[folded] = None if folded in self._by_folded else number
        taxonomy = self._taxonomy
        if taxonomy and (taxonomy.is_group(label) or label in taxonomy):
            for group in label, *taxonomy.ancestors(label):
                if taxonomy.is_group(group):
                    self._members[group].append(number)
        elif tag_name(label):
            self.is_tag[number] = True

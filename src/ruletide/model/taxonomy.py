"""The taxonomy: a table of the groups, such as category and department, above each product."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence, Set
from functools import cached_property
from zlib import crc32

import msgspec

from ruletide.model.errors import OptionError
from ruletide.model.event import Item
from ruletide.model.name_matching import fold


class Taxonomy(msgspec.Struct, frozen=True, dict=True):
    """A table of products and the groups that they belong to, for the query option `taxonomy`.

    `levels` names the columns of `rows`: the product first, then ever wider groups. A cell may be
    blank, and a product may have several rows. `names` gives products display names. Raises
    `OptionError` if two levels share a name, or a row has no product or the wrong length.

    >>> import ruletide
    >>> taxonomy = ruletide.Taxonomy(["product", "category"], [["latte", "Coffee"]])
    >>> taxonomy.labels_at("Latte", ["category"])
    ['category=Coffee']
    """

    levels: Sequence[str]
    rows: Sequence[Sequence[Item | None]]
    names: Mapping[str, str] = {}

    def __post_init__(self) -> None:
        if not self.levels or len(set(self.levels)) < len(self.levels):
            raise OptionError(f"a taxonomy needs levels with different names, not {self.levels}")
        for row in self.rows:
            if len(row) != len(self.levels) or row[0] in (None, ""):
                raise OptionError(f"a taxonomy's row {row!r} must be a product and its ancestors")

    def __contains__(self, product: Item) -> bool:
        """Return whether the table lists a product or its display name, in any case or spacing."""
        return self._listed(product) in self._groups

    def label(self, product: Item) -> Item:
        """Return a product's display name, followed by its code if that name is ambiguous."""
        if not self.names:
            return product
        listed = self._listed(product)
        name = self.names.get(listed)
        if name is None:
            return product
        clashes = self._name_counts[name] > 1 or (name != listed and name in self._groups)
        if not clashes:
            return name
        is_sold_by_name = fold(str(product)) == fold(name) != fold(listed)
        return name if is_sold_by_name else f"{name} ({listed})"

    def labels_at(self, product: Item, levels: Sequence[str]) -> list[Item]:
        """Return the items that a product counts as at some levels.

        A group is the item `level=name`. A product with no group at those levels counts as itself.
        """
        listed = self._groups.get(self._listed(product))
        if listed is None:
            return [product]
        groups: list[Item] = [label for level, label in listed if level in levels]
        return [self.label(product), *groups] if self.levels[0] in levels or not groups else groups

    def ancestors(self, label: Item) -> set[str]:
        """Return the labels of the groups above a product or a group."""
        found = self._ancestors.get(str(label))
        return found or self._ancestors.get(str(self.label(self._listed(label))), set())

    def is_within(self, label: Item, groups: Set[Item]) -> bool:
        """Internal: return whether a label, and all that is below it, is below some of `groups`."""
        below = (above for above in self._ancestors.values() if label in above)
        return all(groups & above for above in (self.ancestors(label), *below))

    def groups_at(self, label: Item, level: str) -> frozenset[Item]:
        """Internal: return the groups of one level that a product or a group lies in."""
        if level == self.levels[0]:
            return frozenset([label] if label in self and not self.is_group(label) else ())
        around = (str(label), *self.ancestors(label))
        return frozenset(group for group in around if self.level_of(group) == level)

    def level_of(self, label: Item) -> str | None:
        """Internal: return the level of a group, or None if the label is not a group's."""
        return self._group_labels.get(str(label))

    def is_group(self, label: Item) -> bool:
        """Internal: return whether a label is exactly a group's."""
        return label in self._group_labels

    def groups_named(self, name: Item) -> list[str]:
        """Internal: return the groups called `level=name` or `name`, in any case or spacing."""
        level, _, value = str(name).partition("=")
        by_label = self._groups_by_name.get((fold(level), fold(value)))
        return by_label or self._groups_by_name.get((None, fold(str(name))), [])

    @cached_property
    def checksum(self) -> int:
        """Internal: a number that is the same for equal taxonomies, in any process."""
        return crc32(msgspec.json.encode(self, enc_hook=str, order="sorted"))

    def _listed(self, product: Item) -> str:
        """Return a product as the table spells it, which may differ from the till's spelling."""
        text = str(product)
        return text if text in self._groups else self._spellings.get(fold(text), text)

    @cached_property
    def _spellings(self) -> dict[str, str]:
        """Each product by its folded code, and by its name unless one in other groups shares it."""
        named = defaultdict(list)
        for product in filter(self.names.__contains__, self._groups):
            for name in {self.names[product], str(self.label(product))}:
                named[fold(name)].append(product)
        by_name = {
            name: first
            for name, (first, *others) in named.items()
            if all(self._groups[other] == self._groups[first] for other in others)
        }
        return by_name | {fold(product): product for product in self._groups}

    @cached_property
    def _group_labels(self) -> dict[str, str]:
        """The level of each group, by its label."""
        return {label: level for groups in self._groups.values() for level, label in groups}

    @cached_property
    def _groups_by_name(self) -> dict[tuple[str | None, str], list[str]]:
        groups = defaultdict(list)
        for label, level in self._group_labels.items():
            for folded_level in fold(level), None:
                groups[folded_level, fold(label.removeprefix(f"{level}="))].append(label)
        return dict(groups)

    @cached_property
    def _name_counts(self) -> Counter[str]:
        return Counter(self.names.values())

    @cached_property
    def _groups(self) -> dict[str, list[tuple[str, str]]]:
        groups: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for product, *cells in self.rows:
            groups[str(product)] += self._labelled(cells)
        return dict(groups)

    @cached_property
    def _ancestors(self) -> dict[str, set[str]]:
        ancestors = defaultdict(set)
        for product, *cells in self.rows:
            chain = [str(self.label(str(product))), *(label for _, label in self._labelled(cells))]
            for at, label in enumerate(chain, 1):
                ancestors[label].update(chain[at:])
        return dict(ancestors)

    def _labelled(self, cells: Sequence[Item | None]) -> list[tuple[str, str]]:
        """Return the level and the label of each group that a row names."""
        by_level = zip(self.levels[1:], cells, strict=True)
        return [(level, f"{level}={cell}") for level, cell in by_level if cell not in (None, "")]

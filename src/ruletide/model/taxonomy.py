"""A table of each product's ancestors."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property

import msgspec

from ruletide.model.errors import OptionError
from ruletide.model.event import Item
from ruletide.model.spelling import fold


class Taxonomy(msgspec.Struct, frozen=True, dict=True):
    """`levels` names the columns of `rows`: the product first, then ever wider groups.

    A cell may be blank, and a product may have several rows. `names` gives products display names.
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
        return self._listed(product) in self._groups

    def label(self, product: Item) -> Item:
        """A product's display name. Products that share one are told apart by their own."""
        listed = self._listed(product)
        name = self.names.get(listed)
        if name is None:
            return product
        clashes = self._name_counts[name] > 1 or (name != listed and name in self._groups)
        return f"{name} ({listed})" if clashes else name

    def labels_at(self, product: Item, levels: Sequence[str]) -> list[Item]:
        """What a product counts as. Groups are `level=name`, and an unlisted product is itself."""
        if product not in self:
            return [product]
        groups = [label for level, label in self._groups[self._listed(product)] if level in levels]
        return (
            [self.label(product), *groups] if self.levels[0] in levels or not groups else [*groups]
        )

    def ancestors(self, label: Item) -> set[str]:
        """The groups above a product's or a group's label."""
        return self._ancestors.get(str(label)) or self._ancestors.get(self._listed(label), set())

    def _listed(self, product: Item) -> str:
        """A product as the table spells it, which a till may not."""
        text = str(product)
        return text if text in self._groups else self._spellings.get(fold(text), text)

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return {fold(product): product for product in self._groups}

    @cached_property
    def _name_counts(self) -> Counter[str]:
        return Counter(self.names.values())

    @cached_property
    def _groups(self) -> dict[str, list[tuple[str, str]]]:
        groups: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for product, *cells in self.rows:
            groups[str(product)] += self._qualified(cells)
        return dict(groups)

    @cached_property
    def _ancestors(self) -> dict[str, set[str]]:
        ancestors = defaultdict(set)
        for product, *cells in self.rows:
            chain = [str(self.label(str(product))), *(label for _, label in self._qualified(cells))]
            for at, label in enumerate(chain, 1):
                ancestors[label].update(chain[at:])
        return dict(ancestors)

    def _qualified(self, cells: Sequence[Item | None]) -> list[tuple[str, str]]:
        filled = zip(self.levels[1:], cells, strict=True)
        return [(level, f"{level}={cell}") for level, cell in filled if cell not in (None, "")]

"""Sequences that hold arrays, and make Python objects only for the rows that are read."""

from __future__ import annotations

import operator
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import repeat
from types import MappingProxyType
from typing import Any, NamedTuple, TypeVar, overload

import numpy as np

from ruletide.engine.rules.generate import RuleNodes
from ruletide.engine.rules.rank import lexical_order
from ruletide.engine.views.trie import EMPTY, ItemsetTrie
from ruletide.model.arrays import Floats, Indices, Ints, Longs, Rows, read_only
from ruletide.model.errors import OptionError
from ruletide.model.event import Item
from ruletide.model.rule import CORE_METRICS, Itemset, Rule
from ruletide.model.spelling import unknown_name_message
from ruletide.model.tuning import tuning

T = TypeVar("T")


class Sets(NamedTuple):
    """Counted itemsets, over labels in their sorted order."""

    labels: tuple[Item, ...]
    trie: ItemsetTrie

    def decode(self, nodes: Indices) -> list[tuple[Item, ...]]:
        """The items of each set. Equal sets share one tuple."""
        rows, which = Side(self, nodes).distinct()
        return list(map(rows.decode(self.labels).__getitem__, which.tolist()))

    def find(self, items: Sequence[Item]) -> int:
        """The node of a set whose items are in order, or -1."""
        node, trie = EMPTY, self.trie
        for item in items:
            if item not in self.labels:
                return -1
            is_child = (trie.parent == node) & (trie.item == self.labels.index(item))
            if not is_child.any():
                return -1
            node = int(is_child.argmax())
        return node


class Side(NamedTuple):
    """A column of itemsets."""

    sets: Sets
    nodes: Indices

    def distinct(self) -> tuple[Rows, Indices]:
        """The different sets, and which of them each row has."""
        nodes, which = np.unique(self.nodes, return_inverse=True)
        return self.sets.trie.rows(nodes), which


class Columns(Sequence[T]):
    """A slice of it is a list."""

    @abstractmethod
    def arrays(self, rows: slice | Indices = slice(None)) -> dict[str, Any]:
        """Some rows, as an array or a `Side` for each field."""

    @abstractmethod
    def read(self, rows: slice) -> list[T]: ...

    def lists(self, rows: slice | Indices) -> dict[str, list[Any]]:
        """Some rows, as a list for each field."""
        return {
            name: column.sets.decode(column.nodes) if isinstance(column, Side) else column.tolist()
            for name, column in self.arrays(rows).items()
        }

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> list[T]: ...
    def __getitem__(self, index: int | slice) -> T | list[T]:
        if isinstance(index, slice):
            return self.read(index)
        row = range(len(self))[operator.index(index)]
        return self.read(slice(row, row + 1))[0]

    def __iter__(self) -> Iterator[T]:
        for rows in self.chunks():
            yield from self.read(rows)

    def __reversed__(self) -> Iterator[T]:
        for rows in reversed(self.chunks()):
            yield from reversed(self.read(rows))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Sequence):
            return NotImplemented
        pairs = zip(self, other, strict=True)  # as text too, so that NaN equals NaN
        return len(self) == len(other) and all(a == b or repr(a) == repr(b) for a, b in pairs)

    def __repr__(self) -> str:
        return f"<{len(self):,} {type(self).__name__.lower()}>"

    def chunks(self) -> list[slice]:
        return [
            slice(start, start + tuning.export_chunk_rows)
            for start in range(0, len(self), tuning.export_chunk_rows)
        ]


class RuleList(Columns[Rule]):
    """Best first."""

    def __init__(self, sets: Sets, splits: RuleNodes, metrics: Mapping[str, Floats]) -> None:
        self.sets, self.splits = sets, RuleNodes(*map(read_only, splits))
        self._metrics = {name: read_only(values) for name, values in metrics.items()}

    def __len__(self) -> int:
        return len(self.splits.whole)

    @property
    def metrics(self) -> Mapping[str, Floats]:
        """An array for each metric, support, confidence and lift first."""
        return MappingProxyType(self._metrics)

    def column(self, name: str) -> Floats | Longs:
        """`count`, or a metric, as a read-only array."""
        if name == "count":
            return read_only(self.sets.trie.count.take(self.splits.whole))
        if name not in self._metrics:
            raise OptionError(unknown_name_message("column", name, ["count", *self._metrics]))
        return self._metrics[name]

    def arrays(self, rows: slice | Indices = slice(None)) -> dict[str, Any]:
        whole, antecedent, consequent = (nodes[rows] for nodes in self.splits)
        return {
            "antecedent": Side(self.sets, antecedent),
            "consequent": Side(self.sets, consequent),
            "count": self.sets.trie.count.take(whole),
        } | {name: values[rows] for name, values in self._metrics.items()}

    def take(self, rows: slice | Indices) -> RuleList:
        """Some rows, as a table."""
        metrics = {name: values[rows] for name, values in self._metrics.items()}
        return RuleList(self.sets, RuleNodes(*(nodes[rows] for nodes in self.splits)), metrics)

    def read(self, rows: slice | Indices) -> list[Rule]:
        lists = self.lists(rows)
        core = [lists.pop(name) for name in ("antecedent", "consequent", "count", *CORE_METRICS)]
        values = zip(*lists.values(), strict=True) if lists else repeat(())
        return list(map(Rule, *core, map(dict, map(zip, repeat(lists), values))))


class ItemsetList(Columns[Itemset]):
    """The most frequent first, then by their items. With a `limit`, only so many."""

    def __init__(self, sets: Sets, nodes: Ints, n_baskets: int, limit: int | None = None) -> None:
        self.sets, self._unsorted, self._n_baskets = sets, nodes, n_baskets
        self._size = len(nodes[:limit])

    @staticmethod
    def in_order(sets: Sets, nodes: Ints, n_baskets: int) -> ItemsetList:
        """From nodes that are sorted already."""
        itemsets = ItemsetList(sets, nodes, n_baskets)
        itemsets.nodes = read_only(nodes)
        return itemsets

    def __len__(self) -> int:
        return self._size

    @cached_property
    def nodes(self) -> Ints:
        trie, nodes = self.sets.trie, self._unsorted
        order = lexical_order([self._n_baskets - trie.count[nodes], trie.ranks()[nodes]])
        return read_only(nodes[order[: self._size]])

    def arrays(self, rows: slice | Indices = slice(None)) -> dict[str, Any]:
        counts = self.sets.trie.count[self.nodes[rows]]
        items = Side(self.sets, self.nodes[rows])
        return {"items": items, "count": counts, "support": counts / self._n_baskets}

    def read(self, rows: slice) -> list[Itemset]:
        return list(map(Itemset, *self.lists(rows).values()))

"""The rules, itemsets and changes of a snapshot, as sequences that are stored in columns.

They hold arrays, and make Python objects only for the rows that are read.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import repeat
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ruletide.engine.rules.generate import RuleNodes
from ruletide.engine.rules.rank import lexical_order
from ruletide.engine.views.trie import EMPTY, ItemsetTrie
from ruletide.model.arrays import Floats, Indices, Ints, Longs, read_only
from ruletide.model.errors import OptionError
from ruletide.model.event import Item
from ruletide.model.name_matching import unknown_name_message
from ruletide.model.rule import CORE_METRICS, Change, Itemset, Rule, RuleStats
from ruletide.results.columnar import ColumnarList, ColumnArrays, ItemsetColumn
from ruletide.results.exports import Exports

SIDES = ("antecedent", "consequent")


class LabelledTrie(NamedTuple):
    """A trie of counted itemsets, and the sorted labels that its item ids stand for."""

    labels: tuple[Item, ...]
    trie: ItemsetTrie

    def find(self, items: Sequence[Item]) -> int:
        """Return the trie node of the itemset with these sorted items, or -1 if there is none."""
        node, trie = EMPTY, self.trie
        for item in items:
            item_id = self.labels.index(item) if item in self.labels else len(self.labels)
            is_child = (trie.parent == node) & (trie.item == item_id)
            if not is_child.any():
                return -1
            node = int(is_child.argmax())
        return node

    def column(self, nodes: Indices) -> ItemsetColumn:
        return ItemsetColumn(self.labels, nodes, self.trie.rows)


class RuleList(ColumnarList[Rule], Exports):
    """The rules of a snapshot, best first: an immutable sequence of `Rule`.

    >>> import ruletide
    >>> rules = ruletide.mine([["tea", "jam"], ["tea", "jam"], ["tea"]], min_count=2).rules
    >>> rules
    <2 rules>
    >>> print(rules[0])
    jam → tea (count 2, support 0.6667, confidence 1, lift 1)
    """

    def __init__(self, sets: LabelledTrie, nodes: RuleNodes, metrics: Mapping[str, Floats]) -> None:
        """Internal: users get one from a `Snapshot`."""
        self.sets, self.nodes = sets, RuleNodes(*map(read_only, nodes))
        self._metrics = {name: read_only(values) for name, values in metrics.items()}

    def __len__(self) -> int:
        return len(self.nodes.whole)

    @property
    def metrics(self) -> Mapping[str, Floats]:
        """A read-only array for each metric, starting with support, confidence and lift."""
        return MappingProxyType(self._metrics)

    def column(self, name: str) -> Floats | Longs:
        """Return `count`, or a metric, as a read-only array.

        Raises `OptionError` if the rules have no column of that name.

        >>> import ruletide
        >>> ruletide.mine([["tea", "jam"]] * 3, min_count=1).rules.column("count").tolist()
        [3, 3]
        """
        if name == "count":
            return read_only(self.sets.trie.count.take(self.nodes.whole))
        if name not in self._metrics:
            raise OptionError(unknown_name_message("column", name, ["count", *self._metrics]))
        return self._metrics[name]

    def arrays(self, rows: slice | Indices = slice(None)) -> ColumnArrays:
        whole, antecedent, consequent = (nodes[rows] for nodes in self.nodes)
        return {
            "antecedent": self.sets.column(antecedent),
            "consequent": self.sets.column(consequent),
            "count": self.sets.trie.count.take(whole),
            **{name: values[rows] for name, values in self._metrics.items()},
        }

    def take(self, rows: slice | Indices) -> RuleList:
        """Return a `RuleList` of the rows in a slice, or in an array of indices.

        Raises `IndexError` if an index is out of range.

        >>> import ruletide
        >>> ruletide.mine([["tea", "jam"]] * 3, min_count=1).rules.take(slice(1))
        <1 rules>
        """
        metrics = {name: values[rows] for name, values in self._metrics.items()}
        return RuleList(self.sets, RuleNodes(*(nodes[rows] for nodes in self.nodes)), metrics)

    def read(self, rows: slice | Indices) -> list[Rule]:
        lists = self.lists(rows)
        core = [lists.pop(name) for name in (*SIDES, "count", *CORE_METRICS)]
        values = zip(*lists.values(), strict=True) if lists else repeat(())
        return list(map(Rule, *core, map(dict, map(zip, repeat(lists), values))))


class ItemsetList(ColumnarList[Itemset], Exports):
    """The itemsets of a snapshot: an immutable sequence of `Itemset`.

    The most frequent come first, and ties are ordered by their items. With a `limit`, it holds only
    that many.

    >>> import ruletide
    >>> ruletide.mine([["tea", "jam"], ["tea"]], min_count=1).itemsets[0]
    Itemset(items=('tea',), count=2, support=1.0)
    """

    def __init__(
        self, sets: LabelledTrie, nodes: Ints, n_baskets: int, limit: int | None = None
    ) -> None:
        """Internal: users get one from a `Snapshot`."""
        self.sets, self._unsorted, self._n_baskets = sets, nodes, n_baskets
        self._size = len(nodes[:limit])

    def __len__(self) -> int:
        return self._size

    @cached_property
    def nodes(self) -> Ints:
        """The trie node of each row. They are sorted on first use."""
        trie, nodes = self.sets.trie, self._unsorted
        order = lexical_order([self._n_baskets - trie.count[nodes], trie.ranks()[nodes]])
        return read_only(nodes[order[: self._size]])

    def arrays(self, rows: slice | Indices = slice(None)) -> ColumnArrays:
        counts = self.sets.trie.count[self.nodes[rows]]
        items = self.sets.column(self.nodes[rows])
        return {"items": items, "count": counts, "support": counts / self._n_baskets}

    def read(self, rows: slice) -> list[Itemset]:
        return list(map(Itemset, *self.lists(rows).values()))


class ChangeList(ColumnarList[Change]):
    """How rules differ between two snapshots: an immutable sequence of `Change`.

    The largest effect comes first, and untested changes come last.

    >>> import ruletide
    >>> older = ruletide.mine([["tea", "jam"]] * 50, min_count=1)
    >>> newer = ruletide.mine([["tea"], ["jam"]] * 50, min_count=1)
    >>> [str(change) for change in newer.diff(older, fdr=None)]
    ['jam → tea vanished', 'tea → jam vanished']
    """

    def __init__(self, sets: LabelledTrie, columns: Mapping[str, NDArray[Any]]) -> None:
        """Internal: users get one from a `Snapshot`."""
        self.sets, self.columns = sets, columns

    def __len__(self) -> int:
        return len(self.columns["kind"])

    def arrays(self, rows: slice | Indices = slice(None)) -> ColumnArrays:
        """Return the given rows as a column for each field, with None where a value is unknown.

        `before` and `after` are flattened into columns such as `count_before`.
        """
        arrays: ColumnArrays = {}
        for name, column in self.columns.items():
            values = column[rows]
            if name in SIDES:
                arrays[name] = self.sets.column(values)
            else:
                known = values >= 0 if values.dtype.kind == "i" else values == values
                arrays[name] = np.where(known, values, np.array(None))
        return arrays

    def read(self, rows: slice) -> list[Change]:
        lists = self.lists(rows)
        for when in "before", "after":
            fields = [lists.pop(f"{name}_{when}") for name in RuleStats.__struct_fields__]
            lists[when] = list(map(RuleStats, *fields))
        return list(map(Change, *(lists[name] for name in Change.__struct_fields__)))

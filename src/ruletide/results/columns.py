"""The rules, itemsets and changes of a snapshot, as sequences that are stored in columns.

They hold arrays, and make Python objects only for the rows that are read.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import repeat
from operator import attrgetter
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ruletide.engine.rules.generate import RuleNodes
from ruletide.engine.rules.rank import lexical_order
from ruletide.engine.views.trie import EMPTY, ItemsetTrie
from ruletide.model.arrays import Floats, Indices, Ints, Longs, Rows, read_only
from ruletide.model.errors import OptionError
from ruletide.model.event import Item, item_order
from ruletide.model.name_matching import unknown_name_message
from ruletide.model.rule import CORE_METRICS, Change, Itemset, Rule, RuleStats
from ruletide.results.columnar import ColumnarList, ColumnArrays, ItemsetColumn
from ruletide.results.exports import Exports

if TYPE_CHECKING:
    from plotly.graph_objects import Figure
    from rich.console import Group

SIDES = ("antecedent", "consequent")
_STATS = {"count": int, "antecedent_count": int, "support": float, "confidence": float}
#: For each column of a `ChangeList` after the sides, its field in a `Change` and its type.
_CHANGE_COLUMNS: dict[str, tuple[str, type]] = {
    "kind": ("kind", object),
    **{
        f"{n}_{when}": (f"{when}.{n}", t) for when in ("before", "after") for n, t in _STATS.items()
    },
    "measure": ("measure", object),
    **{name: (name, float) for name in ("effect", "p_value", "q_value")},
}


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
    >>> rules[rules.column("confidence") < 1]
    <1 rules>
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

    def plot(self, kind: Literal["scatter", "graph"] = "scatter") -> Figure:
        """Return a Plotly figure: support against confidence, or a graph of their items.

        Its title says so if it leaves any out. Raises `OptionError` for another `kind`.
        """
        from ruletide.results.plots import rules_figure  # here, since it loads Plotly

        return rules_figure(self, kind)

    def read(self, rows: slice | Indices) -> list[Rule]:
        lists = self.lists(rows)
        core = [lists.pop(name) for name in (*SIDES, "count", *CORE_METRICS)]
        values = zip(*lists.values(), strict=True) if lists else repeat(())
        return list(map(Rule, *core, map(dict, map(zip, repeat(lists), values))))

    def __rich__(self) -> Group:
        from ruletide.results.rule_display import rules_table  # here, since it loads rich

        return rules_table(self)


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
        self.sets, self._n_baskets = sets, n_baskets
        #: Internal: the nodes as they were given, with any that `limit` leaves out.
        self.unsorted = nodes
        self._size = len(nodes[:limit])

    def __len__(self) -> int:
        return self._size

    @cached_property
    def nodes(self) -> Ints:
        """The trie node of each row. They are sorted on first use."""
        trie, nodes = self.sets.trie, self.unsorted
        order = lexical_order([self._n_baskets - trie.count[nodes], trie.ranks()[nodes]])
        return read_only(nodes[order[: self._size]])

    def arrays(self, rows: slice | Indices = slice(None)) -> ColumnArrays:
        counts = self.sets.trie.count[self.nodes[rows]]
        items = self.sets.column(self.nodes[rows])
        return {"items": items, "count": counts, "support": counts / self._n_baskets}

    def read(self, rows: slice) -> list[Itemset]:
        return list(map(Itemset, *self.lists(rows).values()))

    def take(self, rows: slice | Indices) -> ItemsetList:
        taken = ItemsetList(self.sets, self.nodes[rows], self._n_baskets)
        taken.nodes = read_only(taken.unsorted)
        return taken

    def __rich__(self) -> Group:
        from ruletide.results.rule_display import itemsets_table  # here, since it loads rich

        return itemsets_table(self)


class ChangeList(ColumnarList[Change], Exports):
    """How rules differ between two snapshots: an immutable sequence of `Change`.

    The largest effect comes first, and untested changes come last. In its exports `before` and
    `after` are spread over columns such as `count_before`.

    >>> import ruletide
    >>> older = ruletide.mine([["tea", "jam"]] * 50, min_count=1)
    >>> newer = ruletide.mine([["tea"], ["jam"]] * 50, min_count=1)
    >>> [str(change) for change in newer.diff(older, fdr=None)]
    ['jam → tea vanished', 'tea → jam vanished']
    """

    def __init__(self, sets: LabelledTrie, columns: Mapping[str, NDArray[Any]]) -> None:
        """Internal: users get one from a `Snapshot`."""
        self.sets, self.columns = sets, columns

    @staticmethod
    def of(changes: Iterable[Change]) -> ChangeList:
        """Internal: return a list of any changes, in their order."""
        if isinstance(changes, ChangeList):
            return changes
        records = list(changes)
        sides = [getattr(change, side) for side in SIDES for change in records]
        labels = tuple(sorted({item for side in sides for item in side}, key=item_order))
        ids, trie = {label: at for at, label in enumerate(labels)}, ItemsetTrie(len(labels))
        nodes = trie.add_rows(Rows.of([[ids[item] for item in side] for side in sides]))
        columns: dict[str, NDArray[Any]] = dict(zip(SIDES, nodes.reshape(2, -1), strict=True))
        for name, (field, dtype) in _CHANGE_COLUMNS.items():
            values = map(attrgetter(field), records)
            unknown = {int: -1, float: np.nan}.get(dtype)
            columns[name] = np.array([unknown if v is None else v for v in values], dtype)
        return ChangeList(LabelledTrie(labels, trie), columns)

    def __len__(self) -> int:
        return len(self.columns["kind"])

    def take(self, rows: slice | Indices) -> ChangeList:
        return ChangeList(self.sets, {name: each[rows] for name, each in self.columns.items()})

    def arrays(self, rows: slice | Indices = slice(None)) -> ColumnArrays:
        """Return the given rows as a column for each field, masked where a value is unknown."""
        arrays: ColumnArrays = {}
        for name, column in self.columns.items():
            values = column[rows]
            if name in SIDES:
                arrays[name] = self.sets.column(values)
            elif values.dtype == object:
                arrays[name] = np.ma.array(
                    values.astype(str), mask=np.equal(values, np.array(None))
                )
            else:
                is_unknown = values < 0 if values.dtype.kind == "i" else np.isnan(values)
                arrays[name] = np.ma.array(values, mask=is_unknown)
        return arrays

    def read(self, rows: slice) -> list[Change]:
        lists = self.lists(rows)
        for when in "before", "after":
            fields = [lists.pop(f"{name}_{when}") for name in RuleStats.__struct_fields__]
            lists[when] = list(map(RuleStats, *fields))
        return list(map(Change, *(lists[name] for name in Change.__struct_fields__)))

    def __rich__(self) -> Group:
        from ruletide.results.rule_display import changes_table  # here, since it loads rich

        return changes_table(self)

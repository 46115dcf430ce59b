"""A snapshot as plain arrays, the form in which it is kept and stored."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

import msgspec
import numpy as np
from numpy.typing import NDArray

from ruletide.engine.rules.generate import RuleNodes
from ruletide.engine.views.trie import EMPTY, ItemsetTrie
from ruletide.model import itemsets as found
from ruletide.model.arrays import Ints, places_of
from ruletide.model.event import Item
from ruletide.model.rule import Change
from ruletide.model.tuning import tuning
from ruletide.results.columns import ItemsetList, RuleList, Sets
from ruletide.results.diff import ChangeList
from ruletide.results.json_export import Head, head_of, json_pieces
from ruletide.results.snapshot import Snapshot

Arrays: TypeAlias = Mapping[str, NDArray[Any]]

#: About what an array's Python objects take, in bytes.
_OVERHEAD = 250
_SIDES = ("antecedent", "consequent")


class _Description(msgspec.Struct, omit_defaults=True):
    """All that is not an array. It is JSON, which keeps a time's offset from UTC."""

    head: msgspec.Raw
    labels: dict[str, tuple[Item, ...]] = {}  # by trie
    listed_changes: tuple[Change, ...] | None = None
    #: For each column of the changes, in order: the values that it has codes for, if it is text.
    change_columns: dict[str, list[str | None] | None] | None = None


class PackedSnapshot(NamedTuple):
    """It shares the rules' arrays with its snapshot, and gives the same JSON, byte for byte."""

    description: bytes
    arrays: Arrays
    size: int  #: in memory, in bytes

    @staticmethod
    def of(description: bytes, arrays: Arrays) -> PackedSnapshot:
        size = len(description) + sum(array.nbytes + _OVERHEAD for array in arrays.values())
        return PackedSnapshot(description, arrays, size)

    def pieces(self) -> Iterator[bytes]:
        """Its JSON."""
        yield from json_pieces(self.snapshot())

    def snapshot(self) -> Snapshot:
        description, arrays = msgspec.json.decode(self.description, type=_Description), self.arrays
        head = msgspec.json.decode(description.head, type=Head)
        sets = _unpack_sets("rules", description, arrays)
        splits = RuleNodes(*(arrays[f"rules.{name}"] for name in RuleNodes._fields))
        rules = RuleList(sets, splits, {name: arrays[f"metric.{name}"] for name in head.metrics})
        itemsets = ItemsetList.in_order(sets, arrays["rules.itemsets"], head.n_baskets)
        if description.change_columns is None:
            return head.snapshot(rules, itemsets, description.listed_changes)
        columns = {}
        for name, values in description.change_columns.items():
            column = arrays[f"changes.{name}"]
            columns[name] = column if values is None else np.array(values, object)[column]
        changes = ChangeList(_unpack_sets("changes", description, arrays), columns)
        return head.snapshot(rules, itemsets, changes)


class JsonText(NamedTuple):
    """A snapshot as format 1 stored it."""

    text: bytes

    @property
    def size(self) -> int:
        return len(self.text)

    def pieces(self) -> Iterator[bytes]:
        yield self.text

    def snapshot(self) -> Snapshot:
        return Snapshot.from_json(self.text)


#: A snapshot that is kept for later.
StoredSnapshot: TypeAlias = PackedSnapshot | JsonText


def pack_snapshot(snapshot: Snapshot, changes_only: bool = False) -> PackedSnapshot:
    """With `changes_only`, the rules and the itemsets are left out."""
    description = _Description(msgspec.Raw(msgspec.json.encode(head_of(snapshot), enc_hook=str)))
    rules, itemsets, changes = snapshot.rules, snapshot.itemsets.nodes, snapshot.changes
    if changes_only:
        rules, itemsets = rules.take(slice(0)), itemsets[:0]
    nodes = rules.splits._asdict() | {"itemsets": itemsets}
    arrays = _pack_sets("rules", description, rules.sets, nodes)
    arrays |= {f"metric.{name}": values for name, values in rules.metrics.items()}
    if isinstance(changes, ChangeList) and changes:
        sides = {name: changes._columns[name] for name in _SIDES}
        description.change_columns = dict.fromkeys(changes._columns)
        for name, column in changes._columns.items():
            if column.dtype == object:
                description.change_columns[name], column = _coded(column)
            arrays[f"changes.{name}"] = column
        arrays |= _pack_sets("changes", description, changes._sets, sides)
    elif changes is not None:
        description.listed_changes = tuple(changes)
    arrays = {name: _compact(array) for name, array in arrays.items()}
    return PackedSnapshot.of(msgspec.json.encode(description), arrays)


def _pack_sets(
    table: str, description: _Description, sets: Sets, columns: Mapping[str, Ints]
) -> dict[str, NDArray[Any]]:
    """A trie, and the columns that name its nodes."""
    labels, trie = sets
    parent, item, count = trie.parent, trie.item, trie.count
    if len(trie) > sum(map(len, columns.values())) + tuning.max_spare_trie_nodes:
        kept = _with_ancestors(trie, np.concatenate([*columns.values()]))
        places = places_of(kept, len(trie))
        used, numbers = np.unique(item[kept], return_inverse=True)  # the root's -1 comes first
        labels = tuple(labels[at] for at in used[1:].tolist())
        parent, item, count = places[parent[kept]], numbers.astype(np.int32) - 1, count[kept]
        columns = {name: places[nodes] for name, nodes in columns.items()}
    description.labels[table] = labels
    arrays: Arrays = {"trie.parent": parent, "trie.item": item, "trie.count": count, **columns}
    return {f"{table}.{name}": array for name, array in arrays.items()}


def _unpack_sets(table: str, description: _Description, arrays: Arrays) -> Sets:
    parent, item, count = (arrays[f"{table}.trie.{name}"] for name in ("parent", "item", "count"))
    labels = description.labels[table]
    trie = ItemsetTrie(len(labels), len(parent))
    # Added in order, the sets get the nodes that they had.
    trie.add(found.Itemsets(parent[1:] - 1, item[1:].copy(), np.ones(len(parent) - 1, np.int64)))
    trie.count[:] = count
    return Sets(labels, trie)


def _with_ancestors(trie: ItemsetTrie, nodes: Ints) -> NDArray[np.intp]:
    is_kept = np.zeros(len(trie), np.bool_)
    is_kept[EMPTY] = True
    while len(nodes := nodes[~is_kept[nodes]]):
        is_kept[nodes] = True
        nodes = trie.parent[nodes]
    return np.flatnonzero(is_kept)


def _coded(column: NDArray[Any]) -> tuple[list[str | None], NDArray[np.uint8]]:
    """The few values of a column of objects, and each row's place among them."""
    rows = column.tolist()
    places = {value: place for place, value in enumerate(dict.fromkeys(rows))}
    return list(places), np.fromiter(map(places.__getitem__, rows), np.uint8, len(rows))


def _compact(array: NDArray[Any]) -> NDArray[Any]:
    """The array, or a copy if it is a view that would keep a larger one alive."""
    is_whole = getattr(array.base, "nbytes", array.nbytes) == array.nbytes
    return array if is_whole and array.flags.c_contiguous else array.copy()

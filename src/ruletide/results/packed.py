"""Snapshots as plain arrays: the compact form in which they are kept in memory and stored."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias
from zlib import crc32

import msgspec
import numpy as np
from numpy.typing import NDArray

from ruletide.engine.rules.generate import RuleNodes
from ruletide.engine.views.trie import EMPTY, ItemsetTrie
from ruletide.model.arrays import Ints, positions_of, read_only
from ruletide.model.event import Item
from ruletide.model.itemsets import Itemsets
from ruletide.model.rule import Change
from ruletide.model.tuning import tuning
from ruletide.results.columns import SIDES, ChangeList, ItemsetList, LabelledTrie, RuleList
from ruletide.results.json_export import SnapshotHeader, header_of, json_pieces
from ruletide.results.snapshot import Snapshot
from ruletide.results.story_json import StoryObject

Arrays: TypeAlias = Mapping[str, NDArray[Any]]

#: About what an array's Python objects take.
_ARRAY_OVERHEAD_BYTES = 250
#: How many counts or bytes a fingerprint reads, so that it is quick for any snapshot.
_FINGERPRINT_LENGTH = 4096


class _Description(msgspec.Struct, omit_defaults=True):
    """The parts of a packed snapshot that are not arrays.

    It is stored as JSON, which keeps a time's offset from UTC.
    """

    head: msgspec.Raw
    labels: dict[str, tuple[Item, ...]] = {}  # by trie
    spellings: tuple[tuple[Item, Item], ...] = ()
    listed_changes: tuple[Change, ...] | None = None
    #: For each column of the changes, in order: the values that it has codes for, if it is text.
    change_columns: dict[str, list[str | None] | None] | None = None


class StoredNews(msgspec.Struct):
    """The keys of a snapshot's JSON that are about its news."""

    stories: list[StoryObject] | None = msgspec.field(default=None, name="news")
    not_tested: str | None = None


class PackedSnapshot(NamedTuple):
    """A snapshot as named arrays and a description.

    It shares the rules' arrays with its snapshot, and gives the same JSON, byte for byte.
    """

    description: bytes
    arrays: Arrays
    size: int  #: in memory, in bytes

    @staticmethod
    def of(description: bytes, arrays: Arrays) -> PackedSnapshot:
        """Return a packed snapshot of these parts, with its size worked out."""
        array_bytes = sum(array.nbytes + _ARRAY_OVERHEAD_BYTES for array in arrays.values())
        return PackedSnapshot(description, arrays, len(description) + array_bytes)

    def pieces(self) -> Iterator[bytes]:
        """Yield the snapshot's JSON in pieces."""
        yield from json_pieces(self.snapshot())

    def fingerprint(self) -> int:
        """Return a checksum that tells this snapshot from others, and is the same once stored."""
        counts = self.arrays["rules.trie.count"][:_FINGERPRINT_LENGTH]
        return crc32(counts.tobytes(), crc32(self.description))

    def news(self) -> StoredNews:
        """Return the snapshot's news as its JSON has it, without unpacking the arrays."""
        head = msgspec.json.decode(self.description, type=_Description).head
        return msgspec.json.decode(head, type=StoredNews)

    def snapshot(self) -> Snapshot:
        """Unpack the snapshot."""
        description, arrays = msgspec.json.decode(self.description, type=_Description), self.arrays
        header = msgspec.json.decode(description.head, type=SnapshotHeader)
        sets = _unpack_sets("rules", description, arrays)
        nodes = RuleNodes(*(arrays[f"rules.{name}"] for name in RuleNodes._fields))
        rules = RuleList(sets, nodes, {name: arrays[f"metric.{name}"] for name in header.metrics})
        itemsets = ItemsetList(sets, arrays["rules.itemsets"], header.n_baskets)
        itemsets.nodes = read_only(arrays["rules.itemsets"])  # they were packed in order
        changes = _unpack_changes(description, arrays)
        tables = {"rules": rules, "itemsets": itemsets, "changes": changes}
        return header.snapshot(Snapshot, **tables, spellings=description.spellings)


class JsonText(NamedTuple):
    """A snapshot as JSON, as state format 1 stored it. It has the methods of `PackedSnapshot`."""

    text: bytes

    @property
    def size(self) -> int:
        return len(self.text)

    def pieces(self) -> Iterator[bytes]:
        yield self.text

    def fingerprint(self) -> int:
        return crc32(self.text[:_FINGERPRINT_LENGTH])

    def news(self) -> StoredNews:
        return StoredNews()

    def snapshot(self) -> Snapshot:
        return Snapshot.from_json(self.text)


#: A snapshot in the history or the outbox.
StoredSnapshot: TypeAlias = PackedSnapshot | JsonText


def pack_snapshot(snapshot: Snapshot, changes_only: bool = False) -> PackedSnapshot:
    """Pack a snapshot. With `changes_only`, its rules and itemsets are left out."""
    description = _Description(msgspec.Raw(msgspec.json.encode(header_of(snapshot))))
    description.spellings = snapshot.spellings
    rules, itemsets, changes = snapshot.rules, snapshot.itemsets.nodes, snapshot.changes
    if changes_only:
        rules, itemsets = rules.take(slice(0)), itemsets[:0]
    nodes = rules.nodes._asdict() | {"itemsets": itemsets}
    arrays = _pack_sets("rules", description, rules.sets, nodes)
    arrays |= {f"metric.{name}": values for name, values in rules.metrics.items()}
    if changes:
        sides = {name: changes.columns[name] for name in SIDES}
        description.change_columns = dict.fromkeys(changes.columns)
        for name, column in changes.columns.items():
            if column.dtype == object:
                description.change_columns[name], column = _dictionary_encode(column)
            arrays[f"changes.{name}"] = column
        arrays |= _pack_sets("changes", description, changes.sets, sides)
    elif changes is not None:
        description.listed_changes = ()
    arrays = {name: _compact(array) for name, array in arrays.items()}
    return PackedSnapshot.of(msgspec.json.encode(description), arrays)


def _pack_sets(
    table: str, description: _Description, sets: LabelledTrie, columns: Mapping[str, Ints]
) -> dict[str, NDArray[Any]]:
    """Return the arrays of a trie and of the columns that hold its nodes, and note its labels.

    A trie with many unused nodes is pruned first.
    """
    labels, trie = sets
    parent, item, count = trie.parent, trie.item, trie.count
    if len(trie) > sum(map(len, columns.values())) + tuning.max_spare_trie_nodes:
        kept = _with_ancestors(trie, np.concatenate([*columns.values()]))
        places = positions_of(kept, len(trie))
        used, numbers = np.unique(item[kept], return_inverse=True)  # the root's -1 comes first
        labels = tuple(labels[at] for at in used[1:].tolist())
        parent, item, count = places[parent[kept]], numbers.astype(np.int32) - 1, count[kept]
        columns = {name: places[nodes] for name, nodes in columns.items()}
    description.labels[table] = labels
    arrays: Arrays = {"trie.parent": parent, "trie.item": item, "trie.count": count, **columns}
    return {f"{table}.{name}": array for name, array in arrays.items()}


def _unpack_sets(table: str, description: _Description, arrays: Arrays) -> LabelledTrie:
    parent, item, count = (arrays[f"{table}.trie.{name}"] for name in ("parent", "item", "count"))
    labels = description.labels[table]
    trie = ItemsetTrie(len(labels), len(parent))
    # Added in order, the sets get the nodes that they had.
    trie.add(Itemsets(parent[1:] - 1, item[1:].copy(), np.ones(len(parent) - 1, np.int64)))
    trie.count[:] = count
    return LabelledTrie(labels, trie)


def _unpack_changes(description: _Description, arrays: Arrays) -> Sequence[Change] | None:
    if description.change_columns is None:
        return description.listed_changes
    columns = {}
    for name, values in description.change_columns.items():
        column = arrays[f"changes.{name}"]
        columns[name] = column if values is None else np.array(values, object)[column]
    return ChangeList(_unpack_sets("changes", description, arrays), columns)


def _with_ancestors(trie: ItemsetTrie, nodes: Ints) -> NDArray[np.intp]:
    """Return the given nodes and all their ancestors, ascending."""
    is_kept = np.zeros(len(trie), np.bool_)
    is_kept[EMPTY] = True
    while len(nodes := nodes[~is_kept[nodes]]):
        is_kept[nodes] = True
        nodes = trie.parent[nodes]
    return np.flatnonzero(is_kept)


def _dictionary_encode(column: NDArray[Any]) -> tuple[list[str | None], NDArray[np.uint8]]:
    """Return the few distinct values of a column of objects, and each row's index among them."""
    rows = column.tolist()
    places = {value: place for place, value in enumerate(dict.fromkeys(rows))}
    return list(places), np.fromiter(map(places.__getitem__, rows), np.uint8, len(rows))


def _compact(array: NDArray[Any]) -> NDArray[Any]:
    """Return the array, or a copy if it is a view that would keep a larger one alive."""
    is_whole = getattr(array.base, "nbytes", array.nbytes) == array.nbytes
    return array if is_whole and array.flags.c_contiguous else array.copy()

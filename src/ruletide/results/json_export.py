"""A snapshot as one line of strict JSON, and back."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from functools import cache
from operator import attrgetter
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from ruletide.engine.rules.generate import RuleNodes
from ruletide.engine.tree.dictionary import Dictionary
from ruletide.engine.views.trie import EMPTY, ItemsetTrie
from ruletide.model.arrays import Rows, places_of
from ruletide.model.bounds import WindowBounds
from ruletide.model.errors import InputError
from ruletide.model.event import Item
from ruletide.model.rule import CORE_METRICS, Change, Itemset, RuleStats
from ruletide.model.tuning import tuning
from ruletide.results.cells import Cells, item_cells, json_array, lines
from ruletide.results.columns import Columns, ItemsetList, RuleList, Sets, Side
from ruletide.results.snapshot import Snapshot

_encode = msgspec.json.Encoder(enc_hook=str).encode  # the hook is for `OptionText`
_decode_dict = msgspec.json.Decoder(dict[str, Any]).decode
_SIDES = ("antecedent", "consequent")
_CELL = msgspec.Raw(b"\0")  # a byte that no JSON holds
_Decode = Callable[[msgspec.Raw], object]
_Keys = tuple[str, ...]
_Count = Annotated[int, msgspec.Meta(ge=0, lt=2**53)]
_Side = Annotated[tuple[Item, ...], msgspec.Meta(min_length=1)]
_Number = float | Literal["inf", "-inf"] | None


class Head(msgspec.Struct, kw_only=True):
    """The fields that come before the tables."""

    sequence: int = 1
    n_baskets: _Count
    min_count: _Count
    start: datetime | None = None
    end: datetime | None = None
    partial: bool = False
    error: str | None = None
    group: str | None = None
    hint: str | None = None
    raised: str | None = None
    unmapped: tuple[Item, ...] = ()
    min_confidence: float | None = 0.0
    places: tuple[int, int] | None = None
    metrics: tuple[str, ...] = ()

    def snapshot(
        self, rules: RuleList, itemsets: ItemsetList, changes: Sequence[Change] | None
    ) -> Snapshot:
        return Snapshot(
            rules=rules,
            itemsets=itemsets,
            n_baskets=self.n_baskets,
            min_count=self.min_count,
            min_confidence=self.min_confidence,
            extent=WindowBounds(self.sequence, self.partial, self.start, self.end, self.places),
            error=self.error,
            group=self.group,
            hint=self.hint,
            raised=self.raised,
            unmapped=self.unmapped,
            changes=changes,
        )


class _Document(Head, kw_only=True):
    changes: tuple[Change, ...] | None = None
    rules: list[msgspec.Raw]
    itemsets: list[msgspec.Raw] = []


def head_of(snapshot: Snapshot) -> dict[str, object]:
    head: dict[str, object] = {
        "sequence": snapshot.sequence,
        "n_baskets": snapshot.n_baskets,
        "min_count": snapshot.min_count,
        "start": snapshot.start,
        "end": snapshot.end,
        "partial": snapshot.partial,
        "error": snapshot.error,
        "min_confidence": snapshot.min_confidence,
        "places": snapshot.extent.places,
        "metrics": list(snapshot.rules.metrics),
    }
    extra = {
        "group": snapshot.group,
        "hint": snapshot.hint,
        "raised": snapshot.raised,
        "unmapped": snapshot.unmapped or None,
    }
    return head | {key: value for key, value in extra.items() if value is not None}


def json_pieces(snapshot: Snapshot) -> Iterator[bytes]:
    """The line in pieces, so that a large one need not be held whole."""
    yield _encode(head_of(snapshot))[:-1]
    if snapshot.changes is not None:
        yield b',"changes":'
        yield from changes_pieces(snapshot.changes)
    yield b',"rules":'
    yield from rules_pieces(snapshot.rules)
    yield b',"itemsets":'
    yield from _array(snapshot.itemsets, _form(["items"], ["count", "support"]))
    yield b"}"


def rules_pieces(rules: RuleList) -> Iterator[bytes]:
    return _array(rules, _form(_SIDES, ["count", *rules.metrics]))


def changes_pieces(changes: Sequence[Change]) -> Iterable[bytes]:
    if not isinstance(changes, Columns):
        return [_encode(list(changes))]
    tallies = dict.fromkeys(("before", "after"), _form([], RuleStats.__struct_fields__))
    return _array(changes, _form(_SIDES, Change.__struct_fields__[2:]) | tallies)


def _form(sides: Iterable[str], others: Iterable[str]) -> dict[str, object]:
    return {key: [_CELL] for key in sides} | dict.fromkeys(others, _CELL)


def _array(table: Columns[Any], form: object) -> Iterator[bytes]:
    """Each row as `form`, which has a `_CELL` for each column in turn."""
    *befores, end = (b"," + _encode(form)).split(bytes(_CELL))
    labels = None
    yield b"["
    for rows in table.chunks():
        cells = []
        for column in table.arrays(rows).values():
            if isinstance(column, Side):
                labels = labels or Cells.of([b"," + _encode(item) for item in column.sets.labels])
                cells.append(item_cells(column, labels))
            else:
                cells.append(Cells.split(json_array(column)))
        text = lines(list(zip(befores, cells, strict=True)), end)
        yield text if rows.start else text[1:]
    yield b"]"


def load_json(text: str | bytes) -> Snapshot:
    dictionary = Dictionary()
    try:
        document = msgspec.json.decode(text, type=_Document)
        first = _decoded(_decode_dict, document, "rules", 0, 1)
        keys = [key for rule in first for key in rule]
        names = dict.fromkeys([*_SIDES, "count", *CORE_METRICS, *document.metrics, *keys])
        rules = _columns(document, "rules", tuple(names), _SIDES, dictionary)
        itemsets = _columns(document, "itemsets", Itemset.__struct_fields__, ("items",), dictionary)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise InputError(f"this is not a snapshot in JSON: {error}") from None
    return _assemble(document, rules, itemsets, dictionary)


def _columns(
    document: _Document, table: str, names: _Keys, sides: _Keys, dictionary: Dictionary
) -> dict[str, Any]:
    """`Rows` of ids, or an array, for each key. Few rows at a time are ever Python objects."""
    decode, fields = _decoder(names, sides), [attrgetter(f"field{at}") for at in range(len(names))]
    parts: dict[str, list[Any]] = {name: [] for name in names}
    for start in range(0, len(getattr(document, table)) or 1, tuning.json_load_chunk_rows):
        records = _decoded(decode, document, table, start, start + tuning.json_load_chunk_rows)
        for name, field in zip(names, fields, strict=True):
            values = list(map(field, records))
            if name not in sides:
                parts[name].append(np.array(values, np.int64 if name == "count" else np.float64))
            elif (rows := dictionary.encode_lists(values)) is not None:
                parts[name].append(rows)
            else:
                raise InputError("this snapshot has an int item that does not fit in 64 bits")
    return {
        name: Rows.concatenate(each) if name in sides else np.concatenate(each)
        for name, each in parts.items()
    }


def _decoded(decode: _Decode, document: _Document, table: str, start: int, stop: int) -> list[Any]:
    """Some rows of a table. Each is decoded alone, so msgspec can't say which one is wrong."""
    records: list[Any] = []
    try:
        records.extend(map(decode, getattr(document, table)[start:stop]))
    except msgspec.ValidationError as error:
        raise msgspec.ValidationError(f"in `{table}[{start + len(records)}]`: {error}") from None
    return records


@cache
def _decoder(names: _Keys, sides: _Keys) -> _Decode:
    """Of objects with these keys, into structs, which is far quicker than into dicts."""
    types = dict.fromkeys(sides, _Side) | {"count": _Count}
    fields = [(f"field{at}", types.get(name, _Number)) for at, name in enumerate(names)]
    keys = {field: name for (field, _), name in zip(fields, names, strict=True)}
    return msgspec.json.Decoder(msgspec.defstruct("Record", fields, rename=keys, gc=False)).decode


def _assemble(
    document: _Document, metrics: dict[str, Any], itemsets: dict[str, Any], dictionary: Dictionary
) -> Snapshot:
    left, right, counts = (metrics.pop(name) for name in (*_SIDES, "count"))
    order, labels = dictionary.in_label_order(np.arange(len(dictionary), dtype=np.int32))
    rows = Rows.concatenate([left, right, itemsets["items"]]).renumber(places_of(order, len(order)))
    trie, n = ItemsetTrie(len(labels), len(document.itemsets)), document.n_baskets
    n_rules = len(counts)

    with np.errstate(all="ignore"):  # the sides' counts follow exactly from the ratios
        sides = counts / metrics["confidence"], n * metrics["confidence"] / metrics["lift"]
        known = np.concatenate((*sides, itemsets["count"]))
        antecedent, consequent, members = np.split(
            trie.add_rows(rows, np.rint(known).astype(np.int64)), [n_rules, 2 * n_rules]
        )
    in_turn = rows.take(np.arange(2 * n_rules).reshape(2, -1).T.ravel())
    whole = trie.add_rows(Rows(in_turn.offsets[::2], in_turn.values), counts)
    splits = RuleNodes(whole, antecedent, consequent)
    trie.count[EMPTY] = n
    if trie.count.max() > n:
        raise InputError(f"this snapshot has a count above its n_baskets, {n}")
    sets = Sets(labels, trie)
    return document.snapshot(
        RuleList(sets, splits, metrics), ItemsetList(sets, members, n), document.changes
    )

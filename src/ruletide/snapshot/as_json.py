"""A snapshot as one line of strict JSON, and back."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime
from functools import cache
from operator import attrgetter
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from ruletide.model.arrays import Rows, places_of
from ruletide.model.errors import InputError
from ruletide.model.event import Item, label_order
from ruletide.model.extent import Extent
from ruletide.model.rule import CORE_METRICS, Change, Itemset
from ruletide.rules.generate import Splits
from ruletide.snapshot.columns import Itemsets, Rules, Sets
from ruletide.snapshot.snapshot import Snapshot
from ruletide.tree.dictionary import Dictionary
from ruletide.views.trie import EMPTY, ItemsetTrie

_encode = msgspec.json.Encoder().encode
_Count = Annotated[int, msgspec.Meta(ge=0, lt=2**53)]
_Side = Annotated[tuple[Item, ...], msgspec.Meta(min_length=1)]
_Number = float | Literal["inf", "-inf"] | None


class _Document(msgspec.Struct, kw_only=True):
    sequence: int = 1
    n_baskets: _Count
    min_count: _Count
    start: datetime | None = None
    end: datetime | None = None
    partial: bool = False
    error: str | None = None
    group: str | None = None
    hint: str | None = None
    unmapped: tuple[Item, ...] = ()
    min_confidence: float | None = 0.0
    places: tuple[int, int] | None = None
    metrics: tuple[str, ...] = ()
    changes: tuple[Change, ...] | None = None
    rules: msgspec.Raw
    itemsets: tuple[Itemset, ...] = ()


def json_pieces(snapshot: Snapshot) -> Iterator[bytes]:
    """The line in pieces, so that a large one need not be held whole."""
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
    changes = None if snapshot.changes is None else list(snapshot.changes)
    extra = {"group": snapshot.group, "hint": snapshot.hint, "unmapped": snapshot.unmapped or None}
    head |= {
        key: value for key, value in (extra | {"changes": changes}).items() if value is not None
    }
    yield _encode(head)[:-1]
    for name, table in ("rules", snapshot.rules), ("itemsets", snapshot.itemsets):
        yield f',"{name}":['.encode()
        for rows in table.chunks():
            lists = table.lists(rows)
            if isinstance(table, Rules):
                for metric, values in table.metrics.items():
                    for row in np.flatnonzero(np.isinf(values[rows])).tolist():
                        lists[metric][row] = str(lists[metric][row])
            records = list(map(_record(tuple(lists)), *lists.values()))
            yield b"," * bool(rows.start) + _encode(records)[1:-1]
        yield b"]"
    yield b"}"


def load_json(text: str | bytes) -> Snapshot:
    try:
        document = msgspec.json.decode(text, type=_Document)
        first = msgspec.json.decode(document.rules, type=list[msgspec.Raw])[:1]
        keys = [key for rule in first for key in msgspec.json.decode(rule, type=dict[str, Any])]
        names = tuple(
            dict.fromkeys(
                ["antecedent", "consequent", "count", *CORE_METRICS, *document.metrics, *keys]
            )
        )
        rules = msgspec.json.decode(document.rules, type=list[_record(names)])  # type: ignore[misc]
    except (msgspec.DecodeError, UnicodeError) as error:
        raise InputError(f"this is not a snapshot in JSON: {error}") from None
    columns = (list(map(attrgetter(field), rules)) for field in _record(names).__struct_fields__)
    return _assemble(document, dict(zip(names, columns, strict=True)))


@cache
def _record(names: tuple[str, ...]) -> type[msgspec.Struct]:
    """A class with these keys, which is far quicker to encode and decode than dicts are."""
    types = {"antecedent": _Side, "consequent": _Side, "count": _Count}
    fields = [(f"field{at}", types.get(name, _Number)) for at, name in enumerate(names)]
    keys = {field: name for (field, _), name in zip(fields, names, strict=True)}
    return msgspec.defstruct("Record", fields, rename=keys, gc=False)


def _assemble(document: _Document, columns: dict[str, list[Any]]) -> Snapshot:
    left, right, counts = (columns.pop(name) for name in ("antecedent", "consequent", "count"))
    metrics = {name: np.array(values, np.float64) for name, values in columns.items()}
    dictionary, n_rules = Dictionary(), len(counts)
    rows = dictionary.encode_lists([*left, *right, *(s.items for s in document.itemsets)])
    if rows is None:
        raise InputError("this snapshot has an int item that does not fit in 64 bits")
    found = dictionary.labels(np.arange(len(dictionary), dtype=np.int32))
    order = np.array(label_order(found), np.int32)
    labels, rows = [found[at] for at in order.tolist()], rows.renumber(places_of(order, len(order)))
    trie, n = ItemsetTrie(len(labels), len(document.itemsets)), document.n_baskets

    with np.errstate(all="ignore"):  # the sides' counts follow exactly from the ratios
        sides = counts / metrics["confidence"], n * metrics["confidence"] / metrics["lift"]
        known = np.concatenate((*sides, [s.count for s in document.itemsets]))
        antecedent, consequent, members = np.split(
            trie.add_rows(rows, np.rint(known).astype(np.int64)), [n_rules, 2 * n_rules]
        )
    in_turn = rows.take(np.arange(2 * n_rules).reshape(2, -1).T.ravel())
    whole = trie.add_rows(Rows(in_turn.offsets[::2], in_turn.values), np.array(counts, np.int64))
    splits = Splits(whole, antecedent, consequent)
    trie.count[EMPTY] = n
    if trie.count.max() > n:
        raise InputError(f"this snapshot has a count above its n_baskets, {n}")
    sets = Sets(tuple(labels), trie)
    return Snapshot(
        rules=Rules(sets, splits, metrics),
        itemsets=Itemsets(sets, members, n),
        n_baskets=n,
        min_count=document.min_count,
        min_confidence=document.min_confidence,
        extent=Extent(
            document.sequence, document.partial, document.start, document.end, document.places
        ),
        error=document.error,
        group=document.group,
        hint=document.hint,
        unmapped=document.unmapped,
        changes=document.changes,
    )

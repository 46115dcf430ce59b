"""Writing a snapshot as one line of strict JSON, and loading it back."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from functools import cache
from operator import attrgetter
from typing import Annotated, Any, Literal, TypeVar

import msgspec
import numpy as np

from ruletide.engine.rules.generate import RuleNodes
from ruletide.engine.tree.dictionary import Dictionary
from ruletide.engine.views.trie import EMPTY, ItemsetTrie
from ruletide.model.arrays import Rows, positions_of
from ruletide.model.errors import InputError
from ruletide.model.event import Item
from ruletide.model.finding import Finding
from ruletide.model.narrowing import Narrowing
from ruletide.model.rule import CORE_METRICS, Change, RuleStats
from ruletide.model.tuning import tuning
from ruletide.model.window_bounds import WindowBounds
from ruletide.results.columnar import ColumnarList, ItemsetColumn
from ruletide.results.columns import SIDES, ItemsetList, LabelledTrie, RuleList
from ruletide.results.snapshot_data import SnapshotData
from ruletide.results.story_json import StoryObject, load_stories, story_objects
from ruletide.results.text_columns import Cells, item_cells, join_rows, json_array

S = TypeVar("S", bound=SnapshotData)

_encode = msgspec.json.Encoder(enc_hook=str).encode  # the hook is for the values in `option_texts`
_decode_dict = msgspec.json.Decoder(dict[str, Any]).decode
_PLACEHOLDER = msgspec.Raw(b"\0")  # a byte that no JSON holds
_Decode = Callable[[msgspec.Raw], object]
_Keys = tuple[str, ...]
_ITEMSET_KEYS = ("items", "count", "support")
_FINDING_RATIOS = ("confidence", "expected", "ratio", "p_value")
_Count = Annotated[int, msgspec.Meta(ge=0, lt=2**53)]
_Side = Annotated[tuple[Item, ...], msgspec.Meta(min_length=1)]
_Number = float | Literal["inf", "-inf"] | None
#: Keys that are written only when they have a value.
_UNCOMPARED_KEYS = ("not_tested", "not_compared")
_OPTIONAL_KEYS = ("narrowed", "total", "group", "groups_left_out", "hint", "raised", "unmapped")
_SNAPSHOT_FIELDS = (
    "n_baskets",
    "min_count",
    "min_confidence",
    "error",
    "findings_hint",
    *_OPTIONAL_KEYS,
    *_UNCOMPARED_KEYS,
)


class SnapshotHeader(msgspec.Struct, kw_only=True):
    """The keys of a snapshot's JSON that come before its tables."""

    sequence: int = 1
    n_baskets: _Count
    min_count: _Count
    start: datetime | None = None
    end: datetime | None = None
    partial: bool = False
    error: str | None = None
    narrowed: Narrowing | None = None
    total: _Count | None = None
    group: str | None = None
    groups_left_out: _Count | None = None
    hint: str | None = None
    raised: str | None = None
    unmapped: tuple[Item, ...] = ()
    min_confidence: float | None = 0.0
    places: tuple[int, int] | None = None
    metrics: tuple[str, ...] = ()
    news: list[StoryObject] | None = None
    not_tested: str | None = None
    not_compared: str | None = None
    findings_hint: str | None = None
    findings: list[dict[str, Any]] | None = None

    def snapshot(self, cls: type[S], **others: Any) -> S:
        """Return a `cls` with this header, and its other fields, such as `rules`."""
        fields = {name: getattr(self, name) for name in _SNAPSHOT_FIELDS}
        bounds = WindowBounds(self.sequence, self.partial, self.start, self.end, self.places)
        if self.findings is not None:
            fields["findings"] = list(map(_load_finding, self.findings))
        if self.news is not None:
            fields["news"] = load_stories(self.news, others["changes"] or ())
        return cls(**fields, **others, bounds=bounds)


class _Document(SnapshotHeader, kw_only=True):
    """A snapshot's JSON, with its rules and itemsets not yet decoded."""

    changes: tuple[Change, ...] | None = None
    rules: list[msgspec.Raw]
    itemsets: list[msgspec.Raw] = []


def header_of(snapshot: SnapshotData) -> dict[str, object]:
    """Return the keys of a snapshot's JSON that come before its tables, in order."""
    keys = "sequence", "n_baskets", "min_count", "start", "end", "partial", "error"
    header = {key: getattr(snapshot, key) for key in (*keys, "min_confidence")}
    header |= {"places": snapshot.bounds.places, "metrics": list(snapshot.rules.metrics)}
    header |= _with_values(snapshot, _OPTIONAL_KEYS)
    return header | news_keys(snapshot) | findings_keys(snapshot)


def _with_values(snapshot: SnapshotData, keys: _Keys) -> dict[str, object]:
    return {key: value for key in keys if (value := getattr(snapshot, key)) not in (None, ())}


def news_keys(snapshot: SnapshotData) -> dict[str, object]:
    """Return the JSON key `news` and any reasons for no comparison, if changes are tracked."""
    news = snapshot.news
    keys = {} if news is None else {"news": story_objects(news, snapshot.changes or ())}
    return keys | _with_values(snapshot, _UNCOMPARED_KEYS)


def findings_keys(snapshot: SnapshotData) -> dict[str, object]:
    """Return the JSON keys `findings` and `findings_hint`, or none if they were not asked for."""
    if snapshot.findings is None:
        return {}
    columns = snapshot.findings.lists(slice(None))
    rows = (map(_strict, row) for row in zip(*columns.values(), strict=True))
    objects = [dict(zip(columns, row, strict=True)) for row in rows]
    return {"findings": objects, "findings_hint": snapshot.findings_hint}


def _strict(value: object) -> object:
    return str(value) if value in (math.inf, -math.inf) else value


def _load_finding(fields: dict[str, Any]) -> Finding:
    undefined = {key: math.nan for key in _FINDING_RATIOS if fields.get(key, 0) is None}
    try:
        return msgspec.convert(fields | undefined, Finding, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"this is not a snapshot in JSON: in `findings`: {error}") from None


def json_pieces(snapshot: SnapshotData, **extra_keys: object) -> Iterator[bytes]:
    """Yield a snapshot's JSON in pieces, so that a large one need not be held whole."""
    yield _encode(header_of(snapshot) | extra_keys)[:-1]
    if snapshot.changes is not None:
        yield b',"changes":'
        yield from changes_pieces(snapshot.changes)
    yield b',"rules":'
    yield from rules_pieces(snapshot.rules)
    yield b',"itemsets":'
    yield from _array_pieces(snapshot.itemsets, _row_template(["items"], ["count", "support"]))
    yield b"}"


def rules_pieces(rules: RuleList) -> Iterator[bytes]:
    """Yield the JSON array of some rules, in pieces."""
    return _array_pieces(rules, _row_template(SIDES, ["count", *rules.metrics]))


def changes_pieces(changes: Sequence[Change]) -> Iterable[bytes]:
    """Return the JSON array of some changes, in pieces."""
    if not isinstance(changes, ColumnarList):
        return [_encode(list(changes))]
    stats = dict.fromkeys(("before", "after"), _row_template([], RuleStats.__struct_fields__))
    return _array_pieces(changes, _row_template(SIDES, Change.__struct_fields__[2:]) | stats)


def _row_template(sides: Iterable[str], others: Iterable[str]) -> dict[str, object]:
    """Return a row's JSON object, with a placeholder for each value."""
    return {key: [_PLACEHOLDER] for key in sides} | dict.fromkeys(others, _PLACEHOLDER)


def _array_pieces(table: ColumnarList[Any], template: object) -> Iterator[bytes]:
    """Yield a table as a JSON array. A row's columns fill the placeholders of `template`."""
    *prefixes, end = (b"," + _encode(template)).split(bytes(_PLACEHOLDER))
    labels = None
    yield b"["
    for rows in table.chunks():
        cells = []
        for column in table.arrays(rows).values():
            if isinstance(column, ItemsetColumn):
                labels = labels or Cells.of([b"," + _encode(item) for item in column.labels])
                cells.append(item_cells(column.rows(), labels))
            else:
                cells.append(Cells.split(json_array(column)))
        text = join_rows(list(zip(prefixes, cells, strict=True)), end)
        yield text if rows.start else text[1:]
    yield b"]"


def load_json(text: str | bytes, cls: type[S]) -> S:
    """Load a snapshot from its JSON, as a `cls`. Raises `InputError` if the text is not one."""
    dictionary = Dictionary()
    try:
        document = msgspec.json.decode(text, type=_Document)
        first = _decode_rows(_decode_dict, document.rules[:1], "rules", 0)
        keys = [key for rule in first for key in rule]
        names = dict.fromkeys([*SIDES, "count", *CORE_METRICS, *document.metrics, *keys])
        rules = _decode_table(document.rules, "rules", tuple(names), dictionary)
        itemsets = _decode_table(document.itemsets, "itemsets", _ITEMSET_KEYS, dictionary)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise InputError(f"this is not a snapshot in JSON: {error}") from None
    tables = _build_tables(document.n_baskets, rules, itemsets, dictionary)
    return document.snapshot(cls, rules=tables[0], itemsets=tables[1], changes=document.changes)


def _decode_table(
    raw: list[msgspec.Raw], table: str, names: _Keys, dictionary: Dictionary
) -> dict[str, Any]:
    """Return a table's columns: `Rows` of item ids for its sides, and an array for each other key.

    Only a few rows at a time are ever Python objects.
    """
    sides, size = SIDES if table == "rules" else ("items",), tuning.json_load_chunk_rows
    parts: dict[str, list[Any]] = {name: [] for name in names}
    for start in range(0, len(raw) or 1, size):
        records = _decode_rows(_row_decoder(names, sides), raw[start : start + size], table, start)
        for at, name in enumerate(names):
            values = list(map(attrgetter(f"field{at}"), records))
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


def _decode_rows(decode: _Decode, raw: list[msgspec.Raw], table: str, start: int) -> list[Any]:
    """Decode some rows of a table one by one, adding the row's index to any error."""
    records: list[Any] = []
    try:
        records.extend(map(decode, raw))
    except msgspec.ValidationError as error:
        raise msgspec.ValidationError(f"in `{table}[{start + len(records)}]`: {error}") from None
    return records


@cache
def _row_decoder(names: _Keys, sides: _Keys) -> _Decode:
    """Return a decoder of objects with these keys. It makes structs, far quicker than dicts."""
    types = dict.fromkeys(sides, _Side) | {"count": _Count}
    fields = [(f"field{at}", types.get(name, _Number)) for at, name in enumerate(names)]
    keys = {field: name for (field, _), name in zip(fields, names, strict=True)}
    return msgspec.json.Decoder(msgspec.defstruct("Record", fields, rename=keys, gc=False)).decode


def _build_tables(
    n: int, metrics: dict[str, Any], itemsets: dict[str, Any], dictionary: Dictionary
) -> tuple[RuleList, ItemsetList]:
    """Return the rules and itemsets of `n` baskets over one trie, from their decoded columns.

    `metrics` has all the rules' columns, and loses those that are not metrics.
    """
    left, right, counts = (metrics.pop(name) for name in (*SIDES, "count"))
    order, labels = dictionary.in_label_order(np.arange(len(dictionary), dtype=np.int32))
    sorted_ids = positions_of(order, len(order))
    rows = Rows.concatenate([left, right, itemsets["items"]]).renumber(sorted_ids)
    trie = ItemsetTrie(len(labels), len(itemsets["count"]))
    n_rules = len(counts)

    with np.errstate(all="ignore"):  # the sides' counts follow exactly from the ratios
        sides = counts / metrics["confidence"], n * metrics["confidence"] / metrics["lift"]
        known = np.concatenate((*sides, itemsets["count"]))
        antecedent, consequent, members = np.split(
            trie.add_rows(rows, np.rint(known).astype(np.int64)), [n_rules, 2 * n_rules]
        )
    interleaved = rows.take(np.arange(2 * n_rules).reshape(2, -1).T.ravel())
    whole = trie.add_rows(Rows(interleaved.offsets[::2], interleaved.values), counts)
    nodes = RuleNodes(whole, antecedent, consequent)
    trie.count[EMPTY] = n
    if trie.count.max() > n:
        raise InputError(f"this snapshot has a count above its n_baskets, {n}")
    sets = LabelledTrie(labels, trie)
    return RuleList(sets, nodes, metrics), ItemsetList(sets, members, n)

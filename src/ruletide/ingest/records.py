"""Reading a batch of nested records as columns."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, reduce
from operator import iadd, itemgetter
from typing import Any, NamedTuple

import numpy as np

from ruletide.model.arrays import Bools, Indices, offsets_of

Record = dict[str, Any]
#: The keys that lead to a field. A list on the way takes no key.
Path = tuple[str, ...]


class Absent:
    """The type of `ABSENT`, the value of a field that a record lacks."""


ABSENT = Absent()
NO_VALUE = frozenset({Absent, type(None)})
_ALL = slice(None)
_SINGLE = NO_VALUE | {str, int, float, bool, dict}


class FieldValues(NamedTuple):
    """The values at one path in some records, and their types.

    If the path goes through a list in any record, `rows` has the record of each value, and
    `in_list` marks the records in which it does. Otherwise each record has just one value.
    """

    values: list[Any]
    kinds: set[type]
    rows: Indices | None = None
    in_list: Bools | None = None

    def layout(self, n_records: int) -> tuple[Indices, Bools]:
        """Return `rows` and `in_list`, even if the path goes through no list."""
        if self.rows is None or self.in_list is None:
            return np.arange(n_records), np.zeros(n_records, np.bool_)
        return self.rows, self.in_list

    def expanded(self, split: Callable[[Any], list[Any] | None], n_records: int) -> FieldValues:
        """Return these values, each replaced by the list, if any, that `split` makes of it."""
        found = list(map(split, self.values))
        lists = [[v] if each is None else each for v, each in zip(self.values, found, strict=True)]
        is_list = np.array([each is not None for each in found], np.bool_)
        return self._replace(values=lists).flattened(n_records, is_list)

    def flattened(
        self, n_records: int, is_list: Bools | slice = _ALL, kinds: set[type] | None = None
    ) -> FieldValues:
        """Return the members of these values, which are lists. Only some may have been so."""
        rows, in_list = self.layout(n_records)
        in_list = in_list.copy()
        in_list[rows[is_list]] = True
        members: list[Any] = reduce(iadd, self.values, [])
        lengths = np.fromiter(map(len, self.values), np.int64, len(rows))
        return FieldValues(members, kinds or set(map(type, members)), rows.repeat(lengths), in_list)


class Attribute(NamedTuple):
    """Where Structs keep a key's value, and its types and its members' where those are certain."""

    name: str
    kinds: set[type] | None = None
    member_kinds: set[type] | None = None


class Records:
    """A batch of records: dicts, or Structs with the given `attributes` for their paths.

    Each column is found once, by loops that stay inside the interpreter.
    """

    def __init__(
        self, records: Sequence[Any], attributes: Mapping[Path, Attribute] | None = None
    ) -> None:
        self.records, self.attributes = records, attributes
        self.found: dict[Path, FieldValues] = {}

    def __len__(self) -> int:
        return len(self.records)

    def at(self, path: Path) -> FieldValues:
        if not path and path not in self.found:
            self.found[path] = FieldValues(list(self.records), {dict})
        elif path not in self.found:
            parent = self.at(path[:-1])
            attribute = (self.attributes or {}).get(path, Attribute(""))
            if self.attributes is None:
                values = _items_of(parent.values, path[-1])
            else:
                values = _attributes_of(parent.values, attribute.name)
            kinds = attribute.kinds or set(map(type, values))
            found = FieldValues(values, kinds, parent.rows, parent.in_list)
            if kinds == {list}:
                found = found.flattened(len(self), kinds=attribute.member_kinds)
            elif any(map(is_list_type, kinds - _SINGLE)):
                found = found.expanded(_as_list, len(self))
            self.found[path] = found
        return self.found[path]

    def keys_at(self, path: Path) -> set[str]:
        """Return the keys of the dicts that are at a path."""
        values, kinds, *_ = self.at(path)
        return set().union(*(values if kinds == {dict} else filter(dict.__instancecheck__, values)))

    def keys_of(self, row: int) -> list[str]:
        record = self.records[row]
        if self.attributes is None:
            return list(record)
        top = ((path[0], each.name) for path, each in self.attributes.items() if len(path) == 1)
        return [key for key, name in top if getattr(record, name) is not ABSENT]


def joined_columns(
    parts: Sequence[Mapping[Path, FieldValues]], sizes: Sequence[int]
) -> dict[Path, FieldValues]:
    """Return the columns of several batches as one's. Those that shared their `rows` still do."""
    joined, starts = {}, offsets_of(np.array(sizes))
    layouts: dict[tuple[int, ...], tuple[Any, Any]] = {(id(None),) * len(parts): (None, None)}
    for path in parts[0]:
        columns = [part[path] for part in parts]
        if (key := tuple(id(each.rows) for each in columns)) not in layouts:
            rows, in_list = zip(*map(FieldValues.layout, columns, sizes), strict=True)
            layouts[key] = np.concatenate([*map(np.add, rows, starts)]), np.concatenate(in_list)
        values: list[Any] = reduce(iadd, (each.values for each in columns), [])
        kinds = set().union(*(each.kinds for each in columns))
        joined[path] = FieldValues(values, kinds, *layouts[key])
    return joined


def _items_of(parents: list[Any], key: str) -> list[Any]:
    try:
        return list(map(itemgetter(key), parents))
    except (LookupError, TypeError):
        return [each.get(key, ABSENT) if isinstance(each, dict) else ABSENT for each in parents]


def _attributes_of(parents: list[Any], name: str) -> list[Any]:
    if not name:
        return [ABSENT] * len(parents)
    try:
        return _column_reader(name)(parents)
    except AttributeError:
        return [getattr(each, name, ABSENT) for each in parents]


@cache
def _column_reader(name: str) -> Callable[[list[Any]], list[Any]]:
    """Compile a loop that reads an attribute, which is twice as quick as `attrgetter`.

    The name is one of ruletide's own, and never comes from a message.
    """
    return eval(f"lambda parents: [each.{name} for each in parents]")  # type: ignore[no-any-return]


def is_list_type(kind: type) -> bool:
    return issubclass(kind, Iterable) and not issubclass(kind, str | bytes | Mapping)


def _as_list(value: Any) -> list[Any] | None:
    return list(value) if is_list_type(type(value)) else None

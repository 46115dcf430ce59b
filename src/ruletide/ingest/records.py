"""Reading a batch of nested records as columns, and keeping track of the fields that they have."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from ruletide.model.arrays import Bools, Indices
from ruletide.model.name_matching import fold

Record = dict[str, Any]
#: The keys that lead to a field. A list on the way takes no key.
Path = tuple[str, ...]

_MAX_DEPTH = 8
#: Where keys are data, such as ids, there is no end to the fields, so they are forgotten at times.
_MAX_FIELDS = 2000


class Absent:
    """The type of `ABSENT`, the value of a field that a record lacks."""


ABSENT = Absent()
NO_VALUE = frozenset({Absent, type(None)})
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

    def expanded(self, split: Callable[[Any], list[Any] | None], n_records: int) -> FieldValues:
        """Return these cells, each replaced by the list, if any, that `split` makes of it."""
        lists = (
            self.values if self.kinds == {list} and split is _as_list else map(split, self.values)
        )
        rows = np.arange(n_records) if self.rows is None else self.rows
        in_list = np.zeros(n_records, np.bool_) if self.in_list is None else self.in_list.copy()
        if lists is self.values:
            in_list[rows] = True
        else:
            found = list(lists)
            in_list[rows[[each is not None for each in found]]] = True
            pairs = zip(self.values, found, strict=True)
            lists = [[value] if each is None else each for value, each in pairs]
        values = list(chain.from_iterable(lists))
        lengths = np.fromiter(map(len, lists), np.int64, len(rows))
        return FieldValues(values, set(map(type, values)), rows.repeat(lengths), in_list)


class Records:
    """A batch of records. Each column is found once, by loops that stay inside the interpreter."""

    def __init__(self, records: list[Record]) -> None:
        self.records = records
        self._found: dict[Path, FieldValues] = {(): FieldValues(records, {dict})}

    def __len__(self) -> int:
        return len(self.records)

    def at(self, path: Path) -> FieldValues:
        if path not in self._found:
            parent, key = self.at(path[:-1]), path[-1]
            try:
                values = list(map(itemgetter(key), parent.values))
            except (LookupError, TypeError):
                values = [
                    v.get(key, ABSENT) if isinstance(v, dict) else ABSENT for v in parent.values
                ]
            cells = FieldValues(values, set(map(type, values)), parent.rows, parent.in_list)
            if any(map(_is_list_type, cells.kinds - _SINGLE)):
                cells = cells.expanded(_as_list, len(self))
            self._found[path] = cells
        return self._found[path]

    def keys_at(self, path: Path) -> set[str]:
        """Return the keys of the records that are at a path."""
        values, kinds, *_ = self.at(path)
        return set().union(*(values if kinds == {dict} else filter(dict.__instancecheck__, values)))


class Field(NamedTuple):
    """A field of plain values. `name` is its path with dots, and `sample` is one of them."""

    name: str
    path: Path
    is_list: bool = False
    sample: Any = None


class Schema:
    """The fields that a stream's records have had, by name."""

    def __init__(self) -> None:
        self.fields: dict[str, Field] = {}
        self._keys: dict[Path, set[str]] = {}
        self._without_value: set[Path] = set()

    def find(self, name: str) -> Field | None:
        """Return the field of that name, in another case or spacing if need be."""
        near = (field for field in self.fields.values() if fold(field.name) == fold(name))
        return self.fields.get(name) or next(near, None)

    def learn(self, records: Records, parents: Iterable[Path]) -> bool:
        """Take in the records' fields if any key is new under `parents`, and return whether."""
        keys = {path: records.keys_at(path) for path in parents}
        has_new_key = any(not found <= self._keys.get(path, set()) for path, found in keys.items())
        filled = {path for path in self._without_value if records.at(path).kinds - NO_VALUE}
        if not (has_new_key or filled):
            return False
        if len(self.fields) + len(self._without_value) > _MAX_FIELDS:
            self.fields, self._keys, self._without_value = {}, {}, set()
        for path, found in keys.items():
            self._keys.setdefault(path, set()).update(found)
        leaves: dict[Path, tuple[bool, Any]] = {}
        for record in records.records:
            for path, is_list, value in _leaves(record, (), False):
                if leaves.get(path, (False, None))[1] is None:
                    leaves[path] = is_list, value
        for path, (is_list, value) in leaves.items():
            if value is not None:
                self.fields.setdefault(".".join(path), Field(".".join(path), path, is_list, value))
        known = {field.path[:n] for field in self.fields.values() for n in range(_MAX_DEPTH + 1)}
        self._without_value = self._without_value.union(leaves) - known - filled
        return True


def _leaves(value: Any, path: Path, is_list: bool) -> Iterator[tuple[Path, bool, Any]]:
    """Yield the path of each plain value, whether it is in a list, and the value or else None."""
    if isinstance(value, dict):
        for key, member in value.items() if len(path) < _MAX_DEPTH else ():
            if isinstance(key, str):
                yield from _leaves(member, (*path, key), is_list)
    elif isinstance(value, list | tuple) and value:
        for member in value:
            if not isinstance(member, list | tuple):
                yield from _leaves(member, path, True)
    else:
        is_blank = isinstance(value, str | list | tuple) and not value
        yield path, is_list or _is_list_type(type(value)), None if is_blank else value


def _is_list_type(kind: type) -> bool:
    return issubclass(kind, Iterable) and not issubclass(kind, str | bytes | Mapping)


def _as_list(value: Any) -> list[Any] | None:
    return list(value) if _is_list_type(type(value)) else None

"""Keeping track of the fields that a stream's records have."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from ruletide.ingest.records import NO_VALUE, Path, Records, is_list_type
from ruletide.model.name_matching import fold

_MAX_DEPTH = 8
#: Where keys are data, such as ids, there is no end to the fields, so they are forgotten at times.
_MAX_FIELDS = 2000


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
                if leaves.get(path, (False, None))[1] in (None, ""):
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
        is_many = is_list_type(type(value))  # an empty list has no value, and a set is not read
        sample = None if isinstance(value, list) else "" if is_many else value
        yield path, is_list or is_many, sample

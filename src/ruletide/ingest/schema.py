"""Keeping track of the fields that a stream's records have."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from ruletide.ingest.records import ABSENT, Path, Record, Records, is_list_type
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
        #: The names of those that most of the latest records to be learned from have had.
        self.usual: set[str] = set()
        self._keys: dict[Path, set[str]] = {}
        self._without_value: set[Path] = set()

    def find(self, name: str) -> Field | None:
        """Return the field of that name, in another case or spacing if need be."""
        near = (field for field in self.fields.values() if fold(field.name) == fold(name))
        return self.fields.get(name) or next(near, None)

    def copy(self) -> Schema:
        other = Schema()
        other.fields, other._without_value = self.fields.copy(), self._without_value.copy()
        other.usual = self.usual
        other._keys = {path: keys.copy() for path, keys in self._keys.items()}
        return other

    def has_news(self, records: Records, parents: Iterable[Path]) -> bool:
        """Return whether records have a new key under `parents`, or a first value for a field."""
        filled = [
            value
            for path in self._without_value
            for value in records.at(path).values
            if value is not ABSENT and not _is_blank(value)
        ]
        is_new = (not records.keys_at(path) <= self._keys.get(path, set()) for path in parents)
        return bool(filled) or any(is_new)

    def learn(self, records: Sequence[Record]) -> None:
        """Take in the fields of some records."""
        if len(self.fields) + len(self._without_value) > _MAX_FIELDS:
            self.fields, self._keys, self._without_value = {}, {}, set()
        samples: dict[tuple[Path, bool], Any] = {}
        counts = Counter[tuple[Path, bool]]()
        for record in records:
            leaves = {(path, is_list): value for path, is_list, value in _leaves(record, (), False)}
            counts.update(leaves.keys())
            samples |= {key: v for key, v in leaves.items() if _is_blank(samples.get(key))}
        for (path, is_list), _ in counts.most_common():
            name, sample = ".".join(path), samples[path, is_list]
            for depth, key in enumerate(path):
                self._keys.setdefault(path[:depth], set()).add(key)
            known = self.fields.get(name)
            if sample is not None and (known is None or _is_blank(known.sample)):
                self.fields[name] = Field(name, path, is_list, sample)
        self.usual = {".".join(path) for (path, _), n in counts.items() if 2 * n >= len(records)}
        valued = [field.path for field in self.fields.values() if not _is_blank(field.sample)]
        known_paths = {path[:n] for path in valued for n in range(_MAX_DEPTH + 1)}
        self._without_value = self._without_value.union(path for path, _ in counts) - known_paths


def _is_blank(sample: Any) -> bool:
    return sample is None or (isinstance(sample, str) and not sample)


def _leaves(value: Any, path: Path, is_list: bool) -> Iterator[tuple[Path, bool, Any]]:
    """Yield the path of each plain value, whether it is in a list, and the value or else None."""
    if isinstance(value, dict) and value and len(path) < _MAX_DEPTH:
        for key, member in value.items():
            if isinstance(key, str):
                yield from _leaves(member, (*path, key), is_list)
    elif isinstance(value, list | tuple) and value:
        for member in value:
            if not isinstance(member, list | tuple):
                yield from _leaves(member, path, True)
    else:
        is_many = is_list_type(type(value))  # an empty list has no value, and a set is not read
        sample = None if isinstance(value, list | dict) else "" if is_many else value
        yield path, is_list or is_many, sample

"""Decoding a stream's usual JSON messages as Structs, which is several times as quick as dicts."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import reduce
from itertools import chain
from operator import or_
from typing import Any

import msgspec
import numpy as np

from ruletide.ingest.records import ABSENT, Attribute, Path, Record, Records, joined_columns
from ruletide.model.tuning import tuning

_PLAIN = {str, int, float, bool, type(None)}
#: Where keys are data, such as ids, no Struct would fit for long.
_MAX_KEYS = 200
DECODE_ERRORS = (msgspec.DecodeError, ValueError, RecursionError)


class TypedDecoder:
    """Decodes the messages that are like some `records`, as far as the given `paths` go.

    A message with a new key, or another type of value, does not fit. So it is read as a dict,
    and what is new in it is seen.
    """

    def __init__(self, records: Sequence[Record], paths: Collection[Path]) -> None:
        self._paths, self._parents = set(paths), {path[:-1] for path in paths if path}
        self.attributes: dict[Path, Attribute] = {}
        self._struct_paths: set[Path] = set()
        self._decode = msgspec.json.Decoder(self._struct_for(records, ())).decode

    def decode(self, messages: Sequence[bytes]) -> tuple[Records, list[int]]:
        """Return the records of the messages that fit, and the indices of the others.

        It keeps only their columns, so that each few Structs come and go in the processor's cache.
        """
        parts, sizes, others = [], [], []
        for start in range(0, len(messages), tuning.decode_batch):
            part, misfits = self._decode_part(messages[start : start + tuning.decode_batch])
            parts.append({path: part.at(path) for path in self._paths - self._struct_paths})
            sizes.append(len(part))
            others += [start + at for at in misfits]
            del part
        if others:
            messages = np.delete(np.array(messages, object), others).tolist()
        records = Records(_DecodedOnDemand(messages, self._decode), self.attributes)
        records.found |= joined_columns(parts, sizes)
        return records, others

    def _decode_part(self, messages: Sequence[bytes]) -> tuple[Records, list[int]]:
        structs: list[Any] = []
        others: list[int] = []
        decoded = map(self._decode, messages)
        while len(structs) + len(others) < len(messages):
            try:
                structs += decoded  # it keeps those before an error, and goes on after it
            except DECODE_ERRORS:
                others.append(len(structs) + len(others))
        return Records(structs, self.attributes), others

    def _struct_for(self, records: Sequence[Record], parent: Path) -> type[msgspec.Struct]:
        self._struct_paths.add(parent)
        fields: list[Any] = []
        keys = list(dict.fromkeys(chain.from_iterable(records)))[:_MAX_KEYS]
        # msgspec can't give a field a name with quotes, backslashes or control characters.
        keys = [key for key in keys if key.isprintable() and not {'"', "\\"} & set(key)]
        names = {f"f{number}": key for number, key in enumerate(keys)}
        for name, key in names.items():
            path, values = (*parent, key), [record[key] for record in records if key in record]
            if path not in self._paths:
                fields.append((name, msgspec.Raw, ABSENT))
                self.attributes[path] = Attribute(name)
                continue
            members = [each for value in values if type(value) is list for each in value]
            is_always_there = len(values) == len(records)
            type_ = self._type_for(values, path, self._type_for(members, path, Any))
            fields.append((name, type_) if is_always_there else (name, type_, ABSENT))
            kinds = _certain_kinds(values) if is_always_there else None
            self.attributes[path] = Attribute(name, kinds, _certain_kinds(members))
        settings: dict[str, Any] = {"kw_only": True, "gc": False, "forbid_unknown_fields": True}
        return msgspec.defstruct("Message", fields, rename=names, **settings)

    def _type_for(self, values: list[Any], path: Path, member_type: Any) -> Any:
        """Return the narrowest type that has all the values."""
        kinds = set(map(type, values))
        types: list[Any] = [*kinds & _PLAIN, *[int] * (float in kinds)]  # or 1 would become 1.0
        if list in kinds:
            types.append(list[member_type])
        if dict in kinds:
            records = [value for value in values if type(value) is dict]
            types.append(self._struct_for(records, path) if path in self._parents else dict)
        return reduce(or_, types) if types else None


class _DecodedOnDemand(Sequence[Any]):
    """The Structs of some messages, for the rare question that their columns can't answer."""

    def __init__(self, messages: Sequence[bytes], decode: Callable[[Any], Any]) -> None:
        self._messages, self._decode = messages, decode

    def __len__(self) -> int:
        return len(self._messages)

    def __getitem__(self, row: Any) -> Any:
        return self._decode(self._messages[row])


def _certain_kinds(values: list[Any]) -> set[type] | None:
    """Return the one type that values like these will be decoded as, if there is just one."""
    kinds = set(map(type, values))
    return kinds if len(kinds) == 1 and float not in kinds else None

"""Decoding a stream's usual JSON messages as Structs, which is several times as quick as dicts."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import reduce
from itertools import chain
from operator import or_
from typing import Any

import msgspec

from ruletide.ingest.records import ABSENT, Attribute, Path, Record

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
        self._decode = msgspec.json.Decoder(self._struct_for(records, ())).decode

    def decode(self, messages: Sequence[bytes]) -> tuple[list[Any], list[int]]:
        """Return the Structs of the messages that fit, and the indices of the others."""
        records: list[Any] = []
        others: list[int] = []
        decoded = map(self._decode, messages)
        while len(records) + len(others) < len(messages):
            try:
                records += decoded  # it keeps those before an error, and goes on after it
            except DECODE_ERRORS:
                others.append(len(records) + len(others))
        return records, others

    def _struct_for(self, records: Sequence[Record], parent: Path) -> type[msgspec.Struct]:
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


def _certain_kinds(values: list[Any]) -> set[type] | None:
    """Return the one type that values like these will be decoded as, if there is just one."""
    kinds = set(map(type, values))
    return kinds if len(kinds) == 1 and float not in kinds else None

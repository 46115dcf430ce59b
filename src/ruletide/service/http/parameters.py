"""The query options as URL parameters."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, get_args

import msgspec
from litestar.openapi.spec import Operation, Parameter

from ruletide.model.errors import OptionError
from ruletide.model.event import Item
from ruletide.model.query import Query
from ruletide.model.spelling import unknown_name_message

#: It names a file, which a URL must never make the server read.
_OWN_ONLY = {"taxonomy"}
_FIELDS = {f.name: f for f in msgspec.structs.fields(Query) if f.name not in _OWN_ONLY}
_NAMING_ITEMS = {name for name, f in _FIELDS.items() if tuple[Item, ...] in get_args(f.type)}


def query_options(parameters: Mapping[str, list[str]], own: Query) -> dict[str, Any]:
    """What a URL overrides in the process's own query. An empty value restores the default."""
    options: dict[str, Any] = {}
    for name, values in parameters.items():
        name = "metrics" if name == "metric" else name  # as the flag is spelt
        if name in _OWN_ONLY:
            raise OptionError(f"{name} is set when the process starts, not in a URL")
        if name not in _FIELDS:
            raise OptionError(unknown_name_message("parameter", name, _FIELDS))
        options[name] = values if len(values) > 1 else values[0] or None
    if options.keys() & _NAMING_ITEMS:
        options.setdefault("loose_items", True)  # a URL has only text
    if own.override(options).max_patterns > own.max_patterns:
        raise OptionError(f"max_patterns can't be above this process's own, {own.max_patterns:,}")
    return options


@dataclass
class WithQueryOptions(Operation):
    """An operation that lists them in the OpenAPI document."""

    def __post_init__(self) -> None:
        self.parameters = [*(self.parameters or ()), *map(_describe, _FIELDS.values())]


def _describe(field: msgspec.structs.FieldInfo) -> Parameter:
    schema: Any = msgspec.json.schema(field.type, schema_hook=lambda _: {"type": "number"})
    description = schema.pop("description", None)
    return Parameter(name=field.name, param_in="query", description=description, schema=schema)

"""The routes that give snapshots, and the query options as URL parameters.

A handler's docstring is its description in the OpenAPI document.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, get_args

import msgspec
from litestar import Response, get
from litestar.openapi import ResponseSpec
from litestar.openapi.spec import Operation, Parameter
from litestar.params import FromPath, QueryParameter

from ruletide.model.errors import OptionError
from ruletide.model.event import Item
from ruletide.model.finding import Finding
from ruletide.model.name_matching import unknown_name_message
from ruletide.model.narrowing import Narrowing
from ruletide.model.option_text import Option, OptionText
from ruletide.model.query import Query
from ruletide.model.rule import Itemset
from ruletide.results.json_export import json_pieces
from ruletide.results.snapshot import Snapshot
from ruletide.results.snapshot_data import MESSAGE_FIELDS
from ruletide.results.story_json import StoryObject
from ruletide.service.http.client import OPTION_TEXTS_HEADER
from ruletide.service.http.limits import AnyRequest, stop_if_disconnected
from ruletide.service.http.snapshot_cache import Cache
from ruletide.service.status import Boundary

GroupParameter = Annotated[
    str | None, QueryParameter(description="Which group, if the server groups baskets with `by`.")
]

#: The taxonomy names a file, which a URL must never make the server read.
_STARTUP_ONLY = {"taxonomy"}
_FIELDS = {f.name: f for f in msgspec.structs.fields(Query) if f.name not in _STARTUP_ONLY}
_ITEM_OPTIONS = {name for name, f in _FIELDS.items() if tuple[Item, ...] in get_args(f.type)}


def query_options(parameters: Mapping[str, list[str]], base: Query) -> dict[str, Any]:
    """Return the options that a URL overrides in `base`, the process's own query.

    An empty value restores the default. Raises `OptionError` for one that is unknown or not
    allowed.
    """
    options: dict[str, Any] = {}
    for name, values in parameters.items():
        name = "metrics" if name == "metric" else name  # the flag's spelling
        if name in _STARTUP_ONLY:
            message = OptionText("{} is set when the process starts, not in a URL", Option(name))
            raise OptionError(message)
        if name not in _FIELDS:
            raise OptionError(unknown_name_message("parameter", name, _FIELDS))
        options[name] = values if len(values) > 1 else values[0] or None
    if options.keys() & _ITEM_OPTIONS:
        options.setdefault("loose_items", True)  # so "39" also names the int
    if base.override(options).max_patterns > base.max_patterns:
        template = "{max_patterns} can't be above this process's own, {:,}"
        raise OptionError(OptionText(template, base.max_patterns))
    return options


@dataclass
class WithQueryOptions(Operation):
    """An OpenAPI operation that lists the query options among its parameters.

    A route's own parameter takes the place of the option of that name.
    """

    def __post_init__(self) -> None:
        own = self.parameters or []
        names = [each.name for each in own if isinstance(each, Parameter)]
        self.parameters = [*own, *(_describe(f) for f in _FIELDS.values() if f.name not in names)]


def _describe(field: msgspec.structs.FieldInfo) -> Parameter:
    schema: Any = msgspec.json.schema(field.type, schema_hook=lambda _: {"type": "number"})
    description = schema.pop("description", None)
    return Parameter(name=field.name, param_in="query", description=description, schema=schema)


class RuleBody(msgspec.Struct):
    """A rule. Each further metric is a further key."""

    antecedent: list[Item]
    consequent: list[Item]
    count: int
    support: float
    confidence: float
    lift: float


class SnapshotBody(msgspec.Struct):
    """The rules and itemsets of one window, and its news and findings if they were asked for."""

    sequence: int
    n_baskets: int
    min_count: int
    start: datetime | None
    end: datetime | None
    partial: bool
    error: str | None
    rules: list[RuleBody]
    itemsets: list[Itemset]
    narrowed: Narrowing | None = None
    total: int | None = None
    news: list[StoryObject] = []
    not_tested: str | None = None
    not_compared: str | None = None
    findings: list[Finding] = []
    findings_hint: str | None = None


_SNAPSHOT_RESPONSES = {
    200: ResponseSpec(SnapshotBody, description="A snapshot.", generate_examples=False)
}


@get("/snapshot", operation_class=WithQueryOptions, responses=_SNAPSHOT_RESPONSES)
async def snapshot(request: AnyRequest, cache: Cache) -> Response[bytes]:
    """Return a snapshot of the window now. With `by`, return an array of one for each group."""
    options = query_options(request.query_params.dict(), cache.query)
    grouped = cache.query.override(options).by is not None
    found = await cache.mining.run(lambda: cache.mine_now(options, stop_if_disconnected), request)
    return await cache.downloads.respond(_snapshots_pieces(request, found.values(), grouped))


@get("/snapshots", sync_to_thread=True)
def snapshots(cache: Cache) -> list[Boundary]:
    """List the boundaries that are still in the history, the oldest first."""
    return cache.runner.history()


@get("/snapshots/{sequence:int}", responses=_SNAPSHOT_RESPONSES)
async def stored(
    request: AnyRequest, cache: Cache, sequence: FromPath[int], group: GroupParameter = None
) -> Response[bytes]:
    """Return the snapshot of a boundary in the history."""
    packed = await cache.reading.run(lambda: cache.stored(sequence, group), request)
    return await cache.downloads.respond(packed.pieces())


def option_texts(request: AnyRequest, **texts: str | None) -> dict[str, object]:
    """Return `{"option_texts": ...}` with the parts of each `OptionText` among `texts`.

    Return `{}` if there is none, or the request lacks `OPTION_TEXTS_HEADER`.
    """
    parts = {key: text.parts for key, text in texts.items() if isinstance(text, OptionText)}
    return {"option_texts": parts} if parts and OPTION_TEXTS_HEADER in request.headers else {}


def _snapshots_pieces(
    request: AnyRequest, snapshots: Iterable[Snapshot], as_array: bool
) -> Iterator[bytes]:
    yield b"[" * as_array
    for at, each in enumerate(snapshots):
        yield b"," * bool(at)
        marked = {name: each.marked(getattr(each, name)) for name in MESSAGE_FIELDS}
        texts = option_texts(request, **marked)
        yield from json_pieces(each, **texts)
    yield b"]" * as_array

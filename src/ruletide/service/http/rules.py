"""The routes that give rules."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Annotated, Any

import msgspec
from litestar import Request, Response, get
from litestar.di import NamedDependency
from litestar.exceptions import ServiceUnavailableException
from litestar.openapi import ResponseSpec
from litestar.params import FromPath, QueryParameter

from ruletide.model.event import Item
from ruletide.model.rule import Itemset
from ruletide.results.json_export import json_pieces
from ruletide.results.snapshot import Snapshot
from ruletide.service.http.executor import stop_if_disconnected
from ruletide.service.http.parameters import WithQueryOptions, query_options
from ruletide.service.http.snapshot_cache import SnapshotCache
from ruletide.service.status import Boundary

AnyRequest = Request[Any, Any, Any]
Group = Annotated[str | None, QueryParameter(description="Which group, if the process has `by`.")]


class RuleBody(msgspec.Struct):
    """Further metrics are further keys."""

    antecedent: list[Item]
    consequent: list[Item]
    count: int
    support: float
    confidence: float
    lift: float


class SnapshotBody(msgspec.Struct):
    sequence: int
    n_baskets: int
    min_count: int
    start: datetime | None
    end: datetime | None
    partial: bool
    error: str | None
    rules: list[RuleBody]
    itemsets: list[Itemset]


class Suggestion(msgspec.Struct):
    item: Item
    rule: RuleBody


class Suggestions(msgspec.Struct):
    sequence: int
    recommendations: list[Suggestion]


_SNAPSHOT = {200: ResponseSpec(SnapshotBody, description="A snapshot.", generate_examples=False)}


@get("/snapshot", operation_class=WithQueryOptions, responses=_SNAPSHOT)
async def snapshot(request: AnyRequest, desk: NamedDependency[SnapshotCache]) -> Response[bytes]:
    """The rules of the window now. With `by`, an array that has a snapshot for each group."""
    options = query_options(request.query_params.dict(), desk.query)
    grouped = desk.query.override(options).by is not None

    found = await desk.mining.run(lambda: desk.now(options, stop_if_disconnected), request)
    return await desk.downloads.respond(_json_of(found.values(), grouped))


@get("/snapshots", sync_to_thread=True)
def snapshots(desk: NamedDependency[SnapshotCache]) -> list[Boundary]:
    """The boundaries that are still in the history, the oldest first."""
    return desk.feed.history()


@get("/snapshots/{sequence:int}", responses=_SNAPSHOT)
async def stored(
    request: AnyRequest,
    desk: NamedDependency[SnapshotCache],
    sequence: FromPath[int],
    group: Group = None,
) -> Response[bytes]:
    """A boundary's snapshot."""
    kept = await desk.reading.run(lambda: desk.kept(sequence, group), request)
    return await desk.downloads.respond(kept.pieces())


@get("/recommend")
async def recommend(
    request: AnyRequest,
    desk: NamedDependency[SnapshotCache],
    item: Annotated[
        list[str], QueryParameter(description="An item in the cart; repeat it for more.")
    ],
    k: Annotated[int, QueryParameter(ge=1, le=1000, description="The most to give.")] = 5,
    group: Group = None,
) -> Suggestions:
    """What goes with a cart, by the latest boundary's rules."""

    def answer() -> Suggestions:
        latest = desk.latest(group)
        if latest.error:
            raise ServiceUnavailableException(f"the latest window has no rules: {latest.error}")
        found = [
            Suggestion(each.item, msgspec.convert(each.rule, RuleBody, from_attributes=True))
            for each in latest.recommend([*item, *_numbers(item)], k)
        ]
        return Suggestions(latest.sequence, found)

    return await desk.recommending.run(answer, request)


def _json_of(snapshots: Iterable[Snapshot], as_array: bool) -> Iterator[bytes]:
    yield b"[" * as_array
    for at, each in enumerate(snapshots):
        yield b"," * bool(at)
        yield from json_pieces(each)
    yield b"]" * as_array


def _numbers(texts: list[str]) -> list[int]:
    """A URL has only text, so 39 names the int as well."""
    numbers = [int(text) for text in texts if re.fullmatch(r"0|-?[1-9][0-9]{0,19}", text)]
    return [number for number in numbers if -(2**63) <= number < 2**64]

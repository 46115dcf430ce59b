"""The route that gives a trend. Its docstring is its description in the OpenAPI document."""

from __future__ import annotations

from typing import Annotated, Any

import msgspec
from litestar import Response, get
from litestar.openapi import ResponseSpec
from litestar.params import QueryParameter

from ruletide.model.errors import OptionError
from ruletide.model.event import Item
from ruletide.model.name_matching import unknown_name_message
from ruletide.model.query import Query
from ruletide.model.trend_point import TrendPoint
from ruletide.query.names import tags_by_value
from ruletide.service.history import PastPoint, past_points
from ruletide.service.http.limits import AnyRequest, json_response
from ruletide.service.http.rules import GroupParameter, query_options
from ruletide.service.http.snapshot_cache import Cache

_OPTIONS = ("given", "exclude", "loose_items")
_PARAMETERS = ("item", "consequent", "step", "group", *_OPTIONS)


class TrendBody(msgspec.Struct):
    """The steps of the window now, and the whole windows of earlier boundaries, oldest first."""

    items: list[Item]
    consequent: list[Item]
    given: list[Item]
    step: int | str
    notes: list[str]
    points: list[TrendPoint]
    history: list[PastPoint]


_RESPONSES = {200: ResponseSpec(TrendBody, description="A trend.", generate_examples=False)}


def _about(text: str) -> Any:
    return QueryParameter(description=text)


@get("/trend", responses=_RESPONSES)
async def trend(
    request: AnyRequest,
    cache: Cache,
    item: Annotated[list[str], _about("An item or group of the itemset; repeat it for more.")],
    consequent: Annotated[list[str] | None, _about("For a rule, an item on its right.")] = None,
    step: Annotated[str | None, _about("A span such as 1d, or a number of baskets.")] = None,
    given: Annotated[list[str] | None, _about("Count only baskets with this item.")] = None,
    group: GroupParameter = None,
) -> Response[bytes]:
    """Return the exact counts of an itemset or a rule in each step, and at past boundaries."""
    parameters, own = request.query_params.dict(), cache.query
    for name in parameters.keys() - _PARAMETERS:
        raise OptionError(unknown_name_message("parameter", name, _PARAMETERS))
    typed = {name: parameters[name] for name in parameters.keys() & _OPTIONS}
    options: Any = {"loose_items": True} | query_options(typed, own)
    if group is not None:
        options["given"] = given_in(group, own.override(options))
    items, right = list(filter(None, item)), list(filter(None, consequent or ())) or None

    def answer() -> bytes:
        found = cache.runner.miner.trend(items, step or None, consequent=right, **options)
        asked = own.override(options | {"antecedent": items, "consequent": right})
        history = past_points(cache.runner.stored_history(), own, asked, found)
        return msgspec.json.encode(found.json_keys() | {"history": history})

    return json_response(await cache.mining.run(answer, request))


def given_in(group: str, query: Query) -> list[Item]:
    """Return the query's `given`, with `group` as the only one that it chooses."""
    if query.by is None:
        raise OptionError("this process has no groups; to choose baskets, use given")
    others = [name for name in query.given if not tags_by_value(query.by, [name])]
    return [*others, f"{query.by}={group}"]

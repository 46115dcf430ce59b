"""The page's routes. An item in a parameter is its `key_of`, and errors are in the page's words."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated

import msgspec
from litestar import MediaType, Response, Router, get
from litestar.exceptions import HTTPException
from litestar.params import FromQuery, PathParameter

from ruletide.model.errors import OptionError, TooManyPatterns
from ruletide.results.dashboard.findings import Sides
from ruletide.results.dashboard.page import live_page
from ruletide.results.dashboard.words import Answer, in_page_words, item_of
from ruletide.service.http.dashboard import answers
from ruletide.service.http.dashboard.outline import outline_of
from ruletide.service.http.limits import AnyRequest, BoundedExecutor, json_response
from ruletide.service.http.rules import GroupParameter as Group
from ruletide.service.http.rules import query_options
from ruletide.service.http.snapshot_cache import Cache

Window = Annotated[str, PathParameter(pattern=r"^(latest|now|[0-9]{1,18})$")]
Keys = FromQuery[list[str] | None]


@get("/", media_type=MediaType.HTML, sync_to_thread=True, opt={"holds_no_data": True})
def page() -> Response[str]:
    """Return the dashboard."""
    return Response(live_page(), headers={"X-Frame-Options": "DENY"})


async def _respond(
    executor: BoundedExecutor, request: AnyRequest, answer: Callable[[], Answer]
) -> Response[bytes]:
    try:
        return json_response(await executor.run(lambda: msgspec.json.encode(answer()), request))
    except (OptionError, TooManyPatterns) as error:
        status = 400 if isinstance(error, OptionError) else 422
        raise HTTPException(in_page_words(error.message), status_code=status) from None


def _sides(left: list[str] | None, right: list[str] | None) -> Sides:
    return tuple(map(item_of, left or ())), tuple(map(item_of, right or ()))


@get("/outline", sync_to_thread=True)
def outline(cache: Cache) -> Response[bytes]:
    return json_response(msgspec.json.encode(outline_of(cache.runner, cache.run)))


@get("/groups")
async def groups(request: AnyRequest, cache: Cache) -> Response[bytes]:
    return await _respond(cache.mining, request, lambda: answers.groups(cache))


@get("/catalogue")
async def catalogue(request: AnyRequest, cache: Cache, group: Group = None) -> Response[bytes]:
    return await _respond(cache.mining, request, lambda: answers.catalogue(cache, group))


@get("/findings/{window:str}")
async def findings(
    request: AnyRequest, cache: Cache, window: Window, group: Group = None
) -> Response[bytes]:
    return await _respond(cache.mining, request, lambda: answers.findings(cache, window, group))


@get("/product")
async def product(
    request: AnyRequest, cache: Cache, item: FromQuery[str], group: Group = None
) -> Response[bytes]:
    label = item_of(item)
    return await _respond(cache.mining, request, lambda: answers.product(cache, label, group))


@get("/differences")
async def differences(request: AnyRequest, cache: Cache, group: FromQuery[str]) -> Response[bytes]:
    return await _respond(cache.mining, request, lambda: answers.differences(cache, group))


@get("/news")
async def news(request: AnyRequest, cache: Cache, group: Group = None) -> Response[bytes]:
    return await _respond(cache.mining, request, lambda: answers.news(cache, group))


@get("/rules/{window:str}")
async def rules(
    request: AnyRequest, cache: Cache, window: Window, group: Group = None
) -> Response[bytes]:
    parameters = {k: v for k, v in request.query_params.dict().items() if k != "group"}
    options = query_options(parameters, cache.query)
    executor = cache.reading if window.isdigit() else cache.mining
    return await _respond(executor, request, lambda: answers.rules(cache, window, group, options))


@get("/changes/{window:int}")
async def changes(
    request: AnyRequest, cache: Cache, window: Annotated[int, PathParameter()], group: Group = None
) -> Response[bytes]:
    number = str(window)
    return await _respond(cache.reading, request, lambda: answers.changes(cache, number, group))


@get("/trend")
async def trend(
    request: AnyRequest, cache: Cache, left: Keys = None, right: Keys = None, group: Group = None
) -> Response[bytes]:
    sides = _sides(left, right)
    return await _respond(cache.mining, request, lambda: answers.trend(cache, sides, group))


@get("/history")
async def history(
    request: AnyRequest, cache: Cache, left: Keys = None, right: Keys = None, group: Group = None
) -> Response[bytes]:
    sides = _sides(left, right)
    return await _respond(cache.reading, request, lambda: answers.history(cache, sides, group))


@get("/cart")
async def cart(
    request: AnyRequest, cache: Cache, item: Keys = None, group: Group = None
) -> Response[bytes]:
    items = list(map(item_of, item or ()))
    return await _respond(cache.recommending, request, lambda: answers.cart(cache, items, group))


def answer_routes() -> Router:
    of_windows = outline, groups, findings, rules, changes, news, differences
    of_items = catalogue, product, trend, history, cart
    return Router("/dashboard", route_handlers=[*of_windows, *of_items], include_in_schema=False)

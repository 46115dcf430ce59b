"""The routes that recommend items: for one cart in a URL, or for many in a body.

A handler's docstring is its description in the OpenAPI document. No message here quotes a
customer's id, or a key or a word of the body that may be one in the wrong place.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from litestar import Response, get, post
from litestar.exceptions import ClientException, ServiceUnavailableException
from litestar.exceptions.http_exceptions import RequestEntityTooLarge
from litestar.openapi import ResponseSpec
from litestar.openapi.spec import OpenAPIMediaType, Operation, RequestBody
from litestar.params import QueryParameter
from msgspec import Meta

from ruletide.miner import Miner
from ruletide.model.errors import OptionError
from ruletide.model.event import Item
from ruletide.model.name_matching import unknown_name_message
from ruletide.model.rule import Recommendation
from ruletide.query.recommending.request import UnknownGroup
from ruletide.service.http.limits import AnyRequest, json_response
from ruletide.service.http.rules import GroupParameter, RuleBody
from ruletide.service.http.snapshot_cache import Cache, SnapshotCache, of_group

MAX_BODY_BYTES = 1_000_000
MAX_CARTS = 1000
MAX_CART_ITEMS = 2000
MAX_K = 1000
MAX_OFFERS = 20_000

Using = Literal["model", "rules"]
SortBy = Literal["chance", "amount"]
_PARAMETERS = ("item", "k", "only", "exclude", "sort_by", "group", "using")
_INT = re.compile(r"0|-?[1-9][0-9]{0,19}")


class CartBody(msgspec.Struct, forbid_unknown_fields=True):
    """A cart, and the id of its customer if that is known."""

    items: Annotated[list[Item], Meta(max_length=MAX_CART_ITEMS)]
    customer: str | int | None = None


class CartsBody(msgspec.Struct, forbid_unknown_fields=True):
    """Some carts. The other keys are the parameters of a GET, and apply to every cart."""

    carts: Annotated[list[CartBody], Meta(max_length=MAX_CARTS)]
    k: Annotated[int, Meta(ge=1, le=MAX_K)] = 5
    only: list[Item] | None = None
    exclude: list[Item] | None = None
    sort_by: SortBy | None = None
    group: str | int | None = None
    using: Using | None = None


class Suggestion(msgspec.Struct):
    """An item to offer, and a rule that is the reason. A bestseller's has no antecedent."""

    item: Item
    rule: RuleBody


class CartSuggestions(msgspec.Struct):
    """The items to offer one of several carts."""

    recommendations: list[Suggestion]


class Suggestions(msgspec.Struct):
    """The items to offer a cart, what gave them, and the number of the latest boundary."""

    sequence: int
    using: Using
    recommendations: list[Suggestion]


class ManySuggestions(msgspec.Struct):
    """The items to offer each cart, in the order of the request."""

    sequence: int
    using: Using
    carts: list[CartSuggestions]


class _Offers(NamedTuple):
    sequence: int
    using: Using
    by_cart: list[list[Recommendation]]


@dataclass
class _WithCartsBody(Operation):
    """An OpenAPI operation that describes the body, which its handler decodes for itself."""

    def __post_init__(self) -> None:
        schemas: Any = msgspec.json.schema_components([CartsBody])[1]
        schemas["CartsBody"]["properties"]["carts"]["items"] = schemas["CartBody"]
        content = {"application/json": OpenAPIMediaType(schemas["CartsBody"])}
        self.request_body = RequestBody(content, required=True)


def _about(text: str, **limits: Any) -> Any:
    return QueryParameter(description=text, **limits)


def _answers(body: type) -> dict[int, ResponseSpec]:
    return {200: ResponseSpec(body, description="The offers.", generate_examples=False)}


@get("/recommend", responses=_answers(Suggestions))
async def one_cart(
    request: AnyRequest,
    cache: Cache,
    item: Annotated[list[str] | None, _about("An item in the cart; repeat it for more.")] = None,
    k: Annotated[int, _about("The most to give.", ge=1, le=MAX_K)] = 5,
    only: Annotated[list[str] | None, _about("Offer only this item or group.")] = None,
    exclude: Annotated[list[str] | None, _about("Never offer this item or group.")] = None,
    sort_by: Annotated[SortBy | None, _about("By the chance of a sale, or its money.")] = None,
    group: GroupParameter = None,
    using: Annotated[Using | None, _about("Or else the latest boundary's rules.")] = None,
) -> Response[bytes]:
    """Recommend items for a cart, from the window now. To name its customer, use POST."""
    if "customer" in request.query_params:
        raise OptionError("a customer's id does not belong in a URL; POST it with the cart")
    for name in request.query_params.keys() - _PARAMETERS:
        raise OptionError(unknown_name_message("parameter", name, _PARAMETERS))
    if len(item or ()) > MAX_CART_ITEMS:
        raise OptionError(f"a cart may have up to {MAX_CART_ITEMS:,} items")
    cart, kept, left_out = (list[Item](filter(None, each or ())) for each in (item, only, exclude))
    asked = CartsBody([CartBody(cart)], k, kept or None, left_out or None, sort_by, group, using)

    def answer() -> bytes:
        sequence, used, [offers] = find_offers(cache, asked)
        return msgspec.json.encode(Suggestions(sequence, used, _suggestions(offers)))

    return json_response(await cache.recommending.run(answer, request))


@post(
    "/recommend",
    status_code=200,
    operation_class=_WithCartsBody,
    responses=_answers(ManySuggestions),
    request_max_body_size=MAX_BODY_BYTES,
)
async def many_carts(request: AnyRequest, cache: Cache) -> Response[bytes]:
    """Recommend items for each of some carts, from the window now and their customers' baskets."""
    asked = _decoded(await _json_body(request))

    def answer() -> bytes:
        sequence, used, by_cart = find_offers(cache, asked)
        carts = [CartSuggestions(_suggestions(offers)) for offers in by_cart]
        return msgspec.json.encode(ManySuggestions(sequence, used, carts))

    executor = cache.recommending_many if len(asked.carts) > 1 else cache.recommending
    return json_response(await executor.run(answer, request))


async def _json_body(request: AnyRequest) -> bytes:
    if request.query_params:
        raise OptionError("a POST takes no parameters in its URL; put them in the body")
    # A page of another site can't send this type without asking, even in an old browser.
    if request.content_type[0] != "application/json":
        raise ClientException("the Content-Type must be application/json", status_code=415)
    try:
        return await request.body()
    except RequestEntityTooLarge:
        message = f"the body may have up to {MAX_BODY_BYTES:,} bytes; send fewer carts at once"
        raise RequestEntityTooLarge(message) from None


def _decoded(body: bytes) -> CartsBody:
    """Return a request's carts. Raises `OptionError` if it is malformed or past a limit."""
    try:
        asked = msgspec.json.decode(body, type=CartsBody)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise OptionError(f"the body can't be read: {_without_values(error)}") from None
    if len(asked.carts) * asked.k > MAX_OFFERS:
        raise OptionError(f"the number of carts times k may be up to {MAX_OFFERS:,}")
    return asked


def _without_values(error: Exception) -> str:
    """Return what is wrong with a body and where, without the key or word that msgspec quotes."""
    text = str(error)
    if text.startswith("Object contains unknown field"):
        keys = (", ".join(each.__struct_fields__) for each in (CartsBody, CartBody))
        return "it has an unknown key. Its keys are {}, and a cart's are {}".format(*keys)
    return re.sub(r"(?s)^Invalid enum value .* - at ", "Unknown choice - at ", text)


def find_offers(cache: SnapshotCache, asked: CartsBody) -> _Offers:
    """Answer by the miner's model, or by the latest boundary's rules where there can be none."""
    miner, group = cache.runner.miner, None if asked.group is None else str(asked.group)
    carts = [_text_and_ints(cart.items) for cart in asked.carts]
    customers = [cart.customer for cart in asked.carts]
    lists = {"only": asked.only, "exclude": asked.exclude}
    options: Any = {key: _text_and_ints(names) for key, names in lists.items() if names is not None}
    options |= {"sort_by": asked.sort_by} if asked.sort_by else {}

    def by_rules() -> _Offers:
        latest = cache.latest(group)
        if latest.error:
            raise ServiceUnavailableException(f"the latest window has no rules: {latest.error}")
        return _Offers(latest.sequence, "rules", [latest.recommend(c, asked.k) for c in carts])

    if asked.using == "rules" or not isinstance(miner, Miner):
        needs = [*options, *["customer"] * any(each is not None for each in customers)]
        if needs := needs + ["using=model"] * (asked.using == "model"):
            cause = "using=rules" if asked.using == "rules" else "a cluster"
            raise OptionError(f"{cause} recommends by the rules, so it can't take {needs[0]}")
        return by_rules()

    history = cache.runner.history()
    sequence = history[-1].sequence if history else 1
    closed = {entry.group: entry for entry in history if entry.sequence == sequence}
    try:
        by_cart = miner.recommend_many(carts, asked.k, customers, group=group, **options)
    except UnknownGroup:
        if group not in closed:
            raise
        by_cart = [[] for _ in carts]
    # A tumbling window starts empty. Until its first sales, the one before it has the groups, and
    # the only rules.
    if closed and not any(by_cart) and (group in closed or not miner.recommend([], group=group)):
        has_rules = of_group(closed, group).n_rules > 0
        if has_rules and not (asked.using or options):
            return by_rules()
    return _Offers(sequence, "model", by_cart)


def _suggestions(offers: Sequence[Recommendation]) -> list[Suggestion]:
    return msgspec.convert(offers, list[Suggestion], from_attributes=True)


def _text_and_ints(names: Sequence[Item]) -> list[Item]:
    """Return names as text and as ints, since a client can't know which the stream has."""
    texts = list(map(str, names))
    numbers = map(int, filter(_INT.fullmatch, texts))
    return [*texts, *(number for number in numbers if -(2**63) <= number < 2**64)]

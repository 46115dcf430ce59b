"""The route that gives findings. Its docstring is its description in the OpenAPI document."""

from __future__ import annotations

from dataclasses import replace
from datetime import datetime
from typing import Annotated

import msgspec
from litestar import Response, get
from litestar.openapi import ResponseSpec
from litestar.params import QueryParameter

from ruletide.model.errors import OptionError
from ruletide.model.finding import Finding
from ruletide.model.name_matching import unknown_name_message
from ruletide.query.without_rules import without_rules
from ruletide.results.finding_list import FindingList
from ruletide.results.json_export import findings_keys
from ruletide.results.snapshot import Snapshot
from ruletide.service.http.limits import AnyRequest, json_response, stop_if_disconnected
from ruletide.service.http.rules import GroupParameter, WithQueryOptions, query_options
from ruletide.service.http.snapshot_cache import Cache, of_group

_OWN_PARAMETERS = ("group", "kind", "limit")
_WINDOW_KEYS = ("sequence", "group", "n_baskets", "start", "end", "partial")


class FindingsBody(msgspec.Struct):
    """The findings of one window: bundles, then substitutes, then any other kind."""

    sequence: int
    group: str | None
    n_baskets: int
    start: datetime | None
    end: datetime | None
    partial: bool
    findings: list[Finding]
    findings_hint: str | None


_RESPONSES = {200: ResponseSpec(FindingsBody, description="Findings.", generate_examples=False)}


@get("/findings", operation_class=WithQueryOptions, responses=_RESPONSES)
async def findings(
    request: AnyRequest,
    cache: Cache,
    group: GroupParameter = None,
    kind: Annotated[str | None, QueryParameter(description="Only findings of this kind.")] = None,
    limit: Annotated[int | None, QueryParameter(ge=1, description="The most of each kind.")] = None,
) -> Response[bytes]:
    """Return the findings of the window now. With `by` and no `group`, return an array."""
    parameters = {k: v for k, v in request.query_params.dict().items() if k not in _OWN_PARAMETERS}
    options = query_options(parameters, cache.query)
    query = cache.query.override(options)
    options = without_rules(options) | {"findings": limit or query.findings or True}
    if kind is not None and kind not in (kinds := cache.runner.miner.finding_kinds):
        raise OptionError(unknown_name_message("kind", kind, kinds))

    def answer() -> bytes:
        groups = cache.mine_now(options, stop_if_disconnected)
        if query.by is not None and group is None:
            return msgspec.json.encode([_body(each, kind) for each in groups.values()])
        return msgspec.json.encode(_body(of_group(groups, group), kind))

    return json_response(await cache.mining.run(answer, request))


def _body(snapshot: Snapshot, kind: str | None) -> dict[str, object]:
    wanted = FindingList(each for each in snapshot.findings or () if kind in (None, each.kind))
    window = {key: getattr(snapshot, key) for key in _WINDOW_KEYS}
    return window | findings_keys(replace(snapshot, findings=wanted))

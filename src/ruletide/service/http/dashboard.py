"""The routes of the dashboard's page, and of the data that only it asks for."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import msgspec
from litestar import MediaType, Response, get
from litestar.params import FromPath, FromQuery

from ruletide.model.errors import OptionError
from ruletide.model.event import Item
from ruletide.results import dashboard
from ruletide.results.snapshot import Snapshot
from ruletide.service.http.limits import AnyRequest, json_response, stop_if_disconnected
from ruletide.service.http.rules import GroupParameter, query_options
from ruletide.service.http.snapshot_cache import Cache, SnapshotCache

#: A slider is easily dragged too far, and a browser can't hold millions of rules.
MAX_PATTERNS = 500_000
MAX_HISTORY_POINTS = 100


@get("/", media_type=MediaType.HTML, sync_to_thread=True, opt={"holds_no_data": True})
def page() -> Response[str]:
    """Return the dashboard."""
    return Response(dashboard.live_page(), headers={"X-Frame-Options": "DENY"})


@get("/dashboard/rules", include_in_schema=False)
async def open_window(
    request: AnyRequest, cache: Cache, group: GroupParameter = None
) -> Response[bytes]:
    """Mine the window now, and return its groups and the page's payload for one of them."""
    parameters = {k: v for k, v in request.query_params.dict().items() if k != "group"}
    options = query_options(parameters, cache.query)
    options |= {"rules": True, "findings": False}
    options["max_patterns"] = min(MAX_PATTERNS, cache.query.max_patterns)

    def answer() -> bytes:
        # With `by` and no baskets yet there are no groups, so show the empty whole.
        groups = cache.mine_now(options, stop_if_disconnected)
        groups = groups or cache.mine_now(options | {"by": None})
        snapshot = msgspec.Raw(dashboard.payload(groups.get(group, next(iter(groups.values())))))
        return msgspec.json.encode({"groups": list(filter(None, groups)), "snapshot": snapshot})

    return json_response(await cache.mining.run(answer, request))


@get("/dashboard/rules/{sequence:int}", include_in_schema=False)
async def closed_window(
    request: AnyRequest, cache: Cache, sequence: FromPath[int], group: GroupParameter = None
) -> Response[bytes]:
    """Return the page's payload for a boundary in the history."""

    def answer() -> bytes:
        return dashboard.payload(_truncated(_with_changes(cache, sequence, group)))

    return json_response(await cache.reading.run(answer, request))


@get("/dashboard/history", include_in_schema=False)
async def history(
    request: AnyRequest,
    cache: Cache,
    antecedent: FromQuery[str],
    consequent: FromQuery[str],
    group: GroupParameter = None,
) -> list[dict[str, Any]]:
    """Return one rule as it stood at each recent boundary. Its sides are given as JSON arrays."""
    try:
        sides = [msgspec.json.decode(s, type=tuple[Item, ...]) for s in (antecedent, consequent)]
    except msgspec.DecodeError as error:
        raise OptionError(f"a side is a JSON array of items: {error}") from None

    def answer() -> list[dict[str, Any]]:
        find = partial(cache.rule_at, group, tuple(sides))
        points = cache.history(group)[-MAX_HISTORY_POINTS:]
        return [{"sequence": p.sequence, "end": p.end, "rule": find(p.sequence)} for p in points]

    return await cache.reading.run(answer, request)


def _truncated(snapshot: Snapshot) -> Snapshot:
    """Return the snapshot cut to the rules that a browser can hold, with a note in `raised`."""
    rules = snapshot.rules
    if len(rules) <= MAX_PATTERNS:
        return snapshot
    note = f"Only the best {MAX_PATTERNS:,} of its {len(rules):,} rules are shown."
    return replace(snapshot, rules=rules.take(slice(MAX_PATTERNS)), raised=note)


def _with_changes(cache: SnapshotCache, sequence: int, group: str | None) -> Snapshot:
    """Return a boundary's snapshot, compared with the one before if the process did not do so."""
    snapshot = cache.snapshot_at(sequence, group)
    earlier = [entry for entry in cache.history(group) if entry.sequence < sequence]
    if snapshot.changes is not None or not earlier:
        return snapshot
    if max(earlier[-1].n_rules, len(snapshot.rules)) > MAX_PATTERNS:
        return snapshot
    older = cache.snapshot_at(earlier[-1].sequence, group)
    if any(each.error or each.min_confidence is None for each in (older, snapshot)):
        return snapshot
    return replace(snapshot, changes=snapshot.diff(older))

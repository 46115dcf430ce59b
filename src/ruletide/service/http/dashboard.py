"""The dashboard, and the routes that only it calls."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import msgspec
from litestar import MediaType, Response, get
from litestar.di import NamedDependency
from litestar.params import FromPath, FromQuery

from ruletide.model.errors import OptionError
from ruletide.model.event import Item
from ruletide.results import dashboard
from ruletide.results.snapshot import Snapshot
from ruletide.service.http.executor import stop_if_disconnected
from ruletide.service.http.parameters import query_options
from ruletide.service.http.rules import AnyRequest, Group
from ruletide.service.http.snapshot_cache import SnapshotCache
from ruletide.service.http.streaming import json_response

#: A slider is easily dragged too far, and a browser can't hold millions of rules.
MOST_PATTERNS = 500_000
HISTORY_SHOWN = 100


@get("/", media_type=MediaType.HTML, sync_to_thread=True, opt={"holds_no_data": True})
def page() -> Response[str]:
    """The dashboard."""
    return Response(dashboard.live_page(), headers={"X-Frame-Options": "DENY"})


@get("/dashboard/rules", include_in_schema=False)
async def open_window(
    request: AnyRequest, desk: NamedDependency[SnapshotCache], group: Group = None
) -> Response[bytes]:
    asked = {
        name: values for name, values in request.query_params.dict().items() if name != "group"
    }
    most = min(MOST_PATTERNS, desk.query.max_patterns)
    options = query_options(asked, desk.query) | {"rules": True, "max_patterns": most}

    def answer() -> bytes:
        # With `by` and no baskets yet there are no groups, so show the empty whole.
        groups = desk.now(options, stop_if_disconnected) or desk.now(options | {"by": None})
        snapshot = msgspec.Raw(dashboard.payload(groups.get(group, next(iter(groups.values())))))
        return msgspec.json.encode({"groups": list(filter(None, groups)), "snapshot": snapshot})

    return json_response(await desk.mining.run(answer, request))


@get("/dashboard/rules/{sequence:int}", include_in_schema=False)
async def closed_window(
    request: AnyRequest,
    desk: NamedDependency[SnapshotCache],
    sequence: FromPath[int],
    group: Group = None,
) -> Response[bytes]:
    def answer() -> bytes:
        return dashboard.payload(_best_of(_with_changes(desk, sequence, group)))

    return json_response(await desk.reading.run(answer, request))


@get("/dashboard/history", include_in_schema=False)
async def history(
    request: AnyRequest,
    desk: NamedDependency[SnapshotCache],
    antecedent: FromQuery[str],
    consequent: FromQuery[str],
    group: Group = None,
) -> list[dict[str, Any]]:
    """One rule at each boundary. Its sides are JSON arrays."""
    try:
        sides = [msgspec.json.decode(s, type=tuple[Item, ...]) for s in (antecedent, consequent)]
    except msgspec.DecodeError as error:
        raise OptionError(f"a side is a JSON array of items: {error}") from None

    def answer() -> list[dict[str, Any]]:
        return [
            {"sequence": e.sequence, "end": e.end, "rule": desk.rule_at(e.sequence, group, *sides)}
            for e in desk.history(group)[-HISTORY_SHOWN:]
        ]

    return await desk.reading.run(answer, request)


def _best_of(snapshot: Snapshot) -> Snapshot:
    """As many rules as a browser can hold. The page shows `raised` as a note."""
    rules = snapshot.rules
    if len(rules) <= MOST_PATTERNS:
        return snapshot
    note = f"Only the best {MOST_PATTERNS:,} of its {len(rules):,} rules are shown."
    return replace(snapshot, rules=rules.take(slice(MOST_PATTERNS)), raised=note)


def _with_changes(desk: SnapshotCache, sequence: int, group: str | None) -> Snapshot:
    """If the process tracks no changes, those that two snapshots can show."""
    snapshot = desk.at(sequence, group)
    earlier = [entry for entry in desk.history(group) if entry.sequence < sequence]
    if snapshot.changes is not None or not earlier:
        return snapshot
    if max(earlier[-1].n_rules, len(snapshot.rules)) > MOST_PATTERNS:
        return snapshot
    older = desk.at(earlier[-1].sequence, group)
    if any(each.error or each.min_confidence is None for each in (older, snapshot)):
        return snapshot
    return replace(snapshot, changes=snapshot.diff(older))

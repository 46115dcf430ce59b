"""A running stream's answers to the page. One that `is_open` changes with every sale."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Any

from litestar.exceptions import NotFoundException

from ruletide.model.event import Item
from ruletide.model.narrowing import Narrowing
from ruletide.model.query import Query
from ruletide.model.times import MICROSECOND, Span
from ruletide.model.trend_point import TrendPoint
from ruletide.query.names import tags_by_value
from ruletide.results.dashboard import news as stories
from ruletide.results.dashboard.charts import chart, step_labels, step_name
from ruletide.results.dashboard.findings import (
    Sides,
    catalogue_answer,
    findings_answer,
    items_named,
    product_answer,
)
from ruletide.results.dashboard.rules import rules_answer
from ruletide.results.dashboard.words import (
    Answer,
    groups_answer,
    heading,
    key_of,
    narrowing_notes,
    window_name,
)
from ruletide.results.findings_display import format_share
from ruletide.results.snapshot import Snapshot
from ruletide.results.text_table import format_items
from ruletide.service.http.dashboard.windows import OPEN_WINDOW, entry_at, exploring, why_not_kept
from ruletide.service.http.limits import stop_if_disconnected
from ruletide.service.http.recommend import CartBody, CartsBody, find_offers
from ruletide.service.http.snapshot_cache import SnapshotCache
from ruletide.service.http.trend import given_in
from ruletide.service.status import Unavailable
from ruletide.windows.steps import usual_step

Group = str | None
#: A threshold is easily set too low, and a browser can't hold millions of rules.
MAX_PATTERNS = 500_000
MAX_BARS = 100


def groups(cache: SnapshotCache) -> Answer:
    """Return the groups of the history and of the open window."""
    found = Counter[Group]()
    for each in cache.runner.history():
        found[each.group] += each.n_baskets
    with suppress(Unavailable), exploring(cache, "now") as explored:
        for group, n_baskets in explored.baskets.groups().items():
            found[group] += n_baskets
    return groups_answer(found) | {"is_open": True}


def catalogue(cache: SnapshotCache, group: Group) -> Answer:
    """Return the items of the baskets at hand, of the open window, and of the latest boundary."""
    items: list[Item] = []
    counts_as: dict[Item, list[Item]] = {}
    for window in ("latest", "now") if cache.closed.latest else ("now",):
        with exploring(cache, window) as (baskets, _, _):
            items += baskets.item_counts(group)
            counts_as |= baskets.counts_as()
    if not cache.closed.latest and (history := cache.runner.stored_history()):
        with suppress(NotFoundException):
            items += items_named(entry_at(history, "latest", group).stored.snapshot())
    return catalogue_answer(items, counts_as) | {"is_open": True}


def findings(cache: SnapshotCache, window: str, group: Group) -> Answer:
    """Return a boundary's own findings if it has them, and otherwise find them in the baskets."""
    history = cache.runner.stored_history() if window != "now" else []
    if history and (window != "latest" or cache.query.findings):
        snapshot = entry_at(history, window, group).stored.snapshot()
        if snapshot.findings is not None:
            return findings_answer(snapshot, f"Window {snapshot.sequence}")
    with exploring(cache, window) as (baskets, name, is_open):
        found: Answer = findings_answer(baskets.findings(group), name) | {"is_open": is_open}
    if window == "latest":
        found["notes"][:0] = _in_place_of_latest(cache, " To keep findings, start with --findings.")
    return found


def _in_place_of_latest(cache: SnapshotCache, advice: str = "") -> list[str]:
    """Return a note if the open window has to stand in for the latest one that closed."""
    if not ((why := why_not_kept(cache)) and (history := cache.runner.history())):
        return []
    return [f"This is the open window, and not window {history[-1].sequence}: {why}.{advice}"]


def product(cache: SnapshotCache, item: Item, group: Group) -> Answer:
    with exploring(cache) as (baskets, name, is_open):
        summary, count = baskets.summary(group), baskets.item_counts(group).get(item, 0)
        pairs = baskets.pairs(group, item)[item] if count else []
    found = product_answer(pairs, count, summary.n_baskets) | {"notes": _in_place_of_latest(cache)}
    return heading(summary, "baskets", name) | found | {"is_open": is_open}


def differences(cache: SnapshotCache, group: str) -> Answer:
    with exploring(cache) as (baskets, name, is_open):
        found = stories.comparison_answer(*baskets.differences(group)[:3])
    found["notes"] = _in_place_of_latest(cache)
    return found | {"coverage": f"{name}. {found['coverage']}"} | _state(cache, is_open)


def news(cache: SnapshotCache, group: Group) -> Answer:
    """Return the stories in the history. Without any history of them, test the baskets now."""
    own = [each for each in cache.runner.stored_history() if each.boundary.group == group]
    tracks_changes = cache.runner.miner.tracks_changes
    if not tracks_changes and (why := why_not_kept(cache)):
        return stories.stories_answer("", [], f"{why}; start with --changes") | _state(cache, False)
    if not (own and tracks_changes):
        with exploring(cache) as (baskets, _, is_open):
            return stories.recent_answer(*baskets.recent_differences(group)) | _state(
                cache, is_open
            )
    rows: list[Answer] = []
    for entry in reversed(own):
        when = stories.told_at(entry.boundary.sequence, entry.boundary.end)
        rows += stories.story_rows(entry.stored.news().stories or (), when)
    first = stories.told_at(own[0].boundary.sequence, own[0].boundary.end)
    not_tested = None if rows else own[-1].stored.news().not_tested
    coverage = f"Every window in the history, from {first} on"
    return stories.stories_answer(coverage, rows, not_tested) | _state(cache, False)


def rules(cache: SnapshotCache, window: str, group: Group, options: Mapping[str, Any]) -> Answer:
    """Return a boundary's rules, or mine the open window with some options overridden."""
    history = cache.runner.stored_history() if window != "now" else []
    if window == "now" or (window == "latest" and not history):
        return rules_answer(_mined_now(cache, group, options), OPEN_WINDOW) | {"is_open": True}
    snapshot = entry_at(history, window, group).stored.snapshot()
    if len(snapshot.rules) > MAX_PATTERNS:
        total = snapshot.total or len(snapshot.rules)
        snapshot = replace(snapshot, rules=snapshot.rules.take(slice(MAX_PATTERNS)), total=total)
    return rules_answer(snapshot, f"Window {snapshot.sequence}")


def _mined_now(cache: SnapshotCache, group: Group, options: Mapping[str, Any]) -> Snapshot:
    limits = {"findings": False, "max_patterns": min(MAX_PATTERNS, cache.query.max_patterns)}
    chosen = {"by": None} if group is None else {"given": given_in(group, cache.query)}
    found = cache.mine_now({**options, "rules": True, **limits, **chosen}, stop_if_disconnected)
    if group not in found:
        few = ", or too few" * bool(cache.query.min_baskets)
        raise NotFoundException(f"The open window has no baskets in the group {group}{few}.")
    return found[group]


def changes(cache: SnapshotCache, window: str, group: Group) -> Answer:
    """Return a boundary's changes. If the process found none, compare it with the one before."""
    history = cache.runner.stored_history()
    entry = entry_at(history, window, group)
    newer = entry.stored.snapshot()
    if newer.changes is not None:
        return stories.changes_answer(newer.changes, newer.not_compared)
    try:
        before = entry_at(history, str(newer.sequence - 1), group)
    except NotFoundException:
        return stories.changes_answer(None, "the history has no window before it")
    older = before.stored.snapshot()
    why_not = _why_not_compared(cache.query, before.scope == entry.scope, older, newer)
    return stories.changes_answer(None if why_not else newer.diff(older), why_not)


def _why_not_compared(
    query: Query, has_same_scope: bool, older: Snapshot, newer: Snapshot
) -> str | None:
    if any(each.error or each.min_confidence is None for each in (older, newer)):
        return "it has no rules, or the window before has none"
    if max(len(older.rules), len(newer.rules)) > MAX_PATTERNS:
        return "there are too many rules; start with --changes"
    if any(each.total or (each.narrowed and each.narrowed.top_k) for each in (older, newer)):
        return "only the best rules were kept; start with --changes"
    if newer.bounds.overlaps(older.bounds):
        return "it shares baskets with the window before; start with --changes"

    def options(each: Snapshot) -> object:
        has_own_support = each.min_count == query.threshold(each.n_baskets)
        return (
            each.narrowed,
            each.min_confidence,
            bool(has_own_support or each.raised or query.top_k),
        )

    if options(older) != options(newer) or not has_same_scope:
        return "the window before was mined with other options"
    return None


def trend(cache: SnapshotCache, sides: Sides, group: Group) -> Answer:
    """Return the chart of an itemset or a rule in the steps of the open window."""
    options: Any = {"consequent": sides[1] or None}
    options |= {} if group is None else {"given": given_in(group, cache.query)}
    points: Sequence[TrendPoint] = cache.runner.miner.trend(sides[0], **options)
    if len(points) > MAX_BARS:
        start, end = points[0].start, points[-1].end
        is_timed = isinstance(start, datetime)
        length: Any = end - start  # type: ignore[operator]
        step = usual_step(length // MICROSECOND if is_timed else length, is_timed)
        size = str(step) if isinstance(step, Span) else step
        points = cache.runner.miner.trend(sides[0], size, **options)
    totals = [each.antecedent_count if sides[1] else each.n_baskets for each in points]
    counts = [each.count for each in points]
    if not (sides[1] or any(counts)):
        return {"charts": [], "note": "It is in no basket of the open window.", "is_open": True}
    found = chart(
        sides, f"{step_name(points)} of the open window", step_labels(points), counts, totals
    )
    return {"charts": [found] * (any(totals) and len(points) > 1), "is_open": True}


def history(cache: SnapshotCache, sides: Sides, group: Group) -> Answer:
    """Return the chart of an itemset or a rule at each boundary, with a gap where it had none."""
    own = [each for each in cache.runner.stored_history() if each.boundary.group == group]
    own = own[-MAX_BARS:]
    labels = [window_name(each.boundary.sequence, each.boundary.end) for each in own]
    fractions = [cache.fraction_at(each, sides) for each in own]
    counts, totals = ([pair and pair[at] for pair in fractions] for at in (0, 1))
    found = chart(sides, "in each closed window", labels, counts, totals)
    found["gap"] = "it was not a rule" if sides[1] else "too few to be kept"
    return {"charts": [found] * any(fractions)}


def cart(cache: SnapshotCache, items: Sequence[Item], group: Group) -> Answer:
    """Return what `/recommend` offers, each with its reason in words."""
    _, using, [offers] = find_offers(cache, CartsBody([CartBody(list(items))], group=group))
    rows = []
    for item, rule in ((each.item, each.rule) for each in offers):
        among = f"the baskets with {format_items(rule.antecedent)}"
        reason = (
            f"in {format_share(rule.confidence)} of {among if rule.antecedent else 'all baskets'}"
        )
        rows.append({"item": key_of(item), "reason": reason})
    source = "the open window's baskets" if using == "model" else "the latest window's rules"
    found = {"coverage": f"What a till would be told, from {source}", "offers": rows}
    return found | _state(cache, True)


def _state(cache: SnapshotCache, is_open: bool) -> Answer:
    """Return what an answer that has no snapshot says of its baskets."""
    query = cache.query
    given = (name for name in query.given if not (query.by and tags_by_value(query.by, [name])))
    narrowing = Narrowing(given=tuple(given), exclude=query.exclude)
    return {"narrowed": narrowing_notes(narrowing), "is_open": is_open}

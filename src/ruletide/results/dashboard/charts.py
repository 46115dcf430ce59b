"""The data of the page's bar charts: for each step, a count and the baskets that it is among."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import timedelta

from ruletide.model.trend_point import TrendPoint
from ruletide.results.dashboard.findings import Sides
from ruletide.results.dashboard.words import Answer
from ruletide.results.text_table import format_items
from ruletide.results.trend_display import step_starts
from ruletide.results.wording import format_count

_STEP_NAMES: dict[object, str] = {
    timedelta(hours=1): "hour",
    timedelta(days=1): "day",
    timedelta(weeks=1): "week",
}


def step_labels(points: Sequence[TrendPoint]) -> list[str]:
    """Return the start of each step of time, or the numbers of its sales."""
    starts = zip(step_starts(points).cells, points, strict=True)
    return [
        "Sales " * isinstance(point.start, int) + start + " (partial)" * point.partial
        for start, point in starts
    ]


def step_name(points: Sequence[TrendPoint]) -> str:
    """Return such as "by week" or "in runs of 200 sales", or else "by step"."""
    lengths = (each.end - each.start for each in points if not each.partial)  # type: ignore[operator]
    if isinstance(length := next(lengths, None), int):
        return f"in runs of {format_count(length, 'sale')}"
    return f"by {_STEP_NAMES.get(length, 'step')}"


def chart(
    sides: Sides,
    over: str,
    labels: Sequence[str],
    counts: Sequence[int | None],
    totals: Sequence[int | None],
) -> Answer:
    """Return the chart of an itemset's support, or a rule's confidence. None is a gap."""
    left, right = map(format_items, sides)
    what = f"Baskets with {left}" + f" that have {right} too" * bool(right)
    return {"title": f"{what}, {over}", "labels": labels, "counts": counts, "totals": totals}

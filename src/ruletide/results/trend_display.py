"""A trend as a table for people, with a bar for each step."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime, time

from rich.console import Group
from rich.text import Text

from ruletide.model.event import Item
from ruletide.model.trend_point import TrendPoint
from ruletide.results.text_table import TextColumn, TextTable, format_items, printable
from ruletide.results.wording import format_count

_BAR_WIDTH = 20


def trend_table(
    items: Sequence[Item],
    consequent: Sequence[Item],
    given: Sequence[Item],
    points: Sequence[TrendPoint],
    notes: Sequence[str],
) -> Group:
    """Return a title, the points and the notes. A bar shows a count, or a rule's confidence."""
    title = trend_title(items, consequent, given, points)
    tables = [TextTable(*_columns(points, bool(consequent)))] if points else []
    return Group(Text(printable(title)), *tables, *(Text(printable(note)) for note in notes))


def trend_title(
    items: Sequence[Item],
    consequent: Sequence[Item],
    given: Sequence[Item],
    points: Sequence[TrendPoint],
) -> str:
    """Return what a trend is of, with its totals."""
    title = " → ".join(map(format_items, filter(None, (items, consequent))))
    count, n_baskets = sum(p.count for p in points), sum(p.n_baskets for p in points)
    title += f": in {count:,} of {format_count(n_baskets, 'basket')}"
    title += f" with {format_items(given)}" * bool(given)
    if points and isinstance(start := points[0].start, datetime):
        title += f" ({start.tzinfo})"
    return title


def _columns(points: Sequence[TrendPoint], is_rule: bool) -> list[TextColumn]:
    def column(heading: str, field: str, form: str) -> TextColumn:
        values = (getattr(point, field) for point in points)
        return TextColumn(heading, ["" if each is None else format(each, form) for each in values])

    columns = [step_starts(points), column("baskets", "n_baskets", ",")]
    if is_rule:
        columns += [column("left side", "antecedent_count", ","), column("count", "count", ",")]
        columns += [column("lift", "lift", ",.2f"), column("confidence", "confidence", ".1%")]
    else:
        columns += [column("support", "support", ".2%"), column("count", "count", ",")]
    sizes = [(point.confidence or 0) if is_rule else point.count for point in points]
    scale = _BAR_WIDTH / (max(sizes) or 1)
    bars = ("■" * max(round(size * scale), size > 0) for size in sizes)
    marks = (" (partial)" * point.partial for point in points)
    cells = [f"{bar}{mark}".lstrip() for bar, mark in zip(bars, marks, strict=True)]
    return [*columns, TextColumn("", cells, left=True)]


def step_starts(points: Sequence[TrendPoint]) -> TextColumn:
    """Return the column that names the steps, with no more of each time than tells them apart."""
    times = [point.start for point in points if isinstance(point.start, datetime)]
    if not times:
        return TextColumn("sales", [f"{p.start + 1:,} to {p.end:,}" for p in points])  # type: ignore[operator]
    clocks = {each.time() for each in times[1:] or times}  # the window may cut the first step
    form = "%Y-%m-%d" if clocks == {time()} else "%Y-%m-%d %H:%M"
    form += ":%S" * any(each.second or each.microsecond for each in clocks)
    form += ".%f" * any(each.microsecond for each in clocks)
    return TextColumn("from", [f"{each:%a {form}}" for each in times], left=True)

"""A snapshot, and recommendations, as tables for a terminal or a notebook."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial

from rich.console import Group, RenderableType
from rich.text import Text

from ruletide.model.rule import Recommendation
from ruletide.results.findings_display import FINDINGS_LIMIT, findings_tables
from ruletide.results.rule_display import (
    changes_table,
    format_counts,
    format_numbers,
    format_rule,
    itemsets_table,
    rules_table,
)
from ruletide.results.snapshot_data import SnapshotData
from ruletide.results.text_table import (
    RowLimit,
    TextColumn,
    TextTable,
    format_items,
    printable,
    wrapping_column,
)


def text_table(columns: Mapping[str, Sequence[str]], wrapping: Sequence[str]) -> TextTable:
    """Return a table of left-aligned columns, of which those named in `wrapping` may be wrapped."""
    column = partial(TextColumn, left=True)
    return TextTable(*(column(name, columns[name], wraps=name in wrapping) for name in columns))


def snapshot_table(
    snapshot: SnapshotData, limit: RowLimit | None = None, title_prefix: str = ""
) -> Group:
    """Return a snapshot's summary, above its changes if those were tracked, or else its results.

    Any news, and then any findings, come before all that.
    """
    limit, title = limit or RowLimit(), title_prefix + snapshot.summary
    parts: list[RenderableType] = [Text(printable(title), "bold")]
    if snapshot.findings is not None:
        parts[:0] = findings_screen(snapshot, FINDINGS_LIMIT, title_prefix), ""
    if snapshot.news:
        parts[:0] = snapshot.news.__rich__(), ""
    if snapshot.raised:
        parts.append(Text(printable(snapshot.raised), "yellow"))
    if snapshot.changes is None:
        parts.append(results_table(snapshot, limit))
    elif snapshot.changes:
        parts.append(changes_table(snapshot.changes, limit))
    if snapshot.hint:
        parts.append(Text(printable(snapshot.hint)))
    return Group(*parts)


def findings_screen(snapshot: SnapshotData, limit: RowLimit, title_prefix: str = "") -> Group:
    """Return a title, above a table for each kind of finding, and any hint about them."""
    title = Text(printable(f"{title_prefix}Findings from {snapshot.coverage}"), "bold")
    parts: list[RenderableType] = [title]
    if snapshot.findings:
        parts += "", findings_tables(snapshot.findings, limit)
    if snapshot.findings_hint or not snapshot.findings:
        reason = snapshot.findings_hint or snapshot.error or "There are none."
        parts.append(Text(printable(reason)))
    return Group(*parts)


def results_table(snapshot: SnapshotData, limit: RowLimit) -> Group:
    """Return a table of the rules, or of the itemsets if rules were not asked for."""
    if snapshot.rules:
        return rules_table(snapshot.rules, limit)
    if snapshot.min_confidence is None and snapshot.itemsets:
        return itemsets_table(snapshot.itemsets, limit)
    return Group()


def recommendations_table(recommendations: Sequence[Recommendation]) -> TextTable:
    rules = [each.rule for each in recommendations]
    return TextTable(
        wrapping_column("item", (format_items([each.item]) for each in recommendations)),
        wrapping_column("rule", (format_rule(rule.antecedent, rule.consequent) for rule in rules)),
        TextColumn("count", format_counts(rule.count for rule in rules)),
        TextColumn("confidence", format_numbers([rule.confidence for rule in rules])),
        TextColumn("lift", format_numbers([rule.lift for rule in rules])),
    )

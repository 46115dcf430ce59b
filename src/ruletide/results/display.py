"""A snapshot, and its rules, itemsets and changes, as tables for a terminal or a notebook."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import partial

import numpy as np
from rich.console import Group, RenderableType
from rich.text import Text

from ruletide.model.arrays import Indices, Ints
from ruletide.model.event import Item
from ruletide.model.rule import Change, Recommendation
from ruletide.results.columns import ItemsetList, RuleList
from ruletide.results.findings_display import FINDINGS_LIMIT, findings_tables
from ruletide.results.snapshot_data import SnapshotData
from ruletide.results.text_table import (
    RowLimit,
    TextColumn,
    TextTable,
    format_items,
    printable,
    wrapping_column,
)

KIND_STYLES = {"appeared": "green", "vanished": "red", "strengthened": "cyan", "weakened": "yellow"}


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


def rules_table(rules: RuleList, limit: RowLimit) -> Group:
    """Return a table of rules with their ranks. Over the limit, it has each consequent's best."""
    rows = _best_of_each_group(rules.nodes.consequent, limit.rows)
    antecedents, consequents, counts, *metrics = rules.lists(rows).values()
    table = TextTable(
        TextColumn("#", _format_counts((rows + 1).tolist())),
        wrapping_column("rule", map(format_rule, antecedents, consequents)),
        TextColumn("count", _format_counts(counts)),
        *map(TextColumn, rules.metrics, map(_format_metric, rules.metrics, metrics)),
    )
    nodes = rules.nodes.consequent
    shown, total = (np.count_nonzero(np.bincount(each)) for each in (nodes[rows], nodes))
    each = "each consequent" if shown == total else f"{shown:,} of {total:,} consequents"
    return _with_hidden_note(table, len(rules) - len(rows), f"the best rules for {each}", limit)


def itemsets_table(itemsets: ItemsetList, limit: RowLimit) -> Group:
    items, counts, supports = itemsets.lists(slice(limit.rows)).values()
    table = TextTable(
        wrapping_column("items", map(format_items, items)),
        TextColumn("count", _format_counts(counts)),
        TextColumn("support", _format_numbers(supports)),
    )
    return _with_hidden_note(table, len(itemsets) - len(items), "the most frequent itemsets", limit)


def changes_table(changes: Sequence[Change], limit: RowLimit) -> Group:
    shown = changes[: limit.rows]
    windows = [change.before for change in shown], [change.after for change in shown]
    confidences = (_format_numbers([each.confidence for each in stats], 2) for stats in windows)
    counts = (_format_counts(each.count for each in stats) for stats in windows)
    q_values = ["unknown" if c.q_value is None else f"{c.q_value:.1g}" for c in shown]
    table = TextTable(
        wrapping_column("rule", (format_rule(c.antecedent, c.consequent) for c in shown)),
        TextColumn("change", [change.kind for change in shown], left=True, styles=KIND_STYLES),
        TextColumn("confidence", list(map("{} → {}".format, *confidences))),
        TextColumn("count", list(map("{} → {}".format, *counts))),
        TextColumn("q-value", q_values),
    )
    return _with_hidden_note(table, len(changes) - len(shown), "the largest changes", limit)


def recommendations_table(recommendations: Sequence[Recommendation]) -> TextTable:
    rules = [each.rule for each in recommendations]
    return TextTable(
        wrapping_column("item", (format_items([each.item]) for each in recommendations)),
        wrapping_column("rule", (format_rule(rule.antecedent, rule.consequent) for rule in rules)),
        TextColumn("count", _format_counts(rule.count for rule in rules)),
        TextColumn("confidence", _format_numbers([rule.confidence for rule in rules])),
        TextColumn("lift", _format_numbers([rule.lift for rule in rules])),
    )


def format_rule(antecedent: Iterable[Item], consequent: Iterable[Item]) -> str:
    return f"{format_items(antecedent)} → {format_items(consequent)}"


def _best_of_each_group(groups: Ints, max_rows: int | None) -> Indices:
    """Return `max_rows` row indices, ascending: each group's first, then its second, and so on."""
    if max_rows is None or len(groups) <= max_rows:
        return np.arange(len(groups))
    by_group = np.sort(groups.astype(np.int64) << 32 | np.arange(len(groups)))
    sizes = np.bincount(groups)
    places = np.arange(len(groups)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    row_bits = (1 << 32) - 1
    return np.sort(np.partition(places << 32 | by_group & row_bits, max_rows)[:max_rows] & row_bits)


def _with_hidden_note(table: TextTable, hidden: int, shown: str, limit: RowLimit) -> Group:
    """Return the table, with a note below it if rows are hidden and there is advice to give."""
    if not (hidden and limit.advice):
        return Group(table)
    rest = f"{hidden:,} more {'is' if hidden == 1 else 'are'} hidden"
    return Group(table, Text(f"These are {shown}; {rest}. {limit.advice}", "dim"))


def _format_counts(counts: Iterable[int | None]) -> list[str]:
    return ["unknown" if count is None else f"{count:,}" for count in counts]


def _format_metric(name: str, values: Sequence[float]) -> list[str]:
    """Format a metric's values: as money if its name ends in `amount`, and customers as counts."""
    if name == "customers" and all(value % 1 == 0 for value in values):
        return _format_counts(map(int, values))
    if name.rpartition("_")[2] == "amount":
        return [f"{value:z,.2f}" for value in values]
    return _format_numbers(values)


def _format_numbers(values: Sequence[float | None], decimals: int = 3) -> list[str]:
    """Format values with equal decimals, and enough of them that the smallest shows two digits."""
    sizes = [abs(value) for value in values if value and math.isfinite(value)]
    decimals = max(decimals, 1 - math.floor(math.log10(min(sizes, default=1))))
    spec = f",.{decimals}f" if decimals <= 7 and max(sizes, default=0) < 1e12 else ".2e"
    return ["unknown" if value is None else format(value, spec) for value in values]

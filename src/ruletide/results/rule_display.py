"""Rules, itemsets and changes as tables for a terminal or a notebook."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import cast

import numpy as np
from rich.console import Group
from rich.text import Text

from ruletide.model.arrays import Floats, Indices
from ruletide.model.event import Item
from ruletide.model.rule import Change, Itemset, Rule
from ruletide.results.columnar import ColumnarList, ItemsetColumn
from ruletide.results.text_table import (
    DEFAULT_LIMIT,
    RowLimit,
    TextColumn,
    TextTable,
    format_items,
    wrapping_column,
)

KIND_STYLES = {"appeared": "green", "vanished": "red", "strengthened": "cyan", "weakened": "yellow"}


def rules_table(rules: ColumnarList[Rule], limit: RowLimit = DEFAULT_LIMIT) -> Group:
    """Return a table of rules with their ranks. Over the limit, it has each consequent's best."""
    nodes = cast(ItemsetColumn, rules.arrays()["consequent"]).keys
    rows = _best_of_each_group(nodes, limit.rows)
    metrics = rules.lists(rows)
    antecedents, consequents, counts = map(metrics.pop, ("antecedent", "consequent", "count"))
    table = TextTable(
        TextColumn("#", format_counts((rows + 1).tolist())),
        wrapping_column("rule", map(format_rule, antecedents, consequents)),
        TextColumn("count", format_counts(counts)),
        *map(TextColumn, metrics, map(_format_metric, metrics, metrics.values())),
    )
    shown, total = (np.count_nonzero(np.bincount(each)) for each in (nodes[rows], nodes))
    each = "each consequent" if shown == total else f"{shown:,} of {total:,} consequents"
    return _with_hidden_note(table, len(rules) - len(rows), f"the best rules for {each}", limit)


def itemsets_table(itemsets: ColumnarList[Itemset], limit: RowLimit = DEFAULT_LIMIT) -> Group:
    items, counts, supports = itemsets.lists(slice(limit.rows)).values()
    table = TextTable(
        wrapping_column("items", map(format_items, items)),
        TextColumn("count", format_counts(counts)),
        TextColumn("support", format_numbers(supports)),
    )
    return _with_hidden_note(table, len(itemsets) - len(items), "the most frequent itemsets", limit)


def changes_table(changes: Sequence[Change], limit: RowLimit = DEFAULT_LIMIT) -> Group:
    shown = list(changes[: limit.rows])
    windows = [change.before for change in shown], [change.after for change in shown]
    confidences = (format_numbers([each.confidence for each in stats], 2) for stats in windows)
    counts = (format_counts(each.count for each in stats) for stats in windows)
    q_values = ["unknown" if c.q_value is None else f"{c.q_value:.1g}" for c in shown]
    table = TextTable(
        wrapping_column("rule", (format_rule(c.antecedent, c.consequent) for c in shown)),
        TextColumn("change", [change.kind for change in shown], left=True, styles=KIND_STYLES),
        TextColumn("confidence", list(map("{} → {}".format, *confidences))),
        TextColumn("count", list(map("{} → {}".format, *counts))),
        TextColumn("q-value", q_values),
    )
    return _with_hidden_note(table, len(changes) - len(shown), "the largest changes", limit)


def format_rule(antecedent: Iterable[Item], consequent: Iterable[Item]) -> str:
    return f"{format_items(antecedent)} → {format_items(consequent)}"


def _best_of_each_group(groups: Indices, max_rows: int | None) -> Indices:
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


def format_counts(counts: Iterable[int | None]) -> list[str]:
    return ["unknown" if count is None else f"{count:,}" for count in counts]


def _format_metric(name: str, values: Sequence[float]) -> list[str]:
    """Format a metric's values: as money if its name ends in `amount`, and customers as counts."""
    if name == "customers" and all(value % 1 == 0 for value in values):
        return format_counts(map(int, values))
    if name.rpartition("_")[2] == "amount":
        return [f"{value:z,.2f}" for value in values]
    return format_numbers(values)


def format_numbers(values: Sequence[float | None], decimals: int = 3) -> list[str]:
    """Format values with equal decimals, and enough of them that the smallest shows two digits."""
    places = decimals_for(np.array(values, float), decimals)
    spec = ".2e" if places is None else f",.{places}f"
    return ["unknown" if value is None else format(value, spec) for value in values]


def decimals_for(values: Floats, least: int) -> int | None:
    """Return the decimals for a column of numbers, or None if it needs exponents."""
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    decimals = max(least, 1 - math.floor(math.log10(sizes.min() if len(sizes) else 1)))
    return decimals if decimals <= 7 and sizes.max(initial=0) < 1e12 else None

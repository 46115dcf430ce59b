"""Rules, itemsets and changes as tables for a terminal or a notebook.

An item's name is never treated as markup.
"""

from __future__ import annotations

import html
import io
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.segment import Segment
from rich.style import Style
from rich.text import Text

from ruletide.model.arrays import Indices, Ints
from ruletide.model.event import Item
from ruletide.model.rule import Change, Recommendation
from ruletide.results.columns import ItemsetList, RuleList
from ruletide.results.snapshot_data import SnapshotData

DEFAULT_ROWS = 50
KIND_STYLES = {"appeared": "green", "vanished": "red", "strengthened": "cyan", "weakened": "yellow"}
# Characters that a terminal would obey, reorder a line for, or fail to encode.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_AMBIGUOUS = re.compile(r'^$|^[\s"]|\s$|[,→]')


class RowLimit(NamedTuple):
    """The most rows that a table shows, and the advice for a reader who wants the rest."""

    rows: int | None = DEFAULT_ROWS
    advice: str = "An export, such as to_csv(), has them all."


class TextColumn(NamedTuple):
    """A column of text, aligned right unless `left`. `styles` maps a cell's text to its style."""

    name: str
    cells: Sequence[str]
    left: bool = False
    wraps: bool = False
    styles: Mapping[str, str] = {}


def wrapping_column(name: str, cells: Iterable[str]) -> TextColumn:
    """Return a left-aligned column that is wrapped if the table is too wide."""
    return TextColumn(name, list(cells), left=True, wraps=True)


class TextTable:
    """A rich renderable of text columns.

    Rich's own table takes far longer to lay out, so it is used only when cells must be wrapped.
    """

    def __init__(self, *columns: TextColumn) -> None:
        self.columns = columns

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        texts = [
            [_encodable(printable(cell), options) for cell in (column.name, *column.cells)]
            for column in self.columns
        ]
        widths = [max(map(cell_len, cells)) for cells in texts]
        if sum(widths) + 2 * (len(widths) - 1) > options.max_width:
            yield self._wrapped(texts, widths)
            return
        bold, new_line = Style(bold=True), Segment.line()
        for row, cells in enumerate(zip(*texts, strict=True)):
            pending_spaces = 0  # written only before a cell, so that no line ends in spaces
            for column, cell, width in zip(self.columns, cells, widths, strict=True):
                padding = width - cell_len(cell)
                if cell:
                    style = Style.parse(column.styles[cell]) if cell in column.styles else None
                    pending_spaces += 0 if column.left else padding
                    yield Segment(" " * pending_spaces + cell, style if row else bold)
                    pending_spaces, padding = 0, padding if column.left else 0
                pending_spaces += padding + 2
            yield new_line

    def _wrapped(self, texts: list[list[str]], widths: list[int]) -> RenderableType:
        from rich.table import Table

        table = Table(box=None, pad_edge=False)
        for column, cells, width in zip(self.columns, texts, widths, strict=True):
            table.add_column(
                Text(cells[0]),
                justify="left" if column.left else "right",
                no_wrap=not column.wraps,
                overflow="fold",
                min_width=min(width, 12) if column.left else width,
            )
        for row in zip(*(cells[1:] for cells in texts), strict=True):
            pairs = zip(self.columns, row, strict=True)
            table.add_row(*(Text(cell, column.styles.get(cell, "")) for column, cell in pairs))
        return table


def text_table(columns: Mapping[str, Sequence[str]], wrapping: Sequence[str]) -> TextTable:
    """Return a table of left-aligned columns, of which those named in `wrapping` may be wrapped."""
    column = partial(TextColumn, left=True)
    return TextTable(*(column(name, columns[name], wraps=name in wrapping) for name in columns))


def snapshot_table(
    snapshot: SnapshotData, limit: RowLimit | None = None, title_prefix: str = ""
) -> Group:
    """Return a snapshot's summary, above its changes if those were tracked, or else its results."""
    limit, title = limit or RowLimit(), title_prefix + snapshot.summary
    parts: list[RenderableType] = [Text(printable(title), "bold")]
    if snapshot.raised:
        parts.append(Text(printable(snapshot.raised), "yellow"))
    if snapshot.changes is None:
        parts.append(results_table(snapshot, limit))
    elif snapshot.changes:
        parts.append(changes_table(snapshot.changes, limit))
    if snapshot.hint:
        parts.append(Text(printable(snapshot.hint)))
    return Group(*parts)


def as_text(snapshot: SnapshotData) -> str:
    """Return a snapshot's table as plain text, unwrapped."""
    out = io.StringIO()
    Console(file=out, width=10_000, force_jupyter=False).print(snapshot_table(snapshot))
    return out.getvalue().rstrip()


def as_html(snapshot: SnapshotData) -> str:
    """Return a snapshot's table as HTML. Its class stops MathJax reading prices as formulas."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{_html(snapshot_table(snapshot))}</div>'


def _html(part: object) -> str:
    if isinstance(part, Group):
        return "".join(map(_html, part.renderables))
    if not isinstance(part, TextTable):
        return f"<p>{html.escape(str(part))}</p>"
    columns = [
        [
            f'<{tag} style="text-align: {"left" if column.left else "right"}">'
            f"{html.escape(printable(text))}</{tag}>"
            for tag, text in [("th", column.name), *(("td", cell) for cell in column.cells)]
        ]
        for column in part.columns
    ]
    rows = (f"<tr>{''.join(cells)}</tr>" for cells in zip(*columns, strict=True))
    return f"<table>{''.join(rows)}</table>"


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


def format_items(items: Iterable[Item]) -> str:
    """Join items with commas, quoting a name that could be taken for two, or for none."""
    return ", ".join(f'"{name}"' if _AMBIGUOUS.search(name) else name for name in map(str, items))


def printable(text: str) -> str:
    """Return the text with control characters written as escapes, such as `\\x1b`."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def _encodable(text: str, options: ConsoleOptions) -> str:
    """Return the text with whatever the console can't encode replaced."""
    if not options.ascii_only:
        return text
    in_bytes = text.replace("→", "->").encode(options.encoding, "backslashreplace")
    return in_bytes.decode(options.encoding)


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

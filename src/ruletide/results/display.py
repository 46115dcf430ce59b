"""Rules, itemsets and changes as tables for a terminal. An item's name is never markup."""

from __future__ import annotations

import html
import io
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.segment import Segment
from rich.style import Style
from rich.text import Text

from ruletide.model.arrays import Indices, Ints
from ruletide.model.event import Item
from ruletide.model.rule import Change, Recommendation

if TYPE_CHECKING:
    from ruletide.results.columns import ItemsetList, RuleList
    from ruletide.results.snapshot import Snapshot

ROWS = 50
KIND_STYLES = {"appeared": "green", "vanished": "red", "strengthened": "cyan", "weakened": "yellow"}
# What a terminal would obey, or reorder a line for, or fail to encode.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_AMBIGUOUS = re.compile(r'^$|^[\s"]|\s$|[,→]')


class Fit(NamedTuple):
    """How many rows a table may have, and what it tells a reader who wants the rest."""

    rows: int | None = ROWS
    advice: str = "An export, such as to_csv(), has them all."


class TextColumn(NamedTuple):
    """Aligned right unless `left`. `styles` go by a cell's text."""

    name: str
    cells: Sequence[str]
    left: bool = False
    wraps: bool = False
    styles: Mapping[str, str] = {}


@dataclass
class TextTable:
    """Columns, laid out. Rich's own table takes far longer, so it is used only to wrap them."""

    columns: Sequence[TextColumn]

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
            blanks = 0  # held back, so that no line ends in them
            for column, cell, width in zip(self.columns, cells, widths, strict=True):
                slack = width - cell_len(cell)
                if cell:
                    style = Style.parse(column.styles[cell]) if cell in column.styles else None
                    blanks += 0 if column.left else slack
                    yield Segment(" " * blanks + cell, style if row else bold)
                    blanks, slack = 0, slack if column.left else 0
                blanks += slack + 2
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


def snapshot_table(snapshot: Snapshot, fit: Fit | None = None, numbered: bool = False) -> Group:
    """Its summary, over its changes if those were tracked, or else its results."""
    fit, title = fit or Fit(), snapshot.summary
    if numbered:
        title = f"Snapshot {snapshot.sequence}: {title}"
    parts: list[RenderableType] = [Text(printable(title), "bold")]
    if snapshot.raised:
        parts.append(Text(printable(snapshot.raised), "yellow"))
    if snapshot.changes is None:
        parts.append(results_table(snapshot, fit))
    elif snapshot.changes:
        parts.append(changes_table(snapshot.changes, fit))
    if snapshot.hint:
        parts.append(Text(printable(snapshot.hint)))
    return Group(*parts)


def as_text(snapshot: Snapshot) -> str:
    out = io.StringIO()
    Console(file=out, width=10_000, force_jupyter=False).print(snapshot_table(snapshot))
    return out.getvalue().rstrip()


def as_html(snapshot: Snapshot) -> str:
    """The same, for a notebook. The class keeps MathJax from reading prices as formulas."""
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


def results_table(snapshot: Snapshot, fit: Fit) -> Group:
    """The rules, or the itemsets if rules were not asked for."""
    if snapshot.rules:
        return rules_table(snapshot.rules, fit)
    if snapshot.min_confidence is None and snapshot.itemsets:
        return itemsets_table(snapshot.itemsets, fit)
    return Group()


def rules_table(rules: RuleList, fit: Fit) -> Group:
    """The rules in order, under their ranks. If they don't fit, each consequent's best few."""
    rows = _best_of_each(rules.splits.consequent, fit.rows)
    whole, *sides = (nodes[rows] for nodes in rules.splits)
    grid = TextTable(
        [
            TextColumn("#", _counts((rows + 1).tolist())),
            TextColumn(
                "rule",
                list(map(format_rule, *map(rules.sets.decode, sides))),
                left=True,
                wraps=True,
            ),
            TextColumn("count", _counts(rules.sets.trie.count[whole].tolist())),
            *(TextColumn(name, _numbers(v[rows].tolist())) for name, v in rules.metrics.items()),
        ]
    )
    shown, consequents = (np.count_nonzero(np.bincount(c)) for c in (sides[1], rules.splits[2]))
    each = (
        "each consequent" if shown == consequents else f"{shown:,} of {consequents:,} consequents"
    )
    return _with_hidden(grid, len(rules) - len(rows), f"the best rules for {each}", fit)


def itemsets_table(itemsets: ItemsetList, fit: Fit) -> Group:
    items, counts, supports = itemsets.lists(slice(fit.rows)).values()
    grid = TextTable(
        [
            TextColumn("items", list(map(format_items, items)), left=True, wraps=True),
            TextColumn("count", _counts(counts)),
            TextColumn("support", _numbers(supports)),
        ]
    )
    return _with_hidden(grid, len(itemsets) - len(items), "the most frequent itemsets", fit)


def changes_table(changes: Sequence[Change], fit: Fit) -> Group:
    shown = changes[: fit.rows]
    befores, afters = [change.before for change in shown], [change.after for change in shown]
    confidences = (_numbers([t.confidence for t in tallies], 2) for tallies in (befores, afters))
    counts = (_counts([t.count for t in tallies]) for tallies in (befores, afters))
    q_values = ["unknown" if c.q_value is None else f"{c.q_value:.1g}" for c in shown]
    grid = TextTable(
        [
            TextColumn(
                "rule",
                [format_rule(c.antecedent, c.consequent) for c in shown],
                left=True,
                wraps=True,
            ),
            TextColumn("change", [change.kind for change in shown], left=True, styles=KIND_STYLES),
            TextColumn("confidence", list(map("{} → {}".format, *confidences))),
            TextColumn("count", list(map("{} → {}".format, *counts))),
            TextColumn("q-value", q_values),
        ]
    )
    return _with_hidden(grid, len(changes) - len(shown), "the largest changes", fit)


def recommendations_table(offers: Sequence[Recommendation]) -> TextTable:
    rules = [offer.rule for offer in offers]
    reasons = [format_rule(rule.antecedent, rule.consequent) for rule in rules]
    return TextTable(
        [
            TextColumn(
                "item", [format_items([offer.item]) for offer in offers], left=True, wraps=True
            ),
            TextColumn("rule", reasons, left=True, wraps=True),
            TextColumn("count", _counts(rule.count for rule in rules)),
            TextColumn("confidence", _numbers([rule.confidence for rule in rules])),
            TextColumn("lift", _numbers([rule.lift for rule in rules])),
        ]
    )


def format_rule(antecedent: Iterable[Item], consequent: Iterable[Item]) -> str:
    return f"{format_items(antecedent)} → {format_items(consequent)}"


def format_items(items: Iterable[Item]) -> str:
    """A name that could be taken for two, or for none, is quoted."""
    return ", ".join(f'"{name}"' if _AMBIGUOUS.search(name) else name for name in map(str, items))


def printable(text: str) -> str:
    """With control characters written as escapes, such as `\\x1b`."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def _encodable(text: str, options: ConsoleOptions) -> str:
    if not options.ascii_only:
        return text
    in_bytes = text.replace("→", "->").encode(options.encoding, "backslashreplace")
    return in_bytes.decode(options.encoding)


def _best_of_each(groups: Ints, most: int | None) -> Indices:
    """Rows, in order: each group's first, then each one's second, until there are `most`."""
    if most is None or len(groups) <= most:
        return np.arange(len(groups))
    by_group = np.sort(groups.astype(np.int64) << 32 | np.arange(len(groups)))
    sizes = np.bincount(groups)
    places = np.arange(len(groups)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    row_bits = (1 << 32) - 1
    return np.sort(np.partition(places << 32 | by_group & row_bits, most)[:most] & row_bits)


def _with_hidden(grid: TextTable, hidden: int, shown: str, fit: Fit) -> Group:
    if not (hidden and fit.advice):
        return Group(grid)
    rest = f"{hidden:,} more {'is' if hidden == 1 else 'are'} hidden"
    return Group(grid, Text(f"These are {shown}; {rest}. {fit.advice}", "dim"))


def _counts(counts: Iterable[int | None]) -> list[str]:
    return ["unknown" if count is None else f"{count:,}" for count in counts]


def _numbers(values: Sequence[float | None], decimals: int = 3) -> list[str]:
    """With the same decimals, and enough of them that the smallest shows two digits."""
    sizes = [abs(value) for value in values if value and math.isfinite(value)]
    decimals = max(decimals, 1 - math.floor(math.log10(min(sizes, default=1))))
    spec = f",.{decimals}f" if decimals <= 7 and max(sizes, default=0) < 1e12 else ".2e"
    return ["unknown" if value is None else format(value, spec) for value in values]

"""Findings as tables in plain words, for a shop's owner."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.text import Text

from ruletide.model.event import Item
from ruletide.model.finding import Finding
from ruletide.results.text_table import (
    RowLimit,
    TextColumn,
    TextTable,
    encodable,
    format_items,
    printable,
    wrapping_column,
)

FINDINGS_LIMIT = RowLimit(advice="to_csv() has them all")
#: A kind's heading, and what one and several of its findings are called.
KIND_WORDS = {
    "bundle": ("Bought together", "bundle", "bundles"),
    "substitutes": ("Bought instead of each other", "set of substitutes", "sets of substitutes"),
}
LEGEND = {
    "attach rate": "Attach rate: how often a basket with the first item has the second too.",
    "extra sales": "Extra sales: what the second item took in those baskets, over or under chance.",
}
FAMILY_LEGEND = "The figures are for a row's first two items, and not for those in brackets."
#: Where the width is no limit, a family's further items are named up to this many characters.
_MAX_OTHERS_WIDTH = 60
_MIN_ITEMS_WIDTH = 16
_INDENT = "  "


class _Items(NamedTuple):
    """A finding's items as text: its pair, the second with its joining word, and the others."""

    first: str
    second: str
    others: list[str]

    @staticmethod
    def of(finding: Finding) -> _Items:
        word = "or" if finding.kind == "substitutes" else "+"
        first, second = finding.antecedent, finding.consequent
        others = [[item] for item in finding.items if item not in (*first, *second)]
        names = [format_side(each, word) for each in (first, second, *others)]
        return _Items(names[0], f"{word} {names[1]}", names[2:])

    def with_others(self, start: str, width: int) -> str:
        """Return `start` and the other items in brackets, naming as many as fit in `width`."""
        text = f"{start} (+ {len(self.others):,} more)" if self.others else start
        for n_named in range(1, len(self.others) + 1):
            n_left = len(self.others) - n_named
            more = f" + {n_left:,} more" * bool(n_left)
            longer = f"{start} (also {', '.join(self.others[:n_named])}{more})"
            if cell_len(longer) <= width:
                text = longer
        return text

    def line(self, width: int = 1 << 24) -> str:
        pair = f"{self.first} {self.second}"
        return self.with_others(pair, min(width, cell_len(pair) + _MAX_OTHERS_WIDTH))

    def lines(self, first_width: int, width: int) -> list[str]:
        """Return a line of at most `first_width`, and if needed indented ones of `width`."""
        if cell_len(line := self.line(first_width)) <= first_width:
            return [line]
        console, width = Console(), width - len(_INDENT)
        first = Text(self.first).wrap(console, first_width)[0].plain.rstrip()
        rest = self.with_others(f"{self.first[len(first) :]} {self.second}".lstrip(), width)
        return [first, *(_INDENT + each.plain.rstrip() for each in Text(rest).wrap(console, width))]


class FindingsTable(TextTable):
    """The findings of one kind. A row that is too wide goes on below its figures."""

    def __init__(self, findings: Sequence[Finding]) -> None:
        self._items = list(map(_Items.of, findings))
        items = wrapping_column("items", (each.line() for each in self._items))
        super().__init__(items, *figure_columns(findings))

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        widths = [max(map(cell_len, (column.name, *column.cells))) for column in self.columns]
        if sum(widths) + 2 * (len(widths) - 1) <= options.max_width:
            yield from super().__rich_console__(console, options)
            return
        headings = [("", *column.name.split(" ", 1))[-2:] for column in self.columns[1:]]
        cells = [(*top, *c.cells) for top, c in zip(headings, self.columns[1:], strict=True)]
        aligned = [[cell.rjust(2 + max(map(len, each))) for cell in each] for each in cells]
        figures = list(map("".join, zip(*aligned, strict=True)))
        width = max(options.max_width - len(figures[0]), _MIN_ITEMS_WIDTH)
        rows = [_escaped(each, options).lines(width, options.max_width) for each in self._items]
        for at, (first, *rest) in enumerate([[""], ["items"], *rows]):
            lines = [(first + " " * (width - cell_len(first)) + figures[at]).rstrip(), *rest]
            yield Text("\n".join(lines), "bold" * (at < 2), no_wrap=True, overflow="ignore")


def findings_tables(
    findings: Sequence[Finding], limit: RowLimit = FINDINGS_LIMIT, has_legend: bool = True
) -> Group:
    """Return a heading and a table for each kind, and then what the columns mean."""
    parts: list[RenderableType] = []
    legend, has_families = dict[str, None](), False
    for kind, group in groupby(findings, attrgetter("kind")):
        found = list(group)
        shown = found[: limit.rows_by_kind.get(kind, limit.rows)]
        table = FindingsTable(shown)
        parts += _heading(kind, len(shown), len(found), limit.advice), table, ""
        legend |= {LEGEND[c.name]: None for c in table.columns if c.name in LEGEND}
        has_families |= any(_Items.of(each).others for each in shown)
    notes = [*legend, *[FAMILY_LEGEND] * has_families] * has_legend
    return Group(*parts, *(Text(note, "dim") for note in notes)) if notes else Group(*parts[:-1])


def _heading(kind: str, n_shown: int, n_found: int, advice: str) -> Text:
    title, one, several = KIND_WORDS.get(kind, (printable(kind), "finding", "findings"))
    count = f"{n_shown:,} {one if n_shown == 1 else several}"
    if n_shown < n_found:
        count = f"the first {n_shown:,}" + f" ({advice})" * bool(advice)
    return Text.assemble((title, "bold"), (f": {count}", "dim"))


def figure_columns(findings: Sequence[Finding], always_cents: bool = False) -> Iterator[TextColumn]:
    counts = [f"{each.count:,}" for each in findings]
    if findings[0].kind == "substitutes":
        yield TextColumn("baskets with both", counts)
        yield TextColumn("chance would give", [format_ratio(each.expected) for each in findings])
    else:
        yield TextColumn("baskets", counts)
        yield TextColumn("times chance", [format_ratio(each.ratio) for each in findings])
        yield TextColumn("attach rate", [format_share(each.confidence) for each in findings])
        if any(each.customers is not None for each in findings):
            yield TextColumn("customers", [_or_blank(each.customers, ",") for each in findings])
    if money := [abs(each.extra_amount) for each in findings if each.extra_amount is not None]:
        spec = "z,.0f" if max(money) >= 1000 and not always_cents else "z,.2f"
        yield TextColumn("extra sales", [_or_blank(each.extra_amount, spec) for each in findings])


def format_ratio(value: float) -> str:
    return f"{value:,.1f}" if value < 9.95 else f"{value:,.0f}"


def format_share(share: float) -> str:
    """Format a share, which is 0% or 100% only if it is exactly that."""
    return "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def _or_blank(value: float | None, spec: str) -> str:
    return "" if value is None else format(value, spec)


def format_side(items: Sequence[Item], word: str) -> str:
    """Return one side of a pair, in quotes if it holds the word that joins the pair."""
    text = format_items(items)
    return f'"{text}"' if f" {word} " in text and text[0] != '"' else text


def _escaped(items: _Items, options: ConsoleOptions) -> _Items:
    first, second, *others = (
        encodable(printable(text), options) for text in (items.first, items.second, *items.others)
    )
    return _Items(first, second, others)

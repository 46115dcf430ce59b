"""Tables of text, for a terminal or a notebook. An item's name is never treated as markup."""

from __future__ import annotations

import html
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.segment import Segment
from rich.style import Style
from rich.text import Text

from ruletide.model.event import Item

DEFAULT_ROWS = 50
# Characters that a terminal would obey, reorder a line for, or fail to encode.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_AMBIGUOUS = re.compile(r'^$|^[\s"]|\s$|[,→]')


class RowLimit(NamedTuple):
    """The most rows that a table shows, and the advice for a reader who wants the rest."""

    rows: int | None = DEFAULT_ROWS
    advice: str = "An export, such as to_csv(), has them all."
    #: The most findings of some kinds, in place of `rows`.
    rows_by_kind: Mapping[str, int] = {}


DEFAULT_LIMIT = RowLimit()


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
            [encodable(printable(cell), options) for cell in (column.name, *column.cells)]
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


def as_text(tables: Group) -> str:
    """Return tables as plain text, unwrapped."""
    out = io.StringIO()
    Console(file=out, width=10_000, force_jupyter=False).print(tables)
    return out.getvalue().rstrip()


def as_html(tables: Group) -> str:
    """Return tables as HTML. The class stops MathJax reading prices as formulas."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{_html(tables)}</div>'


def _html(part: object) -> str:
    if isinstance(part, Group):
        return "".join(map(_html, part.renderables))
    if not isinstance(part, TextTable):
        return f"<p>{html.escape(str(part))}</p>" if part else ""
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


def format_items(items: Iterable[Item]) -> str:
    """Join items with commas, quoting a name that could be taken for two, or for none."""
    return ", ".join(f'"{name}"' if _AMBIGUOUS.search(name) else name for name in map(str, items))


def printable(text: str) -> str:
    """Return the text with control characters written as escapes, such as `\\x1b`."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def encodable(text: str, options: ConsoleOptions) -> str:
    """Return the text with whatever the console can't encode replaced."""
    if not options.ascii_only:
        return text
    in_bytes = (
        text.replace("→", "->").replace("■", "#").encode(options.encoding, "backslashreplace")
    )
    return in_bytes.decode(options.encoding)

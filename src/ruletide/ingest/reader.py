"""Sales files and data frames, read as baskets.

`formats` opens a source as a grid of cells, `layout` works out what its columns mean, `lines`
loads them as a line for each item sold, and `assemble` cleans those into baskets.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ruletide.ingest.options import ReadOptions
from ruletide.ingest.share import ALONE, Share
from ruletide.ingest.table import Report, Table

__all__ = ["ReadOptions", "Report", "Table", "read", "read_share"]


def read(source: Any, *, progress: Callable[[float], None] | None = None, **options: Any) -> Table:
    """Read baskets from a path, a list of paths, "-" (stdin), or a pandas, Polars or Arrow frame.

    `options` are the fields of `ReadOptions`. What they leave open is guessed where the data has
    only one reading, and the table's `report` says so; otherwise `InputError` names the option
    that settles it. `progress` is called now and then with the fraction done.
    """
    return read_share(source, ReadOptions.parse(options), ALONE, progress)


def read_share(
    source: Any,
    settings: ReadOptions,
    share: Share,
    progress: Callable[[float], None] | None = None,
) -> Table:
    """One reader's baskets, with the report on all of them."""
    # These import DuckDB, which `--help` should not wait for.
    from ruletide.ingest.assemble import assemble
    from ruletide.ingest.database import blaming, connect
    from ruletide.ingest.formats import list_sources, open_grid, source_name
    from ruletide.ingest.lines import Lines

    sources = list_sources(source)
    advance = progress or (lambda fraction: None)
    report = Report()
    with connect(share) as db:
        lines = Lines(db, settings, report)
        for done, each in enumerate(sources):
            with blaming(source_name(each)):
                grid = open_grid(db, each, settings, report)
                advance(0.6 * (done + 0.4) / len(sources))
                lines.load(grid)
            advance(0.6 * (done + 1) / len(sources))
        table = assemble(lines, settings, report)
    advance(1.0)
    return table

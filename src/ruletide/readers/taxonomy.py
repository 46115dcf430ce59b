"""A taxonomy, from any table that baskets can be read from."""

from __future__ import annotations

from typing import Any

from ruletide.model.errors import InputError
from ruletide.model.taxonomy import Taxonomy
from ruletide.readers.database import blaming, connect
from ruletide.readers.formats import list_sources, open_grid, source_name
from ruletide.readers.names import fold
from ruletide.readers.options import ReadOptions
from ruletide.readers.table import Report

_DISPLAY_NAMES = {fold(name) for name in ("name", "display name", "product name", "description")}


def read_taxonomy(source: Any, **options: Any) -> Taxonomy:
    """The first column is the product, and each later one a wider group, or its display name."""
    [source], settings = list_sources([source]), ReadOptions.parse({"layout": "long"} | options)
    with connect() as db, blaming(source_name(source)):
        grid = open_grid(db, source, settings, Report())
        cells = db.run(f"SELECT {', '.join(f.sql for f in grid.fields)} FROM {grid.relation}")
        grid.verify()
    rows = [[" ".join(str(cell or "").split()) for cell in row] for row in cells]
    rows = [row for row in rows if row[0]]
    if not rows:
        raise InputError(f"{grid.name} lists no product in its first column. {grid.listing()}")

    columns = dict(zip(grid.names, zip(*rows, strict=True), strict=True))
    products = columns[grid.names[0]]
    shown = next((name for name in grid.names[1:] if fold(name) in _DISPLAY_NAMES), None)
    names = (
        {p: name for p, name in zip(products, columns.pop(shown), strict=True) if name}
        if shown
        else {}
    )
    if len(rows) > 2 * len(set(products)) and max(map(len, map(set, columns.values()))) > len(
        set(products)
    ):
        raise InputError(
            f"{grid.name} starts with {grid.names[0]!r}, which has few values. "
            "Put the products first, then ever wider groups."
        )
    return Taxonomy(list(columns), list(zip(*columns.values(), strict=True)), names)

"""A taxonomy, from any table that baskets can be read from."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ruletide.ingest.database import blaming, connect
from ruletide.ingest.formats import list_sources, open_grid, source_name
from ruletide.ingest.formats.text import Undecodable
from ruletide.ingest.labels import unify
from ruletide.ingest.lines import Column
from ruletide.ingest.names import fold
from ruletide.ingest.options import ReadOptions
from ruletide.ingest.table import Report
from ruletide.model.errors import InputError
from ruletide.model.taxonomy import Taxonomy

_DISPLAY_NAMES = {fold(name) for name in ("name", "display name", "product name", "description")}


def read_taxonomy(source: Any, **options: Any) -> Taxonomy:
    """The first column is the product, and each later one a wider group, or its display name."""
    [source], settings = list_sources([source]), ReadOptions.parse({"layout": "long"} | options)
    with connect() as db, blaming(source_name(source)):
        try:
            grid = open_grid(db, source, settings, Report())
        except Undecodable:  # whose advice is an option for the sales, which may well differ
            raise InputError(
                f"{source_name(source)} is not {settings.encoding}, as a taxonomy must be, "
                "whatever the encoding of the sales. Save it as CSV UTF-8, or as a workbook."
            ) from None
        # A column with no name is a saved index, or comes of a separator at the end of each line.
        fields = [grid.find(name) for name in grid.names if name] or grid.fields
        cells = db.run(f"SELECT {', '.join(f.sql for f in fields)} FROM {grid.relation}")
        grid.verify()
    rows = [[" ".join(str(cell or "").split()) for cell in row] for row in cells]
    rows = [row for row in rows if row[0]]
    if not rows:
        raise InputError(f"{grid.name} lists no product in its first column. {grid.listing()}")

    key, *others = (field.name for field in fields)
    products, *rest = zip(*rows, strict=True)
    columns = dict(zip(others, rest, strict=True))
    if any(name in column for name, column in columns.items()) and key not in products:
        raise InputError(f"{grid.name} needs a header that names its levels. {grid.listing()}")
    shown = next((name for name in others if fold(name) in _DISPLAY_NAMES), None)
    pairs = zip(products, columns.pop(shown), strict=True) if shown else ()
    names = {product: name for product, name in pairs if name}
    n_products = len(set(products))
    if len(rows) > 2 * n_products and any(len(set(c)) > n_products for c in columns.values()):
        raise InputError(
            f"{grid.name} starts with {key!r}, which has few values. "
            "Put the products first, then ever wider groups."
        )
    groups = map(_spelled_alike, columns.values())
    return Taxonomy([key, *columns], list(zip(products, *groups, strict=True)), names)


def _spelled_alike(cells: Sequence[str]) -> list[str]:
    values, codes = np.unique(np.array(cells, object), return_inverse=True)
    spellings = unify(Column(values.tolist(), codes.astype(np.int32))).values
    return [spellings[code] for code in codes]

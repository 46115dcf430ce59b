"""Reading a table of products and their groups as a `Taxonomy`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from ruletide.ingest.database import connect, wrap_read_errors
from ruletide.ingest.field_names import name_matches
from ruletide.ingest.formats import TableSource, list_sources, open_source, source_name
from ruletide.ingest.formats.text import EncodingError
from ruletide.ingest.labels import LabelCodes
from ruletide.ingest.options import ReadOptions
from ruletide.ingest.table import Report
from ruletide.model.errors import InputError
from ruletide.model.taxonomy import Taxonomy

_PRODUCT = "((menu|line|stock)?(item|product|article)|sku|stock|plu)"
#: The headers of columns that name a product, the best first.
_DISPLAY_HEADERS = (
    f"{_PRODUCT}?(display|short|long|full)?(name|title)|{_PRODUCT}label",
    f"{_PRODUCT}?(short|long|full)?desc(r|ription)?",
)


def read_taxonomy(source: TableSource) -> Taxonomy:
    """Read a table whose first column is the product, and each later one a wider group.

    A column with a name such as `product_name` or `Description` has display names instead.
    Raises `InputError` if the table can't be read, or is not laid out so.
    """
    [source], options = list_sources([source]), ReadOptions(layout="long")
    with connect() as db, wrap_read_errors(source_name(source)):
        try:
            raw = open_source(db, source, options, Report())
        except EncodingError:  # Its advice is an option that applies only to the sales.
            raise InputError(
                f"{source_name(source)} is not {options.encoding}, as a taxonomy must be, "
                "whatever the encoding of the sales. Save it as CSV UTF-8, or as a workbook."
            ) from None
        # A column with no name is a saved index, or comes of a separator at the end of each line.
        named = [raw.column(name) for name in raw.column_names if name] or raw.columns
        cells = db.run(f"SELECT {', '.join(each.sql for each in named)} FROM {raw.relation}")
        raw.check_scan()
    rows = [[" ".join(str(cell or "").split()) for cell in row] for row in cells]
    rows, listing = [row for row in rows if row[0]], raw.describe_columns()
    if not rows:
        raise InputError(f"{raw.name} lists no product in its first column. {listing}")

    key, *others = (column.name for column in named)
    products, *rest = zip(*rows, strict=True)
    columns = dict(zip(others, rest, strict=True))
    if any(name in column for name, column in columns.items()) and key not in products:
        raise InputError(f"{raw.name} needs a header that names its levels. {listing}")
    describing = [columns.pop(header) for header in _display_headers(others)]
    pairs = zip(products, describing[0], strict=True) if describing else ()
    names = {product: name for product, name in pairs if name}
    n_products = len(set(products))
    if len(rows) > 2 * n_products and any(len(set(c)) > n_products for c in columns.values()):
        advice = "Put the products first, then ever wider groups."
        raise InputError(f"{raw.name} starts with {key!r}, which has few values. {advice}")
    groups = map(_unify_cells, columns.values())
    return Taxonomy([key, *columns], list(zip(products, *groups, strict=True)), names)


def _display_headers(headers: Sequence[str]) -> list[str]:
    """Return the headers of the columns that describe one product, and so are not levels."""
    return [
        header
        for pattern in _DISPLAY_HEADERS
        for header in headers
        if name_matches(header.replace(".", " "), pattern)  # `category.name` is not `name`
    ]


def _unify_cells(cells: Sequence[str]) -> list[str]:
    """Return the cells, with the variants of each group's name in its commonest spelling."""
    spellings = LabelCodes(is_exact=False)
    codes = {cell: spellings.code(cell) for cell, _ in Counter(cells).most_common()}
    return [str(spellings.labels[codes[cell]]) for cell in cells]

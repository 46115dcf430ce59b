"""A snapshot's tables as data frames and Parquet. Each distinct set of items is converted once."""

from __future__ import annotations

import importlib
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from ruletide.model.arrays import Floats
from ruletide.model.errors import InputError, RuletideError
from ruletide.model.event import Item
from ruletide.results.columnar import ColumnarList, ItemsetColumn

_MLXTEND_NAMES = {"antecedent": "antecedents", "consequent": "consequents", "items": "itemsets"}


def to_pandas(table: ColumnarList[Any]) -> Any:
    columns, sides = _columns_and_sides(table)
    columns |= {name: _as_objects(side, tuple) for name, side in sides.items()}
    return _import_optional("pandas").DataFrame(columns)


def to_mlxtend(table: ColumnarList[Any], side_supports: Mapping[str, Floats]) -> Any:
    """Return rules, with their `side_supports`, or itemsets, as mlxtend's DataFrame has them."""
    columns, sides = _columns_and_sides(table)
    named = {_MLXTEND_NAMES[name]: _as_objects(side, frozenset) for name, side in sides.items()}
    metrics = {name: columns[name] for name in columns if name not in (*sides, "count")}
    columns = metrics | named if "items" in sides else {**named, **side_supports, **metrics}
    return _import_optional("pandas").DataFrame(columns)


def to_arrow(table: ColumnarList[Any]) -> Any:
    arrow, (columns, sides) = _import_optional("pyarrow"), _columns_and_sides(table)
    labels, are_ints = of_one_type(_labels(table))
    items = arrow.array(labels, arrow.int64() if are_ints else arrow.large_string())
    for name, side in sides.items():
        rows = side.rows()
        columns[name] = arrow.LargeListArray.from_arrays(rows.offsets, items.take(rows.values))
    return arrow.table(columns)


def to_polars(table: ColumnarList[Any]) -> Any:
    polars, (columns, sides) = _import_optional("polars"), _columns_and_sides(table)
    labels, are_ints = of_one_type(_labels(table))
    items = polars.Series(labels, dtype=polars.Int64 if are_ints else polars.String)
    for name, side in sides.items():
        rows, which = side.distinct()
        owners = np.repeat(np.arange(rows.n), rows.lengths)
        cells = polars.DataFrame({"set": owners, "item": items.gather(rows.values)})
        columns[name] = cells.group_by("set", maintain_order=True).agg("item")["item"].gather(which)
    for name, column in columns.items():
        if np.ma.isMaskedArray(column):  # Polars would ignore the mask
            columns[name] = polars.Series(column.data).scatter(np.flatnonzero(column.mask), None)
        elif column.dtype == object:  # times, which it would keep as objects
            columns[name] = polars.Series(column.tolist())
    return polars.DataFrame(columns)


def write_parquet(
    parts: Sequence[tuple[Mapping[str, object], ColumnarList[Any]]],
    path: str | os.PathLike[str],
) -> None:
    """Write tables that have the same columns to one Parquet file, one after another.

    Each part is a table and the constant columns that go before its own. Raises `OSError` if the
    file can't be written.
    """
    import duckdb

    from ruletide.ingest.database import open_duckdb

    known = list({label: None for _, table in parts for label in _labels(table)})
    _, are_ints = of_one_type(known)
    item_type = "BIGINT" if are_ints else "VARCHAR"
    with open_duckdb() as db:
        db.execute("SET TimeZone = 'UTC'")
        for at, (constants, table) in enumerate(parts):
            columns, sides = _columns_and_sides(table)
            # DuckDB takes no lists from NumPy.
            columns |= {name: _as_objects(side, _as_json) for name, side in sides.items()}
            db.register("part", columns)
            leading = "".join(f'? AS "{name}", ' for name in constants)
            types = {n: "VARCHAR" for n, column in columns.items() if column.dtype.kind == "U"}
            types |= dict.fromkeys(sides, f"VARCHAR::JSON::{item_type}[]")
            casts = ", ".join(f"{name}::{cast} AS {name}" for name, cast in types.items())
            verb = "INSERT INTO result" if at else "CREATE TABLE result AS"
            statement = f"{verb} SELECT {leading} * REPLACE ({casts}) FROM part"
            db.execute(statement, [*constants.values()])
        try:
            db.table("result").write_parquet(os.path.abspath(path))  # noqa: PTH100
        except duckdb.IOException as error:
            raise OSError(f"can't write {os.fspath(path)}: {error}") from error


def _columns_and_sides(table: ColumnarList[Any]) -> tuple[dict[str, Any], dict[str, ItemsetColumn]]:
    """Return all of a table's columns by name, and separately those that hold itemsets."""
    columns = table.arrays()
    return columns, {name: c for name, c in columns.items() if isinstance(c, ItemsetColumn)}


def _labels(table: ColumnarList[Any]) -> Sequence[Item]:
    """Return the labels that all of a table's itemsets are drawn from."""
    return next(c.labels for c in table.arrays(slice(0)).values() if isinstance(c, ItemsetColumn))


def _as_objects(side: ItemsetColumn, convert: Callable[[tuple[Item, ...]], object]) -> Any:
    """Return an array of what `convert` makes of each row's items."""
    rows, which = side.distinct()
    return np.fromiter(map(convert, rows.decode(side.labels)), object)[which]


def _as_json(items: tuple[Item, ...]) -> str:
    return msgspec.json.encode(items).decode()


def of_one_type(labels: Sequence[Item]) -> tuple[Sequence[Item], bool]:
    """Return the labels as ints if they all are, or else as text, and whether they are ints."""
    if labels and all(isinstance(label, int) and label < 2**63 for label in labels):
        return labels, True
    texts = list(map(str, labels))
    if len(set(texts)) < len(texts):
        ambiguous = next(n for n in labels if not isinstance(n, str) and str(n) in labels)
        raise InputError(
            f"the items {ambiguous} and '{ambiguous}' would be the same in this format; "
            "JSON, CSV and pandas keep them apart"
        )
    return texts, False


def _import_optional(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise RuletideError(f"this export needs {name}: pip install {name}") from None

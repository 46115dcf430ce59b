"""Rules and itemsets as data frames and Parquet. Each distinct set of items is converted once."""

from __future__ import annotations

import importlib
import os
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from ruletide.model.errors import InputError, RuletideError
from ruletide.model.event import Item
from ruletide.results.columns import ColumnarList, ItemsetColumn, ItemsetList, RuleList

_MLXTEND_NAMES = {"antecedent": "antecedents", "consequent": "consequents", "items": "itemsets"}


def to_pandas(table: RuleList | ItemsetList, n_baskets: int, mlxtend: bool) -> Any:
    columns, sides = _columns_and_sides(table)
    for name, side in sides.items():
        rows, which = side.distinct()
        tuples = rows.decode(side.sets.labels)
        columns[name] = np.fromiter(map(frozenset, tuples) if mlxtend else tuples, object)[which]
    if mlxtend:
        del columns["count"]
        supports = {
            f"{name} support": s.sets.trie.count[s.nodes] / n_baskets for name, s in sides.items()
        }
        named = {_MLXTEND_NAMES[name]: columns.pop(name) for name in sides}
        columns = named | supports | columns if isinstance(table, RuleList) else columns | named
    return _import_optional("pandas").DataFrame(columns)


def to_arrow(table: RuleList | ItemsetList) -> Any:
    arrow, (columns, sides) = _import_optional("pyarrow"), _columns_and_sides(table)
    labels, are_ints = _of_one_type(table.sets.labels)
    items = arrow.array(labels, arrow.int64() if are_ints else arrow.large_string())
    for name, side in sides.items():
        rows = side.sets.trie.rows(side.nodes)
        columns[name] = arrow.LargeListArray.from_arrays(rows.offsets, items.take(rows.values))
    return arrow.table(columns)


def to_polars(table: RuleList | ItemsetList) -> Any:
    polars, (columns, sides) = _import_optional("polars"), _columns_and_sides(table)
    labels, are_ints = _of_one_type(table.sets.labels)
    items = polars.Series(labels, dtype=polars.Int64 if are_ints else polars.String)
    for name, side in sides.items():
        rows, which = side.distinct()
        owners = np.repeat(np.arange(rows.n), rows.lengths)
        cells = polars.DataFrame({"set": owners, "item": items.gather(rows.values)})
        columns[name] = cells.group_by("set", maintain_order=True).agg("item")["item"].gather(which)
    return polars.DataFrame(columns)


def write_parquet(
    parts: Sequence[tuple[Mapping[str, object], RuleList | ItemsetList]],
    path: str | os.PathLike[str],
) -> None:
    """Write tables that have the same columns to one Parquet file, one after another.

    Each part is a table and the constant columns that go before its own. Raises `OSError` if the
    file can't be written.
    """
    import duckdb

    known = list({label: None for _, table in parts for label in table.sets.labels})
    _, are_ints = _of_one_type(known)
    item_type = "BIGINT" if are_ints else "VARCHAR"
    settings: Any = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    with duckdb.connect(config=settings) as db:
        db.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
        for at, (constants, table) in enumerate(parts):
            columns, sides = _columns_and_sides(table)
            db.register("part", columns | {name: _as_json(side) for name, side in sides.items()})
            leading = "".join(f'? AS "{name}", ' for name in constants)
            lists = ", ".join(f"{name}::VARCHAR::JSON::{item_type}[] AS {name}" for name in sides)
            verb = "INSERT INTO result" if at else "CREATE TABLE result AS"
            statement = f"{verb} SELECT {leading} * REPLACE ({lists}) FROM part"
            db.execute(statement, [*constants.values()])
        try:
            db.table("result").write_parquet(os.path.abspath(path))  # noqa: PTH100
        except duckdb.IOException as error:
            raise OSError(f"can't write {os.fspath(path)}: {error}") from error


def _columns_and_sides(table: ColumnarList[Any]) -> tuple[dict[str, Any], dict[str, ItemsetColumn]]:
    """Return all of a table's columns by name, and separately those that hold itemsets."""
    columns = table.arrays()
    return columns, {name: c for name, c in columns.items() if isinstance(c, ItemsetColumn)}


def _as_json(side: ItemsetColumn) -> Any:
    """Return each row's items as JSON text, since DuckDB takes no lists from NumPy."""
    rows, which = side.distinct()
    texts = (msgspec.json.encode(items).decode() for items in rows.decode(side.sets.labels))
    return np.fromiter(texts, object)[which]


def _of_one_type(labels: Sequence[Item]) -> tuple[Sequence[Item], bool]:
    """Return the labels as ints if they all are, or else as text, and whether they are ints."""
    if labels and all(isinstance(label, int) and label < 2**63 for label in labels):
        return labels, True
    texts = list(map(str, labels))
    if len(set(texts)) < len(texts):
        ambiguous = next(n for n in labels if not isinstance(n, str) and str(n) in labels)
        raise InputError(
            f"the items {ambiguous} and '{ambiguous}' would be the same in a typed column; "
            "JSON, CSV and pandas keep them apart"
        )
    return texts, False


def _import_optional(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise RuletideError(f"this export needs {name}: pip install {name}") from None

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
from ruletide.results.columns import ItemsetList, RuleList, Side

_MLXTEND = {"antecedent": "antecedents", "consequent": "consequents", "items": "itemsets"}


def to_pandas(table: RuleList | ItemsetList, n_baskets: int, mlxtend: bool) -> Any:
    columns = table.arrays()
    sides = {name: side for name, side in columns.items() if isinstance(side, Side)}
    for name, side in sides.items():
        rows, which = side.distinct()
        tuples = rows.decode(side.sets.labels)
        columns[name] = np.fromiter(map(frozenset, tuples) if mlxtend else tuples, object)[which]
    if mlxtend:
        del columns["count"]
        shares = {
            f"{name} support": s.sets.trie.count[s.nodes] / n_baskets for name, s in sides.items()
        }
        named = {_MLXTEND[name]: columns.pop(name) for name in sides}
        columns = named | shares | columns if isinstance(table, RuleList) else columns | named
    return _optional("pandas").DataFrame(columns)


def to_arrow(table: RuleList | ItemsetList) -> Any:
    arrow, columns = _optional("pyarrow"), table.arrays()
    labels, are_ints = _of_one_type(table.sets.labels)
    items = arrow.array(labels, arrow.int64() if are_ints else arrow.large_string())
    for name, side in columns.items():
        if isinstance(side, Side):
            rows = side.sets.trie.rows(side.nodes)
            columns[name] = arrow.LargeListArray.from_arrays(rows.offsets, items.take(rows.values))
    return arrow.table(columns)


def to_polars(table: RuleList | ItemsetList) -> Any:
    polars, columns = _optional("polars"), table.arrays()
    labels, are_ints = _of_one_type(table.sets.labels)
    items = polars.Series(labels, dtype=polars.Int64 if are_ints else polars.String)
    for name, side in columns.items():
        if isinstance(side, Side):
            rows, which = side.distinct()
            cells = {
                "set": np.repeat(np.arange(rows.n), rows.lengths),
                "item": items.gather(rows.values),
            }
            lists = polars.DataFrame(cells).group_by("set", maintain_order=True).agg("item")
            columns[name] = lists["item"].gather(which)
    return polars.DataFrame(columns)


def write_parquet(
    parts: Sequence[tuple[Mapping[str, object], RuleList | ItemsetList]],
    path: str | os.PathLike[str],
) -> None:
    """Tables with the same columns, one after another, each behind some constant columns."""
    import duckdb

    known = list({label: None for _, table in parts for label in table.sets.labels})
    _, are_ints = _of_one_type(known)
    item_type = "BIGINT" if are_ints else "VARCHAR"
    settings: Any = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    with duckdb.connect(config=settings) as db:
        db.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
        for at, (constants, table) in enumerate(parts):
            columns = table.arrays()
            sides = {name: side for name, side in columns.items() if isinstance(side, Side)}
            db.register("part", columns | {name: _as_json(side) for name, side in sides.items()})
            leading = "".join(f'? AS "{name}", ' for name in constants)
            lists = ", ".join(f"{name}::VARCHAR::JSON::{item_type}[] AS {name}" for name in sides)
            verb = "INSERT INTO result" if at else "CREATE TABLE result AS"
            db.execute(
                f"{verb} SELECT {leading} * REPLACE ({lists}) FROM part", [*constants.values()]
            )
        db.table("result").write_parquet(os.path.abspath(path))  # noqa: PTH100


def _as_json(side: Side) -> Any:
    """Each row's items as JSON text, since DuckDB takes no lists from NumPy."""
    rows, which = side.distinct()
    texts = (msgspec.json.encode(items).decode() for items in rows.decode(side.sets.labels))
    return np.fromiter(texts, object)[which]


def _of_one_type(labels: Sequence[Item]) -> tuple[Sequence[Item], bool]:
    """A typed column holds ints if all the items are, and otherwise text."""
    if labels and all(isinstance(label, int) and label < 2**63 for label in labels):
        return labels, True
    texts = list(map(str, labels))
    if len(set(texts)) < len(texts):
        twin = next(
            label for label in labels if not isinstance(label, str) and str(label) in labels
        )
        raise InputError(
            f"the items {twin} and '{twin}' would be the same in a typed column; "
            "JSON, CSV and pandas keep them apart"
        )
    return texts, False


def _optional(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise RuletideError(f"this export needs {name}: pip install {name}") from None

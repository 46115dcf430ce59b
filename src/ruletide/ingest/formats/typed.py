"""Sources whose columns have types: Parquet and data frames. Nested fields get dotted names."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Set
from dataclasses import replace
from pathlib import Path
from typing import Any

from ruletide.ingest.database import Database
from ruletide.ingest.grid import SAMPLE_ROWS, Field, Grid
from ruletide.model.errors import InputError


def open_parquet(db: Database, path: Path, name: str) -> Grid:
    return open_typed(db, f"read_parquet({db.path(path)}, hive_partitioning = false)", name)


def open_frame(db: Database, frame: Any, name: str) -> Grid:
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(frame, pandas.DataFrame):
        frame = _plain(frame)
    # DuckDB would rename columns that differ only in case.
    names = [str(column) for column in getattr(frame, "column_names", None) or frame.columns]
    if not names:
        raise InputError(f"{name} is empty.")
    view = db.fresh_name()
    db.connection.register(view, frame)
    return open_typed(db, view, name, names)


def _plain(frame: Any) -> Any:
    """A pandas frame with all its data in columns of the kinds that DuckDB reads."""
    # Grouping and pivoting leave the basket's id in the index.
    frame = frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True)
    for at, (_, column) in enumerate(frame.items()):
        if hasattr(column, "sparse"):
            frame.isetitem(at, column.sparse.to_dense())
        elif column.dtype == object and {set, frozenset} & set(map(type, column)):
            frame.isetitem(at, column.map(lambda c: list(c) if isinstance(c, Set) else c))
    return frame


def open_typed(db: Database, relation: str, name: str, names: list[str] | None = None) -> Grid:
    described = db.connection.sql(f"FROM {relation}")
    columns = [f"c{i}" for i in range(len(described.columns))]
    relation = f"{relation} AS source({', '.join(columns)})"
    fields = [
        field
        for column in zip(names or described.columns, columns, described.types, strict=True)
        for field in _leaves(*column)
    ]
    cells = ", ".join(f"coalesce(({field.sql})::VARCHAR, '')" for field in fields)
    rows = db.run(f"SELECT {cells} FROM {relation} LIMIT {SAMPLE_ROWS}")
    sampled = [replace(field, sample=[row[i] for row in rows]) for i, field in enumerate(fields)]
    return Grid(name, relation, sampled)


def _leaves(name: str, sql: str, type_: Any) -> Iterator[Field]:
    """The plain fields within a column, each as text."""
    if type_.id == "struct":
        for position, (key, child) in enumerate(type_.children, 1):
            yield from _leaves(f"{name}.{key}", f"struct_extract_at({sql}, {position})", child)
    elif type_.id in ("list", "array"):
        for leaf in _leaves(name, "each", type_.children[0][1]):
            mapped = f"list_transform({sql}, lambda each: {leaf.sql})"
            yield replace(leaf, sql=f"flatten({mapped})" if leaf.is_list else mapped, is_list=True)
    elif type_.id in ("float", "double"):
        # One missing value turns a pandas column of ids into floats.
        whole = f"regexp_replace({sql}::VARCHAR, '[.]0$', '')"
        yield Field(name, f"CASE WHEN NOT isnan({sql}) THEN {whole} END")
    else:
        yield Field(name, f"{sql}::VARCHAR", is_integer=type_.id.endswith(("int", "integer")))

"""Opening sources whose values have types: Parquet and data frames.

Every value is read as text, and a nested field becomes a column with a dotted name.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator, Set
from dataclasses import replace
from pathlib import Path
from typing import Any

from ruletide.ingest.database import SAMPLE_ROWS, RawColumn, RawTable, ScratchDatabase
from ruletide.model.errors import InputError


def open_frame(db: ScratchDatabase, frame: Any, name: str) -> RawTable:
    """Open a pandas or Polars data frame, or an Arrow table."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(frame, pandas.DataFrame):
        frame = _simplify_pandas(frame)
    # DuckDB would rename columns that differ only in case.
    names = [str(column) for column in getattr(frame, "column_names", None) or frame.columns]
    if not names:
        raise InputError(f"{name} is empty.")
    view = db.unique_name()
    db.connection.register(view, frame)
    return open_relation(db, view, name, names)


def _simplify_pandas(frame: Any) -> Any:
    """Return a pandas frame with all its data in columns of the kinds that DuckDB reads."""
    # Grouping and pivoting leave the basket's id in the index.
    frame = frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True)
    for index, (_, column) in enumerate(frame.items()):
        if hasattr(column, "sparse"):
            frame.isetitem(index, column.sparse.to_dense())
        elif column.dtype == object and {set, frozenset} & set(map(type, column)):
            frame.isetitem(index, column.map(lambda c: list(c) if isinstance(c, Set) else c))
    return frame


def open_parquet(db: ScratchDatabase, path: Path, name: str) -> RawTable:
    """Open a Parquet file."""
    return open_relation(db, f"read_parquet({db.bind_path(path)}, hive_partitioning = false)", name)


def open_relation(
    db: ScratchDatabase, relation: str, name: str, names: list[str] | None = None
) -> RawTable:
    """Open an SQL relation as its flattened columns. `names` replace those that DuckDB gives."""
    described = db.connection.sql(f"FROM {relation}")
    aliases = [f"c{i}" for i in range(len(described.columns))]
    relation = f"{relation} AS source({', '.join(aliases)})"
    columns = zip(names or described.columns, aliases, described.types, strict=True)
    leaves = [leaf for column in columns for leaf in _leaf_columns(*column)]
    cells = ", ".join(f"coalesce(({leaf.sql})::VARCHAR, '')" for leaf in leaves)
    rows = db.run(f"SELECT {cells} FROM {relation} LIMIT {SAMPLE_ROWS}")
    sampled = [replace(leaf, sample=[row[i] for row in rows]) for i, leaf in enumerate(leaves)]
    return RawTable(name, relation, sampled, is_text=False)


def _leaf_columns(name: str, sql: str, type_: Any) -> Iterator[RawColumn]:
    """Yield a column of text, or of lists of text, for each plain field within a column."""
    if type_.id == "struct":
        for position, (key, child) in enumerate(type_.children, 1):
            child_sql = f"struct_extract_at({sql}, {position})"
            yield from _leaf_columns(f"{name}.{key}", child_sql, child)
    elif type_.id in ("list", "array"):
        for leaf in _leaf_columns(name, "each", type_.children[0][1]):
            mapped = f"list_transform({sql}, lambda each: {leaf.sql})"
            yield replace(leaf, sql=f"flatten({mapped})" if leaf.is_list else mapped, is_list=True)
    elif type_.id in ("float", "double"):
        # One missing value turns a pandas column of ids into floats.
        whole = f"regexp_replace({sql}::VARCHAR, '[.]0$', '')"
        yield RawColumn(name, f"CASE WHEN NOT isnan({sql}) THEN {whole} END", is_number=True)
    else:
        is_integer = type_.id.endswith(("int", "integer"))
        is_number = is_integer or type_.id == "decimal"
        yield RawColumn(name, f"{sql}::VARCHAR", is_integer=is_integer, is_number=is_number)

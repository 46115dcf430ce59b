"""Opening sources whose values have types: Parquet, data frames and JSON Lines.

Every value is read as text, and a nested field becomes a column with a dotted name.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator, Set
from dataclasses import replace
from typing import Any

from ruletide.ingest.database import SAMPLE_ROWS, RawColumn, RawTable, ScratchDatabase
from ruletide.ingest.field_names import names_for_role
from ruletide.ingest.formats.text import TextFile
from ruletide.ingest.options import ReadOptions
from ruletide.model.errors import InputError
from ruletide.model.name_matching import fold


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


def open_jsonl(db: ScratchDatabase, text: TextFile, options: ReadOptions) -> RawTable:
    """Open JSON Lines: a record for each sale or each line of one, or a bare list of items."""
    table = db.unique_name()
    # A view is slower, but it does not hold the other readers' lines in memory.
    kind, lines = "TABLE" if db.readers.size == 1 else "VIEW", text.lines_sql(db)
    db.run(f"CREATE {kind} {table} AS SELECT nullif(trim(line), '') AS line FROM {lines}")

    def refuse(condition: str, problem: str, relation: str = table) -> None:
        tested = f"SELECT {condition} AS bad, row_number() OVER () - 1 AS row FROM {relation}"
        for (row,) in db.run(f"SELECT row FROM ({tested}) WHERE bad LIMIT 1"):
            raise InputError(f"{text.name}, line {row + 1}: {problem}")

    refuse("NOT json_valid(line)", "this is not JSON. Each line must be one whole record.")
    # This aggregate keeps all that it is given, so it gets one line of each structure.
    [(structure,)] = db.run(f"""SELECT json_group_structure(line::JSON) FROM (
        SELECT any_value(line) AS line
        FROM (SELECT line, row_number() OVER () AS row FROM {table})
        GROUP BY json_structure(line) ORDER BY min(row))""")
    shape = _with_text_types(json.loads(structure))
    if not isinstance(shape, dict | list):
        raise InputError(f"{text.name}: its lines must be all records, or all lists of items.")
    if isinstance(shape, list) and isinstance(shape[0], dict):
        raise InputError(f"{text.name} holds a list of records. Put each on a line of its own.")

    # DuckDB's own choice of types would turn some ids into dates and numbers.
    parsed = f"json_transform(line, {db.bind(json.dumps(shape))})"
    columns = f"unnest({parsed})" if isinstance(shape, dict) else f"{parsed} AS items"
    raw = open_relation(db, f"(SELECT {columns} FROM {table})", text.name)
    # A field whose type varies is read as text, which is right for 7 and "7" but not for a list.
    if '"JSON"' in structure:
        used = set(map(fold, options.columns + names_for_role("item", raw.column_names)))
        for column in (each for each in raw.columns if fold(each.name) in used):
            cells = column.sql if column.is_list else f"[{column.sql}]"
            nested = "lambda cell: cell[1] IN ('[', '{') AND json_valid(cell)"
            problem = f"{column.name!r} has a list or a record here, and plain values elsewhere."
            refuse(f"len(list_filter({cells}, {nested})) > 0", problem, raw.relation)
    numbers = set(_number_fields(json.loads(structure if type(shape) is dict else "{}")))
    typed = [replace(each, is_number=each.name in numbers) for each in raw.columns]
    return replace(raw, columns=typed, describe_row=lambda row: f"line {row + 1}", is_json=True)


def _number_fields(shape: Any, *path: str) -> Iterator[str]:
    """Yield the dotted name of each field of a JSON structure that holds only numbers."""
    if isinstance(shape, dict):
        for key, child in shape.items():
            yield from _number_fields(child, *path, key)
    elif isinstance(shape, list):
        yield from _number_fields(shape[0], *path)
    elif shape == "DOUBLE" or shape.endswith("INT"):
        yield ".".join(path)


def _with_text_types(shape: Any) -> Any:
    """Return a JSON structure, as DuckDB describes one, with the type of each value as text."""
    if isinstance(shape, dict):
        return {key: _with_text_types(child) for key, child in shape.items() if key} or "VARCHAR"
    return [_with_text_types(shape[0])] if isinstance(shape, list) else "VARCHAR"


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
    return RawTable(name, relation, sampled)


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

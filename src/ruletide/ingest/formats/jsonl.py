"""JSON Lines: a record for each sale or each line of one, or a bare list of items."""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Any

from ruletide.ingest.database import Database
from ruletide.ingest.formats.text import Text
from ruletide.ingest.formats.typed import open_typed
from ruletide.ingest.grid import Grid
from ruletide.ingest.names import candidates, fold
from ruletide.ingest.options import ReadOptions
from ruletide.model.errors import InputError


def open_jsonl(db: Database, text: Text, options: ReadOptions) -> Grid:
    table = db.fresh_name()
    kind = "TABLE" if db.share.size == 1 else "VIEW"  # slower, but it holds no other's share
    db.run(f"CREATE {kind} {table} AS SELECT nullif(trim(line), '') AS line FROM {text.lines(db)}")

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
    shape = _as_text(json.loads(structure))
    if not isinstance(shape, dict | list):
        raise InputError(f"{text.name}: its lines must be all records, or all lists of items.")
    if isinstance(shape, list) and isinstance(shape[0], dict):
        raise InputError(f"{text.name} holds a list of records. Put each on a line of its own.")
    if "op" in shape and "items" in shape:
        refuse(
            "(line ->> 'op') IN ('append', 'replace', 'void')",
            "this event changes an earlier sale. Feed such events to a Miner, which applies them.",
        )

    # DuckDB's own choice of types would turn some ids into dates and numbers.
    parsed = f"json_transform(line, {db.value(json.dumps(shape))})"
    columns = f"unnest({parsed})" if isinstance(shape, dict) else f"{parsed} AS items"
    grid = open_typed(db, f"(SELECT {columns} FROM {table})", text.name)
    # A field whose type varies is read as text, which is right for 7 and "7" but not for a list.
    if '"JSON"' in structure:
        used = set(map(fold, options.columns + candidates("item", grid.names)))
        for field in (each for each in grid.fields if fold(each.name) in used):
            cells = field.sql if field.is_list else f"[{field.sql}]"
            nested = "lambda cell: cell[1] IN ('[', '{') AND json_valid(cell)"
            refuse(
                f"len(list_filter({cells}, {nested})) > 0",
                f"{field.name!r} has a list or a record here, and plain values elsewhere.",
                grid.relation,
            )
    return replace(grid, locate=lambda row: f"line {row + 1}")


def _as_text(shape: Any) -> Any:
    """The same structure, with every value read as text."""
    if isinstance(shape, dict):
        return {key: _as_text(child) for key, child in shape.items() if key} or "VARCHAR"
    return [_as_text(shape[0])] if isinstance(shape, list) else "VARCHAR"

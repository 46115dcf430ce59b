"""Opening JSON, and the records that a plugin's reader returns, by way of JSON Lines."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import msgspec

from ruletide.ingest.database import RawTable, ScratchDatabase
from ruletide.ingest.field_names import names_for_role
from ruletide.ingest.formats.json_documents import JSON_ERRORS, arrays_of_sales, is_document
from ruletide.ingest.formats.parquet_and_frames import open_relation
from ruletide.ingest.formats.text import HEAD_BYTES, TextFile
from ruletide.ingest.options import ReadOptions
from ruletide.ingest.table import Report
from ruletide.model.errors import InputError
from ruletide.model.name_matching import fold


def open_json(
    db: ScratchDatabase, text: TextFile, options: ReadOptions, report: Report
) -> RawTable:
    """Open JSON Lines, an array of records or of lists, or an object that wraps such an array."""
    with text.path.open("rb") as file:
        is_json = file.read(HEAD_BYTES).lstrip().startswith((b"[", b"{"))
        file.seek(0)
        if not (is_json and is_document(file, options.columns, is_finished=True)):
            return _open_lines(db, text, options, "line")
    document = text.path.read_bytes()
    try:
        arrays = arrays_of_sales(document, options.columns)
    except JSON_ERRORS as error:
        offset = re.search(r"\(byte (\d+)\)", str(error))
        line = document.count(b"\n", 0, int(offset[1]) if offset else -1) + 1
        raise InputError(f"{text.name}, line {line}: this is not JSON: {error}") from None
    if len(arrays) > 1:
        paths = ", ".join(repr(each.path) for each in arrays[:20])
        raise InputError(f"{text.name} has several arrays: {paths}. Save the one of sales alone.")
    if arrays and arrays[0].path:
        report.guessed["array"] = repr(arrays[0].path)
    rows = arrays[0].rows if arrays else [document]
    # In JSON a line break is only white space.
    return _open_encoded(db, (bytes(row).replace(b"\n", b" ") for row in rows), text.name, options)


def open_records(
    db: ScratchDatabase, records: Iterable[Any], name: str, options: ReadOptions
) -> RawTable:
    """Open dicts, or lists of items."""
    encoder = msgspec.json.Encoder(enc_hook=_plain_value, decimal_format="number")
    return _open_encoded(db, map(encoder.encode, records), name, options)


def _plain_value(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)  # NumPy's values have it


def _open_encoded(
    db: ScratchDatabase, records: Iterable[bytes], name: str, options: ReadOptions
) -> RawTable:
    text = TextFile(name, db.scratch_file())
    with text.path.open("wb") as file:
        file.writelines(record + b"\n" for record in records)
        if not file.tell():
            raise InputError(f"{name} has no rows.")
    return _open_lines(db, text, options, "record")


def _open_lines(db: ScratchDatabase, text: TextFile, options: ReadOptions, unit: str) -> RawTable:
    """Open JSON Lines: a record for each sale or each line of one, or a bare list of items.

    `unit` is what messages call a line.
    """
    text.check_line_lengths(unit)
    table = db.unique_name()
    # A view is slower, but it does not hold the other readers' lines in memory.
    kind, lines = "TABLE" if db.readers.size == 1 else "VIEW", text.lines_sql(db)
    db.run(f"CREATE {kind} {table} AS SELECT nullif(trim(line), '') AS line FROM {lines}")

    def refuse(condition: str, problem: str, relation: str = table) -> None:
        tested = f"SELECT {condition} AS bad, row_number() OVER () - 1 AS row FROM {relation}"
        for (row,) in db.run(f"SELECT row FROM ({tested}) WHERE bad LIMIT 1"):
            raise InputError(f"{text.name}, {unit} {row + 1}: {problem}")

    refuse("NOT json_valid(line)", "this is not JSON. Each line must be one whole record.")
    # This aggregate keeps all that it is given, so it gets one line of each structure.
    [(structure,)] = db.run(f"""SELECT json_group_structure(line::JSON) FROM (
        SELECT any_value(line) AS line
        FROM (SELECT line, row_number() OVER () AS row FROM {table})
        GROUP BY json_structure(line) ORDER BY min(row))""")
    shape = _with_text_types(json.loads(structure))
    if not isinstance(shape, dict | list):
        raise InputError(f"{text.name}: its {unit}s must be all records, or all lists of items.")
    if isinstance(shape, list) and isinstance(shape[0], dict):
        raise InputError(f"{text.name}: each {unit} is a list of records, where one is needed.")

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
    return replace(
        raw, columns=typed, describe_row=lambda row: f"{unit} {row + 1}", is_json=True, is_text=True
    )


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

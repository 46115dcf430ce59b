"""Telling JSON Lines from a file that is one JSON value, and finding the sales in such a value."""

from __future__ import annotations

import re
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice, pairwise
from typing import IO, Any, NamedTuple

import msgspec
from msgspec import Raw

from ruletide.ingest.field_names import name_matches, names_for_role
from ruletide.model.name_matching import fold

JSON_ERRORS = (msgspec.DecodeError, RecursionError)

_SAMPLE_LINES = _SAMPLE_MEMBERS = 50
_ARRAY_OF_ROWS = re.compile(rb"\[\s*+[\[{]")
#: What a sale calls its own list of lines.
_LINES = "(line|order|cart|basket|sale|receipt)?(items?|lines?|products|articles|positions)"


class RowArray(NamedTuple):
    """An array of records or of lists at a dotted `path`, in an object that has the `siblings`."""

    path: str
    siblings: list[str]
    rows: list[Raw]


def is_record_or_list(line: bytes) -> bool:
    """Return whether a line is one whole JSON object or array."""
    with suppress(*JSON_ERRORS):
        return line.lstrip().startswith((b"[", b"{")) and bool(msgspec.json.decode(line, type=Raw))
    return False


def is_document(stream: IO[bytes], columns: Sequence[str], is_finished: bool) -> bool:
    """Return whether a file that starts with `[` or `{` is one JSON value, and not JSON Lines.

    A file of one sale on one line is JSON Lines. `columns` are the fields that the user named. A
    file that `is_finished` will gain no lines, so its one broken line may be a wrapper's.
    """
    filled = filter(None, (line.removeprefix(BOM_UTF8).lstrip() for line in stream))
    lines = list(islice(filled, _SAMPLE_LINES))
    if len(lines) == 1:
        if _ARRAY_OF_ROWS.match(lines[0]):
            return True
        if is_record_or_list(lines[0]):
            return len(arrays_of_sales(lines[0], columns)) == 1
        # DuckDB allows a trailing comma, and would take all of such a wrapper for one sale.
        return is_finished and bool(_ARRAY_OF_ROWS.search(lines[0]))
    is_whole = list(map(is_record_or_list, lines))
    # Within one value, a comma would stand between two such lines.
    if not lines or is_whole[0] or any(map(all, pairwise(is_whole))):
        return False
    start = b"".join(lines)
    try:
        return bool(_ARRAY_OF_ROWS.match(start) or msgspec.json.decode(start, type=Raw))
    except JSON_ERRORS as error:
        return len(lines) == _SAMPLE_LINES and "truncated" in str(error)


def arrays_of_sales(document: bytes, columns: Sequence[str]) -> list[RowArray]:
    """Return the arrays of a JSON value that may hold its sales: none if it is itself a sale."""
    arrays = list(_row_arrays(msgspec.json.decode(document, type=Raw), "", []))
    if evident := [each for each in arrays if not each.path or _holds_baskets(each)]:
        return evident
    return [] if any(_holds_lines(each, columns) for each in arrays) else arrays


def _row_arrays(value: Raw, path: str, siblings: list[str]) -> Iterator[RowArray]:
    view = memoryview(value)
    if _ARRAY_OF_ROWS.match(view):
        yield RowArray(path, siblings, msgspec.json.decode(value, type=list[Raw]))
    elif view[0] == ord("{"):
        fields = msgspec.json.decode(value, type=dict[str, Raw])
        names = list(fields)
        for name, field in fields.items():
            yield from _row_arrays(field, f"{path}.{name}" if path else name, names)


def _holds_baskets(array: RowArray) -> bool:
    """Return whether an array's members are lists of items, or have lists of lines."""

    def is_basket(row: Any) -> bool:
        if not isinstance(row, dict):
            return isinstance(row, list) and not _is_named_as_lines(array.path)
        return any(isinstance(row[name], list) for name in filter(_is_named_as_lines, row))

    has_id = names_for_role("basket", array.siblings)
    rows = map(msgspec.json.decode, array.rows[:_SAMPLE_MEMBERS])
    return not has_id and any(map(is_basket, rows))


def _holds_lines(array: RowArray, columns: Sequence[str]) -> bool:
    """Return whether an array seems to be the lines of one sale."""
    is_named = any(fold(name).startswith(fold(f"{array.path}.")) for name in columns)
    if is_named or _is_named_as_lines(array.path):
        return True
    return bool(names_for_role("basket", array.siblings))


def _is_named_as_lines(name: str) -> bool:
    return name_matches(name, _LINES)

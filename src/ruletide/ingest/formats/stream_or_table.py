"""Telling a log of JSON lines, which a run tails, from a table, which it reads whole."""

from __future__ import annotations

import re
from codecs import BOM_UTF8
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ruletide.hooks.registry import find_readers
from ruletide.ingest.formats.json_documents import is_document, is_record_or_list
from ruletide.ingest.formats.source_file import decompressed, find_reader
from ruletide.ingest.formats.text import HEAD_BYTES

#: The first line of a JSON value that goes on over several lines.
_OPEN_DOCUMENT = re.compile(rb"\[|\{|[\[{].*[\[{]|\[\s*[\[{].*,|\[\s*(\{.*\}|\[.*\])")


def table_type(lines: Sequence[bytes], plugins: Any = ()) -> str | None:
    """Return the file type of a pipe that starts with these lines, if it is plainly a table."""
    head = b"\n".join(lines)[:HEAD_BYTES]
    reader = find_reader(find_readers(plugins), "", head)
    if reader and reader.obj.name != "jsonl" and (len(lines) > 1 or b"\0" in head):
        return reader.obj.name
    lines = [line.removeprefix(BOM_UTF8).strip() for line in lines]
    if lines and _OPEN_DOCUMENT.fullmatch(lines[0]):
        return "json"
    if len(lines) < 2 or any(line.startswith((b"{", b"[")) for line in lines):
        return None
    return "dat" if re.fullmatch(rb"[\d \r\n]+", head) else "csv"


def is_json_lines(path: Path, plugins: Any = (), columns: Sequence[str] = ()) -> bool:
    """Return whether a file is a stream of JSON lines, under whatever name.

    So it is unless it is plainly in another format: even if it is missing, empty or damaged.
    `plugins` may be a `Registry`, and `columns` are the fields that the user named.
    """
    if not path.is_file():
        return True
    try:
        with path.open("rb") as raw, decompressed(raw) as stream:
            head = stream.read(HEAD_BYTES)
            lines = list(map(bytes.strip, head.removeprefix(BOM_UTF8).strip().splitlines()))
            stream.seek(0)
            is_json = lines and lines[0].startswith((b"[", b"{"))
            if is_json and is_document(stream, columns, is_finished=False):
                return False
    except Exception:  # each decompressor has its own errors, which the stream's source reports
        return True
    is_binary = b"\0" in head
    # A binary file may have JSON in it, as a zip does that stores its member as it is.
    if not lines or (not is_binary and any(map(is_record_or_list, lines))):
        return True
    if reader := find_reader(find_readers(plugins), path.name, head):
        return reader.obj.name == "jsonl"
    is_delimited = len(lines) > 1 and not is_binary and re.search(rb"[,;\t|]", head)
    return not is_delimited or any(line.startswith((b"[", b"{")) for line in lines)

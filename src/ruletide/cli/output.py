"""Opening the command line's output: the writer for its format, and the file that it writes to."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from io import TextIOWrapper
from pathlib import Path
from typing import cast

from ruletide.cli.diary_writer import DiaryWriter
from ruletide.cli.flag_groups import OutputOptions
from ruletide.cli.page_writer import PageWriter
from ruletide.cli.table_writer import TableWriter
from ruletide.cli.writers import (
    CsvWriter,
    JsonWriter,
    ParquetWriter,
    PmmlWriter,
    Writer,
)
from ruletide.model.errors import OptionError

_WRITERS: dict[str, type[Writer]] = {
    "table": TableWriter,
    "json": JsonWriter,
    "csv": CsvWriter,
    "parquet": ParquetWriter,
    "pmml": PmmlWriter,
    "html": PageWriter,
}
#: File extensions that imply a format, besides each format's own name.
_EXTENSION_FORMATS = {"": "table", "txt": "table", "jsonl": "json", "ndjson": "json"}


@contextmanager
def open_writer(
    output: OutputOptions, *inputs: str, series: bool = False, changes: bool = False
) -> Iterator[Writer]:
    """Yield a writer as the flags ask. Call it before the work, to refuse a bad path early.

    With no format, the path's extension gives it. `inputs` are files that must not be overwritten.
    `series` says that a snapshot will be written for each boundary, and `changes` that it has news.
    """
    path, writer = output.path, _WRITERS[format_of(output)]
    if changes and writer is TableWriter:
        writer = DiaryWriter
    with open_stream(path, inputs) as out, closing(writer(out, series, output.rows)) as opened:
        yield opened


def format_of(output: OutputOptions) -> str:
    """Return the format that was asked for, or else the one that the path's extension implies."""
    extension = output.path.suffix[1:].lower() if output.path else ""
    format = output.format or _EXTENSION_FORMATS.get(extension, extension)
    if format not in _WRITERS:
        raise OptionError(f"the name {str(output.path)!r} doesn't say which --format to write")
    return format


def open_stream(path: Path | None, inputs: Sequence[str]) -> AbstractContextManager[TextIOWrapper]:
    """Open stdout, a special file as it is, or a temporary file that will replace `path`."""
    if path is None:
        return nullcontext(cast(TextIOWrapper, sys.stdout))
    if path.exists() and not path.is_file():  # such as a named pipe, which can't be replaced
        return _create(path, path)
    if path.exists() and any(Path(each).exists() and path.samefile(each) for each in inputs):
        raise OptionError(f"--output {str(path)!r} would overwrite the input")
    return _replacing(path)


@contextmanager
def _replacing(path: Path) -> Iterator[TextIOWrapper]:
    """Yield a temporary file beside `path`, which replaces it if the block succeeds."""
    target = path.resolve()
    temporary = target.with_name(f".ruletide-{os.urandom(6).hex()}.tmp")
    try:
        with _create(temporary, path) as out:
            if target.exists():
                shutil.copymode(target, temporary)
            yield out
        temporary.replace(target)
    finally:
        if temporary.exists():
            temporary.unlink()


def _create(path: Path, shown_as: Path) -> TextIOWrapper:
    """Open a file for writing. An error names `shown_as`, the path that the user typed."""
    try:
        return path.open("w", encoding="utf-8")
    except OSError as error:
        raise OptionError(f"can't write --output {str(shown_as)!r}: {error.strerror}") from None

"""The output flags: where results go, and in which format."""

from __future__ import annotations

import io
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, cast

import msgspec
from msgspec import Meta

from ruletide.cli.flags import FlagGroup
from ruletide.model.errors import OptionError

if TYPE_CHECKING:
    from ruletide.cli.writers import Writer

#: Each format has a class in `writers`.
Format = Literal["table", "json", "csv", "parquet", "html"]
_BY_EXTENSION: dict[str, Format] = {
    ".txt": "table",
    ".json": "json",
    ".jsonl": "json",
    ".ndjson": "json",
    ".csv": "csv",
    ".parquet": "parquet",
    ".html": "html",
}


class OutputOptions(msgspec.Struct, frozen=True, kw_only=True):
    """How to write results."""

    format: Annotated[
        Format | None, Meta(description="A table, unless the name of the output says otherwise.")
    ] = None
    output: Annotated[
        str | None, Meta(description="The file to write. It is replaced only if all goes well.")
    ] = None
    rows: Annotated[
        int | None, Meta(description="The most rows that a table shows; 0 for all. Default: 50.")
    ] = None

    def __post_init__(self) -> None:
        if (self.rows or 0) < 0:
            raise OptionError(f"--rows takes a number of rows, or 0 for all, not {self.rows}")

    @property
    def path(self) -> Path | None:
        """The file to write, or None for stdout."""
        return None if self.output in (None, "-") else Path(str(self.output))

    @contextmanager
    def open(self, *inputs: str | Path, series: bool = False) -> Iterator[Writer]:
        """Yield the format's writer. Enter this before the work, to refuse a bad path early.

        `inputs` are files that must not be overwritten. `series` says that a snapshot will be
        written for each boundary.
        """
        from ruletide.cli.writers import WRITERS

        writer = WRITERS[self.format or self._implied_format()]
        with self._stream(inputs) as out, closing(writer(out, series, self.rows)) as opened:
            yield opened

    def _implied_format(self) -> Format:
        extension = self.path.suffix.lower() if self.path else ""
        if extension and extension not in _BY_EXTENSION:
            raise OptionError(f"the name {self.output!r} doesn't say which --format to write")
        return _BY_EXTENSION.get(extension, "table")

    @contextmanager
    def _stream(self, inputs: tuple[str | Path, ...]) -> Iterator[io.TextIOWrapper]:
        """Yield stdout, a special file as it is, or a temporary file that replaces the output."""
        path = self.path
        if path is None:
            yield cast(io.TextIOWrapper, sys.stdout)
        elif path.exists() and not path.is_file():  # such as a named pipe, which can't be replaced
            with _create(path, path) as out:
                yield out
        elif path.exists() and any(Path(each).exists() and path.samefile(each) for each in inputs):
            raise OptionError(f"--output {self.output!r} would overwrite the input")
        else:
            with _replacing(path) as out:
                yield out


@contextmanager
def _replacing(path: Path) -> Iterator[io.TextIOWrapper]:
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


def _create(path: Path, shown_as: Path) -> io.TextIOWrapper:
    """Open a file for writing. An error names `shown_as`, the path that the user typed."""
    try:
        return path.open("w", encoding="utf-8")
    except OSError as error:
        raise OptionError(f"can't write --output {str(shown_as)!r}: {error.strerror}") from None


OutputFlags = Annotated[
    OutputOptions,
    FlagGroup(
        OutputOptions,
        "Output",
        flag_names={"output": ("--output", "-o")},
        metavars={"output": "FILE"},
    ),
]

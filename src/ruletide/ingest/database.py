"""The private DuckDB database behind one call of `read`, and the raw tables that it selects."""

from __future__ import annotations

import glob
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from ruletide.ingest.reader_group import SINGLE_READER, ReaderGroup
from ruletide.model.errors import InputError
from ruletide.model.name_matching import did_you_mean, fold

if TYPE_CHECKING:  # DuckDB is slow to import, so that waits until something is read.
    import duckdb

#: Guesses about a table are made from this many rows at its top.
SAMPLE_ROWS = 500


@dataclass(frozen=True, eq=False)
class RawColumn:
    """A source's column. Its `sql` gives text or a list of texts; `sample` has its first cells."""

    name: str
    sql: str
    sample: list[str] = field(default_factory=list)
    is_list: bool = False
    is_integer: bool = False
    is_number: bool = False  # the source types it so, and its decimal mark is a point
    time_problem: str | None = None  # why its cells can't be trusted as times


@dataclass(frozen=True)
class RawTable:
    """A source of any format, as the `columns` of an SQL `relation`.

    `describe_row` names a row for messages, given its index. `check_scan` raises `InputError` if
    the last scan passed over a broken row. If it `is_verbatim`, its items are tokens, whose
    spelling is left alone. If it `is_json`, its rows are records such as a stream's messages.
    `amounts` names the column of money, in a format that has one. If it `is_text`, a blank row is
    only an empty line.
    """

    name: str
    relation: str
    columns: list[RawColumn]
    describe_row: Callable[[int], str] = lambda row: f"row {row + 1}"
    check_scan: Callable[[], None] = lambda: None
    is_verbatim: bool = False
    is_json: bool = False
    amounts: str | None = None
    is_text: bool = True

    @property
    def column_names(self) -> list[str]:
        return [column.name for column in self.columns]

    def column(self, name: str) -> RawColumn:
        """Return the column of that name, in another case or spacing if need be."""
        exact = [column for column in self.columns if column.name == name]
        found = exact or [column for column in self.columns if fold(column.name) == fold(name)]
        if len(found) == 1:
            return found[0]
        if found:
            raise InputError(f"{self.name} has {len(found)} columns called {name!r}. Rename one.")
        hint = did_you_mean(name, self.column_names)
        raise InputError(f"{self.name} has no column {name!r}.{hint} {self.describe_columns()}")

    def describe_columns(self) -> str:
        """Return a sentence that lists the columns, for a message."""
        shown = ", ".join(map(repr, self.column_names[:100]))
        return f"Its columns are {shown}{', ...' if len(self.columns) > 100 else '.'}"


@dataclass
class ScratchDatabase:
    """A DuckDB connection and a scratch folder. Outside text enters SQL only through `bind`."""

    connection: duckdb.DuckDBPyConnection
    folder: Path
    readers: ReaderGroup
    _serial: Iterator[int] = field(default_factory=count)

    def unique_name(self) -> str:
        return f"t{next(self._serial)}"

    def scratch_file(self) -> Path:
        return self.folder / self.unique_name()

    def bind(self, value: object) -> str:
        """Return an SQL expression for `value`, which is bound to a variable and never parsed."""
        name = self.unique_name()
        self.connection.execute(f"SET VARIABLE {name} = ?", [value])
        return f"getvariable('{name}')"

    def bind_path(self, path: Path) -> str:
        """Return an SQL expression for just this file: DuckDB would expand `*`, `[` and `~`."""
        return self.bind(glob.escape(str(path.absolute())))

    def run(self, sql: str) -> list[tuple[Any, ...]]:
        """Execute a statement, and return its rows."""
        return self.connection.execute(sql).fetchall()

    def fetch_arrays(self, sql: str) -> list[NDArray[Any]]:
        """Execute a query, and return its columns."""
        return list(self.connection.execute(sql).fetchnumpy().values())


def open_duckdb(**settings: Any) -> duckdb.DuckDBPyConnection:
    """Return an empty database that loads no extensions, and prints no progress bar."""
    import duckdb

    off = "autoinstall_known_extensions", "autoload_known_extensions", "python_enable_replacements"
    connection = duckdb.connect(config=dict.fromkeys(off, False) | settings)
    # In a notebook without ipywidgets there is no bar, and the setting is refused.
    with suppress(duckdb.InvalidInputException):
        connection.execute("SET enable_progress_bar = false")
    return connection


@contextmanager
def connect(readers: ReaderGroup = SINGLE_READER) -> Iterator[ScratchDatabase]:
    """Open an empty database, and delete its files afterwards."""
    with (
        TemporaryDirectory(prefix="ruletide-") as folder,
        open_duckdb(temp_directory=folder) as connection,
        _as_keyboard_interrupt(),
    ):
        yield ScratchDatabase(connection, Path(folder), readers)


@contextmanager
def _as_keyboard_interrupt() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if error.args == ("Query interrupted",):  # how DuckDB reports Ctrl-C
            raise KeyboardInterrupt from None
        raise


@contextmanager
def wrap_read_errors(name: str) -> Iterator[None]:
    """Turn a failure to open or parse a source into an `InputError` that names it."""
    import duckdb

    try:
        with _as_keyboard_interrupt():
            yield
    except OSError as error:
        raise InputError(f"can't read {name}: {error.strerror or error}") from error
    except duckdb.Error as error:
        raise InputError(f"can't read {name}: {str(error).splitlines()[0]}") from error

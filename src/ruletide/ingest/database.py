"""The private DuckDB that parses and groups for one call of `read`."""

from __future__ import annotations

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
from numpy.typing import NDArray

from ruletide.ingest.share import ALONE, Share
from ruletide.model.errors import InputError


class Database:
    """A connection and a scratch folder. Text from outside enters SQL only through `value`."""

    def __init__(self, connection: duckdb.DuckDBPyConnection, folder: Path, share: Share) -> None:
        self.connection = connection
        self.share = share
        self._folder = folder
        self._serial = count()

    def fresh_name(self) -> str:
        return f"t{next(self._serial)}"

    def scratch_file(self) -> Path:
        return self._folder / self.fresh_name()

    def value(self, value: object) -> str:
        """An SQL expression for `value`, which is bound and never parsed."""
        name = self.fresh_name()
        self.connection.execute(f"SET VARIABLE {name} = ?", [value])
        return f"getvariable('{name}')"

    def path(self, path: Path) -> str:
        """An SQL expression for just this file: DuckDB would expand `*`, `[` and `~`."""
        return self.value(glob.escape(str(path.absolute())))

    def run(self, sql: str) -> list[tuple[Any, ...]]:
        return self.connection.execute(sql).fetchall()

    def arrays(self, sql: str) -> list[NDArray[Any]]:
        columns: dict[str, Any] = self.connection.execute(sql).fetchnumpy()
        return list(columns.values())


@contextmanager
def connect(share: Share = ALONE) -> Iterator[Database]:
    with TemporaryDirectory(prefix="ruletide-") as folder:
        config: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "temp_directory": folder,
        }
        with duckdb.connect(config=config) as connection:
            # It would print among the results.
            connection.execute("SET enable_progress_bar = false")
            try:
                yield Database(connection, Path(folder), share)
            except RuntimeError as error:
                if error.args == ("Query interrupted",):  # what DuckDB makes of Ctrl-C
                    raise KeyboardInterrupt from None
                raise


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Turn a failure to open or parse a source into an `InputError` that names it."""
    try:
        yield
    except OSError as error:
        raise InputError(f"can't read {name}: {error.strerror or error}") from error
    except duckdb.Error as error:
        raise InputError(f"can't read {name}: {str(error).splitlines()[0]}") from error

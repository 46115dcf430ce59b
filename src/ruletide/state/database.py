"""The SQLite database in a state folder: its records, format version, lock and errors."""

from __future__ import annotations

import os
import shutil
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self, TypeVar

import msgspec

from ruletide.model.errors import StateError

T = TypeVar("T")

FORMAT = 2
_APPLICATION_ID = int.from_bytes(b"RULE")
_SCHEMA = f"""
BEGIN;
CREATE TABLE records (number INTEGER PRIMARY KEY, kind TEXT NOT NULL, data BLOB NOT NULL);
CREATE INDEX records_by_kind ON records (kind);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT};
COMMIT;
PRAGMA journal_mode = WAL;
"""
#: The database's name in a state folder.
DATABASE_FILENAME = "state.sqlite"
LAST_RECORD = 2**63 - 1


class InUse(StateError):
    """Another process has the state folder open for writing."""


class StateDatabase:
    """An open state folder. One process may write it while any number read it.

    Use it from one thread. Every failure is raised as a `StateError` that says how to go on.
    """

    def __init__(self, folder: str | os.PathLike[str], *, write: bool) -> None:
        self.folder = Path(folder)
        file = self.folder / DATABASE_FILENAME
        with self._as_state_errors(), ExitStack() as opened:
            if write:
                self.folder.mkdir(parents=True, exist_ok=True)
                # The system drops a lock on a file when its process dies, however that happens.
                lock = opened.enter_context(closing(_connect(self.folder / "lock", "rwc", 0)))
                lock.executescript("PRAGMA journal_mode = MEMORY; BEGIN EXCLUSIVE")
                if not file.exists():
                    _create(file)
            elif not file.is_file():
                raise StateError(f"there is no saved state in {self.folder}")
            if not file.stat().st_size:  # SQLite would take it for a new one, and delete its log
                raise self.damaged(f"{DATABASE_FILENAME} is empty")
            if not (write or os.access(self.folder, os.W_OK) or _sibling(file, "shm").exists()):
                # Even to read, SQLite must make files beside it, unless a writer has made them.
                file = _copy(file, Path(opened.enter_context(TemporaryDirectory())))
            mode = "rw" if write else "ro"
            self._connection = opened.enter_context(closing(_connect(file, mode)))
            self._check_format()
            self._opened = opened.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._opened.close()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Open a transaction that is atomic and durable. A reader sees one consistent state."""
        with self._as_state_errors(), self._connection:
            self._connection.execute("BEGIN")
            n_changes = self._connection.total_changes
            yield self._connection
            # The format is raised only by a write, so an older ruletide can open it until then.
            if self._was_older and self._connection.total_changes > n_changes:
                self._connection.execute(f"PRAGMA user_version = {FORMAT}")

    def put(self, kind: str, record: object) -> int:
        """Store a record with its checksum, within a transaction, and return its number."""
        data = msgspec.msgpack.encode(record)
        row = kind, zlib.crc32(data).to_bytes(4) + data
        cursor = self._connection.execute("INSERT INTO records (kind, data) VALUES (?, ?)", row)
        return cursor.lastrowid or 0

    def get(self, kind: str, type: type[T]) -> Iterator[tuple[int, T]]:
        """Yield the number and the value of each record of a kind, oldest first."""
        # One at a time, so that neither all of them nor an open cursor is held between two.
        query = "SELECT number, data FROM records WHERE kind = ? AND number > ? ORDER BY 1 LIMIT 1"
        number = 0
        while rows := self._connection.execute(query, (kind, number)).fetchall():
            [(number, data)] = rows
            if not isinstance(data, bytes) or zlib.crc32(data[4:]).to_bytes(4) != data[:4]:
                raise self.damaged(f"record {number} fails its checksum")
            yield number, msgspec.msgpack.decode(data[4:], type=type)

    def delete(self, kind: str, up_to: int = LAST_RECORD) -> None:
        """Delete the records of a kind whose numbers are at most `up_to`."""
        query = "DELETE FROM records WHERE kind = ? AND number <= ?"
        self._connection.execute(query, (kind, up_to))

    def damaged(self, cause: object) -> StateError:
        """Return the error to raise when the state is found to be damaged."""
        return StateError(
            f"the state in {self.folder} is damaged ({cause}). Restore that folder from a backup, "
            "or move it away to start afresh."
        )

    def _check_format(self) -> None:
        execute = self._connection.execute
        if execute("PRAGMA application_id").fetchall() != [(_APPLICATION_ID,)]:
            raise self.damaged("it is not ruletide's")
        [(version,)] = execute("PRAGMA user_version").fetchall()
        if version > FORMAT:
            raise StateError(
                f"the state in {self.folder} has format {version}, from a later ruletide; "
                f"this one reads up to format {FORMAT}"
            )
        self._was_older = version < FORMAT
        self._connection.executescript(
            "PRAGMA synchronous = FULL; PRAGMA secure_delete = OFF;"
            "PRAGMA journal_size_limit = 8000000"
        )

    @contextmanager
    def _as_state_errors(self) -> Iterator[None]:
        try:
            yield
        except msgspec.DecodeError as error:
            raise self.damaged(error) from error
        except (sqlite3.DatabaseError, OSError) as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise self.damaged(error) from error
            if code == sqlite3.SQLITE_BUSY:
                raise InUse(
                    f"another process is using the state in {self.folder}; stop it, or give this "
                    "one a folder of its own"
                ) from error
            if code == sqlite3.SQLITE_TOOBIG:
                raise StateError(
                    f"a record for the state in {self.folder} is larger than SQLite can hold. "
                    "What was last saved is whole: go on with a shorter window, or report this."
                ) from error
            raise StateError(
                f"the state in {self.folder} can't be used: {error}. What was last saved is whole: "
                "see that the disk has room and the folder is writable, and start again."
            ) from error


def _create(file: Path) -> None:
    """Create the database under another name first, so a crash leaves no half-made file."""
    draft = _sibling(file, "draft")
    for left_over in draft, _sibling(file, "wal"), _sibling(file, "shm"):
        left_over.unlink(missing_ok=True)
    with closing(_connect(draft, "rwc")) as connection:
        connection.executescript(_SCHEMA)
    draft.replace(file)


def _copy(file: Path, folder: Path) -> Path:
    """Copy the database and its write-ahead log to a folder, and return the copy's path."""
    for part in filter(Path.exists, [file, _sibling(file, "wal")]):
        shutil.copyfile(part, folder / part.name)
    return folder / file.name


def _sibling(file: Path, suffix: str) -> Path:
    return file.with_name(f"{file.name}-{suffix}")


def _connect(file: Path, mode: str, timeout: float = 30) -> sqlite3.Connection:
    uri = f"{file.resolve().as_uri()}?mode={mode}"
    return sqlite3.connect(uri, timeout, uri=True, isolation_level=None, check_same_thread=False)

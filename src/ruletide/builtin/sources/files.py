"""The sources for a JSON Lines file, which keep reading through its rotations."""

from __future__ import annotations

import errno
import logging
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from ruletide.builtin.sources import log_file
from ruletide.builtin.sources.log_file import FilePosition, LogFile, RotatedFile, Unreadable
from ruletide.hooks.address import Address
from ruletide.hooks.source import MAX_MESSAGE_BYTES, Batch, Gap, Source
from ruletide.model.errors import InputError
from ruletide.model.tuning import tuning

#: No log is rotated twice within this time. So if a file is moved away this soon after its end was
#: read, no file was missed. A file that is emptied or deleted gets `tuning.truncation_grace_s`.
_MIN_ROTATION_INTERVAL_S = 60
_PERMANENT_ERRNOS = {
    *(errno.EACCES, errno.EPERM, errno.EISDIR, errno.ENOTDIR),
    *(errno.ELOOP, errno.ENAMETOOLONG, errno.ESPIPE),
}

_log = logging.getLogger("ruletide")


class FileSource(Source):
    """`PATH`: reads a JSON Lines file to its end."""

    name = "file"
    finite = True

    _file: LogFile  # the one being read

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._path = Path(address.path).absolute()
        self.label = f"file {self._path}"
        self._open_files: list[LogFile] = []
        self._previous: LogFile | None = None  # a second writer may still be appending to it
        self._has_partial_line = False
        with self._stopping_on_permanent_errors():
            if not self._path.is_file() and (self.finite or self._path.exists()):
                raise InputError(f"{address.path} is not a file. For a pipe, give - and use stdin.")

    def open(self, position: Any) -> None:
        self._opened_at, self._reached_end_at = time.monotonic(), -float("inf")
        self._last_position = position and FilePosition(*position)
        with self._stopping_on_permanent_errors():
            if self._last_position:
                self._resume(self._last_position)
            else:
                self._switch_to(LogFile(self._path))

    def read(self, limit: int, timeout: float) -> Batch:
        with self._stopping_on_permanent_errors():
            try:
                return self._read(limit, timeout)
            except Unreadable as error:
                files = log_file.rotated_files(self._path)
                if (index := self._index_in(files)) is None:
                    raise
                raise Gap(str(error), _start_after(files, index)) from None

    def close(self) -> None:
        if self._has_partial_line:
            message = "%s ends in a half-written line, which was not read: %d bytes"
            _log.warning(message, self._file.path, self._file.lines.n_unfinished)
        for file in self._open_files:
            file.close()
        self._open_files, self._previous, self._has_partial_line = [], None, False

    def _read(self, limit: int, timeout: float) -> Batch:
        self._has_partial_line = False
        if lines := self._read_previous(limit):
            return Batch(lines)
        # Until a line is read, only a new rotated file shows that the file was copied and emptied.
        if not self._file.position.offset and self._is_live_file() and self._has_new_rotation():
            self._resume(self._file.position)
        if (lines := self._file.read(limit)) is not None:
            return self._batch(lines)
        if not self._file.is_intact():
            return self._after_truncation()
        if (batch := self._after_rotation(limit)) is not None:
            return batch
        is_final_run = self.finite and not self.has_state  # no later run can finish a partial line
        is_too_long = self._file.lines.n_unfinished > MAX_MESSAGE_BYTES  # whatever its end
        if is_final_run or is_too_long or self._file.lines.ends_in_json:
            return self._batch(self._file.finish(), ended=self.finite)
        self._has_partial_line = bool(self._file.lines.unfinished.strip())
        if self.finite:
            return Batch(ended=True)
        self._reached_end_at = time.monotonic()
        time.sleep(timeout)
        return self._batch([], drained=True)

    def _read_previous(self, limit: int) -> list[bytes] | None:
        """Return any lines that the previous file has gained since it was rotated.

        They are read only once the position is in the new file, so that no restart reads them
        again.
        """
        if not self._previous or not self._file.position.offset:
            return None
        lines = self._previous.read(limit) if self._previous.has_more else None
        if lines is None and not self._previous.stat.st_nlink:
            self._previous.close()
            self._previous = None
        return lines

    def _batch(self, lines: list[bytes], **flags: Any) -> Batch:
        """Return a batch of lines, with the position if that has moved."""
        position = self._file.position
        # Keep the previous file's end as the position: offset 0 identifies no file.
        if position == self._last_position or (self._last_position and not position.offset):
            return Batch(lines, **flags)
        self._last_position = position
        return Batch(lines, position, **flags)

    def _switch_to(self, file: LogFile) -> None:
        self.close()
        self._file, self._open_files = file, [file]
        if file.path == self._path and not file.position.offset:  # every rotated file is older
            rotated = log_file.rotated_files(self._path)
            file.mtime = max([file.mtime, *(old.mtime + 1 for old in rotated)])

    def _has_new_rotation(self) -> bool:
        return any(file.mtime >= self._file.mtime for file in log_file.rotated_files(self._path))

    def _is_live_file(self) -> bool:
        """Return whether the open file is still the one at the log's path."""
        return self._path.exists() and os.path.samestat(self._file.stat, self._path.stat())

    def _resume(self, position: FilePosition) -> None:
        """Switch to the file that holds a position. Raises `Gap` if it is gone."""
        if not (file := self._open_at(position)):
            later = None if position.mtime is None else FilePosition(0, mtime=position.mtime + 1)
            cause = f"{self._path} was replaced, and any lines that the old file gained are gone"
            raise Gap(cause, later)
        self._switch_to(file)

    def _open_at(self, position: FilePosition) -> LogFile | None:
        """Return the file that holds a position, opened there, or None if there is none."""
        files, since = log_file.rotated_files(self._path), position.mtime
        if not position.offset:
            later = [file for file in files if file.mtime >= (since or 0)]
            later.sort(key=lambda file: (file.mtime, file.stat.st_ino != position.inode))
            return LogFile(later[0].path if later else self._path)

        def distance(path: Path) -> tuple[bool, int, bool]:
            """Rank a file. Short files may be alike, so prefer the first written since then."""
            stat = path.stat()
            delay = 0 if since is None else stat.st_mtime_ns - since
            return delay < 0, abs(delay), stat.st_ino != position.inode

        paths = filter(Path.is_file, (self._path, *(file.path for file in files)))
        for path in sorted(paths, key=distance):
            with ExitStack() as opened, suppress(Unreadable):
                file = opened.enter_context(closing(LogFile(path)))
                if file.resume(position):
                    opened.pop_all()
                    return file
        return None

    def _after_truncation(self) -> Batch:
        """Resume in the copy of a file that was emptied in place, as by copytruncate."""
        try:
            self._resume(self._file.position)
        except Gap:
            lag_s = time.monotonic() - self._reached_end_at
            if lag_s > tuning.truncation_grace_s or self._has_new_rotation():
                raise
            _log.warning("%s was emptied; reading it from the start", self._path)
            last = self._file.finish()
            self._switch_to(LogFile(self._path))
            return Batch(last)
        return Batch()

    def _after_rotation(self, limit: int) -> Batch | None:
        """Take one step towards the next file. Return None if the writer has not moved on."""
        if self._is_live_file():
            return None
        stat, files = self._file.stat, log_file.rotated_files(self._path)
        index = self._index_in(files)
        newer = [file for file in files if file.mtime > stat.st_mtime_ns]
        later = newer if index is None else files[index + 1 :]
        has_new_lines = self._path.exists() and self._path.stat().st_size
        if not (has_new_lines or any(file.stat.st_size for file in later)):
            return None
        if self._file.has_more:
            return Batch()
        # The file may have been compressed, or replaced by a longer copy, as rsync and editors do.
        if index is None and not stat.st_nlink and (copy := self._open_at(self._file.position)):
            self._switch_to(copy)
            return Batch()
        if self._file.lines.n_unfinished:
            return self._batch(self._file.finish())
        if index is None:
            self._check_none_between(later, stat)
        elif number := log_file.missing_number(files, index):
            cause = f"{self._path}.{number} is gone, with any lines that were rotated into it"
            raise Gap(cause, _start_after(files, index))
        following = LogFile(later[0].path if later else self._path)
        previous = self._open_files.pop(0)  # so that the switch leaves it open
        self._switch_to(following)
        self._previous, self._open_files = previous, [following, previous]
        return self._batch(following.read(limit) or [])

    def _check_none_between(self, later: list[RotatedFile], stat: os.stat_result) -> None:
        """Raise `Gap` if later files may have vanished, as the open file has."""
        lag_s = time.monotonic() - max(self._reached_end_at, self._opened_at)
        max_lag_s = _MIN_ROTATION_INTERVAL_S if stat.st_nlink else tuning.truncation_grace_s
        if later or lag_s > max_lag_s:
            raise Gap(
                f"{self._path} was rotated while reading was behind, and the old file is no longer "
                "beside it, so files that followed that one may be gone too",
                FilePosition(0, mtime=stat.st_mtime_ns + 1),
            )

    def _index_in(self, files: list[RotatedFile]) -> int | None:
        """Return the open file's index among the rotated files, or None."""
        stat = self._file.stat
        return next((i for i, file in enumerate(files) if os.path.samestat(stat, file.stat)), None)

    @contextmanager
    def _stopping_on_permanent_errors(self) -> Iterator[None]:
        """Turn an `OSError` that no retry can cure into an `InputError`, which stops the run."""
        try:
            yield
        except OSError as error:
            if error.errno not in _PERMANENT_ERRNOS:
                raise
            path = error.filename or self._path
            raise InputError(f"{path} can't be read: {error.strerror}") from None


class FollowedSource(FileSource):
    """`PATH` with `follow`: reads a JSON Lines file as it grows and is rotated."""

    name = "follow"
    finite = False

    _seen_at = 0.0  # when a file was last at the path

    def open(self, position: Any) -> None:
        super().open(position)
        self._seen_at = time.monotonic()

    def read(self, limit: int, timeout: float) -> Batch:
        batch = super().read(limit, timeout)
        if self._path.exists():
            self._seen_at, self.problem = time.monotonic(), None
        elif time.monotonic() > self._seen_at + tuning.missing_file_grace_s:
            self.problem = f"{self._path} was moved or deleted, and no file has replaced it"
        return batch


def _start_after(files: list[RotatedFile], index: int) -> FilePosition:
    """Return the position at the start of the file that follows `files[index]`.

    At offset 0, a position means the first file that was written at its `mtime` or later.
    """
    if index + 1 < len(files):
        return FilePosition(0, inode=files[index + 1].stat.st_ino, mtime=files[index + 1].mtime)
    return FilePosition(0, mtime=files[index].mtime + 1)

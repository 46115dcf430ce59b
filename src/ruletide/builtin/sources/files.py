"""JSON Lines files, read on through their rotations."""

from __future__ import annotations

import errno
import logging
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from ruletide.builtin.sources.lines import USUAL_LINE_BYTES
from ruletide.builtin.sources.log_file import LogFile, Position, Unreadable
from ruletide.builtin.sources.rotations import Rotation, missing_number, rotations
from ruletide.hooks.address import Address
from ruletide.hooks.source import Batch, Gap, Source
from ruletide.model.errors import InputError
from ruletide.model.tuning import tuning

#: If a file is emptied or deleted within this many seconds of our reaching its end, we saw all
#: that we could. One that was only moved away is allowed longer, as no log is rotated so often.
_SHORTEST_ROTATION = 60
_PERMANENT = {
    *(errno.EACCES, errno.EPERM, errno.EISDIR, errno.ENOTDIR),
    *(errno.ELOOP, errno.ENAMETOOLONG, errno.ESPIPE),
}

_log = logging.getLogger("ruletide")


class FileSource(Source):
    """`PATH`: a JSON Lines file, to its end."""

    name = "file"
    finite = True

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._path = Path(address.path).absolute()
        self.label = f"file {self._path}"
        self._file: LogFile | None = None
        self._rotated: LogFile | None = None  # the one before, which a second writer may still have
        self._is_torn = False
        with self._stopping_on_permanent_errors():
            if not self._path.is_file() and (self.finite or self._path.exists()):
                raise InputError(f"{address.path} is not a file. For a pipe, give - and use stdin.")

    def open(self, position: Any) -> None:
        self._opened, self._at_end = time.monotonic(), -float("inf")
        self._given = position and Position(*position)
        with self._stopping_on_permanent_errors():
            if self._given:
                self._resume(self._given)
            else:
                self._turn_to(LogFile(self._path))

    def read(self, limit: int, timeout: float) -> Batch:
        with self._stopping_on_permanent_errors():
            try:
                return self._read(limit, timeout)
            except Unreadable as error:
                files = rotations(self._path)
                if (at := self._place_in(files)) is None:
                    raise
                raise Gap(str(error), _start_after(files, at)) from None

    def close(self) -> None:
        if self._file and self._is_torn:
            _log.warning(
                "%s ends in a half-written line, which was not read: %r",
                self._file.path,
                self._file.lines.unfinished[:200],
            )
        for file in filter(None, (self._file, self._rotated)):
            file.close()
        self._file, self._rotated, self._is_torn = None, None, False

    def _read(self, limit: int, timeout: float) -> Batch:
        assert self._file
        self._is_torn = False
        if lines := self._read_rotated(limit):
            return Batch(lines)
        if self._was_copied_before_any_line():
            self._resume(self._file.position)
        if (lines := self._file.read(limit * USUAL_LINE_BYTES)) is not None:
            return self._batch(lines)
        if not self._file.is_intact():
            return self._after_truncation()
        if (batch := self._after_rotation(limit)) is not None:
            return batch
        is_last_chance = self.finite and not self.has_state
        if is_last_chance or self._file.lines.ends_in_json:
            return self._batch(self._file.finish(), ended=self.finite)
        self._is_torn = bool(self._file.lines.unfinished.strip())
        if self.finite:
            return Batch(ended=True)
        self._at_end = time.monotonic()
        time.sleep(timeout)
        return self._batch([], drained=True)

    def _read_rotated(self, limit: int) -> list[bytes] | None:
        """Lines that the file before has gained, once no restart would go back to it for them."""
        assert self._file
        if not self._rotated or not self._file.position.offset:
            return None
        lines = self._rotated.read(limit * USUAL_LINE_BYTES) if self._rotated.has_more else None
        if lines is None and not self._rotated.stat.st_nlink:
            self._rotated.close()
            self._rotated = None
        return lines

    def _batch(self, lines: list[bytes], **flags: Any) -> Batch:
        assert self._file
        position = self._file.position
        # The end of the file before says more than the start of this one.
        if position == self._given or (self._given and not position.offset):
            return Batch(lines, **flags)
        self._given = position
        return Batch(lines, position, **flags)

    def _turn_to(self, file: LogFile) -> None:
        self.close()
        self._file = file
        if file.path == self._path and not file.position.offset:  # what is rotated so far is older
            file.mtime = max([file.mtime, *(old.mtime + 1 for old in rotations(self._path))])

    def _was_copied_before_any_line(self) -> bool:
        """Until a line is read, only a new rotation shows that the file was emptied in place."""
        assert self._file
        return not self._file.position.offset and self._is_current() and self._has_new_rotation()

    def _has_new_rotation(self) -> bool:
        assert self._file
        return any(file.mtime >= self._file.mtime for file in rotations(self._path))

    def _is_current(self) -> bool:
        assert self._file
        return self._path.exists() and os.path.samestat(self._file.stat, self._path.stat())

    def _resume(self, position: Position) -> None:
        if not (file := self._find(position)):
            later = None if position.mtime is None else Position(0, mtime=position.mtime + 1)
            cause = f"{self._path} was replaced, and any lines that the old file gained are gone"
            raise Gap(cause, later)
        self._turn_to(file)

    def _find(self, position: Position) -> LogFile | None:
        """Open the file that a position is in, at that position."""
        files, since = rotations(self._path), position.mtime
        if not position.offset:
            later = [file for file in files if file.mtime >= (since or 0)]
            later.sort(key=lambda file: (file.mtime, file.stat.st_ino != position.inode))
            return LogFile(later[0].path if later else self._path)

        def distance(path: Path) -> tuple[bool, int, bool]:
            """Short files may be alike. Ours is the first written at or after the position."""
            stat = path.stat()
            wait = 0 if since is None else stat.st_mtime_ns - since
            return wait < 0, abs(wait), stat.st_ino != position.inode

        paths = filter(Path.is_file, (self._path, *(file.path for file in files)))
        for path in sorted(paths, key=distance):
            with ExitStack() as opened, suppress(Unreadable):
                file = LogFile(path)
                opened.callback(file.close)
                if file.resume(position):
                    opened.pop_all()
                    return file
        return None

    def _after_truncation(self) -> Batch:
        """The file was emptied in place, as logrotate's copytruncate does. Look for the copy."""
        assert self._file
        try:
            self._resume(self._file.position)
        except Gap:
            if (
                time.monotonic() - self._at_end > tuning.truncation_grace_s
                or self._has_new_rotation()
            ):
                raise
            _log.warning("%s was emptied; reading it from the start", self._path)
            last = self._file.finish()
            self._turn_to(LogFile(self._path))
            return Batch(last)
        return Batch()

    def _after_rotation(self, limit: int) -> Batch | None:
        """Take a step towards the next file, once the writer has moved on to it."""
        assert self._file
        if self._is_current():
            return None
        ours, files = self._file.stat, rotations(self._path)
        at = self._place_in(files)
        later = [f for f in files if f.mtime > ours.st_mtime_ns] if at is None else files[at + 1 :]
        has_begun = self._path.exists() and self._path.stat().st_size
        if not (has_begun or any(file.stat.st_size for file in later)):
            return None
        if self._file.has_more:
            return Batch()
        # Ours may have been compressed, or replaced by a longer copy, as rsync and editors do.
        if at is None and not ours.st_nlink and (copy := self._find(self._file.position)):
            self._turn_to(copy)
            return Batch()
        if self._file.lines.n_waiting:
            return self._batch(self._file.finish())
        if at is None:
            self._check_none_between(later, ours)
        elif number := missing_number(files, at):
            cause = f"{self._path}.{number} is gone, with any lines that were rotated into it"
            raise Gap(cause, _start_after(files, at))
        following = LogFile(later[0].path if later else self._path)
        rotated, self._file = self._file, None
        self._turn_to(following)
        self._rotated = rotated
        return self._batch(following.read(limit * USUAL_LINE_BYTES) or [])

    def _check_none_between(self, later: list[Rotation], ours: os.stat_result) -> None:
        """Our file is no longer beside the log, so the next one may have gone the same way."""
        behind = time.monotonic() - max(self._at_end, self._opened)
        if later or behind > (_SHORTEST_ROTATION if ours.st_nlink else tuning.truncation_grace_s):
            raise Gap(
                f"{self._path} was rotated while reading was behind, and the old file is no longer "
                "beside it, so files that followed that one may be gone too",
                Position(0, mtime=ours.st_mtime_ns + 1),
            )

    def _place_in(self, files: list[Rotation]) -> int | None:
        assert self._file
        ours = self._file.stat
        return next((at for at, f in enumerate(files) if os.path.samestat(ours, f.stat)), None)

    @contextmanager
    def _stopping_on_permanent_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno not in _PERMANENT:
                raise
            path = error.filename or self._path
            raise InputError(f"{path} can't be read: {error.strerror}") from None


class FollowedSource(FileSource):
    """`PATH --follow`: a JSON Lines file, as it grows and is rotated."""

    name = "follow"
    finite = False


def _start_after(files: list[Rotation], at: int) -> Position:
    """At offset 0, a position means the first file that was written at its time or later."""
    if at + 1 < len(files):
        return Position(0, inode=files[at + 1].stat.st_ino, mtime=files[at + 1].mtime)
    return Position(0, mtime=files[at].mtime + 1)

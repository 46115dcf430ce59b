"""The files that a log was rotated into, and their order."""

from __future__ import annotations

import glob
import os
import re
from pathlib import Path
from typing import NamedTuple

from ruletide.builtin.sources.log_file import COMPRESSIONS, UNSUPPORTED_COMPRESSIONS

_MARK = r"[._-]\d[\d._T-]*"
_COMPRESSED = "|".join(map(re.escape, (*COMPRESSIONS, *UNSUPPORTED_COMPRESSIONS)))


class Rotation(NamedTuple):
    path: Path
    stat: os.stat_result
    number: int | None  # the N of `NAME.N`, which shows when one is missing
    mtime: int  # in nanoseconds


def rotations(log: Path) -> list[Rotation]:
    """Such as `sales.jsonl.2.gz` and `sales-2026-03-01.jsonl`, the oldest first."""
    stem, suffix = re.escape(log.stem), re.escape(log.suffix)
    plain = rf"{stem}(?:{suffix}\.(?P<number>\d{{1,3}})|{suffix}{_MARK}|{_MARK}{suffix})"
    pattern = re.compile(f"(?P<plain>{plain})(?:{_COMPRESSED})?")
    found: dict[str, Rotation] = {}
    # A file that is being compressed is there twice. The plain one, which sorts first, is whole.
    for path in sorted(log.parent.glob(f"{glob.escape(log.stem)}*")):
        if (name := pattern.fullmatch(path.name)) and path.is_file():
            stat, number = path.stat(), int(name["number"]) if name["number"] else None
            found.setdefault(name["plain"], Rotation(path, stat, number, stat.st_mtime_ns))
    files = list(found.values())
    first = found.get(f"{log.name}.1")
    if first and first.path.suffix == ".1":
        # Compression was put off for one turn, and may have given older files a later time.
        files = [
            file._replace(mtime=min(file.mtime, first.mtime))
            if file.number and file.path.suffix in COMPRESSIONS
            else file
            for file in files
        ]
    return sorted(files, key=lambda file: (file.mtime, -(file.number or 0)))


def missing_number(files: list[Rotation], at: int) -> int | None:
    """The number of the file that should follow `files[at]`, if it is not there."""
    if (number := files[at].number) is None:
        return None
    following = files[at + 1].number if at + 1 < len(files) else None
    expected = number + 1 if (following or 0) > number else number - 1
    return expected if expected > 0 and all(file.number != expected for file in files) else None

"""Opening FIMI's and SPMF's files, which have a basket on each line, as tokens between spaces."""

from __future__ import annotations

import mmap
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from ruletide.ingest.database import RawColumn, RawTable, ScratchDatabase
from ruletide.ingest.formats.text import TextFile
from ruletide.ingest.options import ReadOptions
from ruletide.model.errors import InputError
from ruletide.model.option_text import OptionText

_COMMENT_MARKS = ("@", "#", "%")
_NUMBER = r"-?\d++(?:\.\d++)?+(?:[eE][-+]?\d++)?+"
#: An item, with its utility if it is in a sequence; a separator; or the time of a sequence's step.
_TOKEN = rf"\d++(?:\[{_NUMBER}\])?+|-[12]\b|<\d++>"
_SPMF_LINE = re.compile(
    rf"(?P<items>(?:\s*+(?:{_TOKEN}))*+)\s*+"
    rf"(?::\s*+{_NUMBER}\s*+:(?P<utilities>(?:\s*+{_NUMBER})*+)\s*+|SUtility:\s*+{_NUMBER}\s*+)?"
    r"(?:[:|]\s*+(?P<time>\d++)\s*+)?"
)
_ITEM_NAME = re.compile(r"(?m)^[ \t]*@ITEM=(-?\d+)=(.*)")
# These join the items of a rewritten line, and its columns.
_UNIT, _GROUP = "\x1f", "\x1d"


class _Transaction(NamedTuple):
    items: list[str]
    utilities: list[str]
    time: str = ""


def is_spmf(head: str) -> bool:
    """Return whether text is in SPMF's format, of which plain numbers are the simplest case."""
    lines = [line for line in map(str.strip, head.split("\n")) if line]
    data = [line for line in lines if not line.startswith(_COMMENT_MARKS)]
    return bool(_ITEM_NAME.search(head) or (data and all(map(_SPMF_LINE.fullmatch, data))))


def open_dat(db: ScratchDatabase, text: TextFile, options: ReadOptions) -> RawTable:
    """Open a file of plain tokens, or one with SPMF's names, separators or utilities."""
    if _has_spmf_marks(text) and (options.file_type == "spmf" or is_spmf(text.head())):
        return _open_spmf(db, text)
    if not options.file_type and re.search("[,;]", text.head()):
        raise InputError(
            f"{text.name} has commas or semicolons, which don't separate items in a .dat file. "
            + OptionText("Use {file_type}, ", file_type="csv")
            + OptionText("or {file_type} if they are part of the items.", file_type="dat")
        )
    return _basket_lines(db, text, "string_split(trim(replace(line, chr(9), ' ')), ' ')")


def _basket_lines(db: ScratchDatabase, text: TextFile, items_sql: str) -> RawTable:
    columns = [RawColumn("item", items_sql, is_list=True, is_integer=True)]
    lines = text.lines_sql(db)
    return RawTable(text.name, lines, columns, lambda row: f"line {row + 1}", is_verbatim=True)


def _has_spmf_marks(text: TextFile) -> bool:
    """Return whether a file has any character that only SPMF gives a meaning."""
    with text.path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return any(data.find(bytes([mark])) >= 0 for mark in b"@#%-:|[")


def _open_spmf(db: ScratchDatabase, text: TextFile) -> RawTable:
    """Rewrite each line as its items' names, their utilities and its time, and open that."""
    names, rewritten = _item_names(text), TextFile(text.name, db.scratch_file())
    has_utilities = has_times = False
    with rewritten.path.open("w", encoding="utf-8", newline="\n") as file:
        for items, utilities, time in _transactions(text):
            labels = _UNIT.join(map(names.get, items, items))
            rest = f"{_GROUP}{_UNIT.join(utilities)}{_GROUP}{time}" if utilities or time else ""
            file.write(f"{labels}{rest}\n")
            has_utilities, has_times = has_utilities or bool(utilities), has_times or bool(time)
    rewritten.check_line_lengths()
    items_sql, utilities_sql, time_sql = (f"split_part(line, '{_GROUP}', {i})" for i in (1, 2, 3))
    table = _basket_lines(db, rewritten, f"string_split(nullif({items_sql}, ''), '{_UNIT}')")
    columns = table.columns + [RawColumn("time", time_sql)] * has_times
    if not has_utilities:
        return replace(table, columns=columns)
    amounts_sql = f"string_split(nullif({utilities_sql}, ''), '{_UNIT}')"
    amounts = RawColumn("utility", amounts_sql, is_list=True, is_number=True)
    return replace(table, columns=[*columns, amounts], amounts=amounts.name)


def _item_names(text: TextFile) -> dict[str, str]:
    """Return the names that `@ITEM` lines give. Items that share one have their numbers added."""
    with text.path.open(encoding="utf-8") as file:
        found = filter(None, map(_ITEM_NAME.match, file))
        # `str.split` also removes the control characters that join a rewritten line.
        names = {each[1]: name for each in found if (name := " ".join(each[2].split()))}
    counts = Counter(names.values())
    return {id: name if counts[name] == 1 else f"{name} ({id})" for id, name in names.items()}


def _transactions(text: TextFile) -> Iterator[_Transaction]:
    """Yield what each line holds, which for a comment is nothing. A sequence is one basket."""
    with text.path.open(encoding="utf-8") as file:
        for number, line in enumerate(map(str.strip, file), 1):
            try:
                yield _transaction("" if line.startswith(_COMMENT_MARKS) else line)
            except ValueError as error:
                raise InputError(f"{text.name}, line {number}: {error}.\n  {line:.200}") from None


def _transaction(line: str) -> _Transaction:
    if line.replace(" ", "").isdecimal():  # most lines, and several times quicker
        return _Transaction(line.split(), [])
    if not (parts := _SPMF_LINE.fullmatch(line)):
        raise ValueError("SPMF has numbers for items, and after them may have :TOTAL:UTILITIES")
    pairs = re.findall(r"(?<![-<\d])(\d+)(?:\[(.*?)\])?", parts["items"])
    items = [item for item, _ in pairs]
    utilities = (parts["utilities"] or "").split() or [each for _, each in pairs if each]
    if (utilities or parts["utilities"] is not None) and len(utilities) != len(items):
        raise ValueError(f"it has {len(items)} items but {len(utilities)} utilities")
    return _Transaction(items, utilities, parts["time"] or "")

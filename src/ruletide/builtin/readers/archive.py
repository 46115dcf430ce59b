"""The reader of a zip file that holds one table."""

from __future__ import annotations

import re
from pathlib import PurePosixPath
from typing import Any
from zipfile import BadZipFile, ZipFile

from ruletide import InputError, InputFile, Reader

_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "META-INF/manifest.xml"}
#: Folders, hidden files, and what macOS, Windows and Excel leave beside a file.
_CLUTTER = re.compile(r"(^|/)(__MACOSX/|\.[^/]*$|~\$|thumbs\.db$|desktop\.ini$)|/$", re.IGNORECASE)
_README = re.compile(r"(read[ _-]?me|licen[cs]e|copying)(\.[a-z]+)?", re.IGNORECASE)
_ENCRYPTED_FLAG = 1
_MAX_NAMES_SHOWN = 20


class ZipReader(Reader):
    """A zip file that holds one table, in any other format."""

    name, suffixes = "zip", (".zip",)

    def recognises(self, head: bytes) -> bool:
        return head.startswith((b"PK\x03\x04", b"PK\x05\x06"))

    def read(self, file: InputFile) -> Any:
        try:
            with ZipFile(file.path) as archive:
                if _WORKBOOK_PARTS.intersection(archive.namelist()):
                    with file.path.open("rb") as stream:
                        return file.read_member("workbook.xlsx", stream)
                member = archive.getinfo(_only_table(file, archive.namelist()))
                if member.flag_bits & _ENCRYPTED_FLAG:
                    raise InputError(f"{file.name} is encrypted. Unpack it with its password.")
                with archive.open(member) as stream:
                    return file.read_member(member.filename, stream)
        except BadZipFile as error:
            raise InputError(f"{file.name} is damaged, or is no zip file: {error}") from None
        except NotImplementedError as error:  # such as Deflate64, which Windows uses past 2 GB
            raise InputError(f"can't read {file.name}: {error}. Unpack it first.") from None


def _only_table(file: InputFile, members: list[str]) -> str:
    """Return the name of the one member that is a table. Raises `InputError` if there is none."""
    names = [name for name in members if not _CLUTTER.search(name)]
    data = [name for name in names if not _README.fullmatch(PurePosixPath(name).name)]
    text = [name for name in data if re.search(r"(^|/)[^.]*$|\.(txt|log|gz)$", name.lower())]
    tables = list(filter(file.has_reader, data)) or text
    if len(tables) > 1:
        advice = "Unpack it, and name those to read."
        raise InputError(f"{file.name} holds several tables: {_listed(tables)}. {advice}")
    if not tables:
        raise InputError(f"{file.name} holds no table. It has {_listed(names) or 'no files'}.")
    if others := [name for name in data if name not in tables]:
        file.note(f"Read {tables[0]!r} from {file.name}, and not {_listed(others)}.")
    return tables[0]


def _listed(names: list[str]) -> str:
    shown = ", ".join(map(repr, names[:_MAX_NAMES_SHOWN]))
    return f"{shown}, ..." if len(names) > _MAX_NAMES_SHOWN else shown

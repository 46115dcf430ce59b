"""Snapshots that were saved with `--format json`."""

from __future__ import annotations

import re
import sys
from pathlib import Path
from typing import Annotated

import msgspec
import typer

import ruletide
from ruletide.cli.terminal import say
from ruletide.model.errors import InputError
from ruletide.model.spelling import unknown_name_message

GroupFlag = Annotated[
    str | None, typer.Option(metavar="VALUE", help="Which group, of a file saved with --by.")
]


class _Head(msgspec.Struct):
    group: str | None = None


def load_snapshot(name: str, group: str | None) -> ruletide.Snapshot:
    """The one in a file, or in stdin for `-`. Of several, the last of that group."""
    try:
        text = sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes()
        # Only a snapshot opens a line with a brace, even where a tool has indented it.
        documents = _in_group(re.split(rb"\n(?=\{)", text.lstrip()), group)
        snapshot = ruletide.Snapshot.from_json(documents[-1])
    except OSError as error:
        raise InputError(f"can't read {name}: {error.strerror}") from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise InputError(f"{name}: this is not a snapshot in JSON: {error}") from None
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    if len(documents) > 1:
        say(f"{name} holds several snapshots; taking the last, number {snapshot.sequence}.", "dim")
    return snapshot


def _in_group(documents: list[bytes], group: str | None) -> list[bytes]:
    groups = [msgspec.json.decode(document, type=_Head).group for document in documents]
    known = sorted(set(filter(None, groups)))
    if group is None:
        if len(known) > 1:
            raise InputError(f"it has several groups; choose with --group: {', '.join(known)}")
        return documents
    if group not in known:
        raise InputError(
            unknown_name_message("group", group, known) if known else "it has no groups for --group"
        )
    return [document for document, its in zip(documents, groups, strict=True) if its == group]

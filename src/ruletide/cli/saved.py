"""Snapshots that were saved with `--format json`."""

from __future__ import annotations

import sys
from pathlib import Path

import ruletide
from ruletide.cli.terminal import say
from ruletide.model.errors import InputError


def load_snapshot(name: str) -> ruletide.Snapshot:
    """The one in a file, or in stdin for `-`. Of several, the last."""
    try:
        text = sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes()
        # Only a snapshot opens a line with a brace, even where a tool has indented it.
        last = text.rfind(b"\n{") + 1
        snapshot = ruletide.Snapshot.from_json(text[last:])
    except OSError as error:
        raise InputError(f"can't read {name}: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    if text[:last].strip():
        say(f"{name} holds several snapshots; taking the last, number {snapshot.sequence}.", "dim")
    return snapshot

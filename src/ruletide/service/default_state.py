"""Choosing a state folder for a source, when the user names none."""

from __future__ import annotations

import re
from hashlib import sha256
from pathlib import Path

from ruletide.protocols.source import Source
from ruletide.service.options import DEFAULT_STATE
from ruletide.service.progress import Progress, read_progress
from ruletide.service.retry import log
from ruletide.store.database import FILE, Database

_LONGEST_NAME = 40


def default_folder(source: Source) -> Path:
    """Return `ruletide-state`, unless another source has it; then a folder named for this one."""
    name = "-".join(re.findall("[a-z0-9]+", source.label.lower()))[-_LONGEST_NAME:].lstrip("-")
    digest = sha256(source.label.encode(errors="backslashreplace")).hexdigest()[:8]
    usual, own = Path(DEFAULT_STATE), Path(f"{DEFAULT_STATE}-{name}-{digest}")
    if (usual / FILE).exists():
        with Database(usual, write=False) as database, database.transaction():
            owner = _owner(read_progress(database), source)
        if owner == source.label:
            return usual
        if owner is not None:
            log.warning("%s is the state of %s, so %s uses %s", usual, owner, source.label, own)
            return own
    return own if (own / FILE).exists() else usual


def _owner(progress: Progress, source: Source) -> str | None:
    """Return the label of the source that last read into a state, if any has."""
    if progress.source is not None:
        return progress.source
    # Format 1 has no such field. It has a cluster's layout, or positions with the latest last.
    if progress.layout:
        return str(progress.layout["source"])
    for label, position in reversed(progress.positions.items()):
        return label if source.find({label: position}) is None else source.label
    return None

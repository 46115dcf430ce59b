"""Choosing a state folder for a source, when the user names none."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path
from zlib import crc32

from ruletide.hooks.source import Source
from ruletide.model.errors import StateError
from ruletide.service.options import DEFAULT_STATE
from ruletide.service.progress import StoredProgress, read_progress
from ruletide.service.retry import log
from ruletide.state.database import FILE, StateDatabase

_USUAL, _OTHERS = Path(DEFAULT_STATE), f"{DEFAULT_STATE}-*-{'[0-9a-f]' * 8}"
_LONGEST_NAME = 40


def default_folder(source: Source) -> Path:
    """Return the folder that the source used before, or else one that no other has used."""
    saved = {_USUAL: _progress_in(_USUAL)}
    for each in sorted(Path().glob(_OTHERS)):
        with suppress(StateError):  # if it is this source's, opening it will say what is wrong
            saved[each] = _progress_in(each)
    owners = {each: owner for each, progress in saved.items() if (owner := _owner(progress))}
    same = [each for each, owner in owners.items() if owner == source.label]
    same += [each for each in owners if _shares_a_stream(saved[each], source)]
    folder = same[0] if same else next(each for each in _names(source) if each not in owners)
    if folder != _USUAL and _USUAL in owners:
        message = "%s is the state of %s, so %s uses %s"
        log.warning(message, _USUAL, owners[_USUAL], source.label, folder)
    if owners.get(folder, source.label) != source.label:
        message = "%s goes on in the window of %s, in %s; for its own, give it a --state"
        log.warning(message, source.label, owners[folder], folder)
    return folder


def _progress_in(folder: Path) -> StoredProgress:
    if not (folder / FILE).exists():
        return StoredProgress()
    with StateDatabase(folder, write=False) as database, database.transaction():
        return read_progress(database)


def _owner(progress: StoredProgress) -> str | None:
    """Return the label of the source that last read into a state, if any has."""
    # Format 1 names it only in a cluster's layout, or in the last of the positions.
    last = next(reversed(progress.positions), None)
    return progress.source or (progress.layout["source"] if progress.layout else last)


def _shares_a_stream(progress: StoredProgress, source: Source) -> bool:
    """Whether it reads any stream that the state's owner did, as when one is added or dropped."""
    labels = progress.last_moved or progress.positions
    return source.load_position({label: progress.positions[label] for label in labels}) is not None


def _names(source: Source) -> Iterator[Path]:
    yield _USUAL
    words = "-".join(re.findall("[a-z0-9]+", source.label.lower()))[-_LONGEST_NAME:].lstrip("-")
    for attempt in count():
        digest = crc32(source.label.encode(errors="backslashreplace"), attempt)
        yield Path(f"{DEFAULT_STATE}-{words}-{digest:08x}")

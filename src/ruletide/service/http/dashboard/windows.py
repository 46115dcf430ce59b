"""Finds the window that the page asks about: a boundary in the history, or baskets to explore."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from litestar.exceptions import NotFoundException

from ruletide.miner import Miner
from ruletide.service.http.snapshot_cache import SnapshotCache
from ruletide.service.status import HistoryEntry
from ruletide.windows.recent import compares_windows

if TYPE_CHECKING:
    from ruletide.query.exploration import Exploration

OPEN_WINDOW = "The open window"


class Explored(NamedTuple):
    """Some baskets, what the page calls them, and whether new sales change them."""

    baskets: Exploration
    name: str
    is_open: bool


@contextmanager
def exploring(cache: SnapshotCache, window: str = "latest") -> Iterator[Explored]:
    """Yield a closed window's baskets if they were kept, and otherwise the open window's."""
    miner, closed = cache.runner.miner, cache.closed.latest
    if closed and window in ("latest", str(closed.bounds.sequence)):
        baskets = miner.exploration(closed.view, closed.bounds, lambda: closed.stretches)
        yield Explored(baskets, f"Window {closed.bounds.sequence}", False)
    elif window in ("latest", "now"):
        with miner.exploring() as baskets:
            yield Explored(baskets, OPEN_WINDOW, True)
    else:
        raise NotFoundException(
            "This window's findings were not kept. To keep every window's, start with --findings."
        )


def why_not_kept(cache: SnapshotCache) -> str | None:
    """Say why the latest tumbling window's baskets are not at hand, if they are not."""
    miner = cache.runner.miner
    if cache.closed.latest or not compares_windows(miner.window, None):
        return None
    if not isinstance(miner, Miner):
        return "a cluster keeps no baskets of a closed window"
    was_restarted = bool(cache.runner.history())
    return "the baskets of closed windows were not kept over the restart" if was_restarted else None


def entry_at(history: Sequence[HistoryEntry], window: str, group: str | None) -> HistoryEntry:
    """Return a group's entry in a window, which is "latest" or a number. Raises a 404."""
    number = history[-1].boundary.sequence if window == "latest" else int(window)
    entries = [entry for entry in history if entry.boundary.sequence == number]
    if not entries:
        raise NotFoundException(f"Window {number} has left the history.")
    for entry in entries:
        # A window that failed before it was split has no group, and stands for them all.
        if entry.boundary.group == group or (not entry.boundary.group and entry.boundary.error):
            return entry
    if group is None and not entries[0].boundary.group:
        return entries[0]
    if group is None:
        raise NotFoundException(f"Window {number} was split into groups, as later ones are not.")
    few = ", or too few" * bool(entries[0].stored.snapshot().groups_left_out)
    raise NotFoundException(f"Window {number} has no baskets in the group {group}{few}.")

"""What the page polls for: which windows there are, and the stream's health."""

from __future__ import annotations

from zlib import crc32

import msgspec

from ruletide.results.dashboard.words import Answer, in_page_words, window_name
from ruletide.results.wording import format_count
from ruletide.service.http.monitoring import problems_of
from ruletide.service.status import RunnerStatusView, Status
from ruletide.windows.window import Window


def outline_of(runner: RunnerStatusView, run: str) -> Answer:
    """Return the outline. Answers go stale when `boundary` changes, and open ones with `sales`."""
    status, query = runner.status(), runner.miner.query
    closed = {each.boundary.sequence: each for each in runner.stored_history()}
    windows = [
        {
            "id": str(sequence),
            "name": window_name(sequence, entry.boundary.end),
            "fingerprint": f"{entry.stored.fingerprint():x}",
        }
        for sequence, entry in reversed(closed.items())
    ]
    options = crc32(msgspec.json.encode([query.options(), runner.miner.tracks_changes]))
    return {
        "run": run,
        "by": query.by,
        "windows": windows,
        "boundary": f"{max(closed, default=0)} {options}",
        "sales": f"{status.events.applied} {status.events.boundaries}",
        "health": _health(status) | {"window": _in_words(runner.miner.window)},
    }


def _health(status: Status) -> Answer:
    events, problems = status.events, problems_of(status)
    reasons = (f"{n:,} {why.replace('_', ' ')}" for why, n in events.rejected_by_reason.items())
    counts = {
        "events applied": events.applied,
        "baskets in the window": status.window_baskets,
        "duplicates": events.duplicates,
        f"rejected: {', '.join(reasons)}".removesuffix(": "): events.rejected,
        "messages waiting": status.lag_messages,
        "windows closed": events.boundaries,
        "snapshots unsent": status.unsent_snapshots,
    }
    times = {"behind the source": status.lag_seconds, "to mine the last": status.mining_seconds}
    vitals = [("unknown" if n is None else f"{n:,}", name) for name, n in counts.items()]
    vitals += [(_duration(seconds), name) for name, seconds in times.items()]
    # A file never knows its backlog, so "unknown" is news only when something is wrong.
    vitals = [(value, name) for value, name in vitals if problems or value != "unknown"]
    word = format_count(len(problems), "problem") if problems else "Live"
    return {
        "word": "Paused" if status.paused else word,
        "problems": list(map(in_page_words, problems)),
        "vitals": vitals,
    }


def _in_words(window: Window) -> str:
    size, step = (
        format_count(n, "basket") if isinstance(n, int) else n for n in (window.size, window.step)
    )
    return f"A window of {size or 'all the sales'}" + f", closed every {step}" * bool(step)


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return "unknown"
    return f"{1000 * seconds:.0f} ms" if seconds < 1 else f"{seconds:,.1f} s"

"""Judging a run's health by what became of its latest messages."""

from __future__ import annotations

from collections import Counter, deque

from ruletide.windows.intake import Stats

#: How many of the latest messages are judged, and the fewest bad ones that are a problem.
_RECENT, _FEWEST_BAD = 100, 10
_ALL, _UNTIMED = "all", "untimed"


class RecentMessages:
    """Has a `problem` while most of the latest messages were rejected or had lost their times.

    `totals` are the highest yet observed. It updates them in place, so that they can be saved.
    """

    def __init__(self, totals: dict[str, int]) -> None:
        self.problem: str | None = None
        self._totals = totals
        self._batches: deque[Counter[str]] = deque(maxlen=_RECENT)

    def observe(self, events: Stats) -> None:
        """Call it after each batch, with the stream's totals."""
        n_handled = events.applied + events.duplicates + events.rejected
        totals = Counter[str]({_ALL: n_handled, _UNTIMED: events.untimed})
        totals.update(events.rejected_by_reason)
        # A cluster's totals fall while its shards start, or read again what they had not saved.
        batch = totals - Counter(self._totals)
        self._totals.update({key: totals[key] for key in batch})
        if batch[_ALL]:
            self._batches.appendleft(batch)
            if self.problem or len(batch) > 1:  # good messages alone can't make a problem
                self.problem = self._judge()

    def _judge(self) -> str | None:
        recent = Counter[str]()
        for batch in self._batches:
            n_taken = min(batch[_ALL], _RECENT - recent[_ALL])
            if not n_taken:
                break
            recent.update({key: n * n_taken // batch[_ALL] for key, n in batch.items()})
        n_recent = recent.pop(_ALL)
        if recent.total() < _FEWEST_BAD or 2 * recent.total() <= n_recent:
            return None
        untimed = "have no time, though earlier sales had one"
        causes = [
            untimed if key == _UNTIMED else f"are rejected as {key}"
            for key, _ in (+recent).most_common()
        ]
        return f"most recent messages {' or '.join(causes)}"

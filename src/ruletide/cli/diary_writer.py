"""Writing the table of a replay with `--changes`: a diary of the news."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from io import TextIOWrapper
from typing import TYPE_CHECKING, Any

from rich.text import Text

from ruletide.cli.findings import is_for_findings_alone
from ruletide.cli.table_writer import TableWriter
from ruletide.cli.terminal import show
from ruletide.model.times import DAY, Span
from ruletide.query.without_rules import without_rules
from ruletide.results.news_display import DiaryEntry, format_moment
from ruletide.results.snapshot import Snapshot
from ruletide.results.wording import format_count
from ruletide.windows.window import Tumbling

if TYPE_CHECKING:
    from ruletide.miner import BaseMiner


class DiaryWriter(TableWriter):
    """Writes each boundary's news, and then its findings or rule changes if they were asked for."""

    def __init__(self, out: TextIOWrapper, series: bool, rows: int | None) -> None:
        super().__init__(out, series, rows)
        self._kinds = Counter[str]()
        self._advises_rules = False

    def query_for_changes(self, typed: dict[str, Any]) -> dict[str, Any]:
        self._advises_rules = is_for_findings_alone(typed)
        if not self._advises_rules and typed.get("rules", True):
            return typed
        self._shows_rules = False
        return without_rules(self.query_for(typed) if "findings" in typed else typed)

    @contextmanager
    def replaying(self, miner: BaseMiner) -> Iterator[None]:
        show(Text(_title(miner), "bold"), self.out)
        yield
        show(Text(self._summary(miner), "bold"), self.out)
        if self._kinds and isinstance(miner.window, Tumbling):
            show("To hear of each sooner, add a step with --every", self.out)
        if self._advises_rules:
            show("To list the rule changes, add --rules", self.out)
        self._richest = None  # or `close` would give advice too

    def _write_snapshot(self, snapshot: Snapshot) -> None:
        if news := snapshot.news:
            self._kinds.update(story.kind for story in news)
            places, shown = snapshot.bounds.places, news[: self._limit.rows]
            when = format_moment(snapshot.end or (places[1] if places else 0))
            when += f"  {snapshot.group}" * bool(snapshot.group)
            note = f"And {len(news) - len(shown):,} more; --rows 0 shows all."
            show(DiaryEntry(when, shown, [note] * (len(shown) < len(news))), self.out)
        if self._shows_rules or snapshot.findings is not None:
            super()._write_snapshot(snapshot)

    def _summary(self, miner: BaseMiner) -> str:
        """Return the count of the stories, or why there are none."""
        n_ended = self._kinds["ended"]
        if n_begun := self._kinds.total() - n_ended:
            return f"{format_count(n_begun, 'story', 'stories')} began, and {n_ended:,} ended."
        if miner.has_tested:
            return "There is no news: nothing moved by more than chance would."
        flag = "--window" if miner.window.size else "--every"
        return f"There is no news: the sales are too short to be tested. Try a shorter {flag}."


def _title(miner: BaseMiner) -> str:
    """Return a line that says which baskets are tested against which."""
    recent, size = miner.recent_length, miner.window.size
    if recent is None:
        return "News: the last quarter of the sales so far, or the last step, against all before"
    if size is None:
        return f"News: the last {_in_words(recent)}, against all the sales before"
    if miner.keeps_past:
        return f"News: each window of {_in_words(size)}, against the one before"
    return f"News: the last {_in_words(recent)}, against the rest of the last {_in_words(size)}"


def _in_words(length: int | Span) -> str:
    if isinstance(length, int):
        return format_count(length, "basket")
    if length.micros < DAY:
        return str(length._replace(calendar=False))
    return f"{length.micros / DAY:g} day" + "s" * (length.micros > DAY)

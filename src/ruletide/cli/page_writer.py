"""Writing the dashboard as one file, which holds the answers that a server would give it."""

from __future__ import annotations

import sys
from collections import Counter, defaultdict
from collections.abc import Sequence
from io import TextIOWrapper
from typing import Any

from ruletide.cli.writers import MinedSales, Writer
from ruletide.model.errors import OptionError
from ruletide.model.event import Item
from ruletide.model.finding import Finding
from ruletide.model.rule import Change
from ruletide.results.dashboard.findings import (
    catalogue_answer,
    findings_answer,
    items_named,
    product_answer,
)
from ruletide.results.dashboard.news import changes_answer, stories_answer
from ruletide.results.dashboard.page import SavedPage
from ruletide.results.dashboard.rules import rules_answer
from ruletide.results.dashboard.words import groups_answer, heading, key_of, window_name
from ruletide.results.snapshot import Snapshot
from ruletide.results.story_list import StoryList


class PageWriter(Writer):
    """Writes the page once it has every snapshot, and any baskets that they came from."""

    tells_news = True

    def __init__(self, out: TextIOWrapper, series: bool, rows: int | None) -> None:
        from ruletide.cli.page_sales import Collected  # here, since it loads kernels

        if out.isatty():
            raise OptionError("--format html makes a page; name its file with --output")
        super().__init__(out, series, rows)
        self._page, self._collected = SavedPage(), Collected()
        self._windows: dict[int, str] = {}
        self._latest_whole: int | None = None
        self._last: dict[str | None, Snapshot] = {}
        self._n_baskets = Counter[str | None]()
        self._sales: MinedSales | None = None

    def query_for(
        self, typed: dict[str, Any], thresholds_are_saved: bool = False
    ) -> dict[str, Any]:
        return {"findings": True} | typed

    query_for_changes = query_for

    def sales(self, sales: MinedSales) -> None:
        self._sales = sales

    def _write_snapshot(self, snapshot: Snapshot) -> None:
        sequence, group, add = snapshot.sequence, snapshot.group, self._page.add
        self._windows[sequence] = window_name(sequence, snapshot.end)
        name = f"Window {sequence}" * self.series
        rules = rules_answer(snapshot, name)
        if snapshot.hint and snapshot.n_baskets:
            rules["empty"] += " A saved page has only the rules that were mined for it."
        add(f"rules/{sequence}", group, rules)
        add(f"findings/{sequence}", group, findings_answer(snapshot, name))
        if snapshot.changes is not None:
            changes = changes_answer(snapshot.changes, snapshot.not_compared)
            add(f"changes/{sequence}", group, changes)
        self._collected.add(snapshot)
        self._last[group] = snapshot
        self._n_baskets[group] += snapshot.n_baskets
        self._latest_whole = self._latest_whole if snapshot.partial else sequence

    def changes(self, changes: Sequence[Change]) -> None:
        raise OptionError("--format html shows snapshots; for changes, use mine --changes")

    def stories(self, stories: StoryList) -> None:
        raise OptionError("--format html shows snapshots, and not a comparison")

    def close(self) -> None:
        if self._windows and not sys.exception():  # the output of a failed command is discarded
            self._add_outline()
            if self._sales:
                self._collected.add_answers(self._page, self._sales, self._last, self.series)
            else:
                for snapshot in self._last.values():
                    _add_without_baskets(self._page, snapshot)
            self.out.buffer.write(self._page.html().encode())
        super().close()

    def _add_outline(self) -> None:
        narrowed = next(iter(self._last.values())).narrowed
        windows = [{"id": str(each), "name": name} for each, name in self._windows.items()]
        outline = {"by": narrowed and narrowed.by, "windows": windows[::-1] * self.series}
        latest = self._latest_whole or max(self._windows)
        self._page.add("outline", None, outline | {"latest": str(latest)})
        self._page.add("groups", None, groups_answer(self._n_baskets))


def _add_without_baskets(page: SavedPage, snapshot: Snapshot) -> None:
    """Add what a snapshot alone can say of each item, and why the page has no more."""
    group, findings = snapshot.group, defaultdict[Item, list[Finding]](list)
    for finding in snapshot.findings or ():
        for item in finding.items:
            findings[item].append(finding)
    page.add("catalogue", group, catalogue_answer(items_named(snapshot), {}))
    each = [(key_of(item), product_answer(own, None, 0)) for item, own in findings.items()]
    about = heading(snapshot, "findings") | product_answer([], None, 0)
    page.add("product", group, about | {"each": each, "is_limited": True})
    why = "this page was made from a snapshot, without its baskets"
    for path in "news", "differences":
        page.add(path, group, stories_answer("", [], why))
    page.add("trend", group, {"each": [], "charts": [], "note": f"There is no trend: {why}."})

"""The answers of a saved page that need the baskets: products, trends, comparisons and news."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import islice
from types import SimpleNamespace
from typing import Any

import ruletide
from ruletide.cli.terminal import progress
from ruletide.cli.writers import MinedSales
from ruletide.model.event import Item
from ruletide.model.story import Story
from ruletide.model.tuning import tuning
from ruletide.model.window_bounds import WindowBounds
from ruletide.query.batch import batch_view
from ruletide.query.exploration import Exploration
from ruletide.query.trends.batch import batch_window
from ruletide.query.trends.many import count_in_steps
from ruletide.query.without_rules import without_rules
from ruletide.results.dashboard import news
from ruletide.results.dashboard.charts import chart, step_labels, step_name
from ruletide.results.dashboard.findings import Sides, catalogue_answer, product_answer, trends_of
from ruletide.results.dashboard.page import SavedPage
from ruletide.results.dashboard.words import Answer, heading, key_of, keys_of, narrowing_notes
from ruletide.results.snapshot import Snapshot

Group = str | None
#: The window through which a file is replayed for its news, if the user gave none.
_NEWS_WINDOW, _NEWS_STEP = "28d", "7d"
_NEWS_COVERAGE = "All the sales: each week, against the three before it"
_NO_TREND = "A saved page has the trends of only its findings, news, best sellers and first rules."


class Collected:
    """Each group's news so far, and the items and rules whose trends the page should have."""

    def __init__(self) -> None:
        self._news = defaultdict[Group, list[Answer]](list)
        self._charted = defaultdict[Group, dict[Sides, None]](dict)
        self._not_tested: dict[Group, str | None] = {}

    def add(self, snapshot: Snapshot) -> None:
        group = snapshot.group
        self._chart(group, (sides for f in snapshot.findings or () for sides in trends_of(f)))
        if snapshot.news is not None:
            when = news.told_at(snapshot.sequence, snapshot.end)
            self._news[group][:0] = news.story_rows(snapshot.news, when)
            self._chart_stories(group, snapshot.news)
            if self._not_tested.get(group, "no boundary yet"):
                self._not_tested[group] = snapshot.not_tested

    def add_answers(
        self, page: SavedPage, sales: MinedSales, groups: Mapping[Group, Snapshot], is_replay: bool
    ) -> None:
        """Add each group's answers. A file that was not replayed is replayed now, for its news."""
        view, timed = batch_view(sales.baskets), sales.with_times()
        assert view is not None
        exploration = Exploration(sales.plan, view, WindowBounds())
        with progress("Making the page") as on_progress:
            if timed and not is_replay:
                self._replay(sales, timed)
            for at, (group, snapshot) in enumerate(groups.items()):
                narrowed = {"narrowed": narrowing_notes(snapshot.narrowed)}
                n_trends = tuning.page_trends // len(groups)
                self._add_products(page, exploration, group, n_trends)
                self._chart(
                    group, ((r.antecedent, r.consequent) for r in snapshot.rules[: n_trends // 10])
                )
                if group:
                    found = exploration.differences(group)
                    page.add("differences", group, news.comparison_answer(*found[:3]) | narrowed)
                    self._chart_stories(group, found.stories)
                why = "the sales are too short" if timed else "no usable times were found"
                coverage = "Every window of the replay" if is_replay else _NEWS_COVERAGE
                why_not = self._not_tested.get(group, why)
                answer = news.stories_answer(coverage * (not why_not), self._news[group], why_not)
                page.add("news", group, answer | narrowed)
                if on_progress:
                    on_progress(at / len(groups))
            self._add_trends(page, sales, timed or sales.baskets, groups)

    def _chart(self, group: Group, subjects: Iterable[Sides]) -> None:
        self._charted[group].update(dict.fromkeys(subjects))

    def _chart_stories(self, group: Group, stories: Iterable[Story]) -> None:
        self._chart(group, map(news.trend_of, stories))

    def _replay(self, sales: MinedSales, baskets: ruletide.Baskets) -> None:
        # A basket with a wrong time is left out of the news, and is no reason to have no page.
        lenient = SimpleNamespace(ruletide_rejected=ruletide.hookimpl(lambda error: None))
        keywords: Any = without_rules(sales.query) | {"findings": False, "sort_by": None}
        window = ruletide.Sliding(_NEWS_WINDOW, every=_NEWS_STEP, timezone=sales.timezone)
        miner = ruletide.Miner(window=window, changes=True, plugins=[lenient], **keywords)
        miner.subscribe(self.add)
        miner.add_many(baskets)

    def _add_products(
        self, page: SavedPage, exploration: Exploration, group: Group, n_trends: int
    ) -> None:
        counts, summary = exploration.item_counts(group), exploration.summary(group)
        pairs, n = exploration.pairs(group), summary.n_baskets
        catalogue = catalogue_answer(counts, exploration.counts_as())
        page.add("catalogue", group, catalogue | {"is_ranked": True})
        each = [(key_of(x), product_answer(pairs.get(x, ()), k, n)) for x, k in counts.items()]
        about = heading(summary, "baskets", "All the sales") | product_answer([], 0, n)
        page.add("product", group, about | {"each": each})
        self._chart(group, (((item,), ()) for item in islice(counts, n_trends)))

    def _add_trends(
        self, page: SavedPage, sales: MinedSales, baskets: ruletide.Baskets, groups: Iterable[Group]
    ) -> None:
        itemsets: dict[Group, list[tuple[Item, ...]]] = {}
        for group in groups:
            fractions = map(_fraction, self._charted[group])
            itemsets[group] = list({itemset: None for pair in fractions for itemset in pair})
        window = batch_window(sales.timezone, None)
        points, counts = count_in_steps(sales.plan, window, baskets, itemsets)
        labels, over = step_labels(points), step_name(points)
        for group in groups:
            rows, each = dict(zip(itemsets[group], counts[group].tolist(), strict=True)), []
            for sides in self._charted[group]:
                whole, among = _fraction(sides)
                # The page fills in the labels and the totals that all the charts share.
                own = chart(sides, over, [], rows[whole], rows[among] * bool(among))
                each.append((list(map(keys_of, sides)), own))
            shared = {"labels": labels, "totals": rows.get((), [])}
            page.add("trend", group, {"each": each, "shared": shared, "note": _NO_TREND})


def _fraction(sides: Sides) -> tuple[tuple[Item, ...], tuple[Item, ...]]:
    """Return the itemset that a chart counts, and the one whose baskets it is a share of."""
    left, right = sides
    return (*left, *right), tuple(left) if right else ()

"""Stories and rule changes as the page lists them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from datetime import datetime

import numpy as np

from ruletide.model.rule import Change
from ruletide.model.story import Story
from ruletide.results.columns import ChangeList
from ruletide.results.dashboard.findings import Sides
from ruletide.results.dashboard.words import Answer, in_page_words, keys_of
from ruletide.results.news_display import format_moment, sentence_parts
from ruletide.results.wording import format_count

_MAX_CHANGES = 200
_KINDS = {"appeared": "New", "strengthened": "Stronger", "weakened": "Weaker", "vanished": "Gone"}
_NO_NEWS = "There is no news: nothing moved by more than chance would."


def story_rows(stories: Iterable[Story], when: str = "") -> list[Answer]:
    """Return a row for each story. `when` names the boundary that told them."""
    return [
        dict(zip(("lead", "rest"), sentence_parts(story), strict=True))
        | {"kind": story.kind, "when": when, "items": keys_of(story.items)}
        | {"trends": [list(map(keys_of, trend_of(story)))]}
        for story in stories
    ]


def told_at(sequence: int, end: datetime | None) -> str:
    return format_moment(end) if end else f"window {sequence}"


def trend_of(story: Story) -> Sides:
    """Return the item or the rule to chart for a story."""
    is_link = (story.was or story.kind) in ("linked", "unlinked")
    return story.items[:1], story.items[1 : 1 + is_link]


def stories_answer(coverage: str, rows: Sequence[Answer], not_tested: str | None = None) -> Answer:
    """Return some rows of news. If there are none, `not_tested` says that none was looked for."""
    empty = in_page_words("Nothing was tested: " + not_tested) if not_tested else _NO_NEWS
    return {"coverage": coverage, "stories": rows, "empty": empty}


def recent_answer(
    stories: Sequence[Story], n_recent: int, n_before: int, since: datetime | int | None
) -> Answer:
    """Return the stories that set the recent baskets apart from those before them."""
    if not (n_recent and n_before) or since is None:
        return stories_answer("", [], "there are not yet both recent baskets and earlier ones")
    start = format_moment(since + 1 if isinstance(since, int) else since)
    coverage = f"The {format_count(n_recent, 'basket')} from {start} on"
    return stories_answer(f"{coverage}, against the {n_before:,} before", story_rows(stories))


def comparison_answer(stories: Sequence[Story], n_baskets: int, n_others: int) -> Answer:
    """Return the stories that set a group's baskets apart from the rest."""
    coverage = f"Its {format_count(n_baskets, 'basket')}, against the other {n_others:,}"
    if not (n_baskets and n_others):
        return stories_answer(coverage, [], "one side has no baskets")
    nothing = "Nothing sets these baskets apart from the rest."
    return stories_answer(coverage, story_rows(stories)) | {"empty": nothing}


def changes_answer(changes: ChangeList | None, not_compared: str | None) -> Answer:
    """Return the largest changes since the window before, or why it was not compared."""
    if changes is None or not_compared:
        return {"rows": [], "note": in_page_words(f"Not compared: {not_compared}")}
    # Nearly every confidence drifts a little, which is worth showing only if it was tested.
    kinds, q_values = changes.columns["kind"], changes.columns["q_value"]
    notable = np.flatnonzero(~np.isnan(q_values) | (kinds == "appeared") | (kinds == "vanished"))
    rows = list(map(_change_row, changes.take(notable[: _MAX_CHANGES + 1])))
    note = "There are more, with smaller effects." if len(rows) > _MAX_CHANGES else None
    note = note if rows else "No change was found since the window before."
    return {"rows": rows[:_MAX_CHANGES], "note": note}


def _change_row(change: Change) -> Answer:
    measure = change.measure or "confidence"
    shares = (getattr(stats, measure) for stats in (change.before, change.after))
    before, after = ("unknown" if share is None else f"{share:.1%}" for share in shares)
    return {
        "sides": [keys_of(change.antecedent), keys_of(change.consequent)],
        "kind": change.kind,
        "word": _KINDS[change.kind],
        "text": f"{measure} {before} → {after}" + " · may be chance" * (change.q_value is None),
    }

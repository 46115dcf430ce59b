"""Makes stories of moves, and gives each the rule changes that it accounts for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime

from msgspec.structs import replace

from ruletide.engine.views.view import BaseView
from ruletide.model.query import Query
from ruletide.model.rule import Change
from ruletide.model.story import Story, StoryKind
from ruletide.query.news.comparison import Comparison
from ruletide.query.news.joining import moved_together
from ruletide.query.news.moves import Move

_KINDS: dict[tuple[int, int], StoryKind] = {
    (1, 1): "rose",
    (1, -1): "fell",
    (2, 1): "linked",
    (2, -1): "unlinked",
}


def stories_between(
    query: Query, before: BaseView, after: BaseView, changes: Sequence[Change], fdr: float | None
) -> list[Story]:
    """Return the stories that set `after` apart from `before`, the strongest first."""
    comparison = Comparison(query, before, after, fdr)
    groups = moved_together(comparison, comparison.moves(), {})
    return with_changes([story_of(comparison, moves, None) for moves, _ in groups], changes)


def story_of(comparison: Comparison, moves: Sequence[Move], since: datetime | int | None) -> Story:
    lead = moves[0]
    items = tuple(dict.fromkeys(item for move in moves for item in move.key))
    p_value = min(move.p_value for move in moves if move is lead or set(move.key) < set(lead.key))
    return Story(
        _KINDS[len(lead.key), lead.sign], items, since, *comparison.counts(lead.key), p_value
    )


def with_changes(stories: Sequence[Story], changes: Iterable[Change]) -> list[Story]:
    """Give each change to a link that has two of its items, or else to a story that has one."""
    places_of, accounted = defaultdict(list), defaultdict[int, list[Change]](list)
    for place, story in enumerate(stories):
        for item in story.items:
            places_of[item].append(place)
    for change in changes if stories else ():
        places = [at for item in (*change.antecedent, *change.consequent) for at in places_of[item]]
        needed = {at: 2 if stories[at].before.item_counts else 1 for at in places}
        if fitting := [(-n, at) for at, n in needed.items() if places.count(at) >= n]:
            accounted[min(fitting)[1]].append(change)
    return [replace(story, changes=tuple(accounted[at])) for at, story in enumerate(stories)]

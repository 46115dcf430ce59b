"""A boundary's news: the stories that begin or end there, given those that have been told."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Sequence
from operator import attrgetter

from msgspec.structs import replace

from ruletide.model.errors import TooManyPatterns
from ruletide.model.event import Item
from ruletide.model.story import Episode, Story, ToldStory
from ruletide.query.execute import scoped_view
from ruletide.query.news import episodes
from ruletide.query.news.comparison import Comparison
from ruletide.query.news.joining import moved_together
from ruletide.query.news.moves import TOO_CLEAR_TO_WAIT, Move, explains
from ruletide.query.news.stories import story_of, with_changes
from ruletide.query.plan import QueryPlan
from ruletide.results.snapshot import Snapshot
from ruletide.results.story_list import StoryList
from ruletide.windows.stretches import StretchBounds, Stretches

_TOO_SHORT = "the stream is not yet long enough to set its recent baskets against earlier ones"
_NO_BASKETS = "there are no recent baskets, or none before them"
_TOO_MANY = "there are too many pairs of items to test"


def with_news(
    plan: QueryPlan,
    snapshots: Sequence[Snapshot],
    stretches: Stretches,
    told: Sequence[ToldStory],
    fdr: float | None,
) -> tuple[list[Snapshot], list[ToldStory]]:
    """Return a boundary's snapshots with their `news`, and the new record of what has been told."""
    before, recent, bounds = stretches
    if not (bounds.is_complete and before.n and recent.n):
        reason = _NO_BASKETS if bounds.is_complete else _TOO_SHORT
        empty = [dataclasses.replace(s, news=StoryList(()), not_tested=reason) for s in snapshots]
        return empty, list(told)
    spellings = dict(pair for snapshot in snapshots for pair in snapshot.spellings)
    earlier, later = (scoped_view(plan, view, spellings) for view in (before, recent))
    told_in = defaultdict(list)
    for each in told:
        told_in[each.group].append(each)

    results, record = [], []
    for snapshot in snapshots:
        group, own = snapshot.group, told_in.pop(snapshot.group, [])
        old, new = earlier(group), later(group)
        comparison = Comparison(plan.query, old, new, fdr)
        not_tested = None if old.n and new.n else _NO_BASKETS
        try:
            kept, ended = _follow(own, comparison, bounds)
            begun = _begin(kept, comparison, bounds, group)
        except TooManyPatterns as error:
            kept, begun, ended, not_tested = own, [], [], _TOO_MANY
            snapshot = dataclasses.replace(snapshot, error=snapshot.error or error.message)
        record += kept
        news = with_changes([*begun, *ended], snapshot.changes or ())
        not_tested = None if news else not_tested
        results.append(dataclasses.replace(snapshot, news=StoryList(news), not_tested=not_tested))
    # The stories of a group that `min_baskets` left out wait for it, until it leaves the window.
    for group, own in told_in.items():
        if later(group).n or earlier(group).n:
            record += own
    return results, record


def _follow(
    told: Sequence[ToldStory], comparison: Comparison, bounds: StretchBounds
) -> tuple[list[ToldStory], list[Story]]:
    """Return the stories that are still to be remembered, and an `ended` for each that ends here.

    A story ends when its first item or pair has, and half of those that it was told with.
    """
    kept, ended = [], []
    for each in told:
        story, has_ended = each.story, each.has_ended
        parts = [episodes.follow(episode, comparison, bounds) for episode in each.episodes]
        is_over = [part.end is not None for part in parts if {*part.items} <= {*story.items}]
        if not has_ended and is_over[0] and 2 * sum(is_over) >= len(is_over):
            _, after = comparison.counts(parts[0].items)
            fields = {"was": story.kind, "lasted": parts[0].lasted, "p_value": None}
            ended.append(replace(story, kind="ended", after=after, **fields))
            has_ended = True
        if has_ended:
            parts = [part for part in parts if episodes.is_remembered(part, bounds)]
        if parts:
            kept.append(replace(each, episodes=tuple(parts), has_ended=has_ended))
    return kept, ended


def _begin(
    told: list[ToldStory], comparison: Comparison, bounds: StretchBounds, group: str | None
) -> list[Story]:
    """Return the new stories, and add them to `told`. What joins an open story is no news."""
    moves = _without_recurrences(comparison.moves(), told, comparison, bounds)
    open_in, is_strict = {}, {}
    for at, each in enumerate(told):
        for part in each.episodes:
            if part.end is None and not each.has_ended:
                open_in[part.items, part.sign] = at
                # What joins a story later is never told, so it needs a close tie. But the links
                # of one new habit are heard over some days, and none of them need be close.
                is_strict[part.items, part.sign] = len(part.items) == 1 or part.start <= bounds.cut
    in_order = sorted((part for each in told for part in each.episodes), key=attrgetter("start"))
    past = {frozenset(episode.items): episode for episode in in_order}  # the latest of each
    going_on = {key for key, episode in past.items() if episode.end is None}
    moves, stories = _without_seasons(_without_returns(moves, past, comparison), told), []
    for together, known in moved_together(comparison, moves, is_strict):
        new = [move for move in together if frozenset(move.key) not in going_on]
        parts = tuple(episodes.begin(move, comparison, bounds) for move in new)
        if known:
            at = open_in[known[0], together[0].sign]
            told[at] = replace(told[at], episodes=told[at].episodes + parts)
        elif new and not new[0].is_faint:
            stories.append(story_of(comparison, new, bounds.since))
            told.append(ToldStory(group, stories[-1], parts))
    return stories


def _without_recurrences(
    moves: list[Move], told: list[ToldStory], comparison: Comparison, bounds: StretchBounds
) -> list[Move]:
    """Return the moves that are not a weekly rhythm, and move its episodes in `told` on."""
    move_of, recurring = {frozenset(move.key): move for move in moves}, set()
    for at, each in enumerate(told):
        parts = list(each.episodes)
        for place, episode in enumerate(parts):
            move = move_of.get(frozenset(episode.items))
            if move and (again := episodes.recurrence(move, episode, comparison, bounds)):
                parts[place] = again
                recurring.add(move)
        told[at] = replace(each, episodes=tuple(parts))
    return [move for move in moves if move not in recurring]


def _without_returns(
    moves: list[Move], past: dict[frozenset[Item], Episode], comparison: Comparison
) -> list[Move]:
    """Return the moves, less those that are unclear, and the returns from past episodes."""

    def is_return(move: Move) -> bool:
        episode = past.get(frozenset(move.key))
        return episode is not None and episodes.is_return(move, episode, comparison)

    returns = set(filter(is_return, moves))
    dropped = {*returns, *(m for m in moves if m.is_unclear and m.p_value > TOO_CLEAR_TO_WAIT)}
    # A link and an item that it explains are one move, so both are a return if either is.
    item_moves = {move.key[0]: move for move in moves if len(move.key) == 1}
    for link in (move for move in moves if len(move.key) == 2):
        for item in filter(None, map(item_moves.get, link.key)):
            if explains(link, item) and not returns.isdisjoint((link, item)):
                dropped |= {link, item}
    return [move for move in moves if move not in dropped]


def _without_seasons(moves: list[Move], told: Sequence[ToldStory]) -> list[Move]:
    """Return the moves, less the links that may be only a season that has been told."""
    seasons = (each for each in told if each.story.kind in ("rose", "fell"))
    in_season = {item for each in seasons for part in each.episodes for item in part.items}
    return [m for m in moves if len(m.key) == 1 or m.is_no_season or in_season.isdisjoint(m.key)]

"""Joins what moved together into stories, and gives each the rule changes that it accounts for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime

from msgspec.structs import replace

from ruletide.engine.views.view import BaseView
from ruletide.model.query import Query
from ruletide.model.rule import Change
from ruletide.model.story import Story, StoryKind
from ruletide.query.news.comparison import Comparison, explained_by
from ruletide.query.news.moves import Move, Sign
from ruletide.query.news.stretch_table import Key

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
    groups = moved_together(comparison, comparison.moves())
    return with_changes([story_of(comparison, moves, None) for moves, _ in groups], changes)


def moved_together(
    comparison: Comparison, moves: Sequence[Move], known: Collection[tuple[Key, Sign]] = ()
) -> list[tuple[list[Move], list[Key]]]:
    """Split moves into those of each story, with the keys in `known` that belong with them.

    The clearest move is first in a story, but any link comes before the items that it explains.
    """
    parents = {node: node for node in (*known, *((move.key, move.sign) for move in moves))}

    def root(node: tuple[Key, Sign]) -> tuple[Key, Sign]:
        while parents[node] != node:
            parents[node] = parents[parents[node]]
            node = parents[node]
        return node

    links, explained = [move for move in moves if len(move.key) == 2], set()
    for move in moves:
        if len(move.key) == 1 and (link := explained_by(links, move)):
            parents[root((move.key, move.sign))] = root((link.key, link.sign))
            explained.add((move.key, move.sign))
    for sign in {move.sign for move in moves}:
        keys = {node[0] for node in parents.keys() - explained if node[1] == sign}
        for one, other in comparison.joins(keys, sign, [key for key, way in known if way == sign]):
            parents[root((one, sign))] = root((other, sign))

    groups = defaultdict[object, tuple[list[Move], list[Key]]](lambda: ([], []))
    for move in moves:
        groups[root((move.key, move.sign))][0].append(move)
    for node in known:
        if root(node) in groups:
            groups[root(node)][1].append(node[0])
    return [(sorted(each, key=lambda move: -len(move.key)), keys) for each, keys in groups.values()]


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

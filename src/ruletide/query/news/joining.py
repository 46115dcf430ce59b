"""Decides which moves are one story."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

from ruletide.model.event import Item
from ruletide.query.news.comparison import Comparison
from ruletide.query.news.moves import Move, Sign, explains
from ruletide.query.news.stretch_table import Key

_Node = tuple[Key, Sign]
#: Pairs of items that go together, each with whether its tie is close.
_Ties = Mapping[frozenset[Item], bool]


def moved_together(
    comparison: Comparison, moves: Sequence[Move], known: Mapping[_Node, bool]
) -> list[tuple[list[Move], list[Key]]]:
    """Split moves into those of each story, with the keys in `known` that belong with them.

    `known` has what is in a story already, each with whether only a close tie may join it. The
    clearest move is first in a story, but any link comes before the items that it explains.
    """
    sure = [move for move in moves if not move.is_faint]
    parents = {node: node for node in (*known, *((move.key, move.sign) for move in sure))}

    def root(node: _Node) -> _Node:
        while parents[node] != node:
            parents[node] = parents[parents[node]]
            node = parents[node]
        return node

    links, explained = [move for move in sure if len(move.key) == 2], set()
    for move in sure:
        if len(move.key) == 1 and (link := next((e for e in links if explains(e, move)), None)):
            parents[root((move.key, move.sign))] = root((link.key, link.sign))
            explained.add((move.key, move.sign))
    for sign in {sign for _, sign in parents} & {move.sign for move in moves}:
        nodes = [node for node in parents if node[1] == sign and node not in explained]
        is_strict = {node[0]: known.get(node, False) for node in nodes}
        faint = [m.key[0] for m in moves if m.sign == sign and (m.key, sign) not in parents]
        ties = comparison.ties({*faint, *(item for key in is_strict for item in key)}, sign)
        for one, other in _joins(comparison, is_strict, ties):
            parents[root((one, sign))] = root((other, sign))
        for item, key in _leaders(faint, is_strict, ties).items():
            parents[(item,), sign] = key, sign

    groups = defaultdict[_Node, tuple[list[Move], list[Key]]](lambda: ([], []))
    for move in sorted(moves, key=lambda move: move.is_faint):
        if (move.key, move.sign) in parents:
            groups[root((move.key, move.sign))][0].append(move)
    for node in known:
        if root(node) in groups:
            groups[root(node)][1].append(node[0])
    return [(sorted(each, key=lambda move: -len(move.key)), keys) for each, keys in groups.values()]


def _joins(
    comparison: Comparison, is_strict: Mapping[Key, bool], ties: _Ties
) -> Iterator[tuple[Key, Key]]:
    """Yield the pairs of keys that are one story, if they moved the same way.

    Items are if they are tied, or one is the other's group. Links are if they share an item, and
    their other two are tied, or if each item of one is the other's or its group.
    """
    candidates: list[Sequence[Key]] = [[(item,) for item in pair] for pair in ties]
    links_of = defaultdict(list)
    for key in is_strict:
        for item in key if len(key) == 2 else ():
            links_of[item].append(key)
        yield from ((key, wider) for wider in comparison.at_wider_levels(key) if wider in is_strict)
    candidates += [pair for links in links_of.values() for pair in combinations(links, 2)]
    for one, other in candidates:
        if one in is_strict and other in is_strict:
            ends, needs_close = frozenset(one) ^ frozenset(other), is_strict[one] | is_strict[other]
            if not ends or (ends in ties and (ties[ends] or not needs_close)):
                yield one, other


def _leaders(faint: Sequence[Item], keys: Mapping[Key, bool], ties: _Ties) -> dict[Item, Key]:
    """Return, for each faint item that has one, the first key that it is closely tied to.

    It takes only one, since so weak a move is no reason to make two stories one.
    """
    places = {key[0]: place for place, key in enumerate(keys) if len(key) == 1}
    wanted, partners = {*faint}, defaultdict(list)
    for first, second in (pair for pair, is_close in ties.items() if is_close):
        for item, partner in (first, second), (second, first):
            if item in wanted and partner in places:
                partners[item].append(partner)
    return {item: (min(each, key=places.__getitem__),) for item, each in partners.items()}

"""Counts a trend: matches its names with the baskets' labels, and counts each step."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ruletide.model.arrays import Longs
from ruletide.model.errors import OptionError
from ruletide.model.event import Item, item_order
from ruletide.model.option_text import OptionText
from ruletide.model.query import Query
from ruletide.model.times import Span
from ruletide.model.trend_point import TrendPoint, shares_of
from ruletide.query.batch import batch_view
from ruletide.query.name_notes import unmatched_notes
from ruletide.query.names import Names
from ruletide.query.trends.request import TrendRequest
from ruletide.results.trend import Trend
from ruletide.windows.keyed_baskets import StepCounter, StepQuery, Terms
from ruletide.windows.steps import Extent, Steps, steps_of
from ruletide.windows.window import Window


class MatchedNames(NamedTuple):
    """What a request's names stand for. Each list is for `given`, the left side and the right."""

    sides: list[tuple[Item, ...]]
    terms: list[Terms]
    spellings: dict[Item, Item]  #: the label of each name that some basket holds
    notes: list[str]

    @property
    def all_terms(self) -> Terms:
        return [term for side in self.terms for term in side]


def count_trend(request: TrendRequest, extent: Extent, baskets: StepCounter) -> Trend:
    """Return the trend of a window's baskets. Raises `OptionError` for a bad step or rule."""
    contents = baskets.contents()
    steps = steps_of(extent, contents, request.step)
    sides, terms, spellings, notes = match_names(request.query, contents.labels)
    step = str(steps.step) if isinstance(steps.step, Span) else steps.step
    by_time = isinstance(step, str) and not extent.window.timed  # or else the keys are the times
    counts = baskets.count_steps(StepQuery(steps.edges, by_time, *terms))
    if by_time and (n_untimed := contents.n_baskets - contents.n_timed):
        notes.append(f"Baskets with no time are in no step: {n_untimed:,}.")
    points = _points(steps, extent.window, counts, is_rule=bool(request.query.consequent))
    return Trend(points, step, sides, notes, spellings, extent.low)


def match_names(query: Query, labels: Sequence[Item]) -> MatchedNames:
    """Match a request's names with some baskets' labels. Raises `OptionError` for a bad rule."""
    names, asked = names_among(query, labels), (query.given, query.antecedent, query.consequent)
    given, items, consequent = sides = [_sorted_labels(names, each) for each in asked]
    for label in set(items) & set(consequent):
        raise OptionError(OptionText("{!r} can't be in {consequent} and on the left too", label))

    members = _members(query, names, {*given, *items, *consequent})
    terms: list[Terms] = [
        [members.get(each, []) for each in side] for side in (names.given, items, consequent)
    ]
    if groups := [label for labels in names.chosen_groups.values() for label in labels]:
        terms[0] = [*terms[0], [item for label in groups for item in members.get(label, [])]]
    named = dict.fromkeys(name for each in asked for name in each)
    spellings = {name: names.label(name) for name in named if names.label(name) in members}
    notes = unmatched_notes(query, names, [name for name in named if name not in spellings])
    return MatchedNames(sides, terms, spellings, notes)


def _points(steps: Steps, window: Window, counts: Longs, is_rule: bool) -> Iterator[TrendPoint]:
    rows = zip(steps.bounds(window), steps.is_partial.tolist(), counts.T.tolist(), strict=True)
    for (start, end), is_partial, (n, count, *of_sides) in rows:
        left, right = of_sides if is_rule else (None, None)
        support, confidence, lift = shares_of(n, count, left, right)
        yield TrendPoint(start, end, is_partial, n, count, support, left, right, confidence, lift)


def names_among(
    query: Query, labels: Sequence[Item], settled: Mapping[Item, Item] | None = None
) -> Names:
    """Return what matches a query's names with some labels. See `Names` on `settled`."""
    view = batch_view([labels])
    assert view is not None
    return Names(query, view, settled or {})


def _sorted_labels(names: Names, named: Iterable[Item]) -> tuple[Item, ...]:
    """Return the distinct labels that some names stand for, in the order of an itemset's."""
    return tuple(sorted(set(names.labels(named)), key=item_order))


def _members(query: Query, names: Names, wanted: set[Item]) -> dict[Item, list[Item]]:
    """Return the baskets' own labels that count as each wanted one, if any is held.

    As in a snapshot, what `given` or `exclude` names does not count for the groups above it.
    """
    if not query.taxonomy:
        return {label: [label] for label in wanted.intersection(names.items)}
    given, members = set(names.labels(query.given)), defaultdict[Item, list[Item]](list)
    for item in names.items:
        for label in wanted.intersection(names.all_labels(item)):
            narrower = names.dropped_by(item) - {label, *query.taxonomy.ancestors(label)}
            members[label] += [item] * (label in given or not narrower)
    return dict(members)

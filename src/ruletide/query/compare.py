"""Compares the baskets that `given` names with all the others."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from ruletide.engine.rules.measure import GroupStretches
from ruletide.engine.views.view import BaseView
from ruletide.model.errors import OptionError, TooManyPatterns
from ruletide.model.event import Item
from ruletide.model.name_matching import fold
from ruletide.model.option_text import OptionText
from ruletide.model.query import Query
from ruletide.model.rule import Change
from ruletide.model.window_bounds import WindowBounds
from ruletide.query.build_snapshot import ProgressCallback, run_query
from ruletide.query.changes import changes_apart
from ruletide.query.execute import release_memory_if_refused
from ruletide.query.name_notes import name_notes
from ruletide.query.names import tag_name, tags_by_value
from ruletide.query.news.stories import stories_between, with_changes
from ruletide.query.plan import QueryPlan
from ruletide.query.scope import Scope, merged
from ruletide.results.diff import check_fdr
from ruletide.results.story_list import StoryList

_log = logging.getLogger(__name__)


class ComparisonPlan(NamedTuple):
    """A checked query that has `given` and no `by`, and the error rate of its tests."""

    plan: QueryPlan
    fdr: float | None

    @staticmethod
    def of(
        plan: QueryPlan, keywords: Mapping[str, Any], fdr: float | None = 0.05
    ) -> ComparisonPlan:
        """Override a plan and its `fdr`. Raises `OptionError` for a bad or missing keyword."""
        options = dict(keywords)
        check_fdr(fdr := options.pop("fdr", fdr))
        if options.get("by") is not None:
            text = "a comparison takes no {by}; name one group with {given}"
            raise OptionError(OptionText(text, given=f"{options['by']}=..."))
        plan = plan.override(options | {"by": None})
        if not plan.query.given:
            text = "a comparison needs the baskets to set apart from the rest, such as {given}"
            raise OptionError(OptionText(text, given="store=1"))
        return ComparisonPlan(plan, fdr)

    def run(
        self, view: BaseView, bounds: WindowBounds, progress: ProgressCallback | None
    ) -> StoryList:
        """Return the stories. Raises `OptionError` if either side has no baskets."""
        rest, given = _sides(self.plan.query, view, bounds)
        stories = stories_between(self.plan.query, rest.view, given.view, (), self.fdr)
        if stories and self.plan.query.rules:
            stories = with_changes(stories, self._changes(rest, given, progress))
        return StoryList(stories)

    def _changes(
        self, rest: Scope, given: Scope, progress: ProgressCallback | None
    ) -> Sequence[Change]:
        """Return how the two sides' rules differ, or nothing if either's are refused."""
        report = progress or (lambda share: None)
        try:
            with release_memory_if_refused():
                older = run_query(self.plan, rest, lambda share: report(share / 2))
                newer = run_query(self.plan, given, lambda share: report((1 + share) / 2))
        except TooManyPatterns as error:
            _log.warning("The stories have no rule changes, since %s", error.message)
            return ()
        return changes_apart(older, newer, rest.view, given.view, self.fdr)


def _sides(query: Query, whole: BaseView, bounds: WindowBounds) -> tuple[Scope, Scope]:
    """Return the scopes of the rest and of the given baskets, neither with any given tag."""
    scope = Scope.before_given(query, whole)
    for note in name_notes(query, scope.names, "given"):
        raise OptionError(note)
    alternatives, other_values = _alternatives(scope)
    view = merged(scope.view, alternatives).as_table()
    wanted = view.ids([first for first, *_ in alternatives]).tolist()
    rest, given = view.selected(wanted, holding=False), view.containing(wanted)
    if not given.n:
        raise OptionError(OptionText("No basket holds all that {given} names."))
    if not rest.n:
        text = "All {:,} baskets hold what {given} names, so none is left to compare them with."
        raise OptionError(OptionText(text, given.n))
    hidden = view.ids(other_values)
    sides = GroupStretches(rest.without(hidden), given.without(hidden), None)
    scope = replace(scope, bounds=bounds, stretches_of=lambda group: sides)
    return scope.over(sides.before), scope.over(sides.recent)


def _alternatives(scope: Scope) -> tuple[list[list[Item]], list[Item]]:
    """Return lists of labels, of which a given basket holds one each, and their tags' other values.

    Those other values would only say which side a basket is on.
    """
    view, taxonomy = scope.view, scope.query.taxonomy
    alternatives, by_tag, others = list[list[Item]](), defaultdict(list), list[Item]()
    for label in scope.names.given:
        is_in_taxonomy = taxonomy and (taxonomy.is_group(label) or label in taxonomy)
        if (tag := tag_name(label)) and not is_in_taxonomy:
            by_tag[fold(tag)].append(label)
        else:
            alternatives.append([label])
    for tag, named in by_tag.items():
        chosen, held = (
            tags_by_value(tag, named),
            tags_by_value(tag, view.labels(view.header().items)),
        )
        alternatives.append([label for value in chosen for label in held[value]])
        others += [label for value in held.keys() - chosen for label in held[value]]
    return alternatives, others

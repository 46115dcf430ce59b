"""Narrows a view to a query's baskets and items, by `taxonomy`, `given`, `exclude` and `by`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ruletide.engine.rules.measure import GroupStretches, StoredMetric
from ruletide.engine.views.view import BaseView
from ruletide.model.arrays import Bools
from ruletide.model.errors import OptionError
from ruletide.model.event import Item, item_order
from ruletide.model.name_matching import fold, unknown_name_message
from ruletide.model.narrowing import Narrowing
from ruletide.model.option_text import OptionText
from ruletide.model.query import ITEM_OPTIONS, Query
from ruletide.model.window_bounds import WindowBounds
from ruletide.query.names import Names, tag_name, tags_by_value
from ruletide.windows.stretches import empty_view


@dataclass(frozen=True)
class Scope:
    """A query, and the view of the baskets that it is to mine."""

    query: Query
    view: BaseView
    whole_view: BaseView  #: before the query narrowed it
    names: Names
    unmapped: tuple[Item, ...] = ()  #: the products that the taxonomy does not list
    group: str | None = None  #: the value of the tag `by`
    tags: Mapping[str, Item] = field(default_factory=dict)  #: the label of each value of `by`
    groups_left_out: int = 0  #: for having fewer than `min_baskets`
    #: Masks of the ids allowed in the antecedent and in the consequent. None allows all.
    side_masks: tuple[Bools | None, Bools | None] = None, None
    #: A mask of the ids of which a rule needs one, on either side. None needs none.
    containing_mask: Bools | None = None
    bounds: WindowBounds = field(default_factory=WindowBounds)
    #: Returns any group's stretches. A batch has none.
    stretches_of: Callable[[str | None], GroupStretches] | None = None
    #: Set when a snapshot is refined, to give the columns that it has.
    stored_metric: StoredMetric | None = None

    @staticmethod
    def of(query: Query, whole: BaseView, settled: Mapping[Item, Item] | None = None) -> Scope:
        """Apply a query's `taxonomy`, `given` and `exclude` to a view. See `Names` on `settled`."""
        scope = Scope.before_given(query, whole, settled)
        view, given = scope.view, scope.names.given
        return scope.over(view.containing(view.ids(given).tolist()) if given else view)

    @staticmethod
    def before_given(
        query: Query, whole: BaseView, settled: Mapping[Item, Item] | None = None
    ) -> Scope:
        """Apply only `taxonomy` and `exclude`. The labels in `given` stay, to choose baskets by."""
        names, view, unmapped = Names(query, whole, settled or {}), whole, []
        excluded = names.labels(query.exclude)
        if taxonomy := query.taxonomy:
            view = _rolled_up(query, view, names)
            unlisted = (item for item in names.items if item not in taxonomy)
            unmapped = list({item for item in unlisted if not tag_name(item)} - {*excluded})
        if hidden := [label for label in excluded if label not in names.given]:
            ids = view.ids(hidden)
            view = view.without(ids[ids >= 0])
        return Scope(query, view, whole, names, tuple(sorted(unmapped, key=item_order)))

    def over(self, chosen: BaseView) -> Scope:
        """Complete a scope from `before_given`, with the baskets that were chosen from its view."""
        scope, by = replace(self, view=chosen), self.query.by
        return (scope if by is None else scope._with_tags(by)).with_masks()

    def with_masks(self) -> Scope:
        """Return this scope with the masks of the items that its query's sides name."""
        query = self.query
        masks = self._mask(query.antecedent), self._mask(query.consequent)
        return replace(self, side_masks=masks, containing_mask=self._mask(query.containing))

    @property
    def needed_masks(self) -> list[Bools]:
        """The masks of ids from each of which an itemset needs an item."""
        return [mask for mask in (*self.side_masks, self.containing_mask) if mask is not None]

    @property
    def spellings(self) -> tuple[tuple[Item, Item], ...]:
        """Each name in `given` and `exclude` that has a match, and the label that it stands for."""
        named = filter(self.names.matches, (*self.query.given, *self.query.exclude))
        return tuple((name, self.names.label(name)) for name in named)

    @property
    def narrowing(self) -> Narrowing | None:
        """How the query narrows the baskets and rules, or None if only its thresholds do."""
        query, names = self.query, self.names
        values = {name: getattr(query, name) for name in Narrowing.__struct_fields__}
        values |= {name: tuple(names.labels(values[name])) for name in ITEM_OPTIONS}
        values |= {"given": tuple(names.given), "level": tuple(query.levels)}
        if query.limit is None or not query.rules:
            del values["sort_by"]
        return None if (narrowing := Narrowing(**values)) == Narrowing() else narrowing

    def check_tag(self) -> None:
        """Raise `OptionError` if there are baskets, and none has the tag `by`."""
        if self.query.by is not None and self.view.n and not self.tags:
            raise OptionError(OptionText("{by}: {}", self._why_no_tag(self.query.by)))

    def groups(self) -> list[Scope]:
        """Return a scope for each value of the tag `by`, in the order of the values.

        `given` and `min_baskets` choose among them. With no `by`, return only this scope, and with
        no group, one that has no baskets. Raises what `check_tag` does.
        """
        self.check_tag()
        if self.query.by is None or not self.view.n:
            return [self]
        sizes, least = self.group_sizes(), self.query.min_baskets or 1
        kept = [value for value, size in sizes.items() if size >= least]
        table = replace(self, view=self.view.as_table(), groups_left_out=len(sizes) - len(kept))
        return list(map(table.in_group, kept)) or [replace(table, view=table.view.containing([-1]))]

    def group_sizes(self) -> dict[str, int]:
        """Return the number of baskets in each group, or in each that `given` chooses."""
        ids, chosen = self.view.ids([*self.tags.values()]), self.names.chosen_groups
        sizes = zip(self.tags, self.view.item_counts[ids].tolist(), strict=True)
        return {value: size for value, size in sizes if not chosen or value in chosen}

    def in_group(self, group: str | None) -> Scope:
        """Return this scope narrowed to the baskets whose tag `by` has that value, if any."""
        if group is None:
            return self
        ids = self.view.ids([self.tags[group]]).tolist() if group in self.tags else [-1]
        return replace(self, view=self.view.containing(ids), group=group)

    def stretches(self) -> GroupStretches:
        """Return this group's stretches. All the baskets of a batch are recent."""
        if self.stretches_of is None:
            return GroupStretches(empty_view(), self.view, None)
        return self.stretches_of(self.group)

    def not_live(self) -> Scope:
        """Return this scope without `view.live`, so extra runs can't alter an algorithm's state."""
        return replace(self, view=self.view.without(np.empty(0, np.int32), follow=False))

    def ancestor_pairs(self, min_count: int) -> list[tuple[int, int]]:
        """Return the pairs of frequent ids in which the second is a group above the first."""
        items = self.view.header(min_count).items
        ids = dict(zip(self.view.labels(items), items.tolist(), strict=True))
        return [
            (id, ids[ancestor])
            for label, id in ids.items()
            for ancestor in self.query.taxonomy.ancestors(label)
            if ancestor in ids
        ]

    def _with_tags(self, by: str) -> Scope:
        """Return this scope with `tags`, and with one label for each of them in its view."""
        tags = dict(sorted(tags_by_value(by, self.view.labels(self.view.header().items)).items()))
        view = merged(self.view, tags.values())
        return replace(self, view=view, group="", tags={v: each[0] for v, each in tags.items()})

    def _why_no_tag(self, by: str) -> str:
        """Return the reason why none of the narrowed baskets has the tag `by`."""
        if tags_by_value(by, self.names.items):
            return OptionText("{given} and {exclude} leave no basket with the tag {!r}", by)
        for level in self.query.taxonomy.levels[1:] if self.query.taxonomy else ():
            if fold(level) == fold(by) and level not in self.query.levels:
                return OptionText("that level is not mined; add {level}", level=level)
        problem = f"no basket has a tag, which is an item such as '{by}=value'"
        if names := set(filter(None, map(tag_name, self.view.labels(self.view.header().items)))):
            problem = unknown_name_message("tag", by, names)
        return problem + OptionText(" ({tag} makes a tag of that column)", tag=by)

    def _mask(self, names: Sequence[Item]) -> Bools | None:
        """Return a mask of the items that are named, or are below a group that is."""
        if not names:
            return None
        view, taxonomy, labels = self.view, self.query.taxonomy, self.names.labels(names)
        if taxonomy and (groups := set(filter(taxonomy.is_group, labels))):
            mined = view.labels(view.header().items)
            labels += [label for label in mined if groups & taxonomy.ancestors(label)]
        allowed = np.zeros(view.n_ids + 1, np.bool_)  # the extra cell takes the id -1
        allowed[view.ids(labels)] = True
        return allowed[:-1]


def merged(view: BaseView, alike: Iterable[Sequence[Item]]) -> BaseView:
    """Return the view with the labels in each of `alike` replaced by the first of them."""
    firsts = {other: first for first, *others in alike for other in others}
    if not firsts:
        return view
    ids = view.header().items
    return view.relabelled(ids, [[firsts.get(label, label)] for label in view.labels(ids)])


def _rolled_up(query: Query, view: BaseView, names: Names) -> BaseView:
    """Return the view with its products as what they count as at the query's levels.

    A product that `given` or `exclude` stands for counts at no level. It becomes only the labels
    in `given` that stand for it, by which `containing` then finds its baskets.
    """
    given, levels = names.given, query.levels
    labels = [
        [label for label in given if label in dropping]
        if (dropping := names.dropped_by(item))
        else query.taxonomy.labels_at(item, levels)
        for item in names.items
    ]
    return view.relabelled(view.header().items, labels)

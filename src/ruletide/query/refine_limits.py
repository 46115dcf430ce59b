"""Decides whether a snapshot holds enough to answer another query exactly, and says why not."""

from __future__ import annotations

import math
from collections.abc import Iterator

from ruletide.engine.views.counts_view import NeedsBaskets
from ruletide.model.option_text import Option, OptionText
from ruletide.model.query import SIDE_OPTIONS, Query
from ruletide.query.names import Names
from ruletide.results.snapshot import Snapshot

#: Any change to one of these changes what is counted.
_FIXED_OPTIONS = ("given", "by", "min_baskets", "taxonomy", "level")
#: These choose among rules that are already made.
_LATE_OPTIONS = {"where", "prune", "sort_by"}
#: These change neither which rules there are, nor their order.
_NEUTRAL_OPTIONS = {"metrics", "limit", "algorithm", "max_patterns"}


def refusal(reason: str) -> NeedsBaskets:
    return NeedsBaskets(OptionText("{}. Mine again to get that.", reason))


def least_count(snapshot: Snapshot, old: Query, new: Query) -> int:
    """Return the count that a query asks for. The default is the one that the snapshot came to."""
    is_default = old.has_default_support and new.has_default_support
    return snapshot.min_count if is_default else new.threshold(snapshot.n_baskets)


def count_refusal(snapshot: Snapshot, new: Query, count: int) -> NeedsBaskets:
    """Return the error for a query that needs itemsets with a lower count than the snapshot's."""
    asked = OptionText("these options need those down to a count of {:,}", count)
    if new.top_k and not new.adjusts_for_mined_rules:
        asked = OptionText("{top_k} needs rarer ones", top_k=new.top_k)
    text = "this snapshot has only the itemsets with a count of {:,} or more, and {}"
    return refusal(OptionText(text, snapshot.min_count, asked))


def check_itemsets(snapshot: Snapshot, old: Query, new: Query, names: Names) -> None:
    """Raise `NeedsBaskets` unless the snapshot has the itemsets of `new` that reach its count."""
    for reason in _missing_itemsets(snapshot, old, new, names):
        raise refusal(reason)


def _missing_itemsets(snapshot: Snapshot, old: Query, new: Query, names: Names) -> Iterator[str]:
    for name in _FIXED_OPTIONS:
        if getattr(old, name) != getattr(new, name):
            yield OptionText("{} changes the counts, and a snapshot has no baskets", Option(name))
    if new.findings:
        yield OptionText("{findings} need the baskets, and a snapshot has only counts")
    if not {*old.exclude} <= {*new.exclude}:
        yield OptionText("this snapshot has no counts for the items in its {exclude}")
    if (is_excluding := new.exclude != old.exclude) and new.taxonomy:
        yield OptionText("with a {taxonomy}, {exclude} changes the counts of groups")
    for name in _wider_sides(old, new, names):
        text = "this snapshot has only the itemsets that fit {}"
        yield OptionText(text, Option(name, list(getattr(old, name))))
    if (new.min_length or 1) < (old.min_length or 1):
        text = "this snapshot has only the itemsets that fit {min_length}"
        yield OptionText(text, min_length=old.min_length)
    if (new.max_length or math.inf) > (old.max_length or math.inf):
        text = "this snapshot has only the itemsets that fit {max_length}"
        yield OptionText(text, max_length=old.max_length)

    kind, count = new.itemsets, least_count(snapshot, old, new)
    if old.itemsets not in ("all", kind):
        yield OptionText("this snapshot has only {itemsets}", itemsets=old.itemsets)
    elif old.itemsets != kind:
        if kind == "self-sufficient":
            yield OptionText("{itemsets} needs the baskets", itemsets=kind)
        if kind != "generators" and old.antecedent and old.consequent:
            text = "{itemsets} needs the supersets that {antecedent} and {consequent} left out"
            yield OptionText(text, itemsets=kind)
        if kind == "maximal" and count < snapshot.min_count:
            raise count_refusal(snapshot, new, count)
    elif kind not in ("all", "generators"):
        is_changed = {"exclude": is_excluding, "max_length": new.max_length != old.max_length}
        if kind != "closed":
            is_changed["min_count"] = count != least_count(snapshot, old, old)
        if kind == "self-sufficient":
            is_changed["alpha"] = new.alpha != old.alpha
            is_changed["top_k"] = any(q.top_k and not q.has_stated_support for q in (old, new))
        for name in filter(is_changed.get, is_changed):
            text = "which itemsets are {} depends on {}, and this snapshot has only its own"
            yield OptionText(text, kind, Option(name))


def _wider_sides(old: Query, new: Query, names: Names) -> Iterator[str]:
    """Yield each of the side options in which `new` allows an item that `old` does not."""
    for name in SIDE_OPTIONS:
        allowed, asked = ({*names.labels(getattr(query, name))} for query in (old, new))
        outside = [
            label
            for label in asked - allowed
            if not (old.taxonomy and old.taxonomy.is_within(label, allowed))
        ]
        if allowed and (outside or not asked):
            yield name


def has_same_candidates(snapshot: Snapshot, old: Query, new: Query) -> bool:
    """Return whether the rules of `new` are found by only filtering and sorting the snapshot's."""
    changed = _changed_options(old, new)
    if not old.rules or (snapshot.total and (new.limit is None or new.limit > len(snapshot.rules))):
        return False
    if changed <= _NEUTRAL_OPTIONS:
        return True
    return changed <= _NEUTRAL_OPTIONS | _LATE_OPTIONS and holds_all_rules(snapshot, old, new)


def holds_all_rules(snapshot: Snapshot, old: Query, new: Query) -> bool:
    """Return whether every rule of `new`, whose itemsets the snapshot has, is among its rules."""
    has_same_test = (old.alpha, old.adjust) == (new.alpha, new.adjust)
    changed = _changed_options(old, new)
    if old.adjusts_for_mined_rules:  # the test then depends on which other rules there are
        has_same_test &= changed <= _NEUTRAL_OPTIONS | _LATE_OPTIONS | {"min_confidence"}
    return (
        old.rules
        and not (snapshot.total or old.top_k)
        and new.min_confidence >= old.min_confidence
        and (new.max_consequent or math.inf) <= (old.max_consequent or math.inf)
        and {*old.where} <= {*new.where}
        and old.prune in (None, new.prune)
        and old.across in (None, new.across)
        and (old.alpha is None or (has_same_test and "exclude" not in changed))
    )


def _changed_options(old: Query, new: Query) -> set[str]:
    return {name for name in Query.__struct_fields__ if getattr(old, name) != getattr(new, name)}

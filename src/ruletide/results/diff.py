"""Comparing the rules of two snapshots, and testing whether they differ by more than chance.

Every rule of either snapshot is tested. A rule that is in both has its confidence tested. A rule
that appeared or vanished may have crossed either threshold, so its support is tested too.
"""

from __future__ import annotations

from typing import Any, NamedTuple, get_args

import numpy as np

from ruletide.engine.rules.rank import best_first
from ruletide.engine.rules.significance import benjamini_hochberg, upper_tail
from ruletide.engine.views.trie import EMPTY, UNCOUNTED, ItemsetTrie
from ruletide.hooks.algorithm import View
from ruletide.model.arrays import Bools, Floats, Indices, Longs
from ruletide.model.errors import InputError, OptionError
from ruletide.model.event import item_order
from ruletide.model.option_text import OptionText
from ruletide.model.query import Query
from ruletide.model.rule import ChangeKind, RuleStats
from ruletide.results.columns import ChangeList, LabelledTrie
from ruletide.results.snapshot_data import SnapshotData

_KINDS = np.array(get_args(ChangeKind), object)


class _Counts(NamedTuple):
    """For each rule: the baskets with all its items, those with its antecedent, and all baskets.

    An unknown count is `UNCOUNTED`.
    """

    whole: Longs
    antecedent: Longs
    n: Longs

    def take(self, rows: Indices) -> _Counts:
        return _Counts(*(column[rows] for column in self))


class _RuleUnion:
    """The rules of two snapshots, over one trie.

    `before` and `after` hold each trie node's count in the older and the newer snapshot.
    """

    def __init__(self, older: SnapshotData, newer: SnapshotData) -> None:
        self.older, self.newer = older, newer
        labels = sorted({*older.rules.sets.labels, *newer.rules.sets.labels}, key=item_order)
        label_ids = {label: at for at, label in enumerate(labels)}
        trie = ItemsetTrie(len(labels), len(newer.rules.sets.trie))
        self.sets = LabelledTrie(tuple(labels), trie)

        nodes, rule_nodes = [], []
        for rules in older.rules, newer.rules:
            rule_labels, rule_trie = rules.sets
            ids = np.array([label_ids[label] for label in rule_labels], np.int32)
            union_nodes = trie.add(rule_trie.itemsets(np.arange(1, len(rule_trie))).renumber(ids))
            nodes.append(np.insert(union_nodes, 0, EMPTY))
            rule_nodes.append(nodes[-1][np.array(rules.nodes)])
        self.before, self.after = np.full((2, len(trie)), UNCOUNTED, np.int64)
        self.before[nodes[0]] = older.rules.sets.trie.count
        self.after[nodes[1]] = newer.rules.sets.trie.count

        both = np.concatenate(rule_nodes, axis=1)
        keys = both[1].astype(np.int64) << 32 | both[2]
        _, first, which = np.unique(keys, return_index=True, return_inverse=True)
        self.whole, self.antecedent, self.consequent = both[:, first]
        self.in_older, self.in_newer = np.zeros((2, len(first)), np.bool_)
        self.in_older[which[: len(older.rules)]] = self.in_newer[which[len(older.rules) :]] = True

    def rule_counts(self, counts: Longs) -> _Counts:
        """Return each rule's counts, given a count for each trie node."""
        n = np.full(len(self.whole), counts[EMPTY])
        return _Counts(counts[self.whole], counts[self.antecedent], n)

    def count_in(self, view: View) -> Longs:
        """Return a count for each trie node, counting in `view` only those that the rules need."""
        labels, trie = self.sets
        needed = np.zeros(len(trie), np.bool_)
        needed[EMPTY] = needed[self.whole] = needed[self.antecedent] = True
        rows = trie.rows(np.flatnonzero(needed))
        counts = np.zeros(len(trie), np.int64)
        counts[needed] = view.count_many(rows._replace(values=view.ids(labels)[rows.values]))
        return counts


def check_fdr(fdr: float | None) -> None:
    """Raise `OptionError` unless `fdr` is None or a valid false discovery rate."""
    if fdr is not None and not (isinstance(fdr, int | float) and 0 < fdr <= 1):
        raise OptionError(OptionText("{fdr} is a share above 0 and at most 1, not {!r}", fdr))


def diff(older: SnapshotData, newer: SnapshotData, fdr: float | None) -> ChangeList:
    """Return the changes between two snapshots, from their own counts alone.

    Snapshots don't say which baskets they share, so if the windows overlap, no change is tested.
    """
    check_fdr(fdr)
    if not isinstance(older, SnapshotData):
        raise InputError(f"a snapshot is compared with another, not with {type(older).__name__}")
    for snapshot in older, newer:
        if snapshot.error or snapshot.min_confidence is None:
            cause = snapshot.error or OptionText("it was made with {rules}", rules=False)
            raise InputError(f"snapshot {snapshot.sequence} has no rules to compare: " + cause)
    union = _RuleUnion(older, newer)
    if older.bounds.overlaps(newer.bounds):
        unknown = np.full_like(union.before, UNCOUNTED)
        return _compare(union, unknown, unknown, fdr)
    return _compare(union, union.before, union.after, fdr)


def changes_between(
    older: SnapshotData,
    newer: SnapshotData,
    added: View,
    removed: View,
    only_grows: bool,
    fdr: float | None,
) -> ChangeList:
    """Return the changes between consecutive windows, given the baskets added and removed.

    Those baskets supply every count that the snapshots lack. The added baskets are tested against
    the removed ones or, if none were removed, against the older window.
    """
    union = _RuleUnion(older, newer)
    gained, lost = union.count_in(added), union.count_in(removed)
    union.before = np.where(union.before < 0, union.after - gained + lost, union.before)
    union.after = union.before + gained - lost
    return _compare(union, union.before if only_grows or not removed.n else lost, gained, fdr)


def _compare(
    union: _RuleUnion, old_counts: Longs, new_counts: Longs, fdr: float | None
) -> ChangeList:
    """Test each rule between two disjoint samples, given as counts for each trie node."""
    before, after = union.rule_counts(union.before), union.rule_counts(union.after)
    old, new = union.rule_counts(old_counts), union.rule_counts(new_counts)
    in_older = union.in_older | _below_raised_count(union.older, before, after)
    in_newer = union.in_newer | _below_raised_count(union.newer, after, before)
    stayed = in_older & in_newer
    drift = after.whole * before.antecedent - before.whole * after.antecedent
    rose = np.where(stayed, drift > 0, in_newer)
    differs = ~stayed | ((drift != 0) & (np.minimum(before.whole, after.whole) >= 0))

    # A rule is tested only because it passed the thresholds in one window. By chance alone such
    # rules differ more than others do, so each test is made conditional on that.
    needed = _count_to_qualify(union.older, before, old), _count_to_qualify(union.newer, after, new)
    p_values, q_values, effects = np.full((3, len(rose)), np.nan)
    measures = np.full(len(rose), None, object)
    known = np.flatnonzero(np.min([*old, *new], axis=0, initial=0) >= 0)
    for measure, field, rows in ("confidence", 1, known), ("support", 2, known[~stayed[known]]):
        p, effect = _one_sided_test(
            (old.whole[rows], old[field][rows], needed[0][rows]),
            (new.whole[rows], new[field][rows], needed[1][rows]),
            rose[rows],
        )
        better = ~(p >= p_values[rows])
        rows = rows[better]
        p_values[rows], effects[rows], measures[rows] = p[better], effect[better], measure
    p_values = np.minimum(p_values * np.where(stayed, 2, 4), 1)  # two directions, two measures
    q_values[known] = benjamini_hochberg(p_values[known])

    rows = np.flatnonzero(differs & ~(q_values > (fdr or 1)))
    ranks = union.sets.trie.ranks()
    kinds = np.where(stayed, 2, 0) + ~rose
    ties = [kinds[rows], ranks[union.antecedent[rows]], ranks[union.consequent[rows]]]
    rows = rows[best_first(np.abs(effects[rows]), "higher", ties)]
    return ChangeList(
        union.sets,
        {"antecedent": union.antecedent[rows], "consequent": union.consequent[rows]}
        | {"kind": _KINDS[kinds[rows]]}
        | _stats_columns(before.take(rows), "before")
        | _stats_columns(after.take(rows), "after")
        | {"measure": measures[rows], "effect": effects[rows]}
        | {"p_value": p_values[rows], "q_value": q_values[rows]},
    )


def _below_raised_count(snapshot: SnapshotData, own: _Counts, other: _Counts) -> Bools:
    """Return which rules `snapshot` lacks only because its `min_count` was raised.

    A rule whose `own` count is unknown is among them if its `other` count is too low as well.
    """
    if not snapshot.raised:
        return np.zeros(len(own.whole), np.bool_)
    needed = np.maximum(_confident_count(snapshot, own), Query().threshold(snapshot.n_baskets))
    meets_defaults = (needed <= own.whole) & (own.whole < snapshot.min_count)
    return np.where(own.whole == UNCOUNTED, other.whole < snapshot.min_count, meets_defaults)


def _confident_count(snapshot: SnapshotData, window: _Counts) -> Longs:
    """Return the count at which each rule reaches the snapshot's `min_confidence`."""
    return np.ceil((snapshot.min_confidence or 0) * window.antecedent - 1e-9).astype(np.int64)


def _count_to_qualify(snapshot: SnapshotData, window: _Counts, tested: _Counts) -> Longs:
    """Return the count among the tested baskets at which each rule would be in `snapshot`."""
    confident = _confident_count(snapshot, window)
    untested = window.whole - tested.whole
    return np.asarray(np.maximum(confident, snapshot.min_count) - untested)


def _one_sided_test(
    old: tuple[Longs, Longs, Longs], new: tuple[Longs, Longs, Longs], rose: Bools
) -> tuple[Floats, Floats]:
    """Return p-values and Cohen's h, from each sample's hits, trials, and hits to qualify."""
    (old_hits, old_trials, old_needed), (new_hits, new_trials, new_needed) = old, new
    margins = old_hits + new_hits, old_trials + new_trials
    hits, trials = np.where(rose, new_hits, old_hits), np.where(rose, new_trials, old_trials)
    p_selected = upper_tail(old_needed, old_trials, *margins)
    p_selected += upper_tail(new_needed, new_trials, *margins)
    with np.errstate(all="ignore"):
        p_values = upper_tail(hits, trials, *margins) / np.clip(p_selected, 1e-300, 1)
        angles = 2 * np.arcsin(np.sqrt([old_hits / old_trials, new_hits / new_trials]))
    return np.minimum(p_values, 1), angles[1] - angles[0]


def _stats_columns(counts: _Counts, when: str) -> dict[str, Any]:
    """Return a column for each field of `RuleStats`, with `when` as its name's suffix."""
    whole, antecedent = (np.where(c < 0, np.nan, c) for c in (counts.whole, counts.antecedent))
    with np.errstate(all="ignore"):
        values = counts.whole, counts.antecedent, whole / counts.n, whole / antecedent
    names = [f"{name}_{when}" for name in RuleStats.__struct_fields__]
    return dict(zip(names, values, strict=True))

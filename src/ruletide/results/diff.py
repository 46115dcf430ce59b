"""What changed between two snapshots, and whether by more than chance.

Every rule of either snapshot is tested. For one in both, the test is of its confidence. One that
appeared or vanished may have crossed either threshold, so its support is tested too.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, get_args

import numpy as np

from ruletide.engine.rules.rank import best_first
from ruletide.engine.rules.significance import benjamini_hochberg, upper_tail
from ruletide.engine.views.trie import EMPTY, UNCOUNTED, ItemsetTrie
from ruletide.hooks.view import View
from ruletide.model.arrays import Bools, Floats, Indices, Longs
from ruletide.model.errors import InputError, OptionError
from ruletide.model.event import item_order
from ruletide.model.query import Query
from ruletide.model.rule import Change, ChangeKind, RuleStats
from ruletide.results.columns import Columns, Sets, Side
from ruletide.results.snapshot import Snapshot

_KINDS = np.array(get_args(ChangeKind), object)


class _Sample(NamedTuple):
    """For each rule, its counts in some baskets. `UNCOUNTED` is unknown."""

    whole: Longs
    antecedent: Longs
    n: Longs

    def take(self, rows: Indices) -> _Sample:
        return _Sample(*(column[rows] for column in self))


class _Union:
    """The rules of two snapshots, over one trie, with what each knows of the sets' counts."""

    def __init__(self, older: Snapshot, newer: Snapshot) -> None:
        self.older, self.newer = older, newer
        labels = sorted({*older.rules.sets.labels, *newer.rules.sets.labels}, key=item_order)
        number = {label: at for at, label in enumerate(labels)}
        trie = ItemsetTrie(len(labels), len(newer.rules.sets.trie))
        self.sets = Sets(tuple(labels), trie)

        nodes, splits = [], []
        for rules in older.rules, newer.rules:
            own_labels, own = rules.sets
            numbers = np.array([number[label] for label in own_labels], np.int32)
            moved = trie.add(own.itemsets(np.arange(1, len(own))).renumber(numbers))
            nodes.append(np.insert(moved, 0, EMPTY))
            splits.append(nodes[-1][np.array(rules.splits)])
        self.before, self.after = np.full((2, len(trie)), UNCOUNTED, np.int64)
        self.before[nodes[0]] = older.rules.sets.trie.count
        self.after[nodes[1]] = newer.rules.sets.trie.count

        both = np.concatenate(splits, axis=1)
        keys = both[1].astype(np.int64) << 32 | both[2]
        _, first, which = np.unique(keys, return_index=True, return_inverse=True)
        self.whole, self.antecedent, self.consequent = both[:, first]
        self.was, self.is_now = np.zeros((2, len(first)), np.bool_)
        self.was[which[: len(older.rules)]] = self.is_now[which[len(older.rules) :]] = True

    def sample(self, counts: Longs) -> _Sample:
        n = np.full(len(self.whole), counts[EMPTY])
        return _Sample(counts[self.whole], counts[self.antecedent], n)

    def count_in(self, view: View) -> Longs:
        """The counts that the rules need, from some baskets."""
        labels, trie = self.sets
        needed = np.zeros(len(trie), np.bool_)
        needed[EMPTY] = needed[self.whole] = needed[self.antecedent] = True
        rows = trie.rows(np.flatnonzero(needed))
        counts = np.zeros(len(trie), np.int64)
        counts[needed] = view.count_many(rows._replace(values=view.ids(labels)[rows.values]))
        return counts


class ChangeList(Columns[Change]):
    """The largest effect first."""

    def __init__(self, sets: Sets, columns: dict[str, Any]) -> None:
        self._sets, self._columns = sets, columns

    def __len__(self) -> int:
        return len(self._columns["kind"])

    def arrays(self, rows: slice | Indices = slice(None)) -> dict[str, Any]:
        """What is unknown is None."""
        arrays: dict[str, Any] = {}
        for name, column in self._columns.items():
            values = column[rows]
            if name in ("antecedent", "consequent"):
                arrays[name] = Side(self._sets, values)
            else:
                known = values >= 0 if values.dtype.kind == "i" else values == values
                arrays[name] = np.where(known, values, np.array(None))
        return arrays

    def read(self, rows: slice) -> list[Change]:
        lists = self.lists(rows)
        for when in "before", "after":
            fields = [lists.pop(f"{name}_{when}") for name in RuleStats.__struct_fields__]
            lists[when] = list(map(RuleStats, *fields))
        return list(map(Change, *(lists[name] for name in Change.__struct_fields__)))


def check_fdr(fdr: float | None) -> None:
    if fdr is not None and not (isinstance(fdr, int | float) and 0 < fdr <= 1):
        raise OptionError(f"fdr is a share above 0 and at most 1, not {fdr!r}")


def diff(older: Snapshot, newer: Snapshot, fdr: float | None) -> ChangeList:
    """From the snapshots alone. They can't tell shared baskets from others, so can't test those."""
    check_fdr(fdr)
    if not isinstance(older, Snapshot):
        raise InputError(f"a snapshot is compared with another, not with {type(older).__name__}")
    for snapshot in older, newer:
        if snapshot.error or snapshot.min_confidence is None:
            cause = snapshot.error or "it was made with rules=False"
            raise InputError(f"snapshot {snapshot.sequence} has no rules to compare: {cause}")
    union = _Union(older, newer)
    if older.extent.overlaps(newer.extent):
        unknown = np.full_like(union.before, UNCOUNTED)
        return _compare(union, unknown, unknown, fdr)
    return _compare(union, union.before, union.after, fdr)


def changes_between(
    older: Snapshot, newer: Snapshot, came: View, went: View, only_grows: bool, fdr: float | None
) -> Sequence[Change]:
    """At a boundary, where the baskets that came and went fill in all that the snapshots lack.

    Those that came are tested against those that went or, if none leave, the older window.
    """
    union = _Union(older, newer)
    gained, lost = union.count_in(came), union.count_in(went)
    union.before = np.where(union.before < 0, union.after - gained + lost, union.before)
    union.after = union.before + gained - lost
    return _compare(union, union.before if only_grows or not went.n else lost, gained, fdr)


def _compare(union: _Union, old_counts: Longs, new_counts: Longs, fdr: float | None) -> ChangeList:
    before, after = union.sample(union.before), union.sample(union.after)
    old, new = union.sample(old_counts), union.sample(new_counts)
    was = union.was | _hidden_by_raising(union.older, before, after)
    is_now = union.is_now | _hidden_by_raising(union.newer, after, before)
    stayed = was & is_now
    drift = after.whole * before.antecedent - before.whole * after.antecedent
    rose = np.where(stayed, drift > 0, is_now)
    differs = ~stayed | ((drift != 0) & (np.minimum(before.whole, after.whole) >= 0))

    # A rule is looked at only because it passed the thresholds in one window. By chance alone such
    # rules differ more than others do, so each test is made conditional on that.
    needs = _needed(union.older, before, old), _needed(union.newer, after, new)
    p_values, q_values, effects = np.full((3, len(rose)), np.nan)
    measures = np.full(len(rose), None, object)
    known = np.flatnonzero(np.min([*old, *new], axis=0, initial=0) >= 0)
    for measure, field, rows in ("confidence", 1, known), ("support", 2, known[~stayed[known]]):
        p, effect = _test(
            (old.whole[rows], old[field][rows], needs[0][rows]),
            (new.whole[rows], new[field][rows], needs[1][rows]),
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
        | _tallies(before.take(rows), "before")
        | _tallies(after.take(rows), "after")
        | {"measure": measures[rows], "effect": effects[rows]}
        | {"p_value": p_values[rows], "q_value": q_values[rows]},
    )


def _hidden_by_raising(snapshot: Snapshot, own: _Sample, other: _Sample) -> Bools:
    """The rules that a snapshot lacks only because its count was raised.

    A rule whose count there is unknown is among them if its `other` count is too low as well.
    """
    if not snapshot.raised:
        return np.zeros(len(own.whole), np.bool_)
    needed = np.maximum(_confident_count(snapshot, own), Query().threshold(snapshot.n_baskets))
    meets_defaults = (needed <= own.whole) & (own.whole < snapshot.min_count)
    return np.where(own.whole == UNCOUNTED, other.whole < snapshot.min_count, meets_defaults)


def _confident_count(snapshot: Snapshot, window: _Sample) -> Longs:
    """The count at which each rule reaches that snapshot's confidence."""
    return np.ceil((snapshot.min_confidence or 0) * window.antecedent - 1e-9).astype(np.int64)


def _needed(snapshot: Snapshot, window: _Sample, tested: _Sample) -> Longs:
    """The count among the tested baskets at which each rule would be in that snapshot."""
    confident = _confident_count(snapshot, window)
    untested = window.whole - tested.whole
    return np.asarray(np.maximum(confident, snapshot.min_count) - untested)


def _test(
    old: tuple[Longs, Longs, Longs], new: tuple[Longs, Longs, Longs], rose: Bools
) -> tuple[Floats, Floats]:
    """One-sided p-values and Cohen's h, from each side's hits, trials, and hits needed."""
    (old_hits, old_trials, old_need), (new_hits, new_trials, new_need) = old, new
    margins = old_hits + new_hits, old_trials + new_trials
    hits, trials = np.where(rose, new_hits, old_hits), np.where(rose, new_trials, old_trials)
    looked_at = upper_tail(old_need, old_trials, *margins) + upper_tail(
        new_need, new_trials, *margins
    )
    with np.errstate(all="ignore"):
        p_values = upper_tail(hits, trials, *margins) / np.clip(looked_at, 1e-300, 1)
        angles = 2 * np.arcsin(np.sqrt([old_hits / old_trials, new_hits / new_trials]))
    return np.minimum(p_values, 1), angles[1] - angles[0]


def _tallies(sample: _Sample, when: str) -> dict[str, Any]:
    whole, antecedent = (np.where(c < 0, np.nan, c) for c in (sample.whole, sample.antecedent))
    with np.errstate(all="ignore"):
        values = sample.whole, sample.antecedent, whole / sample.n, whole / antecedent
    return {
        f"{name}_{when}": v for name, v in zip(RuleStats.__struct_fields__, values, strict=True)
    }

"""Comparing the rules of two snapshots, and testing whether they differ by more than chance.

Every rule of either snapshot is tested. A rule that is in both has its confidence tested. A rule
that appeared or vanished may have crossed either threshold, so its support is tested too.
"""

from __future__ import annotations

from typing import Any, get_args

import numpy as np

from ruletide.engine.rules.rank import best_first
from ruletide.engine.rules.significance import benjamini_hochberg, upper_tail
from ruletide.engine.views.trie import UNCOUNTED
from ruletide.model.arrays import Bools, Floats, Indices, Longs
from ruletide.model.errors import InputError, OptionError
from ruletide.model.option_text import OptionText
from ruletide.model.query import Query
from ruletide.model.rule import ChangeKind, RuleStats
from ruletide.results.columns import ChangeList
from ruletide.results.rule_union import RuleTotals, RuleUnion, Shares
from ruletide.results.snapshot_data import SnapshotData

_KINDS = np.array(get_args(ChangeKind), object)
_MEASURES = np.array(["confidence", "support", None], object)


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
    union = RuleUnion(older, newer)
    if older.bounds.overlaps(newer.bounds):
        unknown = union.rule_counts(np.full_like(union.before, UNCOUNTED))
        return ChangeTest(union, (unknown, unknown)).changes(fdr)
    return ChangeTest(union).changes(fdr)


class ChangeTest:
    """Tests each rule between two disjoint `samples` of baskets: by default, the two windows.

    The windows give each rule its direction, and it is tested only in that one. The samples
    `split_newer` if together they are the newer window.
    """

    def __init__(
        self,
        union: RuleUnion,
        samples: tuple[RuleTotals, RuleTotals] | None = None,
        split_newer: bool = False,
    ) -> None:
        self.union = union
        self.before = before = union.rule_counts(union.before)
        self.after = after = union.rule_counts(union.after)
        self.old, self.new = old, new = samples or (before, after)
        in_older = union.in_older | _below_raised_count(union.older, before, after)
        in_newer = union.in_newer | _below_raised_count(union.newer, after, before)
        self.stayed = stayed = in_older & in_newer
        drift = after.whole * before.antecedent - before.whole * after.antecedent
        self.rose = np.where(stayed, drift > 0, in_newer)
        self._differs = ~stayed | ((drift != 0) & (np.minimum(before.whole, after.whole) >= 0))

        self._tails, self._effects = np.full((2, len(stayed)), np.nan)
        self.by_support = np.zeros(len(stayed), np.bool_)
        self._known = known = np.flatnonzero(np.min([*old, *new], axis=0, initial=0) >= 0)

        # A rule is tested only because it passed the thresholds in one window. By chance alone such
        # rules differ more than others do, so each test is made conditional on that. A test within
        # a window already is, as it takes the window's counts as given.
        windows = (union.older, before, old), (union.newer, after, new)
        needed = None if split_newer else np.array([_count_to_qualify(*w)[known] for w in windows])
        self.run(known, old.take(known), new.take(known), needed)

    def run(
        self, rows: Indices, old: RuleTotals, new: RuleTotals, needed: Longs | None = None
    ) -> None:
        """Test some rules, given their counts in two samples. Each keeps its clearest result."""
        crossed = np.flatnonzero(~self.stayed[rows])
        for by_support, at in (False, np.arange(len(rows))), (True, crossed):
            was, now = old.take(at).shares(by_support), new.take(at).shares(by_support)
            tails = _one_sided_test(was, now, self.rose[rows[at]])
            if needed is not None:
                tails = np.minimum(tails / _chance_of_selection(was, now, needed[:, at]), 1)
            better = ~(tails >= self._tails[rows[at]])
            tested = rows[at[better]]
            self._tails[tested], self.by_support[tested] = tails[better], by_support
            self._effects[tested] = _cohens_h(was, now)[better]

    def require(self, rows: Indices, old: Shares, new: Shares) -> None:
        """Make some rules pass their test in these samples too."""
        tails = _one_sided_test(old, new, self.rose[rows])
        self._tails[rows] = np.maximum(tails, self._tails[rows])

    def dismiss(self, rows: Indices | Bools) -> None:
        """Give some rules a p-value of 1."""
        self._tails[rows] = 1

    def kept(self, fdr: float | None) -> Indices:
        """Return the rows of the rules that changed, at that false discovery rate."""
        return self._kept(self._p_and_q_values()[1], fdr)

    def changes(self, fdr: float | None) -> ChangeList:
        """Return the rules that are `kept`, the largest effect first."""
        union, (p_values, q_values) = self.union, self._p_and_q_values()
        rows, ranks = self._kept(q_values, fdr), union.sets.trie.ranks()
        kinds = np.where(self.stayed, 2, 0) + ~self.rose
        ties = [kinds[rows], ranks[union.antecedent[rows]], ranks[union.consequent[rows]]]
        rows = rows[best_first(np.abs(self._effects[rows]), "higher", ties)]
        measures = _MEASURES[np.where(np.isnan(p_values[rows]), 2, self.by_support[rows])]
        return ChangeList(
            union.sets,
            {"antecedent": union.antecedent[rows], "consequent": union.consequent[rows]}
            | {"kind": _KINDS[kinds[rows]]}
            | _stats_columns(self.before.take(rows), "before")
            | _stats_columns(self.after.take(rows), "after")
            | {"measure": measures, "effect": self._effects[rows]}
            | {"p_value": p_values[rows], "q_value": q_values[rows]},
        )

    def _kept(self, q_values: Floats, fdr: float | None) -> Indices:
        return np.flatnonzero(self._differs & ~(q_values > (fdr or 1)))

    def _p_and_q_values(self) -> tuple[Floats, Floats]:
        n_tests = np.where(self.stayed, 2, 4)  # two directions, and one measure or two
        p_values = np.minimum(self._tails * n_tests, 1)
        q_values = p_values.copy()
        q_values[self._known] = benjamini_hochberg(p_values[self._known])
        return p_values, q_values


def _below_raised_count(snapshot: SnapshotData, own: RuleTotals, other: RuleTotals) -> Bools:
    """Return which rules `snapshot` lacks only because its `min_count` was raised.

    A rule whose `own` count is unknown is among them if its `other` count is too low as well.
    """
    if not snapshot.raised:
        return np.zeros(len(own.whole), np.bool_)
    needed = np.maximum(_confident_count(snapshot, own), Query().threshold(snapshot.n_baskets))
    meets_defaults = (needed <= own.whole) & (own.whole < snapshot.min_count)
    return np.where(own.whole == UNCOUNTED, other.whole < snapshot.min_count, meets_defaults)


def _confident_count(snapshot: SnapshotData, window: RuleTotals) -> Longs:
    """Return the count at which each rule reaches the snapshot's `min_confidence`."""
    return np.ceil((snapshot.min_confidence or 0) * window.antecedent - 1e-9).astype(np.int64)


def _count_to_qualify(snapshot: SnapshotData, window: RuleTotals, tested: RuleTotals) -> Longs:
    """Return the count among the tested baskets at which each rule would be in `snapshot`."""
    confident = _confident_count(snapshot, window)
    untested = window.whole - tested.whole
    return np.asarray(np.maximum(confident, snapshot.min_count) - untested)


def _one_sided_test(old: Shares, new: Shares, rose: Bools) -> Floats:
    """Return the p-values of Fisher's exact test."""
    hits, trials = np.where(rose, new, old)
    return upper_tail(hits, trials, *(old + new))


def _chance_of_selection(old: Shares, new: Shares, needed: Longs) -> Floats:
    """Return a bound on the chance that either sample has the hits that it `needed` to qualify."""
    both = old + new
    chance = upper_tail(needed[0], old[1], *both) + upper_tail(needed[1], new[1], *both)
    return np.clip(chance, 1e-300, 1)


def _cohens_h(old: Shares, new: Shares) -> Floats:
    with np.errstate(all="ignore"):
        angles = 2 * np.arcsin(np.sqrt([old[0] / old[1], new[0] / new[1]]))
    return np.asarray(angles[1] - angles[0])


def _stats_columns(counts: RuleTotals, when: str) -> dict[str, Any]:
    """Return a column for each field of `RuleStats`, with `when` as its name's suffix."""
    whole, antecedent = (np.where(c < 0, np.nan, c) for c in (counts.whole, counts.antecedent))
    with np.errstate(all="ignore"):
        values = counts.whole, counts.antecedent, whole / counts.n, whole / antecedent
    names = [f"{name}_{when}" for name in RuleStats.__struct_fields__]
    return dict(zip(names, values, strict=True))

"""The changes between two snapshots, given the baskets that supply their counts and tests."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ruletide.engine.views.view import BaseView
from ruletide.model.arrays import Bools, Floats, Indices, Longs, Rows
from ruletide.model.story import Episode
from ruletide.results.columns import ChangeList
from ruletide.results.diff import ChangeTest
from ruletide.results.rule_union import RuleTotals, RuleUnion, Shares
from ruletide.results.snapshot import Snapshot
from ruletide.windows.stretches import Between, StretchBounds

#: With no `fdr`, the further checks are made of the changes that this one would keep.
_DEFAULT_FDR = 0.05


class GroupBaskets(NamedTuple):
    """The baskets of one group at a boundary, as its query sees them."""

    bounds: StretchBounds
    between: Between
    added: BaseView  #: since the boundary before
    removed: BaseView

    def before(self) -> BaseView:
        return self.between(*self.bounds.before_keys)

    def recent(self) -> BaseView:
        return self.between(self.bounds.cut, self.bounds.high)


def changes_apart(
    older: Snapshot, newer: Snapshot, older_view: BaseView, newer_view: BaseView, fdr: float | None
) -> ChangeList:
    """Return the changes between the snapshots of two views that share no basket."""
    union = RuleUnion(older, newer)
    nodes = union.uncounted_nodes()
    union.before[nodes] = union.count_nodes(older_view, nodes)
    union.after[nodes] = union.count_nodes(newer_view, nodes)
    test = ChangeTest(union)
    _allow_for_customers(test, _candidates(test, fdr), older_view, newer_view)
    return test.changes(fdr)


def changes_at_boundary(
    older: Snapshot,
    newer: Snapshot,
    baskets: GroupBaskets,
    episodes: Sequence[Episode],
    fdr: float | None,
) -> ChangeList:
    """Return the changes between consecutive windows, as tested between the two stretches.

    `episodes` are those of the group's news so far.
    """
    union = RuleUnion(older, newer)
    if len(nodes := union.uncounted_nodes()):
        net = union.count_nodes(baskets.added, nodes) - union.count_nodes(baskets.removed, nodes)
        was = np.where(union.before[nodes] < 0, union.after[nodes] - net, union.before[nodes])
        union.before[nodes], union.after[nodes] = was, was + net
    if baskets.bounds.before_end is None:
        return _test_within(union, baskets, episodes, fdr).changes(fdr)
    samples = None
    if older.bounds.overlaps(newer.bounds):  # as after `flush`, which shows a window early
        samples = union.count_rules(baskets.before()), union.rule_counts(union.after)
    test = ChangeTest(union, samples)
    if len(rows := _candidates(test, fdr)):
        _allow_for_customers(test, rows, baskets.before(), baskets.recent())
    return test.changes(fdr)


def _test_within(
    union: RuleUnion, baskets: GroupBaskets, episodes: Sequence[Episode], fdr: float | None
) -> ChangeTest:
    """Test the recent stretch against the rest of the newer window."""
    recent = union.count_rules(baskets.recent())
    rest = union.rule_counts(union.after).less(recent)
    test, late = ChangeTest(union, (rest, recent), split_newer=True), np.empty(0, np.intp)
    if baskets.removed.n:  # or else every count grows
        # A link can fill the window before its rules cross a threshold.
        links = [e for e in episodes if len(e.items) == 2 and (e.end is None or e.lasted)]
        late = np.flatnonzero(~test.stayed)
        late = late[_follow(test, late, links, sign=1)]
        test.run(late, union.count_rules(baskets.removed, late), recent.take(late))
        gain = test.after.whole - test.before.whole
        test.dismiss(np.where(test.rose, gain < 0, gain > 0))
    if len(rows := np.setdiff1d(_candidates(test, fdr), late)):
        test.dismiss(rows[is_echo := _are_echoes(test, rows, baskets, episodes)])
        _allow_for_customers(test, rows[~is_echo], baskets.before(), baskets.recent())
    return test


def _are_echoes(
    test: ChangeTest, rows: Indices, baskets: GroupBaskets, episodes: Sequence[Episode]
) -> Bools:
    """Return which changes are owed to a burst or a dip in the earlier stretch.

    Two sets of baskets are *alike* if they differ by under half the change. Nothing is new if the
    baskets that came are like those that went, or the recent stretch is like the first third of the
    earlier one. If it is like the last third, a burst may be leaving, or a change may have lasted.
    That is taken for a burst if the news has told of one, or if the middle is alike too and the
    rule crossed no threshold.
    """
    union, by_support = test.union, test.by_support[rows]
    first, cut = baskets.bounds.first, baskets.bounds.cut
    third, signs = (cut - first) // 3, np.where(test.rose[rows], 1, -1)

    def gain(old: RuleTotals, new: RuleTotals) -> Floats:
        with np.errstate(invalid="ignore"):  # with no trials it is NaN, and nothing is alike
            was, now = np.divide(*old.shares(by_support)), np.divide(*new.shares(by_support))
        return np.asarray(signs * (now - was))

    thirds = baskets.between(first, first + third), baskets.between(cut - third, cut)
    views = *thirds, baskets.added, baskets.removed
    oldest, newest, came, went = (union.count_rules(view, rows) for view in views)
    rest, recent = test.old.take(rows), test.new.take(rows)
    half = gain(rest, recent) / 2
    like_first, like_middle, like_last = (
        gain(part, recent) < half for part in (oldest, rest.less(oldest).less(newest), newest)
    )
    passing = [each for each in episodes if not each.lasted]
    is_burst = _follow(test, rows, passing, sign=-1) | like_middle & test.stayed[rows]
    is_burst |= union.holding_any(rows, [each.items for each in passing if each.end is not None])
    return np.asarray((gain(went, came) < half) | like_first | like_last & is_burst)


def _follow(test: ChangeTest, rows: Indices, episodes: Sequence[Episode], sign: int) -> Bools:
    """Return which rules hold an episode's items, and moved with it (sign 1) or against it (-1)."""
    if_rose, if_fell = (
        test.union.holding_any(rows, [each.items for each in episodes if each.sign == way])
        for way in (sign, -sign)
    )
    return np.where(test.rose[rows], if_rose, if_fell)


def _allow_for_customers(test: ChangeTest, rows: Indices, old: BaseView, new: BaseView) -> None:
    """Test some rules again as findings are: without heavy customers, and for repeat visits."""
    if not (len(rows) and old.n and new.n and (old.has_customers or new.has_customers)):
        return
    from ruletide.query.findings.levels import heavy_customers  # here, since it loads kernels

    if len(heavy := np.union1d(heavy_customers(old), heavy_customers(new))):
        old, new = old.without_customers(heavy), new.without_customers(heavy)
    test.require(rows, *_independent_shares(test, rows, (old, new)))


def _independent_shares(test: ChangeTest, rows: Indices, views: Sequence[BaseView]) -> list[Shares]:
    """Return some rules' hits and trials in each view, divided by their design effects.

    For a basket with an itemset, that is the mean number of its customer's baskets that have it. A
    view takes its own, or that of all the views if it is greater: one with no hits shows none.
    """
    union, by_support = test.union, test.by_support[rows]
    counts = [union.count_rules(view, rows) for view in views]
    squares = [union.count_rules(view, rows, partial(_sums_of_squares, view)) for view in views]
    pooled = np.sum(squares, axis=0) / np.maximum(np.sum(counts, axis=0), 1)
    shares = []
    for own, own_squares in zip(counts, squares, strict=True):
        of_whole, of_antecedent, _ = np.maximum(own_squares / np.maximum(own, 1), pooled).clip(1)
        effects = np.where(by_support, of_whole, np.maximum(of_whole, of_antecedent))
        shares.append(own.shares(by_support) / effects)
    return shares


def _sums_of_squares(view: BaseView, itemsets: Rows) -> Longs:
    return view.count_visits(itemsets)[1]


def _candidates(test: ChangeTest, fdr: float | None) -> Indices:
    return test.kept(fdr if fdr and fdr < 1 else _DEFAULT_FDR)
